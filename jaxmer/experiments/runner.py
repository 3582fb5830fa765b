"""The one runner. It claims the workdir, trains a job's stages, and scores, reports and exports.

A job is a `Job` record of what is its own, named `JOB` in `jaxmer/experiments/<name>.py`.
"""

import dataclasses
import importlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Protocol, TypeVar

from ml_collections import ConfigDict

from jaxmer import provenance, settings, storage
from jaxmer.datasets import corpora
from jaxmer.datasets.summary import Summary
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import own_models
from jaxmer.inference import exports
from jaxmer.log import logger, printable
from jaxmer.migrations import workdirs as migrations
from jaxmer.reports import prediction_files, rendering
from jaxmer.reports.results import Provenance, Results, Row
from jaxmer.training import devices, hosts
from jaxmer.training.workdir import Stage, Workdir

Record = Mapping[str, Any]
"""The contents of a workdir's data.json."""

_LIMITS = {"seed": (0, 2**31 - 1), "train.save_seconds": (0, 10**9), "train.keep": (1, 10**9)}
_SUPERVISED = ("lyrics", "audio", "fusion", "score")  # The configs of one job.
_VISIBLE_CHANGE = 5e-4  # Half of the last digit that a table shows.


class Data(Protocol):
    @property
    def summary(self) -> Summary: ...


D = TypeVar("D", bound=Data)


@dataclasses.dataclass(frozen=True)
class Run(Generic[D]):
    """A job's settings, folder and data."""

    config: ConfigDict
    workdir: Workdir
    data: D


@dataclasses.dataclass(frozen=True)
class Request:
    """What to evaluate: by default, every stage at its latest step on the run's own test data.

    Attributes:
        stage: Only this stage.
        step: A kept step of that stage.
        other: The `data` section of a config that names other data to test on.
    """

    stage: str | None = None
    step: int | None = None
    other: ConfigDict | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job(Generic[D]):
    """What one kind of experiment does for itself.

    Attributes:
        title: The report's heading, unless the results have their own.
        limits: The allowed values of any settings, as `settings.require` takes them.
        check: Refuses settings that `limits` cannot express, before any data is read.
        load: Reads the data that a config names. It is given the stored record if a run resumes.
        fingerprints: Names all that the results depend on. A run resumes only if none has changed.
        store: Writes what evaluation needs into the workdir, and returns the record for data.json.
        restore: Reads that back, with no need of the original data.
        stages: Yields each stage to train. A stage is trained before the next one is asked for.
        evaluate: Predicts, and returns the results.
        export: Writes the model of a stage, or the best one, into an empty folder.
    """

    title: str
    limits: Mapping[str, tuple[Any, ...]]
    check: Callable[[ConfigDict], None] = lambda _: None
    load: Callable[[ConfigDict, Workdir, Record | None], D]
    fingerprints: Callable[[Run[D]], Mapping[str, str]]
    store: Callable[[Run[D]], Record]
    restore: Callable[[Workdir, Record], D]
    stages: Callable[[Run[D]], Iterable[Stage]]
    evaluate: Callable[[Run[D], Request], Results]
    export: Callable[[Run[D], storage.Place, str | None], None]


def _job(experiment: str) -> Job[Any]:
    name = "supervised" if experiment in _SUPERVISED else experiment
    job: Job[Any] = importlib.import_module(f"jaxmer.experiments.{name}").JOB
    return job


def train(config: ConfigDict, workdir: Workdir) -> dict[str, Any]:
    """Trains or resumes the job of a complete config, and evaluates it. Returns its metrics."""
    job, data_file = _job(config.experiment), workdir.path / "data.json"
    given = settings.flatten(config)
    limits = {key: span for key, span in {**_LIMITS, **job.limits}.items() if key in given}
    settings.require(config, limits)
    job.check(config)
    workdir.check(config)
    stored = storage.read_json(data_file) if data_file.exists() else None

    def store() -> None:
        own_models.record(config, workdir)
        storage.write_json(data_file, job.store(run))

    with provenance.recording() as used:
        run = Run(config, workdir, hosts.leader_first(lambda: job.load(config, workdir, stored)))
        fingerprints = hosts.leader_first(lambda: job.fingerprints(run))
        with workdir.claim(config, fingerprints):
            logger.info("%s", printable(run.data.summary.describe()))
            devices.announce()
            hosts.on_leader(store)
            for stage in job.stages(run):
                workdir.note_used(used)
                workdir.train(*stage)
            workdir.note_used(used)
            return hosts.on_leader(lambda: evaluate(workdir))


def restore(workdir: Workdir) -> Run[Any]:
    """A run as its workdir holds it."""
    config = workdir.config()
    own_models.restore(workdir)
    record = storage.read_json(workdir.path / "data.json")
    return Run(config, workdir, _job(config.experiment).restore(workdir, record))


