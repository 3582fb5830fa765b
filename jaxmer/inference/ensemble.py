"""The models that ship, one for each input, and the one answer that they give together."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import scipy.special

from jaxmer.inference import answers, checksums, exports, networks
from jaxmer.inference.answers import Answer
from jaxmer.inference.moods import Mood, MoodModel
from jaxmer.music.emotions import EMOTIONS, QUADRANTS
from jaxmer.music.songs import Song

SIZES = {
    "small": ("small", "audio", "chords"),
    "large": ("large", "audio", "chords"),
    "open": ("open",),
}
"""The folders of `exports.SHIPPED` that make up each size."""

KINDS = {"lyrics": "lyrics", "sound": "audio", "chords": "chords"}
"""The input that each kind of export reads."""

Weights = Mapping[str, Sequence[float]]
"""For each input, the log-odds of a positive sign that a unit of its valence, and arousal, adds."""

_SIGNS = np.array(list(QUADRANTS.values()))


class Ensemble:
    """A `SongModel` of one model for each input. Each is loaded when a song first needs it.

    Args:
        title: The start of its name.
        folders: Exports of the `KINDS`.
        pooling: The export with each size's `Weights`. One model alone needs none.
    """

    def __init__(self, title: str, folders: Sequence[Path], pooling: Path | None = None) -> None:
        records = [exports.read(folder) for folder in folders]
        sources = [KINDS[record["model"]] for record in records]
        self._folders = dict(zip(sources, folders, strict=True))
        self._member: Callable[[str], MoodModel] = functools.cache(
            lambda source: networks.load(self._folders[source])
        )
        self._weights: Weights = dict.fromkeys(sources, (1.0, 1.0))
        if pooling:
            self._weights = exports.read(pooling, "pooling")["weights"][title]
        self.name = checksums.name(title, [*folders, pooling] if pooling else folders)
        self.labels = list(EMOTIONS) if "lyrics" in sources else []
        self.reads = frozenset(sources)
        self.languages: Sequence[str] | None = records[0].get("languages")
        self.widths = {s: r["width"] for s, r in zip(sources, records, strict=True) if "width" in r}
        self.research_only = any(record["research_only"] for record in records)

    @classmethod
    def shipped(cls, size: str) -> "Ensemble":
        """One of the `SIZES`."""
        folders = [exports.SHIPPED / name for name in SIZES[size]]
        return cls(size, folders, exports.SHIPPED / "pooling" if len(folders) > 1 else None)

    @functools.cached_property
    def spaces(self) -> Mapping[str, str]:
        """For each input that gets vectors, the name of the model that makes them."""
        return {
            source: checksums.name(folder.name, [folder])
            for source, folder in self._folders.items()
            if source in self.widths
        }

    def is_music(self, piece: Song) -> bool:
        """False for a recording that the audio model takes for noise, a tone or speech."""
        return "audio" not in self.reads or self._member("audio").score([piece])[0].answered

    def answer(self, pieces: Sequence[Song]) -> list[Answer]:
        """Returns an answer for each song."""
        moods: list[dict[str, Mood]] = [{} for _ in pieces]
        for source in self._folders:
            having = [at for at, piece in enumerate(pieces) if _has(piece, source)]
            found = self._member(source).score([pieces[at] for at in having]) if having else []
            for at, mood in zip(having, found, strict=True):
                moods[at][source] = mood
        return [
            _answer(each, self._weights, 1 + len(piece.lines))
            for each, piece in zip(moods, pieces, strict=True)
        ]


def _has(piece: Song, source: str) -> bool:
    if source == "lyrics":
        return any(line.text for line in piece.lines)
    return bool(piece.chords) if source == "chords" else piece.waveform is not None


def pool(moods: Mapping[str, Mood], weights: Weights, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Pools the inputs' views of a song and of its lines.

    Valence is the weighted mean of the valences that there are, and so is arousal. The weighted
    sum is the log-odds of a positive sign, and the two signs give the quadrants, which therefore
    agree with the values. Where one input alone speaks, its own quadrants stand.

    Args:
        moods: The view of each input that gave an answer.
        weights: See `Weights`.
        rows: One for the song, and one for each line.

    Returns:
        Valence and arousal `[rows, 2]`, and the quadrants' probabilities `[rows, 4]`. Both are NaN
        where no input supports them.
    """
    values = np.reshape([mood.valence_arousal for mood in moods.values()], (-1, rows, 2))
    present = ~np.isnan(values)
    scales = np.reshape([weights[source] for source in moods], (-1, 1, 2)) * present
    log_odds = (scales * np.nan_to_num(values)).sum(0)
    with np.errstate(invalid="ignore"):
        pooled = log_odds / scales.sum(0)
    quadrants = scipy.special.expit(log_odds[:, None] * _SIGNS).prod(-1)
    quadrants[np.isnan(pooled).any(1)] = np.nan
    speaking = present.any(-1)
    for mood, speaks in zip(moods.values(), speaking, strict=True):
        if mood.quadrants is not None:
            alone = speaks & (speaking.sum(0) == 1)
            quadrants[alone] = mood.quadrants[alone]
    return pooled, quadrants


def _answer(moods: Mapping[str, Mood], weights: Weights, rows: int) -> Answer:
    answered = {source: mood for source, mood in moods.items() if mood.answered}
    places, quadrants = pool(answered, weights, rows)
    words = answered.get("lyrics", Mood())
    emotions = np.full((rows, 1), np.nan) if words.emotions is None else words.emotions
    neutral = np.full(rows, np.nan) if words.neutral is None else words.neutral
    views = {s: m.valence_arousal for s, m in answered.items() if m.valence_arousal is not None}
    scores = [
        answers.row(
            emotions=answers.named(EMOTIONS, emotions[at]),
            neutral=answers.number(neutral[at]),
            quadrants=answers.named(list(QUADRANTS), quadrants[at]),
            place=answers.point(places[at]),
            by={source: answers.point(view[at]) for source, view in views.items()},
        )
        for at in range(rows)
    ]
    return Answer(
        scores,
        frozenset(answered),
        {source: mood.reason for source, mood in moods.items() if mood.reason},
        {source: mood.embedding for source, mood in answered.items() if mood.embedding is not None},
    )
