"""The commands that train, evaluate, compare and export runs."""

import contextlib
import csv
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from jaxmer import api, backend, settings
from jaxmer.commands import console, flags
from jaxmer.commands.flags import Flag, Values, command, switch
from jaxmer.errors import JaxmerError
from jaxmer.experiments import following, own_models, sweeps
from jaxmer.log import logger
from jaxmer.training import devices, hosts
from jaxmer.training.workdir import Workdir

_SCORE = str(settings.CONFIGS / "score.py")
_CONFIG = "The config file, and its presets."
_WORKDIR = {"workdir": Flag("The run's folder.", required=True)}


@command(
    {
        "config": Flag(_CONFIG, "configs/joint.py"),
        "workdir": Flag("Where the run is kept. By default under runs/, named for its settings."),
    },
    config=lambda values: values.config,
)
def train(values: Values, overrides: list[str]) -> None:
    """jaxmer [train] --config=FILE[:PRESET,...] [--workdir=W] [--config.a.b=VALUE ...]

    Prepares data, trains or resumes, evaluates, writes the report and prints the results. With
    --config, --help also lists that config's settings.
    """
    config = settings.load_config(values.config, flags=overrides)
    with _training_process(config):
        folder = values.workdir or Path("runs", settings.run_name(values.config, config))
        metrics = api.train(config, folder)
    if hosts.is_leader():
        print(api.describe(metrics))


@command(
    {
        "config": Flag(_CONFIG, required=True),
        "grid": Flag(
            "A setting and its values, as in seed=0,1,2. Give it once for each setting. A value "
            "that holds a comma goes in double quotes.",
            type=list,
            required=True,
        ),
        "workdir": Flag("The folder for all the runs.", required=True),
        "list": switch("Only list the runs, and their state."),
        **flags.SHARD,
    },
    config=lambda values: values.config,
)
def sweep(values: Values, overrides: list[str]) -> int:
    """jaxmer sweep --config=FILE[:PRESET,...] --grid=SETTING=A,B,... --workdir=W [--shard=I/N]

    Trains every combination of the grid's values, each in a folder of W, and compares the runs. The
    same command again goes on where it stopped. Flags such as --config.a.b=VALUE apply to every
    run.
    """
    index, count = flags.shard(values.shard)
    config = settings.load_config(values.config, flags=overrides)
    trials = sweeps.plan(config, _grid(config, values.grid), values.workdir)
    if values.list:
        for trial in trials[index::count]:
            print(f"{trial.workdir}: {'finished' if trial.finished else 'to do'}")
        return 0
    with _training_process(config):
        status = _train_each(trials[index::count])
    finished = [trial.workdir for trial in trials if trial.finished]
    logger.info("%d of the sweep's %d runs are finished.", len(finished), len(trials))
    if finished and count == 1 and hosts.is_leader() and config.experiment != "separation":
        print(api.compare(values.workdir).text())
    return status


@command(
    {
        **_WORKDIR,
        "stage": Flag("Score just this stage."),
        "step": Flag("A kept step of that stage, in place of the latest.", type=int),
        "follow": switch("Score each new checkpoint until the job ends."),
        "model": Flag("small, large, open, or the folder of an export."),
        **flags.IMPORT,
    },
    config=lambda values: values.model and _SCORE,
)
def evaluate(values: Values, overrides: list[str]) -> None:
    """jaxmer eval --workdir=W [--stage=S [--step=N]] [--follow] [--config.data.path=OTHER]
    jaxmer eval --model=NAME_OR_DIR --config.data.path=LABELS --workdir=W

    Rebuilds a run's metrics and report from its checkpoints. The data need not be there any more.
    With any of the options, the results go under W/evaluations/, and the run's own stay as they
    are.

    With --model, scores a finished model on your labels, into a new workdir that `compare` takes.
    """
    for name in ("step", "model"):
        if values.follow and values[name].value is not None:
            raise JaxmerError(f"give --follow or --{name}, not both")
    backend.cache_compiled_code()
    for name in getattr(values, "import"):
        own_models.import_module(name)
    workdir = Workdir(values.workdir)
    if values.follow:
        following.wait_for_start(workdir)
    config = api.load_config(_SCORE) if values.model else workdir.config()
    options = {"stage": values.stage, "overrides": _typed(config, overrides)}
    if values.follow:
        for metrics in api.follow(values.workdir, **options):
            print(api.describe(metrics) + "\n", flush=True)
    else:
        metrics = api.evaluate(values.workdir, step=values.step, model=values.model, **options)
        print(api.describe(metrics))


