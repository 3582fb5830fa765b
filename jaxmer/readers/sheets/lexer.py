"""Says what each line of a sheet is. ChordPro, OnSong and plain text share these rules.

Real sheets mix the three formats, so each line is classified by its own content.
"""

import enum
import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from jaxmer.readers.sheets import chord_lines


class Kind(enum.Enum):
    BLANK = enum.auto()
    NEW_SONG = enum.auto()
    FIELD = enum.auto()  # `name` is title, subtitle, artist, key or other; `text` is its value.
    HEADING = enum.auto()  # `name` is the section's, such as "verse 2".
    OPEN = enum.auto()  # A heading whose section runs to the next CLOSE.
    CLOSE = enum.auto()
    RECALL = enum.auto()  # "Repeat chorus", which may stand above the chorus written out.
    REPLAY = enum.auto()  # `{chorus}`, which never does.
    REPEAT = enum.auto()  # A repeat mark on a line of its own.
    CHORDS = enum.auto()  # Chords that may belong to the lyric below.
    LYRIC = enum.auto()  # Words that may belong to the chords above.
    COMPLETE = enum.auto()  # A line that needs no other.


class SheetRow(NamedTuple):
    kind: Kind
    number: int
    text: str = ""
    chords: tuple[str, ...] = ()
    name: str = ""
    times: int = 1


