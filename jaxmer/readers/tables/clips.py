"""Reads the joint job's table of labelled clips. docs/joint.md lists the columns.

A clip is a `Song` of one line, with words, chords and a label. The label is empty if its annotators
reached none. Its `columns` hold any given fold, and the labels of `ANNOTATORS`.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music import chords, keys
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import tables
from jaxmer.readers.sheets import chord_lines
from jaxmer.readers.tables import label_tables, labels

ANNOTATORS = ("annotator_1", "annotator_2")
COLUMNS: tables.Columns = {
    "text": label_tables.COLUMNS["text"],
    "chords": ("chords", "chord", "chord_line"),
    "label": ("label", "polarity", "sentiment", "emotion", "class", "mood"),
    "id": ("id", "clip_id"),
    "song": ("song", "title", "song_title", "song_id", "track", "track_id", "song_name"),
    "artist": label_tables.COLUMNS["artist"],
    "key": ("key",),
    "fold": ("fold",),
    "split": ("split",),
    "annotator_1": ("annotator_1", "rater_1"),
    "annotator_2": ("annotator_2", "rater_2"),
}


def read(path: Path, classes: Sequence[str], *, column: str = "") -> list[Song]:
    """Reads clips whose labels are among `classes`, or empty. `column` names the label column."""
    columns = {**COLUMNS, "label": (column,)} if column else COLUMNS
    records = tables.read_table(path, columns, required=("text", "chords", "label"))
    labelled = [(number, cells) for number, cells in records if labels.read_label(cells["label"])]
    if not labelled:
        raise FileError(path, "no labelled rows")
    for name in ("fold", "split"):
        gaps = [number for number, cells in labelled if not cells[name]]
        if 0 < len(gaps) < len(labelled):
            raise FileError(path, f"no {name}", "other rows have one", line=gaps[0])
    names = {short: name for short, name in labels.POLARITIES.items() if name in classes}
    if not any(labels.plain(cells["label"]) == "-1" for _, cells in labelled):
        # 0 and 1 alone could mean anything.
        names = {short: name for short, name in names.items() if short.isalpha()}
    names |= {labels.plain(name): name for name in classes} | {"": ""}
    return [_read_clip(path, number, cells, names, classes) for number, cells in records]


def _read_clip(
    path: Path, number: int, cells: dict[str, str], names: dict[str, str], classes: Sequence[str]
) -> Song:
    def label(column: str) -> str:
        if labels.read_label(cells[column]) not in names:
            detail = f"{cells[column]!r} is not one of {', '.join(classes)}"
            raise FileError(
                path, "unknown label", f"{detail} (see --config.data.classes)", line=number
            )
        return names[labels.read_label(cells[column])]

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
    line = Segment(" ".join(cells["text"].split()), label=label("label"), chords=symbols, cast=cast)
    return Song(
        " ".join(cells["id"].split()) or str(number),
        (line,),
        cells["song"],
        cells["artist"],
        split=labels.read_split(cells["split"], path, number),
        declared_key=key,
        columns={"fold": labels.plain(cells["fold"]), **{name: label(name) for name in ANNOTATORS}},
    )


def annotations(clip: Song) -> tuple[str, ...]:
    """The labels of a clip's two annotators, or none unless both gave one."""
    given = tuple(clip.columns.get(name, "") for name in ANNOTATORS)
    return given if all(given) else ()
