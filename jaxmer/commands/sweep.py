"""jaxmer sweep --config=FILE[:PRESET,...] --grid=SETTING=A,B,... --workdir=W [--shard=I/N]

Trains every combination of the grid's values, each in a folder of W, and compares the runs. The
same command again goes on where it stopped. Flags such as --config.a.b=VALUE apply to every run.
"""

import csv
from collections.abc import Sequence
from typing import Any

import jax
from absl import flags
from ml_collections import ConfigDict

from jaxmer import api, settings
from jaxmer.commands import console, overrides, train
from jaxmer.errors import JaxmerError
from jaxmer.experiments import sweeps
from jaxmer.log import logger
from jaxmer.training import hosts


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string("config", None, "The config file, and its presets.", flag_values=values)
    flags.DEFINE_multi_string(
        "grid",
        None,
        "A setting and its values, as in seed=0,1,2. Give it once for each setting. A value that "
        "holds a comma goes in double quotes.",
        flag_values=values,
    )
    flags.DEFINE_string("workdir", None, "The folder for all the runs.", flag_values=values)
    flags.DEFINE_string("shard", None, "Do only part I of N, as in 3/8.", flag_values=values)
    flags.DEFINE_bool("list", False, "Only list the runs, and their state.", flag_values=values)
    given, rest = overrides.split(args)
    console.parse(
        values,
        rest,
        __doc__,
        required=["config", "grid", "workdir"],
        more_help=lambda: overrides.listing(values.config, given) if values.config else "",
    )
    index, count = console.shard(values.shard)
    config = settings.load_config(values.config, flags=given)
    trials = sweeps.plan(config, _grid(config, values.grid), values.workdir)
    if values.list:
        for trial in trials[index::count]:
            print(f"{trial.workdir}: {'finished' if trial.finished else 'to do'}")
        return 0
    with train.training_process(config):
        status = _train(trials[index::count])
    finished = [trial.workdir for trial in trials if trial.finished]
    logger.info("%d of the sweep's %d runs are finished.", len(finished), len(trials))
    if finished and count == 1 and hosts.is_leader() and config.experiment != "separation":
        print(api.compare(values.workdir).text())
    return status


def _grid(config: ConfigDict, axes: Sequence[str]) -> dict[str, list[Any]]:
    """Each setting's values, parsed as its own flag would parse them."""
    grid: dict[str, list[Any]] = {}
    for axis in axes:
        name, _, listed = axis.partition("=")
        name = name.strip().removeprefix("config.")
        if not listed or name in grid:
            raise JaxmerError(f"give each setting once, as --grid=seed=0,1,2, not {axis!r}")
        texts = next(csv.reader([listed.replace("\n", " ")], skipinitialspace=True))
        grid[name] = [overrides.parse(config, [f"--config.{name}={text}"])[name] for text in texts]
    return grid


def _train(trials: Sequence[sweeps.Trial]) -> int:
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
            console.report(JaxmerError(f"{trial.workdir.name}: {error}"))
            status = 1
        jax.clear_caches()  # Each run compiles steps of its own.
    return status
