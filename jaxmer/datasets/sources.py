"""The sources of a run's songs, and the steps of loading that depend on what an example is."""

import abc
import collections
import dataclasses
import functools
import itertools
import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import corpora, starter
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.sounds import Form
from jaxmer.datasets.synchronization import Synchronizer
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import CLASSES, CURVES, RATINGS, TARGETS, Curve, Segment, Song
from jaxmer.progress import progress
from jaxmer.readers import audio, files, labelled, tables
from jaxmer.readers.tables import labels
from jaxmer.readers.tables.labels import Wanted

_WRITTEN: tuple[corpora.Kind, ...] = ("lyrics", "clips")


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A public corpus, or with none, the user's data; and the labels to read from it.

    Sources of one `name` have one head and one split. It is empty if the user's data is alone.
    """

    corpus: corpora.Corpus | None
    wanted: Wanted
    name: str = ""
    held_out: bool = False  # Whether all of it is for testing.
    train_only: bool = False  # Whether it has no test part of its own.
    path: str = ""  # The user's table or folder, or the folder of a corpus.
    labels: str = ""  # The user's table that labels that folder.
    scale: tuple[float, float] | None = None  # The ends of its ratings, if they are stated.
    otherwise: tuple[Wanted, ...] = ()  # What to read if it lacks the labels that are wanted.

    @property
    def title(self) -> str:
        return self.name or (self.corpus.name if self.corpus else Path(self.path).name)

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
        seconds: The length of that recording, or 0 if it has none.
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
    seconds: float = 0.0
    whole: bool = False
    head: str = ""
    name: str = ""
    copy: int = 0
    group: str = ""


LabelledSongs = Sequence[LabelledSong]


class _NothingRead(Exception):
    """Holds the error for a source that has no song with the labels that were wanted."""


@dataclasses.dataclass
class Examples(abc.ABC):
    """Makes one kind of example from songs. `loader.load` calls the methods in this order.

    Attributes:
        only: The one input that each example has, "lyrics" or "audio"; or empty for any.
        data: The config's section.
        inputs: Those that the run takes.
        unlabelled: The names of the corpora or paths that have more text.
        audio_optional: Whether a file of features gives every song an input.
        errors: Why each file, row or clip was left out.
        skipped: Counts the lines and songs that were left out, by reason.
    """

    only: ClassVar[str]
    data: ConfigDict
    inputs: Collection[str]
    unlabelled: Sequence[str]
    audio_optional: bool = False
    errors: list[FileError] = dataclasses.field(default_factory=list)
    skipped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    @functools.cached_property
    def synchronizer(self) -> Synchronizer | None:
        return Synchronizer(self.data) if self.data.get("align") else None

    def read(self, source: Source) -> list[LabelledSong]:
        """The songs of a source that have labels, of the first kind that it has any of."""
        errors, skipped, faults = self.errors, self.skipped, []
        for wanted in (source.wanted, *source.otherwise):
            self.errors, self.skipped = errors.copy(), skipped.copy()
            try:
                return self._read(dataclasses.replace(source, wanted=wanted))
            except (tables.MissingColumn, _NothingRead) as error:
                faults.append(error.args[0] if isinstance(error, _NothingRead) else error)
        raise faults[0]

    def _read(self, source: Source) -> list[LabelledSong]:
        needs_recordings = self.synchronizer and self.only == "lyrics"
        root, found = _find(source, self.data, "" if needs_recordings else self.only)
        if self.audio_optional and self.only != "lyrics":
            found = _without_missing_audio(found, source.wanted.target)
        if corpus := source.corpus:
            found = (
                _with_columns(x, source.wanted, corpus) if isinstance(x, Song) else x for x in found
            )
        (songs, errors), earlier = files.separate(found), len(self.errors)
        self.errors += errors
        kept: list[LabelledSong] = []
        for song in progress(songs, "Aligning" if self.synchronizer else "Reading"):
            try:
                kept += self.label(song, source)
            except FileError as error:
                self.errors.append(error)
        if not kept:
            raise _NothingRead(self.nothing_read(source, root, self.errors[earlier:]))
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
    if is_text and wanted.target == CURVES:
        raise JaxmerError(f"--config.data.target={target} is for the audio and fusion jobs")
    public = [corpora.get(x, "recordings", *(() if only == "audio" else _WRITTEN)) for x in names]
    own, folder = _own(data, is_text, names), ""
    if _is_its_folder(public, own, is_text=is_text) and (merged or not data.get("cross_corpus")):
        folder = own.popitem()[1][0]
    if train_only and not set(train_only) < {*names, *own}:
        raise JaxmerError("--config.data.train_corpora must be some of the run's corpora, not all")
    if held_out and held_out == names and not own:
        raise JaxmerError("--config.data.test_corpora needs another corpus to learn from")
    several = len(public) + len(own) > 1
    if data.get("cross_corpus") and not (several or merged):
        raise JaxmerError(
            "cross_corpus needs two corpora or more, in --config.data.corpus or --config.data.path"
        )
    splits = ["given", "grouped", *(name for corpus in public for name in corpus.splits)]
    if (split := data.get("split", "given")) not in splits:
        raise JaxmerError(f"--config.data.split must be one of {', '.join(splits)}, not {split!r}")

    any_kind = (several and not merged) or data.get("cross_corpus")
    scales, found = _scales(data.get("scale", ""), own), []
    for corpus in public:
        kinds = corpus.targets if any_kind else []
        asked = wanted if wanted.target in kinds or not kinds else Wanted(kinds[0], "", classes)
        roles = corpus.name in held_out, corpus.name in train_only
        scale = corpus.scale if asked.target == RATINGS else None
        name = "" if merged else corpus.name
        found.append(Source(corpus, asked, name, *roles, path=folder, scale=scale))
    otherwise: tuple[Wanted, ...] = ()
    if any_kind and (not wanted.column or (wanted.numbers and {*wanted.numbers} <= {*DIMENSIONS})):
        otherwise = tuple(Wanted(kind) for kind in (RATINGS, CLASSES) if kind != wanted.target)
    for name, places in own.items():
        about = (name if several else "", False, name in train_only, *places)
        found.append(Source(None, wanted, *about, scales.get(name), otherwise))
    return found or [Source(None, wanted)]


def _own(data: ConfigDict, is_text: bool, taken: Collection[str]) -> dict[str, tuple[str, str]]:
    """The path, and any table of labels, of each of the user's corpora, by a name of its own.

    That is the name of its table or folder, or if those are alike, of the folder above.
    """
    paths, labelling = (listed(data.get(key, "")) for key in ("path", "labels"))
    if not data.path:
        if data.get("labels"):
            what = "lyrics" if is_text else "audio"
            raise JaxmerError(
                f"--config.data.labels needs --config.data.path, the {what} that it labels"
            )
        return {}
    paths = list(filter(None, paths))
    if len(paths) == 1:
        paths *= len(labelling)
    elif not data.get("labels"):
        labelling *= len(paths)
    if len(paths) != len(labelling):
        raise JaxmerError("--config.data.labels must list a table, or nothing, for each path")
    pairs = list(zip(paths, labelling, strict=True))
    for above, column in itertools.product((False, True), (0, 1)):
        places = (Path(os.path.abspath(pair[column] or pair[0])) for pair in pairs)
        names = [re.sub(r"[^\w.-]+", "_", x.parent.name if above else x.stem) for x in places]
        if len({*map(str.casefold, names)} - {*taken, ""}) == len(pairs):
            return dict(zip(names, pairs, strict=True))
    if not pairs[1:]:
        return {"own": pairs[0]}
    raise JaxmerError(f"each corpus needs a name of its own; rename one of {', '.join(paths)}")


def listed(paths: str) -> list[str]:
    """Paths are separated by commas, unless a file has that whole name."""
    is_one = "," not in paths or (len(paths) < 256 and storage.place(paths).exists())
    return [paths] if is_one else [path.strip() for path in paths.split(",")]


def _is_its_folder(
    public: Sequence[corpora.Corpus], own: Mapping[str, tuple[str, str]], *, is_text: bool
) -> bool:
    """Whether `data.path` says where the one corpus lies, and so is no more data."""
    if len(public) != 1 or len(own) != 1:
        return False
    ((path, table),), (corpus,) = own.values(), public
    is_fetched = is_text and (corpus.url or corpus.built_in)
    return not (table or is_fetched or corpora.existing(path).is_file())


def _scales(stated: str, names: Collection[str]) -> dict[str, tuple[float, float]]:
    """Reads `data.scale`: `LOW:HIGH` for all the user's tables, or `NAME=LOW:HIGH` for one."""
    found: dict[str, tuple[float, float]] = {}
    for entry in sorted(settings.split_names(stated), key=lambda entry: "=" in entry):
        name, _, ends = (part.strip() for part in entry.rpartition("="))
        try:
            low, high = map(float, ends.split(":"))
        except ValueError:
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise JaxmerError(f"--config.data.scale must be as 1:9 or a=1:9,b=-1:1, not {entry!r}")
        if not names or name not in ("", *names):
            known = ", ".join(names) or "there are none"
            raise JaxmerError(f"--config.data.scale: {entry!r} is of none of your tables: {known}")
        found |= dict.fromkeys([name] if name else names, (low, high))
    return found


