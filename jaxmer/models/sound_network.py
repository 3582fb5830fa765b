"""The network of the audio model that ships, from patches of sound to a song's mood.

    patch    -> musicnn with both sets of weights, harmony and pulse -> features
    features -> a music/speech classifier, and a PCA projection that a codec hardly moves
    segment  -> the mean of its patches' projections -> an RBF kernel -> three ridge heads

configs/shipped/audio.py trains all that follows the features.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.backend import full_precision
from jaxmer.models import descriptors, musicnn
from jaxmer.models.audio import rbf_kernel

KINDS = ("music", "speech", "noise", "tone")
"""The classes of the music/speech classifier."""

MUSIC_CLASSIFIER, SUPPORT = "gate", "anchors"
"""The stored names of that classifier's layer, and of the kernel's training points."""

Variables = Mapping[str, Any]
AnyArray = TypeVar("AnyArray", np.ndarray, jax.Array)


class Outputs(NamedTuple):
    """Per-segment predictions.

    Attributes:
        quadrants: The probabilities of happy, angry, sad and relaxed.
        valence_arousal: From -1 to 1, between `ratings` and the quadrants' mean corner.
        ratings: Valence and arousal as DEAM's listeners would give them, from -1 to 1.
        clusters: The probabilities of MIREX's five mood clusters.
        embedding: A unit vector, part sound and part mood.
    """

    quadrants: Float[Array, "segments 4"]
    valence_arousal: Float[Array, "segments 2"]
    ratings: Float[Array, "segments 2"]
    clusters: Float[Array, "segments 5"]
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
    for weights in musicnn.FILTERS:
        found: Any = musicnn.Musicnn(weights).apply(variables[weights], audio)
        parts += [found.pooled, found.hidden]
    return [*parts, descriptors.harmony(audio), descriptors.pulse(audio)]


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
    quadrants = jax.nn.softmax(dense(variables["quadrants"], kernel))
    clusters = jax.nn.softmax(dense(variables["clusters"], kernel))
    ratings = jnp.clip(dense(variables["ratings"], kernel), -1, 1)
    position = dense(variables["position"], jnp.concatenate([ratings, quadrants], 1))
    mood = jnp.concatenate([quadrants - 1 / 4, clusters - 1 / 5, ratings], 1)
    embedding = _unit(jnp.concatenate([_unit(x), _unit(mood)], 1))
    return Outputs(quadrants, position, ratings, clusters, embedding)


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
