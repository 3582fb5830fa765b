"""Sampling by source: each corpus gets a chosen share of the training draws, whatever its size."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from jaxmer import settings
from jaxmer.errors import JaxmerError

Shares = Mapping[tuple[str, ...], float]
"""The weight of each pool of sources."""


def parse(text: str, setting: str, known: Collection[str]) -> Shares:
    """Reads a setting such as `xed=14,edmonds+moody4q=3`, whose sources must be `known`."""
    shares = {}
    for entry in settings.split_names(text):
        names, _, number = entry.partition("=")
        pool = tuple(map(str.strip, names.split("+")))
        try:
            shares[pool] = float(number)
        except ValueError:
            shares[pool] = math.nan
        if not (0 <= shares[pool] < math.inf and set(pool) <= set(known)):
            raise JaxmerError(
                f"--config.{setting} takes NAME=NUMBER, not {entry!r}; "
                f"the names are: {', '.join(filter(None, known)) or 'none, with no corpus'}"
            )
    return shares


def draw(sources: np.ndarray, shares: Shares, count: int, seed: int) -> np.ndarray:
    """Systematic sampling: each example is drawn as near to its expected number of times as can be.

    Args:
        sources: `[examples]`, the name of each one's source.
        shares: A pool's share is spread evenly over its examples, and a source in no pool is never
            drawn. With none, all examples are equally likely.
        count: The number of draws.
        seed: Of their order.

    Returns:
        `[count]` indices into `sources`, shuffled.
    """
    chances = np.full(len(sources), float(not shares))
    for pool, share in shares.items():
        members = np.isin(sources, pool)
        chances[members] += share / max(members.sum(), 1)
    if not chances.any():
        raise JaxmerError("no training example is of a source that has a share")
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(sources))
    edges = np.cumsum(chances[order])
    marks = (np.arange(count) + 0.5) * edges[-1] / count
    return rng.permutation(order[np.searchsorted(edges, marks)])
