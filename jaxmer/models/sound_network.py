"""The network of the audio model that ships, from patches of sound to a song's mood.

    patch    -> musicnn, harmony and pulse -> features
    features -> a music/speech classifier, and a PCA projection that a codec hardly moves
    segment  -> the mean of its patches' projections -> an RBF kernel -> ridge heads

musicnn's spectrum is too coarse to tell a major chord from a minor one, and few of its filters for
rhythm have any weights. `harmony` and `pulse` supply both, are the same in every key, and have
nothing to learn. configs/shipped/audio.py trains all that follows the features.
"""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.backend import full_precision
from jaxmer.models import musicnn, spectral
from jaxmer.models.audio import rbf_kernel
from jaxmer.music.emotions import LOG_ODDS_SCALE, SIGNS

KINDS = ("music", "speech", "noise", "tone")
"""The classes of the music/speech classifier."""

MUSIC_CLASSIFIER, SUPPORT = "gate", "anchors"
"""The stored names of that classifier's layer, and of the kernel's training points."""

Variables = Mapping[str, Any]
AnyArray = TypeVar("AnyArray", np.ndarray, jax.Array)
_DFT, _HOP = 4_096, 1_024
_BINS = 700  # Of the spectrum, up to 2.7 kHz.
_AROUND = 19  # The bins, centred on a peak, whose mean it must pass.
_CLASSES = 36  # Pitch classes, three a semitone, so that the tuning does not matter.
_PITCHES = np.arange(3 * 40, 3 * 100) / 3  # MIDI numbers.
_CHORDS = (
    *((0, 4, 7), (0, 3, 7), (0, 3, 6), (0, 5, 7), (0, 4, 8), (0, 7), (0,)),
    *((0, 4, 7, 10), (0, 4, 7, 11), (0, 3, 7, 10)),
)
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 4, 7, 9), (0, 2, 3, 5, 7, 8, 11))
_KEY_PROFILES = (  # Major and minor (Krumhansl and Kessler 1982).
    (6.35, 2.23, 3.48, 2.33, 4.38, 4.09, 2.52, 5.19, 2.39, 3.66, 2.29, 2.88),
    (6.33, 2.68, 3.52, 5.38, 2.60, 3.53, 2.54, 4.75, 3.98, 2.69, 3.34, 3.17),
)
_PERIODS = (5, 9, 13, 18, 24, 31, 40, 52, 68, 90, 125)  # In mel frames: from 80 ms to 2 s.


class Outputs(NamedTuple):
    """Per-segment predictions.

    Attributes:
        quadrants: The probabilities of happy, angry, sad and relaxed: products of two signs'.
        valence_arousal: Pleasantness and energy, from -1 to 1. See `LOG_ODDS_SCALE`.
        ratings: Valence and arousal as DEAM's listeners would give them, from -1 to 1.
        clusters: The probabilities of MIREX's five mood clusters.
        tags: The probability of each of the export's mood tags.
        embedding: A unit vector, part sound and part mood.
    """

    quadrants: Float[Array, "segments 4"]
    valence_arousal: Float[Array, "segments 2"]
    ratings: Float[Array, "segments 2"]
    clusters: Float[Array, "segments 5"]
    tags: Float[Array, "segments tags"]
    embedding: Float[Array, "segments width"]

    @property
    def valence(self) -> Float[Array, " segments"]:
        return self.valence_arousal[:, 0]

    @property
    def arousal(self) -> Float[Array, " segments"]:
        return self.valence_arousal[:, 1]


@full_precision()
def features(variables: Variables, audio: Float[Array, "patches samples"]) -> list[Array]:
    """The frozen features of patches that `musicnn.cut` has made, part by part."""
    parts = []
    for weights in filter(variables.__contains__, musicnn.FILTERS):
        found: Any = musicnn.Musicnn(weights).apply(variables[weights], audio)
        parts += [found.pooled, found.hidden]
    return [*parts, harmony(audio), pulse(audio)]


@full_precision()
def project(variables: Variables, audio: Float[Array, "patches samples"]) -> tuple[Array, Array]:
    """Returns each patch's projection, and its probabilities of the `KINDS`."""
    x = jnp.concatenate(features(variables, audio), 1)
    return dense(variables["projection"], x), jax.nn.softmax(dense(variables[MUSIC_CLASSIFIER], x))


def pool(overlaps: AnyArray, projections: AnyArray, kinds: AnyArray) -> AnyArray:
    """Each segment's mean projection. A patch that is clearly not music counts for little.

    Args:
        overlaps: `[segments, patches]`, how much of each patch lies in each segment.
        projections: From `project`.
        kinds: Likewise.
    """
    weights = overlaps * (4 * kinds[:, 0]).clip(0.01, 1)
    return weights @ projections / weights.sum(1, keepdims=True)


@full_precision()
def apply_heads(variables: Variables, x: Float[Array, "segments projection"]) -> Outputs:
    """Applies the heads to the mean projection of each segment's patches."""
    kernel = rbf_kernel(x, variables[SUPPORT])
    clusters = jax.nn.softmax(dense(variables["clusters"], kernel))
    ratings = jnp.clip(dense(variables["ratings"], kernel), -1, 1)
    if "signs" in variables:
        log_odds = dense(variables["signs"], kernel)
        quadrants = jax.nn.softmax(quadrant_logits(log_odds))
        values = embedded = jnp.tanh(log_odds / LOG_ODDS_SCALE)
        tags = jax.nn.sigmoid(dense(variables["tags"], kernel))
    else:  # An export of format 3 mixes the ratings with a head of quadrants, and has no tags.
        quadrants = jax.nn.softmax(dense(variables["quadrants"], kernel))
        values = dense(variables["position"], jnp.concatenate([ratings, quadrants], 1))
        embedded, tags = ratings, kernel[:, :0]
    mood = jnp.concatenate([quadrants - 1 / 4, clusters - 1 / 5, embedded], 1)
    embedding = _unit(jnp.concatenate([_unit(x), _unit(mood)], 1))
    return Outputs(quadrants, values, ratings, clusters, tags, embedding)