_SUNG = r"(?:pre|post)[- ]?(?:chorus|verse)|verse|chorus|refrain|bridge|hook|middle (?:8|eight)"
_SECTION = (
    rf"{_SUNG}|intro(?:duction)?|outro|interlude|instrumental|solo|coda|tag|ending|break(?:down)?"
    r"|riff|turnaround|vamp|link|rap"
)
_QUALIFIER = (
    r"first|second|third|last|final|\d+(?:st|nd|rd|th)|repeat|sing|play|back to|go to|the|to"
    r"|guitar|piano|bass|drums?|kazoo|harmonica|uke|ukulele|sax|instrumental"
)
_NUMBER = r"\d+[a-c]?|[a-d]|[iv]{1,3}|one|two|three|four|five|six"
_HEADING = re.compile(
    rf"(?P<before>(?:(?:{_QUALIFIER})\s+)*)(?P<section>{_SECTION})(?:\s*#?(?P<number>{_NUMBER}))?\b(?P<after>.*)",
    re.IGNORECASE,
)
_HEADING_START = re.compile(rf"[\W_]*+(?:{_QUALIFIER}|{_SECTION})", re.IGNORECASE)
_ORDINALS = {"first": "1", "second": "2", "third": "3", "one": "1", "two": "2", "three": "3"}
_COUNT = r"(?:repeat\s+|play\s+)?(?:[x×]\s?(\d+)|(\d+)\s?[x×])"
_WORDED = r"(?:repeat\s+|play\s+|sing\s+)?(?:(\d+) times|twice)|repeat"
_REPEAT = re.compile(
    rf"(?:(?<![\w#])(?:[-(\[{{*]\s?)?{_COUNT}|[-(\[]\s?(?:{_WORDED})(?=\s?[-)\]]))[-\s)\]}}*:.]*$",
    re.IGNORECASE,
)
_DIRECTIVE = re.compile(r"\{\s*(?:meta[\s:]+)?([\w-]*)[\s:]*([^{}]*)\}")
_FIELD = re.compile(
    r"\(?(title|song|artist|author|band|key|original key|capo|tuning|tempo|bpm|time|time signature"
    r"|album|year|copyright|ccli|book|number|flow|keywords|topic|duration|composer|writer|words"
    r"|music|lyrics|difficulty|chords(?: used)?|strum(?:ming)?(?: pattern)?|first sung note|note)"
    r"\s*[:=]\s*(.*)"
    r"|\(?(capo)\b(.*\d.*|\s+[ivx]+\)?)|\(?(key) (?:of |- )?([a-h][#b♭♯]?\s?(?:m|minor|major)?\)?)",
    re.IGNORECASE,
)
_FIELD_NAMES = {
    **dict.fromkeys(("t", "title", "song"), "title"),
    **dict.fromkeys(("st", "su", "subtitle"), "subtitle"),
    **dict.fromkeys(("a", "artist", "author", "band"), "artist"),
    **dict.fromkeys(("k", "key"), "key"),
}
_COMMENTS = ("c", "ci", "cb", "comment", "comment_italic", "comment_box", "highlight")
_SHORT_FORMS = {"c": "chorus", "v": "verse", "b": "bridge", "t": "tab", "g": "grid"}
_UNSUNG_BLOCKS = ("tab", "abc", "ly", "svg", "textblock")
# Tablature, rules, chord diagrams, strumming patterns and links.
_NOISE = re.compile(
    r"(?:[A-Ga-g][#b]?\s*)?[|:]?[-\d|hpbrxX/\\~()^*. ]*?--[-\d|hpbrsvxX/\\~()^*. ]*(?:[x×]\s?\d+)?"
    r"|[A-Ga-g][#b]?\s*\|-.*|[-|]{2}[-|\d]{5}.*\d--.*|(?:\[?[A-H]\S*\s*[-:=]?\s+\(?[\dxX]{4,6}\)?[\s,]*)+"
    r"|(?=.*U)[DUX\s-]{4,}|(?:https?://|www\.)\S+"
)
# Tags of tab sites and of ChordPro, OnSong's colour prefix, frets after a chord, invisible signs.
_MARKUP = re.compile(
    r"\[/?(?:tab|ch)\]|</?(?:[biu]|span\b[^<>]*)>|^\s*&#?\w+[:/]"
    r"|(?<=\]) ?(?:[xX][0-5]{3}|[0-5]{3}[xX])\b|[\u200b\u00ad]"
)
# Quick to search.
_MAYBE_MARKUP = re.compile(r"[\[<&\]\u200b\u00ad](?:(?<![\[\]])|[/tc]| ?[xX0-5])")
_LABEL = re.compile(r"(\[[^\[\]]+\]:?|[^:\[\]]+:|\w+(?: \d)?(?=\s))\s*(.+)")
_LEADING_COUNT = re.compile(r"\(?(?:[xX×](\d+)|(\d+)[xX×])\)?:?\s+(?=\S)")
_ESCAPES = re.compile(r"\\u\{([\da-fA-F]{1,6})\}|(?:\\u[\da-fA-F]{4})+")
_MAX_JOINED = 20
_END_MARKER = re.compile(r"\|\|SONG_ENDING_MARKER\|\|\s*(?:(.*?) - )?(.*)")


def read_rows(lines: list[str]) -> Iterator[SheetRow]:
    """Yields what the lines of a sheet hold. Remarks and tablature yield nothing."""
    shouted = "".join(lines).isupper()
    unsung = False
    for number, (above, typed) in enumerate(itertools.pairwise(["", *_unescaped(lines)]), 1):
        line = chord_lines.join_bass_notes(chord_lines.join_syllables(typed, above))
        if "\f" in line:
            yield SheetRow(Kind.BLANK, number)
        line = (_MARKUP.sub("", line) if _MAYBE_MARKUP.search(line) else line).strip()
        if line.startswith("#"):
            continue
        directives = list(_DIRECTIVE.finditer(line)) if "{" in line else []
        rest = _DIRECTIVE.sub("", line).strip() if directives else line
        closing = []
        for directive in directives:
            for row in _read_directive(directive[1].lower(), directive[2].strip(), number):
                if row.name in _UNSUNG_BLOCKS:
                    unsung = row.kind is Kind.OPEN
                elif row.kind is Kind.CLOSE and rest:
                    closing.append(row)
                else:
                    unsung &= row.kind not in (Kind.OPEN, Kind.NEW_SONG)
                    yield row
        if not unsung and (rest or not directives):
            yield from _read_line(rest, number, shouted)
        yield from closing


