"""ELMo (Peters et al. 2018): a character CNN, highways, and a projected LSTM in each direction."""

import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxmer.models.rnn import Mask, Sequences

# Character ids 0 to 255 are UTF-8 bytes.
SENTENCE_START, SENTENCE_END, WORD_START, WORD_END, PADDING = range(256, 261)


def reverse(x: Sequences, mask: Mask) -> Sequences:
    """Reverses each sequence's tokens, and leaves its padding at the end."""
    steps = jnp.arange(x.shape[1])
    order = jnp.where(mask, mask.sum(1, keepdims=True) - 1 - steps, steps)
    return jnp.take_along_axis(x, order[..., None], axis=1)


@dataclasses.dataclass(frozen=True)
class BilmOptions:
    """The shape of a biLM. The defaults are small enough to pre-train on a laptop."""

    character_dim: int = 16
    filters: tuple[tuple[int, int], ...] = ((1, 16), (2, 16), (3, 32), (4, 32), (5, 32))
    activation: str = "relu"
    highways: int = 1
    projection: int = 64
    cell: int = 192
    layers: int = 2
    cell_clip: float = 3.0
    projection_clip: float = 3.0
    skip_connections: bool = True
    max_characters: int = 50


class CharacterCnn(nn.Module):
    options: BilmOptions

    @nn.compact
    def __call__(self, characters: Int[Array, "words characters"]) -> Float[Array, "words width"]:
        options = self.options
        embedding = nn.initializers.normal(0.5)
        x = nn.Embed(PADDING + 1, options.character_dim, embedding_init=embedding, name="embed")(
            characters
        )
        pooled = []
        for index, (width, count) in enumerate(options.filters):
            # A convolution as one matrix product, whose gradient is far quicker on a CPU.
            steps = x.shape[1] - width + 1
            windows = jnp.concatenate([x[:, i : i + steps] for i in range(width)], -1)
            pooled.append(nn.Dense(count, name=f"filter_{index}")(windows).max(1))
        x = getattr(nn, options.activation)(jnp.concatenate(pooled, -1))
        for index in range(options.highways):
            gate = nn.sigmoid(nn.Dense(x.shape[-1], name=f"gate_{index}")(x))
            x = gate * nn.relu(nn.Dense(x.shape[-1], name=f"transform_{index}")(x)) + (1 - gate) * x
        return nn.Dense(options.projection, name="projection")(x)


class ProjectedLstm(nn.Module):
    """An LSTM with a clipped cell and a clipped, projected output. Its gates are TensorFlow's."""

    options: BilmOptions

    @nn.compact
    def __call__(self, x: Sequences) -> Sequences:
        options, init = self.options, nn.initializers.lecun_normal()
        projected = nn.Dense(4 * options.cell, name="input")(x.swapaxes(0, 1))
        kernel = self.param("kernel", init, (options.projection, 4 * options.cell))
        projection = self.param("projection", init, (options.cell, options.projection))

        def step(state: tuple[Array, Array], inputs: Array) -> tuple[tuple[Array, Array], Array]:
            h, c = state
            i, g, f, o = jnp.split(inputs + h @ kernel, 4, -1)
            c = nn.sigmoid(f + 1) * c + nn.sigmoid(i) * jnp.tanh(g)
            c = jnp.clip(c, -options.cell_clip, options.cell_clip)
            h = (nn.sigmoid(o) * jnp.tanh(c)) @ projection
            h = jnp.clip(h, -options.projection_clip, options.projection_clip)
            return (h, c), h

        start = jnp.zeros((len(x), options.projection)), jnp.zeros((len(x), options.cell))
        return jax.lax.scan(step, start, projected)[1].swapaxes(0, 1)


class BiLm(nn.Module):
    """Each layer's vectors, `[layers + 1, batch, time, 2 * projection]`; layer 0 has no context.

    The batch holds `characters`, which spell its distinct words, `words`, which index them and
    include the sentence's start and end, and `mask`.
    """

    options: BilmOptions

    @nn.compact
    def __call__(self, batch: Mapping[str, Array]) -> Float[Array, "layers batch time width"]:
        mask = batch["mask"]
        tokens = CharacterCnn(self.options, name="characters")(batch["characters"])[batch["words"]]
        layers = [jnp.concatenate([tokens, tokens], -1)]
        ahead, behind = tokens, reverse(tokens, mask)
        for index in range(self.options.layers):
            skip = self.options.skip_connections and index > 0
            ahead = ProjectedLstm(self.options, name=f"forward_{index}")(ahead) + skip * ahead
            behind = ProjectedLstm(self.options, name=f"backward_{index}")(behind) + skip * behind
            layers.append(jnp.concatenate([ahead, reverse(behind, mask)], -1))
        return jnp.stack(layers)


class Elmo(nn.Module):
    """The biLM's layers in a learned mix, without the sentence's start and end."""

    options: BilmOptions

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> tuple[Sequences, Mask]:
        layers = BiLm(self.options, name="pretrained")(batch)
        mix = nn.softmax(self.param("mix", nn.initializers.zeros, (len(layers),)))
        scale = self.param("scale", nn.initializers.ones, ())
        return scale * jnp.tensordot(mix, layers, 1)[:, 1:-1], batch["mask"][:, 2:]


class LanguageModel(nn.Module):
    """Pre-trains a biLM to predict each token's `ids` from its left, and from its right."""

    options: BilmOptions
    vocabulary: int

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        """Returns each sentence's summed `loss`, and the `count` of its predictions."""
        top = BiLm(self.options, name="pretrained")(batch)[-1]
        ahead, behind = jnp.split(nn.Dropout(0.1, deterministic=not train)(top), 2, -1)
        logits = nn.Dense(self.vocabulary)(jnp.stack([ahead[:, :-1], behind[:, 1:]]))
        targets = jnp.stack([batch["ids"][:, 1:], batch["ids"][:, :-1]])
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
        counted = batch["mask"][:, 1:]
        return {"loss": (losses * counted).sum((0, 2)), "count": 2 * counted.sum(1)}