def lines_with_labels(loaded: Song, song: Song, target: str) -> tuple[Segment, ...]:
    """Lines that were rows of `song`'s table have their labels. Others take its segments'."""
    own = song.in_table and loaded.has(target)
    return loaded.lines if own else labelled.label_lines(loaded.lines, song)


def is_excerpt(song: Song, source: Source) -> bool:
    """A corpus's clip is one, and so is a line that comes with the chords of all its song."""
    return bool(source.corpus and (source.corpus.kind == "clips" or song.chords))


def _without_missing_audio(found: Iterable[Song | FileError], target: str) -> labelled.Found:
    """Keeps the songs whose recording is not there, and those that are only a row of labels."""
    unlabelled: dict[str, Song] = {}  # Rows of a manifest, whose labels come later.
    for each in found:
        if isinstance(each, files.NoInput) and not each.song.has(target):
            unlabelled[each.song.id] = each.song
        elif isinstance(each, files.NoInput):
            listed = unlabelled.pop(each.song.id, each.song)
            yield dataclasses.replace(each.song, artist=each.song.artist or listed.artist)
        elif isinstance(each, Song):
            lost = [x for x in each.own_files if audio.is_audio(x) and not files.exists(x)]
            kept = tuple(file for file in each.files if file not in lost)
            named = {"id": str(lost[0]), **each.columns} if lost else {}  # Features may go by it.
            yield dataclasses.replace(each, files=kept, audio=None, columns=named) if lost else each
        else:
            yield each
    yield from unlabelled.values()


def _find(source: Source, data: ConfigDict, only: str) -> tuple[Path, labelled.Found]:
    """Where the source lies, and its songs."""
    if source.corpus:
        root = corpora.locate(source.corpus, source.path)
        split = [name for name in source.corpus.splits if name == data.get("split")]
        return root, iter(source.corpus.read(root, *split))
    if source.path:
        root = corpora.existing(source.path)
    else:
        root = (starter.SONGBOOK if only == "lyrics" else starter.rendered()) / starter.TABLE
    table = corpora.existing(source.labels) if source.labels else None
    return root, labelled.read(root, table, source.wanted, only)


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
