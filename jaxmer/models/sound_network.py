"""The network of the audio model that ships, from patches of sound to a song's mood.

    patch   -> musicnn with both sets of weights, harmony and pulse -> features
    features -> the kind of sound, and a projection that a codec hardly moves
    passage -> the mean of its patches' projections -> its likeness to each anchor -> three heads

The heads are kernel regressions. `shipping.sound_fit` fits all that follows the features.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.backend import full_precision
from jaxmer.models import descriptors, musicnn

KINDS = ("music", "speech", "noise", "tone")
CORNERS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
"""The signs of valence and arousal of the happy, angry, sad and relaxed quadrants."""

Variables = Mapping[str, Any]
AnyArray = TypeVar("AnyArray", np.ndarray, jax.Array)


class Outputs(NamedTuple):
    """What the model says of each passage.

    Attributes:
        quadrants: The probabilities of the `CORNERS`.
        valence_arousal: From -1 to 1, between `ratings` and the quadrants' mean corner.
        ratings: Valence and arousal as DEAM's listeners would give them, from -1 to 1.
        clusters: The probabilities of MIREX's five mood clusters.
        embedding: A unit vector, part sound and part mood.
    """

    quadrants: Float[Array, "passages 4"]
    valence_arousal: Float[Array, "passages 2"]
    ratings: Float[Array, "passages 2"]
    clusters: Float[Array, "passages 5"]
    embedding: Float[Array, "passages width"]

    @property
    def valence(self) -> Float[Array, " passages"]:
        return self.valence_arousal[:, 0]

    @property
    def arousal(self) -> Float[Array, " passages"]:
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
    return dense(variables["projection"], x), jax.nn.softmax(dense(variables["gate"], x))


def pool(overlaps: AnyArray, projections: AnyArray, kinds: AnyArray) -> AnyArray:
    """Each passage's mean projection. A patch that is clearly not music counts for little.

    Args:
        overlaps: `[passages, patches]`, how much of each patch lies in each passage.
        projections: From `project`.
        kinds: Likewise.
    """
    weights = overlaps * (4 * kinds[:, 0]).clip(0.01, 1)
    return weights @ projections / weights.sum(1, keepdims=True)


@full_precision()
def judge(variables: Variables, x: Float[Array, "passages projection"]) -> Outputs:
    """Applies the heads to the mean projection of each passage's patches."""
    anchors = variables["anchors"]
    likeness = jnp.exp(2 * x @ anchors.T - (x**2).sum(1, keepdims=True) - (anchors**2).sum(1))
    quadrants = jax.nn.softmax(dense(variables["quadrants"], likeness))
    clusters = jax.nn.softmax(dense(variables["clusters"], likeness))
    ratings = jnp.clip(dense(variables["ratings"], likeness), -1, 1)
    position = dense(variables["position"], jnp.concatenate([ratings, quadrants], 1))
    mood = jnp.concatenate([quadrants - 1 / 4, clusters - 1 / 5, ratings], 1)
    embedding = _unit(jnp.concatenate([_unit(x), _unit(mood)], 1))
    return Outputs(quadrants, position, ratings, clusters, embedding)


@full_precision()
def apply(variables: Variables, inputs: Float[Array, "clips patches samples"]) -> Outputs:
    """Scores clips of equally many patches. It is pure, so JAX can compile and differentiate it."""
    projections, kinds = project(variables, inputs.reshape(-1, inputs.shape[2]))
    membership = jnp.eye(len(inputs)).repeat(inputs.shape[1], 1)
    return judge(variables, pool(membership, projections, kinds))


def dense(layer: Variables, x: Array | np.ndarray) -> Array:
    return jnp.asarray(x @ layer["kernel"] + layer["bias"])


def _unit(x: Array) -> Array:
    return x / jnp.linalg.norm(x, axis=1, keepdims=True)
