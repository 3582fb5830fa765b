"""musicnn (Pons and Serra 2019) as an encoder, frozen or fine-tuned."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmer import settings
from jaxmer.datasets import corpora
from jaxmer.errors import JaxmerError
from jaxmer.features import musicnn_checkpoints, musicnn_features
from jaxmer.models import musicnn
from jaxmer.models.audio import AudioSpec, EncoderWithHead, Placement, Read
from jaxmer.models.registry import Setup, register_model

_NOTICE = """It holds the weights of musicnn (Pons and Serra 2019), under this licence:

> Copyright (c) Music Technology Group, Universitat Pompeu Fabra 2019. Code developed by Jordi Pons
> (www.jordipons.me).
>
> Permission to use, copy, modify, and/or distribute this software for any purpose with or without
> fee is hereby granted, provided that the above copyright notice and this permission notice appear
> in all copies.
>
> THE SOFTWARE IS PROVIDED "AS IS" AND THE AUTHOR DISCLAIMS ALL WARRANTIES WITH REGARD TO THIS
> SOFTWARE INCLUDING ALL IMPLIED WARRANTIES OF MERCHANTABILITY AND FITNESS. IN NO EVENT SHALL THE
> AUTHOR BE LIABLE FOR ANY SPECIAL, DIRECT, INDIRECT, OR CONSEQUENTIAL DAMAGES OR ANY DAMAGES
> WHATSOEVER RESULTING FROM LOSS OF USE, DATA OR PROFITS, WHETHER IN AN ACTION OF CONTRACT,
> NEGLIGENCE OR OTHER TORTIOUS ACTION, ARISING OUT OF OR IN CONNECTION WITH THE USE OR PERFORMANCE
> OF THIS SOFTWARE."""


class MusicnnEncoder(nn.Module):
    """The pooled channels and the hidden layer of one or both published networks, side by side.

    Their batch statistics stay as published, also in fine-tuning.
    """

    weights: tuple[str, ...]

    @nn.compact
    def __call__(self, audio: Array, *, train: bool) -> Array:
        return _Networks(self.weights, name="pretrained")(audio)


class _Networks(nn.Module):
    weights: tuple[str, ...]

    @nn.compact
    def __call__(self, audio: Array) -> Array:
        found = [musicnn.Musicnn(each, name=each)(audio) for each in self.weights]
        return jnp.hstack([part for each in found for part in (each.pooled, each.hidden)])


def _weights(setup: Setup) -> tuple[str, ...]:
    names = tuple(settings.split_names(setup.options.weights.upper()))
    if not names or not set(names) <= set(musicnn.FILTERS):
        known, given = ", ".join(musicnn.FILTERS), setup.options.weights
        raise JaxmerError(f"--config.model.weights must list some of {known}, not {given!r}")
    return names


def _published(setup: Setup) -> dict[str, dict[str, Any]]:
    folder = corpora.locate(corpora.get("musicnn"))
    return {name: musicnn_checkpoints.read_variables(folder, name) for name in _weights(setup)}


def _first_weights(setup: Setup) -> dict[str, Any]:
    found = _published(setup)
    return {
        collection: {"encoder": {"pretrained": {name: found[name][collection] for name in found}}}
        for collection in ("params", "batch_stats")
    }


def _place(samples: np.ndarray, hop: float) -> Placement:
    patches = musicnn_features.cut(samples, hop)
    return Placement(patches.starts, len(patches.samples), patches.gain)


def _cached_features(setup: Setup) -> Callable[[str, Read, float], tuple[np.ndarray, np.ndarray]]:
    encoders = [musicnn_features.Encoder(*each) for each in _published(setup).items()]

    def features(key: str, read: Read, hop: float) -> tuple[np.ndarray, np.ndarray]:
        found = [encoder.cached(key, read, hop) for encoder in encoders]
        parts = [part for each in found for part in (each.pooled, each.hidden)]
        return found[0].starts, np.hstack(parts)

    return features


register_model(
    AudioSpec(
        "musicnn",
        "musicnn $weights",
        lambda setup: EncoderWithHead.of(MusicnnEncoder(_weights(setup)), setup),
        first_weights=_first_weights,
        sample_rate=musicnn.RATE,
        window=musicnn.PATCH_SAMPLES,
        place=_place,
        cached_features=_cached_features,
        notice=lambda _: _NOTICE,
    )
)
