"""predictions.csv, with a row for each model and tested example; and folds.csv."""

import collections
import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import FileError
from jaxmer.metrics.predictions import Kind, Predictions, Target
from jaxmer.readers import tables as table_files
from jaxmer.readers.feature_files import id_parts
from jaxmer.readers.tables import labels
from jaxmer.reports import tables

_KEYS = ("model", "id", "group", "fold")
_OF_EXAMPLES = ("id", "song", "artist", "group", "corpus", "path", "start", "end", "text")
_ADVICE = "the run's folds.csv lists its examples and folds"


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
            ids, groups, folds, truths, values = map(np.array, zip(*each, strict=True))
            found[model] = Predictions(ids, groups, folds, truths, values, target)
        return found
    except (OSError, ValueError, csv.Error) as error:
        raise FileError(path, "missing or damaged", "`jaxmer eval` writes it again") from error


def write_folds(path: storage.Place, dataset: Dataset) -> None:
    """Writes each example with the fold that tests it, its part in every fold, and its label."""
    target, parts = dataset.target, [f"fold_{n + 1}" for n in range(len(dataset.folds))]
    truth = [] if target.kind == "frame_regression" else _truth_columns(target)
    rows = zip(dataset.examples, dataset.tested_in, dataset.folds.T, dataset.plain(), strict=True)
    with storage.replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*_OF_EXAMPLES, "fold", *parts, *truth])
        for example, fold, own, label in rows:
            values = (label if isinstance(label, list) else [label])[: len(truth)]
            cells = (*(getattr(example, name) for name in _OF_EXAMPLES), fold, *own, *values)
            writer.writerow("" if cell is None else tables.inert(str(cell)) for cell in cells)


def _truth_columns(target: Target) -> list[str]:
    width = len(target.names)
    return ["label"] if target.kind == "classes" else _header(target)[-2 * width : -width]


def read_foreign(path: Path, run: Predictions) -> dict[str, Predictions]:
    """Each model's predictions in a table that another program wrote, in the order of a run's.

    Raises:
        FileError: They are not of exactly the run's test examples, folds and labels.
    """
    target, is_classes = run.target, run.target.kind == "classes"
    outputs, truth = _header(target)[-len(target.names) :], _truth_columns(target)
    columns = {name: (name,) for name in (*_KEYS, "frame", "predicted", *truth, *outputs)}
    needed = {"id": True, "fold": len(set(run.folds)) > 1, "frame": "frame" in _header(target)}
    table = table_files.open_table(path, columns, [name for name in needed if needed[name]])
    is_hard = is_classes and "predicted" in table.present and not table.present & set(outputs)
    if not is_hard and (lacking := [name for name in outputs if name not in table.present]):
        detail = f"expected {', '.join(lacking)}" + is_classes * ", or else only predicted"
        raise FileError(path, "missing column", detail, line=table.line)
    if not table.records:
        raise FileError(path, "no rows below the header")
    for line, cells in table.records:
        if needed["fold"] and not cells["fold"]:
            raise FileError(path, "no fold", f"{cells['id']!r}; {_ADVICE}", line=line)

    def outputs_of(line: int, cells: Mapping[str, str]) -> list[float]:
        if is_hard:
            guess = _class(path, line, cells["predicted"], target)
            return [float(number == guess) for number in range(len(outputs))]
        values = [labels.read_number(path, line, name, cells[name]) for name in outputs]
        low, high = (-math.inf, math.inf) if target.is_regression else (0, 1 + 1e-6)
        for name, value in zip(outputs, values, strict=True):
            if not low <= value <= high:
                reason = "missing or NaN" if math.isnan(value) else "not a probability"
                raise FileError(path, reason, f"{name} of {cells['id']!r}", line=line)
        return values

    by_model = collections.defaultdict(list)
    for record in table.records:
        by_model[record[1]["model"] or path.stem].append(record)
    found = {}
    for model, records in by_model.items():
        ordered = _in_order(path, model, records, run)
        for row, (line, cells) in enumerate(ordered):
            _require_same(path, line, cells, run, row)
        found[model] = run.with_outputs(np.array([outputs_of(*record) for record in ordered]))
    return found


