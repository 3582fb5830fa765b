"""A table of text cells, and its forms for a terminal, CSV and LaTeX."""

import csv
import dataclasses
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxmer.log import printable

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "²": "$^2$",
    "±": r"$\pm$",
    '"': r"\texttt{\char34}",
    "\N{REPLACEMENT CHARACTER}": "?",
    "`": r"\`{}",
}
_FORMULA = ("=", "+", "-", "@", "'")
_LINE_END = re.compile("\r\n|[\n\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
_NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?(?:e[+-]?\d+)?")


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1  # How many leading columns hold text. The rest hold figures.
    titles: Sequence[str] = ()  # If given, what LaTeX has for each row's last name.

    def without_empty_columns(self) -> "Table":
        """The same table, less the columns in which no row has anything."""
        filled = [any(column) for column in zip(*self.rows, strict=True)]
        header, *rows = (
            list(itertools.compress(row, filled or itertools.repeat(True)))
            for row in (self.header, *self.rows)
        )
        return Table(self.title, header, rows, sum(filled[: self.names]) if rows else self.names)

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = (
            "  ".join(
                cell.ljust(width) if index < self.names else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        )
        return "\n".join([self.title, *lines])

    def csv(self) -> str:
        out = io.StringIO()
        csv.writer(out, lineterminator="\n").writerows(
            map(inert, row) for row in (self.header, *self.rows)
        )
        return out.getvalue().removesuffix("\n")

    def latex(self) -> str:
        """A `tabular` that needs no package, with the rows' `titles` and no empty column."""
        titled = [list(row) for row in self.rows]
        for row, title in zip(titled, self.titles, strict=False):
            row[self.names - 1] = title
        table = dataclasses.replace(self, rows=titled).without_empty_columns()
        head = " & ".join(map(_latex, table.header)) + r" \\"
        rows = (
            " & ".join(
                _latex(cell, is_figure=at >= max(table.names, 1)) for at, cell in enumerate(row)
            )
            + r" \\"
            for row in table.rows
        )
        columns = "l" * table.names + "r" * (len(table.header) - table.names)
        top = [
            f"% {printable(self.title)}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            head,
            r"\hline",
        ]
        return "\n".join([*top, *rows, r"\hline", r"\end{tabular}"])


def _latex(cell: str, *, is_figure: bool = False) -> str:
    text = printable(unicodedata.normalize("NFC", " ".join(cell.split())))
    escaped = "".join(_LATEX.get(char, char) for char in text)
    if is_figure:
        return re.sub(r"-(?=\d)", "$-$", escaped)
    escaped = re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # Two of these are a ligature.
    return re.sub(r"^(?=[\[*])", "{}", escaped)  # Else the `\\` above takes it as its argument.


def inert(cell: str) -> str:
    """Keeps a spreadsheet from running a cell, or a line of one, by a leading apostrophe."""
    lines = _LINE_END.split(cell.replace("\0", ""))
    return "\n".join(
        f"'{line}" if line.lstrip().startswith(_FORMULA) and not _NUMBER.fullmatch(line) else line
        for line in lines
    )


def percent(share: float) -> str:
    return f"{100 * share:z.1f}"


def score(value: float, in_percent: bool, sign: str = "") -> str:
    """Times 100 with one decimal, or else as it is with three. `sign` may be "+"."""
    return f"{100 * value:{sign}z.1f}" if in_percent else f"{value:{sign}z.3f}"


def with_interval(
    result: Mapping[str, Any], score: str, write: Callable[[float], str] = percent
) -> str:
    return "{} [{}, {}]".format(*map(write, (result[score], *result[f"{score}_ci95"])))


def difference(test: Mapping[str, Any], times: float = 100) -> str:
    """With its interval. Only zero itself has no sign, however small a bound is."""
    values = (test["difference"], *test["ci95"])
    return "{} [{}, {}]".format(*(f"{times * v:+.1f}" if abs(v) > 1e-12 else "0.0" for v in values))


def p_value(p: float | None) -> str:
    """Three decimals. A value below 0.05 is never rounded up to it."""
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{min(p, 0.049) if p < 0.05 else p:.3f}"


def skipped(counts: Mapping[str, int]) -> Table:
    rows = [[reason[0].upper() + reason[1:], f"{count:,}"] for reason, count in counts.items()]
    return Table("Left out", ["Reason", "Count"], rows)
