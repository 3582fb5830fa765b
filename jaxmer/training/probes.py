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

from jaxmer.training.objectives import Objective

_PENALTIES = (30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_FOLDS = 5


class Probe(NamedTuple):
    """A fitted dense layer.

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


def inner_folds(groups: np.ndarray) -> np.ndarray:
    """Each example's fold in the cross-validation of `fit`."""
    return np.unique(groups, return_inverse=True)[1] % _FOLDS


def fit(
    features: np.ndarray, labels: np.ndarray, groups: np.ndarray, objective: Objective
) -> Probe:
    """Fits with L-BFGS. The L2 penalty is lowered until the cross-validated loss stops falling.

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
    inputs, truth = jnp.asarray((features - mean) / deviation, jnp.float32), jnp.asarray(labels)
    width = len(objective.target.names)

    def solve(start: np.ndarray, used: np.ndarray, penalty: float) -> np.ndarray:
        shares = jnp.asarray(used / used.sum(), jnp.float32)

        def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights = np.float32(values.reshape(-1, width))
            loss, gradient = _loss_and_gradient(weights, inputs, truth, shares, penalty, objective)
            return float(loss), np.asarray(gradient, float).ravel()

        options = {"maxiter": 300, "ftol": 1e-6}
        found = scipy.optimize.minimize(
            loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=options
        )
        return np.asarray(found.x.reshape(-1, width))

    folds = inner_folds(groups)
    fits = {fold: np.zeros((flat.shape[1] + 1, width)) for fold in np.unique(folds)}
    best: tuple[float, float, np.ndarray] = np.inf, _PENALTIES[0], np.zeros(0)
    with threadpoolctl.threadpool_limits(1):  # L-BFGS's own products are small.
        for penalty in _PENALTIES:
            logits = np.zeros((*features.shape[:-1], width))
            for fold, start in fits.items():
                fits[fold] = weights = solve(start, (folds != fold) | (len(fits) == 1), penalty)
                logits[folds == fold] = (
                    np.asarray(inputs)[folds == fold] @ weights[:-1] + weights[-1]
                )
            loss = float(objective.losses(like_labels(logits, labels), truth).mean())
            if loss >= best[0]:
                break
            best = loss, penalty, logits
        _, penalty, held_out = best
        weights = solve(fits[folds[0]], np.ones(len(labels)), penalty)
    kernel = weights[:-1] / deviation[:, None]
    arrays = kernel, weights[-1] - mean @ kernel, held_out, penalty
    return Probe(*(np.asarray(array, np.float32) for array in arrays))


def like_labels(logits: Any, labels: Any) -> Any:
    """Where the labels have frames and the logits have none, repeats the logits for each frame."""
    return logits[:, None].repeat(labels.shape[1], 1) if labels.ndim > logits.ndim else logits


@functools.partial(jax.jit, static_argnames="objective")
@jax.value_and_grad
def _loss_and_gradient(
    weights: Array, inputs: Array, truth: Array, shares: Array, penalty: float, objective: Objective
) -> Array:
    logits = jnp.matmul(inputs, weights[:-1], precision="highest") + weights[-1]
    losses = objective.losses(like_labels(logits, truth), truth)
    return shares @ losses + penalty / 2 * jnp.sum(weights[:-1] ** 2)


@dataclasses.dataclass
class ProbeTask:
    """Fitting a probe as a stage of one step, so that its workdir keeps the weights.

    Attributes:
        fit: Returns the probe.
        measure: Scores its held-out logits, as a `Trainer`'s measure does.
    """

    fit: Callable[[], Probe]
    measure: Callable[[np.ndarray], dict[str, float]]
    steps_per_call: int = 1

    def init(self) -> dict[str, Any]:
        return {}

    def advance(self, state: Any, start: int, count: int) -> tuple[Any, dict[str, float]]:
        probe = self.fit()
        measured = self.measure(probe.held_out)
        progress = {"best_score": np.array(measured["score"]), "best_step": np.array(1.0)}
        reported = {f"validation/{name}": value for name, value in measured.items()}
        return {"best": probe._asdict(), "progress": progress}, reported

    def evaluate(self, state: Any) -> dict[str, float]:
        return {"penalty": float(state["best"]["penalty"])}

    def finished(self, state: Any) -> bool:
        return False
