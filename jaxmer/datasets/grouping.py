"""Joins the songs that must lie on one side of a split, in one corpus or across several."""

import collections
import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
import scipy.sparse

from jaxmer.datasets import tokens
from jaxmer.datasets.duplicates import SongIndex, name_key
from jaxmer.readers import artists

_QUOTED_WORDS = 6  # A shorter line may be in two songs by chance.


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
        for song, links in zip(songs, _artist_links([song.artist for song in songs]), strict=True)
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


def _artist_links(names: Sequence[str]) -> Iterator[set[str]]:
    """A joint credit also goes with its first member, and with any that has songs alone."""
    alone = set(map(artists.artist_key, names))
    for name in names:
        members = artists.members(name)
        spellings = {artists.artist_key(name), artists.unspaced(name), *members[:1]}
        yield (spellings | alone.intersection(members)) - {""}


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