def _in_order(
    path: Path, model: str, records: Sequence[table_files.Record], run: Predictions
) -> list[table_files.Record]:
    """A record for each of the run's rows. A song with one clip may go by the song's id."""
    has_frames, frames, keys = run.target.kind == "frame_regression", collections.Counter[str](), []
    for name in run.ids.tolist():
        keys.append((name, str(frames[name]) if has_frames else ""))
        frames[name] += 1
    ids = _aliases(list(frames))
    placed: dict[tuple[str, str], table_files.Record | None] = dict.fromkeys(keys)

    def named(key: tuple[str, str]) -> str:
        return repr(key[0]) + has_frames * f" at frame {key[1]}"

    for line, cells in records:
        name = cells["id"].removeprefix("'")
        name = name if name in frames else ids.get(id_parts(name), name)
        key = (name, labels.plain(cells["frame"]) if has_frames else "")
        if key not in placed:
            detail = f"the run does not test {named(key)}; it tests such as {named(keys[0])}"
            raise FileError(path, "other examples", f"{detail}, and {_ADVICE}", line=line)
        if earlier := placed[key]:
            detail = f"{named(key)} is also on line {earlier[0]}"
            raise FileError(path, "id occurs twice", detail, line=line)
        placed[key] = line, cells
    if missing := [key for key in keys if not placed[key]]:
        detail = f"{model} lacks {len(missing):,} of the run's {len(keys):,} test examples"
        raise FileError(path, "missing id", f"{detail}, such as {named(missing[0])}; {_ADVICE}")
    return [record for record in placed.values() if record]


def _aliases(ids: Sequence[str]) -> dict[tuple[str, ...], str]:
    """The other spellings of an example's id, or of its song's, that fit no other example."""
    pairs = {(id_parts(x), name) for name in ids for x in (name, re.sub(r"/\d+$", "", name))}
    uses = collections.Counter(alias for alias, _ in pairs)
    return {alias: name for alias, name in pairs if uses[alias] == 1}


def _class(path: Path, line: int, cell: str, target: Target) -> int:
    if (name := labels.read_label(cell.removeprefix("'"))) not in target.names:
        detail = f"{cell!r} is not one of {', '.join(target.names)}"
        raise FileError(path, "unknown label", detail, line=line)
    return target.names.index(name)


def _require_same(
    path: Path, line: int, cells: Mapping[str, str], run: Predictions, row: int
) -> None:
    """Checks a row's fold, and any true labels that it gives. A lone split is "test", or fold 1."""
    ours, theirs = (labels.plain(x).replace("test", "1") for x in (run.folds[row], cells["fold"]))
    if theirs and theirs != ours:
        detail = f"{cells['id']!r} is in fold {cells['fold']!r}, and the run tests it in {ours}"
        raise FileError(path, "other folds", f"{detail}; {_ADVICE}", line=line)
    truth = np.atleast_1d(run.labels[row]).tolist()
    for name, known in zip(_truth_columns(run.target), truth, strict=True):
        if not labels.read_label(cells[name]):
            continue
        if run.target.kind == "classes":
            is_same = _class(path, line, cells[name], run.target) == known
            known = run.target.names[known]
        elif run.target.kind == "multi_label":  # folds.csv has the shares of soft labels.
            is_same = (labels.read_number(path, line, name, cells[name]) >= 0.5) == known
        else:  # It may have been rounded.
            value = labels.read_number(path, line, name, cells[name])
            is_same = math.isclose(value, known, rel_tol=1e-3, abs_tol=6e-3)
        if not is_same:
            detail = f"{name} of {cells['id']!r} is {cells[name]}, and the run has {known}"
            raise FileError(path, "other labels", detail, line=line)
