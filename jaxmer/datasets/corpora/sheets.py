"""The corpora of chord sheets."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxmer.datasets.corpora.corpus import NO_TERMS, github, listed_files
from jaxmer.datasets.corpora.registry import register
from jaxmer.errors import FileError
from jaxmer.music import chords, keys
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import files, sheets
from jaxmer.readers.sheets import greer as greer_files

_GREER: dict[str, Any] = {
    **github("timothydgreer/chord_lyric_reps", "b4a36e08ba61903cb62b01944ea5ce7704aafb56"),
    **NO_TERMS,
    "citation": "T. Greer, K. Singla, B. Ma and S. Narayanan. Learning Shared Vector "
    "Representations of Lyrics and Chords in Music. ICASSP 2019.",
}


def _read_listed(name: str, folder: Path) -> Iterator[Song | FileError]:
    """Reads just the corpus's own files, so that a whole clone of its repository serves too."""
    for path in listed_files(name):
        yield from sheets.read_sheets(folder / path)


@register("sheets", **_GREER)
def greer(folder: Path) -> Iterator[Song]:
    """Parallel lines of chords and lyrics."""
    return greer_files.read_songs(folder)


@register("clips", **_GREER, folder="greer", classes=("negative", "neutral", "positive"))
def greer_clips(folder: Path) -> Iterator[Song]:
    """1,000 lines of chords and lyrics, rated by the authors' annotators."""
    return greer_files.read_clips(folder)


@register(
    "sheets",
    **github("TuesdayUkes/TUG", "3b6b3bf9b03a2423ccc8e101ac05e31cf5e5eab7"),
    **NO_TERMS,
    citation="The Tuesday Ukes song archive, github.com/TuesdayUkes/TUG.",
)
def tuesday_ukes(folder: Path) -> Iterator[Song | FileError]:
    """ChordPro sheets as a ukulele club typed them."""
    return _read_listed("tuesday_ukes", folder)


@register(
    "sheets",
    **github("elainewlin/MusicParsed", "16a693dc01fd004d3ad58532d66b53478cc77a79"),
    **NO_TERMS,
    citation="MusicParsed, github.com/elainewlin/MusicParsed.",
)
def musicparsed(folder: Path) -> Iterator[Song | FileError]:
    """Sheets with chords over lyrics."""
    for song in _read_listed("musicparsed", folder):
        if isinstance(song, Song):
            title, _, artist = Path(song.path).stem.rpartition(" - ")
            song = dataclasses.replace(song, title=title, artist=artist)
        yield song


@register(
    "sheets",
    **github("ChurchApps/WorshipCommonsContent", "15165bde2588a42448b3b6e7113dd69dce5ad672"),
    license="The hymns are in the public domain.",
    citation="WorshipCommons, github.com/ChurchApps/WorshipCommonsContent.",
)
def worshipcommons(folder: Path) -> Iterator[Song | FileError]:
    """Hymns in ChordPro, with keys."""
    return _read_listed("worshipcommons", folder)


@register(
    "sheets",
    **github("boomerr1/The-McGill-Billboard-Project", "2234489f96e3cc69d4c000572011c7a717ed1ac5"),
    license="CC0.",
    citation="J. A. Burgoyne, J. Wild and I. Fujinaga. An Expert Ground Truth Set for Audio Chord "
    "Recognition and Music Analysis. ISMIR 2011.",
)
def billboard(folder: Path) -> Iterator[Song]:
    """Experts' chord transcriptions of chart songs, with tonics and without lyrics."""
    return (_read_billboard(folder / path) for path in listed_files("billboard"))


def _read_billboard(path: Path) -> Song:
    """One phrase a line, with each bar's chords as transcribed.

    The corpus gives tonics but no modes. A song with one tonic is declared minor if more of the
    chords on that tonic are minor than not. A song that changes key declares none.
    """
    text = files.read_text(path)
    lines = []
    for bars, times in re.findall(r"\|(.*)\|(?: x(\d+))?", text):
        symbols = tuple(label for label in bars.split() if chords.cast(label))
        if symbols:
            lines += [Segment(chords=symbols, cast=chords.cast_all(symbols))] * int(times or 1)
    tonics = {chords.pitch_class(name) for name in re.findall(r"# tonic: *(\S+)", text)}
    key = None
    if len(tonics) == 1:
        (tonic,) = tonics
        minor = [c.quality == "min" for line in lines for c in line.cast if c.root == tonic]
        key = keys.Key(tonic, "min" if 2 * sum(minor) > len(minor) else "maj")
    title, artist = (
        re.findall(rf"# {name}: *(.*)", text)[0].strip() for name in ("title", "artist")
    )
    return Song("", tuple(lines), title, artist, path=str(path), declared_key=key)
