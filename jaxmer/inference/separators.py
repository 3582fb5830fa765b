"""A trained separator, run over a stream of audio of any length, rate and channel count."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import soundfile

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.inference import exports
from jaxmer.models import wave_u_net
from jaxmer.readers import audio, files

STEMS = ("vocals", "accompaniment")
_WINDOW = 1 << 17  # Output samples a call, at the least.
_WAV_LIMIT = 0.95 * 2**32  # Bytes. A longer file is written as RF64.


@dataclasses.dataclass(frozen=True)
class Blueprint:
    rate: int
    channels: int
    frame: int  # 0 for a Wave-U-Net on samples.
    levels: int
    first: int
    growth: int
    down: int
    up: int
    dtype: str = "float32"

    def module(self) -> wave_u_net.Separator:
        net = wave_u_net.UNet(self.levels, self.first, self.growth, self.down, self.up, self.dtype)
        return wave_u_net.FrameUNet(net, self.frame) if self.frame else wave_u_net.WaveUNet(net)


@functools.partial(jax.jit, static_argnums=0)
def _voice(blueprint: Blueprint, params: Any, window: jax.Array) -> jax.Array:
    """With another number of channels than it learned on, the model hears each channel alone."""
    apply = functools.partial(blueprint.module().apply, {"params": params})
    if window.shape[1] == blueprint.channels:
        return apply(window[None])[0]
    return apply(window.T[..., None].repeat(blueprint.channels, 2)).mean(2).T  # type: ignore[union-attr]


@dataclasses.dataclass(frozen=True)
class Separator:
    blueprint: Blueprint
    params: dict[str, Any]
    about: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def separate(
        self, blocks: Iterable[np.ndarray], rate: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of the voice and of the accompaniment, which add up to the input."""
        mixture, copy = itertools.tee(blocks)
        own = self.blueprint.rate
        voice = audio.resampled(self._voice(audio.resampled(copy, rate, own)), own, rate)
        size = 1 << 16
        for whole, part in zip(*(audio.windows(s, size) for s in (mixture, voice)), strict=False):
            yield part[: len(whole)], whole - part[: len(whole)]

    def _voice(self, blocks: audio.Blocks) -> audio.Blocks:
        """Runs on past the input's end, so that resampling cannot leave it a sample short."""
        model = self.blueprint.module()
        inputs, outputs = model.window(max(_WINDOW, model.stride))
        hop, params = outputs // model.stride * model.stride, jax.device_put(self.params)
        first = next(blocks)
        before, after = (
            np.zeros((length, first.shape[1]), np.float32)
            for length in ((inputs - outputs) // 2, (inputs + outputs) // 2 + 2)
        )
        for window in audio.windows(itertools.chain([before, first], blocks, [after]), inputs, hop):
            if len(window) == inputs:
                yield np.asarray(_voice(self.blueprint, params, window))[:hop]

    def separate_files(
        self, paths: Iterable[Path], out: Path, *, overwrite: bool
    ) -> Iterator[Path | FileError]:
        """The folder that each file's stems went into. A folder's subfolders are kept."""
        if out.parts[:1] == ("gs:",) or out.is_file():
            raise FileError(out, "not a local folder")
        written: dict[Path, Path] = {}
        for root in paths:
            found = [f for f in files.walk(root) if f == root or audio.is_audio(f)]
            if root.resolve() in out.resolve().parents:  # Earlier stems are no input.
                found = [file for file in found if out.resolve() not in file.resolve().parents]
            if not found:
                yield FileError(root, "no audio files")
            for file in found:
                folder = out / (
                    file.stem if file == root else file.relative_to(root).with_suffix("")
                )
                try:
                    if folder in written:
                        raise FileError(
                            file, f"same name as {written[folder]}", "give it another --out"
                        )
                    if not overwrite and any((folder / f"{s}.wav").exists() for s in STEMS):
                        raise FileError(folder, "holds stems already", "--overwrite replaces them")
                    self._write(audio.open_sound(file), folder)
                    written[folder] = file
                    yield folder
                except FileError as error:
                    yield error

    def _write(self, sound: audio.Sound, folder: Path) -> None:
        """Writes 32-bit WAV files, which cannot clip. Neither appears unfinished."""
        form = "WAV" if 4 * sound.seconds * sound.rate * sound.channels < _WAV_LIMIT else "RF64"
        shape = ("w", sound.rate, sound.channels, "FLOAT")
        with (
            _writing(folder),
            storage.staging(folder / f"{STEMS[0]}.wav") as first,
            storage.staging(folder / f"{STEMS[1]}.wav") as second,
            soundfile.SoundFile(bytes(first), *shape, format=form) as vocals,
            soundfile.SoundFile(bytes(second), *shape, format=form) as accompaniment,
        ):
            for voice, rest in self.separate(sound.blocks(), sound.rate):
                vocals.write(voice)
                accompaniment.write(rest)

    def save(self, folder: storage.Place, card: str, *, small: bool = False) -> None:
        exports.begin(folder)
        exports.write_weights(folder, self.params, small=small)
        about = {"model": "separation", "blueprint": vars(self.blueprint)}
        exports.finish(folder, {**self.about, **about}, card)


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except soundfile.SoundFileError as error:
        raise FileError(folder, "cannot be written", "is the disk full?") from error


def locate(folder: str | Path | None) -> Path:
    return storage.local(folder) if folder else exports.SHIPPED / "separator"


def load(folder: str | Path | None = None) -> Separator:
    """Reads an export of the separation job; by default, the one that comes with jaxmer."""
    folder = locate(folder)
    record = exports.read(folder, "separation")
    return Separator(Blueprint(**record["blueprint"]), exports.read_weights(folder), record)
