"""The accuracy of chord recognition and of lyrics transcription.

    python -m benchmarks.recognition chords [--songs=100] [--half=1]
    python -m benchmarks.recognition records
    python -m benchmarks.recognition words [--model=openai/whisper-base]

Chords are scored on the first minute of Billboard progressions, which our own synthesiser plays and
sings: this is synthetic audio, unlike the records that crema learned from. Choices about it are
made on half 0. Records are the clips of panda4q and mirex_like whose song Billboard transcribes.
Words are scored on jamendo, and invented words are counted on mir1k's accompaniments.
"""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import mir_eval
import numpy as np
import soxr
from absl import app, flags

from benchmarks.intervals import with_interval
from jaxmer.datasets import corpora, tokens
from jaxmer.features import chord_recognition, transcription
from jaxmer.models import crema
from jaxmer.music import chords, synthesiser
from jaxmer.readers import audio, files
from jaxmer.readers.tables import label_tables
from jaxmer.reports.tables import Table

_SONGS = flags.DEFINE_integer("songs", 100, "How many progressions to render.", lower_bound=2)
_HALF = flags.DEFINE_integer("half", 1, "Of the corpus.", lower_bound=0, upper_bound=1)
_MODEL = flags.DEFINE_string("model", transcription.MODEL, "A Whisper model.")
_SCORES = ("root", "majmin", "sevenths")


def progression(path: Path) -> Iterator[tuple[float, str]]:
    """Each chord's length and label. A phrase's bars, and a bar's chords, share its time evenly."""
    rows = re.findall(r"^([\d.e-]+)\t(.*)", files.read_text(path), re.MULTILINE)
    for (start, phrase), (end, _) in itertools.pairwise(rows):
        found = re.search(r"\|(.*)\|(?: x(\d+))?", phrase)
        bars = found[1].split("|") * int(found[2] or 1) if found else []
        for bar in bars:
            labels = [label for label in bar.split() if label in ".N" or chords.cast(label)]
            for label in labels:
                yield (float(end) - float(start)) / len(bars) / len(labels), label


