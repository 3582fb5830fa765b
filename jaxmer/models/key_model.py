"""Fits the weights of `jaxmer.music.tonic`: a conditional logit over the 24 keys."""

import numpy as np
import scipy.optimize
import scipy.special

# Strong, because the model must carry over from one style of transcription to another.
PENALTY = 30.0
# Each feature has a weight that both modes share, and an offset for each mode.
_TO_MODES = np.array([[1.0, 1.0], [1.0, 0.0], [0.0, 1.0]])


def fit(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Maximises the L2-penalised likelihood.

    Args:
        features: `[songs, 12 tonics, features]`.
        targets: `[songs]`, each `2 * tonic + mode`.

    Returns:
        The weights, `[features, 2 modes]`.
    """
    rows = features.reshape(-1, features.shape[-1])
    truth = np.eye(24)[targets]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (rows @ (flat.reshape(-1, 3) @ _TO_MODES)).reshape(-1, 24)
        log_p = scipy.special.log_softmax(logits, axis=1)
        gradient = rows.T @ (np.exp(log_p) - truth).reshape(-1, 2) @ _TO_MODES.T
        return -(truth * log_p).sum() + PENALTY / 2 * flat @ flat, gradient.ravel() + PENALTY * flat

    start = np.zeros(3 * rows.shape[1])
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B")
    return np.asarray(best.x.reshape(-1, 3) @ _TO_MODES)
