"""What it costs to find songs, decode them, recognise their chords and match their sheets.

    python -m benchmarks.reading folders [--songs=10000]
    python -m benchmarks.reading audio [--minutes=4]
    python -m benchmarks.reading matching [--lines=2000]

Each study makes its own files. Times are CPU seconds, and memory is the peak of the process.
"""

import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
from absl import app, flags

from jaxmer.datasets import songs
from jaxmer.music.songs import Segment
from jaxmer.readers import audio, discovery, sheets
from jaxmer.readers.audio import Waveform

_SONGS = flags.DEFINE_integer("songs", 10_000, "The size of the library.", lower_bound=1)
_MINUTES = flags.DEFINE_integer("minutes", 4, "The length of the recording.", lower_bound=1)
_LINES = flags.DEFINE_integer("lines", 2_000, "The length of the song.", lower_bound=1)
_SONGBOOK = Path(songs.__file__).parent / "songbook/sheets"


def report(name: str, work: Callable[[], object]) -> None:
    start = time.process_time()
    work()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{name}: {time.process_time() - start:.3f} s, {megabytes:.0f} MB")


def lines_of_words(count: int) -> list[str]:
    """Lines of eight words, drawn from the songbook's."""
    songs = (song for path in sorted(_SONGBOOK.iterdir()) for song in sheets.read_sheet(path))
    words = [word for song in songs for line in song.lines for word in line.text.split()]
    return [" ".join(row) for row in np.random.default_rng(0).choice(words, (count, 8))]


def study_folders(folder: Path) -> None:
    """Albums of ten recordings, each beside its plain lyrics, the kind that is slowest to find."""
    lyric = "\n".join(lines_of_words(40))
    for number in range(_SONGS.value):
        (album := folder / f"album {number // 10}").mkdir(exist_ok=True)
        (album / f"{number}.mp3").touch()
        (album / f"{number}.txt").write_text(lyric)
    report("Finding", lambda: print(sum(1 for _ in discovery.find([folder])), "songs"))


def study_audio(folder: Path) -> None:
    """A stereo MP3 at 44.1 kHz and 128 kbit/s, joined from ten seconds of a noisy chord."""
    from jaxmer.features import chord_recognition  # The other studies' memory is without JAX.

    chord = np.sin(2 * np.pi * np.outer([262, 330, 392], np.arange(441_000) / 44_100)).sum(0)
    noise = np.random.default_rng(0).normal(0.1 * chord, 0.1, (2, 441_000)).astype(np.float32)
    with av.open(str(folder / "part.mp3"), "w") as container:
        track = container.add_stream("libmp3lame", 44_100, layout="stereo", bit_rate=128_000)
        frame = av.AudioFrame.from_ndarray(noise, "fltp", "stereo")
        frame.rate = 44_100
        container.mux([*track.encode(frame), *track.encode(None)])
    path = folder / "song.mp3"
    path.write_bytes((folder / "part.mp3").read_bytes() * 6 * _MINUTES.value)
    decoded: list[Waveform] = []
    report("Fingerprint", lambda: audio.fingerprint(path))
    report("Decoding to 16 kHz", lambda: decoded.append(Waveform(path)))
    rate = chord_recognition.RATE
    for name in ("Chords, with resampling and compiling", "Chords again"):
        report(name, lambda: chord_recognition.recognise(decoded[0].at(rate)))


def study_matching(_: Path) -> None:
    """No line of the lyric is quite as the sheet has it."""
    texts = lines_of_words(_LINES.value)
    (sheet,) = sheets.parse_sheet("\n".join(f"[G]{text}" for text in texts))
    lines = [Segment(f"oh {text}") for text in texts]
    report(
        "Matching", lambda: print(sum(x.is_clip for x in songs.with_sheet(lines, sheet)), "matched")
    )


def main(argv: list[str]) -> None:
    studies = {"folders": study_folders, "audio": study_audio, "matching": study_matching}
    if len(argv) != 2 or argv[1] not in studies:
        raise app.UsageError(f"name one of {', '.join(studies)}")
    with tempfile.TemporaryDirectory() as folder:
        studies[argv[1]](Path(folder))


if __name__ == "__main__":
    app.run(main)
