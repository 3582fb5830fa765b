"""crema's chord model (McFee and Bello 2017, "Structured training for large-vocabulary chord
recognition"): its harmonic constant-Q input, and its convolutional and recurrent network.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.models import rnn, spectral

RATE, HOP = 11_025, 1_024  # The same frames as the original's 4,096 samples at 44.1 kHz.
BINS = 36  # In an octave.
SELF_TRANSITION = 0.957154635  # The probability that the next frame has the same chord.

_ROOTS = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
_QUALITIES = (
    *("maj", "min", "dim", "aug", "sus2", "sus4"),
    *("maj6", "min6", "7", "maj7", "min7", "minmaj7", "dim7", "hdim7"),
)
LABELS = tuple(sorted(["N", "X", *(f"{root}:{kind}" for root in _ROOTS for kind in _QUALITIES)]))
"""The 170 classes, in Harte syntax. `N` is no chord, and `X` one outside the vocabulary."""

_C1, _OCTAVES, _RANGE = 440 * 2 ** (-45 / 12), 6, 80.0


def cqt(samples: np.ndarray, cents: float = 0.0) -> np.ndarray:
    """Returns the magnitudes `[frames, 252]` of one channel at `RATE`, from `cents` above C1."""
    lowest = _C1 * 2 ** (cents / 1_200)
    return spectral.cqt(samples, RATE, HOP, lowest, _OCTAVES + 1, BINS)[: len(samples) // HOP]


def harmonic_decibels(magnitudes: np.ndarray) -> np.ndarray:
    """Returns the network's input `[frames, 216, 2]`, from the magnitudes that `cqt` gives.

    Its channels are the six octaves from C1 and those from C2, each in dB below its maximum.
    """
    stacked = np.stack([magnitudes[:, :-BINS], magnitudes[:, BINS:]], -1)
    stacked /= np.maximum([magnitudes[:, :-BINS].max(), magnitudes[:, BINS:].max()], 1e-20)
    return np.asarray(20 * np.log10(np.maximum(stacked, 10 ** (-_RANGE / 20), out=stacked)))


class Crema(nn.Module):
    """Two convolutions and two BiGRUs, whose heads for pitches, root and bass feed the chord's.

    It is for inference: batch normalisation always uses its stored statistics.
    """

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch frames 216 2"], mask: rnn.Mask
    ) -> Float[Array, "batch frames 170"]:
        """Returns the log-probability of each of `LABELS`. Padding changes no other frame."""

        def norm(x: Array, number: int) -> Array:
            return nn.BatchNorm(use_running_average=True, epsilon=1e-3, name=f"norm_{number}")(x)

        def bigru(x: Array, number: int) -> Array:
            states = [
                rnn.Recurrent("hard_gru", 128, backward, "plain", name=f"{way}_{number}")(x, mask)
                for way, backward in (("forward", False), ("backward", True))
            ]
            return jnp.concatenate(states, -1)

        x = nn.relu(nn.Conv(1, (5, 5), name="conv_1")(norm(x, 1) * mask[..., None, None]))
        # The second convolution spans all the bins of one frame, which makes it a dense layer.
        x = nn.relu(nn.Dense(72, name="conv_2")(norm(x, 2)[..., 0]))
        x = bigru(norm(bigru(norm(x, 3), 1), 4), 2)
        pitches = nn.sigmoid(nn.Dense(12, name="pitch")(x))
        root, bass = (nn.softmax(nn.Dense(13, name=name)(x)) for name in ("root", "bass"))
        x = norm(jnp.concatenate([x, pitches, root, bass], -1), 5)
        return nn.log_softmax(nn.Dense(len(LABELS), name="tag")(x))
