"""Kernel ridge regression with an RBF kernel, on a PCA projection of frozen features."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import decomposition, kernel_ridge

from jaxmer.models import linear

Layer = dict[str, np.ndarray]
"""The `kernel` and `bias` of an affine map."""


def fit_projection(
    features: np.ndarray,
    components: int,
    gamma: float,
    blocks: Sequence[tuple[int, float]] = (),
    shifts: np.ndarray | None = None,
    shrinkage: float = 0.0,
) -> Layer:
    """Standardises the features, shrinks the directions of a nuisance, and applies PCA.

    The shrinking is `(I + shrinkage * S) ** -0.5`, where `S` is the shifts' second moment. For a
    linear head, that is the same as a penalty on how far the shifts move its output.

    Args:
        features: `[examples, width]`.
        components: The most principal components to keep.
        gamma: Scales the result, so that `exp(-|x - y|²)` is `exp(-gamma)` at the mean distance.
        blocks: The width of each run of features, with its share of the variance. By default every
            feature has the same.
        shifts: `[copies, width]`, each a degraded copy's features less those of its source.
        shrinkage: How strongly the directions of `shifts` are shrunk.
    """
    width = features.shape[1]
    widths, shares = np.transpose(blocks or [(width, 1.0)])
    mean = features.mean(0)
    scale = np.sqrt(shares / widths).repeat(widths.astype(int)) / (features.std(0) + 1e-3)
    shrink = np.diag(scale.astype(np.float32))
    if shifts is not None and len(shifts):
        _, sizes, directions = np.linalg.svd(shifts @ shrink, full_matrices=False)
        removed = 1 - (1 + shrinkage * sizes**2 / len(shifts)) ** -0.5
        shrink -= shrink.diagonal()[:, None] * directions.T * removed @ directions
    count = min(components, *features.shape)
    pca = decomposition.PCA(count, svd_solver="randomized", random_state=0)
    pca.fit((features - mean) @ shrink)
    kernel = shrink @ pca.components_.T / np.sqrt(2 * pca.explained_variance_.sum() / gamma)
    return {"kernel": kernel, "bias": -mean @ kernel}


@dataclasses.dataclass(frozen=True)
class KernelRidge(linear.Probe):
    """Weighted kernel ridge regression about the mean, tuned by squared error.

    Its features are the Gram matrix `[examples, examples]`. Its labels are `[examples, width + 1]`:
    the targets, and then each example's weight. Its model is a `Layer` of dual coefficients.
    """

    def solve(
        self, x: Any, y: np.ndarray, rows: np.ndarray, penalty: float, balance: float, start: Any
    ) -> Layer:
        targets, weights = y[rows, :-1], y[rows, -1]
        mean, dual = np.average(targets, 0, weights), np.zeros((x.shape[1], self.width))
        model = kernel_ridge.KernelRidge(penalty, kernel="precomputed")
        dual[rows] = model.fit(x[np.ix_(rows, rows)], targets - mean, weights).dual_coef_
        return {"kernel": dual, "bias": mean}

    def outputs(self, model: Layer, x: Any) -> np.ndarray:
        return np.asarray(x @ model["kernel"] + model["bias"])

    def score(self, truth: np.ndarray, outputs: np.ndarray) -> float:
        return -float(truth[:, -1] @ np.square(outputs - truth[:, :-1]).sum(1))
