"""Any optimiser and schedule of optax, named as a config names them, and a step of it.

A name may have arguments, as a call in Python: `adamw(weight_decay=0.01)`. They are read as
literals, and never run.
"""

import ast
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import optax
from jax.tree_util import DictKey, KeyPath
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxmer.errors import JaxmerError


def _cosine(peak_value: float, decay_steps: int) -> optax.Schedule:
    """Rises for a twentieth of the steps, and falls along a cosine to a hundredth of its peak."""
    low = peak_value / 100
    return optax.warmup_cosine_decay_schedule(low, peak_value, decay_steps // 20, decay_steps, low)


def _linear(peak_value: float, decay_steps: int) -> optax.Schedule:
    """Rises from 0 for a tenth of the steps, and falls straight back."""
    warm = math.ceil(decay_steps / 10)
    rise = optax.linear_schedule(0, peak_value, warm)
    fall = optax.linear_schedule(peak_value, 0, decay_steps - warm + 1)
    return optax.join_schedules([rise, fall], [warm])


SCHEDULES: dict[str, Callable[..., optax.Schedule]] = {
    "constant": optax.constant_schedule,
    "cosine": _cosine,
    "linear": _linear,
}
"""Schedules beside those of `optax.schedules`. A config file may add its own."""

OPTIMISERS: dict[str, Callable[..., optax.GradientTransformation]] = {}
"""Optimisers beside those of optax, each a function of the schedule. A config may add its own."""

_USUAL_CLIP = 5.0
LIMITS = {"train.learning_rate": (1e-9, math.inf), "train.clip": (0, math.inf)}


def from_config(train: ConfigDict, steps: int) -> optax.GradientTransformation:
    """`build`, with a section's `optimiser`, `schedule` and `learning_rate`, and any `clip`."""
    return build(
        train.optimiser,
        train.learning_rate,
        schedule=train.schedule,
        steps=steps,
        clip=train.get("clip", _USUAL_CLIP),
        pretrained_rate=train.get("pretrained_rate", 1.0),
    )


def check(train: ConfigDict) -> None:
    """Raises `JaxmerError` now, before any data is read, if `from_config` would."""
    from_config(train, steps=10**6)


def build(
    name: str,
    learning_rate: float,
    *,
    schedule: str = "constant",
    steps: int = 1,
    clip: float = _USUAL_CLIP,
    pretrained_rate: float = 1.0,
) -> optax.GradientTransformation:
    """Makes an optimiser.

    Args:
        name: One of `optax`, `optax.contrib` or `OPTIMISERS`, with any arguments.
        learning_rate: The schedule's peak.
        schedule: One of `optax.schedules` or `SCHEDULES`, with any arguments. Its peak and its
            length are filled in unless they are given.
        steps: The length of training.
        clip: The largest norm of a gradient, or 0 for any.
        pretrained_rate: Scales the rate of the parameters under a module named "pretrained".
            0 freezes them.

    Raises:
        JaxmerError: A name is unknown, or does not take its arguments.
    """
    rate = make_schedule(schedule, learning_rate, steps)
    make, arguments = _find(name, "optimiser", vars(optax.contrib) | vars(optax) | OPTIMISERS)

    def scaled(scale: float) -> optax.GradientTransformation:
        if not scale:
            return optax.set_to_zero()
        made = _call(name, "optimiser", make, lambda step: scale * rate(step), **arguments)
        if not isinstance(made, optax.GradientTransformation):
            raise JaxmerError(f"{name!r} is no optimiser")
        return made

    optimiser = scaled(1)
    if pretrained_rate != 1:
        parts = {"new": optimiser, "pretrained": scaled(pretrained_rate)}
        optimiser = optax.multi_transform(parts, _label_parameters)
    return optax.chain(optax.clip_by_global_norm(clip) if clip else optax.identity(), optimiser)


def _label_parameters(parameters: Any) -> Any:
    return jax.tree.map_with_path(
        lambda path, _: "pretrained" if DictKey("pretrained") in path else "new",
        parameters,
    )


def make_schedule(text: str, peak: float, steps: int) -> optax.Schedule:
    """The schedule that `text` names. Its `peak` and its `steps` are filled in unless given."""
    make, arguments = _find(text, "schedule", vars(optax.schedules) | SCHEDULES)
    takes = inspect.signature(make).parameters
    usual = {
        **dict.fromkeys(("value", "peak_value"), peak),
        **dict.fromkeys(("decay_steps", "transition_steps"), steps),
        "init_value": 0.0 if "peak_value" in takes else peak,
    }
    filled = {name: value for name, value in usual.items() if name in takes}
    return _call(text, "schedule", make, **filled | arguments)


def _find(text: str, what: str, known: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The function that `name(key=value, ...)` names, and those arguments."""
    name = text.partition("(")[0].strip()
    make = known.get(name.lower(), known.get(name))
    if not callable(make) or inspect.isclass(make):
        raise JaxmerError(f"unknown {what} {name!r}; give the name of one in optax")
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Name():
                return make, {}
            case ast.Call(args=[], keywords=keywords):
                return make, {str(each.arg): ast.literal_eval(each.value) for each in keywords}
    except (SyntaxError, ValueError):
        pass
    raise JaxmerError(f"cannot read the {what} {text!r}; write it as {name}(argument=value)")


def _call(text: str, what: str, make: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return make(*args, **kwargs)
    except (TypeError, ValueError) as error:
        raise JaxmerError(f"cannot make the {what} {text!r}: {error}") from error


def numbered(state: optax.OptState) -> dict[str, Any]:
    """A state's arrays under their numbers. A checkpoint holds none of optax's classes."""
    return {f"{number:05}": leaf for number, leaf in enumerate(jax.tree.leaves(state))}


def update(
    optimiser: optax.GradientTransformation,
    learned: dict[str, Any],
    state: dict[str, Any],
    gradient: dict[str, Any],
    rows: Array | None = None,
    **extra: Any,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Takes one step, and returns the new weights and state.

    Args:
        optimiser: Any optax transformation.
        learned: The weights. Any embedding table is under `table`.
        state: The optimiser's state, `numbered`.
        gradient: With respect to `take_rows(learned, rows)`.
        rows: For a sparse update, the only rows of the table and of its state to read and write.
        **extra: What else the optimiser's `update` may ask for, as a line search does.
    """
    structure = jax.tree.structure(jax.eval_shape(optimiser.init, learned))
    whole = learned, jax.tree.unflatten(structure, jax.tree.leaves(state))
    weights, moments = take_rows(whole, rows)
    optimiser = optax.with_extra_args_support(optimiser)
    updates, moments = optimiser.update(gradient, moments, weights, **extra)

    def put(path: KeyPath, old: Array, new: Array) -> Array:
        return old.at[rows].set(new, mode="drop") if rows is not None and _is_table(path) else new

    stepped = optax.apply_updates(weights, updates), moments
    learned, moments = jax.tree.map_with_path(put, whole, stepped)
    return learned, numbered(moments)


def take_rows(tree: Any, rows: Array | None) -> Any:
    """Weights or a state with only these rows of the table. A row past its end is padding."""

    def take(path: KeyPath, leaf: Array) -> Array:
        return leaf.at[rows].get(mode="clip") if _is_table(path) else leaf

    return tree if rows is None else jax.tree.map_with_path(take, tree)


def has_rows(state: optax.OptState, table: Array) -> bool:
    """Whether all that the state keeps for the table has the table's shape. Adafactor's has not."""
    leaves = jax.tree.leaves_with_path(state)
    return all(leaf.shape == table.shape for path, leaf in leaves if _is_table(path))


def _is_table(path: KeyPath) -> bool:
    """Whether a leaf is the embedding table, or what an optimiser keeps for it."""
    return path[-1] == DictKey("table") and DictKey("params") not in path
