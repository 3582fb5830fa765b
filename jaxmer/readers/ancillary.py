"""Knows the text files of a music folder that hold no song: rip logs, track lists and licences.

Any text might be a plain lyric, so a file is ancillary only by a telling name or by its content.
"""

import functools
import os
import re
from pathlib import Path

from jaxmer.readers import files, sheets
from jaxmer.readers.lyrics import cleaning, synced

SUFFIXES = (".txt", ".text", "")
"""Those of files that may or may not be songs."""

_SAMPLE = 2_048  # Bytes. A library of 10,000 texts must be looked through in a second or two.
_NAME = re.compile(
    r"[\W_\d]*(?:read[ _-]?me|(?:un)?licen[cs]e[sd]?|copying|copyright|change[ _-]?log"
    r"|track[ _-]?list(?:ing)?|set[ _-]?list|play[ _-]?list|liner[ _-]?notes|booklet|checksums?"
    r"|(?:md5|sha\d*)sums?|requirements|makefile|foo_dr|dr\d*|audiochecker|cdinfo|mediainfo"
    r"|(?:album|artist|release)[ _-]?(?:info|notes|bio|review)|biography)"
    r"(?:[_.-]\w*|[\W\d_]*)|.*(?:downloaded from|aucdtect).*",
    re.IGNORECASE,
)
# These could be titles, so they count only where the file lies among recordings of other names.
_LIKELY_NAME = re.compile(
    r"[\W_\d]*(?:info(?:rmation)?|nfo|notes?|credits|about|description|review|thanks|rip|log|eac"
    r"|album|artist|folder|tracks|source|lineage|details)[\W\d_]*|.*\.(?:nfo|log|cue|md5|ffp)",
    re.IGNORECASE,
)
_BARE_NAMES = ("NOTICE", "AUTHORS", "CREDITS", "CHANGES", "CONTRIBUTORS", "INSTALL", "TODO", "NEWS")
_JARGON = re.compile(
    r"accuraterip|archive|attribution|audio|bitrate|catalog(?:ue)?|cd|cdda|checksum|codec|commercial"
    r"|commons|copies|copyright(?:ed)?|crc|disc|(?:re)?distribut\w+|download(?:ed)?|eac|edition"
    r"|encode[dr]|errors|extraction|ffmpeg|file(?:s|name)?|flac|folder|format|genre|hereby|https?"
    r"|kbps|khz|liability|licen[cs](?:e|ed|or)|lineage|log|lossless|lrc|(?:re)?mastered|md5|metadata"
    r"|mp3|offset|permi(?:ssion|tted)|playlist|purpose|reissue|reserved|ripper|software|torrent"
    r"|tracklist|uploaded|vbr|warrant(?:y|ies)|wav|www|xld"
)
_WORD = re.compile(r"[a-z]\w*")
_FIELD = re.compile(r"([a-z][\w ./()-]{0,40})[ \t.]*[:=][ \t]+\S")
_LENGTH = re.compile(r"\d:\d\d[)\]]?$")
_TRACK = re.compile(rf"^(?:[a-d]|d\dt)?\d{{1,3}}(?:\s*[.):-]\s*|\s+)[^\W\d]|{_LENGTH.pattern}")
_ADDRESS = re.compile(r"\.(?:mp3|flac|wav|m4a|ogg|opus)\b|www\.\w+\.|://|:[\da-f]{32}")


def is_ancillary(path: Path, *, by_name: bool = True, in_album: bool = False) -> bool:
    """Whether a file with one of `SUFFIXES` is no song. Only its start is read.

    Args:
        path: The file. One that cannot be read is left for its reader to report.
        by_name: Whether a name such as `README` is enough. Beside `Readme.mp3`, it is not.
        in_album: Whether its folder holds recordings, where a name such as `notes` is enough too.
    """
    if path.suffix.lower() not in SUFFIXES or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            data = file.read(_SAMPLE)
    except OSError:
        return False
    # The signs of such a file are all ASCII, which this finds in UTF-16 too.
    text = data.replace(b"\0", b"").decode("ascii", "ignore")
    if not path.suffix and (not data or re.search("[\x01-\x08]", text)):
        return True
    stem = path.stem
    likely = in_album and _LIKELY_NAME.fullmatch(stem)
    named = by_name and bool(likely or _NAME.fullmatch(stem) or stem in _BARE_NAMES)
    if not (named or _reads_as_ancillary(text.splitlines())):
        return False
    text = files.plain_text(text)
    if synced.is_synced(text) or sheets.count_clips(text, 2) == 2:
        return False
    # A lyric from a site has a few lines of boilerplate around it.
    lines = list(filter(None, cleaning.without_credits(cleaning.page_lines(text))))
    if _are_verses(lines, beside_its_recording=not by_name):
        return named
    return named or not lines or _reads_as_ancillary(lines)


def _are_verses(lines: list[str], *, beside_its_recording: bool) -> bool:
    """Whether numbered lines are verses. Tracks have lengths, or short titles in capitals."""
    numbered = [line for line in lines if _TRACK.search(line.lower())]
    if not numbered or any(_LENGTH.search(line) or _ADDRESS.search(line) for line in numbered):
        return False
    # Under a recording's own name, short lines are verses too, unless they count 01, 02.
    shortest = 1 if beside_its_recording and not numbered[0].startswith("0") else 4
    sentences = sum(
        len(words) >= shortest and any(len(word) > 3 and not word[0].isupper() for word in words)
        for words in (line.lstrip("0123456789.):- ").split() for line in numbered)
    )
    others = [line for line in lines if line not in numbered]
    return 2 * sentences > len(numbered) and not _reads_as_ancillary(others)


def _reads_as_ancillary(lines: list[str]) -> bool:
    """Whether they are thick with the words of tools and lawyers, or mostly a list or a form."""
    rows = [row for line in lines if (row := line.strip(" \t-=*#_|").lower())]
    words = set(_WORD.findall(" ".join(rows)))
    jargon = sum(map(_is_jargon, words))
    if jargon >= max(3, 0.06 * len(words)) or (rows and all(map(_ADDRESS.search, rows))):
        return True
    # A duet names the same singers again and again, where a form names each field once.
    fields = {field[1] for row in rows if ":" in row and (field := _FIELD.match(row))}
    tracks = {row for row in rows if not row[:2].isalpha() or ":" in row if _TRACK.search(row)}
    return len(fields) + len(tracks) >= max(3, 0.6 * len(rows))


@functools.lru_cache(maxsize=1 << 14)
def _is_jargon(word: str) -> bool:
    return bool(_JARGON.fullmatch(word))
