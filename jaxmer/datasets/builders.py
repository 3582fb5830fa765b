"""TFDS builders for songs, clips and lyrics. They need neither TensorFlow nor the network."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
import tqdm

from jaxmer import storage
from jaxmer.datasets import corpora
from jaxmer.errors import FileError, JaxmerError
from jaxmer.log import logger
from jaxmer.music import chords, keys
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import LabelledClip, Line, Song
from jaxmer.readers import billboard, files, greer, lyric_files, sheets, text_corpora

Example = dict[str, Any]


def prepare(builder: tfds.core.DatasetBuilder) -> None:
    """Writes a dataset's records, unless the cache has them."""
    tfds.disable_progress_bar()
    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    # Jobs that start together take turns. Standard output is for results.
    with (
        storage.locked(Path(builder.data_dir).parent / ".lock"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        builder.download_and_prepare(download_config=offline)
        builder.info.read_from_directory(builder.data_dir)  # Another job may have prepared it.


class _Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """One split of records, read from `folder`. Files that could not be read go in the metadata.

    TFDS keys its cache by name and version alone, so the config's name holds a fingerprint of the
    files and of the readers' code: an edit to either is never answered from the cache.
    """

    VERSION = tfds.core.Version("1.0.0")
    FIELDS: tuple[str, ...]

    def __init__(
        self,
        folder: Path,
        read: Callable[[Path], Iterable[Any]],
        corpus: corpora.Corpus | None,
        *,
        also: str = "",
    ) -> None:
        """`also` stands for anything else that `read` depends on."""
        self._folder, self._read, self._corpus = folder, read, corpus
        name = f"{corpus.name if corpus else 'own'}_{_fingerprint(folder, corpus, also)}"
        super().__init__(
            data_dir=storage.cache_folder() / "tfds",
            config=tfds.core.BuilderConfig(name=name),
            file_format="array_record",
        )

    def _info(self) -> tfds.core.DatasetInfo:
        credit = ("description", "homepage", "license", "citation") if self._corpus else ()
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(
                {name: tfds.features.Text() for name in self.FIELDS}
            ),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
            **{name: getattr(self._corpus, name) for name in credit},
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, Example]]:
        unreadable = []
        count = 0
        items = tqdm.tqdm(
            self._read(self._folder), f"Reading {self._folder.name}", leave=False, disable=None
        )
        for count, item in enumerate(items, 1):
            if isinstance(item, FileError):
                unreadable.append(item)
            else:
                yield count, self._encode(item)
        if count == len(unreadable):
            raise nothing_read(self._folder, unreadable)
        self.info.metadata["unreadable"] = list(map(problem, unreadable))

    def _encode(self, item: Any) -> Example:
        raise NotImplementedError

    def _records(self) -> Iterator[dict[str, str]]:
        prepare(self)
        for record in self.as_data_source("train"):
            yield {name: value.decode() for name, value in record.items()}

    @property
    def unreadable(self) -> list[dict[str, str]]:
        """The path, reason and message of each file that was skipped. Read the records first."""
        return list(self.info.metadata["unreadable"])


class Songs(_Builder, skip_registration=True):  # type: ignore[call-arg]
    """Songs as performed. `text`, `chords` and `cast` each hold one row for each line."""

    FIELDS = ("title", "artist", "key", "path", "text", "chords", "cast")

    def _encode(self, item: Song) -> Example:
        rows = [_encode_line(line) for line in item.lines]
        return {
            "title": item.title or "",
            "artist": item.artist or "",
            "key": str(item.declared_key or ""),
            "path": item.path.encode(errors="replace").decode(),
            **{name: "\n".join(row[name] for row in rows) for name in ("text", "chords", "cast")},
        }

    def songs(self) -> Iterator[Song]:
        for record in self._records():
            rows = (record[name].split("\n") for name in ("text", "chords", "cast"))
            yield Song(
                tuple(map(_decode_line, *rows)),
                record["title"] or None,
                record["artist"] or None,
                keys.parse_key(record["key"]),
                record["path"],
            )


class Clips(_Builder, skip_registration=True):  # type: ignore[call-arg]
    """Labelled lines."""

    FIELDS = ("id", "label", "song", "artist", "key", "ratings", "text", "chords", "cast")

    def _encode(self, item: LabelledClip) -> Example:
        return {
            **{name: getattr(item, name) for name in ("id", "label", "song", "artist")},
            "key": str(item.key or ""),
            "ratings": " ".join(item.ratings),
            **_encode_line(item.line),
        }

    def clips(self) -> Iterator[LabelledClip]:
        for record in self._records():
            line = _decode_line(record.pop("text"), record.pop("chords"), record.pop("cast"))
            key, ratings = keys.parse_key(record["key"]), tuple(record["ratings"].split())
            yield LabelledClip(
                record["id"],
                line,
                record["label"],
                record["song"],
                record["artist"],
                key,
                ratings=ratings,
            )


