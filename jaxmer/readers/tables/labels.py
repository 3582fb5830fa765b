"""Reads the cells that hold a label or a split, as spreadsheets write them."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.songs import CLASSES
from jaxmer.readers import tables

POLARITIES = {
    **dict.fromkeys(("-1", "neg"), "negative"),
    **dict.fromkeys(("0", "neu", "neither"), "neutral"),
    **dict.fromkeys(("1", "+1", "pos"), "positive"),
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NO_LABEL = {mark.casefold() for mark in tables.NO_VALUE} | {"n.a.", "nil", "nat", "undefined"}


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The labels to read from a table.

    Attributes:
        target: One of `TARGETS`.
        column: The heading of the label column, if it is not a usual one.
        names: The labels that the user named, if any.
    """

    target: str = CLASSES
    column: str = ""
    names: tuple[str, ...] = ()


def read_split(cell: str, path: Path, number: int) -> str:
    if cell and cell.lower() not in SPLITS:
        raise FileError(
            path, "unknown split", f"{cell!r} is not train, validation or test", line=number
        )
    return SPLITS.get(cell.lower(), "")


def split_among(folders: Iterable[str]) -> str:
    """The split that the first folder such as `Test` or `dev` names, if any does."""
    return next((SPLITS[name] for name in map(str.casefold, folders) if name in SPLITS), "")


def plain(cell: str) -> str:
    """A name or whole number, without what spreadsheets add to it."""
    return re.sub(r"(?<=\d)[.,]0+$", "", cell.casefold().replace("−", "-"))


def read_label(cell: str) -> str:
    """The `plain` label, or nothing if the cell says that it has none: `NaN`, `n/a`, `?`."""
    label = plain(" ".join(cell.split()))
    return "" if label in _NO_LABEL or re.fullmatch(r"\?+|[.–—]|--+|\[\]", label) else label
