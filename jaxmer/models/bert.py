"""BERT (Devlin et al. 2019), without its table of word pieces, which is updated by rows."""

import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxmer.models.rnn import Mask, Sequences


@dataclasses.dataclass(frozen=True)
class Options:
    width: int
    layers: int  # The output is that of the last of these.
    heads: int
    intermediate: int
    positions: int
    window: int  # A longer sequence is read as several windows of this length, each on its own.
    epsilon: float = 1e-12
    dropout: float = 0.1
    dtype: str = "float32"  # Of the dense layers' products.


class Layer(nn.Module):
    options: Options

    @nn.compact
    def __call__(
        self, x: Sequences, sees: Bool[Array, "batch #time time"], *, train: bool
    ) -> Sequences:
        options = self.options
        dropout = nn.Dropout(options.dropout, deterministic=not train)

        def dense(name: str, width: int, inputs: Array) -> Array:
            kernel = self.param(
                f"{name}_kernel", nn.initializers.normal(0.02), (inputs.shape[-1], width)
            )
            bias = self.param(f"{name}_bias", nn.initializers.zeros, (width,))
            flat = inputs.reshape(-1, inputs.shape[-1]).astype(options.dtype)
            product = jnp.dot(
                flat, kernel.astype(options.dtype), preferred_element_type=jnp.float32
            )
            return (product + bias).reshape(*inputs.shape[:-1], width)

        query, key, value = (
            dense(name, options.width, x).reshape(*x.shape[:2], options.heads, -1)
            for name in ("query", "key", "value")
        )
        scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) / query.shape[-1] ** 0.5
        # Finite, so that a window of padding alone gives no NaN.
        attention = nn.softmax(jnp.where(sees[:, None], scores, -1e9))
        attended = jnp.einsum("bhqk,bkhd->bqhd", attention, value).reshape(x.shape)
        x = nn.LayerNorm(options.epsilon, name="attention_norm")(
            x + dropout(dense("attended", options.width, attended))
        )
        wide = nn.gelu(dense("up", options.intermediate, x), approximate=False)
        return nn.LayerNorm(options.epsilon, name="output_norm")(
            x + dropout(dense("down", options.width, wide))
        )


class Bert(nn.Module):
    """The batch holds `vectors` of its distinct pieces, `pieces`, which index them, and `mask`.

    If a row holds several texts, `positions` gives each piece's place in its own.
    """

    options: Options

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> tuple[Sequences, Mask]:
        options, init = self.options, nn.initializers.normal(0.02)
        size, length = batch["mask"].shape
        window = min(length, options.window)
        mask = batch["mask"].reshape(-1, window)
        x = batch["vectors"][batch["pieces"].reshape(-1, window)]
        places, sees = jnp.arange(window), mask[:, None]
        if "positions" in batch:
            starts, places = places - batch["positions"], batch["positions"]
            sees = sees & (starts[:, :, None] == starts[:, None])
        x += self.param("positions", init, (options.positions, options.width))[places]
        x += self.param("segment", init, (options.width,))
        x = nn.Dropout(options.dropout, deterministic=not train)(
            nn.LayerNorm(options.epsilon, name="norm")(x)
        )
        for index in range(options.layers):
            x = Layer(options, name=f"layer_{index}")(x, sees, train=train)
        return x.reshape(size, length, -1), batch["mask"]
