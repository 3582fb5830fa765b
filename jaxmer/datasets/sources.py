"""The sources of a run's songs, and the steps of loading that depend on what an example is."""

import abc
import collections
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import tqdm
from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.datasets import corpora, starter
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.sounds import Form
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import CLASSES, CURVES, TARGETS, Curve, Segment, Song
from jaxmer.readers import files, labelled
from jaxmer.readers.tables import labels
from jaxmer.readers.tables.labels import Wanted

_WRITTEN: tuple[corpora.Kind, ...] = ("lyrics", "clips")


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A public corpus, or with none, the user's data; and the labels to read from it.

    Sources of one `name` have one head and one split. It is empty for the user's data.
    """

    corpus: corpora.Corpus | None
    wanted: Wanted
    name: str = ""
    held_out: bool = False  # Whether all of it is for testing.
    train_only: bool = False  # Whether it has no test part of its own.

    @property
    def model_labelled(self) -> bool:
        return bool(self.corpus and self.corpus.model_labelled)

    def no_label(self, place: str | Path) -> FileError:
        """The error for a song that has no label, which says how to give it one."""
        if self.corpus:
            detail = f"it has none for --config.data.target={self.wanted.target}"
        elif self.wanted.target == CLASSES:
            detail = "give it one in a table, or put it in a folder named for its class"
        else:
            detail = "give it a row in the table"
        return FileError(place, "no label", detail)


@dataclasses.dataclass(eq=False, slots=True)
class LabelledSong:
    """A song on its way through the loader, whose later steps fill in the last fields.

    Attributes:
        song: Its `lines` are its rated segments. Those of a recording are then cut into its clips.
        source: Where it was found.
        sung: The lines of its lyrics or sheet that have a label.
        loaded: All that `songs.load` read of it, if it may lack audio or its chords are needed.
        excerpt: Whether it is only a line of a longer song.
        number: That of its recording, among the dataset's `Sounds`.
        whole: Whether its one clip stands for all of it.
        head: The name of the head that learns its labels.
        name: Its id, made distinct from those of other corpora and artists.
        copy: Equal for the copies of one text or recording.
        group: Equal for the songs that must lie on one side of a split.
    """

    song: Song
    source: Source
    sung: tuple[Segment, ...] = ()
    loaded: Song | None = None
    excerpt: bool = False
    number: int = 0
    whole: bool = False
    head: str = ""
    name: str = ""
    copy: int = 0
    group: str = ""


LabelledSongs = Sequence[LabelledSong]


@dataclasses.dataclass
class Examples(abc.ABC):
    """Makes one kind of example from songs. `loader.load` calls the methods in this order.

    Attributes:
        only: The one input that each example has, "lyrics" or "audio"; or empty for any.
        data: The config's section.
        inputs: Those that the run takes.
        unlabelled: The names of the corpora or paths that have more text.
        errors: Why each file, row or clip was left out.
        skipped: Counts the lines and songs that were left out, by reason.
    """

    only: ClassVar[str]
    data: ConfigDict
    inputs: Collection[str]
    unlabelled: Sequence[str]
    errors: list[FileError] = dataclasses.field(default_factory=list)
    skipped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def read(self, source: Source) -> list[LabelledSong]:
        """The songs of a source that have labels, of which there must be one."""
        root, found = _find(source, self.data, self.only)
        (listed, errors), earlier = files.separate(found), len(self.errors)
        self.errors += errors
        kept: list[LabelledSong] = []
        for song in tqdm.tqdm(listed, "Reading", leave=False, disable=None):
            try:
                kept += self.label(song, source)
            except FileError as error:
                self.errors.append(error)
        if not kept:
            raise self.nothing_read(source, root, self.errors[earlier:])
        return kept

    @abc.abstractmethod
    def label(self, song: Song, source: Source) -> Iterator[LabelledSong]:
        """The songs in one that was found, each with its labelled lines."""

    def nothing_read(self, source: Source, root: Path, errors: Sequence[FileError]) -> JaxmerError:
        """The error for a source that gave no song."""
        return files.nothing_read(root, errors, "no audio files" if self.only else "no songs")

    def decode(self, songs: LabelledSongs, forms: Mapping[str, Form], rate: int) -> LabelledSongs:
        """Decodes any recordings in each form. Returns the songs that are still of use."""
        return songs

    @abc.abstractmethod
    def deduplicate(
        self, songs: LabelledSongs, given: Collection[str]
    ) -> tuple[LabelledSongs, list[str]]:
        """Sets each song's `copy`. Returns those that are kept, and notes for the report.

        `given` names the sources whose own split is kept.
        """

    def segments(self, each: LabelledSong, part: str) -> tuple[str, Sequence[Segment]]:
        """The prefix of a song's example ids, given its part of the split; and their segments."""
        return each.name, each.song.lines

    @abc.abstractmethod
    def complete(self, found: Dataset, owners: LabelledSongs, cut: Sequence[Segment]) -> Dataset:
        """Adds the inputs and the fingerprints, given each example's song and segment."""

    def recordings(self, songs: LabelledSongs) -> dict[str, str] | None:
        """The digest of each song's recording by name, or None for text."""
        return None

    @abc.abstractmethod
    def restore(self, found: Dataset, songs: LabelledSongs) -> Dataset:
        """In place of all from `deduplicate` on: adds the inputs to a dataset that was stored."""


