"""The accuracy, speed and memory of forced alignment.

    python -m benchmarks.alignment accuracy [--vocals] [--noexact_excerpts] [--instrumentals=12]
    python -m benchmarks.alignment clips [--vocals] [--clips=0,630]
    python -m benchmarks.alignment speed
    python -m benchmarks.alignment hour

The corpora are ultrastar and jamendo. The decoder was tuned on the songs marked "tuning": every
second one, in order of corpus and name. Intervals are from a bootstrap over songs.
"""

import collections
import dataclasses
import itertools
import os
import resource
import tempfile
from collections.abc import Iterable, Iterator, Sequence

import joblib
import numpy as np
from absl import app, flags

from benchmarks import rounds
from benchmarks.intervals import with_interval
from jaxmer.datasets import corpora
from jaxmer.datasets.songs import load
from jaxmer.features import alignment, emissions
from jaxmer.inference import separators
from jaxmer.models.wav2vec2 import RATE
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import audio, files
from jaxmer.readers.tables import label_tables
from jaxmer.reports.tables import Table

_MODEL = flags.DEFINE_string("model", alignment.MODEL, "A wav2vec 2.0 model with a CTC head.")
_SONGS = flags.DEFINE_list("songs", [""], "Only the songs whose names hold one of these.")
_VOCALS = flags.DEFINE_bool("vocals", False, "Whether to separate the vocals first.")
_EXACT = flags.DEFINE_bool(
    "exact_excerpts", True, "Whether the network hears each excerpt, or its song's output is cut."
)
_INSTRUMENTALS = flags.DEFINE_integer("instrumentals", 12, "Of mir1k's accompaniments.")
_CLIPS = flags.DEFINE_list("clips", ["0", "630"], "The range of mirex_like's clips with lyrics.")
_EXCERPT = 35  # Seconds.

Timed = Sequence[Segment]


@dataclasses.dataclass(frozen=True)
class Reference:
    corpus: str
    half: str
    recording: audio.Sound
    lines: Timed

    @property
    def texts(self) -> list[str]:
        return [line.text for line in self.lines]

    def samples(self) -> np.ndarray:
        return _heard(self.recording.blocks(RATE, 1))


