"""Puts several runs in one table, ranked by validation. Seeds of one recipe share a row."""

import collections
import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxmer import settings, storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import runner
from jaxmer.log import logger
from jaxmer.metrics import scores, significance
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.reports import prediction_files, tables
from jaxmer.reports.results import Row
from jaxmer.training.workdir import Workdir


@dataclasses.dataclass(frozen=True)
class _Run:
    path: storage.Place
    recipe: str  # All that the scores depend on, but the seed.
    seed: int
    examples: str
    demonstration: bool
    rows: dict[str, Row]
    in_sweep: bool
    fits: storage.Place | None = None  # For another program's file, the run that it was checked by.


@dataclasses.dataclass(frozen=True, eq=False)
class _Entry:
    """A row of the table: one model of one recipe, over its seeds."""

    name: str
    model: str
    runs: Sequence[_Run]

    @property
    def predictions(self) -> list[Predictions]:
        return [run.rows[self.model].predictions for run in self.runs]

    @property
    def validation(self) -> float | None:
        found = [run.rows[self.model].validation for run in self.runs]
        known = [score for score in found if score is not None]
        return float(np.mean(known)) if known == found else None


def compare(
    workdirs: Sequence[str | Path], against: str | None = None, metrics: Sequence[str] = ()
) -> tables.Table:
    """Ranks the models of several runs by their validation scores, and shows their test scores.

    Args:
        workdirs: Finished runs, folders of sweeps, or tables of another program's predictions.
        against: The row that every other is tested against, as `RUN:MODEL`, or either part alone
            if that is enough. By default each model is tested against itself in the first run,
            and another program's against the best on validation of the run that it fits.
        metrics: The scores to show, by their names in metrics.json, or "all". By default, those of
            `scores.tested`.

    Returns:
        A row for each model of each recipe. Runs on the same examples stand together.
    """
    foreign = [path for path in workdirs if storage.place(path).is_file()]
    runs = [run for path in workdirs if path not in foreign for run in _read_all(path)]
    if not runs:
        raise JaxmerError("give at least one workdir to compare")
    runs += [_read_foreign(storage.local(path), runs) for path in foreign]
    entries = _entries(runs)
    targets = {tuple(scores.tested(e.predictions[0].target)) for e in entries}
    if len(targets) > 1:
        raise JaxmerError("runs with different kinds of labels cannot be compared")
    target = entries[0].predictions[0].target
    measured = _measured(target, metrics)
    first = {entry.model: entry for entry in entries if entry.name == entries[0].name}
    baselines = {entry: first.get(entry.model) for entry in entries}
    rivals = {e: _best_of(e.runs[0].fits, entries) for e in entries if e.runs[0].fits}
    baselines |= rivals
    if against:
        baselines = dict.fromkeys(entries, _find(entries, against))
    testing = bool(against) or len(first) < len(entries)

    rows, ranked = [], _ranked(_without_repeated_baselines(entries))
    for entry in ranked:
        name = f"{entry.name} (demonstration)" if entry.runs[0].demonstration else entry.name
        cells = [name, entry.model, str(len(entry.runs)), *_cells(entry.predictions, measured)]
        cells += _tests(entry, baselines[entry], measured) if testing else []
        rows.append([*cells, "" if entry.validation is None else tables.percent(entry.validation)])
    columns = scores.columns(target)
    titles = [metric.title for metric in measured.values()]
    header = ["Run", "Model", "Seeds", *(c for t in titles for c in (t, "SD", "95% interval"))]
    header += [cell for title in titles for cell in (f"{title} gain", "p")] if testing else []
    header.append(f"Validation {columns[scores.selection_metric(target)].title}")
    unit = "in %" if all(each.percent for each in measured.values()) else "in % but for RMSE"
    title = f"Test scores {unit}, ranked by validation: mean and SD over seeds"
    title += ", interval over examples"
    if testing:
        title += f", gain over {against or 'the first run'}"
    for rival in dict.fromkeys(() if against else rivals.values()):
        title += f", and for a file over {rival.name}:{rival.model}"
    leaders = [same[0] for same in _by_examples(ranked) if same[0].validation is not None]
    if leaders:
        title += f". Best on validation: {', '.join(f'{e.name}:{e.model}' for e in leaders)}"
    row_titles = [entry.runs[0].rows[entry.model].title for entry in ranked]
    return tables.Table(title, header, rows, names=2, titles=row_titles)


