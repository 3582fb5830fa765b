"""The data of the joint job: the sheets and the labelled clips that a config asks for.

The sheets help to give each clip a key, a song and an artist.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import corpora, dataset, grouping, sources, summary, tokens
from jaxmer.datasets import songs as song_loader
from jaxmer.datasets.corpora import builders
from jaxmer.datasets.dataset import Example
from jaxmer.datasets.grouping import name_key
from jaxmer.datasets.parallel import Collector, CorpusSummary, ParallelCorpus
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.datasets.synchronization import Synchronizer
from jaxmer.errors import FileError
from jaxmer.log import printable
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Target
from jaxmer.migrations import workdirs as migrations
from jaxmer.models.pairs import Pairs
from jaxmer.music import keys
from jaxmer.music.chords import Chord
from jaxmer.music.songs import CLASSES, Song
from jaxmer.progress import progress
from jaxmer.readers import files, labelled, tables
from jaxmer.readers.artists import artist_in, artist_key
from jaxmer.readers.tables import clips as clip_tables
from jaxmer.readers.tables import labels

_STORED = ("id", "text", "words", "chords", "label", "song", "artist", "fold", "split")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Clip(Example):
    """An example in the tokens of the training lines, with its label and any given fold or split.

    Its `group` is its artist, or else its song.
    """

    words: list[str]
    chords: list[str]
    label: str
    fold: str = ""
    split: str = ""


@dataclasses.dataclass(frozen=True)
class _Sheet:
    name: str  # Shared by the copies of a song, and by no other.
    artist: str
    key: keys.Key
    chords: frozenset[Chord]


class Linker:
    """Watches the songs go by, and remembers those that a clip names or quotes."""

    def __init__(self, clips: Sequence[Song]) -> None:
        self._clips = [clip for clip in clips if clip.lines[0].label]
        self._titled: dict[str, list[_Sheet]] = {
            name_key(c.title): [] for c in self._clips if c.title
        }
        self._quoted: dict[str, list[tuple[_Sheet, tuple[Chord, ...]]]] = {
            words: [] for clip in self._clips if (words := tokens.plain(clip.lines[0].text))
        }
        self._names: dict[int, str] = {}
        self._spellings = {"": ""}

    def see(self, song: Song, number: int) -> None:
        if not self._clips:
            return
        stem = Path(song.path).stem
        name = self._names.setdefault(number, f"{song.title or stem} #{number + 1}")
        played = frozenset(chord for line in song.progression for chord in line)
        sheet = _Sheet(name, self._artist(song.artist), keys.signature(song.progression), played)
        titles = set(map(name_key, (song.title, stem, Path(song.path).name)))
        for title in titles & self._titled.keys():
            self._titled[title].append(sheet)
        for line in dict.fromkeys(song.lines):
            if (words := tokens.plain(line.text)) in self._quoted:
                self._quoted[words].append((sheet, line.cast))

    def finish(self) -> tuple[list[Clip], dict[str, Any]]:
        """Returns the examples, and counts of how they were linked."""
        artists_of: dict[str, set[str]] = collections.defaultdict(set)
        for clip in self._clips:
            artists_of[name_key(clip.title)] |= {self._artist(clip.artist)} - {""}
        groups = [self._group(clip, artists_of[name_key(clip.title)]) for clip in self._clips]
        played: dict[str, list[tuple[Chord, ...]]] = collections.defaultdict(list)
        artists: dict[str, str] = {}
        for clip, (song, artist) in zip(self._clips, groups, strict=True):
            played[song] += [clip.lines[0].cast] if clip.lines[0].cast else []
            artists[song] = artists.get(song) or artist

        examples = []
        sources: collections.Counter[str] = collections.Counter()
        for clip, (song, _) in zip(self._clips, groups, strict=True):
            line, chords = clip.lines[0], []
            if line.cast:
                key, source = self._key(clip, played[song])
                sources[source] += 1
                chords = tokens.chords(line.cast, key)
            names = clip.id, song, artists[song] or song, artists[song], line.text
            words, fold = tokens.words(line.text), clip.columns.get("fold", "")
            examples.append(
                Clip(
                    *names,
                    words=words,
                    chords=chords,
                    label=line.label,
                    fold=fold,
                    split=clip.split,
                )
            )
        return examples, {
            "key_from": dict(sources.most_common()),
            "found_in_sheets": sum(bool(self._same_line(clip)) for clip in self._clips),
            "without_song": sum(not clip.title and not self._quotes(clip) for clip in self._clips),
        }

    def _artist(self, name: str | None) -> str:
        """The artist's name as it was first spelled."""
        return self._spellings.setdefault(artist_key(name), name_key(name))

    def _named(self, clip: Song) -> list[_Sheet]:
        artist = self._artist(clip.artist)
        sheets = self._titled.get(name_key(clip.title), [])
        return [sheet for sheet in sheets if not artist or sheet.artist in (artist, "")]

    def _quotes(self, clip: Song) -> list[tuple[_Sheet, tuple[Chord, ...]]]:
        return self._quoted.get(tokens.plain(clip.lines[0].text), [])

    def _same_line(self, clip: Song) -> list[tuple[_Sheet, int]]:
        """The sheets with the clip's words and chords at any pitch, each with the clip's shift."""
        cast = clip.lines[0].cast
        found = [
            (sheet, shift)
            for sheet, line in self._quotes(clip)
            if cast and line
            for shift in [(cast[0].root - line[0].root) % 12]
            if tuple(chord.transpose(shift) for chord in line) == cast
        ]
        named = self._named(clip)
        return sorted(
            (pair for pair in found if not named or pair[0] in named), key=lambda pair: pair[1] != 0
        )

    def _group(self, clip: Song, artists: set[str]) -> tuple[str, str]:
        """The clip's song and artist. `artists` are all those given with its song's title."""
        if not clip.title:
            sheets = [sheet for sheet, _ in self._same_line(clip) or self._quotes(clip)]
            if not sheets:
                words = tokens.plain(clip.lines[0].text)
                return f"line: {words or clip.id}", self._artist(clip.artist)
            return sheets[0].name, self._artist(clip.artist) or sheets[0].artist
        artist = self._artist(clip.artist) or min(artists, default="")
        if sheets := self._named(dataclasses.replace(clip, artist=artist)):
            return sheets[0].name, artist or sheets[0].artist
        return " - ".join(filter(None, (artist, name_key(clip.title)))), artist

    def _key(self, clip: Song, played: keys.Progression) -> tuple[keys.Key, str]:
        """The clip's key, and its source. `played` has the chords of all its song's clips."""
        if clip.declared_key:
            return clip.declared_key, "the labelled data"
        for sheet, shift in self._same_line(clip):
            return keys.Key((sheet.key.tonic + shift) % 12, "maj"), "the song's sheet"
        for sheet in self._named(clip):
            if sheet.chords.issuperset(clip.lines[0].cast):
                return sheet.key, "the song's sheet"
        return keys.signature(played), "the song's labelled clips"


