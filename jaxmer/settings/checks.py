"""Checks that a setting exists, and that its value is allowed."""

import difflib
import math
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxmer.errors import JaxmerError


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns each setting under its dotted name, such as `train.epochs`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, ConfigDict | Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def require_setting(config: ConfigDict, key: str) -> None:
    """Raises `JaxmerError`, with the likeliest name, if `key` is not a setting."""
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
