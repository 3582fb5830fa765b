"""Loads a config file with its presets, changes its settings, and names a run for them."""

import difflib
import hashlib
import math
import re
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.errors import FileError, JaxmerError

EXPERIMENTS = ("joint", "lyrics", "audio", "separation", "fusion")
PATHS = ("data.path", "data.labels", "data.stems", "data.separator", "lyrics.start")
RESUMABLE = (
    "cpu_threads",
    "models",
    *(
        f"train.{name}"
        for name in ("steps", "passes", "epochs", "log_every", "save_seconds", "keep")
    ),
)
"""The settings that may change when a run continues."""

_SOURCES = ("data.corpus", "data.corpora", "data.path", "data.labels", "data.stems")
_OF_THE_MODEL = ("data.rate", "data.channels", "data.target")
_PACKAGE = Path(__file__).parent
_CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def load_config(
    name: str = "configs/joint.py", overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """Loads `file[:preset,preset]`. `overrides` maps names such as `data.path` to values."""
    file, presets = re.fullmatch(r"(.*?)(?::([^/\\]*))?", name, re.DOTALL).groups("")  # type: ignore[union-attr]
    path = _find(Path(file))
    try:
        config: ConfigDict = runpy.run_path(str(path))["get_config"](
            *([presets] if presets else [])
        )
    except JaxmerError:
        raise
    except Exception as error:  # A config is the user's own code.
        raise FileError(
            path, "not a config", f"calling its get_config failed with {error!r}"
        ) from error
    return override(config.lock(), overrides or {})


def override(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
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


def _find(path: Path) -> Path:
    """`configs/...` means the packaged config, unless the working folder has its own."""
    if path.is_file():
        return path
    if path.parent == Path("configs") and (_CONFIGS / path.name).is_file():
        return _CONFIGS / path.name
    known = ", ".join(f"configs/{file.name}" for file in sorted(_CONFIGS.glob("*.py")))
    raise FileError(path, "no such config", f"jaxmer has {known}")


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

    return ConfigDict(merge(load_config(str(_CONFIGS / f"{name}.py")).to_dict(), given))


def other_data(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """The `data` section for evaluating on other data: read as the run's was, from elsewhere."""
    changed = override(ConfigDict(config.to_dict()).lock(), overrides)
    if fixed := [key for key in overrides if not key.startswith("data.") or key in _OF_THE_MODEL]:
        raise JaxmerError(f"--config.{fixed[0]} belongs to the trained model, and cannot change")
    sources = [key for key in _SOURCES if key in flatten(config)]
    if not any(overrides.get(key) for key in sources):
        raise JaxmerError("name the other data, with --config.data.path for instance")
    return override(changed, {key: "" for key in sources if key not in overrides}).data


def defining(config: ConfigDict) -> dict[str, Any]:
    """The settings that make a run what it is: all but its paths, and those that may change."""
    return {k: v for k, v in flatten(config).items() if k not in (*RESUMABLE, *PATHS)}


def split_names(names: str) -> list[str]:
    """The distinct names in a comma-separated list."""
    return list(dict.fromkeys(filter(None, map(str.strip, names.split(",")))))


def apply_presets(
    config: ConfigDict, names: str, presets: Mapping[str, Callable[[ConfigDict], None]]
) -> ConfigDict:
    """Applies comma-separated presets in the order of `presets`, whatever their own order."""
    chosen = set(split_names(names))
    if unknown := sorted(chosen - presets.keys()):
        raise JaxmerError(f"unknown preset {unknown[0]!r}; known: {', '.join(presets)}")
    for name, preset in presets.items():
        if name in chosen:
            preset(config)
    return config


def preset(changes: Mapping[str, Any]) -> Callable[[ConfigDict], None]:
    """A preset that sets names such as `train.epochs`."""
    return lambda config: config.update_from_flattened_dict(dict(changes))


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, ConfigDict | Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def require_setting(config: ConfigDict, key: str) -> None:
    known = list(flatten(config))
    if key not in known:
        close = [
            name for name in known if name.endswith("." + key.split(".")[-1])
        ] or difflib.get_close_matches(key, known, 1)
        hint = f"did you mean --config.{close[0]}?" if close else f"known: {', '.join(known)}"
        raise JaxmerError(f"unknown option --config.{key}; {hint}")


def require(config: ConfigDict, limits: Mapping[str, tuple[Any, ...]]) -> None:
    """Checks settings against `(lowest, highest)`, or for text, against a tuple of choices."""
    for key, allowed in limits.items():
        value = config[key]
        if isinstance(value, str):
            if value not in allowed:
                raise JaxmerError(
                    f"--config.{key} must be one of {', '.join(allowed)}, not {value!r}"
                )
        elif not (math.isfinite(value) and allowed[0] <= value <= allowed[1]):
            span = (
                f"at least {allowed[0]}"
                if allowed[1] == math.inf
                else f"from {allowed[0]} to {allowed[1]:,}"
            )
            raise JaxmerError(f"--config.{key} must be {span}, not {value}")


def run_name(name: str, config: ConfigDict) -> str:
    """Names a run for its config, presets and overrides, as in `joint-greer-seed=1`."""
    file, _, presets = Path(name).name.partition(":")
    parts = [Path(file).stem, *sorted(split_names(presets))]
    base = flatten(load_config(name))
    exact = []
    for key, value in flatten(config).items():
        if value != base[key] and key not in RESUMABLE:
            path = storage.place(value).resolve() if key in PATHS else None
            exact.append(f"{key}={path or value}")
            parts.append(path.name if path else exact[-1])
    plain = re.sub(r"[^\w.=-]+", "_", "-".join(parts))[:80]
    # A name that lost something, a folder's place say, gets a hash of it.
    whole = plain.endswith("-".join(exact))
    return plain if whole else f"{plain}-{hashlib.sha256(ascii(exact).encode()).hexdigest()[:6]}"