@dataclasses.dataclass(frozen=True, kw_only=True)
class JointSummary(summary.Summary):
    """The summary of the labelled clips, and of the sheets. Each protocol makes its own split.

    Attributes:
        labels_from: The table or corpus of the labelled clips, if there are any.
        known_words: The share of the clips' words that have a vector.
        key_from: The clips, counted by where their key was found.
        found_in_sheets: The clips whose line is also a training line.
        without_song: The clips that name no song and are in no sheet.
        agreement: Of two annotators, from `scores.agreement`.
        corpus: The figures of the sheets.
        grouping: The version of the rules that found the clips' songs and artists.
    """

    split: str = ""
    split_sizes: dict[str, summary.Size] = dataclasses.field(default_factory=dict)
    labels_from: str | None
    artists: int
    unlabelled_rows: int
    known_words: float
    key_from: dict[str, int]
    found_in_sheets: int
    without_song: int
    agreement: dict[str, Any] | None
    corpus: CorpusSummary
    grouping: int

    def describe(self) -> str:
        sizes = "{songs:,} songs, {clips:,} clips".format(**self.corpus)
        said = f"Data: {self.name}; {sizes}, {self.examples:,} labelled."
        return printable(said + summary.skipped_sentence(self.skipped))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class JointData(dataset.Dataset):
    """The labelled clips, and the sheets that the vectors learn from.

    Attributes:
        vocabulary: Each token's count, in the order of the embedding table's rows.
        corpus: The sheets as token ids. A workdir does not keep them.
        pairs: Their skip-gram pairs, "train" and "held_out". Nor does it keep these.
        terms: The terms of the loss that each stage trains.
    """

    examples: Sequence[Clip] = dataclasses.field(kw_only=False)
    summary: JointSummary = dataclasses.field(kw_only=False)
    vocabulary: Mapping[str, int]
    corpus: ParallelCorpus = None  # type: ignore[assignment]
    pairs: dict[str, Pairs] = dataclasses.field(default_factory=dict)
    terms: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, clips: Sequence[Clip], about: JointSummary, **fields: Any) -> "JointData":
        """Numbers the clips' labels. Its one fold is the given split, or else empty."""
        target = Target("classes", about.labels)
        labels = dataset.from_plain(target, [clip.label for clip in clips])
        return cls(clips, target, labels, np.array([[c.split for c in clips]]), about, **fields)

    def to_json(self) -> dict[str, Any]:
        """What data.json keeps of it."""
        rows = [{name: getattr(clip, name) for name in _STORED} for clip in self.examples]
        return {"summary": self.summary.to_json(), "stages": self.terms, "examples": rows}


