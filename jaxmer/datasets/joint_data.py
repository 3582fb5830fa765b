"""The data of the joint job: which sheets and labels a config asks for, read and linked."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import corpora, dataset, grouping, summary
from jaxmer.datasets.corpora import builders
from jaxmer.datasets.grouping import name_key
from jaxmer.datasets.linking import Clip, Linker
from jaxmer.datasets.parallel import Collector, CorpusSummary, ParallelCorpus
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.log import printable
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Target
from jaxmer.migrations import workdirs as migrations
from jaxmer.models.pairs import Pairs
from jaxmer.music.songs import Song
from jaxmer.readers import files
from jaxmer.readers.artists import artist_key
from jaxmer.readers.tables import clips as clip_tables

_STORED = ("id", "text", "words", "chords", "label", "song", "artist", "fold", "split")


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
    if table:
        clips = clip_tables.read(table, classes, column=data.label_column)
    elif "greer" in named:
        clips = corpora.read("greer_clips")
        classes = sorted({clip.lines[0].label for clip in clips} - {""})

    collector, linker = Collector(english_only=data.english_only), Linker(clips)
    for song in _songs(named, sheets, table, collector) if named or sheets else _songs_of(clips):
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
    described = JointSummary(
        name="starter" if demo else "+".join([*named, *own]),
        demonstration=demo,
        labels_from="starter" if demo else table.name if table else "greer" if clips else None,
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


def _songs_of(clips: list[Song]) -> Iterator[Song]:
    """With labels but no sheets, the vectors learn from the clips' own lines."""
    songs = collections.defaultdict(list)
    for clip in clips:
        songs[name_key(clip.title) or clip.lines[0].text, artist_key(clip.artist)].append(clip)
    for members in songs.values():
        yield Song(
            "", tuple(clip.lines[0] for clip in members), members[0].title, members[0].artist
        )
