"""predictions.csv: a row for each model and tested example."""

import collections
import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.metrics.predictions import Predictions
from jaxmer.reports import tables

_COLUMNS = ("model", "id", "group", "fold", "label", "predicted")


def write(
    path: Path, models: Mapping[str, Predictions], classes: Sequence[str], data: Mapping[str, Any]
) -> None:
    source = "starter (a demonstration)" if data["demonstration"] else data["name"]
    with storage.replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*_COLUMNS, *(f"p_{name}" for name in classes), "data"])
        for model, each in models.items():
            columns = (
                each.ids,
                each.groups,
                each.folds,
                each.labels,
                each.predicted,
                each.probabilities.tolist(),
            )
            for *names, label, predicted, row in zip(*columns, strict=True):
                cells = (model, *names, classes[label], classes[predicted], *row, source)
                writer.writerow(tables.inert(str(cell)) for cell in cells)


def read(path: Path) -> dict[str, Predictions]:
    try:
        with path.open(encoding="utf-8", newline="") as file:
            header, *rows = ([cell.removeprefix("'") for cell in row] for row in csv.reader(file))
        classes = [name.removeprefix("p_") for name in header[len(_COLUMNS) : -1]]
        by_model = collections.defaultdict(list)
        for model, id_, group, fold, label, _, *row, _ in rows:
            by_model[model].append((id_, group, fold, classes.index(label), list(map(float, row))))
        return {
            model: Predictions(*map(np.array, zip(*found, strict=True)))
            for model, found in by_model.items()
        }
    except (OSError, ValueError, csv.Error) as error:
        raise FileError(path, "missing or damaged", "`jaxmer eval` writes it again") from error