def _unescaped(lines: list[str]) -> Iterator[str]:
    """Resolves ChordPro's backslashes. A remark keeps the place of each line that is joined."""
    start, joined = "", 0
    for line in lines:
        line = line.lstrip() if joined else line
        if "\\" in line:
            line = unicodedata.normalize("NFC", _ESCAPES.sub(_character, line))
            if _is_continued(line) and joined < _MAX_JOINED:
                start, joined = start + line.rstrip()[:-1], joined + 1
                continue
        yield start + line
        yield from ["#"] * joined
        start, joined = "", 0
    if joined:
        yield start


def _is_continued(line: str) -> bool:
    """A backslash is a strum mark too, if there are several or it ends a row of chords."""
    before, _, after = line.strip().partition("\\")
    if after or before.startswith("#") or not line.rstrip().endswith("\\"):
        return False
    return "[" in before or not chord_lines.read_chord_row(before)


def _character(escapes: re.Match[str]) -> str:
    """The text of one escape in braces, or of a run of short ones, which may hold surrogates."""
    if escapes[1]:
        number = int(escapes[1], 16)
        return chr(number) if chr(min(number, 0x10FFFF)).isprintable() else " "
    text = bytes.fromhex(escapes[0].replace("\\u", "")).decode("utf-16-be", "replace")
    return re.sub(r"[\x00-\x1f]", " ", text)


def _read_directive(name: str, value: str, number: int) -> Iterator[SheetRow]:
    value = re.sub(r'^label="(.*)"$', r"\1", value)
    if name in ("ns", "new_song"):
        yield SheetRow(Kind.NEW_SONG, number)
    elif name in _FIELD_NAMES:
        yield SheetRow(Kind.FIELD, number, value, name=_FIELD_NAMES[name])
    elif name == "chorus":
        value, times = _split_repeat(value)
        heading = _read_heading(value, number, marked=True)
        yield SheetRow(Kind.REPLAY, number, name=heading.name if heading else name, times=times)
    elif block := re.fullmatch(r"(s)o(\w)|(e)o(\w)|(s)tart_of_(\w+)|(e)nd_of_(\w+)", name):
        edge, section = filter(None, block.groups())
        section = _SHORT_FORMS.get(section, section)
        value, times = _split_repeat(value)
        heading = _read_heading(value, number, marked=True)
        if heading and heading.name.startswith(section):
            section = heading.name
        yield SheetRow(Kind.OPEN if edge == "s" else Kind.CLOSE, number, name=section, times=times)
    elif name in _COMMENTS:
        if row := _read_field(value, number) or _read_heading(value, number, marked=True):
            yield row
        elif (mark := _split_repeat(value)) != (value, 1) and not mark[0]:
            yield SheetRow(Kind.REPEAT, number, times=mark[1])


def _read_line(line: str, number: int, shouted: bool) -> Iterator[SheetRow]:
    if not line:
        yield SheetRow(Kind.BLANK, number)
    elif marker := _END_MARKER.match(line):
        yield SheetRow(Kind.FIELD, number, marker[1] or "", name="artist")
        yield SheetRow(Kind.NEW_SONG, number, marker[2])
    elif _NOISE.fullmatch(line):
        return
    elif row := _read_field(line, number) or _read_heading(line, number):
        yield row
    elif (label := _LABEL.match(line)) and (heading := _read_heading(label[1], number)):
        # Music on the heading's own line. With no colon or bracket, "Break my heart" is a lyric.
        music = _read_music(label[2], number, shouted)
        if music and music.chords and not music.text:
            yield heading._replace(kind=Kind.OPEN, times=1)
            yield music._replace(kind=Kind.COMPLETE, times=max(music.times, heading.times))
            yield SheetRow(Kind.CLOSE, number)
        elif label[1][-1] in ":]":
            yield heading
            if music and music.chords:
                yield music
        elif music := _read_music(line, number, shouted):
            yield music
    elif music := _read_music(line, number, shouted):
        yield music