def restore(record: Mapping[str, Any], vocabulary: Mapping[str, int]) -> JointData:
    """Reads `JointData.to_json`."""
    about = JointSummary.from_json(record["summary"])
    clips = [Clip(**row, group=row["artist"] or row["song"]) for row in record["examples"]]
    return JointData.of(clips, about, vocabulary=vocabulary, terms=record["stages"])


def load(data: ConfigDict, stored: Mapping[str, Any] | None = None) -> JointData:
    """Reads what `config.data` names, or else the starter songbook.

    `stored` is the `data.json` of a run that goes on, whose clips keep their songs and artists.
    """
    named = [corpora.get(name, "sheets").name for name in settings.split_names(data.corpora)]
    demo = not (named or data.path or data.labels)
    sheets = SONGBOOK / "sheets" if demo else storage.local(data.path) if data.path else None
    table = SONGBOOK / "lines.csv" if demo else storage.local(data.labels) if data.labels else None
    classes = settings.split_names(data.classes)

    clips: list[Song] = []
    found: Iterator[Song]
    collector, aligning = Collector(english_only=data.english_only), data.get("align") and data.path
    if table:
        try:
            clips = clip_tables.read(table, classes, column=data.label_column)
        except tables.MissingColumn:
            if not aligning:  # With it, the table may label whole songs, or their segments.
                raise
    elif "greer" in named:
        clips = corpora.read("greer_clips")
        classes = sorted({clip.lines[0].label for clip in clips} - {""})

    if aligning and sheets:
        recorded = _synchronized(data, sheets, None if clips else table, collector)
        clips = clips or _clips_of(recorded, classes)
        found = itertools.chain(recorded, _songs(named, None, table, collector))
    else:
        found = _songs(named, sheets, table, collector) if named or sheets else _songs_of(clips)
    linker = Linker(clips)
    for song in found:
        if (number := collector.add(song)) is not None:
            linker.see(song, number)
    corpus = collector.finish(held_out=data.held_out, min_count=data.min_count)
    examples, links = linker.finish()

    version = migrations.GROUPING
    if stored and migrations.keeps_its_groups(stored, len(examples)):
        earlier = restore(stored, {})
        version = earlier.summary.grouping
        examples = [
            dataclasses.replace(new, song=old.song, artist=old.artist, group=old.group)
            for new, old in zip(examples, earlier.examples, strict=True)
        ]

    counts = collections.Counter(example.label for example in examples)
    own = [path.name for path in (sheets or table,) if path and (data.path or not named)]
    source = "greer" if "greer" in named or not sheets else sheets.name
    described = JointSummary(
        name="starter" if demo else "+".join([*named, *own]),
        demonstration=demo,
        labels_from="starter" if demo else table.name if table else source if clips else None,
        examples=len(examples),
        examples_fingerprint=storage.digest([(each.text, each.label) for each in examples]),
        songs=(songs := len({example.song for example in examples})),
        groups=songs,
        target="classes",
        artists=len({example.artist for example in examples} - {""}),
        labels=[name for name in classes if counts[name]],
        label_counts={name: counts[name] for name in classes if counts[name]},
        unlabelled_rows=len(clips) - len(examples),
        known_words=coverage(examples, corpus.vocabulary),
        **links,
        agreement=scores.agreement(
            list(filter(None, map(clip_tables.annotations, clips))), classes
        ),
        corpus=corpus.summary,
        skipped=corpus.summary["skipped"],
        sources=[corpora.get(name).credit for name in named],
        research_only=any(corpora.get(name).research_only for name in named),
        notes=grouping.conflicts((each.text, each.label, f"clip {each.id}") for each in examples),
        grouping=version,
    )
    rows = [[getattr(example, name) for name in _STORED] for example in examples]
    size = "{songs} songs, {clips} clips".format(**corpus.summary)
    fingerprints = {
        "sheets": f"{size}, {corpus.fingerprint()[:16]}",
        "labels": f"{len(rows)} clips, {storage.digest(rows)}",
    }
    return JointData.of(
        examples, described, vocabulary=corpus.vocabulary, corpus=corpus, fingerprints=fingerprints
    )