def render(path: Path, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """A band with drums and a singer, up to 40 cents out of tune: samples, intervals and labels."""
    manner = synthesiser.Manner(*rng.uniform([1, 0.8, 0.1], [4, 2, 0.8]))
    segments, labels, total = [], ["N"], 0.0
    for seconds, label in progression(path):
        if (total := total + seconds) > 60:
            break
        labels.append(labels[-1] if label == "." else label)
        size = max(800, int(seconds * synthesiser.RATE))
        segments.append(np.zeros(size))
        if chord := chords.cast(labels[-1]):
            root, steps, bass = mir_eval.chord.encode(labels[-1], reduce_extended_chords=True)
            segments[-1] += synthesiser.play(
                root + np.flatnonzero(steps), root + bass, size, manner, rng
            )
            # Half of the melody's notes are a tone off the chord.
            sung = [chord, chord.transpose(2)]
            segments[-1] += 0.7 * synthesiser.sing("a e", sung, size, manner, rng)
    rate = synthesiser.RATE * 2 ** rng.uniform(-0.4 / 12, 0.4 / 12)
    edges = np.cumsum([0, *map(len, segments)]) / rate
    samples = soxr.resample(0.05 * np.concatenate(segments).astype(np.float32), rate, crema.RATE)
    return samples, np.stack([edges[:-1], edges[1:]], 1), labels[1:]


def chord_scores(
    spans: list[chords.TimedChord], intervals: np.ndarray, labels: list[str]
) -> list[float]:
    edges = np.unique(
        np.clip([0, np.inf, *(t for span in spans for t in span[:2])], 0, intervals.max())
    )
    named = {span.start: str(span.chord) for span in spans}
    found = np.array([edges[:-1], edges[1:]]).T, [named.get(time, "N") for time in edges[:-1]]
    result = mir_eval.chord.evaluate(intervals, labels, *found)
    return [result[name] for name in _SCORES]


def study_chords() -> Table:
    folder = corpora.locate(corpora.get("billboard"))
    paths = np.array_split(sorted(folder.rglob("salami_chords.txt")), 2)[_HALF.value]
    results: dict[str, list[list[float]]] = {}
    for seed, path in enumerate(paths[: _SONGS.value]):
        samples, intervals, labels = render(path, np.random.default_rng(seed))
        found, seconds = chord_recognition.log_probabilities(samples), len(samples) / crema.RATE
        decoded = chord_recognition.viterbi(found, crema.SELF_TRANSITION)
        methods = {
            "Always C major": [chords.TimedChord(0, intervals.max(), chords.Chord(0, "maj"))],
            "Each frame alone": chord_recognition.timed_chords(found.argmax(1), seconds),
            "With Viterbi decoding": chord_recognition.timed_chords(decoded, seconds),
        }
        for name, spans in methods.items():
            results.setdefault(name, []).append(chord_scores(spans, intervals, labels))
    rows = [
        [name, *(with_interval(np.stack([x, np.ones_like(x)], 1)) for x in np.transpose(found))]
        for name, found in results.items()
    ]
    return Table("Synthetic songs: share of the time with the right chord", ["", *_SCORES], rows)


def records() -> Iterator[tuple[Path, Path]]:
    """Each clip and the Billboard song that has its title, and a word of its artist's name."""

    def name(title: str, artist: str) -> tuple[str, set[str]]:
        return " ".join(tokens.words(title)), set(tokens.words(artist)) - {"the", "and"}

    billboard, panda, mirex = (
        corpora.locate(corpora.get(corpus)) for corpus in ("billboard", "panda4q", "mirex_like")
    )
    transcribed = {}
    for path in sorted(billboard.rglob("salami_chords.txt")):
        title, artist = name(*re.findall(r"# (?:title|artist): (.*)", files.read_text(path)))
        transcribed[title] = artist, path
    clips = {
        path.stem: path for x in (panda, mirex) for path in filter(audio.is_audio, files.walk(x))
    }
    for table in (panda / "panda_dataset_taffc_metadata.csv", mirex / "songs.csv"):
        for cells in csv.DictReader(files.read_text(table).splitlines()):
            row = {key.lower(): value for key, value in cells.items()}
            title, artist = name(row["title"], row["artist"])
            clip = clips.get(row.get("song") or row["id"])
            if clip and title in transcribed and artist & transcribed[title][0]:
                yield clip, transcribed.pop(title)[1]


def study_records() -> Table:
    """A clip's place in its song is not known, so it is scored where it agrees best.

    That flatters any method. The same search in the next song's transcription shows by how much.
    """
    step = 0.1  # Seconds.

    def triads(seconds: list[float], played: list[chords.Chord | None]) -> np.ndarray:
        numbers = [2 * x.root + (x.quality in ("min", "dim")) if x else -1 for x in played]
        return np.repeat(numbers, np.diff(np.rint(np.cumsum([0, *seconds]) / step)).astype(int))

    heard, written = [], []
    for clip, path in records():
        samples = audio.Waveform(clip).at(chord_recognition.RATE)
        heard.append(np.full(int(len(samples) / chord_recognition.RATE / step), -2))
        for start, end, chord in chord_recognition.recognise(samples):
            heard[-1][round(start / step) : round(end / step)] = triads([step], [chord])
        seconds, labels = zip(*progression(path), strict=True)
        held = ["N"]
        for label in labels:
            held.append(held[-1] if label == "." else label)
        written.append(triads(list(seconds), list(map(chords.cast, held[1:]))))
    rows = []
    for name, songs in {"Its own song": written, "Another song": written[1:] + written[:1]}.items():
        best = [
            (np.lib.stride_tricks.sliding_window_view(song, len(clip)) == clip).mean(1).max()
            for clip, song in zip(heard, songs, strict=True)
        ]
        rows.append([name, with_interval(np.stack([best, np.ones_like(best)], 1))])
    title = f"{len(heard)} real clips: share of the time with the transcription's chord"
    return Table(title, ["", "majmin"], rows)


def word_errors(truth: list[str], found: list[str]) -> int:
    """The edit distance."""
    row = places = np.arange(len(found) + 1)
    for word in truth:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (np.array(found) != word)))
        row = np.minimum.accumulate(row - places) + places
    return int(row[-1])


def study_words() -> Table:
    transcriber = transcription.Transcriber(_MODEL.value)
    songs = list(filter(audio.is_audio, files.walk(corpora.locate(corpora.get("jamendo")))))
    errors, timing = [], []
    for path, lines in zip(songs, transcriber.transcribe_files(songs), strict=True):
        (lyrics,) = label_tables.read_lyrics(path.with_suffix(".csv"), one_song=True)
        truth, found = (
            tokens.words(" ".join(line.text for line in each)) for each in (lyrics.lines, lines)
        )
        errors.append([word_errors(truth, found), len(truth)])
        # A sung line is placed if a transcribed line that it overlaps has half of its words.
        placed = [
            any(
                min(a.end or 0, b.end or 0) > max(a.start or 0, b.start or 0)
                and np.isin(tokens.words(a.text), tokens.words(b.text)).mean() >= 0.5
                for b in lines
            )
            for a in lyrics.lines
        ]
        timing.append([sum(placed), len(placed)])
    bands = sorted(corpora.locate(corpora.get("mir1k")).glob("*/accompaniment.*"))[4::8]
    invented = sum(map(bool, transcriber.transcribe_files(bands)))
    row = [*(with_interval(np.array(x)) for x in (errors, timing)), f"{invented} of {len(bands)}"]
    header = ["Word error rate", "Lines transcribed in their place", "Instrumentals with words"]
    return Table(_MODEL.value, header, [row], names=0)


def main(argv: list[str]) -> None:
    studies = {"chords": study_chords, "records": study_records, "words": study_words}
    if len(argv) != 2 or argv[1] not in studies:
        raise app.UsageError("name chords, records or words")
    print(studies[argv[1]]().text())


if __name__ == "__main__":
    app.run(main)
