"""The forward algorithm and backward sampling, for aligning CTC emissions with lines of text.

The graph is CTC's chain of tokens and blanks (Graves et al. 2006), in which a token takes one
frame. A line ends in a short gap, and a long gap may stand before, between and after the lines.
A path may jump from any line's end to any other's, or to the start, to skip or repeat lines.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

BLANK, GAP = 0, 1  # Columns of the scores. The tokens have the others.

_CHUNK = 512  # Frames between the checkpoints of the forward pass.
_FEWEST_STATES = 2_048


class Graph(NamedTuple):
    """States in a row, with weights. A move that is not allowed has the weight 0."""

    columns: Int[np.ndarray, " states"]  # The column of the scores that each state emits.
    arcs: Float[np.ndarray, "3 states"]  # Of coming from itself, the state before, and two before.
    gaps: Int[np.ndarray, " gaps"]  # The first state and the short gaps, which jumps join.
    jumps: Float[np.ndarray, " states"]  # Of jumping to it.
    first: Float[np.ndarray, " states"]  # Of being in it before the first frame.
    last: Float[np.ndarray, " states"]


def line_graph(
    lines: Sequence[Sequence[int]],
    holds: Float[np.ndarray, " tokens"],
    *,
    rest: float,
    jump: float,
    cut: float,
) -> Graph:
    """Builds the graph of some lines. Costs are negative log weights.

    Args:
        lines: The tokens of each line, as columns of the scores. No line is empty.
        holds: For each token, the cost of a frame of the blank or the short gap that follows it.
        rest: The cost of going on from a short gap to a long one, whose frames cost nothing.
        jump: The cost of going on from another line's end, or from the start.
        cut: The cost of starting after the first state, and of ending before the last.
    """
    chains = [[GAP, *np.insert(line, range(1, len(line)), BLANK), GAP] for line in lines]
    columns = np.concatenate([*chains, [GAP]], dtype=np.int32)
    rests, tokens = np.cumsum([0, *map(len, chains)]), np.flatnonzero(columns > GAP)
    arcs = np.zeros((3, len(columns)), np.float32)
    arcs[1:, tokens] = 1
    arcs[:2, tokens + 1] = np.exp(-holds)
    arcs[0, rests], arcs[1, rests] = 1, np.exp(-rest)
    gaps = np.maximum(0, rests - 1)
    jumps, first = np.zeros_like(arcs[0]), np.full_like(arcs[0], np.exp(-cut))
    jumps[gaps], first[0] = np.exp(-jump), 1
    return Graph(columns, arcs, gaps, jumps, first, first[::-1])


def log_likelihood(scores: Float[np.ndarray, "frames columns"], graph: Graph) -> float:
    """The log of the summed weight of all paths. `scores` are the logs of the emissions' weights.

    The sums are of probabilities, scaled in each frame, which is far quicker than in logs. So a
    state that falls 87 nats behind underflows in float32, as in a beam search. A jump regains it.
    """
    padded = _padded(graph)
    alpha, total = padded.first, 0.0
    for chunk in _chunks(scores):
        alpha, gain = _forward(padded, alpha, *chunk)
        total += float(gain)
    return total + float(np.log(np.dot(np.asarray(alpha), np.asarray(padded.last))))


def sample_paths(
    scores: Float[np.ndarray, "frames columns"], graph: Graph, count: int
) -> Int[np.ndarray, "count frames"]:
    """Draws the states of `count` paths from their posterior, with a fixed seed.

    The forward pass stores its vector once a chunk, and each chunk is computed again to trace the
    paths through it. So the time is that of two passes, and an hour holds 900 vectors in memory.
    """
    padded, chunks, rng = _padded(graph), list(_chunks(scores)), np.random.default_rng(0)
    checkpoints = [padded.first]
    for chunk in chunks:
        checkpoints.append(_forward(padded, checkpoints[-1], *chunk)[0])
    ends = np.asarray(checkpoints.pop(), float) * np.asarray(padded.last)
    states, paths = rng.choice(len(ends), count, p=ends / ends.sum()).astype(np.int32), []
    for chunk in reversed(chunks):
        draws = 1 - rng.random((2, _CHUNK, count), np.float32)
        states, path = _trace(padded, checkpoints.pop(), *chunk, states, draws)
        paths.append(path)
    return np.concatenate(paths[::-1])[: len(scores)].T


def _chunks(scores: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The weights of `_CHUNK` frames at a time, and which of the frames are not padding."""
    for part in np.split(scores, range(_CHUNK, len(scores), _CHUNK)):
        yield np.resize(np.exp(part), (_CHUNK, scores.shape[1])), np.arange(_CHUNK) < len(part)


def _padded(graph: Graph) -> Graph:
    """The graph on the device. Unreachable states fill it to a power of two, each compiled once."""
    states = max(_FEWEST_STATES, 1 << len(graph.columns).bit_length())
    gaps = max(states // 32, 1 << len(graph.gaps).bit_length())

    def pad(x: np.ndarray) -> np.ndarray:
        return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, states - x.shape[-1])])

    columns, arcs, sources, *ends = graph
    sources = np.pad(sources, (0, gaps - len(sources)), constant_values=states - 1)
    return jax.device_put(Graph(pad(columns), pad(arcs), sources, *map(pad, ends)))


def _advance(graph: Graph, alpha: Array, weights: Array, is_real: Array) -> tuple[Array, Array]:
    """The forward vector after a frame, and what it was divided by. Padding changes nothing."""
    shifted, scale = jnp.pad(alpha, (2, 0)), jnp.where(is_real, alpha.sum(), 1)
    entering = alpha[graph.gaps].sum() * graph.jumps
    for step in range(3):
        entering += shifted[2 - step :][: len(alpha)] * graph.arcs[step]
    scaled = (weights / scale).at[graph.columns]
    emitted = scaled.get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where(is_real, entering * emitted, alpha), scale


@jax.jit
def _forward(graph: Graph, alpha: Array, weights: Array, real: Array) -> tuple[Array, Array]:
    alpha, scales = jax.lax.scan(
        lambda x, frame: _advance(graph, x, *frame), alpha, (weights, real)
    )
    return alpha, jnp.log(scales).sum()


@jax.jit
def _trace(
    graph: Graph, alpha: Array, weights: Array, real: Array, states: Array, draws: Array
) -> tuple[Array, Array]:
    """From each path's state in a chunk's last frame: its state before the chunk, and each frame's.

    `draws`, `[2, frames, paths]` in (0, 1], choose the kind of move, and the source of a jump.
    """
    _, history = jax.lax.scan(
        lambda x, frame: (_advance(graph, x, *frame)[0], x), alpha, (weights, real)
    )
    leaving = history[:, graph.gaps].cumsum(1)
    sources = graph.gaps[jax.vmap(jnp.searchsorted)(leaving, draws[1] * leaving[:, -1:])]

    def back(states: Array, frame: Array) -> tuple[Array, Array]:
        near = states - jnp.arange(3)[:, None]
        steps = jnp.where(near >= 0, history[frame, near], 0) * graph.arcs[:, states]
        moves = jnp.vstack([steps, leaving[frame, -1] * graph.jumps[states]]).cumsum(0)
        move = (moves[:-1] / moves[-1] < draws[0, frame]).sum(0)
        found = jnp.where(move < 3, states - move, sources[frame])
        return jnp.where(real[frame], found, states), states

    return jax.lax.scan(back, states, jnp.arange(_CHUNK), reverse=True)
