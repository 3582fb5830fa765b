"""Upgrades a run's checkpoints and metrics. `datasets` upgrades the data that it stored.

In format 1, a checkpoint held Adam's moments, and no other optimiser's state. A config that lacks
a newer setting needs nothing from here, since `settings.complete` gives it the default.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np


def live_state(live: dict[str, Any], init: Callable[[Any], Any], step: int) -> dict[str, Any]:
    """Returns a checkpoint's variables with the optimiser's state as numbered arrays.

    Args:
        live: What the checkpoint has under `live`. Format 1 has `mu` and `nu` there.
        init: The optimiser's `init`.
        step: The checkpoint's step.
    """
    if "mu" not in live:
        return live

    def stored(path: jax.tree_util.KeyPath, leaf: Any) -> np.ndarray:
        names = [getattr(key, "name", None) for key in path]
        for moment in {"mu", "nu"}.intersection(names):
            keys = path[names.index(moment) + 1 :]
            return functools.reduce(lambda tree, key: tree[key.key], keys, live[moment])
        return np.array(step, leaf.dtype)  # The rest are counts of steps.

    leaves = jax.tree.leaves(jax.tree.map_with_path(stored, jax.eval_shape(init, live["mu"])))
    numbered = {f"{number:05}": leaf for number, leaf in enumerate(leaves)}
    return {"variables": live["variables"], "optimiser": numbered}


def metrics(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns metrics.json with `titles` and `validation`.

    Before format 2, only the lyrics job's trained models had a validation score.
    """
    stages = stored["stages"] if stored["experiment"] == "lyrics" else {}
    validation = {name: stage.get("best_score") for name, stage in stages.items()}
    return {"titles": {}, "validation": validation, **stored}
