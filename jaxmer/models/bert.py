"""BERT (Devlin et al. 2019), without its token embedding table, which is updated by rows.

DistilBERT, RoBERTa and XLM-R are the same network. MPNet (Song et al. 2020) adds a learned bias
for the distance between two tokens to the attention scores.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmer.models.rnn import Mask, Sequences

Params = Mapping[str, Any]
Heads = Float[Array, "batch time heads head_width"]
AttentionBias = Float[Array, "batch #heads #time time"]

_FARTHEST = 128
_SQUARE = ("query", "key", "value", "attended")  # The dense layers of attention.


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
    relative_buckets: int = 0  # MPNet's classes of distance.


def attention(query: Heads, key: Heads, value: Heads, bias: AttentionBias) -> Heads:
    """Scaled dot-product attention. The softmax's division is made last, on a smaller array."""
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    scores = query / query.shape[-1] ** 0.5 @ key.mT + bias
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    return (weights @ value / weights.sum(-1, keepdims=True)).swapaxes(1, 2)


class Layer(nn.Module):
    """Self-attention and a feed-forward network, each added to its input and normalised.

    The collection `adapters` may give a dense layer the matrices `a` and `b`, whose product is a
    low-rank update of its kernel (LoRA, Hu et al. 2022). With `pre_norm`, each block's input is
    normalised instead of its sum.
    """

    options: Options
    pre_norm: bool = False

    @nn.compact
    def __call__(self, x: Sequences, attention_bias: AttentionBias, *, train: bool) -> Sequences:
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
            adapter: Params | None = self.get_variable("adapters", name)
            if adapter:
                product += inputs.reshape(flat.shape) @ adapter["a"] @ adapter["b"]
            return (product + bias).reshape(*inputs.shape[:-1], width)

        def attend(x: Sequences) -> Sequences:
            query, key, value = (
                dense(name, options.width, x).reshape(*x.shape[:2], options.heads, -1)
                for name in ("query", "key", "value")
            )
            attended = attention(query, key, value, attention_bias)
            return dense("attended", options.width, attended.reshape(x.shape))

        def feed_forward(x: Sequences) -> Sequences:
            wide = nn.gelu(dense("up", options.intermediate, x), approximate=False)
            return dense("down", options.width, wide)

        for block, name in ((attend, "attention_norm"), (feed_forward, "output_norm")):
            norm = nn.LayerNorm(options.epsilon, name=name)
            x = x + dropout(block(norm(x))) if self.pre_norm else norm(x + dropout(block(x)))
        return x


def relative_buckets(length: int, buckets: int) -> np.ndarray:
    """MPNet's class of each key's distance from each query, as `[query, key]`.

    Half of the classes look back and half ahead. In each half, near distances have a class each,
    and those from there to `_FARTHEST` share the rest on a logarithmic scale.
    """
    offset = np.arange(length) - np.arange(length)[:, None]
    distance, half, near = np.abs(offset), buckets // 2, buckets // 4
    far = near + np.log2(np.maximum(distance, near) / near) / np.log2(_FARTHEST / near) * near
    bucket = np.where(distance < near, distance, np.minimum(far.astype(int), half - 1))
    return np.asarray(bucket + np.where(offset > 0, half, 0))


class Bert(nn.Module):
    """The batch holds `vectors` of its distinct tokens, `pieces`, which index them, and `mask`.

    If a row holds several texts, `positions` gives each token's position in its own.
    """

    options: Options

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> tuple[Sequences, Mask]:
        x, bias = self.embed(batch, train=train)
        for index in range(self.options.layers):
            x = Layer(self.options, name=f"layer_{index}")(x, bias, train=train)
        return x.reshape(*batch["mask"].shape, -1), batch["mask"]

    @nn.compact
    def embed(self, batch: Mapping[str, Array], *, train: bool) -> tuple[Sequences, AttentionBias]:
        """Returns the first layer's input, a window a row, and every layer's attention bias."""
        options, init = self.options, nn.initializers.normal(0.02)
        window = min(batch["mask"].shape[1], options.window)
        x = batch["vectors"][batch["pieces"].reshape(-1, window)]
        places, sees = jnp.arange(window), batch["mask"].reshape(-1, 1, window)
        if "positions" in batch:
            starts, places = places - batch["positions"], batch["positions"]
            sees = sees & (starts[:, :, None] == starts[:, None])
        x += self.param("positions", init, (options.positions, options.width))[places]
        x += self.param("segment", init, (options.width,))
        x = nn.LayerNorm(options.epsilon, name="norm")(x)
        # Finite, so that a window of padding alone gives no NaN.
        bias = jnp.where(sees[:, None], 0.0, -1e9)
        if options.relative_buckets:
            table = self.param("relative", init, (options.relative_buckets, options.heads))
            bias += table[relative_buckets(window, options.relative_buckets)].transpose(2, 0, 1)
        return nn.Dropout(options.dropout, deterministic=not train)(x), bias


