"""Performs the rows of one song: chords meet their words, and repeats are written out."""

import dataclasses
import itertools
from collections.abc import Iterator

from jaxmer.errors import FileError
from jaxmer.readers.sheets.lexer import Kind, SheetRow

MAX_TIMES = 32
MAX_REPEATED_LINES = 5_000

_MUSIC = (Kind.CHORDS, Kind.LYRIC, Kind.COMPLETE)
_HEADINGS = (Kind.HEADING, Kind.OPEN, Kind.RECALL, Kind.REPLAY)


def perform(rows: list[SheetRow], path: str) -> tuple[list[SheetRow], list[str]]:
    """Returns a row for each performed line, in order, and warnings."""
    for row in rows:
        if row.times > MAX_TIMES:
            detail = f"x{row.times}, and the limit is x{MAX_TIMES}"
            raise FileError(path, "repeat count too large", detail, line=row.number)
    performance = _Performance(path, room=len(rows) + MAX_REPEATED_LINES)
    performance.play(list(_pair(_single_spaced(rows))))
    return performance.lines, performance.warnings


def _single_spaced(rows: list[SheetRow]) -> list[SheetRow]:
    """Drops surplus blank rows, and those that a double-spaced sheet has after every line."""
    runs = [
        (kind, list(run)) for kind, run in itertools.groupby(rows, lambda r: r.kind is Kind.BLANK)
    ]
    touching = sum(len(run) - 1 for blank, run in runs if not blank)
    gaps = [len(run) for blank, run in runs[1:-1] if blank]
    spacing = min(gaps) if len(gaps) > 2 and not touching else 0
    return [row for blank, run in runs for row in (run[spacing : spacing + 1] if blank else run)]


def _pair(rows: list[SheetRow]) -> Iterator[SheetRow]:
    """Joins each lyric to the chords above it; across a blank row, if that is the sheet's habit."""
    shape = "".join(
        {Kind.CHORDS: "c", Kind.LYRIC: "w", Kind.BLANK: " "}.get(r.kind, "-") for r in rows
    )
    gapped = shape.count("c w") > shape.count("cw") + sum(
        r.kind is Kind.COMPLETE and bool(r.text) for r in rows
    )
    index = 0
    while index < len(rows):
        row = rows[index]
        for pattern in ("cw", "c w") if gapped else ("cw",):
            if shape.startswith(pattern, index):
                index += len(pattern) - 1
                lyric = rows[index]
                times = max(row.times, lyric.times)
                row = lyric._replace(kind=Kind.COMPLETE, chords=row.chords, times=times)
                break
        yield row
        index += 1


@dataclasses.dataclass
class _Performance:
    path: str
    room: int
    lines: list[SheetRow] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    sections: dict[str, list[SheetRow]] = dataclasses.field(default_factory=dict)
    spaced_headings: bool = False  # Whether a section was seen to start after a blank row.
    verses_named: bool = False

    def play(self, rows: list[SheetRow]) -> None:
        starts = [index for index, row in enumerate(rows) if row.kind in _HEADINGS]
        self.verses_named = any(rows[index].name.startswith("verse") for index in starts)
        self._add_lines(rows[: starts[0]] if starts else rows)
        carried = 1
        for start, end in itertools.pairwise([*starts, len(rows)]):
            heading, body = rows[start], rows[start + 1 : end]
            times = max(heading.times, carried)
            carried = 1
            if body and body[0].kind is Kind.REPEAT:
                times, body = max(times, body[0].times), body[1:]
            following = rows[end] if end < len(rows) and not body else None
            if (
                following
                and following.kind is Kind.OPEN
                and heading.name.startswith(following.name)
            ):
                carried = times  # `{c: Chorus}` above `{soc}`: one heading, said twice.
            else:
                self._play_section(heading._replace(times=times), body)

    def _play_section(self, heading: SheetRow, body: list[SheetRow]) -> None:
        known = self._find(heading.name)
        music = [row for row in body if row.kind in _MUSIC]
        spaced = bool(body) and body[0].kind is Kind.BLANK
        written_out = bool(known and music) and _words(music[0]) == _words(known[0])
        if heading.kind is Kind.OPEN:
            recall = not music[:1] or body[0].kind is Kind.CLOSE
        elif heading.kind is Kind.REPLAY:
            recall = True
        elif heading.kind is Kind.RECALL:
            recall = spaced or not written_out
        else:
            recall = not music or (
                spaced and bool(known) and not (self.spaced_headings or written_out)
            )
        if recall:
            if not known and (heading.kind is Kind.RECALL or heading.name.startswith("chorus")):
                self.warnings.append(f"line {heading.number}: no earlier {heading.name} to repeat")
            self._add(known, heading)
            self._add_lines(body)
            return
        self.spaced_headings |= spaced
        end = self._section_end(heading, body)
        start = len(self.lines)
        self._add_lines(body[:end])
        section = self.sections[heading.name] = self.lines[start:]
        if heading.name.startswith("chorus"):
            self.sections["latest chorus"] = section
        self._add(section, heading, times=heading.times - 1)
        self._add_lines(body[end:])

    def _find(self, name: str) -> list[SheetRow]:
        fallback = "latest chorus" if name.startswith("chorus") else name.removesuffix(" 1")
        return self.sections.get(name) or self.sections.get(fallback, [])

    def _section_end(self, heading: SheetRow, body: list[SheetRow]) -> int:
        """Where a section ends: at its closing directive, the next heading, or a blank row.

        A blank row ends it only where verses go unnamed, and not in sheets that put a blank row
        after every line.
        """
        kinds = [row.kind for row in body]
        if Kind.CLOSE in kinds:
            return kinds.index(Kind.CLOSE)
        if self.verses_named and heading.kind is not Kind.OPEN:
            return len(body)
        end = 0
        for blank, run in itertools.groupby(kinds, lambda kind: kind is Kind.BLANK):
            size = len(list(run))
            if not blank and size > 1:
                return end if Kind.COMPLETE in kinds[:end] else end + size
            end += size
        return end

    def _add_lines(self, rows: list[SheetRow]) -> None:
        """Plays rows in turn. A repeat mark on its own line repeats the paragraph above it."""
        start, previous = len(self.lines), Kind.BLANK
        for row in rows:
            if row.kind in _MUSIC:
                if previous in (Kind.BLANK, Kind.REPEAT):
                    start = len(self.lines)
                self._add([row], row)
            elif row.kind is Kind.REPEAT and row.times > 1:
                self._add(self.lines[start:], row, times=row.times - 1)
            previous = row.kind

    def _add(self, lines: list[SheetRow], cause: SheetRow, *, times: int | None = None) -> None:
        times = cause.times if times is None else times
        if len(self.lines) + len(lines) * times > self.room:
            detail = f"they may add at most {MAX_REPEATED_LINES:,} lines to a song"
            raise FileError(self.path, "too many repeats", detail, line=cause.number)
        self.lines += lines * times


def _words(row: SheetRow) -> list[str]:
    return "".join(c for c in row.text.lower() if c.isalnum() or c == " ").split()[:3] or list(
        row.chords
    )