class Texts(_Builder, skip_registration=True):  # type: ignore[call-arg]
    """The lyrics of songs. `lines` is a JSON list of [text, start, end, label, values, source]."""

    FIELDS = ("id", "title", "artist", "split", "duration", "lines")

    def _encode(self, item: Lyrics) -> Example:
        lines = [[getattr(line, name) for name in Passage.__slots__] for line in item.lines]
        names = {
            name: getattr(item, name).encode(errors="replace").decode() for name in self.FIELDS[:4]
        }
        return names | {"duration": json.dumps(item.duration), "lines": json.dumps(lines)}

    def lyrics(self) -> Iterator[Lyrics]:
        for record in self._records():
            lines = tuple(
                Passage(text, start, end, label, tuple(values), source)
                for text, start, end, label, values, source in json.loads(record["lines"])
            )
            yield Lyrics(
                record["id"],
                lines,
                record["title"],
                record["artist"],
                json.loads(record["duration"]),
                record["split"],
            )


def own_texts(path: Path, table: Path | None, *, targets: Sequence[str], column: str) -> Texts:
    """A user's labelled lyrics; see `lyric_files.read_labelled`."""
    read = functools.partial(lyric_files.read_labelled, table=table, targets=targets, column=column)
    return Texts(
        path, read, None, also=f"{targets} {column} {table and _fingerprint(table, None, '')}"
    )


def own_unlabelled(path: Path) -> Texts:
    return Texts(path, functools.partial(files.read_each, read=lyric_files.read_lyrics), None)


def public_texts(name: str) -> Texts:
    corpus = corpora.CORPORA[name]
    return Texts(corpora.locate(corpus), text_corpora.READERS[name], corpus)


def own_songs(path: Path) -> Songs:
    """The sheets in a user's file or folder."""
    return Songs(path, sheets.read_sheets, None)


def public_songs(name: str) -> Songs:
    corpus = corpora.CORPORA[name]
    read = greer.read_songs if name == "greer" else functools.partial(_read_listed, corpus)
    return Songs(corpora.locate(corpus), read, corpus)


def greer_clips() -> Clips:
    corpus = corpora.CORPORA["greer"]
    return Clips(corpora.locate(corpus), greer.read_clips, corpus)


def problem(error: FileError) -> dict[str, str]:
    return {"path": error.path, "reason": error.reason, "message": str(error)}


def log_skipped(problems: Sequence[dict[str, str]], most: int = 10) -> None:
    for each in problems[:most]:
        logger.warning("Skipped %s", each["message"])
    if len(problems) > most:
        logger.warning("Skipped %d more files; `jaxmer read` names them all.", len(problems) - most)


def _read_listed(corpus: corpora.Corpus, folder: Path) -> Iterator[Song | FileError]:
    """Reads just the corpus's own files, so that a whole clone of its repository serves too."""
    for name in corpus.checksums():
        path = folder / name
        if corpus.name == "billboard":
            yield billboard.read_song(path)
            continue
        for song in sheets.read_sheets(path):
            if corpus.name == "musicparsed" and isinstance(song, Song):
                title, _, artist = path.stem.rpartition(" - ")
                yield dataclasses.replace(song, title=title, artist=artist)
            else:
                yield song


def nothing_read(folder: Path, errors: Sequence[FileError], if_none: str = "") -> JaxmerError:
    if len(errors) < 2:
        return errors[0] if errors else FileError(folder, if_none)
    return FileError(
        folder, f"none of its {len(errors):,} files can be read", f"the first: {errors[0]}"
    )


def _encode_line(line: Line) -> dict[str, str]:
    return {
        "text": line.text,
        "chords": " ".join(line.chords),
        "cast": " ".join(map(str, line.cast)),
    }


def _decode_line(text: str, symbols: str, cast: str) -> Line:
    return Line(text, tuple(symbols.split()), chords.cast_all(tuple(cast.split())))


def _fingerprint(folder: Path, corpus: corpora.Corpus | None, also: str) -> str:
    """A public corpus's files were verified, so its commit stands for them."""
    digest = hashlib.sha256(os.fsencode(f"{folder} {corpus and corpus.commit} {also}"))
    package = Path(str(resources.files("jaxmer")))
    code = [*package.glob("readers/*.py"), *package.glob("music/*.py"), Path(__file__)]
    for path in (*sorted(code), *(() if corpus else files.walk(folder))):
        try:
            content = files.read_bytes(path)
        except FileError as error:
            content = os.fsencode(str(error))
        digest.update(os.fsencode(path) + hashlib.sha256(content).digest())
    return digest.hexdigest()[:20]
