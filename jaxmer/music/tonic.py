"""Our estimator of tonic and mode: a linear model that scores each of the 24 keys.

The paper's method always names a major key, and cannot tell a blues in A from a song in D.
`jaxmer keys` fits this model and scores both.
"""

import functools
import json
from importlib import resources

import numpy as np

from jaxmer.music import chords, keys

_DEGREES = (np.arange(12)[:, None] + np.arange(12)) % 12  # [tonic, degree] -> pitch class
_IN_SCALE = np.array([chord in keys.SCALE_CHORDS for chord in chords.ALL_CHORDS])


def features(progression: keys.Progression) -> np.ndarray:
    """Describes a song from each possible tonic. Returns `[12 tonics, features]`.

    Transposing a song only rotates the rows, so one set of weights serves every key. Many shares
    are square-rooted, so that a chord's presence counts as well as its weight.
    """
    played = [chord for line in progression for chord in line]
    roots = np.array([chord.root for chord in played])
    counts = np.zeros((12, len(chords.QUALITIES)))
    qualities = np.array([chords.QUALITIES.index(chord.quality) for chord in played])
    np.add.at(counts, (roots, qualities), 1)
    shares = counts[_DEGREES] / len(played)
    by_third = (shares[..., :2] + shares[..., 2:]).reshape(12, -1)  # maj with 7, min with dim
    shares = shares.reshape(12, -1)

    moved = roots[1:] != roots[:-1]
    origins, arrivals = roots[:-1][moved], roots[1:][moved]
    moves = np.zeros((12, 12))
    np.add.at(moves, (origins, arrivals), 1 / max(1, len(arrivals)))
    moves = moves[_DEGREES[:, :, None], _DEGREES[:, None, :]].reshape(12, -1)

    starts = np.array([line[0].root for line in progression])
    ends = np.array([line[-1].root for line in progression])
    cadences = [arrivals[(arrivals - origins) % 12 == interval] for interval in (5, 7, 2)]
    places = [
        roots[:1],
        roots[-1:],
        starts,
        ends,
        ends[:1],
        starts[-1:],
        roots[1:][~moved],
        *cadences,
    ]
    edges = [roots[:4], roots[-4:], starts[:4], ends[-4:]]

    # The paper's evidence, for the tonic as a major key and for its relative major.
    paper = np.stack([np.eye(12)[keys.signature(progression).tonic], 2 * shares @ _IN_SCALE], 1)
    on_tonic = counts.sum(1)
    return np.column_stack([
        np.sqrt(shares),
        2 * by_third,
        0.3 * (by_third > 0),
        np.sqrt(moves),
        *(np.sqrt(_root_shares(place)) for place in places),
        *(_root_shares(edge) for edge in edges),
        on_tonic == on_tonic.max(),
        paper,
        np.roll(paper, -3, axis=0),
    ])  # fmt: skip


def _root_shares(roots: np.ndarray) -> np.ndarray:
    return np.bincount(roots, minlength=12) / max(1, len(roots))


def estimate(progression: keys.Progression, weights: np.ndarray | None = None) -> keys.Key:
    """The likeliest key. `weights` is `[features, 2 modes]`; by default, those that ship."""
    scores = features(progression) @ (shipped_weights() if weights is None else weights)
    tonic, mode = divmod(int(scores.argmax()), len(keys.MODES))
    return keys.Key(tonic, keys.MODES[mode])


@functools.cache
def shipped_weights() -> np.ndarray:
    stored = json.loads(resources.files(__package__).joinpath("tonic_weights.json").read_bytes())
    return np.array([stored[mode] for mode in keys.MODES]).T
