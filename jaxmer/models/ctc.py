"""Viterbi decoding of CTC emissions (Graves et al. 2006) against lines of text, for alignment.

The graph is CTC's chain of tokens and blanks, with a gap state before, between and after the
lines. A path may jump from any gap to any other, to skip or repeat lines.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_CHUNK = 512  # Frames between the checkpoints of the forward pass.
_FEWEST_STATES = 2_048


class Graph(NamedTuple):
    """States in a row, with log weights. A move that is not allowed has minus infinity."""

    columns: Int[np.ndarray, " states"]  # The column of the scores that each state emits.
    arcs: Float[np.ndarray, "3 states"]  # Of coming from itself, the state before, and two before.
    gaps: Int[np.ndarray, " gaps"]  # The states from which a path may jump.
    jumps: Float[np.ndarray, " states"]  # Of jumping to it.
    first: Float[np.ndarray, " states"]
    last: Float[np.ndarray, " states"]


def line_graph(
    lines: Sequence[Sequence[int]], blank: int, gap: int, *, jump: float, cut: float, bonus: float
) -> Graph:
    """Builds the graph of some lines. Token `n` among all of theirs has the state `2 * n + 1`.

    Args:
        lines: The tokens of each line, as columns of the scores. No line is empty.
        blank: The column of the blank, which may stand between two tokens, and must if they match.
        gap: The column of what lies between lines, for a frame or more.
        jump: The cost of going on with another line than the next.
        cut: The cost of starting after the first state, and of ending before the last.
        bonus: The reward for each token that is passed.
    """
    tokens = np.concatenate(lines)
    columns = np.full(2 * len(tokens) + 1, blank, np.int32)
    columns[1::2] = tokens
    gaps = 2 * np.cumsum([0, *map(len, lines)])
    columns[gaps] = gap
    arcs = np.zeros((3, len(columns)), np.float32)
    arcs[2] = -np.inf
    arcs[2, 3::2] = np.where((tokens[1:] != tokens[:-1]) & (columns[2:-1:2] != gap), 0, -np.inf)
    arcs[1:, 1::2] += bonus
    jumps = np.where(columns == gap, -jump, -np.inf).astype(np.float32)
    first = np.full(len(columns), -cut, np.float32)
    first[0] = 0
    return Graph(columns, arcs, gaps, jumps, first, first[::-1])


def viterbi(scores: Float[np.ndarray, "frames columns"], graph: Graph) -> tuple[np.ndarray, float]:
    """Finds the best path. `graph.first` weighs the state that it is in before the first frame.

    No backpointers are kept. The forward pass stores its vector once a chunk, and each chunk is
    computed again to trace the path through it. So the time is that of two forward passes, and an
    hour takes the memory of 900 vectors. States are padded to a power of two, each compiled once.

    Returns:
        The state of each frame, `[frames]`, and the path's score.
    """
    padded = jax.device_put(_padded(graph))
    chunks = [
        (np.resize(part, (_CHUNK, scores.shape[1])), np.arange(_CHUNK) < len(part))
        for part in np.split(scores, range(_CHUNK, len(scores), _CHUNK))
    ]
    checkpoints = [padded.first]
    for chunk in chunks:
        checkpoints.append(_forward(padded, checkpoints[-1], *chunk))
    totals = np.asarray(checkpoints.pop()) + np.asarray(padded.last)
    state, paths = np.int32(totals.argmax()), []
    for chunk in reversed(chunks):
        state, path = _trace(padded, checkpoints.pop(), *chunk, state)
        paths.append(path)
    return np.concatenate(paths[::-1])[: len(scores)], float(totals.max())


def _padded(graph: Graph) -> Graph:
    """The same graph, with unreachable states and repeated gaps up to powers of two."""
    states = max(_FEWEST_STATES, 1 << (len(graph.columns) - 1).bit_length())
    gaps = max(states // 32, 1 << (len(graph.gaps) - 1).bit_length())

    def pad(x: np.ndarray, value: float = -np.inf) -> np.ndarray:
        return np.append(x, np.full((*x.shape[:-1], states - x.shape[-1]), value, x.dtype), -1)

    columns, arcs, sources, *ends = graph
    return Graph(pad(columns, 0), pad(arcs), np.resize(sources, gaps), *map(pad, ends))


def _advance(graph: Graph, best: Array, frame: tuple[Array, Array]) -> tuple[Array, Array]:
    """The best score of each state after a frame, and before it. Padding changes nothing."""
    scores, is_real = frame
    shifted = jnp.pad(best, (2, 0), constant_values=-jnp.inf)
    entering = best[graph.gaps].max() + graph.jumps
    for step in range(3):
        entering = jnp.maximum(entering, shifted[2 - step :][: len(best)] + graph.arcs[step])
    emitted = scores.at[graph.columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where(is_real, entering + emitted, best), best


@jax.jit
def _forward(graph: Graph, best: Array, scores: Array, real: Array) -> Array:
    return jax.lax.scan(lambda *x: (_advance(graph, *x)[0], None), best, (scores, real))[0]


@jax.jit
def _trace(
    graph: Graph, best: Array, scores: Array, real: Array, state: Array
) -> tuple[Array, Array]:
    """From the state of a chunk's last frame: the state before the chunk, and each frame's."""
    _, history = jax.lax.scan(lambda *x: _advance(graph, *x), best, (scores, real))

    def back(state: Array, frame: Array) -> tuple[Array, Array]:
        near, leaving = state - jnp.arange(3), history[frame, graph.gaps]
        steps = jnp.where(near >= 0, history[frame, near] + graph.arcs[:, state], -jnp.inf)
        choices = jnp.append(steps, leaving.max() + graph.jumps[state])
        found = jnp.append(near, graph.gaps[leaving.argmax()])[choices.argmax()]
        return jnp.where(real[frame], found, state), state

    return jax.lax.scan(back, state, jnp.arange(_CHUNK), reverse=True)
