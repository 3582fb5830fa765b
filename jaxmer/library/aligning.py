"""`align`: times the lyrics of songs, and writes them into files that do not exist yet."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxmer import storage
from jaxmer.datasets import songs as song_loader
from jaxmer.datasets import synchronization
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features.alignment import Aligner, Alignment, Line
from jaxmer.music.songs import Song
from jaxmer.progress import progress
from jaxmer.readers import audio, discovery, files, sheets
from jaxmer.readers.audio import tags
from jaxmer.readers.lyrics import cleaning, synced
from jaxmer.reports import aligned_lyrics

Record = dict[str, Any]
"""One song's result, as `jaxmer align --json` prints it."""

_SUFFIXES = {"lrc": (".lrc", ".elrc"), "chordpro": files.SHEET_SUFFIXES}


def align(
    songs: Sequence[Path | Song],
    *,
    format: str | None = None,
    out: Path | None = None,
    beside: bool = False,
    aligner: str | None = None,
) -> Iterator[Record]:
    """Yields a record for each song. One that cannot be read or written has the status `error`.

    Args:
        songs: As `discovery.with_lyrics` takes them.
        format: "lrc" or "chordpro". With no file to go into, the result is the record's `text`.
        out: The folder to write into; or for one song, a file with a suffix of either format.
        beside: Whether, with no `out`, to write beside each recording that lacks such a file.
        aligner: The model's name or folder.

    Raises:
        JaxmerError: Before anything is written, if the model cannot be had.
    """
    if format not in (None, *_SUFFIXES):
        raise JaxmerError(f"--format must be {' or '.join(_SUFFIXES)}, not {format!r}")
    named = _format_of(out) if out else None
    entries = list(discovery.find(discovery.with_lyrics(songs)))
    targets: list[Path | None] = [None] * len(entries)
    if out and named:
        if entries[1:] or format not in (None, named):
            raise FileError(out, "names one file", "give one song in that format, or a folder")
        format, targets = named, [out] * len(entries)
    elif out or beside:
        format, entries = format or "lrc", [x for x in entries if not (out and _is_output(x, out))]
        targets = list(_targets(entries, songs, out, _SUFFIXES[format][0]))
    model = synchronization.load_aligner(aligner, now=False)
    with progress(total=len(entries), unit="song", disable=len(entries) < 2) as bar:
        for entry, target in zip(entries, targets, strict=True):
            try:
                record = _align_entry(entry, model, format, target, keep=beside and not out)
            except FileError as error:
                record = {"path": error.path, "status": "error", "error": str(error)}
            bar.update()
            with bar.external_write_mode():
                yield record


def _format_of(out: Path) -> str | None:
    """The format that the name of a file to write asks for, or None for a folder."""
    suffix = "" if out.is_dir() else out.suffix.lower()
    format = next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), None)
    if not format and suffix in (*files.SONG_SUFFIXES, *files.TABLE_SUFFIXES):
        raise FileError(out, "not a format that is written", "name an .lrc, a .cho or a folder")
    storage.require_local_folder(out.parent if format else out)
    return format


def _recording(entry: Song | FileError) -> Path | None:
    return next(filter(audio.is_audio, entry.own_files), None) if isinstance(entry, Song) else None


def _is_output(entry: Song | FileError, out: Path) -> bool:
    """Whether it is a file that an earlier run wrote into a folder that is now searched."""
    if isinstance(entry, FileError) or _recording(entry):
        return False
    return any(file.resolve().is_relative_to(out.resolve()) for file in entry.own_files)


