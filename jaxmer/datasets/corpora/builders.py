"""The TFDS builder of a corpus, and its records, in which what is absent is -1, NaN or empty."""

import collections
import contextlib
import hashlib
import importlib.util
import inspect
import io
import math
import os
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
import tensorflow_datasets as tfds

from jaxmer import storage
from jaxmer.datasets.corpora.corpus import Corpus, locate
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import caches
from jaxmer.music import chords, keys
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import OTHER_LABELS, Segment, Song
from jaxmer.progress import progress
from jaxmer.readers import audio, files, sheets
from jaxmer.readers.tables import clips

PREFIX = "jaxmer_"
# Neither needs TensorFlow. array-record has no build for Windows or Intel Macs.
FILE_FORMAT = "array_record" if importlib.util.find_spec("array_record") else "parquet"

_Text, _Sequence = tfds.features.Text, tfds.features.Sequence
_TEXTS = {
    "lyrics": ("id", "title", "artist", "language"),
    "recordings": ("id", "title", "artist", "audio", "lyrics"),
    "sheets": ("title", "artist", "declared_key", "path"),
    "clips": ("id", "song", "artist", "key"),
    "stems": ("name", "singer", "voice"),
}
_FIELDS = {"song": "title", "key": "declared_key"}  # Where a `Song` has another name for one.
_LINE = ("text", "chords", "cast")


class CorpusBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A corpus in its own splits, or with none, all in "train".

    `path` is its folder, if that is neither in `$JAXMER_CORPORA` nor to be downloaded. TFDS keys
    its cache by name and version alone, so the config is named for all that the records depend on.
    Damaged records are made again.
    """

    VERSION = tfds.core.Version("2.0.0")
    corpus: ClassVar[Corpus]

    def __init__(
        self, *, path: str | Path = "", data_dir: str | Path | None = None, **options: Any
    ) -> None:
        self._folder = locate(self.corpus, str(path))
        config = tfds.core.BuilderConfig(name=_fingerprint(self._folder, self.corpus))
        root = Path(data_dir or storage.cache_folder() / "tfds").expanduser()
        self._entry = root / self.name / config.name
        caches.discard_if_damaged(self._entry)
        super().__init__(data_dir=root, **options | {"config": config, "file_format": FILE_FORMAT})

    def download_and_prepare(self, **_: Any) -> None:
        """Writes the records, unless the cache has them. No bucket is asked for a ready copy."""
        prepare = super().download_and_prepare
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        tfds.disable_progress_bar()
        with contextlib.redirect_stdout(io.StringIO()):  # Standard output is for results.
            caches.ensure(self._entry, lambda _: prepare(download_config=offline))
        self.info.read_from_directory(self.data_dir)  # Another job may have prepared it.

    def as_data_source(self, split: Any = None, **options: Any) -> Any:
        """Refuses a slice such as `train[:80%]` of Parquet files, for which TFDS would give all."""
        if FILE_FORMAT == "parquet" and any("[" in str(s) for s in jax.tree.leaves(split)):
            raise JaxmerError(f"the slice {split} needs array-record; open the whole split")
        return super().as_data_source(split, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """A data loader's workers are sent the builder, whose class no module holds."""
        return builder, (self.corpus.name, str(self._folder), self._data_dir_root)

    def _info(self) -> tfds.core.DatasetInfo:
        credit = ("description", "homepage", "license", "citation")
        return tfds.core.DatasetInfo(
            builder=self,
            features=_features(self.corpus),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
            **{name: getattr(self.corpus, name) for name in credit},
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        found = self.corpus.read(self._folder)
        items, errors = files.separate(progress(found, f"Reading {self._folder.name}"))
        if not items:
            raise files.nothing_read(self._folder, errors, "nothing to read")
        self.info.metadata["unreadable"] = [[e.path, e.reason, str(e)] for e in errors]
        parts = collections.defaultdict(list)
        for item in items:
            parts[getattr(item, "split", "") or "train"].append(item)
        return {part: self._generate_examples(members) for part, members in parts.items()}

    def _generate_examples(self, items: list[Any]) -> Iterator[tuple[int, dict[str, Any]]]:
        return enumerate(_encode(self.corpus, item) for item in items)

    def songs(self) -> Iterator[Song]:
        """The songs of a corpus of sheets."""
        self.download_and_prepare()
        return map(_decode_song, self.as_data_source("train"))

    @property
    def unreadable(self) -> list[FileError]:
        """The files that were skipped, once the records are prepared."""
        errors = []
        for path, reason, message in self.info.metadata["unreadable"]:
            errors.append(FileError(path, reason))
            errors[-1].args = (message,)
        return errors


class OwnSheets(CorpusBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The sheets in a user's file or folder."""

    corpus = Corpus(name="own_sheets", kind="sheets", read=sheets.read_sheets)


_BUILDERS: dict[str, type[CorpusBuilder]] = {}


def register(corpus: Corpus) -> None:
    """Defines the corpus's builder, which registers it with TFDS."""
    if corpus.name not in _BUILDERS:
        members = {"name": PREFIX + corpus.name, "__module__": __name__}
        _BUILDERS[corpus.name] = type(corpus.name, (CorpusBuilder,), members)
    _BUILDERS[corpus.name].corpus = corpus


def builder(name: str, path: str = "", data_dir: str | None = None) -> CorpusBuilder:
    return _BUILDERS[name](path=path, data_dir=data_dir)


def _fingerprint(folder: Path, corpus: Corpus) -> str:
    """Stands for the files and for the code that reads them, so that no edit meets the cache."""
    package = Path(str(resources.files("jaxmer")))
    code = [
        file
        for part in ("readers", "music", "datasets/corpora")
        for file in sorted(package.glob(f"{part}/**/*.py"))
    ]
    checksums = corpus.checksums()
    verified = checksums and all(checksums.values())
    about = f"{folder} {checksums} {corpus.classes} {corpus.labels} {FILE_FORMAT}"
    digest = hashlib.sha256(os.fsencode(about))
    for path in (
        *code,
        Path(inspect.getfile(corpus.read)),
        *(() if verified else files.walk(folder)),
    ):
        try:  # Of a recording, only the path is stored.
            content = b"" if audio.is_audio(path) else files.read_bytes(path)
        except FileError as error:
            content = os.fsencode(str(error))
        digest.update(os.fsencode(path) + hashlib.sha256(content).digest())
    return digest.hexdigest()[:20]


def _features(corpus: Corpus) -> tfds.features.FeaturesDict:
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
            found["ratings"] = _Sequence(tfds.features.ClassLabel(names=corpus.classes))
        case "stems":
            found["accompaniment"] = _Sequence(_Text())
    if corpus.kind == "recordings":
        found["columns"] = _Sequence({"name": _Text(), "value": _Text()})
        found["curve"] = _Sequence(dict.fromkeys(("time", *DIMENSIONS), np.float32))
    return tfds.features.FeaturesDict(found)


def _encode(corpus: Corpus, item: Any) -> dict[str, Any]:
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


def _decode_song(record: dict[str, Any]) -> Song:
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
        found["label"] = tfds.features.ClassLabel(names=corpus.classes)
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
        marks = dict(span.labels)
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
