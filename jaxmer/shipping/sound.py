"""Trains the audio model that ships, measures it, and writes its card.

It needs the corpora `panda4q`, `deam`, `mirex_like`, `mir1k` and `ravdess_song`, and the Debian
packages in `sound_examples.PACKAGES`. It downloads musicnn's weights.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmer.datasets import corpora
from jaxmer.inference import exports, sound_model
from jaxmer.models import sound_network
from jaxmer.reports import pages
from jaxmer.shipping import sound_data, sound_examples, sound_fit, sound_gate, sound_scores
from jaxmer.shipping.sound_features import Extractor

_judge = jax.jit(sound_network.judge)


@dataclasses.dataclass(frozen=True)
class Training:
    """Fits the projection and the heads on any of the rated clips."""

    clips: sound_data.Clips
    copied: np.ndarray  # With `shifts`, from `sound_data.codec_shifts`.
    shifts: np.ndarray
    widths: Sequence[int]
    settings: sound_fit.Settings = dataclasses.field(default_factory=sound_fit.Settings)

    @classmethod
    def read(cls, extractor: Extractor) -> "Training":
        clips = sound_data.Clips.read(extractor)
        return cls(clips, *sound_data.codec_shifts(clips, extractor), extractor.widths)

    def fit(self, rows: np.ndarray) -> dict[str, Any]:
        """Returns the variables that the clips in the mask `rows` give, and nothing else does."""
        features, shifts = self.clips.features[rows], self.shifts[rows[self.copied]]
        projection = sound_fit.fit_projection(features, shifts, self.widths, self.settings)
        x = features @ projection["kernel"] + projection["bias"]
        heads = sound_fit.fit_heads(self.clips, rows, x, self.settings)
        return jax.tree.map(np.float32, {"projection": projection, **heads})

    def without(self, rows: np.ndarray) -> dict[str, Any]:
        """Returns the variables of a model that never heard the artists of these clips."""
        return self.fit(~np.isin(self.clips.artists, self.clips.artists[rows]))

    def held_out(self, parts: np.ndarray) -> sound_network.Outputs:
        """Scores each part of the clips, such as a fold or a corpus, with a model of the rest."""
        rows = [np.flatnonzero(parts == part) for part in np.unique(parts)]
        found = []
        for each in rows:
            variables = self.without(each)
            x = sound_network.dense(variables["projection"], self.clips.features[each])
            found.append(_judge(variables, x))
        order = np.argsort(np.concatenate(rows))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[order], *found)


def build(out: Path) -> None:
    """Writes the export `out/audio`."""
    exports.begin(out / "audio")
    sound_examples.find_voices()  # Whatever is missing is named before the long work begins.
    for name in (*sound_data.CORPORA, *sound_data.SINGING):
        corpora.locate(corpora.get(name))
    extractor = Extractor()
    training = Training.read(extractor)
    clips = training.clips
    sounds = [*sound_gate.rated_sounds(clips), *sound_data.other_sounds(extractor)]
    frozen = {**extractor.variables, "gate": jax.tree.map(np.float32, sound_gate.fit(sounds))}
    exports.write_weights(out / "audio", frozen | training.fit(np.ones(len(clips.songs), bool)))

    by_fold, originals = training.held_out(clips.folds), sound_data.originals(clips)
    alone = sound_fit.Settings(quadrant_weights=(1, 0, 0), rating_weights=(0, 0.45, 0))
    apart = dataclasses.replace(training, settings=alone)
    unheard = frozen | training.without(np.array(list(originals)))
    model = sound_model.SoundModel(unheard, sound_gate.LEAST_MUSIC)
    card = pages.render(
        "shipped_audio.md",
        counts={name: int(np.sum(clips.corpus == name)) for name in sound_data.CORPORA},
        sources=[corpora.get(name).credit for name in (*sound_data.CORPORA, *sound_data.SINGING)],
        musicnn=corpora.get("musicnn").credit,
        by_artist=sound_scores.by_artist(clips, by_fold, apart.held_out(clips.folds)),
        by_corpus=sound_scores.by_corpus(clips, training.held_out(clips.corpus), by_fold),
        shape=sound_scores.shape(clips, by_fold),
        steadiness=sound_scores.steadiness(clips, originals, model),
        gate=sound_gate.table(sounds),
    )
    about = {
        "model": "sound",
        "research_only": True,
        "width": by_fold.embedding.shape[1],
        "least_music": sound_gate.LEAST_MUSIC,
        "settings": dataclasses.asdict(training.settings),
    }
    exports.finish(out / "audio", about, card)


def held_out_mirex() -> dict[str, list[float]]:
    """By id, each `mirex_like` clip's valence and arousal, from a model without its artist."""
    training = Training.read(Extractor())
    clips = training.clips
    values = training.held_out(clips.folds).valence_arousal
    rows = np.flatnonzero(clips.corpus == "mirex_like").tolist()
    return {clips.songs[row].id: values[row].tolist() for row in rows}
