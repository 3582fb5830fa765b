"""Time and memory of the whole command that probes given vectors in five folds.

    python -m benchmarks.probe [--clips=20000] [--width=768] [--keep=FOLDER]

The vectors are made up. As an encoder's do, their principal variances follow a power law, and the
clips of an artist lie together. The cache starts empty.
"""

import csv
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.rounds import run_jaxmer
from jaxmer import storage
from jaxmer.reports.tables import Table, percent

_CLIPS = flags.DEFINE_integer("clips", 20_000, "The songs, with a vector each.", lower_bound=100)
_WIDTH = flags.DEFINE_integer("width", 768, "Of a vector.", lower_bound=2)
_KEEP = flags.DEFINE_string("keep", None, "Only write the data, into this folder.")
_CLIPS_AN_ARTIST = 4
_RUNS = (  # The table, `data.target`, and the score to show.
    ("artists", "emotion", "macro_f1"),
    ("artists", "valence_arousal", "r2"),
    ("no_artists", "emotion", "macro_f1"),
)


def write_data(folder: Path, clips: int, width: int) -> None:
    rng, ids = np.random.default_rng(0), [f"clip{n}" for n in range(clips)]
    artists = rng.integers(clips // _CLIPS_AN_ARTIST, size=clips)
    latent = rng.normal(size=(clips, width)) + rng.normal(size=(clips, width))[artists]
    latent /= np.sqrt(np.arange(1, width + 1))
    vectors = (latent @ np.linalg.qr(rng.normal(size=(width, width)))[0]).astype(np.float32)
    values = latent @ rng.normal(size=(width, 2))
    values = (values / values.std(0) + rng.normal(0, 0.7, (clips, 2))).round(3)
    classes = np.array(["sad", "angry", "relaxed", "happy"])[(values > 0) @ [2, 1]]
    folder.mkdir(exist_ok=True)
    np.savez(folder / "vectors.npz", allow_pickle=False, **dict(zip(ids, vectors, strict=True)))
    columns = {"id": ids, "emotion": classes, "valence": values[:, 0], "arousal": values[:, 1]}
    for name, more in (("artists", {"artist": [f"band{n}" for n in artists]}), ("no_artists", {})):
        (folder / name).mkdir(exist_ok=True)  # A table would take artists from one beside it.
        with (folder / name / "labels.csv").open("w", newline="") as file:
            table = columns | more
            csv.writer(file).writerows([list(table), *zip(*table.values(), strict=True)])


def measure(folder: Path, table: str, target: str, score: str) -> list[str]:
    workdir = folder / f"{table}-{target}"
    data: dict[str, object] = {"target": target, "features": folder / "vectors.npz"}
    data |= {"path": folder / table / "labels.csv"}
    arguments = ["--config=configs/audio.py:five_folds", f"--workdir={workdir}"]
    arguments += [f"--config.data.{name}={value}" for name, value in data.items()]
    costs = run_jaxmer(arguments, workdir.with_suffix(".cache"))
    found = storage.read_json(workdir / "metrics.json")["results"]["vectors"][score]
    return [target, table, *costs, f"{score} {percent(found)}"]


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_data(folder := Path(_KEEP.value or scratch), _CLIPS.value, _WIDTH.value)
        if not _KEEP.value:
            header = ["Target", "Table", "Seconds", "CPU seconds", "Peak MB", "Score"]
            title = f"{_CLIPS.value:,} vectors, {_WIDTH.value:,} wide, from files to report"
            print(Table(title, header, [measure(folder, *run) for run in _RUNS], names=2).text())


if __name__ == "__main__":
    app.run(main)
