"""Keys, and two ways to estimate one from chords.

The paper's method, `signature`, always names a major key, and cannot tell a blues in A from a song
in D. `estimate` is a linear model that scores all 24 keys. `jaxmer keys` fits it and scores both.
"""

import collections
import functools
import json
import re
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np

from jaxmer.music import chords
from jaxmer.music.chords import Chord

Progression = Sequence[Sequence[Chord]]
"""A song's chords, line by line."""

MODES = ("maj", "min")

# I, IV, V and vi; then ii, iii, V7 and vii dim.
PRIMARY_CHORDS = (Chord(0, "maj"), Chord(5, "maj"), Chord(7, "maj"), Chord(9, "min"))
SCALE_CHORDS = (*PRIMARY_CHORDS, Chord(2, "min"), Chord(4, "min"), Chord(7, "7"), Chord(11, "dim"))

_DEGREES = (np.arange(12)[:, None] + np.arange(12)) % 12  # [tonic, degree] -> pitch class
_IN_SCALE = np.array([chord in SCALE_CHORDS for chord in chords.ALL_CHORDS])


class Key(NamedTuple):
    """A tonic in semitones above C, and one of `MODES`."""

    tonic: int
    mode: str

    def __str__(self) -> str:
        return f"{chords.ROOTS[self.tonic]}:{self.mode}"

    @property
    def signature(self) -> "Key":
        """The major key with the same notes."""
        return Key((self.tonic + 3) % 12, "maj") if self.mode == "min" else self


_KEY = re.compile(
    r"([a-h](?:[#b](?![a-ln-z])|[ -]?(?:sharp|flat))?)"
    r"[\s:-]*(major|maj|dur|minor|min|moll|mi|m)?(?![\w#])",
    re.IGNORECASE,
)


def parse_key(text: str) -> Key | None:
    """Reads the key that starts `text`: `Em`, `e minor`, `B flat`, `F#:min`, `[G] (capo 2)`."""
    match = _KEY.match(chords.plain_signs(text).strip(" \t[("))
    if not match:
        return None
    note = re.sub("[ -]", "", match[1].capitalize()).replace("sharp", "#").replace("flat", "b")
    minor = (match[2] or "").lower() in ("minor", "min", "moll", "mi", "m")
    return Key(chords.pitch_class(note), "min" if minor else "maj")


def signature(progression: Progression) -> Key:
    """The paper's method: the major key whose scale holds most chords.

    A tie goes to the key with most of I, IV, V and vi, and then to the first such key counted up
    from the song's first chord, so that a transposed song gets the transposed answer.
    """
    counts = collections.Counter(chord for line in progression for chord in line)
    first = next(iter(counts)).root

    def tally(tonic: int) -> tuple[int, ...]:
        return tuple(
            sum(counts[chord.transpose(tonic)] for chord in members)
            for members in (SCALE_CHORDS, PRIMARY_CHORDS)
        )

    return Key(max(((first + step) % 12 for step in range(12)), key=tally), "maj")


def tonic_features(progression: Progression) -> np.ndarray:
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
    paper = np.stack([np.eye(12)[signature(progression).tonic], 2 * shares @ _IN_SCALE], 1)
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


def estimate(progression: Progression, weights: np.ndarray | None = None) -> Key:
    """The likeliest key. `weights` is `[features, 2 modes]`; by default, those that ship."""
    scores = tonic_features(progression) @ (shipped_weights() if weights is None else weights)
    tonic, mode = divmod(int(scores.argmax()), len(MODES))
    return Key(tonic, MODES[mode])


@functools.cache
def shipped_weights() -> np.ndarray:
    stored = json.loads(resources.files(__package__).joinpath("tonic_weights.json").read_bytes())
    return np.array([stored[mode] for mode in MODES]).T