def _heard(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """The samples that the acoustic model is given."""
    if _VOCALS.value:
        blocks = (voice for voice, _ in separators.load().separate(blocks, RATE))
    return audio.joined(blocks)


def references() -> list[Reference]:
    found, halves = [], itertools.cycle(["tuning", "held out"])
    for name in ("jamendo", "ultrastar"):
        for path in sorted(filter(audio.is_audio, files.walk(corpora.locate(corpora.get(name))))):
            (lyrics,) = label_tables.read_lyrics(path.with_suffix(".csv"), one_song=True)
            found.append(Reference(name, next(halves), audio.open_sound(path), lyrics.lines))
    return found


def distances(lines: Timed, others: Timed) -> np.ndarray:
    """The seconds from each line's start to the nearest of the `others` with the same words."""
    return np.array(
        [
            min((abs(a.start - b.start) for b in others if a.text == b.text), default=np.inf)  # type: ignore[operator]
            for a in lines
        ]
    )


def written_once(texts: Sequence[str]) -> list[str]:
    """The lyric without any run of three lines that came before, as choruses are often left out."""
    runs = [tuple(texts[at : at + 3]) for at in range(len(texts) - 2)]
    again = {at + x for at, run in enumerate(runs) if runs.index(run) <= at - 3 for x in range(3)}
    return [text for at, text in enumerate(texts) if at not in again]


def trials(
    model: emissions.AcousticModel, song: Reference, others: Sequence[Reference]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yields a measure with an outcome for each line or trial. `others` lend wrong lyrics."""
    samples, texts = song.samples(), song.texts
    heard, seconds = model.emissions(samples), len(samples) / RATE

    def performed(heard: np.ndarray, texts: Sequence[str], offset: float = 0) -> Timed:
        sung = alignment.decode(model, heard, texts).sung()
        return [Segment(line.text, offset + (line.start or 0)) for _, line in sung]

    found, truth = alignment.decode(model, heard, texts), np.array([x.start for x in song.lines])
    errors = abs(np.array([line.start for line in found.lines], float) - truth)
    even = abs(np.linspace(0, seconds, len(texts), endpoint=False) - truth)
    for limit in (1, 0.3):
        yield f"Lines that start within {limit} s", errors <= limit
        yield f"  spread evenly, within {limit} s", even <= limit
    ends = np.array([(a.end, b.end) for a, b in zip(found.lines, song.lines, strict=True)], float)
    yield "Lines that end within 1 s", abs(np.diff(ends)[:, 0]) <= 1
    sung = [Segment(line.text, line.start) for _, line in found.sung()]
    yield "Timed lines that are over 4 s off", distances(sung, song.lines) > 4
    confidences = np.array([line.confidence for line in found.lines], float)
    yield "Within 1 s, at a confidence of 0.8 or more", (errors <= 1)[confidences >= 0.8]
    yield "Within 1 s, at a lower confidence", (errors <= 1)[confidences < 0.8]

    once = performed(heard, written_once(texts))
    yield "Choruses written once: within 1 s", distances(song.lines, once) <= 1
    extra, middle = others[0].texts[4:8], len(texts) // 2
    padded = performed(heard, [*texts[:middle], *extra, *texts[middle:]])
    yield "Four unsung lines: given times", np.isin(extra, [line.text for line in padded])
    yield "Wrong lyrics: given times", np.array([bool(performed(heard, x.texts)) for x in others])

    for number, start in enumerate(range(10, int(seconds) - _EXCERPT, _EXCERPT)):
        end = start + _EXCERPT
        inside = [x for x in song.lines if start <= (x.start or 0) and (x.end or 0) <= end]
        part = heard[round(start / model.frame_seconds) : round(end / model.frame_seconds)]
        part = model.emissions(samples[start * RATE : end * RATE]) if _EXACT.value else part
        yield "Excerpts: within 1 s", distances(inside, performed(part, texts, start)) <= 1
        wrong = performed(part, others[number % len(others)].texts)
        yield "Excerpts with wrong lyrics: given times", np.array([bool(wrong)])


def accuracy() -> Table:
    model, songs = emissions.AcousticModel(_MODEL.value), references()
    counts: dict[str, dict[str, list[list[int]]]] = {}
    for song in songs:
        if any(name in song.recording.path.name for name in _SONGS.value):
            peers = [other for other in songs if other.corpus == song.corpus]
            others = (2 * peers)[peers.index(song) + 1 :][:3]
            outcomes: dict[str, list[bool]] = collections.defaultdict(list)
            for measure, outcome in trials(model, song, others):
                outcomes[measure] += outcome.tolist()
            for measure, column in itertools.product(outcomes, ("all", song.half)):
                row = [sum(outcomes[measure]), len(outcomes[measure])]
                counts.setdefault(measure, {}).setdefault(f"{song.corpus}, {column}", []).append(
                    row
                )
    columns = sorted({column for row in counts.values() for column in row})
    rows = [
        [measure, *(_share(np.array(row.get(column, [[0, 0]]))) for column in columns)]
        for measure, row in counts.items()
    ]
    bands = sorted(corpora.locate(corpora.get("mir1k")).glob("*/accompaniment.*"))[::7]
    heard = [model.emissions(audio.open_sound(x).mono(RATE)) for x in bands[: _INSTRUMENTALS.value]]
    timed = [alignment.decode(model, x, song.texts).status == "ok" for x in heard for song in songs]
    title = (
        f"Percentages. Of {len(timed)} pairs of an instrumental and a lyric, {sum(timed)} got times"
    )
    return Table(title, ["", *columns], rows)


def clips() -> Table:
    """mirex_like's clips of 30 s have no times, so this counts those whose lyrics are accepted."""
    corpus, model = corpora.get("mirex_like", "recordings"), emissions.AcousticModel(_MODEL.value)
    found = [x for x in corpus.read(corpora.locate(corpus)) if isinstance(x, Song) and x.lyrics]
    heard, lyrics = [], []
    for song in itertools.chain.from_iterable(map(load, found[slice(*map(int, _CLIPS.value))])):
        if (samples := song.samples_at(RATE)) is not None:
            heard.append(model.emissions(_heard([samples[:, None]])))
            lyrics.append([line.text for line in song.lines])
    rows = []
    for name, shift in (("Their own", 0), ("Another clip's", len(lyrics) // 2)):
        pairs = zip(heard, lyrics[shift:] + lyrics[:shift], strict=True)
        counts = [[alignment.decode(model, *pair).status == "ok", 1] for pair in pairs]
        rows.append([name, _share(np.array(counts))])
    return Table(f"{len(heard)} clips", ["Lyrics", "Per cent given times"], rows)


def _share(counts: np.ndarray) -> str:
    """From each song's hits and trials."""
    return with_interval(counts[counts[:, 1] > 0]) if counts[:, 1].any() else ""


def _loaded(samples: np.ndarray, texts: Sequence[str]) -> Song:
    waveform = audio.Waveform(Song(audio=samples, rate=RATE))
    return Song("song", tuple(map(Segment, texts)), waveform=waveform)


def speed() -> Table:
    """One song warms each side up, and the next is timed. Both hear the same windows."""
    import torch
    import transformers

    aligner, rows = alignment.Aligner(_MODEL.value), []
    model, (warm, song) = aligner.acoustic_model, references()[5:7]
    samples, dtype = song.samples(), model.options.transformer.dtype
    loaded, seconds = _loaded(samples, song.texts), len(samples) / RATE
    aligner.align(_loaded(warm.samples(), warm.texts))
    network = rounds.timed(lambda: model.emissions(samples))[0]
    decoder = rounds.timed(lambda: aligner.align(loaded))[0]
    rows += [(f"jaxmer, network and decoder, {dtype}", network + decoder)]
    rows += [(f"jaxmer, network, {dtype}", network)]

    device, size = (
        "cuda" if torch.cuda.is_available() else "cpu",
        model.options.samples(emissions.WINDOW),
    )
    starts = (
        np.array(emissions.window_starts(model.options.frames(len(samples)))) * model.options.hop
    )
    windows = torch.tensor(np.stack([samples[start : start + size] for start in starts]))
    torch.set_num_threads(joblib.cpu_count())
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # As JAX does.
    for name in sorted({"float32", dtype}):
        peer = (
            transformers.Wav2Vec2ForCTC.from_pretrained(model.folder, dtype=name).to(device).eval()
        )
        batches = windows.to(device, peer.dtype).split(1 if device == "cpu" else 8)
        with torch.inference_mode():
            for part in (batches[:1] + batches[-1:], batches):
                span = rounds.timed(lambda p=part, m=peer: [m(x).logits.cpu() for x in p])[0]  # type: ignore[misc]
        rows.append((f"transformers, network, {name}, {device}", span))
    cells = [[name, f"{took:.2f}", f"{seconds / took:.1f}"] for name, took in rows]
    return Table(f"A song of {seconds:.0f} s", ["", "Seconds", "Times real time"], cells)


def hour() -> Table:
    """All the songs, end to end and over again, for an hour, with the lines that are sung in it."""
    parts, lines, seconds = [], [], 0.0
    for song in itertools.cycle(references()):
        parts.append(song.samples()[: round((audio.MAX_SECONDS - seconds) * RATE)])
        shifted = ((line.text, seconds + (line.start or 0)) for line in song.lines)
        lines += [Segment(text, start) for text, start in shifted if start < audio.MAX_SECONDS]
        if (seconds := seconds + len(parts[-1]) / RATE) >= audio.MAX_SECONDS - 1:
            break
    texts = [line.text for line in lines]
    loaded = _loaded(audio.joined(parts.pop(0) for _ in range(len(parts))), texts)
    took, found = rounds.timed(lambda: alignment.Aligner(_MODEL.value).align(loaded))
    starts = np.array([(a.start, b.start) for a, b in zip(found.lines, lines, strict=True)], float)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    right = np.mean(abs(np.diff(starts)) <= 1)
    row = [f"{sum(map(len, texts)):,}", f"{took:.0f}", f"{peak:.2f}", f"{right:.1%}"]
    return Table("An hour", ["Characters", "Seconds", "Peak GB", "Within 1 s"], [row], names=0)


def main(argv: list[str]) -> None:
    studies = {"accuracy": accuracy, "clips": clips, "speed": speed, "hour": hour}
    if len(argv) != 2 or argv[1] not in studies:
        raise app.UsageError("name accuracy, clips, speed or hour")
    with tempfile.TemporaryDirectory() as empty:
        if argv[1] in ("speed", "hour"):
            os.environ["JAXMER_CACHE"] = empty
        print(studies[argv[1]]().text())


if __name__ == "__main__":
    app.run(main)
