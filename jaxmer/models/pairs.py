"""The (centre, context) pairs of the bilingual skip-gram, numbered so that none need be stored.

All pairs of all terms are numbered in one row. For each centre we keep where its window starts
and how many pairs precede it, so a binary search turns a number into its pair. Memory grows with
the tokens, and a uniform number is a uniform pair.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

TERMS = ("mono_w", "mono_c", "cross_wc", "cross_cw")
MAX_PAIRS = 2**31 - 1
_PREDICTS_WORDS = np.array([True, False, False, True])


class Stream(NamedTuple):
    """One language's tokens. Clip `i` is `ids[offsets[i]:offsets[i + 1]]`."""

    ids: Int[np.ndarray, " tokens"]
    offsets: Int[np.ndarray, " clips_and_one"]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)


class Pairs(NamedTuple):
    """Every token is a centre twice: first in its own language's term, then in a cross term."""

    ids: Int[Array, " tokens"]  # Words, then chords.
    first: Int[Array, " centres"]  # Where in `ids` the centre's window starts.
    before: Int[Array, " centres"]  # The number of the centre's first pair.
    bounds: Int[Array, "5"]  # Term `t` has the pairs from `bounds[t]` up to `bounds[t + 1]`.


class Noise(NamedTuple):
    """The distribution of negatives, as whole-number weights laid end to end."""

    before: Int[Array, " vocabulary"]
    bounds: Int[Array, "4 2"]  # For each term, the span of the language that it predicts.


def index_pairs(
    words: Stream,
    chords: Stream,
    *,
    word_window: int,
    chord_window: int,
    songs: np.ndarray | None = None,
) -> Pairs:
    """Numbers the pairs of the four terms. Windows stay inside a clip.

    If `songs` gives each clip's song number, MONO_C windows run on across the lines of a song.
    """
    runs = chords
    if songs is not None:
        starts = np.flatnonzero(np.diff(songs, prepend=-1))
        runs = Stream(chords.ids, chords.offsets[np.append(starts, len(songs))])
    shift = len(words.ids)
    windows = [
        _windows(words, words, word_window, shift=0, own=1),
        _windows(runs, runs, chord_window, shift=shift, own=1),
        _windows(words, chords, chord_window, shift=shift, own=0),
        _windows(chords, words, word_window, shift=0, own=0),
    ]
    bounds = np.cumsum([0, *(counts.sum(dtype=np.int64) for _, counts in windows)])
    if bounds[-1] > MAX_PAIRS:
        raise OverflowError(f"{bounds[-1]:,} pairs, and the limit is {MAX_PAIRS:,}")
    first, counts = map(np.concatenate, zip(*windows, strict=True))
    before = np.cumsum(counts, dtype=np.int32) - counts
    ids = np.concatenate([words.ids, chords.ids])
    return Pairs(*(jnp.asarray(array, jnp.int32) for array in (ids, first, before, bounds)))


def _windows(
    source: Stream, target: Stream, window: int, *, shift: int, own: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each source token, the start and the size of its window in the target stream.

    Token t is aligned with k = floor(t * target length / source length). `own` is 1 where that
    is the token itself, which it does not predict.
    """
    clip = np.repeat(np.arange(len(source.lengths), dtype=np.int32), source.lengths)
    length = target.lengths[clip]
    aligned = (np.arange(len(clip)) - source.offsets[clip]) * length // source.lengths[clip]
    low = np.maximum(aligned - window, 0)
    high = np.minimum(aligned + window + 1, length)
    return (shift + target.offsets[clip] + low).astype(np.int32), (high - low - own).astype(
        np.int32
    )


def index_noise(counts: np.ndarray, num_chords: int, power: float = 0.75) -> Noise:
    """Unigram counts to the given power. The vocabulary's first `num_chords` entries are chords."""
    languages = np.split(counts.astype(np.float64) ** power, [num_chords])
    weights = np.concatenate([np.ceil(w * (2**29 / w.sum())) for w in languages if len(w)]).astype(
        np.int64
    )
    chords_end, end = int(weights[:num_chords].sum()), int(weights.sum())
    bounds = np.where(_PREDICTS_WORDS[:, None], [chords_end, end], [0, chords_end])
    return Noise(
        jnp.asarray(np.cumsum(weights) - weights, jnp.int32), jnp.asarray(bounds, jnp.int32)
    )


def look_up(
    pairs: Pairs, numbers: Int[Array, "*n"], count: int = 1
) -> tuple[Int[Array, "*n"], Int[Array, "*n count"]]:
    """The centres of the numbered pairs, and for each, `count` contexts from that pair's on."""
    centre = jnp.searchsorted(pairs.before, numbers, side="right") - 1
    before, last = pairs.before[centre], centre == len(pairs.before) - 1
    size = jnp.where(last, pairs.bounds[-1], pairs.before.at[centre + 1].get(mode="clip")) - before
    first, monolingual = pairs.first[centre], centre < len(pairs.ids)

    def next_context(place: Array, _: None) -> tuple[Array, Array]:
        context = first + place
        context += monolingual & (context >= centre)  # Step over the centre itself.
        # A remainder would be plainer, but XLA's takes a third of a step on a CPU.
        return jnp.where(place + 1 < size, place + 1, 0), pairs.ids[context]

    _, contexts = jax.lax.scan(next_context, numbers - before, length=count)
    position = jnp.where(monolingual, centre, centre - len(pairs.ids))
    return pairs.ids[position], jnp.moveaxis(contexts, 0, -1)


class Batch(NamedTuple):
    """Blocks of pairs. A block belongs to one term, and its pairs share their negatives.

    With fewer centres than contexts, each centre goes with several consecutive contexts.
    """

    centres: Int[Array, "blocks centres"]
    contexts: Int[Array, "blocks pairs"]
    negatives: Int[Array, "blocks negatives"]


def draw(
    key: Array,
    pairs: Pairs,
    noise: Noise,
    terms: Int[Array, " blocks"],
    *,
    size: int,
    negatives: int,
    contexts: int = 1,
) -> Batch:
    """Draws a block of `size` pairs, with replacement, for each entry of `terms`.

    Each drawn pair brings the next `contexts - 1` of its centre's window, going round at its end.
    Every pair stays as likely as any other.
    """
    pair_key, noise_key = jax.random.split(key)
    terms = terms[:, None]
    numbers = jax.random.randint(
        pair_key, (len(terms), size // contexts), pairs.bounds[terms], pairs.bounds[terms + 1]
    )
    points = jax.random.randint(
        noise_key, (len(terms), negatives), noise.bounds[terms, 0], noise.bounds[terms, 1]
    )
    centres, found = look_up(pairs, numbers, contexts)
    return Batch(
        centres,
        found.reshape(len(terms), size),
        jnp.searchsorted(noise.before, points, side="right") - 1,
    )
