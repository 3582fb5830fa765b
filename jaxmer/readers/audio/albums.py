"""Matches a folder's cue sheets to its recordings, and cuts an album's lyrics to one track."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.music.songs import Song
from jaxmer.readers import audio, files, folders
from jaxmer.readers.audio import cues, tags
from jaxmer.readers.audio.cues import CueTrack

_ROUNDING = 0.05  # Seconds. Lyrics and cue sheets round their times in different ways.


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
        if not (sheets := list(filter(cues.is_sheet, names))):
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
            for track in cues.read(sheet):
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
        whole = [name for name, tracks in found.items() if not cues.is_split(tracks)]
        if whole and tags.read_tags(sheet.parent / whole[0]).title:
            found = {name: tracks for name, tracks in found.items() if cues.is_split(tracks)}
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
        sheet, tracks = self._tracks.get(stem) or (recording, cues.embedded(recording))
        if not tracks and stem in self._faults:
            raise self._faults[stem]
        if cues.is_split(tracks):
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
        if chosen := sorted(filter(cues.is_sheet, given)):
            names = [*itertools.filterfalse(cues.is_sheet, names), *chosen]
        found[folder] = Albums(folder, names)
    songs, errors = [], []
    for path in paths:
        sheets = found[path.parent.absolute()]
        if not cues.is_sheet(path):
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


def cut(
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
