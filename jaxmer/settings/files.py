"""Loads a config file with its presets, and changes it by flags or overrides."""

import re
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags as absl_flags
from ml_collections import ConfigDict, config_flags

from jaxmer.errors import FileError, JaxmerError
from jaxmer.settings.checks import require_setting

EXPERIMENTS = ("joint", "lyrics", "audio", "separation", "fusion", "score")

_PACKAGE = Path(__file__).parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""The folder of jaxmer's own configs, in an installed package or in a checkout."""


def load_config(
    name: str = "configs/joint.py",
    overrides: Mapping[str, Any] | None = None,
    *,
    flags: Sequence[str] = (),
) -> ConfigDict:
    """Runs a config file's `get_config`, and changes its settings.

    Args:
        name: `file` or `file:preset,preset`.
        overrides: Maps names such as `data.path` to values.
        flags: Command-line flags such as `--config.seed=1`.

    Returns:
        The config, locked against new settings.
    """
    path, presets = locate(name)
    try:  # Not by `DEFINE_config_file`, which would cut the path at a drive letter's colon.
        get_config = runpy.run_path(str(path))["get_config"]
        config = (get_config(presets) if presets else get_config()).lock()
    except JaxmerError:
        raise
    except Exception as error:  # A config is the user's own code.
        raise FileError(path, "not a config", f"its get_config failed with {error!r}") from error
    apply_flags(config, flags)
    return override(config, overrides or {})


def apply_flags(config: ConfigDict, flags: Sequence[str]) -> dict[str, Any]:
    """Changes `config` in place by flags such as `--config.seed=1`.

    Returns:
        Each flag's value, in the type of its setting, by the setting's name.

    Raises:
        JaxmerError: A flag names no setting, or its value is of another type.
    """
    names = [flag.partition("=")[0].partition(".")[2] for flag in flags]
    for name in names:
        require_setting(config, name)
    values, argv = absl_flags.FlagValues(), ["jaxmer", *flags]
    config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
    try:
        values(argv)
    except absl_flags.Error as error:
        raise JaxmerError(str(error)) from error
    return {name: config[name] for name in names}


def override(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Sets names such as `data.path`, in place, and returns the config."""
    for key, value in overrides.items():
        require_setting(config, key)
        try:
            config.update_from_flattened_dict(
                {key: str(value) if isinstance(value, Path) else value}
            )
        except TypeError as error:
            raise JaxmerError(
                f"{key} must be of type {type(config[key]).__name__}, not {value!r}"
            ) from error
    return config


def locate(name: str) -> tuple[Path, str]:
    """Splits `file[:presets]`. `configs/...` is jaxmer's own, unless the working folder has it."""
    file, *presets = re.split(r":(?=[^/\\]*$)", str(name), maxsplit=1)
    path = Path(file)
    if not path.is_file() and path.parts[:1] == ("configs",):
        path = CONFIGS.joinpath(*path.parts[1:])
    if not path.is_file():
        known = ", ".join(f"configs/{job}.py" for job in sorted(EXPERIMENTS))
        raise FileError(file, "no such config", f"jaxmer has {known}")
    return path, "".join(presets)


def complete(given: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """A stored or hand-written config, with the default of each setting that it lacks."""
    name = given.get("experiment")
    if name not in EXPERIMENTS:
        raise JaxmerError(
            f"config.experiment must be one of {', '.join(EXPERIMENTS)}, not {name!r}"
        )

    def merge(defaults: Mapping[str, Any], values: Any) -> dict[str, Any]:
        return dict(defaults) | {
            key: merge(defaults[key], value) if isinstance(defaults.get(key), dict) else value
            for key, value in values.items()
        }

    return ConfigDict(merge(load_config(str(CONFIGS / f"{name}.py")).to_dict(), given))
