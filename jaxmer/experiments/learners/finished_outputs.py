"""What a finished model says of labelled examples, under the names of their labels."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tqdm

from jaxmer import storage
from jaxmer.datasets import songs as song_loader
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import JaxmerError
from jaxmer.inference import exports, pools, text_models
from jaxmer.inference.predictor import Predictor, Record
from jaxmer.metrics.predictions import Target
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS
from jaxmer.music.songs import Segment, Song
from jaxmer.readers.audio import Waveform

RATE = 16_000  # Of the clips. Each model resamples them to its own rate.
_POLARITIES = ("negative", "positive")
_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class FinishedModel:
    """A model that ships, by its name, or an export, by its folder."""

    source: str

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(pools.load(self.source, reuse=False))  # Opening it cites its weights.

    @functools.cached_property
    def export(self) -> Mapping[str, Any]:
        """The export's model.json, or nothing for a model that ships."""
        folder = storage.local(self.source)
        record = exports.read(folder) if (folder / "model.json").exists() else {}
        return record if self.predictor.model.target else {}

    @functools.cached_property
    def text_model(self) -> text_models.TrainedTextModel | None:
        """An export of the lyrics job is given segments as its run gave them."""
        is_text = self.export.get("model") == "text"
        return text_models.load(storage.local(self.source)) if is_text else None

    @property
    def label_sets(self) -> list[list[str]]:
        """Each set of classes that it can tell apart."""
        labels = list(self.predictor.model.labels)
        if self.export:
            return [labels] if labels else []
        return [[*labels, "neutral"], list(QUADRANTS), [*_POLARITIES, "neutral"]]

    @property
    def ratings(self) -> Sequence[str]:
        """The names of the values that it gives."""
        target = self.predictor.model.target
        return target.names if target and target.is_regression else DIMENSIONS

    def outputs(
        self, songs: Iterable[Song], count: int, target: Target, corpus: str = ""
    ) -> np.ndarray:
        """`[count, names]` outputs, with NaN for a song that the model does not score.

        If the model has a head for the ratings of `corpus`, valence and arousal are that head's.
        """
        remaining = iter(tqdm.tqdm(songs, "Scoring", count, leave=False, disable=None))
        found: list[dict[str, float]] = []
        while group := list(itertools.islice(remaining, _AT_ONCE)):
            for song, mood in zip(group, self.predictor.model.score(group), strict=True):
                found.append(_named(self.predictor.record(song, mood)))
                if (own := mood.by.get("audio", mood).ratings.get(corpus)) is not None:
                    found[-1] |= zip(DIMENSIONS, own[0].tolist(), strict=True)
        return columns(found, target)


def _named(record: Record) -> dict[str, float]:
    """A song's scores under every name that a label may have."""
    song = record["song"]
    felt = 1 - (song["neutral"] or 0)
    named = {name: song[name] for name in ("valence", "arousal", "neutral")}
    if song["valence"] is not None:
        shares = (1 - song["valence"]) / 2, (1 + song["valence"]) / 2
        named |= {name: felt * share for name, share in zip(_POLARITIES, shares, strict=True)}
    named |= (song["quadrants"] or {}) | (song["values"] or {})
    return named | {name: felt * share for name, share in (song["emotions"] or {}).items()}


def columns(found: Sequence[Mapping[str, float]], target: Target) -> np.ndarray:
    """The target's columns of some named scores. The probabilities of classes sum to 1."""
    rows = np.array([[each.get(name) for name in target.names] for each in found], float)
    if np.isnan(rows).any(1).all():
        raise JaxmerError(
            f"the model gives no {', '.join(target.names)} for any example. It may need another "
            "input, language or kind of label; `jaxmer predict` shows what it makes of a song"
        )
    if target.kind == "classes":
        rows /= np.maximum(rows.sum(1, keepdims=True), 1e-30)
    return rows


def of_texts(texts: Iterable[str]) -> Iterator[Song]:
    for text in texts:
        yield from song_loader.load(Song("", (Segment(text),)))


def of_clip(dataset: Dataset, row: int) -> Song:
    """The part of a song that an example labels: its lines, their chords, and its sound."""
    example, song, waveform = dataset.examples[row], dataset.songs[row], None
    start, end = example.start or 0.0, example.end or np.inf
    inside = [
        Segment(line.text, cast=line.cast)
        for line in song.lines
        if line.start is None or start <= (line.start + (line.end or line.start)) / 2 <= end
    ]
    is_whole = len(inside) == len(song.lines)
    chords = song.chords if is_whole else tuple(line.cast for line in inside if line.cast)
    if example.text and not any(line.text for line in inside):  # Whisper heard it.
        inside.append(Segment(example.text))
    if dataset.present["audio"][row] and (sound := dataset.forms.get("mixture")):
        waveform = Waveform(Song(audio=sound.read(row, 0, sound.lengths[row]), rate=RATE))
    lines = tuple(inside)
    return dataclasses.replace(song, lines=lines, written=(), chords=chords, waveform=waveform)
