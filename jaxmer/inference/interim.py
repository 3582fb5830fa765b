"""The present shipped exports as an ensemble, until their successors replace them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxmer.datasets.pieces import Piece
from jaxmer.inference import checksums, ensemble, exports, scorers
from jaxmer.inference.moods import EMOTIONS, QUADRANTS, Mood


def _shares(name: str, pieces: Sequence[Piece], labels: Any, loaded: dict) -> list[Any]:
    scorer = loaded[name] = loaded.get(name) or scorers.load(exports.SHIPPED / name)
    order = [list(scorer.target.names).index(label) for label in labels]
    return [(s.rows[:, order], s) for s in scorer.score(pieces)]


@dataclasses.dataclass
class _Member:
    source: Any
    loaded: dict = dataclasses.field(default_factory=dict)

    def score(self, pieces: Sequence[Piece]) -> list[Mood]:
        name = {"lyrics": "quadrants", "audio": "sound", "chords": "chords"}[self.source]
        moods = [
            Mood(
                quadrants=q,
                valence_arousal=q @ np.array(list(QUADRANTS.values())),
                embedding=None if name == "chords" else np.sqrt(q),
                reason="the lyrics are not in English" if s.foreign else "",
            )
            for q, s in _shares(name, pieces, QUADRANTS, self.loaded)
        ]
        if self.source == "lyrics":
            found = _shares("emotions", pieces, EMOTIONS, self.loaded)
            moods = [
                dataclasses.replace(mood, emotions=e, neutral=1 - e.max(1))
                for mood, (e, _) in zip(moods, found, strict=True)
            ]
        return moods


class Interim(ensemble.Ensemble):
    def __init__(self) -> None:
        names = {"lyrics": "quadrants", "audio": "sound", "chords": "chords"}
        self._folders = {source: exports.SHIPPED / name for source, name in names.items()}
        self._member = {source: _Member(source) for source in names}.__getitem__
        self._weights = dict.fromkeys(names, (2.0, 2.0))
        self.name = checksums.name("small", self._folders.values())
        self.labels, self.reads = list(EMOTIONS), frozenset(names)
        self.widths = {"lyrics": 4, "audio": 4}
        self.languages, self.research_only = ["en"], True
