"""Reads a table of labelled clips. docs/tables.md lists the columns."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music import chords, keys
from jaxmer.music.songs import CLASSES, LabelledClip, Segment
from jaxmer.readers import tables
from jaxmer.readers.sheets import chord_lines

COLUMNS: tables.Columns = {
    "text": ("text", "lyrics", "lyric", "lyric_line", "lyrics_line", "words", "line"),
    "chords": ("chords", "chord", "chord_line"),
    "label": ("label", "polarity", "sentiment", "emotion", "class", "mood"),
    "id": ("id", "clip_id"),
    "song": ("song", "title", "song_title", "song_id", "track", "track_id", "song_name"),
    "artist": (
        *("artist", "artists", "artist_name", "artist_names", "track_artist"),
        *("song_artist", "singer", "singers", "performer", "performers", "band", "album_artist"),
    ),
    "key": ("key",),
    "fold": ("fold",),
    "split": ("split",),
    "annotator_1": ("annotator_1", "rater_1"),
    "annotator_2": ("annotator_2", "rater_2"),
}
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


def read_labels(path: Path, classes: Sequence[str], *, column: str = "") -> list[LabelledClip]:
    """Reads clips whose labels are among `classes`, or empty. `column` names the label column."""
    columns = {**COLUMNS, "label": (column,)} if column else COLUMNS
    records = tables.read_table(path, columns, required=("text", "chords", "label"))
    labelled = [(number, cells) for number, cells in records if read_label(cells["label"])]
    if not labelled:
        raise FileError(path, "no labelled rows")
    for name in ("fold", "split"):
        gaps = [number for number, cells in labelled if not cells[name]]
        if 0 < len(gaps) < len(labelled):
            raise FileError(path, f"no {name}", "other rows have one", line=gaps[0])
    names = {short: name for short, name in POLARITIES.items() if name in classes}
    if not any(plain(cells["label"]) == "-1" for _, cells in labelled):
        # 0 and 1 alone could mean anything.
        names = {short: name for short, name in names.items() if short.isalpha()}
    names |= {plain(name): name for name in classes} | {"": ""}
    return [_read_clip(path, number, cells, names, classes) for number, cells in records]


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


def _read_clip(
    path: Path, number: int, cells: dict[str, str], names: dict[str, str], classes: Sequence[str]
) -> LabelledClip:
    def label(column: str) -> str:
        if read_label(cells[column]) not in names:
            detail = f"{cells[column]!r} is not one of {', '.join(classes)}"
            raise FileError(
                path, "unknown label", f"{detail} (see --config.data.classes)", line=number
            )
        return names[read_label(cells[column])]

    symbols: tuple[str, ...] | None = ()
    if any(letter.isalnum() for letter in cells["chords"]):
        row = re.sub(r"(?<=.)[\"']|\n", " ", cells["chords"])
        symbols = chord_lines.read_chord_row(f"[{row}]")
    if symbols is None:
        raise FileError(path, "unreadable chords", repr(cells["chords"]), line=number)
    key = keys.parse_key(cells["key"])
    if cells["key"] and not key:
        raise FileError(
            path, "unreadable key", f"{cells['key']!r}; write it as G, F#m or Bb major", line=number
        )
    cast = chords.cast_all(symbols, german=chords.is_german(set(symbols)))
    ratings = (label("annotator_1"), label("annotator_2"))
    return LabelledClip(
        id=" ".join(cells["id"].split()) or str(number),
        line=Segment(" ".join(cells["text"].split()), chords=symbols, cast=cast),
        label=label("label"),
        song=cells["song"],
        artist=cells["artist"],
        key=key,
        fold=plain(cells["fold"]),
        split=read_split(cells["split"], path, number),
        ratings=ratings if all(ratings) else (),
    )
