"""The audio model that ships: quadrants, valence and arousal from the sound of a song."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np
import soxr

from jaxmer.errors import JaxmerError
from jaxmer.inference import exports
from jaxmer.inference.moods import Mood, Source
from jaxmer.models import musicnn, sound_network
from jaxmer.readers import audio

if TYPE_CHECKING:
    from jaxmer.music.songs import Song

LEAST_SECONDS = 1.0
"""A shorter sound gets no answer."""

_NOT_MUSIC = {"speech": "speech", "noise": "noise", "tone": "a plain tone"}
_ROWS = 16  # The heads take this many passages at once, so that one shape is compiled.


class SoundModel:
    """A `moods.MoodModel` of audio.

    Attributes:
        variables: All its weights, for `apply`.
        least_music: A recording gets an answer if this share of it sounds like music.
        rate: The sample rate at which it listens.
    """

    source: Source = "audio"
    rate = musicnn.RATE
    apply = staticmethod(sound_network.apply)

    def __init__(self, variables: sound_network.Variables, least_music: float) -> None:
        self.variables = jax.device_put(variables)
        self.least_music = least_music

    def score(self, pieces: Sequence["Song"]) -> list[Mood]:
        """Returns a mood for each song and its timed lines; an empty one if it has no audio."""
        moods = []
        for piece in pieces:
            samples = piece.samples_at(self.rate)
            spans = np.array([(line.start, line.end) for line in piece.lines], float)
            moods.append(Mood() if samples is None else self._mood(samples, spans.reshape(-1, 2)))
        return moods

    def predict(self, clips: Sequence[np.ndarray], rate: int) -> list[Mood]:
        """Returns a mood with one row for each clip, an array of mono samples at `rate`."""
        return [self._mood(self._resampled(clip, rate), np.zeros((0, 2))) for clip in clips]

    def encode(self, clip: np.ndarray, rate: int) -> np.ndarray:
        """Returns a clip's patches as a batch of one for `apply`, `[1, patches, samples]`."""
        return musicnn.cut(self._resampled(clip, rate))[:][None]

    def _resampled(self, clip: np.ndarray, rate: int) -> np.ndarray:
        samples = np.asarray(clip)
        if samples.ndim != 1 or not np.isfinite(samples).all():
            raise JaxmerError(
                "a clip must be one channel of finite samples, of the shape [samples]"
            )
        if not audio.RATES[0] <= rate <= audio.RATES[1]:
            raise JaxmerError(f"a sample rate of {rate} Hz is out of range")
        samples = samples.astype(np.float32, copy=False)
        return samples if rate == self.rate else soxr.resample(samples, rate, self.rate)

    def _mood(self, samples: np.ndarray, spans: np.ndarray) -> Mood:
        """Scores a recording, and the `[lines, 2]` spans of it in seconds. NaN is no time."""
        if max(samples.max(initial=0), -samples.min(initial=0)) < audio.SILENCE:
            return Mood(reason="the audio is silent")
        patches = musicnn.cut(samples)
        if len(patches.samples) - patches.starts[0] < LEAST_SECONDS * self.rate:
            return Mood(reason=f"the audio has under {LEAST_SECONDS:g} s of sound")
        project = functools.partial(_project, self.variables)
        projections, kinds = musicnn.map_patches(project, patches)
        music, *others = kinds.mean(0)
        if music < self.least_music:
            kind = _NOT_MUSIC[sound_network.KINDS[1 + np.argmax(others)]]
            return Mood(reason=f"the audio sounds like {kind}, not music")

        rows, found = np.vstack([(0, np.inf), spans]), []
        for start in range(0, len(rows), _ROWS):
            block = np.resize(rows[start : start + _ROWS], (_ROWS, 2))
            weights = _overlaps(block, patches)
            with np.errstate(invalid="ignore"):  # A line with no sound gets NaN.
                passages = sound_network.pool(weights, projections, kinds)
            found.append(jax.device_get(_judge(self.variables, passages.astype(np.float32))))
        outputs = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(rows)], *found)
        return Mood(
            quadrants=outputs.quadrants,
            valence_arousal=outputs.valence_arousal,
            embedding=outputs.embedding,
        )


_project, _judge = jax.jit(sound_network.project), jax.jit(sound_network.judge)


def _overlaps(spans: np.ndarray, patches: musicnn.Patches) -> np.ndarray:
    """The seconds that each span shares with each patch. A span with no length gets a second."""
    starts = patches.starts / musicnn.RATE
    ends = np.minimum(starts + musicnn.PATCH_SECONDS, len(patches.samples) / musicnn.RATE)
    first = spans[:, :1]
    last = np.where(spans[:, 1:] > first, spans[:, 1:], first + 1)
    shared = np.minimum(last, ends) - np.maximum(first, starts)
    return np.maximum(np.nan_to_num(shared), 0)


def load(folder: Path | None = None) -> SoundModel:
    """Reads an export of the kind "sound": by default, the one that comes with jaxmer."""
    folder = Path(folder or exports.SHIPPED / "audio")
    record = exports.read(folder, "sound")
    return SoundModel(exports.read_weights(folder), record["least_music"])
