"""A trained separator, run over a stream of audio of any length, rate and channel count."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.inference import exports, stem_files
from jaxmer.models import wave_u_net
from jaxmer.models.precision import full_precision
from jaxmer.music.songs import Song
from jaxmer.readers import audio

_WINDOW = 1 << 17  # Output samples a call, at the least.


@dataclasses.dataclass(frozen=True)
class Architecture:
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
    """With another number of channels than it learned on, the model hears each channel alone."""
    apply = functools.partial(architecture.module().apply, {"params": params})
    if window.shape[1] == architecture.channels:
        return apply(window[None])[0]
    return apply(window.T[..., None].repeat(architecture.channels, 2)).mean(2).T  # type: ignore[union-attr]


@dataclasses.dataclass(frozen=True)
class Separator:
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

    def separate_files(
        self, songs: Iterable[Path | Song], out: Path, *, overwrite: bool
    ) -> Iterator[Path | FileError]:
        """Writes the stems of files, of the files under folders, and of songs in memory.

        Returns:
            The folder that each song's stems went into, or why none did.

        Raises:
            FileError: Before anything is written, if a stem would replace one of the inputs.
        """
        return stem_files.write_stems(songs, out, self.separate, overwrite=overwrite)

    def save(self, folder: storage.Place, card: str, *, small: bool = False) -> None:
        exports.begin(folder)
        exports.write_weights(folder, self.params, small=small)
        about = {"model": "separation", "blueprint": vars(self.architecture)}
        exports.finish(folder, {**self.about, **about}, card)


def locate(folder: str | Path | None) -> Path:
    return storage.local(folder) if folder else exports.SHIPPED / "separator"


def load(folder: str | Path | None = None) -> Separator:
    """Reads an export of the separation job; by default, the one that comes with jaxmer."""
    folder = locate(folder)
    record = exports.read(folder, "separation")
    return Separator(Architecture(**record["blueprint"]), exports.read_weights(folder), record)
