"""Presets: named changes to a config, as in `configs/lyrics.py:moody4q,bilstm`."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ml_collections import ConfigDict

from jaxmer.errors import JaxmerError

_CORPUS, _TARGET = "data.corpus", "data.target"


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
            corpus are defaults, which any later one that names none may replace.
    """
    return Preset(changes, refines)


def apply_presets(
    config: ConfigDict, names: str, presets: Mapping[str, Callable[[ConfigDict], None]]
) -> ConfigDict:
    """Applies comma-separated presets in the order of `presets`, whatever their own order.

    Presets that name corpora add up. Unless they agree on `data.target`, they leave it alone, and
    each corpus is then read for its own kind of label.

    Raises:
        JaxmerError: If two give a setting different values, and neither refines the other.
    """
    wanted = set(split_names(names))
    if unknown := sorted(wanted - presets.keys()):
        raise JaxmerError(f"unknown preset {unknown[0]!r}; known: {', '.join(presets)}")
    chosen = {name: each for name, each in presets.items() if name in wanted}
    chosen |= _with_all_corpora(chosen)
    _refuse_conflicts({name: each for name, each in chosen.items() if isinstance(each, Preset)})
    for each in chosen.values():
        each(config)
    return config


def _with_all_corpora(chosen: Mapping[str, object]) -> dict[str, Preset]:
    named = {n: p for n, p in chosen.items() if isinstance(p, Preset) and _CORPUS in p.changes}
    names = split_names(",".join(each.changes[_CORPUS] for each in named.values()))
    agreed = len({each.changes.get(_TARGET) for each in named.values()}) == 1
    joined = {}
    for name, each in named.items():
        changes = {key: value for key, value in each.changes.items() if agreed or key != _TARGET}
        joined[name] = Preset(changes | {_CORPUS: ",".join(names)}, each.refines)
    return joined


def _refuse_conflicts(chosen: Mapping[str, Preset]) -> None:
    for (first, earlier), (second, later) in itertools.combinations(chosen.items(), 2):
        differing = [k for k, v in later.changes.items() if earlier.changes.get(k, v) != v]
        defaults = _CORPUS in earlier.changes and _CORPUS not in later.changes
        if differing and not defaults and first not in later.refines:
            key = differing[0]
            raise JaxmerError(
                f"the presets {first} and {second} set {key} to {earlier.changes[key]!r} and to "
                f"{later.changes[key]!r}; name one of them, and change it with --config.{key}"
            )
