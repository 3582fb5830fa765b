"""Every job at a size that trains in seconds. The sounds are tones, and the words the starter's."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

_RATE = 16_000
_CNN: dict[str, Any] = {"model.seconds": 0.5, "model.bands": 16, "data.forms": "mixture"}
_CNN |= {"train.batch_size": 4, "train.epochs": 2, "train.validate_every": 1}
_MOODS = (
    ("glad", "happy sunshine and laughter", "C F G", 3_000),
    ("sad", "crying alone in sorrow", "Am Dm Em", 300),
)


def _write_tone(path: Path, hertz: float, rng: np.random.Generator) -> None:
    phase = 2 * np.pi * hertz * rng.uniform(0.8, 1.2) * np.arange(_RATE) / _RATE
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.3 * np.sin(phase) + rng.normal(0, 0.01, _RATE), _RATE)


def prepare(folder: Path) -> dict[str, dict[str, Any]]:
    """Writes the data into `folder`. Returns the settings that each job's config needs."""
    rng, table = np.random.default_rng(0), folder / "songs.csv"
    rows = [["id", "audio", "lyrics", "sheet", "label", "artist"]]
    for n in range(20):
        label, words, chords, hertz = _MOODS[n % 2]
        _write_tone(folder / f"{n}.wav", hertz, rng)
        (folder / f"{n}.txt").write_text(f"{words} {n}\n")
        (folder / f"{n}.cho").write_text(f"{chords}\n")
        rows.append([str(n), f"{n}.wav", f"{n}.txt", f"{n}.cho", label, f"band {n // 2}"])
    with table.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    for singer in "abcdef":
        for stem, hertz in (("vocals", 2_000), ("accompaniment", 200)):
            _write_tone(folder / "stems" / f"{singer}_1" / f"{stem}.wav", hertz, rng)

    return {
        "joint": {"model.dim": 16, "train.steps": 60, "train.log_every": 20, "eval.folds": 2},
        "lyrics": {"vectors.dim": 8, "vectors.buckets": 100, "vectors.passes": 0.2}
        | {"model.hidden": 8, "train.buckets": 1, "train.learning_rate": 0.02, "train.patience": 1},
        "audio": _CNN | {"data.path": str(table)},
        "separation": {"data.path": str(folder / "stems"), "data.rate": 8_000, "model.frame": 64}
        | {"model.levels": 1, "model.first": 8, "train.outputs": 512, "train.batch_size": 4}
        | {"train.steps": 4, "train.validate_every": 2, "train.validation_windows": 4}
        | {"train.refine_rate": 1e-4},
        "fusion": _CNN | {"data.path": str(table), "lyrics.epochs": 2},
    }
