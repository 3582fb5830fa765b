"""predictions.csv: a row for each model and tested example."""

import collections
import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.metrics.predictions import Predictions
from jaxmer.reports import tables

_COLUMNS = ("model", "id", "group", "fold")


def write(
    path: storage.Place,
    models: Mapping[str, Predictions],
    names: Sequence[str],
    data: Mapping[str, Any],
) -> None:
    """`names` are those of the classes, or of the regression's targets."""
    source = "starter (a demonstration)" if data["demonstration"] else data["name"]
    regression = next(iter(models.values())).is_regression
    truth, prefix = (names, "predicted_") if regression else (("label", "predicted"), "p_")
    with storage.replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*_COLUMNS, *truth, *(prefix + name for name in names), "data"])
        for model, each in models.items():
            pairs = (
                each.labels
                if regression
                else np.array(names)[np.stack([each.labels, each.predicted], 1)]
            )
            for *keys, pair, row in zip(
                each.ids,
                each.groups,
                each.folds,
                pairs.tolist(),
                each.probabilities.tolist(),
                strict=True,
            ):
                writer.writerow(
                    tables.inert(str(cell)) for cell in (model, *keys, *pair, *row, source)
                )


def read(path: storage.Place) -> dict[str, Predictions]:
    try:
        file = io.StringIO(path.read_bytes().decode(), newline="")
        header, *rows = ([cell.removeprefix("'") for cell in row] for row in csv.reader(file))
        classes = [name.removeprefix("p_") for name in header[len(_COLUMNS) + 2 : -1]]
        by_model = collections.defaultdict(list)
        for model, name, group, fold, first, second, *row, _ in rows:
            label = classes.index(first) if "label" in header else [float(first), float(second)]
            by_model[model].append((name, group, fold, label, list(map(float, row))))
        return {
            model: Predictions(*map(np.array, zip(*found, strict=True)))
            for model, found in by_model.items()
        }
    except (OSError, ValueError, csv.Error) as error:
        raise FileError(path, "missing or damaged", "`jaxmer eval` writes it again") from error
