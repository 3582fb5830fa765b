"""Presets: named changes to a config, as in `configs/lyrics.py:moody4q,bilstm`."""

from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxmer.errors import JaxmerError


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