@functools.partial(jax.jit, static_argnums=0)
def _embed(options: Options, params: Params, batch: Mapping[str, Array]) -> Any:
    module = Bert(options, parent=None)  # It may be called from within another module.
    return module.apply({"params": params}, batch, train=False, method="embed")


@functools.partial(jax.jit, static_argnums=0)
def _layer(options: Options, variables: Params, x: Sequences, bias: AttentionBias) -> Any:
    return Layer(options, parent=None).apply(variables, x, bias, train=False)


def hidden_states(
    options: Options, weights: Params, batch: Mapping[str, Array], adapters: Params | None = None
) -> list[Sequences]:
    """Returns the output of each layer of `Bert`, without dropout.

    All the layers share one compiled function, so a deep encoder starts as soon as a shallow one.

    Args:
        options: The encoder's shape.
        weights: `params`, those of `Bert`; and `table`, the token embeddings.
        batch: As `Bert` takes it, but `pieces` index the table. No row is longer than the window.
        adapters: For each layer's name, its adapters as `Layer` takes them.
    """
    params, batch = weights["params"], {**batch, "vectors": weights["table"]}
    names = [f"layer_{index}" for index in range(options.layers)]
    x, bias = _embed(options, {k: v for k, v in params.items() if "layer_" not in k}, batch)
    states = []
    for name in names:
        variables = {"params": params[name], "adapters": (adapters or {}).get(name, {})}
        states.append(x := _layer(options, variables, x, bias))
    return states


class Lora(nn.Module):
    """A frozen `Bert` that learns through low-rank adapters (LoRA, Hu et al. 2022).

    Its parameter `adapters` changes nothing at first. Its variable `frozen/weights` holds what
    `hidden_states` takes, and the first weights must give it.

    Attributes:
        options: The encoder's shape.
        rank: Of the adapters.
        layers: How many of the top layers get them, on each of their dense layers.
    """

    options: Options
    rank: int
    layers: int

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> tuple[Sequences, Mask]:
        inputs = {name: batch[name] for name in ("pieces", "positions", "mask") if name in batch}
        if "rows" in batch:
            inputs["pieces"] = jnp.asarray(batch["rows"])[batch["pieces"]]
        weights = self.variable("frozen", "weights", self._placeholder, inputs).value
        states = hidden_states(
            self.options, weights, inputs, self.param("adapters", self._adapters)
        )
        return states[-1].reshape(*batch["mask"].shape, -1), batch["mask"]

    def _placeholder(self, inputs: Mapping[str, Array]) -> Params:
        table = jnp.zeros((1, self.options.width))
        init = functools.partial(Bert(self.options, parent=None).init, train=False)
        shapes = jax.eval_shape(init, jax.random.key(0), {**inputs, "vectors": table})
        return {"table": table, **jax.tree.map(jnp.zeros_like, shapes)}

    def _adapters(self, key: Array) -> Params:
        width, wide, depth = self.options.width, self.options.intermediate, self.options.layers
        sizes = dict.fromkeys(_SQUARE, (width, width)) | {
            "up": (width, wide),
            "down": (wide, width),
        }
        keys = iter(jax.random.split(key, depth * len(sizes)))

        def adapter(inputs: int, outputs: int) -> Params:
            a = jax.random.normal(next(keys), (inputs, self.rank)) / inputs**0.5
            return {"a": a, "b": jnp.zeros((self.rank, outputs))}

        return {
            f"layer_{index}": {name: adapter(*size) for name, size in sizes.items()}
            for index in range(depth)[-self.layers :]
        }
