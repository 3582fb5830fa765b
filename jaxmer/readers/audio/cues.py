"""Cue sheets, which say where the tracks of an album's one recording start.

They are parsed, matched to the recordings of their folder, and used to cut an album's lyrics.
"""

import collections
import dataclasses
import itertools
import math
import os
import re
import stat
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from jaxmer.errors import FileError
from jaxmer.music.songs import Song
from jaxmer.readers import audio, files, folders
from jaxmer.readers.audio import tags

_COMMAND = re.compile(r"\s*(FILE|TRACK|INDEX|TITLE|PERFORMER)\s+(.*)", re.IGNORECASE)
_TRACK = re.compile(r"(\d{1,4})(?:\s+(\S+))?")
_INDEX = re.compile(r"(\d{1,2})\s+(\d{1,4}):([0-5]?\d)(?::(\d\d?)|(\.\d+))?")
_FILE_TYPE = re.compile(r"\s(?:WAVE?|MP3|AIFF|FLAC|APE|OGG|BINARY|MOTOROLA)$", re.IGNORECASE)
_FRAMES_A_SECOND = 75
_LARGE = 40_000_000  # Bytes. Of a smaller file's tags, only the start is searched for a sheet.
_SAMPLE = 8_192  # Bytes.
_TAGGED_AT_END = (".ape", ".wv", ".tta", ".tak", ".mpc")

_ROUNDING = 0.05  # Seconds. Lyrics and cue sheets round their times in different ways.


@dataclasses.dataclass
class CueTrack:
    """One track of a cue sheet. Its times are in seconds from the start of `file`."""

    number: int
    title: str = ""
    artist: str = ""
    album: str = ""
    file: str = ""  # As the sheet spells it.
    start: float = math.nan
    end: float | None = None  # None is the end of the file.
    is_audio: bool = True
    warnings: tuple[str, ...] = ()


def is_sheet(name: str | Path) -> bool:
    return str(name).lower().endswith(".cue")


def read(path: Path) -> list[CueTrack]:
    """A `.cue` file's tracks. Its times are ASCII, so an unknown encoding costs only names."""
    try:
        return parse(files.read_text(path), path)
    except FileError as error:
        if error.reason != "unsupported text encoding":
            raise
        rows = files.read_bytes(path).decode("ascii", "replace").split("\n")
        kept = (row for row in rows if not re.match(r"(?i)\s*(?:TITLE|PERFORMER).*[^\t\r -~]", row))
        return [
            dataclasses.replace(t, warnings=(str(error),)) for t in parse("\n".join(kept), path)
        ]


def parse(text: str, path: Path) -> list[CueTrack]:
    """A sheet's tracks. Each runs from its `INDEX 01` to the next, as a CD player plays it.

    Raises:
        FileError: If it has no tracks, or one of them has no time that can be read.
    """
    album, file, tracks = CueTrack(0), "", list[CueTrack]()
    for number, row in enumerate(files.plain_text(text).split("\n"), 1):
        if not (command := _COMMAND.match(row)):
            continue
        word, value = command[1].upper(), command[2].strip()
        current = tracks[-1] if tracks else album
        if word == "FILE":
            file = _unquoted(_FILE_TYPE.sub("", value))
        elif word == "TITLE":
            current.title = " ".join(_unquoted(value).split())
        elif word == "PERFORMER":
            current.artist = " ".join(_unquoted(value).split())
        elif word == "TRACK" and (track := _TRACK.match(value)):
            is_audio = not (track[2] or "").upper().startswith(("MODE", "CDI"))
            tracks.append(CueTrack(int(track[1]), "", album.artist, album.title, is_audio=is_audio))
        elif word == "INDEX" and (index := _INDEX.fullmatch(value)):
            # Index 0 starts the pregap, which may lie at the end of the file before.
            if int(index[1]) == 1 or math.isnan(current.start):
                fraction = int(index[4] or 0) / _FRAMES_A_SECOND + float(index[5] or 0)
                current.file, current.start = file, 60 * int(index[2]) + int(index[3]) + fraction
        else:
            raise FileError(path, "unreadable cue sheet", repr(row.strip()[:80]), line=number)
    if not tracks:
        raise FileError(path, "unreadable cue sheet", "it has no TRACK")
    return _ended(tracks, path)


def _unquoted(value: str) -> str:
    """Writers do not escape the quotes within a title, so only the outer pair goes."""
    value = value.strip()
    return value[1:].removesuffix('"') if value.startswith('"') else value


