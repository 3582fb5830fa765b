"""Fits the projection and the heads of `models.sound_network` on frozen features."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special
from sklearn import decomposition, kernel_ridge, metrics

from jaxmer.models.sound_network import CORNERS
from jaxmer.shipping.sound_data import CORPORA, Clips

Layer = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Settings:
    """What is chosen and not fitted.

    Attributes:
        shares: Of the features' variance, for each part of `sound_network.features`.
        steadiness: How strongly the projection shrinks the directions in which codecs move a clip.
        width: Of the projection.
        sharpness: Two clips at the mean squared distance have a likeness of `exp(-sharpness)`.
        ridge: The penalty of the heads.
        quadrant_weights: In the head of quadrants, the weight of a clip of each of `CORPORA`.
        rating_weights: Likewise.
        cluster_weights: Likewise.
        corner: How far out a clip lies whose quadrant is certain.
        corner_share: The quadrants' share in valence and arousal. The rest is the ratings'.
    """

    shares: tuple[float, ...] = (0.3, 0.2, 0.3, 0.2, 0.25, 0.1)
    steadiness: float = 2_000.0
    width: int = 240
    sharpness: float = 0.4
    ridge: float = 0.28
    quadrant_weights: tuple[float, ...] = (1.0, 0.25, 0.05)
    rating_weights: tuple[float, ...] = (0.0, 0.45, 0.1)
    cluster_weights: tuple[float, ...] = (0.0, 0.0, 0.5)
    corner: float = 0.7
    corner_share: float = 0.27


_RATING_DOUBT = 0.08  # A mean rating this near the middle might as well be on its other side.


def fit_projection(
    features: np.ndarray, shifts: np.ndarray, widths: Sequence[int], settings: Settings
) -> Layer:
    """Standardises the features, shrinks what codecs move, and keeps the principal components.

    The shrinking is `(I + steadiness * S) ** -0.5`, where `S` is the shifts' second moment. For a
    linear head, that is the same as a penalty on how far the shifts move its output.

    Args:
        features: `[clips, features]`.
        shifts: `[copies, features]`, each a copy's features less those of its source.
        widths: Of the features' parts.
        settings: See `Settings`.
    """
    mean, scale = features.mean(0), 1 / (features.std(0) + 1e-3)
    for part, share in zip(np.split(scale, np.cumsum(widths)[:-1]), settings.shares, strict=True):
        part *= np.sqrt(share / len(part))
    _, sizes, directions = np.linalg.svd(shifts * scale, full_matrices=False)
    removed = 1 - (1 + settings.steadiness * sizes**2 / len(shifts)) ** -0.5
    shrink = scale[:, None] * (np.eye(len(scale), dtype="f") - directions.T * removed @ directions)
    pca = decomposition.PCA(settings.width, svd_solver="randomized", random_state=0)
    pca.fit((features - mean) @ shrink)
    length = np.sqrt(2 * pca.explained_variance_.sum() / settings.sharpness)
    kernel = shrink @ pca.components_.T / length
    return {"kernel": kernel, "bias": -mean @ kernel}


def fit_heads(clips: Clips, rows: np.ndarray, x: np.ndarray, settings: Settings) -> dict[str, Any]:
    """Returns the variables of `sound_network.judge`, learned from the clips in the mask `rows`.

    Args:
        clips: All the rated clips.
        rows: The clips to learn from.
        x: The projection of each of those.
        settings: See `Settings`.
    """
    corpus = np.array([CORPORA.index(name) for name in clips.corpus[rows]])
    classes, ratings, folds = clips.classes[rows], clips.ratings[rows], clips.folds[rows]
    likeness = metrics.pairwise.rbf_kernel(x, gamma=1)
    quadrants = scipy.special.expit(ratings[:, None] * CORNERS / _RATING_DOUBT).prod(2)
    balance = np.bincount(classes, clips.corpus[rows] == "mirex_like", 5) + 1

    def weights(by_corpus: Sequence[float]) -> np.ndarray:
        return np.take(by_corpus, corpus) / settings.ridge

    cluster_weights = weights(settings.cluster_weights) * (balance.mean() / balance)[classes]
    share = settings.corner_share
    position = np.vstack([(1 - share) * np.eye(2), share * settings.corner * CORNERS])
    return {
        "anchors": x,
        "quadrants": _classifier(likeness, quadrants, weights(settings.quadrant_weights), folds),
        "ratings": _regression(likeness, ratings, weights(settings.rating_weights)),
        "clusters": _classifier(likeness, np.eye(5)[classes], cluster_weights, folds),
        "position": {"kernel": position, "bias": np.zeros(2)},
    }


def _regression(likeness: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Layer:
    """Kernel ridge regression about the mean. With no weight on any clip, it gives zeros."""
    kernel, used = np.zeros(targets.shape), weights > 0
    if not used.any():
        return {"kernel": kernel, "bias": np.zeros(targets.shape[1])}
    mean = np.average(targets[used], 0, weights[used])
    model = kernel_ridge.KernelRidge(kernel="precomputed")
    model.fit(likeness[np.ix_(used, used)], targets[used] - mean, weights[used])
    kernel[used] = model.dual_coef_
    return {"kernel": kernel, "bias": mean}


def _classifier(
    likeness: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> Layer:
    """Regresses the classes' shares, and scales them to the logits that suit held-out artists."""
    unseen = np.zeros(targets.shape)
    for fold in np.unique(folds):
        layer = _regression(likeness, targets, weights * (folds != fold))
        unseen[folds == fold] = likeness[folds == fold] @ layer["kernel"] + layer["bias"]

    def loss(scale: float) -> float:
        return float(-weights @ (targets * scipy.special.log_softmax(scale * unseen, 1)).sum(1))

    scale = scipy.optimize.minimize_scalar(loss, bounds=(0, 20)).x
    return {name: scale * array for name, array in _regression(likeness, targets, weights).items()}