def _measured(target: Target, asked: Sequence[str]) -> dict[str, scores.Metric]:
    """The scores that `asked` names. For ratings, a metric stands for its score of each one."""
    columns, metrics = scores.columns(target), scores.METRICS[target.kind]
    names = []
    for name in asked or scores.tested(target):
        for key in metrics if name == "all" else [name]:
            if key not in columns:
                known = ", ".join(metrics)
                raise JaxmerError(f"--metrics must be all, or list some of {known}, not {key!r}")
            of_each = target.is_regression and key in metrics and metrics[key].per_name
            names += [f"{key}_{each}" for each in target.names] if of_each else [key]
    return {name: columns[name] for name in names}


def _entries(runs: Sequence[_Run]) -> list[_Entry]:
    recipes: dict[str, dict[int, _Run]] = collections.defaultdict(dict)
    for run in runs:
        repeated = run.seed in recipes[run.recipe]  # The same seed again is no second sample.
        recipes[run.recipe + (str(run.path.resolve()) if repeated else "")][run.seed] = run
    families = [list(seeds.values()) for seeds in recipes.values()]
    names = list(map(_name, families))
    if len(set(names)) < len(names):
        names = [str(family[0].path) for family in families]
    return [
        _Entry(name, model, [run for run in family if model in run.rows])
        for name, family in zip(names, families, strict=True)
        for model in dict.fromkeys(model for run in family for model in run.rows)
    ]


def _name(family: Sequence[_Run]) -> str:
    path = family[0].path.resolve()
    if len(family) == 1:
        return path.name
    return re.sub(r"^seed=\d+-?|-seed=\d+", "", path.name) or path.parent.name


def _without_repeated_baselines(entries: Sequence[_Entry]) -> list[_Entry]:
    """Every run of a sweep has the same majority and TF-IDF rows. The first stands for all."""
    outputs = collections.defaultdict(set)
    for entry in entries:
        outputs[entry.model].add(entry.predictions[0].outputs.tobytes())
    kept: dict[str | _Entry, _Entry] = {}
    for entry in entries:
        repeated = entry.runs[0].in_sweep and len(outputs[entry.model]) == 1
        kept.setdefault(entry.model if repeated else entry, entry)
    return list(kept.values())


def _ranked(entries: Sequence[_Entry]) -> list[_Entry]:
    """Test scores play no part. A row with no validation score keeps its place, below the rest."""
    found = []
    for same in _by_examples(entries):
        ranked = scores.ranked({entry: entry.validation for entry in same})
        found += [*ranked, *(entry for entry in same if entry.validation is None)]
    return found


def _by_examples(entries: Sequence[_Entry]) -> list[list[_Entry]]:
    datasets = collections.defaultdict(list)
    for entry in entries:
        datasets[entry.runs[0].examples].append(entry)
    return list(datasets.values())


def _best_of(path: storage.Place, entries: Sequence[_Entry]) -> _Entry:
    return _ranked([entry for entry in entries if path in [run.path for run in entry.runs]])[0]


def _find(entries: Sequence[_Entry], wanted: str) -> _Entry:
    def names(entry: _Entry) -> set[str]:
        runs = {entry.name, *(n for run in entry.runs for n in (str(run.path), run.path.name))}
        return {entry.model, *runs, *(f"{run}:{entry.model}" for run in runs)}

    found = [entry for entry in entries if wanted.rstrip("/").replace("/:", ":") in names(entry)]
    if len({entry.predictions[0].outputs.tobytes() for entry in found}) == 1:
        return found[0]
    listed = ", ".join(f"{entry.name}:{entry.model}" for entry in (found or entries)[:20])
    problem = "names several rows" if found else "names no row"
    raise JaxmerError(f"--against={wanted} {problem}; give one of {listed}")


