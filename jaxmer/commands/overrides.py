"""The `--config.a.b=value` flags."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from jaxmer.settings import files, reference


def split(args: Sequence[str]) -> tuple[list[str], list[str]]:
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


def parse(config: ConfigDict, overrides: Sequence[str]) -> dict[str, Any]:
    """Returns each flag's value, in the type of its setting in `config`, which stays as it is."""
    return files.apply_flags(ConfigDict(config.to_dict()), overrides)


def listing(name: str, overrides: Sequence[str] = ()) -> str:
    """The settings of the config `name` after these flags, as `--help` prints them."""
    lines = [f"\nThe settings of {name}:"]
    for setting in reference.describe(name, overrides):
        lines.append(f"  --config.{setting.name}={setting.value!r}")
        if setting.meaning:
            lines.append(f"      {setting.meaning}")
    return "\n".join(lines)
