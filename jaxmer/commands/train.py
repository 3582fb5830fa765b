"""jaxmer [train] --config=FILE[:PRESET,...] [--workdir=W] [--config.a.b=VALUE ...]

Prepares data, trains or resumes, evaluates, writes the report and prints the results.
With --config, --help also lists that config's settings.
"""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from absl import flags
from ml_collections import ConfigDict

from jaxmer import api, settings
from jaxmer.commands import console, overrides
from jaxmer.errors import JaxmerError
from jaxmer.log import logger
from jaxmer.training import devices, hosts


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    name = flags.DEFINE_string(
        "config", "configs/joint.py", "The config file, and its presets.", flag_values=values
    )
    workdir = flags.DEFINE_string(
        "workdir",
        None,
        "Where the run is kept. By default under runs/, named for its settings.",
        flag_values=values,
    )
    given, rest = overrides.split(args)
    console.parse(values, rest, __doc__, more_help=lambda: overrides.listing(name.value, given))
    config = settings.load_config(name.value, flags=given)
    with training_process(config):
        folder = workdir.value or Path("runs", settings.run_name(name.value, config))
        metrics = api.train(config, folder)
    if hosts.is_leader():
        print(api.describe(metrics))
    return 0


@contextlib.contextmanager
def training_process(config: ConfigDict) -> Iterator[None]:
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
