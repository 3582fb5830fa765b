"""GRU and LSTM layers, in one or both directions, and attention over their states."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxmer.models import cpu
from jaxmer.models.cpu import lstm

Sequences = Float[Array, "batch time width"]
Mask = Bool[Array, "batch time"]
"""True for tokens and false for padding, which comes last."""


def masked_mean(x: Sequences, weights: Array) -> Float[Array, "batch width"]:
    """The weighted mean over time; zero for an empty sequence."""
    weights = weights.astype(x.dtype)
    return jnp.einsum("bt,btw->bw", weights, x) / jnp.maximum(weights.sum(1, keepdims=True), 1)


def _unroll() -> int:
    """A GPU's step is mostly the launch of its kernels. More steps at once are slow to compile."""
    return 4 if jax.default_backend() == "gpu" else 1


def gru_states(projected: Array, kernel: Array, bias: Array, reverse: bool) -> Array:
    """A GRU's states `[time, batch, hidden]`, from the projected inputs of its three gates."""

    def step(h: Array, inputs: Array) -> tuple[Array, Array]:
        (r, z, n), (hr, hz, hn) = (jnp.split(a, 3, -1) for a in (inputs, h @ kernel + bias))
        keep = nn.sigmoid(z + hz)
        h = keep * h + (1 - keep) * jnp.tanh(n + nn.sigmoid(r + hr) * hn)
        return h, h

    zeros = jnp.zeros((projected.shape[1], len(kernel)))
    return jax.lax.scan(step, zeros, projected, reverse=reverse, unroll=_unroll())[1]


def hard_gru_states(projected: Array, kernel: Array, reverse: bool) -> Array:
    """`gru_states` as in Keras before 2.3: hard sigmoids, and the reset before the product."""
    hidden = len(kernel)
    gates, candidate = jnp.split(kernel, [2 * hidden], -1)

    def step(h: Array, inputs: Array) -> tuple[Array, Array]:
        rz, n = jnp.split(inputs, [2 * hidden], -1)
        reset, keep = jnp.split(jnp.clip(0.2 * (rz + h @ gates) + 0.5, 0, 1), 2, -1)
        h = keep * h + (1 - keep) * jnp.tanh(n + (reset * h) @ candidate)
        return h, h

    zeros = jnp.zeros((projected.shape[1], hidden))
    return jax.lax.scan(step, zeros, projected, reverse=reverse)[1]


def lstm_states(projected: Array, kernel: Array, reverse: bool) -> Array:
    """An LSTM's states `[time, batch, hidden]`, from the projected inputs of its four gates."""

    def step(state: tuple[Array, Array], inputs: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        i, f, g, o = jnp.split(inputs + h @ kernel, 4, -1)
        c = nn.sigmoid(f) * c + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((projected.shape[1], len(kernel)))
    return jax.lax.scan(step, (zeros, zeros), projected, reverse=reverse, unroll=_unroll())[1]


class Recurrent(nn.Module):
    """One direction of a GRU or LSTM, with PyTorch's equations and order of gates.

    The inputs of all steps are projected at once, outside the scan. Padding comes last, so it
    cannot reach a token's state. Going `backward` it comes first, and there a gate holds the
    state at zero. With `kernels="plain"`, an LSTM runs `lstm_states` on a CPU too. The cell
    `hard_gru` is that of `hard_gru_states`, for weights that were trained in Keras.
    """

    cell: str
    hidden: int
    backward: bool = False
    kernels: str = "fast"

    @nn.compact
    def __call__(self, x: Sequences, mask: Mask | None = None) -> Float[Array, "batch time hidden"]:
        push = [-1e4, 0, 0, 0] if self.cell == "lstm" else [0, 1e4, 0]  # On each gate, in padding.
        gates = {"gru": 3, "hard_gru": 3, "lstm": 4}[self.cell] * self.hidden
        product = lstm.dot_general if cpu.is_selected(self.kernels) else None
        projected = nn.Dense(gates, dot_general=product, name="input")(x.swapaxes(0, 1))
        if mask is not None:
            projected += ~mask.T[..., None] * jnp.repeat(jnp.array(push), self.hidden)
        kernel = self.param("kernel", nn.initializers.orthogonal(), (self.hidden, gates))

        if self.cell == "gru":
            bias = self.param("bias", nn.initializers.zeros, (gates,))
            states = gru_states(projected, kernel, bias, self.backward)
        elif self.cell == "hard_gru":
            states = hard_gru_states(projected, kernel, self.backward)
        elif cpu.is_selected(self.kernels):
            states = lstm.lstm_states(projected, kernel, self.backward)
        else:
            states = lstm_states(projected, kernel, self.backward)
        return states.swapaxes(0, 1)


class AttentiveRnn(nn.Module):
    """Sums a recurrent layer's states H with the weights softmax(w . tanh H) (Zhou et al. 2016)."""

    cell: str
    bidirectional: bool
    hidden: int = 128

    @nn.compact
    def __call__(
        self, x: Sequences, mask: Mask
    ) -> tuple[Float[Array, "batch width"], Float[Array, "batch time"]]:
        """Returns the summary and the attention. Both are zero for an empty sequence."""
        states = Recurrent(self.cell, self.hidden, name="forward")(x)
        if self.bidirectional:
            backward = Recurrent(self.cell, self.hidden, backward=True, name="backward")(x, mask)
            states = jnp.concatenate([states, backward], -1)
        scores = nn.Dense(1, use_bias=False, name="attention")(jnp.tanh(states))[..., 0]
        attention = nn.softmax(jnp.where(mask, scores, -1e9)) * mask
        return jnp.einsum("bt,btw->bw", attention, states), attention
