"""Calibration by scaling logits (Guo et al. 2017), from one temperature to vector scaling."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
import scipy.optimize
from jaxtyping import Array

_PRIOR = 10  # The weight of the ridge penalty, in examples.


def fit(
    logits: np.ndarray, loss: Callable[[Array], Array], tied: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Finds, by L-BFGS, the scale and shift of each logit that minimise a loss on held-out data.

    A ridge penalty holds them near 1 and 0 when the examples are few.

    Args:
        logits: `[examples, outputs]`, from a model that did not learn these examples.
        loss: The mean loss of `scale * logits + shift`.
        tied: `[outputs]`, numbered from 0. Logits with the same number share a scale.

    Returns:
        The scales and the shifts, `[outputs]` each.
    """
    scales = max(tied) + 1

    def unpack(deltas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 1 + deltas[np.array(tied)], deltas[scales:]

    @jax.jit
    @jax.value_and_grad
    def objective(deltas: np.ndarray) -> Array:
        scale, shift = unpack(deltas)
        return loss(scale * logits + shift) + _PRIOR * (deltas**2).sum() / len(logits)

    found = scipy.optimize.minimize(
        lambda deltas: tuple(np.asarray(each, float) for each in objective(deltas)),
        np.zeros(scales + len(tied)),
        jac=True,
        method="L-BFGS-B",
    )
    return unpack(found.x.astype(np.float32))
