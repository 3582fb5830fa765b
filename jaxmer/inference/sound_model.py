"""The audio model that ships: valence, arousal and mood tags from the sound of a song."""

import dataclasses
import functools
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmer import provenance
from jaxmer.inference import curves, exports, members, moods
from jaxmer.inference.clips import Clip, listed, waveform
from jaxmer.inference.moods import Mood, Rows
from jaxmer.log import logger
from jaxmer.models import musicnn, sound_network
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS
from jaxmer.music.songs import Song
from jaxmer.readers import audio
from jaxmer.readers.audio import Waveform

LEAST_SECONDS = 1.0
"""A shorter sound gets no answer."""

_NOT_MUSIC = {"speech": "speech", "noise": "noise", "tone": "a plain tone"}
_ROWS = 16  # The heads take this many segments at once, so that one shape is compiled.


@dataclasses.dataclass(frozen=True)
class _Projected:
    """A recording's patches, and what `sound_network.project` gives for them.

    Attributes:
        projections: `[patches, components]`, filled in as patches are needed.
        kinds: `[patches, 4]` likewise. A row of zeros has not been computed.
    """

    patches: musicnn.Patches
    projections: np.ndarray
    kinds: np.ndarray

    def compute(self, variables: sound_network.Variables, needed: np.ndarray) -> None:
        if (missing := needed & ~self.kinds.any(1)).any():
            project, patches = functools.partial(_project, variables), self.patches.only(missing)
            self.projections[missing], self.kinds[missing] = musicnn.map_patches(project, patches)

    def overlaps(self, spans: np.ndarray) -> np.ndarray:
        """The seconds `[spans, patches]` that spans share with the patches."""
        starts = self.patches.starts / musicnn.RATE
        ends = np.minimum(starts + musicnn.PATCH_SECONDS, len(self.patches.samples) / musicnn.RATE)
        return moods.overlaps(spans, starts, ends)

    def covering(self, spans: np.ndarray) -> np.ndarray:
        """A mask of the sampled patches, and of the nearest to each span that those mostly miss."""
        needed = self.patches.sampled.copy()
        for span in spans:
            (shared,) = self.overlaps(span[None])
            needed[shared.argmax()] |= shared @ self.patches.sampled < shared.max() / 2
        return needed


