"""Puts several runs in one table. Runs that differ only in their seed share a row."""

import collections
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxmer import settings, storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.metrics import scores, significance
from jaxmer.metrics.predictions import Predictions
from jaxmer.reports import prediction_files, tables
from jaxmer.training.workdir import Workdir


@dataclasses.dataclass(frozen=True)
class _Run:
    path: storage.Place
    recipe: str  # All that the scores depend on, but the seed.
    seed: int
    examples: str
    demonstration: bool
    predictions: dict[str, Predictions]


def compare(workdirs: Sequence[str | Path]) -> tables.Table:
    """Each model's headline scores, and its paired difference from the first run's same model."""
    families: dict[str, dict[int, _Run]] = collections.defaultdict(dict)
    for run in map(_read, workdirs):
        twin = families[run.recipe].get(run.seed)  # The same seed again is no second sample.
        families[run.recipe + (str(run.path.resolve()) if twin else "")][run.seed] = run
    reference, *others = (list(family.values()) for family in families.values())
    names = [family[0].path.resolve().name for family in (reference, *others)]
    kinds = {
        tuple(scores.compared(each))
        for family in families.values()
        for run in family.values()
        for each in run.predictions.values()
    }
    if len(kinds) > 1:
        raise JaxmerError(
            "runs that predict classes cannot be compared with runs that predict values"
        )
    (measured,) = kinds
    titles = [tables.SCORE_NAMES[score] for score in measured]
    rows = []
    for family in (reference, *others):
        path = family[0].path
        name = path.resolve().name if len(set(names)) == len(names) else str(path)
        name += " (demonstration)" * family[0].demonstration
        for model in family[0].predictions:
            runs = [run.predictions[model] for run in family]
            tests = _tests(family, reference, model) if others else []
            rows.append(
                [
                    name,
                    model,
                    str(len(runs)),
                    *(cell for score in measured for cell in _cells(runs, score)),
                    *tests,
                ]
            )
    header = [
        "Run",
        "Model",
        "Seeds",
        *(title for score in titles for title in (score, "SD", "95% interval")),
    ]
    header += [title for score in titles for title in (f"{score} gain", "p")] if others else []
    title = "Scores in %: mean and SD over seeds, interval over examples, gain over the first run"
    return tables.Table(title, header, rows, names=2)


def _cells(runs: list[Predictions], score: str) -> list[str]:
    measure = scores.compared(runs[0])[score]
    values = [float(measure(run.total())) for run in runs]
    low, high = scores.interval(np.mean([measure(scores.resample(run)) for run in runs], axis=0))
    spread = tables.percent(float(np.std(values, ddof=1))) if len(values) > 1 else ""
    return [
        tables.percent(float(np.mean(values))),
        spread,
        f"[{tables.percent(low)}, {tables.percent(high)}]",
    ]


def _tests(family: list[_Run], reference: list[_Run], model: str) -> list[str]:
    if family is reference or model not in reference[0].predictions:
        return [""] * 4
    ours, theirs = ([run.predictions[model] for run in runs] for runs in (family, reference))
    theirs = [
        dataclasses.replace(run, groups=ours[0].groups) if len(run.ids) == len(ours[0].ids) else run
        for run in theirs
    ]
    if family[0].examples != reference[0].examples or not significance.same_examples(
        ours[0], theirs[0]
    ):
        return ["other examples", ""] * 2
    found = significance.paired_test(ours, theirs)
    return [
        cell
        for score in found
        for cell in (f"{100 * found[score]['difference']:+.1f}", tables.p_value(found[score]["p"]))
    ]


def _read(path: str | Path) -> _Run:
    workdir = Workdir(path)
    record = workdir.record()
    if not (workdir.path / "metrics.json").exists():
        raise FileError(path, "not evaluated yet", "finish the run, or use `jaxmer eval`")
    metrics = storage.read_json(workdir.path / "metrics.json")
    if metrics["experiment"] == "separation":
        raise FileError(path, "no predictions to compare", "a separator's scores are in its report")
    if not metrics["results"]:
        raise FileError(path, "no scores to compare", "the run had no labels")
    fixed = settings.defining(workdir.config())
    seed = fixed.pop("seed")
    steps = {name: stage["step"] for name, stage in metrics["stages"].items()}
    return _Run(
        workdir.path,
        json.dumps([fixed, steps, record["data"]], sort_keys=True),
        seed,
        metrics["data"]["examples_fingerprint"],
        metrics["data"]["demonstration"],
        prediction_files.read(workdir.path / "predictions.csv"),
    )
