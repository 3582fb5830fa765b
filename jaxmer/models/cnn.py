"""The mel CNN (Parisi et al. 2019, section 4.2.1), from the waveform to logits."""

from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxmer.models import mel
from jaxmer.models.conv_blocks import Block

SHAPES = {  # Each block's channels, and its pool over bands and frames.
    "paper": ((64, (2, 4)), (128, (2, 4)), (128, (2, 4)), (128, (3, 5)), (64, (4, 4))),
    "compact": ((32, (2, 4)), (32, (3, 4)), (32, (2, 5)), (32, (2, 4)), (32, (4, 4))),
}


class Blocks(nn.Module):
    shape: str
    dtype: str

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> list[Array]:
        outputs = []
        for channels, pool in SHAPES[self.shape]:
            outputs.append(x := Block(channels, pool, self.dtype)(x, train=train))
        return outputs


class MelCnn(nn.Module):
    """With the head "flat", the last block is flattened, as in the paper.

    With "pooled", every block's output is averaged over the bands (Choi et al. 2017), and the
    features are its mean and deviation over time.
    `published` blocks were trained on plain decibels, so they get no normalisation of the bands.
    """

    classes: int
    shape: str = "paper"
    bands: int = 128
    mel_trained: str = "all"
    head: str = "flat"
    dropout: float = 0.0
    masks: float = 0.0  # In training, hides up to this share of the bands, and of the frames.
    published: bool = False
    dtype: str = "float32"

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        x = mel.Mel(self.bands, self.mel_trained)(batch["audio"])
        if not self.published:
            # With nothing to learn before it, the first convolution need pass no gradient back.
            learns = self.mel_trained != "none"
            x = nn.BatchNorm(not train, 1, momentum=0.0, use_scale=learns, use_bias=learns)(
                x - mel.FLOOR_DB / 2
            )
        if train and self.masks:
            x = _masked(self.make_rng("dropout"), x, self.masks)
        high, wide = SHAPES[self.shape][0][1]
        x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % high), (0, -x.shape[2] % wide)), "edge")
        name = "pretrained" if self.published else "blocks"
        outputs = Blocks(self.shape, self.dtype, name=name)(x[..., None], train=train)
        if self.head == "flat":
            features = outputs[-1].reshape(len(x), -1)
        else:
            courses = [output.mean(1) for output in outputs]
            spreads = [jnp.sqrt(course.var(1) + 1e-4) for course in courses]
            features = jnp.concatenate([course.mean(1) for course in courses] + spreads, 1)
            features = nn.BatchNorm(not train, momentum=0.0, use_scale=False, use_bias=False)(
                features
            )
        dropped = nn.Dropout(self.dropout, deterministic=not train)(features)
        start = nn.initializers.glorot_uniform() if self.head == "flat" else nn.initializers.zeros
        return {"logits": nn.Dense(self.classes, kernel_init=start)(dropped)}


def _masked(key: Array, x: Array, most: float) -> Array:
    """SpecAugment (Park et al. 2019): a run of bands and a run of frames become the clip's mean."""
    fill = x.mean((1, 2), keepdims=True)
    for axis, (place, share) in zip(
        (1, 2), jax.random.uniform(key, (2, 2, len(x), 1)), strict=True
    ):
        hidden = jnp.abs(jnp.linspace(0, 1, x.shape[axis]) - place) < share * most / 2
        x = jnp.where(jnp.expand_dims(hidden, 3 - axis), fill, x)
    return x
