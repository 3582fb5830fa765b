"""A grid of settings and seeds, as one workdir for each of its points."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.errors import JaxmerError
from jaxmer.training.workdir import Workdir

MAX_RUNS = 10_000


@dataclasses.dataclass(frozen=True)
class Trial:
    """One point of a grid: its config, and the workdir that is named for its values."""

    config: ConfigDict
    workdir: epath.Path

    @property
    def finished(self) -> bool:
        """Whether the workdir holds the scores of a run with just these settings."""
        scores, record = self.workdir / "metrics.json", self.workdir / "config.json"
        if not scores.exists() or scores.stat().mtime < record.stat().mtime:
            return False
        return Workdir(self.workdir).config().to_dict() == self.config.to_dict()


def plan(config: ConfigDict, grid: Mapping[str, Sequence[Any]], folder: str | Path) -> list[Trial]:
    """Lists the runs of a sweep.

    A workdir's name depends only on its own values, so a grid that gains values keeps its runs.

    Args:
        config: The settings that all runs share.
        grid: The values of each setting that varies. Every combination is run.
        folder: The folder that holds the workdirs.

    Returns:
        The trials, with the last setting varying fastest.
    """
    for name, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise JaxmerError(f"the grid needs a list of values for {name}, not {values!r}")
    if not grid:
        raise JaxmerError("a sweep needs at least one setting to vary")
    if (count := math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise JaxmerError(f"the grid has {count:,} runs; the limit is {MAX_RUNS:,}")
    shared, trials = settings.complete(config).to_dict(), {}
    for values in itertools.product(*grid.values()):
        changed = settings.override(ConfigDict(shared).lock(), dict(zip(grid, values, strict=True)))
        name = _name({key: changed[key] for key in sorted(grid)})
        trials[name] = Trial(changed, storage.place(folder) / name)
    return list(trials.values())


def _name(values: Mapping[str, Any]) -> str:
    exact = "-".join(f"{key}={value}" for key, value in values.items())
    plain = re.sub(r"[^\w.=-]+", "_", exact, flags=re.ASCII)[:120]
    return plain if plain == exact else f"{plain}-{storage.digest(exact)[:6]}"
