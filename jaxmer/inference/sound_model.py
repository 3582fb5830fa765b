"""The audio model that ships: quadrants, valence and arousal from the sound of a song."""

import functools
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import soxr

from jaxmer.errors import JaxmerError
from jaxmer.inference import exports, moods
from jaxmer.inference.moods import Mood
from jaxmer.models import musicnn, sound_network
from jaxmer.music.samples import RATES
from jaxmer.music.songs import Song
from jaxmer.readers import audio
from jaxmer.readers.audio import Waveform

LEAST_SECONDS = 1.0
"""A shorter sound gets no answer."""

_NOT_MUSIC = {"speech": "speech", "noise": "noise", "tone": "a plain tone"}
_ROWS = 16  # The heads take this many segments at once, so that one shape is compiled.


class _Projected(NamedTuple):
    """What `sound_network.project` gives for each patch of a recording, with its seconds."""

    starts: np.ndarray
    ends: np.ndarray
    projections: np.ndarray
    kinds: np.ndarray


class SoundModel:
    """Scores recordings. `load` makes one.

    Attributes:
        variables: All its weights, for `apply`.
        least_music: A recording gets an answer if this share of it sounds like music.
        rate: The sample rate at which it listens.
    """

    rate = musicnn.RATE
    apply = staticmethod(sound_network.apply)

    def __init__(self, variables: sound_network.Variables, least_music: float) -> None:
        self.variables = jax.device_put(variables)
        self.least_music = least_music
        self._known = weakref.WeakKeyDictionary[Waveform, _Projected | str]()

    def score(self, songs: Sequence[Song]) -> list[Mood]:
        """Returns a mood for each song and its timed lines; an empty one if it has no audio."""
        return [
            self._mood(self._of(song.waveform), moods.spans_of(song)) if song.waveform else Mood()
            for song in songs
        ]

    def is_music(self, song: Song) -> bool:
        """Whether `score` will give the song an answer. That then costs only the heads."""
        return song.waveform is not None and isinstance(self._of(song.waveform), _Projected)

    def predict(self, clips: Sequence[np.ndarray], rate: int) -> list[Mood]:
        """Returns a mood with one row for each clip, an array of mono samples at `rate`."""
        projected = (self._projected(self._resampled(clip, rate)) for clip in clips)
        return [self._mood(each, np.zeros((0, 2))) for each in projected]

    def encode(self, clip: np.ndarray, rate: int) -> np.ndarray:
        """Returns a clip's patches as a batch of one for `apply`, `[1, patches, samples]`."""
        return musicnn.cut(self._resampled(clip, rate))[:][None]

    def _resampled(self, clip: np.ndarray, rate: int) -> np.ndarray:
        samples = np.asarray(clip)
        if samples.ndim != 1 or not np.isfinite(samples).all():
            raise JaxmerError(
                "a clip must be one channel of finite samples, of the shape [samples]"
            )
        if not RATES[0] <= rate <= RATES[1]:
            raise JaxmerError(f"a sample rate of {rate} Hz is out of range")
        samples = samples.astype(np.float32, copy=False)
        return samples if rate == self.rate else soxr.resample(samples, rate, self.rate)

    def _of(self, waveform: Waveform) -> _Projected | str:
        if waveform not in self._known:
            self._known[waveform] = self._projected(waveform.at(self.rate))
        return self._known[waveform]

    def _projected(self, samples: np.ndarray) -> _Projected | str:
        """Runs the frozen networks on a recording, or returns why it gets no answer."""
        if max(samples.max(initial=0), -samples.min(initial=0)) < audio.SILENCE:
            return "the audio is silent"
        patches = musicnn.cut(samples)
        if len(patches.samples) - patches.starts[0] < LEAST_SECONDS * self.rate:
            return f"the audio has under {LEAST_SECONDS:g} s of sound"
        project = functools.partial(_project, self.variables)
        projections, kinds = musicnn.map_patches(project, patches)
        music, *others = kinds.mean(0)
        if music < self.least_music:
            kind = _NOT_MUSIC[sound_network.KINDS[1 + np.argmax(others)]]
            return f"the audio sounds like {kind}, not music"
        starts, length = patches.starts / self.rate, len(patches.samples) / self.rate
        ends = np.minimum(starts + musicnn.PATCH_SECONDS, length)
        return _Projected(starts, ends, projections, kinds)

    def _mood(self, patches: _Projected | str, spans: np.ndarray) -> Mood:
        """Scores a recording, and the `[lines, 2]` spans of it in seconds. NaN is no time."""
        if isinstance(patches, str):
            return Mood(reason=patches)
        # A span with no length gets a second.
        spans[:, 1] = np.where(spans[:, 1] > spans[:, 0], spans[:, 1], spans[:, 0] + 1)
        rows, found = np.vstack([(0, np.inf), spans]), []
        for start in range(0, len(rows), _ROWS):
            block = np.resize(rows[start : start + _ROWS], (_ROWS, 2))
            weights = moods.overlaps(block, patches.starts, patches.ends)
            with np.errstate(invalid="ignore"):  # A line with no sound gets NaN.
                segments = sound_network.pool(weights, patches.projections, patches.kinds)
            found.append(jax.device_get(_apply_heads(self.variables, segments.astype(np.float32))))
        outputs = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(rows)], *found)
        return Mood(
            quadrants=outputs.quadrants,
            valence_arousal=outputs.valence_arousal,
            embedding=outputs.embedding,
        )


_project, _apply_heads = jax.jit(sound_network.project), jax.jit(sound_network.apply_heads)


def load(folder: Path | None = None) -> SoundModel:
    """Reads an export of the kind "sound": by default, the one that comes with jaxmer."""
    folder = Path(folder or exports.SHIPPED / "audio")
    record = exports.read(folder, "sound")
    return SoundModel(exports.read_weights(folder), record["least_music"])
