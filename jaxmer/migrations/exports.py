"""Upgrades an export's model.json. The weights of every format are read as they are.

Format 2 added int8 weights and classifiers. Format 3 names a model of the registry. In format 4, a
pool names its rule and its members' folders, and a model of chords has one form.
"""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer import storage

Record = dict[str, Any]


def upgrade(record: Record) -> Record:
    """Returns the model.json of any format as the current one would have it."""
    upgrades: dict[str, Callable[[Record], Record]] = {
        "text": _text,
        "audio": _audio,
        "sound": _sound,
        "chords": _valence,
        "fusion": _fusion,
    }
    kind = record.get("model")
    return record | upgrades[kind](record) if kind in upgrades else record


def _text(record: Record) -> Record:
    """Before format 3, a text model's settings were under `blueprint`."""
    if not (old := record.get("blueprint")):
        return {}
    scaling = dict(zip(("mean", "deviation"), old["scaling"], strict=False))
    target = {"kind": "regression" if scaling else "classes", "names": old["outputs"]}
    options = {"hidden": old["hidden"], "dropout": old["dropout"], "encoder_dtype": old["dtype"]}
    return {
        "name": old["name"],
        "defined_in": "",
        "options": options,
        "objective": {"target": target, **scaling},
        "cased": False,
        "languages": ["en"] if record.get("english", True) else None,
    }


def _audio(record: Record) -> Record:
    """Before format 3, every audio model was the CNN, with its settings under `blueprint`."""
    if not (old := record.get("blueprint")):
        return {}
    return {
        "name": "cnn",
        "defined_in": "",
        "options": {"smoothing_seconds": 2.0, **old["options"]},
        "objective": {"target": {"kind": "classes", "names": old["outputs"]}},
        "window": old["window"],
        "form": old["form"],
    }


def _sound(record: Record) -> Record:
    """Before format 4, the mood model had no tags, heard every patch, and named no corpus."""
    return {"tags": [], "stride": 1, "ratings": ""} | record


def _valence(record: Record) -> Record:
    """Before format 4, an export of chords held the weights of a positive valence's log-odds."""
    if "labels" in record:
        return {}
    weights = [[0.0, weight] for weight in record["weights"]]
    classes = {"labels": ["negative", "positive"], "weights": weights, "written_only": True}
    return _chords(classes) | {"valence": True}


def _fusion(record: Record) -> Record:
    """Before format 4, the chords' model stood in the pool's record, and `mean` chose the rule."""
    members = {
        name: _chords(record[name]) if name == "chords" else name for name in record["members"]
    }
    weights = {name: record[name] for name in ("weights", "mean") if name in record}
    rule = "linear" if "mean" in record else "log_opinion"
    return {"model": "pool", "members": members, "rule": rule, "pooling": weights}


def _chords(old: Mapping[str, Any]) -> Record:
    defaults = {"target": old.get("kind", "classes"), "written_only": False, "valence": False}
    return {"model": "chords", **defaults, **old}


def calibration(record: Mapping[str, Any], level: str) -> Sequence[float]:
    """A text export's scale of the logits of a "line" or a "song", and then each class's bias.

    Only exports of format 2 hold one. Today a calibrated model is a pool of one member.
    """
    return list(record.get("calibration", {}).get(level, (1, 0)))


def tfidf_model(folder: Path, record: Mapping[str, Any]) -> Record | None:
    """Before format 3, a text export could have a linear model of TF-IDF beside its network."""
    return storage.read_json(folder / "counts.json") if record.get("counts") else None


def tfidf_logits(model: Record, words: Iterable[str]) -> np.ndarray:
    """What it adds to a song's logits. Each word has its IDF, and then a weight for each class."""
    table, bias = model["words"], np.array(model["bias"])
    if not (counts := collections.Counter(word for word in words if word in table)):
        return bias
    rows = np.array([table[word] for word in counts])
    values = (1 + np.log(list(counts.values()))) * rows[:, 0]
    return np.asarray(values @ rows[:, 1:] / np.linalg.norm(values) + bias)