def named(data: ConfigDict, only: str, *, merged: bool) -> list[Source]:
    """The sources that `config.data` names.

    Each of several corpora is read for `data.target` if it has such labels, or else for its own
    kind of label; unless they are to be `merged` as one.
    """
    is_text = only == "lyrics"
    if (target := data.get("target", CLASSES)) not in TARGETS:
        known = ", ".join(TARGETS)
        raise JaxmerError(f"--config.data.target must be one of {known}, not {target!r}")
    classes = tuple(map(labels.plain, settings.split_names(data.get("classes", ""))))
    wanted = Wanted(TARGETS[target], data.get("label_column", ""), classes)
    held_out = settings.split_names(data.get("test_corpora", ""))
    names = settings.split_names(",".join([data.corpus, *held_out]))
    train_only = settings.split_names(data.get("train_corpora", ""))
    if train_only and not set(train_only) < set(names):
        raise JaxmerError("--config.data.train_corpora must be some of the run's corpora, not all")
    if held_out and held_out == names:
        raise JaxmerError("--config.data.test_corpora needs another corpus to learn from")
    if is_text and wanted.target == CURVES:
        raise JaxmerError(f"--config.data.target={target} is for the audio and fusion jobs")
    fetched = (corpus.url or corpus.built_in for corpus in map(corpora.get, names))
    if data.path and (names[1:] or (is_text and any(fetched))):
        hint = "; more text can go in --config.data.unlabelled" if is_text else ""
        what = "several corpora" if names[1:] else "a corpus"
        raise JaxmerError(f"give {what} or --config.data.path, not both{hint}")
    if data.get("labels") and not data.path:
        what = "lyrics" if is_text else "audio"
        raise JaxmerError(
            f"--config.data.labels needs --config.data.path, the {what} that it labels"
        )
    found = []
    for name in names:
        corpus = corpora.get(name, "recordings", *(() if only == "audio" else _WRITTEN))
        own = corpus.targets if names[1:] and not merged else ()
        target = wanted.target if wanted.target in own or not own else own[0]
        asked = wanted if target == wanted.target else Wanted(target, names=wanted.names)
        found.append(
            Source(corpus, asked, "" if merged else name, name in held_out, name in train_only)
        )
    known = ["given", "grouped", *(x for each in found if each.corpus for x in each.corpus.splits)]
    if (split := data.get("split", "given")) not in known:
        raise JaxmerError(f"--config.data.split must be one of {', '.join(known)}, not {split!r}")
    return found or [Source(None, wanted)]


def is_excerpt(song: Song, source: Source) -> bool:
    """A corpus's clip is one, and so is a line that comes with the chords of all its song."""
    return bool(source.corpus and (source.corpus.kind == "clips" or song.chords))


def _find(source: Source, data: ConfigDict, only: str) -> tuple[Path, labelled.Found]:
    """Where the source lies, and its songs."""
    wanted = source.wanted
    if source.corpus:
        root = corpora.locate(source.corpus, data.path)
        split = [name for name in source.corpus.splits if name == data.get("split")]
        return root, (
            _with_columns(item, wanted, source.corpus) if isinstance(item, Song) else item
            for item in source.corpus.read(root, *split)
        )
    if data.path:
        root = corpora.existing(data.path)
    else:
        root = (starter.SONGBOOK if only == "lyrics" else starter.rendered()) / starter.TABLE
    table = corpora.existing(data.labels) if data.get("labels") else None
    return root, labelled.read(root, table, wanted, only)


def _with_columns(song: Song, wanted: Wanted, corpus: corpora.Corpus) -> Song:
    """A corpus's song with the class, or the ratings, that `data.label_column` chooses."""
    if not wanted.numbers:
        return song.labelled_by(wanted.column) if song.recording else song
    if wanted.numbers == DIMENSIONS and wanted.is_rated:
        return song
    if unknown := [x for x in wanted.numbers if x not in DIMENSIONS or not wanted.is_rated]:
        known = f"; its ratings are {', '.join(DIMENSIONS)}" if corpus.scale else ""
        raise JaxmerError(f"the corpus {corpus.name} has no column {unknown[0]!r}{known}")
    places = list(map(DIMENSIONS.index, wanted.numbers))
    lines = tuple(
        dataclasses.replace(line, values=tuple(line.values[at] for at in places if line.values))
        for line in song.lines
    )
    curve = song.curve and Curve(song.curve.times, song.curve.values[:, places])
    return dataclasses.replace(song, lines=lines, curve=curve)
