"""wav2vec 2.0 (Baevski et al. 2020) as an encoder of voices, with its published weights."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from jaxmer.features import wav2vec2_checkpoints
from jaxmer.models import bert, wav2vec2
from jaxmer.models.audio import AudioSpec, EncoderWithHead
from jaxmer.models.registry import Setup, register_model

LOWER_HALF = wav2vec2.Options(
    bert.Options(768, 6, 12, 3_072, positions=128, window=0, epsilon=1e-5),
    convolutions=((512, 10, 5), *[(512, 3, 2)] * 4, *[(512, 2, 2)] * 2),
    position_groups=16,
    tokens=32,
)
"""The base model without its upper layers, which were trained to keep little but the letters.

It is written out so that an export opens with no download.
"""


class Wav2Vec2Encoder(nn.Module):
    """The mean of the transformer's states, over its layers and over time."""

    @nn.compact
    def __call__(self, audio: Array, *, train: bool) -> Array:
        return jnp.stack(wav2vec2.Wav2Vec2(LOWER_HALF, name="pretrained")(audio)).mean((0, 2))


def _first_weights(setup: Setup) -> dict[str, Any]:
    folder = wav2vec2_checkpoints.locate(wav2vec2_checkpoints.MODEL)
    params = wav2vec2_checkpoints.read_weights(folder, LOWER_HALF, head=False)
    return {"params": {"encoder": {"pretrained": params}}}


register_model(
    AudioSpec(
        "wav2vec2",
        "wav2vec 2.0",
        lambda setup: EncoderWithHead.of(Wav2Vec2Encoder(), setup),
        first_weights=_first_weights,
        sample_rate=wav2vec2.RATE,
        notice=lambda _: "It holds weights of wav2vec 2.0 (Baevski et al. 2020; Apache 2.0).",
    )
)
