"""Writes aligned lyrics as enhanced LRC, or as a ChordPro sheet. docs/align.md shows both."""

import bisect
import collections
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from jaxmer.datasets import songs as song_loader
from jaxmer.datasets import tokens
from jaxmer.features.alignment import Alignment, Line
from jaxmer.music.chords import TimedChord
from jaxmer.music.songs import LEAST_GAP, Segment, Song
from jaxmer.readers import sheets
from jaxmer.readers.sheets import chord_lines
from jaxmer.readers.sheets.lexer import Kind, SheetRow, read_rows

# Neither format has an escape that its readers agree on, so these signs become full-width ones.
_ENTITY_OR_TAG = r"&(?=#?\w+;)|<(?=[/!a-zA-Z]|\d+:)"
_LRC_SYNTAX = re.compile(rf"[\[\]]|{_ENTITY_OR_TAG}")
_CHORDPRO_SYNTAX = re.compile(rf"[\[\]{{}}\\]|^#|{_ENTITY_OR_TAG}")
_STANZA_GAP = 4.0  # Seconds between two lines.
_CHORDS_A_ROW = 8


def _escaped(text: str, syntax: re.Pattern[str]) -> str:
    return syntax.sub(lambda sign: chr(ord(sign[0]) + 0xFEE0), " ".join(text.split()))


def _stamp(seconds: float | None) -> str:
    minutes, hundredths = divmod(round(100 * (seconds or 0)), 6_000)
    return f"{minutes:02}:{hundredths / 100:05.2f}"


def lrc(song: Song, alignment: Alignment) -> str:
    """A row for each time that a line is sung, with the start of each word and the line's end."""
    tags = {"ti": song.title, "ar": song.artist, "al": song.album, "length": _stamp(song.seconds)}
    rows = [f"[{tag}:{_escaped(text, _LRC_SYNTAX)}]" for tag, text in tags.items() if text]
    for _, line in alignment.sung():
        words = (f"<{_stamp(word.start)}>{_escaped(word.text, _LRC_SYNTAX)}" for word in line.words)
        rows.append(f"[{_stamp(line.start)}]{' '.join(words)}<{_stamp(line.end)}>")
    return "\n".join([*rows, ""])


def chordpro(song: Song, alignment: Alignment) -> str:
    """The sung lines in order, with the chords that were recognised under and between them."""
    names = {"title": song.title, "artist": song.artist}
    rows = [f"{{{name}: {_escaped(x, _CHORDPRO_SYNTAX)}}}" for name, x in names.items() if x]
    rows += ["{comment: These chords were recognised in the recording, and some may be wrong}"]
    rows += [sheets.RECOGNISED, ""]
    lines = [line for _, line in alignment.sung()]
    under = [song_loader.sounding(Segment("", x.start, x.end), song.recognised) for x in lines]
    shown, starts = {chord for chords in under for chord in chords}, [x.start or 0 for x in lines]
    between = collections.defaultdict(list)  # By the number of the line that follows.
    for chord in itertools.filterfalse(shown.__contains__, song.recognised):
        number = bisect.bisect(starts, (chord.start + chord.end) / 2)
        if 0 < number < len(lines) and starts[number] - (lines[number - 1].end or 0) < LEAST_GAP:
            bisect.insort(under[number - 1], chord)  # A passing chord needs no row of its own.
        else:
            between[number].append(chord)
    for number, line in enumerate(lines):
        rows += _instrumental(between[number])
        if number and (line.start or 0) - (lines[number - 1].end or 0) >= _STANZA_GAP:
            rows.append("")
        rows += [_times([line]), _with_chords(line, under[number])]
    rows += _instrumental(between[len(lines)])
    return re.sub(r"\n{3,}", "\n\n", "\n".join(rows)).rstrip() + "\n"


def _instrumental(chords: Sequence[TimedChord]) -> list[str]:
    symbols = [f"[{each.chord.symbol}]" for each in chords]
    starts = range(0, len(symbols), _CHORDS_A_ROW)
    return (
        ["", *(" ".join(symbols[at : at + _CHORDS_A_ROW]) for at in starts), ""] if starts else []
    )


