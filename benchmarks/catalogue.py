"""The time and memory of a catalogue's commands, as its library grows.

    python -m benchmarks.catalogue [--songs=1000,10000,100000] [--folder=DIR]

The songs are made-up lyrics. Scoring that many would take hours and would measure the model, so the
catalogue is built by a stand-in with the default model's name and the widths of its vectors, which
answers at random. Each song gets a random fingerprint, and one in twenty is a copy. The other
commands run as users run them, each in a new process.
"""

import collections
import contextlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from absl import app, flags

from benchmarks.rounds import run_python
from jaxmer.reports.tables import Table

_SONGS = flags.DEFINE_list("songs", ["1000", "10000", "100000"], "The sizes of the libraries.")
_FOLDER = flags.DEFINE_string("folder", None, "Where to keep them. By default they are deleted.")
_BUILD = flags.DEFINE_bool("build", False, "Be the process that builds a catalogue.")
_LINES, _ALBUM = 4, 12
_COPIES = 0.05  # The share of the songs that repeat an earlier recording.
_WORDS = ("river", "night", "paper", "summer", "engine", "ghost", "window", "honey", "north")


def write_library(folder: Path, songs: int) -> None:
    rng = np.random.default_rng(0)
    for song in range(songs):
        title, *lines = map(" ".join, rng.choice(_WORDS, (1 + _LINES, 5)))
        path = folder / f"album_{song // _ALBUM}/{song}.lrc"
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = [f"[00:{4 * at:02}.00]{line}" for at, line in enumerate(lines)]
        path.write_text("\n".join([f"[ti:{title}]", f"[ar:Band {song // 50}]", *rows]))


def build() -> None:
    """Runs `predict music --out=results` with the stand-in."""
    from jaxmer.inference import moods, pools, predictor
    from jaxmer.library import duplicates, updates
    from jaxmer.music.emotions import EMOTIONS, SIGNS

    real, rng = pools.load(), np.random.default_rng(0)
    taken: collections.deque[duplicates.Fingerprint] = collections.deque(maxlen=1_000)

    def mood(rows: int) -> moods.Mood:
        place = np.tanh(rng.normal(0, 0.4, (1, 2))).repeat(rows, 0)
        by = {
            name: moods.Mood(
                valence_arousal=place, embedding=moods.unit(rng.standard_normal((1, width)))
            )
            for name, width in real.widths.items()
        }
        emotions = rng.dirichlet([1] * len(EMOTIONS), 1).repeat(rows, 0)
        quadrants = ((1 + place[:, None] * SIGNS) / 2).prod(-1)
        neutral, tags = np.full(rows, rng.uniform(0, 0.4)), {n: rng.random() for n in real.tags}
        return moods.Mood(emotions, neutral, quadrants, place, tags=tags, by=by)

    def fingerprint(_: None) -> duplicates.Fingerprint:
        is_copy = taken and rng.random() < _COPIES
        new = duplicates.Fingerprint(rng.bytes(duplicates.BYTES), rng.uniform(150, 330), 256_000)
        taken.append(taken[rng.integers(len(taken))] if is_copy else new)
        return taken[-1]

    class StandIn:
        def __getattr__(self, name: str) -> Any:
            return getattr(real, name)

        def score(self, songs: Sequence[Any]) -> list[moods.Mood]:
            return [mood(1 + len(song.lines)) for song in songs]

    model: Any = StandIn()
    request = updates.UpdateRequest([Path("music")], Path("results"))
    with mock.patch.object(duplicates, "fingerprint", fingerprint):
        updates.update(request, predictor.Predictor(model), None, lambda x: sys.exit(x["error"]))


def measure(folder: Path, songs: int) -> Iterator[list[str]]:
    write_library(folder / "music", songs)
    steps = {
        "Build, with the stand-in": "benchmarks.catalogue --build",
        "predict, nothing changed": "jaxmer.main predict music --out=results --notranscribe",
        "similar": "jaxmer.main similar music/album_0/1.lrc --in=results",
        "playlist --mood": "jaxmer.main playlist results --mood=sadness",
        "playlist --from --to": "jaxmer.main playlist results --from=sad --to=joy",
    }
    for name, command in steps.items():
        wall, cpu, megabytes, _ = run_python(["-m", *command.split()], folder)
        yield [name, f"{songs:,}", f"{wall:.1f}", f"{cpu:.1f}", f"{megabytes:,.0f}"]


def main(_: list[str]) -> None:
    if _BUILD.value:
        build()
        return
    kept = _FOLDER.value
    with contextlib.nullcontext(kept) if kept else tempfile.TemporaryDirectory() as scratch:
        rows = [row for songs in _SONGS.value for row in measure(Path(scratch, songs), int(songs))]
    header = ["Step", "Songs", "Seconds", "CPU seconds", "Peak MB"]
    print(Table("A catalogue's commands", header, rows).text())


if __name__ == "__main__":
    app.run(main)
