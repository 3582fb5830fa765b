"""Gives each line of a lyric the chords of the sheet's line with the same words, or nearly so."""

import collections
import difflib
from collections.abc import Sequence

from jaxmer.datasets import tokens
from jaxmer.music.chords import Chord
from jaxmer.music.songs import Segment, Song

_MIN_SIMILARITY = 0.7  # The least share of their letters that two lines must share.
# Each line is compared with a few that share its rarest fragments, which keeps the time linear.
_FRAGMENTS, _LINES_A_FRAGMENT, _CANDIDATES = 24, 32, 4


def chords_of(lines: Sequence[Segment], sheet: Song) -> list[Sequence[Chord]]:
    """The chords of each line, or none where no line of the sheet is like it."""
    played = {_plain(line.text): line.cast for line in reversed(sheet.lines) if line.is_clip}
    wanted = [_plain(line.text) for line in lines]
    if unmatched := set(wanted) - played.keys():
        index = collections.defaultdict(list)
        for text in played:
            for fragment in _fragments(text):
                index[fragment].append(text)
        for text in unmatched:
            rarest = sorted((index[f] for f in _fragments(text) if f in index), key=len)[
                :_FRAGMENTS
            ]
            votes = collections.Counter(x for found in rarest for x in found[:_LINES_A_FRAGMENT])
            candidates = [candidate for candidate, _ in votes.most_common(_CANDIDATES)]
            if close := difflib.get_close_matches(text, candidates, 1, _MIN_SIMILARITY):
                played[text] = played[close[0]]
    return [played.get(text, ()) for text in wanted]


def _plain(text: str) -> str:
    return " ".join(tokens.words(text))


def _fragments(text: str) -> list[str]:
    """Its distinct runs of 4 letters, which outlast a misspelling, and of 12, which are rare."""
    text = f" {text} "
    runs = (text[i : i + size] for size in (12, 4) for i in range(len(text) - size + 1))
    return list(dict.fromkeys(runs))