def _with_chords(line: Line, chords: Sequence[TimedChord]) -> str:
    """Each chord stands before the word that starts nearest to it, or after the last word."""
    starts = [*(word.start or 0 for word in line.words), line.end or 0]
    marks = [""] * len(starts)
    for start, _, chord in chords:
        marks[min(range(len(starts)), key=lambda at: abs(starts[at] - start))] += (
            f"[{chord.symbol}]"
        )
    words = [*(_escaped(word.text, _CHORDPRO_SYNTAX) for word in line.words), ""]
    return " ".join(mark + word for mark, word in zip(marks, words, strict=True)).rstrip()


def _times(lines: Sequence[Line]) -> str:
    """ChordPro's programs pass over a directive whose name starts with `x_`."""
    return f"{{x_start: {' '.join(map(_stamp, sorted(line.start or 0 for line in lines)))}}}"


def timed_sheet(sheet: str, alignment: Alignment) -> str:
    """The text of a user's sheet as ChordPro, with its own chords, and a time above each line."""
    typed = [row for row in sheet.expandtabs().split("\n") if not row.startswith("{x_start:")]
    read, rows = list(read_rows(typed)), []
    sung = _by_row(alignment.lines, sheets.performed_rows(read))
    for number, text in _chordpro_rows(typed, {row.number: row for row in read}):
        rows += [_times(lines), text] if (lines := sung.get(number)) else [text]
    return "\n".join(rows).rstrip() + "\n"


def _by_row(lines: Sequence[Line], performed: Sequence[SheetRow]) -> dict[int, list[Line]]:
    """Each time that a row is sung, by its number.

    The nth line with some words belongs to the nth performed row that has them, or to the last.
    """
    places = collections.defaultdict(list)
    found: dict[int, list[Line]] = collections.defaultdict(list)
    for row in reversed(performed):
        places[tuple(tokens.words(row.text))].append(row.number)
    for line in lines:
        if (words := tuple(tokens.words(line.text))) and (own := places[words]):
            number = own.pop() if len(own) > 1 else own[0]
            found[number] += [] if line.start is None else [line, *line.repeats]
    return found


def inline(lines: Sequence[Segment]) -> str:
    """A sheet of lines whose chords have no known places: those of a line stand before it."""
    chords = ("".join(f"[{symbol}]" for symbol in line.chords) for line in lines)
    pairs = zip(chords, lines, strict=True)
    return "\n".join(marks + _escaped(line.text, _CHORDPRO_SYNTAX) for marks, line in pairs)


def _chordpro_rows(typed: Sequence[str], read: Mapping[int, SheetRow]) -> Iterator[tuple[int, str]]:
    """Each row's number and text. Chords above words go into them, and headings become comments."""
    above = ""
    for number, text in enumerate(typed, 1):
        row, below = read.get(number), read.get(number + 1)
        if not row or "{" in text:
            yield number, text
        elif row.kind in (Kind.HEADING, Kind.RECALL, Kind.FIELD):
            yield number, f"{{comment: {_escaped(text.strip(' []'), _CHORDPRO_SYNTAX)}}}"
        elif row.kind is Kind.CHORDS and "[" not in text:
            has_words = below and below.kind is Kind.LYRIC and "{" not in typed[number]
            if has_words and row.times == 1:
                above = text
            else:
                yield number, re.sub(r"\S+", _bracketed, text)
        else:
            for chord in reversed(list(re.finditer(r"\S+", above))):
                mark, column = _bracketed(chord), chord.start()
                mark = mark if mark != chord[0] else f"[*{_escaped(mark, _CHORDPRO_SYNTAX)}]"
                text = text[:column].ljust(column) + mark + text[column:]
            above = ""
            yield number, text


def _bracketed(token: re.Match[str]) -> str:
    return f"[{token[0]}]" if chord_lines.read_chord_row(f"[{token[0]}]") else token[0]
