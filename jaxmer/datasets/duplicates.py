"""Finds songs that occur twice, in any key, arrangement or spelling of the title."""

import collections
import zlib
from collections.abc import Sequence

import numpy as np

from jaxmer.datasets import tokens

SONG_WORDS = 20  # A shorter text is no song.
MIN_OVERLAP = 0.5
MIN_OVERLAP_WITH_SAME_TITLE = 0.2
_SKETCH_SIZE = 12
_MAX_CANDIDATES = 32


def name_key(name: str | None) -> str:
    """A title or name without its case, punctuation and leading article."""
    return (
        " ".join(tokens.words(name or "")).replace("'", "").removeprefix("the ")
        or (name or "").strip()
    )


class SongIndex:
    """Two songs are the same if they share half of all their distinct three-word phrases.

    A fifth is enough if their titles agree.
    Only songs that share one of their lowest phrase hashes are compared (a bottom-k sketch), so
    the time grows with the number of songs, and not with its square.
    """

    def __init__(self) -> None:
        self._phrases: list[np.ndarray] = []
        self._songs_with: dict[int | str, list[int]] = collections.defaultdict(list)

    def find_or_add(self, words: Sequence[str], title: str | None = None) -> tuple[int, bool]:
        """Returns the song's number among the distinct songs, and whether it is new."""
        phrases = np.unique(
            np.array(
                [
                    zlib.crc32(" ".join(words[i : i + 3]).encode())
                    for i in range(max(1, len(words) - 2))
                ],
                np.uint32,
            )
        )
        name = name_key(title)
        namesakes = self._songs_with[name][:_MAX_CANDIDATES] if name else []
        sketch = phrases[:_SKETCH_SIZE].tolist()
        hits = collections.Counter(
            n for hashed in sketch for n in self._songs_with[hashed][:_MAX_CANDIDATES]
        )
        for number in [*(n for n, _ in hits.most_common(_MAX_CANDIDATES)), *namesakes]:
            other = self._phrases[number]
            shared = len(np.intersect1d(phrases, other, assume_unique=True))
            needed = MIN_OVERLAP_WITH_SAME_TITLE if number in namesakes else MIN_OVERLAP
            if shared >= needed * (len(phrases) + len(other) - shared):
                return number, False
        for hashed in [*sketch, name]:
            self._songs_with[hashed].append(len(self._phrases))
        self._phrases.append(phrases)
        return len(self._phrases) - 1, True
