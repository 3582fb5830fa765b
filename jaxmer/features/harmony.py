"""Key-invariant features of a chord sequence, whether written or recognised from audio."""

from collections.abc import Sequence

import numpy as np

from jaxmer.music import keys
from jaxmer.music.chords import Chord

NAMES = ("minor", "seventh", "diminished", "outside the key", "minor key")


def describe(parts: Sequence[Sequence[Chord]], song: keys.Progression) -> np.ndarray:
    """A row of `NAMES` for each part of a song: shares of its chords, and the song's mode.

    A part with no chords gets NaN.
    """
    rows = np.full((len(parts), len(NAMES)), np.nan)
    if not song:
        return rows
    shift, minor = -keys.signature(song).tonic, keys.estimate(song).mode == "min"
    for row, part in zip(rows, parts, strict=True):
        facts = [
            [chord.quality == kind for kind in ("min", "7", "dim")]
            + [chord.transpose(shift) not in keys.SCALE_CHORDS, minor]
            for chord in part
        ]
        row[:] = np.mean(facts, 0) if facts else np.nan
    return rows


def in_context(parts: Sequence[Sequence[Chord]], song: keys.Progression) -> np.ndarray:
    """A row of `NAMES` for the song, then one for each part, averaged with the song's.

    A part has few chords, so those of its song count as much as its own.
    """
    rows = describe([[chord for line in song for chord in line], *parts], song)
    return np.asarray((rows + rows[0]) / 2)