def evaluate(
    workdir: Workdir,
    stage: str | None = None,
    step: int | None = None,
    other: ConfigDict | None = None,
) -> dict[str, Any]:
    """Scores a run, writes its results, and returns its metrics. `Request` has the arguments."""
    with provenance.recording() as used:
        run = restore(workdir)
        job = _job(run.config.experiment)
        results = job.evaluate(run, Request(stage, step, other))
    sources = [*run.data.summary.sources, *results.data.sources]
    made_with = Provenance(
        workdir.environments(),
        provenance.environment(),
        corpora.credits(sources, used | workdir.used()),
    )
    results = dataclasses.replace(results, provenance=made_with)
    return _write(
        results, results.title or job.title, run.config, workdir.results(stage, step, other)
    )


def export(workdir: Workdir, out: storage.Place, stage: str | None = None) -> None:
    """Writes a run's model, or that of one `stage`, into the new or empty folder `out`."""
    exports.begin(out)
    run = restore(workdir)
    _job(run.config.experiment).export(run, out, stage)
    file = workdir.path / "metrics.json"
    metrics = storage.read_json(file) if file.exists() else {}
    if (best := metrics.get("best_on_validation")) in metrics.get("baselines", ()):
        logger.warning(
            "The baseline %s did best on validation. Only a trained model can be exported.", best
        )


def _write(results: Results, title: str, config: ConfigDict, out: storage.Place) -> dict[str, Any]:
    """Writes the predictions, metrics.json and report.html into `out`. Returns the metrics."""
    metrics = rendering.metrics(results, config.experiment)
    if changed := _keep_earlier_scores(metrics, out):
        results = dataclasses.replace(results, findings=[changed, *results.findings])
        metrics = rendering.metrics(results, config.experiment)
    data = results.data
    source = f"{data.name} (a demonstration)" if data.demonstration else data.name
    for board in results.boards:
        name = "predictions" if board is results.boards[0] else f"predictions-{board.name}"
        prediction_files.write(out / f"{name}.csv", board.predictions, source)
    for name, table in results.files.items():
        for suffix, text in (("csv", table.csv()), ("tex", table.latex())):
            storage.write_bytes(out / f"{name}.{suffix}", f"{text}\n".encode())
    storage.write_json(out / "metrics.json", metrics)
    with storage.replacing(out / "report.html") as file:
        file.write(rendering.page(results, title, config))
    logger.info("Report: %s", out / "report.html")
    return metrics


def _steps(metrics: Mapping[str, Any]) -> dict[str, int]:
    return {name: stage["step"] for name, stage in metrics["stages"].items()}


def _keep_earlier_scores(metrics: Mapping[str, Any], out: storage.Place) -> str:
    """If the same checkpoints scored otherwise before, keeps those results and says so."""
    try:
        earlier = storage.read_json(out / "metrics.json")
    except FileError:
        return ""
    changes = [
        (abs(now - before), name, score, before, now)
        for name, scores in earlier["results"].items()
        for score, before in scores.items()
        if f"{score}_ci95" in scores
        for now in [metrics["results"].get(name, {}).get(score, before)]
    ]
    same_examples = len({m["data"].get("examples_fingerprint") for m in (earlier, metrics)}) == 1
    size, name, score, before, now = max(changes, default=(0, "", "", 0, 0))
    if size < _VISIBLE_CHANGE or _steps(earlier) != _steps(metrics) or not same_examples:
        return ""
    kept = f"evaluations/earlier-{storage.digest(earlier)[:8]}"
    for file in out.iterdir():
        if file.name in ("metrics.json", "report.html") or file.name.startswith("predictions"):
            storage.write_bytes(out / kept / file.name, file.read_bytes())
    sentence = (
        f"These scores differ from those that jaxmer {earlier['jaxmer']} stored for the same "
        f"checkpoints. The largest change is in {score} of {name}, from {before:.4f} to "
        f"{now:.4f}. The earlier results are kept in {kept}."
    )
    logger.warning("%s", sentence)
    return sentence


def describe(metrics: Mapping[str, Any]) -> str:
    """The results as the command line prints them."""
    if "text" not in metrics:
        raise JaxmerError("these metrics are from an earlier jaxmer; evaluate their workdir again")
    return str(metrics["text"])


def stored_rows(folder: storage.Place) -> dict[str, Row]:
    """The headline rows of an evaluated run, with their test predictions and validation scores."""
    metrics = migrations.metrics(storage.read_json(folder / "metrics.json"))
    return {
        name: Row(metrics["titles"].get(name, name), found, metrics["validation"].get(name))
        for name, found in prediction_files.read(folder / "predictions.csv").items()
    }
