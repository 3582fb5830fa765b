"""Linear probes: one dense layer on fixed features, for any objective, fitted to convergence."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
import threadpoolctl
from jaxtyping import Array

from jaxmer.datasets import splits
from jaxmer.training.objectives import Objective

_PENALTIES = (30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)


class ProbeWeights(NamedTuple):
    """A fitted dense layer, as a workdir stores it.

    Attributes:
        held_out: Each example's logits from the fit of a cross-validation that left it out.
        penalty: The weight of half the kernel's squared norm, for standardised features.
    """

    kernel: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray
    penalty: np.ndarray

    def logits(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(features @ self.kernel + self.bias, np.float64)


@threadpoolctl.threadpool_limits.wrap(limits=1)  # BLAS's waiting threads would hold JAX's cores.
def fit(
    features: np.ndarray, labels: np.ndarray, groups: np.ndarray, objective: Objective
) -> ProbeWeights:
    """Lowers the L2 penalty until the loss over `splits.cyclic_folds` stops falling.

    The models of those folds and that of all the examples are fitted side by side, so that one pass
    over the features serves them all.

    Args:
        features: `[examples, width]`, or `[examples, frames, width]`. Features with no frames
            serve for every frame of the labels.
        labels: As the objective takes them.
        groups: The examples of a group stay in one fold of the cross-validation.
        objective: Gives the loss.
    """
    flat = features.reshape(-1, features.shape[-1])
    mean, deviation = flat.mean(0), flat.std(0)
    # A feature that hardly varies must not get a vast weight.
    deviation = deviation + 0.1 * deviation.mean() + 1e-6
    standard = np.asarray((features - mean) / deviation, np.float32)
    variances, axes = _principal_axes(standard.reshape(flat.shape))
    inputs, truth = jnp.asarray(standard @ axes), jnp.asarray(labels)

    inner = splits.cyclic_folds(groups)
    # The last model leaves nothing out. With a single group it is the only one.
    trains = inner[:, None] != (np.arange(inner.max() + 2) if inner.any() else [-1])
    shares = jnp.asarray(trains / trains.sum(0), jnp.float32)
    loss = functools.partial(_loss_and_gradient, objective, inputs, truth, shares)
    weights = np.zeros((len(variances) + 1, trains.shape[1], len(objective.target.names)))
    lowest = np.inf
    for penalty in _PENALTIES:
        weights = _minimise(loss, weights, penalty, variances)
        logits = np.asarray(_logits(np.float32(weights), inputs))
        held_out = logits[np.arange(len(inner)), ..., inner, :]
        held_out_loss = float(objective.losses(like_labels(held_out, truth), truth).mean())
        if held_out_loss >= lowest:
            break
        lowest, kernel = held_out_loss, axes @ weights[:-1, -1] / deviation[:, None]
        arrays = kernel, weights[-1, -1] - mean @ kernel, held_out, penalty
    return ProbeWeights(*(np.asarray(array, np.float32) for array in arrays))


def _principal_axes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances `[axes]` and directions `[width, axes]` in which centred rows vary.

    An L2 penalty is the same on these axes, and puts no weight off them.
    """
    is_wide = len(x) < x.shape[1]
    squares, axes = np.linalg.eigh(np.float64(x @ x.T if is_wide else x.T @ x))
    kept = squares > 1e-7 * squares[-1]
    squares, axes = squares[kept], axes[:, kept].astype(np.float32)
    return squares / len(x), x.T @ axes / np.sqrt(np.float32(squares)) if is_wide else axes


def _minimise(
    loss: Callable[..., tuple[Array, Array]], start: np.ndarray, penalty: float, variances: Any
) -> np.ndarray:
    """L-BFGS, preconditioned by the curvature along each principal axis.

    That is the axis's variance times the loss's curvature in the logits, plus the penalty.
    """
    variances, is_kernel = np.append(variances, 1), np.append(np.ones_like(variances), 0)
    nudge = np.zeros_like(start)
    nudge[-1] = 0.05 * (-1) ** np.arange(start.shape[-1])
    here, there = (np.asarray(loss(np.float32(x), penalty)[1]) for x in (start, start + nudge))
    curvature = max(np.vdot(there - here, nudge) / np.vdot(nudge, nudge), 1e-6)
    scales = (curvature * variances + penalty * is_kernel)[:, None, None] ** -0.5

    def scaled(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(np.float32(scales * values.reshape(start.shape)), penalty)
        return float(value), (scales * np.asarray(gradient)).ravel()

    options = {"maxiter": 300, "ftol": 1e-6}
    found = scipy.optimize.minimize(
        scaled, (start / scales).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(scales * found.x.reshape(start.shape))


def like_labels(logits: Any, labels: Any) -> Any:
    """Where the labels have frames and the logits have none, repeats the logits for each frame."""
    return logits[:, None].repeat(labels.shape[1], 1) if labels.ndim > logits.ndim else logits


@jax.jit
def _logits(weights: Array, inputs: Array) -> Array:
    """`[examples, ..., models, names]`, from weights `[width + 1, models, names]`."""
    return jnp.tensordot(inputs, weights[:-1], 1, precision="highest") + weights[-1]


@functools.partial(jax.jit, static_argnames="objective")
@functools.partial(jax.value_and_grad, argnums=4)
def _loss_and_gradient(
    objective: Objective, inputs: Array, truth: Array, shares: Array, weights: Array, penalty: float
) -> Array:
    """The sum of the models' losses. `shares`, `[examples, models]`, weigh the examples."""

    def losses(logits: Array) -> Array:
        return objective.losses(like_labels(logits, truth), truth)

    each = jax.vmap(losses, -2, 1)(_logits(weights, inputs))
    return jnp.sum(shares * each) + penalty / 2 * jnp.sum(weights[:-1] ** 2)


@dataclasses.dataclass
class ClosedForm:
    """A fit that needs no loop, as a stage of one step, so that its workdir keeps the weights.

    Attributes:
        fit: Returns the weights, and their validation scores as a `Trainer`'s measure does.
    """

    fit: Callable[[], tuple[dict[str, Any], dict[str, float]]]
    steps_per_call: int = 1

    def init(self) -> dict[str, Any]:
        return {}

    def advance(self, state: Any, start: int, count: int) -> tuple[Any, dict[str, float]]:
        weights, measured = self.fit()
        progress = {"best_score": np.array(measured["score"]), "best_step": np.array(1.0)}
        reported = {f"validation/{name}": value for name, value in measured.items()}
        return {"best": weights, "progress": progress}, reported

    def evaluate(self, state: Any) -> dict[str, float]:
        return {"penalty": float(state["best"]["penalty"])} if "penalty" in state["best"] else {}

    def finished(self, state: Any) -> bool:
        return False
