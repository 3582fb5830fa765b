"""The projection and the ridge regression, against independent references."""

import numpy as np
import pytest
from sklearn import kernel_ridge as reference
from sklearn.metrics import pairwise

from jaxmer.models import audio
from jaxmer.training import kernel_ridge


def test_the_projection_ignores_what_copies_change():
    rng = np.random.default_rng(0)
    features, shifts = rng.standard_normal((500, 4)), rng.standard_normal((50, 1)) * [1, 1, 0, 0]
    layer = kernel_ridge.fit_projection(features, 3, 0.4, shifts=shifts, shrinkage=2_000)
    moves = np.linalg.norm([[1, 1, 0, 0], [1, -1, 0, 0]] @ layer["kernel"], axis=1)
    assert moves[0] < 0.01 * moves[1]


def test_blocks_share_the_variance_and_gamma_sets_the_mean_distance():
    features = np.random.default_rng(0).standard_normal((2_000, 4)) * [1, 50, 2, 7] + 3
    layer = kernel_ridge.fit_projection(features, 9, 0.4, [(1, 0.75), (3, 0.25)])
    x = features @ layer["kernel"] + layer["bias"]
    assert pairwise.euclidean_distances(x, squared=True).mean() == pytest.approx(0.4, rel=0.01)
    by_feature = features.var(0) * np.square(layer["kernel"]).sum(1)
    np.testing.assert_allclose(by_feature / by_feature.sum(), [0.75, *[0.25 / 3] * 3], atol=0.01)


def test_the_head_is_scikit_learns_weighted_kernel_ridge():
    rng = np.random.default_rng(0)
    (x, unseen), weights = rng.uniform(-0.7, 0.7, (2, 150, 2)), rng.uniform(0, 1, 150)
    rows, labels = np.arange(0, 150, 3), np.column_stack([x, weights])
    fitted = kernel_ridge.KernelRidge(2, [0.28]).fit(pairwise.rbf_kernel(x, gamma=1), labels, rows)
    projection = {"kernel": np.eye(2), "bias": np.zeros(2)}
    found = audio.kernel_head({"projection": projection, "support": x, **fitted.model}, unseen)

    mean = np.average(x[rows], 0, weights[rows])
    model = reference.KernelRidge(0.28, kernel="rbf", gamma=1)
    expected = model.fit(x[rows], x[rows] - mean, weights[rows]).predict(unseen) + mean
    np.testing.assert_allclose(found, expected, atol=1e-4)
