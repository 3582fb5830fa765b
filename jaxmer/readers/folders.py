"""Says which files of a folder belong to one song."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jaxmer.readers import files
from jaxmer.readers.lyrics import ultrastar

_CHART_AUDIO, _CHART_EXTRAS = ("audio", "mp3"), ("video", "vocals", "instrumental")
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


def songs(folder: Path, names: Iterable[str]) -> list[list[str]]:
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
    return _with_charts(folder, list(by_stem.values()))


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


def _with_charts(folder: Path, groups: Sequence[list[str]]) -> list[list[str]]:
    """Regroups a folder's songs, so that each UltraStar chart is with the recording that it names.

    A video or a stem that it names too is a part of that song, and is left out.
    """
    sounds = {_key(n): n for g in groups for n in g if n.lower().endswith(files.AUDIO_SUFFIXES)}
    charts = [name for group in groups for name in group if name.lower().endswith(".txt")]
    if not sounds or (len(sounds) == len(charts) == len(groups)):
        return list(groups)
    groups = list(map(list, groups))
    group_of = {name: group for group in groups for name in group}
    stems = {_key(name)[0]: name for name in sounds.values()}
    played, other = set(), set()
    for chart in sorted(charts, key=len):  # `song.txt` is used before `song [DUET].txt`.
        header = ultrastar.header_of(folder / chart)
        named = [_key(header[field]) for field in _CHART_AUDIO if header.get(field)]
        found = [*map(sounds.get, named), *(stems.get(stem) for stem, _ in named)]
        if recording := next(filter(None, found), None):
            played.add(recording)
            other |= {sounds.get(_key(header.get(field, ""))) for field in _CHART_EXTRAS}
            group_of[chart].remove(chart)
            group_of[recording].append(chart)
    other -= played
    kept = ([name for name in group if name not in other] for group in groups)
    return list(filter(None, kept))


def _key(name: str) -> tuple[str, str]:
    stem, suffix = split_name(name.removeprefix("./"))
    return stem.casefold(), suffix
