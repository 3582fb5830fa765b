"""The export of a training job, as a model for `predict`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxmer.inference import answers, checksums, exports, scorers
from jaxmer.inference.answers import Answer, Row
from jaxmer.inference.scorers.scores import Scores
from jaxmer.music.emotions import EMOTIONS, QUADRANTS
from jaxmer.music.songs import Song

FOREIGN = "the lyrics are not in English, the model's language, and are not scored"


class ExportedModel:
    """A `SongModel` of one export.

    Its classes are given as `emotions`, and also as `quadrants` if they are those four. The
    labels of a multi-label model need not sum to 1. A regression gives valence and arousal on its
    labels' own scale.

    Args:
        folder: What `jaxmer export` wrote.
    """

    def __init__(self, folder: Path) -> None:
        self._scorer = scorers.load(folder)
        self._outputs = list(self._scorer.target.names)
        self._regression = self._scorer.target.is_regression
        self._quadrants = self._scorer.target.kind == "classes" and set(self._outputs) == set(
            QUADRANTS
        )
        self.name = checksums.name(folder.resolve().name, [folder])
        self.labels = list(EMOTIONS) if set(self._outputs) == set(EMOTIONS) else self._outputs
        if self._regression:
            self.labels = []
        self.reads = self._scorer.reads
        self.languages = self._scorer.languages
        self.research_only: bool | None = exports.read(folder).get("research_only")
        self.spaces: Mapping[str, str] = {}
        self.widths: Mapping[str, int] = {}

    def is_music(self, piece: Song) -> bool:
        """An export takes every recording for music."""
        return True

    def answer(self, pieces: Sequence[Song]) -> list[Answer]:
        """Returns an answer for each song."""
        return [self._answer(scores) for scores in self._scorer.score(pieces)]

    def _answer(self, scores: Scores) -> Answer:
        outputs = scores.rows
        members = scores.members or dict.fromkeys(self.reads, scores)
        views = {name: self._places(each.rows) for name, each in members.items()}
        places = self._places(outputs)
        rows = [
            self._row(values, places[at], {name: view[at] for name, view in views.items()})
            for at, values in enumerate(outputs)
        ]
        return Answer(rows, scores.used, {"lyrics": FOREIGN} if scores.foreign else {})

    def _columns(self, outputs: np.ndarray, names: Sequence[str]) -> np.ndarray:
        return outputs[..., [self._outputs.index(name) for name in names]]

    def _places(self, outputs: np.ndarray) -> np.ndarray:
        """Valence and arousal `[rows, 2]`, or NaN if the labels say nothing of them."""
        if self._regression:
            return self._columns(outputs, ("valence", "arousal"))
        if self._quadrants:
            signs = np.array(list(QUADRANTS.values()))
            return np.clip(self._columns(outputs, list(QUADRANTS)) @ signs, -1, 1)
        return np.full((len(outputs), 2), np.nan)

    def _row(self, outputs: np.ndarray, place: np.ndarray, views: Mapping[str, np.ndarray]) -> Row:
        def shares(names: Sequence[str]) -> dict[str, float] | None:
            return answers.named(names, self._columns(outputs, names))

        return answers.row(
            emotions=shares(self.labels) if self.labels else None,
            quadrants=shares(list(QUADRANTS)) if self._quadrants else None,
            place=answers.point(place),
            by={name: answers.point(view) for name, view in views.items()},
        )
