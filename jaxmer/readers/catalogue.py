"""Finds songs: files with one stem in one folder, the rows of a manifest, or a table of lyrics."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.music.lyrics import Lyrics
from jaxmer.readers import audio, files, labels, lyric_files, lyric_tables, memory, tables

TEXT_SUFFIXES = (
    *(".lrc", ".srt", ".vtt", ".txt", ".text", ""),
    *(".cho", ".chopro", ".chordpro", ".pro", ".crd", ".chord", ".chords", ".tab"),
)
_FILES = ("audio", "sheet", "lyrics")
_MANIFEST: tables.Columns = {
    "id": ("id", "song_id", "track_id", "song", "track", "name", "title"),
    "audio": ("audio", "audio_path", "audio_file", "path", "file", "filename"),
    "lyrics": ("lyrics", "lyrics_path", "lyrics_file", "lrc"),
    "sheet": ("sheet", "sheet_path", "sheet_file", "chord_sheet"),
    "text": ("text", "lyric_line", "lyrics_line", "line"),
    **{name: lyric_tables.COLUMNS[name] for name in ("start", "label", "artist", "split")},
}
_ROWS = {**lyric_tables.COLUMNS, "id": (*_MANIFEST["audio"], *lyric_tables.COLUMNS["id"])}


@dataclasses.dataclass(frozen=True)
class Entry:
    """One song's files. Whether a text is lyrics or a sheet is told later, by its content."""

    id: str
    files: tuple[Path, ...]
    lyrics: Lyrics | None = None  # From the table that is the first of `files`.
    label: str = ""
    artist: str = ""
    split: str = ""
    source: str = ""  # The file and line that list it, for messages.
    title: str = ""  # This, `artist` and `album` come before what the files say.
    album: str = ""
    text: str = ""  # Lyrics, plain or LRC. They come after a lyric file, and before the tags.
    song: memory.Song | None = None  # A song in memory, which has no `files`.
    warnings: tuple[str, ...] = ()

    @property
    def has_audio(self) -> bool:
        return self.song.audio is not None if self.song else any(map(audio.is_audio, self.files))


def find(
    paths: Sequence[Path | memory.Song], *, ignore: Path | None = None, quiet: bool = False
) -> Iterator[Entry | FileError]:
    """The songs in memory, in named files and under named folders, but not under `ignore`."""
    numbered = enumerate(paths, 1)
    for in_memory, run in itertools.groupby(numbered, lambda x: isinstance(x[1], memory.Song)):
        if not in_memory:
            yield from _find([path for _, path in run], ignore)
            continue
        for number, song in run:
            name, title, artist = song.title or f"song {number}", song.title, song.artist
            yield Entry(name, (), artist=artist or "", source=name, title=title or "", song=song)


def _find(paths: Sequence[Path], ignore: Path | None) -> Iterator[Entry | FileError]:
    paths = list({path.absolute(): path for path in paths}.values())
    named = [path for path in paths if not path.is_dir()]
    yield from _songs(named, named=True)
    for root in filter(Path.is_dir, paths):
        passed: collections.Counter[str] = collections.Counter()
        empty = True
        inside = ignore.resolve() if ignore and root.resolve() in ignore.resolve().parents else None
        for folder, listed in itertools.groupby(files.walk(root), lambda file: file.parent):
            if inside and folder.resolve().is_relative_to(inside):
                continue
            known = []
            for file in listed:
                if _is_known(file) or files.is_table(file):
                    known.append(file)
                else:
                    passed[file.suffix.lower()] += 1
            for entry in _songs(known, named=False):
                empty = False
                yield entry
        if passed:
            logger.info("%s: passed over the files that end in %s.", root, ", ".join(passed))
        if empty:
            yield FileError(
                root, "no songs", "expected audio, lyrics or sheets; name a table itself"
            )


def _is_known(file: Path) -> bool:
    return audio.is_audio(file) or file.suffix.lower() in TEXT_SUFFIXES


def _songs(listed: Sequence[Path], *, named: bool) -> Iterator[Entry | FileError]:
    """A table beside audio of its stem is that song's lyrics. Others are read only if `named`."""
    stems = collections.defaultdict(list)
    for file in listed:
        stems[file.parent.absolute(), lyric_files.plain_name(file.stem)].append(file)
    for group in stems.values():
        alone = [] if any(map(audio.is_audio, group)) else list(filter(files.is_table, group))
        if song := [file for file in group if file not in alone]:
            yield Entry(str(song[0].parent / song[0].stem), tuple(song), source=str(song[0]))
        for table in alone if named else ():
            try:
                yield from list(read_table(table))
            except FileError as error:
                yield error


def read_table(path: Path) -> Iterator[Entry | FileError]:
    """A manifest names files, relative to itself. Any other table has a row for each line."""
    records = _manifest_rows(path)
    if not records or any(cells["start"] for _, cells in records):
        needed = ("id", "start") if records else ("text",)
        for song in lyric_tables.read_lyric_table(
            path, required=needed, one_song=True, headings=_ROWS
        ):
            sound = path.parent / song.id.replace("\\", "/")
            given = (path, sound) if audio.is_audio(sound) and files.exists(sound) else (path,)
            yield Entry(song.id, given, song, "", song.artist, song.split, song.lines[0].source)
        return
    seen: dict[str, int] = {}
    for number, cells in records:
        names = [cells[kind].replace("\\", "/") for kind in _FILES if cells[kind]]
        name = cells["id"] or next(iter(names), "")
        if not names:
            yield FileError(path, "no files", "give audio, lyrics or a sheet", line=number)
        elif seen.setdefault(name, number) != number:
            detail = f"{name!r} is also on line {seen[name]}"
            yield FileError(path, "id occurs twice", detail, line=number)
        else:
            yield Entry(
                name,
                tuple(dict.fromkeys(path.parent / file for file in names)),
                label=labels.plain(cells["label"]),
                artist=cells["artist"],
                split=labels.read_split(cells["split"], path, number),
                source=f"{path}:{number}",
            )


def _manifest_rows(path: Path) -> list[tables.Record]:
    """Its rows, if the table is a manifest: a column named lyrics may also hold the words."""
    for required in [*(("id", kind) for kind in _FILES), *((kind,) for kind in _FILES)]:
        try:
            records = tables.read_table(path, _MANIFEST, required)
        except FileError as error:
            if error.reason != "missing column":
                raise
            continue
        if not records:
            raise FileError(path, "no rows below the header")
        words = [cells["lyrics"] for _, cells in records if cells["lyrics"]]
        suffixes = (*filter(None, TEXT_SUFFIXES), *files.TABLE_SUFFIXES)
        named = sum(w.lower().endswith(suffixes) or files.exists(path.parent / w) for w in words)
        holds_text = 2 * named < len(words) or any(cells["text"] for _, cells in records)
        return [] if holds_text else records
    return []
