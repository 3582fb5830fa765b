"""The joint job's time and memory on the paper's number of lines, and on ten times as many.

    python -m benchmarks.growth [--lines=160000] [-- MORE ARGUMENTS OF JAXMER]

No public corpus is that large, so the sheets are made up. Their words follow Zipf's law, and their
vocabulary grows by Heaps' law.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.rounds import run_jaxmer
from jaxmer.reports.tables import Table

_LINES = flags.DEFINE_integer("lines", 160_000, "Of the smaller corpus.", lower_bound=400)
_SONG = 40
_CHORDS = ("C", "G", "F", "Am", "Dm", "Em", "G7", "E7", "D")
_SYLLABLES = [c + v for c in "klmnprstvz" for v in "aeiou"]


def write_sheets(folder: Path, lines: int) -> None:
    rng, size = np.random.default_rng(0), int(20 * (7 * lines) ** 0.5)
    words = [
        "".join(_SYLLABLES[rank // 50**place % 50] for place in range(3)) for rank in range(size)
    ]
    bounds = np.cumsum(1 / np.arange(3, size + 3))
    folder.mkdir()
    for song in range(lines // _SONG):
        drawn = np.searchsorted(bounds, rng.uniform(0, bounds[-1], (_SONG, 7))).tolist()
        played = rng.integers(len(_CHORDS), size=(_SONG, 3)).tolist()
        rows = [
            "[{}]{} {} [{}]{} {} {} [{}]{} {}".format(
                *(_CHORDS[c[0]], *w[:2], _CHORDS[c[1]], *w[2:5], _CHORDS[c[2]], *w[5:])
            )
            for w, c in zip(([words[n] for n in row] for row in drawn), played, strict=True)
        ]
        (folder / f"{song}.cho").write_text("\n".join([f"{{title: Song {song}}}", *rows]))


def measure(lines: int, arguments: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_sheets(folder / "sheets", lines)
        command = [f"--workdir={folder / 'run'}", *arguments]
        command += [f"--config.data.path={folder / 'sheets'}", "--config.data.english_only=false"]
        costs = run_jaxmer(command, folder / "cache")
        logged = EventAccumulator(str(folder / "run/tensorboard/joint")).Reload()
        times, steps = np.array([(e.wall_time, e.step) for e in logged.Scalars("train/mono_w")]).T
        words = len(json.loads((folder / "run/vocabulary.json").read_text()))
    step = np.median(np.diff(times) / np.diff(steps))
    return [f"{lines:,}", f"{words:,}", *costs, f"{1e3 * step:.2f}"]


def main(argv: list[str]) -> None:
    rows = [measure(lines, argv[1:]) for lines in (_LINES.value, 10 * _LINES.value)]
    header = ["Lines", "Vocabulary", "Seconds", "CPU seconds", "Peak MB", "Milliseconds a step"]
    print(Table("The whole job, from sheets to report", header, rows, names=0).text())


if __name__ == "__main__":
    app.run(main)
