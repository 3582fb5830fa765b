"""Finds the songs that occur twice, and groups those that must lie on one side of a split."""

import collections
import dataclasses
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
import scipy.sparse

from jaxmer.datasets import tokens
from jaxmer.log import printable
from jaxmer.readers import artists

SONG_WORDS = 20  # A shorter text is no song.
MIN_OVERLAP = 0.5
MIN_OVERLAP_WITH_SAME_TITLE = 0.2
_SKETCH_SIZE = 12
_MAX_CANDIDATES = 32
_MOST_SHOWN = 3

_QUOTED_WORDS = 6  # A shorter line may be in two songs by chance.


def name_key(name: str | None) -> str:
    """A title or name without its case, punctuation and leading article."""
    name = name or ""
    return tokens.plain(name).replace("'", "").removeprefix("the ") or name.strip()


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
        runs = (" ".join(words[i : i + 3]) for i in range(max(1, len(words) - 2)))
        phrases = np.unique(np.array([zlib.crc32(run.encode()) for run in runs], np.uint32))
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


def conflicts(rated: Iterable[tuple[str, Hashable, str]]) -> list[str]:
    """A note on the texts that occur under two labels, from each text, its label and its place."""
    places: dict[str, dict[Hashable, str]] = collections.defaultdict(dict)
    for text, label, place in rated:
        if words := tokens.plain(text):
            places[words].setdefault(label, place)
    found = [list(each.values()) for each in places.values() if len(each) > 1]
    return note("The same text occurs under different labels", found)


def sets_of(originals: Sequence[Hashable]) -> list[list[int]]:
    """The sets of numbers that share an original."""
    sets = collections.defaultdict(list)
    for number, original in enumerate(originals):
        sets[original].append(number)
    return [members for members in sets.values() if len(members) > 1]


def copies_note(names: Sequence[str], originals: Sequence[int]) -> list[str]:
    """A note on the recordings that share an original."""
    return note(
        "Several files hold the same recording",
        [[names[number] for number in members] for members in sets_of(originals)],
        "The copies of a recording are kept on one side of the split.",
    )


def note(what: str, sets: Sequence[Sequence[str]], outcome: str = "") -> list[str]:
    """A sentence that counts the `sets` and names the first few; or none, if there are none."""
    if not sets:
        return []
    shown = "; ".join(" and ".join(names[:_MOST_SHOWN]) for names in sets[:_MOST_SHOWN])
    cases = f"in {len(sets):,} cases" if len(sets) > 1 else "in one case"
    such = ", such as" if len(sets) > _MOST_SHOWN else ":"
    return [printable(f"{what} {cases}{such} {shown}. {outcome}".strip())]


@dataclasses.dataclass(frozen=True)
class Identity:
    """What tells one song from another. What is not known is empty.

    Attributes:
        name: Its id. Across corpora, put the corpus's name before it.
        text: Its words. Songs with much the same words are joined.
        copy: Equal for the copies of one recording or text.
        excerpt: Whether `text` is only a line, which is then joined to the songs that hold it.
    """

    name: str
    artist: str = ""
    title: str = ""
    text: str = ""
    copy: Hashable = ""
    excerpt: bool = False


def group_songs(songs: Sequence[Identity]) -> list[str]:
    """The name of each song's group, which is that of its first artist or song, and a number.

    Songs are joined by their artist, their name, their words or their `copy`; and with no artist,
    by their title.
    """
    keys = [
        {
            *(("artist", key) for key in links),
            ("title", "" if links else name_key(song.title)),
            ("name", name_key(song.name)),
            ("copy", song.copy),
        }
        for song, links in zip(songs, artists.links([song.artist for song in songs]), strict=True)
    ]
    firsts: dict[Hashable, int] = {}
    links = [
        (number, firsts.setdefault(key, number))
        for number, each in enumerate(keys)
        for key in each
        if key[1] != ""
    ]
    names = [
        name_key(song.artist) if artists.artist_key(song.artist) else song.name for song in songs
    ]
    found = leaders(len(songs), [*links, *_text_links(songs)])
    return [f"{names[leader]} #{leader + 1}" for leader in found]


def leaders(count: int, links: Iterable[tuple[int, int]]) -> np.ndarray:
    """For each of `count` things, the first of those to which a chain of `links` leads."""
    pairs = np.array(list(links), int).reshape(-1, 2)
    graph = scipy.sparse.coo_array((np.ones(len(pairs)), pairs.T), (count, count))
    _, sets = scipy.sparse.csgraph.connected_components(graph, directed=False)
    return np.asarray(np.unique(sets, return_index=True)[1][sets])


def _text_links(songs: Sequence[Identity]) -> Iterator[tuple[int, int]]:
    texts = {n: words for n, song in enumerate(songs) if (words := tokens.words(song.text))}
    lines = collections.defaultdict(list)
    for number, words in texts.items():
        if songs[number].excerpt and len(words) >= _QUOTED_WORDS:
            lines[tuple(words[:_QUOTED_WORDS])].append(number)
    index, firsts = SongIndex(), dict[int, int]()
    for number, words in texts.items():
        if not songs[number].excerpt:
            distinct, _ = index.find_or_add(words, songs[number].title)
            yield number, firsts.setdefault(distinct, number)
        for start in range(len(words) if lines else 0):
            for line in lines.get(tuple(words[start : start + _QUOTED_WORDS]), ()):
                if words[start : start + len(texts[line])] == texts[line]:
                    yield number, line