def _cells(seeds: Sequence[Predictions], measured: Mapping[str, scores.Metric]) -> list[str]:
    values, samples = list(map(scores.measure, seeds)), list(map(scores.resample, seeds))
    cells = []
    for score, metric in measured.items():
        if not all(score in found for found in values):  # Such as the AUC of an absent label.
            cells += ["", "", ""]
            continue
        each = [found[score] for found in values]
        mean = float(np.mean(each))
        low, high = metric.ci95(mean, np.mean([found[score] for found in samples], axis=0))
        cells += [
            tables.score(mean, metric.percent),
            tables.score(float(np.std(each, ddof=1)), metric.percent) if len(each) > 1 else "",
            f"[{tables.score(low, metric.percent)}, {tables.score(high, metric.percent)}]",
        ]
    return cells


def _tests(
    entry: _Entry, baseline: _Entry | None, measured: Mapping[str, scores.Metric]
) -> list[str]:
    if baseline is None or baseline is entry:
        return ["", ""] * len(measured)
    ours = entry.predictions
    theirs = [
        dataclasses.replace(run, groups=ours[0].groups) if len(run.ids) == len(ours[0].ids) else run
        for run in baseline.predictions
    ]
    same_data = entry.runs[0].examples == baseline.runs[0].examples
    if not same_data or not all(significance.same_examples(ours[0], p) for p in (*ours, *theirs)):
        return ["other examples", ""] * len(measured)
    tests, cells = significance.paired_test(ours, theirs, list(measured)), []
    for name, metric in measured.items():
        if name in tests:
            gain = tables.score(tests[name]["difference"], metric.percent, sign="+")
            cells += [gain, tables.p_value(tests[name]["p"])]
        else:
            cells += ["", ""]
    return cells


def _read_all(path: str | Path) -> list[_Run]:
    """A workdir's run, or the finished runs of a sweep."""
    folder = storage.place(path)
    if (folder / "config.json").exists() or not folder.is_dir():
        return [_read(folder)]
    started = sorted(child for child in folder.iterdir() if (child / "config.json").exists())
    finished = [child for child in started if (child / "metrics.json").exists()]
    if not finished:
        return [_read(started[0] if started else folder)]
    if len(finished) < len(started):
        logger.warning("%s: %d unfinished runs are left out.", path, len(started) - len(finished))
    return [_read(child, in_sweep=True) for child in finished]


def _read_foreign(path: Path, runs: Sequence[_Run]) -> _Run:
    """Another program's predictions, which must fit one of the runs. They have no validation."""
    errors = []
    for run in runs:
        try:
            found = prediction_files.read_foreign(path, next(iter(run.rows.values())).predictions)
        except FileError as error:
            errors.append(error)
            continue
        rows = {model: Row(model, predictions) for model, predictions in found.items()}
        return _Run(path, str(path), 0, run.examples, run.demonstration, rows, False, run.path)
    raise errors[0]


def _read(path: storage.Place, *, in_sweep: bool = False) -> _Run:
    workdir = Workdir(path)
    record = workdir.record()
    if not (path / "metrics.json").exists():
        raise FileError(path, "not evaluated yet", "finish the run, or use `jaxmer eval`")
    metrics = storage.read_json(path / "metrics.json")
    if metrics["experiment"] == "separation":
        raise FileError(path, "no predictions to compare", "a separator's scores are in its report")
    if not metrics["results"]:
        raise FileError(path, "no scores to compare", "the run had no labels")
    config = workdir.config()
    return _Run(
        path,
        json.dumps([settings.recipe(config), record["data"]], sort_keys=True),
        config.seed,
        metrics["data"]["examples_fingerprint"],
        metrics["data"]["demonstration"],
        runner.stored_rows(path),
        in_sweep,
    )
