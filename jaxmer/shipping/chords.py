"""The chord model that ships: valence from Greer et al.'s positive and negative lines."""

import dataclasses
from pathlib import Path

import numpy as np
from sklearn import linear_model, model_selection

from jaxmer.datasets import corpora, splits
from jaxmer.features import harmony
from jaxmer.inference import exports
from jaxmer.metrics import scores
from jaxmer.readers.sheets import greer
from jaxmer.reports import pages
from jaxmer.reports.tables import with_interval


@dataclasses.dataclass(frozen=True)
class RatedLines:
    """The lines of `greer` that were rated positive or negative."""

    texts: list[str]
    features: np.ndarray  # A row of `harmony.in_context` for each.
    positive: np.ndarray
    artists: np.ndarray

    @classmethod
    def read(cls) -> "RatedLines":
        songs = greer.read_contexts(corpora.locate(corpora.get("greer")))
        clips = [
            c for c in corpora.read("greer_clips") if c.lines[0].label in ("negative", "positive")
        ]
        in_c = [
            [chord.transpose(-clip.declared_key.tonic) for chord in clip.lines[0].cast]
            for clip in clips
        ]
        features = [
            harmony.in_context([cast], songs[clip.id])[1]
            for cast, clip in zip(in_c, clips, strict=True)
        ]
        return cls(
            [clip.lines[0].text for clip in clips],
            np.array(features),
            np.array([clip.lines[0].label == "positive" for clip in clips]),
            np.array([clip.artist for clip in clips]),
        )

    @property
    def folds(self) -> np.ndarray:
        return splits.grouped_folds(self.positive, self.artists, 10, 0)

    def held_out_valence(self) -> np.ndarray:
        """Each line's valence, from a model that never saw its artist."""
        shares = model_selection.cross_val_predict(
            _classifier(),
            self.features,
            self.positive,
            groups=self.folds,
            cv=model_selection.LeaveOneGroupOut(),
            method="predict_proba",
        )
        return np.asarray(shares[:, 1] - shares[:, 0])


def _classifier() -> linear_model.LogisticRegression:
    return linear_model.LogisticRegression(class_weight="balanced", tol=1e-8, max_iter=1_000)


def build(out: Path) -> None:
    """Writes the export `out/chords`. It needs the corpus `greer`."""
    exports.begin(out / "chords")
    lines = RatedLines.read()
    model = _classifier().fit(lines.features, lines.positive)
    weights = np.append(model.coef_, model.intercept_).round(4).tolist()
    card = pages.render(
        "shipped_chords.md",
        source=corpora.get("greer").credit,
        count=len(lines.texts),
        auc=with_interval(scores.auc(lines.held_out_valence(), lines.positive, lines.folds), "auc"),
        minor=with_interval(scores.auc(-lines.features[:, 0], lines.positive, lines.folds), "auc"),
        weights=dict(zip(harmony.NAMES, weights, strict=False)),
    )
    about = {"model": "chords", "research_only": True, "weights": weights}
    exports.finish(out / "chords", about, card)
