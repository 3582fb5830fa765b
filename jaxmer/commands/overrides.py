"""The `--config.a.b=value` flags."""

import itertools
import re
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from jaxmer import settings
from jaxmer.errors import JaxmerError


def split(args: list[str]) -> tuple[list[str], list[str]]:
    """Sets these flags apart from the rest, so that they may stand before `--config` too."""
    overrides, rest = [], []
    for previous, arg in itertools.pairwise(["", *args]):
        if re.match(r"--(no)?config\.", arg):
            overrides.append(arg)
        elif re.fullmatch(r"--config\.[^=]*", previous) and not arg.startswith("--"):
            overrides[-1] += f"={arg}"
        else:
            rest.append(arg)
    return overrides, rest


def parse(config: ConfigDict, overrides: list[str]) -> dict[str, Any]:
    """Each flag's value, in the type of its setting."""
    keys = [override.partition("=")[0].partition(".")[2] for override in overrides]
    for key in keys:
        settings.require_setting(config, key)
    values = flags.FlagValues()
    holder = config_flags.DEFINE_config_dict(
        "config", ConfigDict(config.to_dict()), flag_values=values, sys_argv=["jaxmer", *overrides]
    )
    try:
        values(["jaxmer", *overrides])
    except flags.Error as error:
        raise JaxmerError(str(error)) from error
    return {key: holder.value[key] for key in keys}
