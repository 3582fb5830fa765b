"""A trained separator, run over audio of any length, rate and channel count, and its stem files."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import soundfile

from jaxmer import storage
from jaxmer.backend import full_precision
from jaxmer.errors import FileError
from jaxmer.inference import exports
from jaxmer.models import wave_u_net
from jaxmer.music import samples
from jaxmer.music.songs import Song
from jaxmer.readers import audio, files
from jaxmer.readers.audio import decoding
from jaxmer.readers.audio.stems import STEMS
from jaxmer.storage import OutputFiles, identity

_WINDOW = 1 << 17  # Output samples a call, at the least.
_WAV_LIMIT = 0.9 * 2**32  # Bytes. A longer file is written as RF64.

Separate = Callable[[audio.Blocks, int], Iterator[tuple[np.ndarray, np.ndarray]]]
"""From blocks of a mixture and their rate, to blocks of each stem."""


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The sample rate and channels that a separator takes, and the fields of its `UNet`."""

    rate: int
    channels: int
    frame: int  # 0 for a Wave-U-Net on samples.
    levels: int
    first: int
    growth: int
    down: int
    up: int
    dtype: str = "float32"
    kernels: str = "fast"

    def module(self) -> wave_u_net.Separator:
        net = wave_u_net.UNet(
            self.levels, self.first, self.growth, self.down, self.up, self.dtype, self.kernels
        )
        return wave_u_net.FrameUNet(net, self.frame) if self.frame else wave_u_net.WaveUNet(net)


@functools.partial(jax.jit, static_argnums=0)
@full_precision()
def _voice(architecture: Architecture, params: Any, window: jax.Array) -> jax.Array:
    """With another number of channels than it learned on, the model takes each channel alone."""
    apply = functools.partial(architecture.module().apply, {"params": params})
    if window.shape[1] == architecture.channels:
        return apply(window[None])[0]
    return apply(window.T[..., None].repeat(architecture.channels, 2)).mean(2).T  # type: ignore[union-attr]


@dataclasses.dataclass(frozen=True)
class Separator:
    """A network with its weights. `about` is the rest of its export's model.json."""

    architecture: Architecture
    params: dict[str, Any]
    about: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def separate(
        self, blocks: Iterable[np.ndarray], rate: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of the voice and of the accompaniment, which add up to the input."""
        mixture, copy = itertools.tee(blocks)
        own = self.architecture.rate
        voice = audio.resampled(self._voice(audio.resampled(copy, rate, own)), own, rate)
        size = 1 << 16
        for whole, part in zip(*(audio.windows(s, size) for s in (mixture, voice)), strict=False):
            yield part[: len(whole)], whole - part[: len(whole)]

    def _voice(self, blocks: audio.Blocks) -> audio.Blocks:
        """Runs on past the input's end, so that resampling cannot leave it a sample short."""
        model = self.architecture.module()
        inputs, outputs = model.window(max(_WINDOW, model.stride))
        hop, params = outputs // model.stride * model.stride, jax.device_put(self.params)
        first = next(blocks)
        before, after = (
            np.zeros((length, first.shape[1]), np.float32)
            for length in ((inputs - outputs) // 2, (inputs + outputs) // 2 + 2)
        )
        for window in audio.windows(itertools.chain([before, first], blocks, [after]), inputs, hop):
            if len(window) == inputs:
                yield np.asarray(_voice(self.architecture, params, window))[:hop]

    def save(self, folder: storage.Place, card: str, *, small: bool = False) -> None:
        exports.begin(folder)
        exports.write_weights(folder, self.params, small=small)
        about = {"model": "separation", "blueprint": vars(self.architecture)}
        exports.finish(folder, {**self.about, **about}, card)


def locate(folder: str | Path | None) -> Path:
    """Returns a separator's folder; by default, that of the one that ships."""
    return storage.local(folder) if folder else exports.SHIPPED / "separator"


def load(folder: str | Path | None = None) -> Separator:
    """Reads an export of the separation job; by default, the one that comes with jaxmer."""
    folder = locate(folder)
    record = exports.read(folder, "separation")
    return Separator(Architecture(**record["blueprint"]), exports.read_weights(folder), record)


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
    """Writes the stems of files, of the files under folders, and of songs in memory.

    Args:
        songs: What to separate.
        out: Each song gets a folder of its own under this one.
        separate: Such as `Separator.separate`.
        overwrite: Whether stems that exist may be replaced.

    Yields:
        The folder that each song's stems went into, or why none did.

    Raises:
        FileError: Before anything is written, if a stem would replace one of the inputs.
    """
    storage.require_local_folder(out)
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
        name = storage.portable_name(song.title or "") or f"song {number}"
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
