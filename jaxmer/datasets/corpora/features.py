"""The TFDS features of each kind of corpus. What is absent is -1, NaN or empty."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from tensorflow_datasets import features as tfds_features

from jaxmer.datasets.corpora.corpus import Corpus
from jaxmer.music import chords, keys
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import OTHER_LABELS, Segment, Song
from jaxmer.readers.tables import clips

_Text, _Sequence = tfds_features.Text, tfds_features.Sequence
_TEXTS = {
    "lyrics": ("id", "title", "artist", "language"),
    "recordings": ("id", "title", "artist", "audio", "lyrics"),
    "sheets": ("title", "artist", "declared_key", "path"),
    "clips": ("id", "song", "artist", "key"),
    "stems": ("name", "singer", "voice"),
}
_FIELDS = {"song": "title", "key": "declared_key"}  # Where a `Song` has another name for one.
_LINE = ("text", "chords", "cast")


def describe(corpus: Corpus) -> tfds_features.FeaturesDict:
    found: dict[str, Any] = {name: _Text() for name in _TEXTS[corpus.kind]}
    match corpus.kind:
        case "lyrics" | "recordings":
            span = {"text": _Text(), "start": np.float32, "end": np.float32}
            found |= {"text": _Text(), "spans": _Sequence(span | _rating_features(corpus))}
            found |= _rating_features(corpus)
        case "sheets":
            found["lines"] = _Sequence({name: _Text() for name in _LINE})
        case "clips":
            found |= {name: _Text() for name in _LINE} | _rating_features(corpus)
            found["ratings"] = _Sequence(tfds_features.ClassLabel(names=corpus.classes))
        case "stems":
            found["accompaniment"] = _Sequence(_Text())
    if corpus.kind == "recordings":
        found["columns"] = _Sequence({"name": _Text(), "value": _Text()})
        found["curve"] = _Sequence(dict.fromkeys(("time", *DIMENSIONS), np.float32))
    return tfds_features.FeaturesDict(found)


def encode(corpus: Corpus, item: Any) -> dict[str, Any]:
    """The record of one item of the corpus."""
    record: dict[str, Any] = {
        name: str(getattr(item, _FIELDS.get(name, name)) or "").encode(errors="replace").decode()
        for name in _TEXTS[corpus.kind]
    }
    match corpus.kind:
        case "lyrics":
            record |= _encode_spans(corpus, item.lines)
        case "recordings":
            record |= _encode_spans(corpus, item.lines)
            record["columns"] = {"name": list(item.columns), "value": list(item.columns.values())}
            curve = item.curve
            series = [curve.times, *curve.values.T] if curve else np.zeros((3, 0))
            record["curve"] = dict(zip(("time", *DIMENSIONS), np.float32(series), strict=True))  # type: ignore[arg-type,call-overload]
        case "sheets":
            record["lines"] = list(map(_encode_line, item.lines))
        case "clips":
            record |= _encode_line(item.lines[0]) | _encode_rating(corpus, item.lines[0])
            record["ratings"] = list(clips.annotations(item))
        case "stems":
            record["accompaniment"] = list(map(str, item.rest))
    return record


def decode_song(record: dict[str, Any]) -> Song:
    title, artist, key, path = (record[name].decode() for name in _TEXTS["sheets"])
    rows = zip(*(map(bytes.decode, record["lines"][name]) for name in _LINE), strict=True)
    lines = tuple(
        Segment(text, chords=tuple(symbols.split()), cast=chords.cast_all(tuple(cast.split())))
        for text, symbols, cast in rows
    )
    return Song("", lines, title, artist, path=path, declared_key=keys.parse_key(key))


def _mark_type(corpus: Corpus) -> Any:
    """People mark a label or not, and a model gives its probability. -1 is not rated."""
    return np.float32 if corpus.model_labelled else np.int32


def _rating_features(corpus: Corpus) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(DIMENSIONS if corpus.scale else (), np.float32)
    if corpus.classes:
        found["label"] = tfds_features.ClassLabel(names=corpus.classes)
    if corpus.labels:
        found["labels"] = dict.fromkeys(corpus.labels, _mark_type(corpus))
    return found


def _encode_rating(corpus: Corpus, span: Segment) -> dict[str, Any]:
    record: dict[str, Any] = {}
    if corpus.scale:
        record |= zip(DIMENSIONS, span.values or (math.nan, math.nan), strict=True)
    if corpus.classes:
        record["label"] = span.label or -1
    if corpus.labels:
        marks: dict[str, int] = dict(span.labels)
        others = marks.get(OTHER_LABELS, -1)
        record["labels"] = {
            name: _mark_type(corpus)(marks.get(name, others)) for name in corpus.labels
        }
    return record


def _encode_spans(corpus: Corpus, spans: Sequence[Segment]) -> dict[str, Any]:
    """Each span; and for the song, all its words, and the rating that its spans share."""
    rows = [
        {
            "text": span.text,
            "start": math.nan if span.start is None else span.start,
            "end": math.nan if span.end is None else span.end,
            **_encode_rating(corpus, span),
        }
        for span in spans
    ]
    shared = spans[0] if len({span.rating for span in spans}) == 1 else Segment()
    text = "\n".join(span.text for span in spans if span.text)
    return {"spans": rows, "text": text, **_encode_rating(corpus, shared)}


def _encode_line(line: Segment) -> dict[str, str]:
    return {
        "text": line.text,
        "chords": " ".join(line.chords),
        "cast": " ".join(map(str, line.cast)),
    }
