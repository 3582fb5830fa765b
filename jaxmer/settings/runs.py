"""Which settings make a run what it is, which may change, and the run's name."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.settings.checks import flatten
from jaxmer.settings.files import load_config, override
from jaxmer.settings.presets import split_names

PATHS = ("data.path", "data.labels", "data.stems", "data.separator", "lyrics.start", "model")
_BOOKKEEPING = (
    *("cpu_threads", "model.kernels"),
    *("train.log_every", "train.save_seconds", "train.keep"),
)
RESUMABLE = (*_BOOKKEEPING, "models", "train.steps", "train.passes", "train.epochs")
"""The settings that may change when a run continues."""

_SOURCES = (
    "data.corpus",
    "data.corpora",
    "data.test_corpora",
    "data.path",
    "data.labels",
    "data.stems",
)
_OF_THE_MODEL = ("data.rate", "data.channels", "data.target")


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


def recipe(config: ConfigDict) -> dict[str, Any]:
    """The settings that two runs share if they are the same experiment with different seeds."""
    return {k: v for k, v in flatten(config).items() if k not in ("seed", *_BOOKKEEPING, *PATHS)}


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
