"""An optimiser's state as a checkpoint holds it, and the rows of it that go with a table's rows.

A step on an embedding `table` need only read and write the rows that its batch uses.
"""

from typing import Any

import jax
import optax
from jaxtyping import Array

_TABLE, _PARAMS = jax.tree_util.DictKey("table"), jax.tree_util.DictKey("params")


def numbered(state: optax.OptState) -> dict[str, Any]:
    """The state's arrays under their numbers. A checkpoint holds none of optax's classes."""
    return {f"{number:05}": leaf for number, leaf in enumerate(jax.tree.leaves(state))}


def restored(
    stored: dict[str, Any], optimiser: optax.GradientTransformation, learned: Any
) -> optax.OptState:
    """The state that `numbered` took apart, for an optimiser of the weights `learned`."""
    structure = jax.tree.structure(jax.eval_shape(optimiser.init, learned))
    return jax.tree.unflatten(structure, jax.tree.leaves(stored))


def _is_table(path: jax.tree_util.KeyPath) -> bool:
    """Whether a leaf is the embedding table, or what an optimiser keeps for it."""
    return path[-1] == _TABLE and _PARAMS not in path


def has_rows(state: optax.OptState, table: Array) -> bool:
    """Whether all that the state keeps for the table has the table's shape. Adafactor's has not."""
    leaves = jax.tree.leaves_with_path(state)
    return all(leaf.shape == table.shape for path, leaf in leaves if _is_table(path))


def take_rows(tree: Any, rows: Array) -> Any:
    """Weights or a state, with only these `rows` of the table. A row past its end is padding."""
    return jax.tree.map_with_path(
        lambda path, leaf: leaf.at[rows].get(mode="clip") if _is_table(path) else leaf, tree
    )


def put_rows(tree: Any, rows: Array, part: Any) -> Any:
    """Writes a `part` that `take_rows` gave back into the whole `tree`."""
    return jax.tree.map_with_path(
        lambda path, old, new: old.at[rows].set(new, mode="drop") if _is_table(path) else new,
        tree,
        part,
    )
