"""Finds labelled audio: in a folder for each class, in a table, or in a public corpus.

A recording is returned as `Lyrics` whose `path` is the audio file. Its lines are the stretches to
learn from, each with its label, and with its words if there are any.
"""

import collections
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.readers import audio, files, label_tables, lyric_files, lyric_tables, synced, tables
from jaxmer.readers.spans import RatedSong, Span, Wanted

QUADRANTS = ("happy", "angry", "sad", "relaxed")
_COLUMNS = {
    **lyric_tables.COLUMNS,
    "id": ("path", "audio", "audio_path", "file", "filename", *lyric_tables.COLUMNS["id"]),
    "title": ("title", "song_title", "song", "song_id", "track_id"),
    "artist": (*lyric_tables.COLUMNS["artist"], "performer", "actor"),
}
_RAVDESS = {"03": "joy", "04": "sadness", "05": "anger", "06": "fear"}
_SYNCED = (".lrc", ".srt", ".vtt", ".txt")

Found = Iterator[Lyrics | FileError]


def read_own(path: Path, table: Path | None, *, column: str, seconds: float) -> Found:
    """`path` is a table, or a folder that `table`, or a table in it, or its subfolders label."""
    if audio.is_audio(path) and not path.is_dir():
        raise FileError(
            path, "no labels", "give a folder with a subfolder for each class, or a table"
        )
    if not path.is_dir():
        path, table = path.parent, path
    listed = list(files.walk(path))
    beside = {file.with_suffix(""): file for file in listed if file.suffix.lower() in _SYNCED}
    sounds = list(filter(audio.is_audio, listed))
    marked = _tables(table, [file for file in listed if file.parent == path], column)
    songs = _from_tables(marked, path, sounds) if marked else _from_folders(path, sounds)
    for song in songs:
        try:
            if isinstance(song, Lyrics):
                song = _segmented(song, beside.get(Path(song.path).with_suffix("")), seconds)
            yield song
        except FileError as error:
            yield error


def _tables(table: Path | None, others: list[Path], column: str) -> list[Lyrics]:
    """The rows of the named table; or with none, of those in the folder that hold labels."""
    marked = []
    for file in [table] if table else filter(files.is_table, others):
        try:
            marked += [
                lyric_tables.lyrics_of(song, file)
                for song in label_tables.read_songs(
                    file, ("id",), Wanted(column=column), columns=_COLUMNS, split_by_name=not table
                )
            ]
        except FileError as error:
            if table or error.reason not in ("missing column", "empty file"):
                raise
    return marked


def _from_folders(root: Path, sounds: list[Path]) -> Found:
    for file in sounds:
        yield lyric_files.label_by_folder(Lyrics(file.stem, (Passage(""),), path=str(file)), root)


def _from_tables(marked: list[Lyrics], root: Path, sounds: list[Path]) -> Found:
    """A row names its file by a path, or by its name if no other has it; the suffix is optional."""
    named = collections.defaultdict(set)
    for file in sounds:
        place = file.relative_to(root)
        for name in (place.as_posix(), place.with_suffix("").as_posix(), file.name, file.stem):
            named[lyric_files.plain_name(name)].add(file)
    for song in marked:
        exact = root / song.id.replace("\\", "/")
        found = (
            {exact} if files.exists(exact) else named.get(lyric_files.plain_name(song.id), set())
        )
        if len(found) == 1:
            yield dataclasses.replace(song, path=str(min(found)))
        else:
            reason = "several audio files have this name" if found else "no audio for this label"
            yield FileError(song.lines[0].source, reason, repr(song.id))


def _segmented(song: Lyrics, lyrics: Path | None, seconds: float) -> Lyrics:
    """Timed words are joined into the segments that the text models see."""
    if not any(line.text for line in song.lines):
        if not (lyrics and synced.is_synced(text := files.read_text(lyrics))):
            return song
        sung = synced.parse_synced(text, lyrics)
        # The last line's end is often a guess, so the recording's own length bounds it.
        last = audio.open_sound(Path(song.path)).seconds
        lines = tuple(
            dataclasses.replace(line, end=min(line.end or 0, last))
            if (line.start or 0) < last
            else line
            for line in lyric_tables.label_lines(
                sung.lines, RatedSong(song.id, tuple(map(Span.of, song.lines)))
            )
        )
        song = dataclasses.replace(song, lines=lines, artist=song.artist or sung.artist)
    labelled = dataclasses.replace(song, lines=tuple(line for line in song.lines if line.label))
    if not labelled.lines:
        return song
    return dataclasses.replace(song, lines=tuple(labelled.segments(seconds)))


def artist_in(name: str) -> str:
    """From a file name such as `Artist - Title` or `03 - Artist - Title`."""
    parts = re.split(r"[ _][-–][ _]", re.sub(r"^\d+[ ._-]+", "", name))
    return parts[0] if len(parts) > 1 else ""


def panda4q(root: Path) -> Found:
    listed = list(files.walk(root))
    table = next(
        (f for f in listed if f.name.endswith("metadata.csv")),
        root / "panda_dataset_taffc_metadata.csv",
    )
    columns = {name: (name,) for name in ("song", "artist", "quadrant")}
    rows = {cells["song"]: cells for _, cells in tables.read_table(table, columns, list(columns))}
    for file in filter(audio.is_audio, listed):
        if cells := rows.get(file.stem):
            line = Passage("", label=QUADRANTS[int(cells["quadrant"][1]) - 1], source=str(file))
            yield Lyrics(file.stem, (line,), artist=cells["artist"], path=str(file))


def ravdess_song(root: Path) -> Found:
    """The sung files with one of the paper's four labels."""
    for file in filter(audio.is_audio, files.walk(root)):
        fields = file.stem.split("-")
        if len(fields) == 7 and fields[:2] == ["03", "02"] and fields[2] in _RAVDESS:
            line = Passage("", label=_RAVDESS[fields[2]], source=str(file))
            yield Lyrics(file.stem, (line,), artist=f"singer {fields[6]}", path=str(file))


CORPORA = {reader.__name__: reader for reader in (panda4q, ravdess_song)}
