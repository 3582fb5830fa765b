"""Where the stems of each song go, and how they are written without harm to any other file."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.music import samples
from jaxmer.music.songs import Song
from jaxmer.readers import audio, files
from jaxmer.readers.audio import decoding
from jaxmer.readers.audio.stems import STEMS
from jaxmer.storage import OutputFiles, identity

_WAV_LIMIT = 0.9 * 2**32  # Bytes. A longer file is written as RF64.
# What Windows forbids in a name: these characters, and a device's name such as AUX.
_UNPORTABLE = re.compile(r'[\0-\x1f<>:"/\\|?*]|^(?=(?i:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$))')

Separate = Callable[[audio.Blocks, int], Iterator[tuple[np.ndarray, np.ndarray]]]
"""From blocks of a mixture and their rate, to blocks of each stem."""


class _Task(NamedTuple):
    source: Path | Song
    name: str  # For messages.
    folder: Path

    @property
    def stems(self) -> list[Path]:
        return [self.folder / f"{stem}.wav" for stem in STEMS]


def write_stems(
    songs: Iterable[Path | Song], out: Path, separate: Separate, *, overwrite: bool
) -> Iterator[Path | FileError]:
    """Writes each song's stems into a folder of its own under `out`, and yields that folder."""
    if out.parts[:1] == ("gs:",) or out.is_file():
        raise FileError(out, "not a local folder")
    planned = [task for number, song in enumerate(songs, 1) for task in _plan(song, number, out)]
    tasks = [task for task in planned if isinstance(task, _Task)]
    outputs = OutputFiles(stem for task in tasks for stem in task.stems)
    outputs.refuse(task.source for task in tasks if isinstance(task.source, Path))
    written: dict[object, str] = {}  # By identity, as a file system may ignore case.
    for task in planned:
        if isinstance(task, FileError):
            yield task
        elif other := written.get(identity(task.folder)):
            detail = "give it another --out"
            yield FileError(task.name, f"same name as {other}", detail)
        else:
            try:
                _write(task, separate, overwrite)
            except FileError as error:
                yield error
            else:
                written[identity(task.folder)] = task.name
                yield task.folder


def _plan(song: Path | Song, number: int, out: Path) -> list[_Task] | list[FileError]:
    """A folder's subfolders are kept."""
    if isinstance(song, Song):
        name = _UNPORTABLE.sub("_", (song.title or "")[:60].strip(". ")) or f"song {number}"
        if song.audio is None:
            return [FileError(name, "no audio to separate")]
        return [_Task(song, name, out / name)]
    if not song.is_dir():
        return [_Task(song, str(song), out / _name(song))]
    found = list(filter(audio.is_audio, files.walk(song)))
    if song.resolve() in out.resolve().parents:  # Earlier stems are no input.
        found = [file for file in found if out.resolve() not in file.resolve().parents]
    tasks = [_Task(f, str(f), out / f.parent.relative_to(song) / _name(f)) for f in found]
    return tasks or [FileError(song, "no audio files")]


def _name(file: Path) -> str:
    """Its stem, unless that would lead out of the folder, as the stem of `...mp3` does."""
    return file.stem if file.stem.strip(".") else file.name


def _write(task: _Task, separate: Separate, overwrite: bool) -> None:
    """Writes 32-bit WAV files, which cannot clip. Neither appears unfinished."""
    for stem in task.stems:  # A process that was killed could not clear these away.
        for partial in task.folder.glob(f".{stem.name}.*.partial"):
            partial.unlink(missing_ok=True)
    if not overwrite and any(stem.exists() for stem in task.stems):
        raise FileError(task.folder, "holds stems already", "--overwrite replaces them")
    if isinstance(task.source, Song):
        blocks, rate = samples.blocks(task.source.audio, decoding.BLOCK), task.source.rate or 0
        length, channels = samples.by_time(task.source.audio).shape
    else:
        sound = audio.open_sound(task.source)
        blocks, rate = sound.blocks(), sound.rate
        length, channels = round(sound.seconds * rate), sound.channels
    form = "WAV" if 4 * length * channels < _WAV_LIMIT else "RF64"
    try:
        with contextlib.ExitStack() as stack:
            partials = [stack.enter_context(storage.staging(stem)) for stem in task.stems]
            vocals, accompaniment = (
                stack.enter_context(
                    soundfile.SoundFile(name, "w", rate, channels, "FLOAT", format=form)
                )
                for name in map(storage.native_name, partials)
            )
            for voice, rest in separate(blocks, rate):
                vocals.write(voice)
                accompaniment.write(rest)
    except soundfile.SoundFileError as error:
        raise FileError(task.folder, "cannot be written", "is the disk full?") from error
    finally:
        with contextlib.suppress(OSError):
            task.folder.rmdir()  # Only if nothing came of it.