def quadrant_logits(log_odds: AnyArray) -> AnyArray:
    """From two signs' log-odds `[..., 2]`, logits whose softmax is their probabilities' product."""
    return log_odds @ np.transpose(SIGNS) / 2


@full_precision()
def apply(variables: Variables, inputs: Float[Array, "clips patches samples"]) -> Outputs:
    """Scores clips of equally many patches. It is pure, so JAX can compile and differentiate it."""
    projections, kinds = project(variables, inputs.reshape(-1, inputs.shape[2]))
    membership = jnp.eye(len(inputs)).repeat(inputs.shape[1], 1)
    return apply_heads(variables, pool(membership, projections, kinds))


def dense(layer: Variables, x: Array | np.ndarray) -> Array:
    return jnp.asarray(x @ layer["kernel"] + layer["bias"])


def _unit(x: Array) -> Array:
    return x / jnp.linalg.norm(x, axis=1, keepdims=True)


def chroma(audio: Float[Array, "batch samples"]) -> Float[Array, "batch frames 36"]:
    """The strength of each pitch class from C, in the spectrum's peaks above their surroundings."""
    spectrum = jnp.abs(spectral.stft(audio, _DFT, _HOP, window=np.hanning(_DFT))[..., :_BINS])
    padded = jnp.pad(spectrum, ((0, 0), (0, 0), (_AROUND // 2, _AROUND // 2)))
    mean = sum(padded[..., n : n + _BINS] for n in range(_AROUND)) / _AROUND
    peaks = jnp.maximum(spectrum - mean, 0)

    pitches = peaks @ spectral.pitch_filters(musicnn.RATE, _DFT, _BINS, _PITCHES)
    pitches = jnp.sqrt(pitches / (jnp.linalg.norm(pitches, axis=2, keepdims=True) + 1e-3) + 1e-9)
    return pitches @ spectral.chroma_filters(_PITCHES, (40, 52, 84, 100), _CLASSES)


def harmony(audio: Float[Array, "batch samples"]) -> Float[Array, "batch features"]:
    """The chords and intervals of each moment and of the whole patch, and how fast they change."""
    frames = chroma(audio)
    smoothed = sum((frames[:, n : n - 4 : 2] for n in range(4)), start=jnp.zeros(()))
    moments = spectral.standardise(smoothed, damping=0.3)
    whole = spectral.standardise(frames.mean(1), damping=0.1)
    chords, scales = ([np.isin(np.arange(12), n) for n in sets] for sets in (_CHORDS, _SCALES))
    shapes = spectral.standardise(frames, damping=0.0)
    steadiness = [(shapes[:, n:] * shapes[:, :-n]).sum(2).mean(1) for n in (1, 2, 4, 8, 16, 28)]
    parts = [
        _best_fits(moments, np.array(chords)).mean(1),
        _intervals(moments).mean(1),
        _best_fits(whole, np.array(chords)),
        _best_fits(whole, np.array([*_KEY_PROFILES, *scales])),
        _intervals(whole),
        jnp.stack(steadiness, 1),
    ]
    return jnp.concatenate(parts, 1)


def pulse(audio: Float[Array, "batch samples"]) -> Float[Array, "batch features"]:
    """How regularly onsets recur, in four bands of frequency and ten ranges of period."""
    rises = jnp.maximum(jnp.diff(musicnn.log_mel(audio), axis=1), 0)
    onsets = rises.reshape(*rises.shape[:2], 4, -1).mean(3).swapaxes(1, 2)
    spectrum = jnp.fft.rfft(onsets - onsets.mean(2, keepdims=True), 2 * onsets.shape[2])
    lags = jnp.fft.irfft(spectral.power(spectrum))
    lags /= lags[..., :1] + 0.05  # A band that is all but empty has no pulse.
    ranges = itertools.pairwise(_PERIODS)
    return jnp.concatenate([lags[..., low:high].max(2) for low, high in ranges], 1)


def _best_fits(shape: Array, templates: np.ndarray) -> Array:
    """Each `[12]` template's match at its best root, and the first's lead over the second."""
    spread = np.zeros((len(templates), _CLASSES))
    spread[:, ::3] = templates - templates.mean(1, keepdims=True)
    spread /= np.linalg.norm(spread, axis=1, keepdims=True)
    rotations = np.stack([np.roll(spread, root, 1) for root in range(_CLASSES)])
    fits = jnp.einsum("...c,rtc->...rt", shape, rotations).max(-2)
    return jnp.concatenate([fits, fits[..., :1] - fits[..., 1:2]], -1)


def _intervals(shape: Array) -> Array:
    """How much there is of the unison, a third of a semitone, and 1 to 6 semitones."""
    rolled = shape[..., (np.arange(_CLASSES) + np.c_[[0, 1, 3, 6, 9, 12, 15, 18]]) % _CLASSES]
    return (shape[..., None, :] * rolled).sum(-1)