def _targets(
    entries: Sequence[Song | FileError], songs: Sequence[Path | Song], out: Path | None, suffix: str
) -> Iterator[Path | None]:
    """Each song's file: beside its recording, or under `out`, less the folders that all share."""

    def parts(folder: Path) -> tuple[str, ...]:
        return Path(os.path.abspath(folder)).parts[1:]

    recordings = list(map(_recording, entries))
    folders = [song for song in songs if isinstance(song, Path) and song.is_dir()]
    folders += [recording.parent for recording in recordings if recording]
    shared = len(os.path.commonprefix(list(map(parts, folders))))  # noqa: RUF071  (Of names.)
    for entry, recording in zip(entries, recordings, strict=True):
        if isinstance(entry, FileError):
            yield None
        elif recording:
            folder = out.joinpath(*parts(recording.parent)[shared:]) if out else recording.parent
            yield folder / ((Path(entry.id).name if entry.span else recording.stem) + suffix)
        else:
            yield Path(out or "", storage.portable_name(entry.id) + suffix)


def _align_entry(
    entry: Song | FileError, aligner: Aligner, format: str | None, target: Path | None, keep: bool
) -> Record:
    """With `keep`, a recording that has timed lyrics already, or a sheet, is left alone."""
    if isinstance(entry, FileError):
        raise entry
    song = song_loader.load(entry, decode=False)[0]
    record: Record = {"path": str(song.recording or song.path)}
    has_result = song.has_chords if format == "chordpro" else song.is_timed and song.has_words
    if keep and has_result and song.recording:
        reason = "it has a sheet" if format == "chordpro" else "its lyrics have times"
        return record | {"status": "kept", "reason": reason, "lines": [], "warnings": []}
    if song.unread and not song.has_words:
        raise song.unread[0]
    if song.has_words and discovery.has_audio(entry):
        song = song_loader.load(_as_written(entry), recognise=format == "chordpro")[0]
        if song.unread and not song.waveform:
            raise song.unread[-1]
    found = synchronization.align(aligner, song)
    record |= {"status": found.status, "reason": found.reason or None}
    record["lines"] = [_as_json(line) for line in found.lines if line.text]
    record["warnings"] = list(song.warnings)
    if found.status != "ok" or not format:
        return record
    text = aligned_lyrics.lrc(song, found) if format == "lrc" else _chordpro(song, found)
    if not target:
        return record | {"text": text}
    _create(target, text.encode(errors="replace"))
    return record | {"file": str(target)}


def _as_written(entry: Song) -> Song:
    """Leaves out timed lyrics if there are others: those of an earlier run lack unsung lines."""
    texts = {file: _read(file) for file in entry.own_files if not audio.is_audio(file)}
    timed = [file for file, text in texts.items() if synced.is_synced(text)]
    if not any(text.strip() for file, text in texts.items() if file not in timed):
        return entry
    return dataclasses.replace(entry, files=tuple(x for x in entry.files if x not in timed))


def _read(file: Path) -> str:
    """Nothing if it cannot be read, which loading the song reports."""
    with contextlib.suppress(FileError), files.reading(file):
        return files.read_text(file)
    return ""


def _chordpro(song: Song, found: Alignment) -> str:
    if song.recognised or not song.chords:
        return aligned_lyrics.chordpro(song, found)
    texts = [_read(file) for file in song.own_files if not audio.is_audio(file)]
    texts += [text for text in (song.sheet, song.lyrics) if isinstance(text, str)]
    texts += tags.read_tags(song.recording).lyrics if song.recording else ()
    bare = (cleaning.without_markup(files.plain_text(text)) for text in texts)
    sheet = next(filter(sheets.is_sheet, bare), aligned_lyrics.inline(song.lines))
    return aligned_lyrics.timed_sheet(sheet, found)


def _as_json(line: Line) -> Record:
    words = [word._asdict() for word in line.words]
    return vars(line) | {"words": words, "repeats": list(map(_as_json, line.repeats))}


def _create(path: Path, data: bytes) -> None:
    """Makes a file, unless it is there with these bytes.

    The system itself refuses a name that is taken, be that in another case or by a link.
    """
    with files.reading(path):
        if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            raise FileError(path, "exists, and is not replaced", "move it, or give another --out")
        file = path.open("xb")
        try:
            with file:
                file.write(data)
        except BaseException:
            path.unlink()
            raise