def _ended(tracks: Sequence[CueTrack], path: Path) -> list[CueTrack]:
    """The audio tracks, each with its end and with a number of its own."""
    repeats = len({track.number for track in tracks}) < len(tracks)
    for place, (track, after) in enumerate(itertools.zip_longest(tracks, tracks[1:]), 1):
        if not track.is_audio:
            continue
        if math.isnan(track.start):
            raise FileError(path, "unreadable cue sheet", f"track {track.number} has no INDEX")
        if after and after.file == track.file and after.start > track.start:
            track.end = after.start
        elif after and after.file == track.file and after.is_audio:
            detail = f"track {after.number} does not start after track {track.number}"
            raise FileError(path, "unreadable cue sheet", detail)
        track.number = place if repeats else track.number
    return [track for track in tracks if track.is_audio]


def is_split(tracks: Sequence[CueTrack]) -> bool:
    """Whether the tracks of one file are parts of it, and not one track that is all of it."""
    return bool(tracks) and tracks[0].end is not None


def embedded(path: Path) -> list[CueTrack]:
    """The tracks in a `CUESHEET` tag, or else in FLAC's own block, which has no names.

    This runs for each recording at each walk, so tags are parsed only where a sheet is likely.
    """
    try:
        if not stat.S_ISREG((status := os.stat(path)).st_mode):
            return []
        with open(path, "rb") as file:
            sample = file.read(_SAMPLE)
            comments, unnamed = _flac_blocks(file) if sample.startswith(b"fLaC") else (b"", [])
            if path.suffix.lower() in _TAGGED_AT_END:
                file.seek(max(0, status.st_size - _SAMPLE))
                sample = file.read()
    except (OSError, struct.error):
        return []  # Decoding it reports the cause.
    likely = b"cuesheet" in (comments or sample.replace(b"\0", b"")).lower()
    if likely or (status.st_size >= _LARGE and not comments):
        text = tags.read_tags(path).cue_sheet
        tracks = parse(text, path) if text.strip() else []
        # A file may keep the sheet of the many files that its album was ripped to.
        if is_split(tracks) and len({track.file for track in tracks}) == 1:
            return tracks
    return _ended(unnamed, path)


def _flac_blocks(file: BinaryIO) -> tuple[bytes, list[CueTrack]]:
    """A FLAC file's Vorbis comments, unparsed, and the tracks of its cue sheet (RFC 9639, 8.7)."""
    file.seek(4)
    blocks, last = {}, False
    while not last and (header := file.read(4)).strip(b"\0"):
        last, kind, size = header[0] > 127, header[0] & 127, int.from_bytes(header[1:])
        if kind in (0, 4, 5):
            blocks[kind] = file.read(size)
        else:
            file.seek(size, os.SEEK_CUR)
    rate, sheet = int.from_bytes(blocks.get(0, b"")[10:13]) >> 4, blocks.get(5, b"")
    tracks, at = [], 396
    for _ in range(sheet[395] - 1 if rate and len(sheet) > at else 0):  # The last is the lead-out.
        offset, number, flags, count = struct.unpack_from(">QB12xB13xB", sheet, at)
        points = [struct.unpack_from(">QB", sheet, at + 36 + 12 * n) for n in range(count)]
        start = offset + next((samples for samples, index in points if index == 1), 0)
        tracks.append(CueTrack(number, start=start / rate, is_audio=flags < 128))
        at += 36 + 12 * count
    return blocks.get(4, b""), tracks


