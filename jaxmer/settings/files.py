"""Loads a config file with its presets, through `ml_collections.config_flags`."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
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
    if flags:
        flag_names(load_config(name), flags)
    argv = ["jaxmer", f"--config={path}:{presets}" if presets else f"--config={path}", *flags]
    values = absl_flags.FlagValues()
    holder = config_flags.DEFINE_config_file("config", flag_values=values, sys_argv=argv)
    try:
        with _own_namespace():
            values(argv[:2])
        holder.value.keys()  # config_flags holds an OSError back until the config is used.
    except JaxmerError:
        raise
    except Exception as error:  # A config is the user's own code.
        while isinstance(error, absl_flags.Error | TypeError | ValueError) and error.__context__:
            error = error.__context__  # type: ignore[assignment]
        raise FileError(path, "not a config", f"its get_config failed with {error!r}") from error
    parse_flags(values, flags)
    return override(holder.value, overrides or {})


@contextlib.contextmanager
def _own_namespace() -> Iterator[None]:
    """config_flags runs every file in one module, so that a config would overwrite its base."""
    outer = sys.modules.pop("config_config", None)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the load_module", DeprecationWarning)
            yield
    finally:
        sys.modules.pop("config_config", None)
        if outer:
            sys.modules["config_config"] = outer


def flag_names(config: ConfigDict, flags: Sequence[str]) -> list[str]:
    """The settings that flags such as `--config.seed=1` name. An unknown one is an error."""
    names = [flag.partition("=")[0].partition(".")[2] for flag in flags]
    for name in names:
        require_setting(config, name)
    return names


def parse_flags(values: absl_flags.FlagValues, flags: Sequence[str]) -> None:
    """Parses flags into `values`. A wrong one raises `JaxmerError`."""
    try:
        values(["jaxmer", *flags])
    except absl_flags.Error as error:
        raise JaxmerError(str(error)) from error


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
    if not path.is_file() and path.parent == Path("configs"):
        path = CONFIGS / path.name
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
