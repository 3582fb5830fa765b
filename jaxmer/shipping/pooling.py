"""Fits how much words, sound and chords each count in the one answer.

For each axis, a logistic regression tells the sign of a song's rating from the inputs' values.
Its coefficients are the `ensemble.Weights`. No model has seen the songs that it scores here.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from sklearn import linear_model, model_selection

from jaxmer.datasets import corpora, splits
from jaxmer.inference import exports, lyrics_model
from jaxmer.metrics import scores, significance
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.readers import artists
from jaxmer.readers.lyrics import lyric_files, synced
from jaxmer.reports import pages, tables
from jaxmer.shipping import chords
from jaxmer.shipping.sound_data import ADJECTIVES

_CLEAR = 0.2  # An adjective that lies nearer than this to 0 on an axis has no sign there.
_LEAST_SHARE = 0.05  # Every input that speaks has some say.


@dataclasses.dataclass(frozen=True)
class Axis:
    """Two inputs' values for songs whose sign on one axis is known."""

    title: str
    inputs: tuple[str, str]
    values: np.ndarray  # [songs, 2]
    positive: np.ndarray
    artists: np.ndarray

    @classmethod
    def of(
        cls, title: str, values: Mapping[str, np.ndarray], signs: np.ndarray, names: np.ndarray
    ) -> "Axis":
        """Leaves out the songs whose sign is 0, or that an input does not score."""
        first, second = values
        both = np.column_stack(list(values.values()))
        known = (signs != 0) & ~np.isnan(both).any(1)
        return cls(title, (first, second), both[known], signs[known] > 0, names[known])

    def weights(self) -> np.ndarray:
        """The log-odds that a unit of each input's value adds."""
        found = _regression().fit(self.values, self.positive).coef_[0]
        return np.asarray(np.maximum(found, _LEAST_SHARE * found.max()))

    def row(self) -> list[str]:
        """The AUC of each input and of their pool, and the pool's gain over the better input."""
        folds = splits.grouped_folds(self.positive, self.artists, 5, 0)
        pooled = model_selection.cross_val_predict(
            _regression(),
            self.values,
            self.positive,
            groups=folds,
            cv=model_selection.LeaveOneGroupOut(),
            method="predict_proba",
        )[:, 1]
        ids, labels = np.arange(len(folds)), self.positive[:, None].astype(float)
        found = [
            Predictions(ids, self.artists, folds, labels, values[:, None], Target("multi_label"))
            for values in (*self.values.T, pooled)
        ]
        summaries = list(map(scores.summarise, found))
        better = max(found[:2], key=lambda each: scores.measure(each)["auc"])
        gain = significance.paired_test([found[2]], [better])["auc"]
        share = self.weights()[0] / self.weights().sum()
        aucs = [tables.with_interval(summary, "auc") for summary in summaries]
        return [
            self.title,
            self.inputs[1],
            str(len(ids)),
            *aucs,
            tables.difference(gain),
            f"{share:.0%}",
        ]


def _regression() -> linear_model.LogisticRegression:
    """It has no bias, so that a value of 0 means even odds."""
    return linear_model.LogisticRegression(C=10, fit_intercept=False, class_weight="balanced")


def _signs(adjective: str) -> np.ndarray:
    place = next(place for word, place in ADJECTIVES.items() if adjective.startswith(word))
    return np.where(np.abs(place) < _CLEAR, 0, np.sign(place))


def _words(file: Path) -> str:
    try:
        return "\n".join(line.text for line in lyric_files.read_lines(file)[0].lines)
    except synced.NoWordsError:  # An instrumental.
        return ""


def build(out: Path, lyrics: Path, audio: Mapping[str, Sequence[float]]) -> None:
    """Writes the export `out/pooling`. It needs the corpora `mirex_like` and `greer`.

    Args:
        out: The folder to write into.
        lyrics: The folder that holds the lyrics models `small` and `large`.
        audio: By id, each `mirex_like` clip's valence and arousal, from an audio model that never
            heard its artist.
    """
    exports.begin(out / "pooling")
    songs = [song for song in corpora.read("mirex_like") if song.lyrics and song.id in audio]
    texts = [_words(song.lyrics) for song in songs]
    signs = np.array([_signs(song.columns["adjective"]) for song in songs])
    names = np.array([artists.artist_key(song.artist) or song.id for song in songs])
    sound = np.array([audio[song.id] for song in songs])
    lines = chords.RatedLines.read()
    harmony = lines.held_out_valence()
    weights, rows = {}, []
    for size in ("small", "large"):
        model = lyrics_model.load(lyrics / size)
        words = model.predict(texts)
        axes = [
            Axis.of(name, {"lyrics": values, "audio": sound[:, at]}, signs[:, at], names)
            for at, (name, values) in enumerate(
                {"valence": words.valence, "arousal": words.arousal}.items()
            )
        ]
        on_lines = {"lyrics": model.predict(lines.texts).valence, "chords": harmony}
        axes.append(Axis.of("valence", on_lines, 2 * lines.positive - 1, lines.artists))
        valence, arousal, with_chords = (axis.weights() for axis in axes)
        # No corpus has all three, so chords keep the ratio to the words that they have on greer.
        found = {
            "lyrics": (valence[0], arousal[0]),
            "audio": (valence[1], arousal[1]),
            "chords": (valence[0] * with_chords[1] / with_chords[0], 0.0),
        }
        weights[size] = {name: [round(float(w), 4) for w in pair] for name, pair in found.items()}
        rows += [[size, *axis.row()] for axis in axes]
    header = ["Size", "Axis", "Words with", "Count", "Words", "The other", "Pooled", "Gain"]
    card = pages.render(
        "shipped_pooling.md",
        header=[*header, "Words' share"],
        rows=rows,
        sources=[corpora.get(name).credit for name in ("mirex_like", "greer")],
    )
    about = {"model": "pooling", "research_only": True, "weights": weights}
    exports.finish(out / "pooling", about, card)
