"""Keys, and the paper's way to estimate one from chords."""

import collections
import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxmer.music import chords
from jaxmer.music.chords import Chord

Progression = Sequence[Sequence[Chord]]
"""A song's chords, line by line."""

MODES = ("maj", "min")

# I, IV, V and vi; then ii, iii, V7 and vii dim.
PRIMARY_CHORDS = (Chord(0, "maj"), Chord(5, "maj"), Chord(7, "maj"), Chord(9, "min"))
SCALE_CHORDS = (*PRIMARY_CHORDS, Chord(2, "min"), Chord(4, "min"), Chord(7, "7"), Chord(11, "dim"))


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
