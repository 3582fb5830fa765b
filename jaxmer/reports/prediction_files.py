"""predictions.csv: a row for each model and tested example."""

import collections
import csv
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.metrics.predictions import Kind, Predictions, Target
from jaxmer.reports import tables

_KEYS = ("model", "id", "group", "fold")


def _header(target: Target) -> list[str]:
    """The columns between the keys and `data`: the truth, and then the outputs."""
    names = target.names
    if target.kind == "classes":
        return ["label", "predicted", *(f"p_{name}" for name in names)]
    if target.kind == "multi_label":
        return [f"{prefix}_{name}" for prefix in ("true", "p") for name in names]
    frame = ["frame"] if target.kind == "frame_regression" else []
    return [*frame, *names, *(f"predicted_{name}" for name in names)]


def _target(header: Sequence[str]) -> Target:
    kinds: dict[Kind, str] = {
        "classes": "p_",
        "multi_label": "p_",
        "regression": "predicted_",
        "frame_regression": "predicted_",
    }
    for kind, prefix in kinds.items():
        target = Target(kind, [n.removeprefix(prefix) for n in header if n.startswith(prefix)])
        if _header(target) == header:
            return target
    raise ValueError("The columns are those of no kind of target.")


def _truths(found: Predictions) -> Iterator[list[Any]]:
    names, frames = found.target.names, collections.Counter[str]()
    for name, label, guess in zip(found.ids, found.labels.tolist(), found.predicted, strict=True):
        if found.target.kind == "classes":
            yield [names[label], names[guess]]
            continue
        cells = ["" if math.isnan(value) else value for value in label]
        yield [frames[name], *cells] if found.target.kind == "frame_regression" else cells
        frames[name] += 1


def write(path: storage.Place, models: Mapping[str, Predictions], source: str) -> None:
    """Writes models that share a target. `source` names the data in the last column."""
    with storage.replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*_KEYS, *_header(next(iter(models.values())).target), "data"])
        for model, found in models.items():
            columns = found.ids, found.groups, found.folds, _truths(found), found.outputs.tolist()
            for *keys, truth, outputs in zip(*columns, strict=True):
                cells = (model, *keys, *truth, *outputs, source)
                writer.writerow(tables.inert(str(cell)) for cell in cells)


def read(path: storage.Place) -> dict[str, Predictions]:
    """Each model's predictions, as `write` was given them."""
    try:
        file = io.StringIO(path.read_bytes().decode(), newline="")
        header, *rows = ([cell.removeprefix("'") for cell in row] for row in csv.reader(file))
        target = _target(header[len(_KEYS) : -1])
        width, by_model = len(target.names), collections.defaultdict(list)
        for model, name, group, fold, *cells, _ in rows:
            truth, outputs = cells[:-width], list(map(float, cells[-width:]))
            if target.kind == "classes":
                label: Any = target.names.index(truth[0])
            else:
                label = [float(cell or "nan") for cell in truth[-width:]]
            by_model[model].append((name, group, fold, label, outputs))
        found = {}
        for model, each in by_model.items():
            ids, groups, folds, labels, values = map(np.array, zip(*each, strict=True))
            found[model] = Predictions(ids, groups, folds, labels, values, target)
        return found
    except (OSError, ValueError, csv.Error) as error:
        raise FileError(path, "missing or damaged", "`jaxmer eval` writes it again") from error
