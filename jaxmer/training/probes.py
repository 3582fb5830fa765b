"""Linear probes: one dense layer on fixed features, for any objective, fitted to convergence."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jaxtyping import Array

from jaxmer.datasets import splits
from jaxmer.models import linear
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class ObjectiveProbe(linear.Probe):
    """Minimises an objective with L-BFGS. A model is a kernel with a last row of biases."""

    objective: Objective

    warm_start: ClassVar[bool] = True
    early_stopping: ClassVar[bool] = True

    def solve(
        self, x: Any, y: np.ndarray, rows: np.ndarray, penalty: float, balance: float, start: Any
    ) -> np.ndarray:
        # Other rows get no weight, so that one compiled shape serves every fold.
        shares = np.bincount(rows, minlength=len(y)) / len(rows)
        batch = jnp.asarray(x), jnp.asarray(y), jnp.asarray(shares, jnp.float32)

        def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights = np.float32(values.reshape(-1, self.width))
            loss, gradient = _loss_and_gradient(weights, *batch, penalty, self.objective)
            return float(loss), np.asarray(gradient, float).ravel()

        start = np.zeros((x.shape[-1] + 1, self.width)) if start is None else start
        options = {"maxiter": 300, "ftol": 1e-6}
        found = scipy.optimize.minimize(
            loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=options
        )
        return np.asarray(found.x.reshape(-1, self.width))

    def outputs(self, model: Any, x: Any) -> np.ndarray:
        return np.asarray(x @ model[:-1] + model[-1])

    def score(self, truth: np.ndarray, outputs: np.ndarray) -> float:
        logits: Any = like_labels(outputs, truth)
        return -float(self.objective.losses(logits, jnp.asarray(truth)).mean())


def fit(
    features: np.ndarray, labels: np.ndarray, groups: np.ndarray, objective: Objective
) -> ProbeWeights:
    """Lowers the L2 penalty until the loss over `splits.cyclic_folds` stops falling.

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
    rows = np.arange(len(labels))
    inner = splits.leave_each_out(splits.cyclic_folds(groups), rows) or [(rows, rows)]
    probe = ObjectiveProbe(len(objective.target.names), _PENALTIES, objective=objective)
    found = probe.fit(np.float32((features - mean) / deviation), labels, rows, inner)
    order = np.argsort(np.concatenate([validation for _, validation in inner]))
    kernel = found.model[:-1] / deviation[:, None]
    arrays = kernel, found.model[-1] - mean @ kernel, found.held_out[order], found.penalty
    return ProbeWeights(*(np.asarray(array, np.float32) for array in arrays))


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