def coverage(clips: Sequence[Clip], vocabulary: Mapping[str, int]) -> float:
    """The share of the clips' words that are in a vocabulary."""
    words = [word for clip in clips for word in clip.words]
    return sum(word in vocabulary for word in words) / max(1, len(words))


def _songs(
    named: list[str], sheets: Path | None, table: Path | None, collector: Collector
) -> Iterator[Song]:
    """The user's own songs come first, so that theirs is the copy that is kept."""
    own = [builders.OwnSheets(path=sheets)] if sheets else []
    for source in (*own, *map(builders.builder, named)):
        yield from source.songs()
        errors = [
            error
            for error in source.unreadable
            if not (table and Path(error.path).resolve() == table.resolve())
        ]
        for error in errors:
            collector.skip(error.reason, str(error) if source in own else "")
        files.report_skipped(errors if source in own else [])


def _synchronized(
    data: ConfigDict, root: Path, table: Path | None, collector: Collector
) -> list[Song]:
    """The user's songs, whose lines have any labels that `table` or their folders give.

    A song with no sheet has its lyrics aligned, and each line gets the chords recognised under it.
    """
    wanted = labels.Wanted(CLASSES, data.label_column, tuple(settings.split_names(data.classes)))
    found, errors = files.separate(labelled.read(corpora.existing(str(root)), table, wanted))
    synchronizer, songs = Synchronizer(data), []
    for song in progress(found, "Aligning"):
        try:
            read = song_loader.load(song, decode=False)
            if not any(each.has_chords for each in read):
                read = list(synchronizer.load(song, recognise=True))
            for each in read:
                errors += each.unread
                if each.has_words or not each.unread:
                    lines = sources.lines_with_labels(each, song, CLASSES)
                    artist = each.artist or artist_in(Path(each.id).name)
                    songs.append(dataclasses.replace(each, lines=lines, artist=artist))
        except FileError as error:
            errors.append(error)
    for fault in errors:
        collector.skip(fault.reason, str(fault))
    files.report_skipped(errors)
    return songs


def _clips_of(songs: Sequence[Song], classes: Sequence[str]) -> list[Song]:
    """Each song's distinct lines that have words, chords and one of `classes`."""
    names, clips = {labels.plain(name): name for name in classes}, []
    for song in songs:
        lines = {(x.text, x.cast): x for x in song.lines if x.is_clip and x.label in names}
        about = song.title or Path(song.path).stem, song.artist
        for number, line in enumerate(lines.values(), 1):
            line = dataclasses.replace(line, label=names[line.label])
            clips.append(Song(f"{song.id}/{number}", (line,), *about, split=song.split))
    return clips


def _songs_of(clips: list[Song]) -> Iterator[Song]:
    """With labels but no sheets, the vectors learn from the clips' own lines."""
    songs = collections.defaultdict(list)
    for clip in clips:
        songs[name_key(clip.title) or clip.lines[0].text, artist_key(clip.artist)].append(clip)
    for members in songs.values():
        yield Song(
            "", tuple(clip.lines[0] for clip in members), members[0].title, members[0].artist
        )
