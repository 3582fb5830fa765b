"""The data of the joint job: which sheets and labels a config asks for, read and linked."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import corpora, duplicates, skipping, summary
from jaxmer.datasets.corpora import builders
from jaxmer.datasets.duplicates import name_key
from jaxmer.datasets.linking import Example, Linker
from jaxmer.datasets.parallel import Collector, CorpusSummary, ParallelCorpus
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.log import printable
from jaxmer.metrics import scores
from jaxmer.migrations import datasets as migrations
from jaxmer.music.songs import LabelledClip, Song
from jaxmer.readers.artists import artist_key
from jaxmer.readers.tables import labels


@dataclasses.dataclass(frozen=True, kw_only=True)
class JointSummary:
    """The `data` of the joint job's `metrics.json`. `summary.Summary` has the common fields.

    Attributes:
        labels_from: The table or corpus of the labelled clips, if there are any.
        groups: The songs that the clips come from.
        known_words: The share of the clips' words that have a vector.
        key_from: The clips, counted by where their key was found.
        found_in_sheets: The clips whose line is also a training line.
        without_song: The clips that name no song and are in no sheet.
        agreement: Of two annotators, from `scores.agreement`.
        corpus: The figures of the sheets, from `ParallelCorpus.summary`.
        grouping: The version of the rules that found the clips' songs and artists.
    """

    name: str
    demonstration: bool
    labels_from: str | None
    examples: int
    examples_fingerprint: str
    groups: int
    artists: int
    labels: list[str]
    label_counts: dict[str, int]
    unlabelled_rows: int
    known_words: float
    key_from: dict[str, int]
    found_in_sheets: int
    without_song: int
    agreement: dict[str, Any] | None
    corpus: CorpusSummary
    sources: list[dict[str, str]]
    research_only: bool
    notes: list[str] = dataclasses.field(default_factory=list)
    grouping: int = migrations.GROUPING

    @property
    def skipped(self) -> dict[str, int]:
        return dict(self.corpus["skipped"])

    def describe(self) -> str:
        sizes = "{songs:,} songs, {clips:,} clips".format(**self.corpus)
        said = f"Data: {self.name}; {sizes}, {self.examples:,} labelled."
        return printable(said + summary.skipped_sentence(self.skipped))

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "JointSummary":
        """Reads `to_json`, or the summary that an older release stored."""
        older: dict[str, Any] = {
            "grouping": 1,
            "research_only": migrations.for_research(record["sources"]),
        }
        return cls(**older | dict(record))


@dataclasses.dataclass(frozen=True)
class JointData:
    corpus: ParallelCorpus
    examples: list[Example]
    summary: JointSummary

    @property
    def fingerprints(self) -> dict[str, str]:
        """What a run's results depend on, each named so that a difference can be reported."""
        rows = [dataclasses.astuple(example) for example in self.examples]
        size = "{songs} songs, {clips} clips".format(**self.corpus.summary)
        return {
            "sheets": f"{size}, {self.corpus.fingerprint()[:16]}",
            "labels": f"{len(self.examples)} clips, {storage.digest(rows)}",
        }


def load(data: ConfigDict, stored: Mapping[str, Any] | None = None) -> JointData:
    """Reads what `config.data` names, or else the starter songbook.

    `stored` is the `data.json` of a run that goes on, whose clips keep their songs and artists.
    """
    named = [corpora.get(name, "sheets").name for name in settings.split_names(data.corpora)]
    demo = not (named or data.path or data.labels)
    sheets = SONGBOOK / "sheets" if demo else storage.local(data.path) if data.path else None
    table = SONGBOOK / "lines.csv" if demo else storage.local(data.labels) if data.labels else None
    classes = settings.split_names(data.classes)

    clips: list[LabelledClip] = []
    if table:
        clips = labels.read_labels(table, classes, column=data.label_column)
    elif "greer" in named:
        clips = corpora.read("greer_clips")
        classes = sorted({clip.label for clip in clips} - {""})

    collector, linker = Collector(english_only=data.english_only), Linker(clips)
    for song in _songs(named, sheets, table, collector) if named or sheets else _songs_of(clips):
        if (number := collector.add(song)) is not None:
            linker.see(song, number)
    corpus = collector.finish(held_out=data.held_out, min_count=data.min_count)
    examples, links = linker.finish()

    grouping = migrations.GROUPING
    older = stored and migrations.split_by_older_rules(stored["summary"])
    if stored and older and len(stored["examples"]) == len(examples):
        grouping, examples = (
            1,
            [
                dataclasses.replace(example, song=row["song"], artist=row["artist"])
                for example, row in zip(examples, stored["examples"], strict=True)
            ],
        )

    counts = collections.Counter(example.label for example in examples)
    words = [word for example in examples for word in example.words]
    own = [path.name for path in (sheets or table,) if path and (data.path or not named)]
    described = JointSummary(
        name="starter" if demo else "+".join([*named, *own]),
        demonstration=demo,
        labels_from="starter" if demo else table.name if table else "greer" if clips else None,
        examples=len(examples),
        examples_fingerprint=storage.digest([(each.text, each.label) for each in examples]),
        groups=len({example.song for example in examples}),
        artists=len({example.artist for example in examples} - {""}),
        labels=[name for name in classes if counts[name]],
        label_counts={name: counts[name] for name in classes if counts[name]},
        unlabelled_rows=len(clips) - len(examples),
        known_words=sum(word in corpus.vocabulary for word in words) / max(1, len(words)),
        **links,
        agreement=scores.agreement([clip.ratings for clip in clips if clip.ratings], classes),
        corpus=corpus.summary,
        sources=[corpora.get(name).credit for name in named],
        research_only=any(corpora.get(name).research_only for name in named),
        notes=duplicates.conflicts((each.text, each.label, f"clip {each.id}") for each in examples),
        grouping=grouping,
    )
    return JointData(corpus, examples, described)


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
        skipping.report(errors if source in own else [])


def _songs_of(clips: list[LabelledClip]) -> Iterator[Song]:
    """With labels but no sheets, the vectors learn from the clips' own lines."""
    songs = collections.defaultdict(list)
    for clip in clips:
        songs[name_key(clip.song) or clip.line.text, artist_key(clip.artist)].append(clip)
    for members in songs.values():
        yield Song("", tuple(clip.line for clip in members), members[0].song, members[0].artist)
