"""jaxmer [train] --config=FILE[:PRESET,...] [--workdir=W] [--config.a.b=VALUE ...]

Prepares data, trains or resumes, evaluates, writes the report and prints the results.
The config file lists the settings.
"""

import itertools
import re
from pathlib import Path

from absl import flags
from ml_collections import ConfigDict, config_flags

from jaxmer import api, settings
from jaxmer.commands import console
from jaxmer.errors import JaxmerError
from jaxmer.training import devices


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
    overrides, rest = _split_overrides(args)
    console.parse(values, rest, __doc__)
    config = _override(settings.load_config(name.value), overrides)
    devices.limit_cpu_threads(config.get("cpu_threads", 0))
    devices.keep_freed_memory()
    metrics = api.train(
        config, workdir.value or Path("runs", settings.run_name(name.value, config))
    )
    print(api.describe(metrics))
    return 0


def _split_overrides(args: list[str]) -> tuple[list[str], list[str]]:
    """Sets `--config.a.b` flags apart, so that they may stand before `--config` too."""
    overrides, rest = [], []
    for previous, arg in itertools.pairwise(["", *args]):
        if re.match(r"--(no)?config\.", arg):
            overrides.append(arg)
        elif re.fullmatch(r"--config\.[^=]*", previous) and not arg.startswith("--"):
            overrides[-1] += f"={arg}"
        else:
            rest.append(arg)
    return overrides, rest


def _override(config: ConfigDict, overrides: list[str]) -> ConfigDict:
    for override in overrides:
        settings.require_setting(config, override.partition("=")[0].partition(".")[2])
    values = flags.FlagValues()
    holder = config_flags.DEFINE_config_dict(
        "config", config, flag_values=values, sys_argv=["jaxmer", *overrides]
    )
    try:
        values(["jaxmer", *overrides])
    except flags.Error as error:
        raise JaxmerError(str(error)) from error
    return holder.value
