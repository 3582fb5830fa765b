"""Presets: named changes to a config, as in `configs/lyrics.py:moody4q,bilstm`."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxmer.errors import JaxmerError

_CORPUS = "data.corpus"


def split_names(names: str) -> list[str]:
    """The distinct names in a comma-separated list."""
    return list(dict.fromkeys(filter(None, map(str.strip, names.split(",")))))


@dataclasses.dataclass(frozen=True)
class Preset:
    """Values for some settings. `preset` makes one."""

    changes: Mapping[str, Any]
    refines: Collection[str]

    def __call__(self, config: ConfigDict) -> None:
        config.update_from_flattened_dict(dict(self.changes))


def preset(
    changes: Mapping[str, Any], refines: Collection[str] = ()
) -> Callable[[ConfigDict], None]:
    """A preset that sets names such as `train.epochs`.

    Args:
        changes: The value of each setting.
        refines: The earlier presets whose values it may replace. Those of a preset that names a
            corpus are defaults, which any later one may replace, but for the corpus itself.
    """
    return Preset(changes, refines)


def apply_presets(
    config: ConfigDict, names: str, presets: Mapping[str, Callable[[ConfigDict], None]]
) -> ConfigDict:
    """Applies comma-separated presets in the order of `presets`, whatever their own order.

    Raises:
        JaxmerError: If two give a setting different values, and neither refines the other.
    """
    wanted = set(split_names(names))
    if unknown := sorted(wanted - presets.keys()):
        raise JaxmerError(f"unknown preset {unknown[0]!r}; known: {', '.join(presets)}")
    chosen = {name: each for name, each in presets.items() if name in wanted}
    _refuse_conflicts({name: each for name, each in chosen.items() if isinstance(each, Preset)})
    for each in chosen.values():
        each(config)
    return config


def _refuse_conflicts(chosen: Mapping[str, Preset]) -> None:
    for (first, earlier), (second, later) in itertools.combinations(chosen.items(), 2):
        differing = [k for k, v in later.changes.items() if earlier.changes.get(k, v) != v]
        if _CORPUS in differing:
            raise JaxmerError(f"name one corpus, not both {first} and {second}")
        if differing and _CORPUS not in earlier.changes and first not in later.refines:
            key = differing[0]
            raise JaxmerError(
                f"the presets {first} and {second} set {key} to {earlier.changes[key]!r} and to "
                f"{later.changes[key]!r}; name one of them, and change it with --config.{key}"
            )
