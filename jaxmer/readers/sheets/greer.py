"""Reads the files that Greer et al. released with their paper."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from jaxmer.music import chords, keys
from jaxmer.music.chords import Chord
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import files, tables
from jaxmer.readers.tables import clips, labels

GENRES = ("pop", "rock", "country", "hip_hop", "latin")
NUMERALS_FILE = "rns_uku_english_only_songmarkers_empty_lines_removed.txt"

_DEGREES = {"I": 0, "II": 2, "III": 4, "IV": 5, "V": 7, "VI": 9, "VII": 11}
_MARKER = "| | S O N G M A R K E R | |"
# Their tokeniser cut words apart: "do n't", "won ’ t", "gon na", "can not".
_CUTS = re.compile(
    r" (?=n't\b|'(?:s|m|re|ll|ve|d)\b)|(?<=\bgon) (?=na\b)|(?<=\bwan) (?=na\b)"
    r"|(?<=\bgot) (?=ta\b)|(?<=\b[lg][ei]m) (?=me\b)"
)


def read_songs(folder: Path) -> Iterator[Song]:
    """The authors' parallel lines of chords and lyrics. A song recurs in each of its genres."""
    for genre in GENRES:
        lyrics, rows, sheets = (
            files.read_text(folder / "data" / f"{name}_{genre}.txt")
            for name in ("lyrics_separated", "chords_separated", "chords_and_lyrics")
        )
        names = iter(re.findall(r"\|\|SONG_ENDING_MARKER\|\| (.*?) - (.*)", sheets))
        lines: list[Segment] = []
        for text, row in zip(lyrics.split("\n"), rows.split("\n"), strict=True):
            if row.strip().lower() == "song over":
                artist, title = next(names)
                yield Song(
                    "",
                    tuple(lines),
                    title.strip(),
                    artist,
                    path=f"data/lyrics_separated_{genre}.txt",
                )
                lines = []
            else:
                lines.append(_line(text, row))


def read_clips(folder: Path) -> Iterator[Song]:
    """The 1,000 rated clips, of which 929 have a final label.

    A clip's line number leads into the Roman numerals of the whole corpus. They give its song and
    artist, and its key: the paper's method, run on that song's chords at the clip's pitch.
    """
    places = _places(folder)
    (_, header), *rows = tables.read_workbook(folder / "Grand_Annotations.xlsx")[0]
    for number, cells in rows:
        index, text, row, _, first_rating = cells[:5]  # The first annotator's column has no name.
        final, second_rating = (cells[header.index(name)] for name in ("Total Anns", "Annotator_2"))
        song, place = places[int(index)]
        line = _line(text, row)
        pitch = line.cast[0].root - song.lines[place].cast[0].root
        rated = (labels.POLARITIES[first_rating], labels.POLARITIES[second_rating])
        yield Song(
            str(number),
            (dataclasses.replace(line, label=labels.POLARITIES.get(final, "")),),
            song.title,
            song.artist,
            declared_key=keys.Key((keys.signature(song.progression).tonic + pitch) % 12, "maj"),
            columns=dict(zip(clips.ANNOTATORS, rated, strict=True)),
        )


def read_contexts(folder: Path) -> dict[str, keys.Progression]:
    """By a clip's id, the chords of its whole song, in C."""
    places = _places(folder)
    _, *rows = tables.read_workbook(folder / "Grand_Annotations.xlsx")[0]
    return {str(number): places[int(cells[0])][0].progression for number, cells in rows}


def _line(text: str, row: str) -> Segment:
    text = re.sub(r"(?<=\w) [’‘] (?=(?:t|s|m|re|ll|ve|d)\b)", "'", text)
    text = re.sub(r"(?<!\w)(?:x ?\d|\dx)(?!\w)", "", _CUTS.sub("", text))
    symbols = tuple(row.split())
    return Segment(" ".join(text.split()), chords=symbols, cast=chords.cast_all(symbols))


def _places(folder: Path) -> list[tuple[Song, int]]:
    """For each line of the numerals file, its song and its place there. A marker takes the next."""
    places: list[tuple[Song, int]] = []
    lines: list[Segment] = []
    markers = 0
    for row in files.read_text(folder / NUMERALS_FILE).splitlines():
        if _MARKER not in row:
            lines.append(Segment(cast=tuple(map(read_numeral, row.split()))))
            continue
        if lines:
            artist, _, title = row.partition(_MARKER)[2][1::2].strip().partition(" - ")
            song = Song("", tuple(lines), title, artist)
            places += [(song, 0)] * markers + [(song, place) for place in range(len(lines))]
            lines, markers = [], 0
        markers += 1
    return places


def read_numeral(numeral: str) -> Chord:
    """The chord in C of `vi`, `III7` or `w10m`, which is minor on the tenth semitone."""
    match = re.fullmatch(r"(?:w(10|\d)|([IViv]+))(m|7|dim|)", numeral)
    assert match, numeral  # The file's checksum was verified.
    semitones, degree, suffix = match.groups("")
    minor = suffix == "m" or degree.islower()
    root = _DEGREES[degree.upper()] if degree else int(semitones)
    return Chord(root, "min" if minor else suffix or "maj")
