"""The export of a training job, as a model for `predict`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxmer.datasets.pieces import Piece
from jaxmer.inference import answers, checksums, exports, scorers
from jaxmer.inference.answers import Answer, Row
from jaxmer.inference.moods import EMOTIONS, QUADRANTS

FOREIGN = "the lyrics are not in English, the model's language, and are not scored"


class ExportedModel:
    """A `SongModel` of one export.

    Its classes are given as `emotions`, and also as `quadrants` if they are those four. A
    regression gives valence and arousal on its labels' own scale.

    Args:
        folder: What `jaxmer export` wrote.
    """

    def __init__(self, folder: Path) -> None:
        self._scorer = scorers.load(folder)
        self._outputs = list(self._scorer.labels)
        self._regression = isinstance(self._scorer, scorers.TextScorer) and bool(
            self._scorer.model.blueprint.scaling
        )
        self.name = checksums.name(folder.resolve().name, [folder])
        self.labels = list(EMOTIONS) if set(self._outputs) == set(EMOTIONS) else self._outputs
        if self._regression:
            self.labels = []
        self.reads = self._scorer.reads
        self.languages: Sequence[str] | None = None
        self.research_only: bool | None = exports.read(folder).get("research_only")
        self.spaces: Mapping[str, str] = {}
        self.widths: Mapping[str, int] = {}

    def is_music(self, piece: Piece) -> bool:
        """An export takes every recording for music."""
        return True

    def answer(self, pieces: Sequence[Piece]) -> list[Answer]:
        """Returns an answer for each song."""
        return [self._answer(scores) for scores in self._scorer.score(pieces)]

    def _answer(self, scores: scorers.Scores) -> Answer:
        outputs = self._stacked(scores)
        members = scores.members or dict.fromkeys(self.reads, scores)
        views = {name: self._places(self._stacked(each)) for name, each in members.items()}
        places = self._places(outputs)
        rows = [
            self._row(values, places[at], {name: view[at] for name, view in views.items()})
            for at, values in enumerate(outputs)
        ]
        return Answer(rows, scores.used, {"lyrics": FOREIGN} if scores.foreign else {})

    def _stacked(self, scores: scorers.Scores) -> np.ndarray:
        rows = np.vstack([scores.song, scores.lines])
        return rows if self._regression else np.exp(rows)

    def _columns(self, outputs: np.ndarray, names: Sequence[str]) -> np.ndarray:
        return outputs[..., [self._outputs.index(name) for name in names]]

    def _places(self, outputs: np.ndarray) -> np.ndarray:
        """Valence and arousal `[rows, 2]`, or NaN if the labels say nothing of them."""
        if self._regression:
            return self._columns(outputs, ("valence", "arousal"))
        if set(self._outputs) == set(QUADRANTS):
            signs = np.array(list(QUADRANTS.values()))
            return np.clip(self._columns(outputs, list(QUADRANTS)) @ signs, -1, 1)
        return np.full((len(outputs), 2), np.nan)

    def _row(self, outputs: np.ndarray, place: np.ndarray, views: Mapping[str, np.ndarray]) -> Row:
        def shares(names: Sequence[str]) -> dict[str, float] | None:
            return answers.named(names, self._columns(outputs, names))

        return answers.row(
            emotions=shares(self.labels) if self.labels else None,
            quadrants=shares(list(QUADRANTS)) if set(self.labels) == set(QUADRANTS) else None,
            place=answers.point(place),
            by={name: answers.point(view) for name, view in views.items()},
        )
