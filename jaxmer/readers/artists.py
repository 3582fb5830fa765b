"""Artists' names, matched however they are spelled."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence

_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "$": "s"}
)
_GUESTS = re.compile(r"(?<=\S)(?:\s+[(\[]?|[(\[])(?:feat|ft|featuring|f/|w/)(?:(?<=/)|\b(?=.*\w))")
_JOINS = re.compile(r"[&+;]|\s(?:and|with|vs\.?|x|/)\s")
_FILLERS = ("the", "and", "n")
_NOBODY = re.compile(
    r"(?:(?:various|unknown)(?: ?artists?)?|no artist|artist unknown|[vn]\W*a|nan|none|null)\W*"
)


@functools.lru_cache(maxsize=1 << 16)
def artist_key(name: str | None) -> str:
    """The same text for every spelling of an artist's name.

    Case, accents, punctuation, word order, `the`, `and` and featured guests do not count, so
    `Brown, Ruth` has the key of `Ruth Brown feat. B.B. King`. A name that stands for nobody, such
    as `Various Artists`, has an empty key.
    """
    return " ".join(sorted(_words(_credit(name))))


def unspaced(name: str) -> str:
    """A second key, for names whose spaces come and go: `AC/DC` and `ACDC`."""
    return "".join(_words(_credit(name)))


def members(name: str) -> list[str]:
    """The key of each artist in a joint credit such as `A & B`, the first one first."""
    found = []
    for part in _JOINS.split(_credit(name)):
        listed = part.split(",")
        if len(listed) == 2 and len(listed[0].split()) == 1:  # Perhaps a surname comes first.
            found += [part, *listed] if len(part.split()) > 2 else [part]
        else:
            found += [*listed, part]
    return list(filter(None, map(artist_key, found)))


def links(names: Sequence[str]) -> Iterator[set[str]]:
    """Yields the keys of each credit. Two credits that share a key have an artist in common.

    A joint credit also goes with its first member, and with any that has songs alone.
    """
    alone = set(map(artist_key, names))
    for name in names:
        listed = members(name)
        spellings = {artist_key(name), unspaced(name), *listed[:1]}
        yield (spellings | alone.intersection(listed)) - {""}


def artist_in(file_name: str) -> str:
    """From a name such as `Artist - Title` or `03 - Artist - Title`."""
    parts = re.split(r"[ _][-–][ _]", re.sub(r"^\d+[ ._-]+", "", file_name))
    return parts[0] if len(parts) > 1 else ""


def _credit(name: str | None) -> str:
    """The name in plain lower-case letters, less its guests."""
    text = unicodedata.normalize("NFKD", (name or "").replace("_", " ")).casefold()
    text = " ".join(re.sub("[\u0300-\u036f]", "", text).translate(_LETTERS).split())
    text = ";".join(_GUESTS.split(each)[0] for each in text.replace("&amp;", "&").split(";"))
    return "" if _NOBODY.fullmatch(text.strip("[(<")) or not text.strip("-?") else text


def _words(credit: str) -> list[str]:
    text = " ".join(re.findall(r"[^\W_]+", re.sub("['’‘`]", "", credit)))
    text = re.sub(r"\b([a-z]) (?=[a-z]\b)", r"\1", text)  # Initials: "b b king".
    return [word for word in text.split() if word not in _FILLERS] or credit.split()
