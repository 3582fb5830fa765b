"""Says which files of a folder belong to one song."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Iterator

from jaxmer.readers import files

# What yt-dlp, Plex and subtitle tools put before the suffix: `en`, `pt-BR`, `en-orig`, `eng.sdh`.
_LANGUAGE = re.compile(
    r"(?:[._](?:[a-z]{2,3}(?:[-_][\w-]{2,20})?|english|spanish|french|german|italian|portuguese"
    r"|russian|japanese|korean|chinese|forced|default|original|synced|lyrics)){1,3}$",
    re.IGNORECASE,
)
# With no recording to go by, only a common code is taken for a language: `Mr.Big` is a title.
_COMMON_LANGUAGE = re.compile(
    r"\.(?:ar|cs|da|de|el|en|es|fa|fi|fr|he|hi|hu|id|it|ja|ko|nl|no|pl|pt|ro|ru|sv|th|tr|uk|vi|zh"
    r"|chi|deu|eng|fra|fre|ger|ita|jpn|kor|por|rus|spa|zho)(?:-[\w-]+)?$"
)


def split_name(name: str) -> tuple[str, str]:
    """A file name's stem, with its accents composed, and its suffix in lower case."""
    stem, dot, suffix = unicodedata.normalize("NFC", name).rpartition(".")
    return (stem, dot + suffix.lower()) if stem and suffix else (stem + dot + suffix, "")


def plain_name(name: str) -> str:
    """A name without its case, and with its accents composed."""
    return unicodedata.normalize("NFC", name).casefold()


def songs(names: Iterable[str]) -> list[list[str]]:
    """Groups the names of one folder's files by song. The first of a group names its song.

    Files with one stem are one song. Case does not count, unless it is all that tells two files of
    a kind apart. Lyrics with a language after the stem join it, the likeliest original first.
    """
    by_stem: dict[str, list[str]] = collections.defaultdict(list)
    for name in names:
        by_stem[split_name(name)[0]].append(name)
    spellings: dict[str, list[str]] = collections.defaultdict(list)
    for stem in by_stem:
        spellings[stem.casefold()].append(stem)
    for first, *others in spellings.values():
        kinds = (
            [kind for stem in (first, *others) for kind in _kinds(by_stem[stem])] if others else []
        )
        if others and len(kinds) == len(set(kinds)):
            for stem in others:
                by_stem[first] += by_stem.pop(stem)

    def known(stem: str) -> str | None:
        found = (each for each in (stem, *spellings.get(stem.casefold(), ())) if each in by_stem)
        return next(found, None)

    dotted = [stem for stem in by_stem if "." in stem or "_" in stem]
    alone: dict[str, str] = {}  # For a stem that no file has, the first of its languages.
    for stem in sorted((s for s in dotted if _kinds(by_stem[s]) == {"lyrics"}), key=_preference):
        bases = filter(None, map(known, _shorter_stems(stem)))
        song = next((base for base in bases if "audio" in _kinds(by_stem[base])), None)
        if not song and (language := _COMMON_LANGUAGE.search(stem)):
            base = stem[: language.start()]
            song = known(base) or alone.setdefault(base, stem)
        if song and song != stem:
            by_stem[song] += by_stem.pop(stem)
    return list(by_stem.values())


def _kinds(names: Iterable[str]) -> set[str]:
    kinds = {
        "audio": files.AUDIO_SUFFIXES,
        "sheet": files.SHEET_SUFFIXES,
        "table": files.TABLE_SUFFIXES,
    }
    suffixes = (split_name(name)[1] for name in names)
    return {
        next((kind for kind in kinds if suffix in kinds[kind]), "lyrics") for suffix in suffixes
    }


def _shorter_stems(stem: str) -> Iterator[str]:
    """`song` for `song.en.sdh` and for `song.mp3`, the stem of `song.mp3.lrc`."""
    base, suffix = split_name(stem)
    if suffix in files.AUDIO_SUFFIXES:
        yield base
    for mark in reversed(list(re.finditer(r"[._]", stem))):
        language = _LANGUAGE.match(stem, mark.start())
        # After an underscore, `love_me` is likelier a title than a language.
        if language and (mark[0] == "." or _COMMON_LANGUAGE.match(f".{language[0][1:]}")):
            yield stem[: mark.start()]


def _preference(stem: str) -> tuple[bool, bool]:
    """yt-dlp marks the language that is sung with `-orig`. Failing that, English is likeliest."""
    return "-orig" not in stem, not re.search(r"[._]en(?:g|glish)?\b", stem, re.IGNORECASE)