class Albums:
    """What the cue sheets of one folder say of its recordings.

    Attributes:
        recordings: For each sheet's name, those of the recordings that it describes.
        errors: For each sheet that cannot be read, why.
    """

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self.recordings: dict[str, list[str]] = {}
        self.errors: dict[str, FileError] = {}
        self._tracks: dict[str, tuple[Path, list[CueTrack]]] = {}
        self._faults: dict[str, FileError] = {}
        if not (sheets := list(filter(is_sheet, names))):
            return
        self._sounds = [name for name in names if name.lower().endswith(files.AUDIO_SUFFIXES)]
        # A name stands for itself, or else for one in another case, or else with another suffix.
        self._named = {_stem(name): name for name in reversed(self._sounds)}
        self._named |= {folders.plain_name(name): name for name in names} | {
            name: name for name in names
        }
        self._alone = len(sheets) == 1 and len(self._sounds) == 1
        for name in sheets:
            self._add(folder / name)

    def _add(self, sheet: Path) -> None:
        own = self._recording(sheet.stem) or (self._sounds[0] if self._alone else None)
        by_file = collections.defaultdict(list)
        try:
            for track in read(sheet):
                by_file[track.file].append(track)
        except FileError as error:
            self.errors[sheet.name] = error
            if own:
                self._faults[_stem(own)], self.recordings[sheet.name] = error, [own]
            return
        found = {}
        for file, tracks in by_file.items():
            name = self._recording(re.split(r"[/\\]", file)[-1])
            if name := name or (own if len(by_file) == 1 else None):
                found[name] = tracks
        self.recordings[sheet.name] = list(found)
        # Where each file is one track, the sheet adds only names, which tagged files have already.
        whole = [name for name, tracks in found.items() if not is_split(tracks)]
        if whole and tags.read_tags(sheet.parent / whole[0]).title:
            found = {name: tracks for name, tracks in found.items() if is_split(tracks)}
        for name, tracks in found.items():
            if _stem(name) not in self._tracks or name == own:
                self._tracks[_stem(name)] = sheet, tracks

    def _recording(self, name: str) -> str | None:
        """An album is often encoded, and so renamed, after its sheet was written."""
        keys = (name, folders.plain_name(name), folders.plain_name(name) + "/", _stem(name))
        known = (self._named[key] for key in keys if key in self._named)
        return next((each for each in known if audio.is_audio(Path(each))), None)

    def tracks(self, recording: Path) -> list[CueTrack]:
        """A recording's tracks, from a sheet beside it or else within it. Most have none.

        Raises:
            FileError: If it has only a sheet that cannot be read, or that is of a longer recording.
        """
        stem = _stem(recording.name)
        sheet, tracks = self._tracks.get(stem) or (recording, embedded(recording))
        if not tracks and stem in self._faults:
            raise self._faults[stem]
        if is_split(tracks):
            sound, last = audio.open_sound(recording), tracks[-1]
            if last.start >= sound.stated_seconds and last.start >= sound.seconds:
                detail = f"track {last.number} starts after the end of {recording.name}"
                raise FileError(sheet, "cue sheet of another recording", detail)
        return tracks


def among(paths: Sequence[Path]) -> tuple[list[Path], dict[Path, Albums], list[FileError]]:
    """Finds the cue sheets of files that were named one by one.

    Returns:
        The files, with each sheet's recordings in its place; the `Albums` of each absolute folder;
        and an error for each sheet that describes no recording.
    """
    named = collections.defaultdict(set)
    for path in paths:
        named[path.parent.absolute()].add(path.name)
    found = {}
    for folder, given in named.items():
        names = next(files.listings(folder)).names
        if chosen := sorted(filter(is_sheet, given)):
            names = [*itertools.filterfalse(is_sheet, names), *chosen]
        found[folder] = Albums(folder, names)
    songs, errors = [], []
    for path in paths:
        sheets = found[path.parent.absolute()]
        if not is_sheet(path):
            songs.append(path)
        elif recordings := sheets.recordings.get(path.name):
            songs += map(path.with_name, recordings)
        else:
            absent = FileError(path, "no recording", "none that it names lies beside it")
            errors.append(sheets.errors.get(path.name, absent))
    return list({path.absolute(): path for path in songs}.values()), found, errors


def _stem(name: str) -> str:
    """A key for a name with any suffix. It ends in a slash, as no file's name can."""
    return folders.split_name(name)[0].casefold() + "/"


def lyrics_of_track(
    texts: Sequence[Song], span: tuple[float, float | None] | None, unread: list[FileError]
) -> list[Song]:
    """Of an album's lyrics, the lines that start in one track, with times from the track's start.

    A text with no times cannot be cut, and an error for it is added to `unread`.
    """
    if not span:
        return list(texts)
    start, end = span[0], span[1] or math.inf
    found: list[Song] = []
    for text in texts:
        if not text.is_timed:
            detail = "with no times, they cannot be shared among the album's tracks"
            unread.append(FileError(text.path, "words and chords not used", detail))
        elif lines := tuple(
            dataclasses.replace(
                line,
                start=round(max(0.0, (line.start or 0) - start), 3),
                end=round(max(0.0, min(line.end or 0, end) - start), 3),
            )
            for line in text.lines
            if start <= (line.start or 0) + _ROUNDING < end
        ):
            found.append(dataclasses.replace(text, lines=lines, duration=None))
    return found