class SoundModel:
    """Scores recordings. `load` makes one.

    Args:
        variables: The export's weights.
        record: Its model.json.

    Attributes:
        variables: All its weights, for `apply`.
        tags: The names of its mood tags.
        least_music: A recording gets an answer if this share of it sounds like music.
        stride: A long recording is scored on one in this many of its patches. A timed line that
            falls between those gets a patch of its own.
        rate: The sample rate at which it listens.
    """

    rate = musicnn.RATE
    apply = staticmethod(sound_network.apply)

    def __init__(self, variables: sound_network.Variables, record: Mapping[str, Any]) -> None:
        self.variables = jax.device_put(variables)
        self.tags: Sequence[str] = record["tags"]
        self.least_music: float = record["least_music"]
        self.stride: int = record["stride"]
        self._rated_as: str = record["ratings"]
        self._known = weakref.WeakKeyDictionary[Waveform, _Projected | str]()

    def score(self, songs: Sequence[Song]) -> list[Mood]:
        """Returns a mood for each song and its timed lines; an empty one if it has no audio."""
        return [
            self._mood(self._of(song.waveform), moods.spans_of(song)) if song.waveform else Mood()
            for song in songs
        ]

    def prepare(self, sound: Waveform) -> None:
        """Runs the frozen network on a recording. Scoring it then costs only the heads."""
        self._of(sound)

    def is_music(self, song: Song) -> bool:
        """Whether `score` will give the song an answer."""
        return song.waveform is not None and isinstance(self._of(song.waveform), _Projected)

    def predict(self, clips: Iterable[Clip] | Clip, rate: int | None = None) -> Rows:
        """Scores whole clips. A clip is a path, or an array of samples as `jaxmer.Song` takes it.

        Args:
            clips: A list of clips, an array with a row for each, or one clip.
            rate: The sample rate of arrays, if it is not the model's.

        Returns:
            For each clip, its valence and arousal, and the probability of each quadrant and of
            each tag, as `tag_calm`. What is not music gets NaN, and a warning in the log.

        Raises:
            JaxmerError: A clip cannot be read, is empty, or holds NaN.
        """
        names = *DIMENSIONS, *QUADRANTS, *(f"tag_{name}" for name in self.tags)
        table = np.full((len(each := listed(clips)), len(names)), np.nan)
        for number, clip in enumerate(each):
            mood = self._mood(self._of(waveform(clip, rate, self.rate)), np.zeros((0, 2)))
            if mood.valence_arousal is None or mood.quadrants is None:
                logger.warning("Clip %s gets NaN: %s.", number, mood.reason)
            else:
                table[number] = *mood.valence_arousal[0], *mood.quadrants[0], *mood.tags.values()
        return Rows.of(names, table, quadrants=table[:, 2:6])

    def predict_over_time(
        self, clip: Clip, rate: int | None = None, step: float = 0.5
    ) -> dict[str, np.ndarray]:
        """Follows one clip, as `jaxmer.predict_over_time` does with the model `audio`."""
        song = Song("the clip", waveform=waveform(clip, rate, self.rate))
        member = members.SoundMember(Path(), {})
        member.network = self
        return curves.over_time(member, song, step)

    def encode(self, clip: Clip, rate: int | None = None) -> np.ndarray:
        """Returns a clip's patches as a batch of one for `apply`, `[1, patches, samples]`."""
        patches = musicnn.cut(waveform(clip, rate, self.rate).at(self.rate), stride=self.stride)
        return patches.only(patches.sampled)[:][None]

    def _of(self, sound: Waveform) -> _Projected | str:
        if sound not in self._known:
            self._known[sound] = self._projected(sound.at(self.rate))
        return self._known[sound]

    def _projected(self, samples: np.ndarray) -> _Projected | str:
        """Runs the frozen network on a recording, or returns why it gets no answer."""
        if max(samples.max(initial=0), -samples.min(initial=0)) < audio.SILENCE:
            return "the audio is silent"
        patches = musicnn.cut(samples, stride=self.stride)
        if len(patches.samples) - patches.starts[0] < LEAST_SECONDS * self.rate:
            return f"the audio has under {LEAST_SECONDS:g} s of sound"
        widths = len(self.variables["projection"]["bias"]), len(sound_network.KINDS)
        arrays = (np.zeros((len(patches), width), np.float32) for width in widths)
        found = _Projected(patches, *arrays)
        found.compute(self.variables, patches.sampled)
        music, *others = found.kinds[patches.sampled].mean(0)
        if music < self.least_music:
            kind = _NOT_MUSIC[sound_network.KINDS[1 + np.argmax(others)]]
            return f"the audio sounds like {kind}, not music"
        return found

    def _mood(self, heard: _Projected | str, spans: np.ndarray) -> Mood:
        """Scores a recording, and the `[lines, 2]` spans of it in seconds. NaN is no time."""
        if isinstance(heard, str):
            return Mood(reason=heard)
        # A span with no length gets a second.
        spans[:, 1] = np.where(spans[:, 1] > spans[:, 0], spans[:, 1], spans[:, 0] + 1)
        heard.compute(self.variables, needed := heard.covering(spans))
        rows, found = np.vstack([(0, np.inf), spans]), []
        for start in range(0, len(rows), _ROWS):
            block = np.resize(rows[start : start + _ROWS], (_ROWS, 2))
            weights = heard.overlaps(block) * needed
            if not start:  # The song's score does not depend on its lines.
                weights[0] *= heard.patches.sampled
            with np.errstate(invalid="ignore"):  # A line with no sound gets NaN.
                segments = sound_network.pool(weights, heard.projections, heard.kinds)
            found.append(jax.device_get(_apply_heads(self.variables, segments.astype(np.float32))))
        outputs = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(rows)], *found)
        return Mood(
            quadrants=outputs.quadrants,
            valence_arousal=outputs.valence_arousal,
            embedding=outputs.embedding,
            tags=dict(zip(self.tags, outputs.tags[0].tolist(), strict=True)),
            ratings={self._rated_as: outputs.ratings} if self._rated_as else {},
        )


_project, _apply_heads = jax.jit(sound_network.project), jax.jit(sound_network.apply_heads)


def load(folder: Path | None = None) -> SoundModel:
    """Reads an export of the kind "sound": by default, the one that comes with jaxmer."""
    folder = Path(folder or exports.SHIPPED / "audio")
    record = exports.read(folder, "sound")
    provenance.use("musicnn")
    with exports.reading(folder):
        return SoundModel(exports.read_weights(folder), record)