@command(
    {
        "format": Flag("The table's form: text, csv or latex.", "text"),
        "metrics": Flag("The scores to show, such as auc,pr_auc or r2,rmse; or all.", ""),
        "against": Flag(
            "The row to test every other against, as RUN:MODEL. By default each model is tested "
            "against itself in the first run."
        ),
    },
    paths=True,
)
def compare(values: Values, workdirs: list[str]) -> None:
    """jaxmer compare W1 W2... [--against=RUN:MODEL] [--metrics=A,B] [--format=text|csv|latex]

    One table of several runs, or of a sweep's folder. It is ranked by validation, and shows the
    test scores with their spread over seeds, and paired tests. A W may also be a CSV file of
    another program's predictions for a run's examples and folds.
    """
    if values.format not in ("text", "csv", "latex"):
        raise JaxmerError(f"--format must be text, csv or latex, not {values.format!r}")
    table = api.compare(workdirs, against=values.against, metrics=values.metrics)
    print(getattr(table, values.format)())


@command(
    {
        **_WORKDIR,
        "out": Flag("A new or empty folder.", required=True),
        "stage": Flag("The model to write, if the run has several."),
        **flags.IMPORT,
    }
)
def export(values: Values, _: list[str]) -> None:
    """jaxmer export --workdir=W --out=DIR [--stage=S]

    Writes a run's model, with its card, into a folder that needs nothing else.
    """
    for name in getattr(values, "import"):
        own_models.import_module(name)
    api.export(values.workdir, values.out, stage=values.stage)
    print(f"Wrote {values.out}; its README.md describes the files.")


@contextlib.contextmanager
def _training_process(config: ConfigDict) -> Iterator[None]:
    """Readies this process, and joins it to the others of its job. Only the leader reports."""
    devices.set_up_process(config.get("cpu_threads", 0))
    if not hosts.is_leader():
        logger.setLevel(logging.ERROR)
    try:
        with hosts.naming_lost_contact():
            yield
    except (JaxmerError, OSError) as error:
        if not hosts.several():
            raise
        console.report(error)
        os._exit(1)  # An orderly exit would wait for processes that may never come.


def _typed(config: ConfigDict, overrides: Sequence[str]) -> dict[str, Any]:
    """Each flag's value, in the type of its setting in `config`, which stays as it is."""
    return settings.apply_flags(ConfigDict(config.to_dict()), overrides)


def _grid(config: ConfigDict, axes: Sequence[str]) -> dict[str, list[Any]]:
    """Each setting's values, parsed as its own flag would parse them."""
    grid: dict[str, list[Any]] = {}
    for axis in axes:
        name, _, listed = axis.partition("=")
        name = name.strip().removeprefix("config.")
        if not listed or name in grid:
            raise JaxmerError(f"give each setting once, as --grid=seed=0,1,2, not {axis!r}")
        texts = next(csv.reader([listed.replace("\n", " ")], skipinitialspace=True))
        grid[name] = [_typed(config, [f"--config.{name}={text}"])[name] for text in texts]
    return grid


def _train_each(trials: Sequence[sweeps.Trial]) -> int:
    """A run that fails, by diverging say, does not stop the others. Returns the exit status."""
    status = 0
    # Every process of a job must skip the same runs, so they look before any of them trains.
    waiting = [trial for trial in trials if not trial.finished]
    for number, trial in enumerate(waiting, 1):
        logger.info("Run %d of %d: %s", number, len(waiting), trial.workdir)
        try:
            api.train(trial.config, trial.workdir)
        except JaxmerError as error:
            if hosts.several():  # The other processes may not have met the fault.
                raise
            console.report(f"{trial.workdir.name}: {error}")
            status = 1
        jax.clear_caches()  # Each run compiles steps of its own.
    return status