def _read_music(line: str, number: int, shouted: bool) -> SheetRow | None:
    bare, times = _split_repeat(line)
    if bare != line and not any(letter.isalnum() for letter in bare):
        return SheetRow(Kind.REPEAT, number, times=times)
    if lead := _LEADING_COUNT.match(bare):
        bare, times = bare[lead.end() :], _count(lead)
    if "[" not in bare and (row := chord_lines.read_chord_row(bare, shouted=shouted)) is not None:
        return SheetRow(Kind.CHORDS, number, chords=row, times=times)
    text, symbols = chord_lines.read_inline(bare, shouted=shouted)
    if symbols and (mark := _split_repeat(text))[1] > 1:  # The mark stood before the last chord.
        text, times = mark
    label, colon, _ = bare.partition(":")
    if colon and text == f"{label.strip(' *(')}:" and len(text.split()) <= 3:  # Such as "Kazoo:".
        return SheetRow(Kind.COMPLETE, number, chords=symbols, times=times) if symbols else None
    if not text and not symbols:
        return None
    kind = Kind.COMPLETE if text and symbols else Kind.LYRIC if text else Kind.CHORDS
    return SheetRow(kind, number, text, symbols, times=times)


def _read_field(line: str, number: int) -> SheetRow | None:
    match = _FIELD.fullmatch(line)
    if not match:
        return None
    name, value = (part for part in match.groups() if part is not None)
    return SheetRow(Kind.FIELD, number, value.strip(), name=_FIELD_NAMES.get(name.lower(), "other"))


def _read_heading(line: str, number: int, *, marked: bool = False) -> SheetRow | None:
    """Reads `[Verse 2]`, `Chorus x2:` or `(repeat chorus)`, but no lyric that starts like one."""
    if not _HEADING_START.match(line):
        return None
    line, times = _split_repeat(line)
    enclosed = re.fullmatch(r"\[[^\[\]]*\]:?|[^:\[\]]*:", line)
    line = line.strip(" \t[]()<>*-=_:.")
    line, inner = _split_repeat(line)
    match = _HEADING.fullmatch(line)
    if not match:
        return None
    before, after = match["before"].lower(), match["after"].strip(" :.])")
    aside = re.fullmatch(rf"\([^()]*|-\s?\w[^-]*|/?\s*(?:{_SECTION}|again)", after, re.IGNORECASE)
    if after and not (marked or enclosed or aside):
        return None
    if "the" in before.split() and not (marked or enclosed or "repeat" in before):
        return None
    section = re.sub("[- ]", "", match["section"].lower()).replace("refrain", "chorus")
    count = (match["number"] or "").lower() or next(iter(before.split()), "")
    count = _ORDINALS.get(count, count if match["number"] else re.sub(r"\D", "", count))
    name = "instrumental" if "instrumental" in before else f"{section} {count}".strip()
    again = re.search(r"repeat|back to|go to", before) or re.fullmatch(
        r"\W*(?:repeat|again)", after
    )
    return SheetRow(
        Kind.RECALL if again else Kind.HEADING, number, name=name, times=max(times, inner)
    )


def _split_repeat(line: str) -> tuple[str, int]:
    """Takes a closing `x2`, `(3x)` or `(twice)` off a line. Returns the rest and the count."""
    ending = line.rstrip("-)]}*:. \t")[-1:]  # Most lines end in a way that no mark does.
    possible = not ending.isalpha() or ending in "xX" or (ending in "setSET" and line[-1] != ending)
    match = possible and _REPEAT.search(line, max(0, len(line) - 60))
    if not match:
        return line, 1
    rest = line[: match.start()].rstrip(" \t-")
    if rest.count("[") > rest.count("]"):
        rest += "]"
    return f"{rest}:" if rest and line.endswith(":") else rest, _count(match)


def _count(match: re.Match[str]) -> int:
    return max(1, int(next(filter(None, match.groups()), 2)))
