"""What any audio model is made of.

An audio model is a Flax module that is called as `module(batch, train=...)`. `batch["audio"]` is
`[batch, samples]`: windows of mono sound at the model's sample rate. It returns `{"logits": ...}`,
as `[batch, outputs]`, or as `[batch, frames, outputs]` for frames at even steps over the window.
`EncoderWithHead` makes such a module of an encoder.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmer.backend import full_precision
from jaxmer.models import registry

HEAD = "head"
KERNEL_HEAD = "kernel_head"
"""The collection of a frozen model's variables that, if it is there, replaces the dense layer."""


class EncoderWithHead(nn.Module):
    """An encoder, and one dense layer on its features.

    With `model.frozen`, the job computes the features once, and fits the dense layer to them.

    Attributes:
        encoder: Called as `encoder(audio, train=...)`. It returns `[batch, features]` or
            `[batch, frames, features]`.
        outputs: The number of classes, labels or ratings.
        dropout: The share of the features that is dropped in training.
        frozen: Whether the encoder stays as it is. If not, its features are standardised.
    """

    encoder: nn.Module
    outputs: int
    dropout: float = 0.0
    frozen: bool = False

    @classmethod
    def of(cls, encoder: nn.Module, setup: registry.Setup) -> "EncoderWithHead":
        """The model of this encoder for a run's labels and settings."""
        return cls(encoder, len(setup.outputs), setup.options.dropout, setup.options.frozen)

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        x = features = self.encoder(batch["audio"], train=train)
        if not self.frozen:
            norm = nn.BatchNorm(
                not train, momentum=0.0, epsilon=1e-3, use_scale=False, use_bias=False
            )
            x = nn.Dropout(self.dropout, deterministic=not train)(norm(x))
        logits = nn.Dense(self.outputs, kernel_init=nn.initializers.zeros, name=HEAD)(x)
        return {"logits": logits, "features": features} if self.frozen else {"logits": logits}


def rbf_kernel(x: Array, support: Array) -> Array:
    """`exp(-|x - s|²)` for each row of `x` and each of `support`, `[rows, support]`."""
    return jnp.exp(2 * x @ support.T - (x**2).sum(-1, keepdims=True) - (support**2).sum(1))


@full_precision()
def kernel_head(head: Mapping[str, Any], features: Array | np.ndarray) -> Array:
    """The logits of kernel ridge regression, from a clip's mean features `[..., width]`.

    `head` has a `projection`, the projected training examples as `support`, and their dual
    coefficients as `kernel`, with a `bias`.
    """
    x = jnp.asarray(features) @ head["projection"]["kernel"] + head["projection"]["bias"]
    return jnp.asarray(rbf_kernel(x, head["support"]) @ head["kernel"] + head["bias"])


class Placement(NamedTuple):
    """Where a clip's windows start and where its sound ends, in samples, and its gain."""

    starts: np.ndarray
    stop: int
    gain: float = 1.0


Read = Callable[[], np.ndarray]
"""Returns a clip's mono samples."""


@dataclasses.dataclass(frozen=True)
class AudioSpec(registry.ModelSpec):
    """A `ModelSpec` with what a pretrained audio model may need besides.

    In the title of either, `$name` stands for the setting `model.name`, and likewise any other.

    Attributes:
        window: The samples that it takes at once. By default, `model.seconds` says how many.
        place: From a clip's samples and the seconds between windows, gives the windows' places.
            By default they cover the clip evenly, and its level stays as it is.
        cached_features: From the setup, returns a function of a key that stands for a clip's sound,
            a `Read`, and the seconds between windows. That gives the frozen encoder's windows'
            starts in seconds, and their features. By default the encoder is run, with no cache.
        notice: Credits the pretrained weights on the model's card. It is empty if there are none.
    """

    window: int = 0
    place: Callable[[np.ndarray, float], Placement] | None = None
    cached_features: (
        Callable[[registry.Setup], Callable[[str, Read, float], tuple[np.ndarray, np.ndarray]]]
        | None
    ) = None
    notice: Callable[[registry.Setup], str] = lambda _: ""


def get_spec(name: str, defined_in: str = "") -> AudioSpec:
    """`registry.get` for an audio model. A plain `ModelSpec` gets the defaults of `AudioSpec`."""
    return AudioSpec(**vars(registry.get(name, "audio", defined_in)))
