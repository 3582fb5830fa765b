"""The data of the joint job: which sheets and labels a config asks for, read and linked."""

import collections
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import builders, corpora
from jaxmer.datasets.duplicates import name_key
from jaxmer.datasets.examples import Example, Linker
from jaxmer.datasets.parallel import Collector, ParallelCorpus
from jaxmer.errors import JaxmerError
from jaxmer.metrics import scores
from jaxmer.music.songs import LabelledClip, Song
from jaxmer.readers import labels

SONGBOOK = Path(__file__).parent / "songbook"
SHEET_CORPORA = ("greer", "tuesday_ukes", "musicparsed", "worshipcommons")


@dataclasses.dataclass(frozen=True)
class JointData:
    corpus: ParallelCorpus
    examples: list[Example]
    summary: dict[str, Any]

    def fingerprints(self) -> dict[str, str]:
        """What a run's results depend on, each named so that a difference can be reported."""
        rows = [dataclasses.astuple(example) for example in self.examples]
        size = "{songs} songs, {clips} clips".format(**self.corpus.summary)
        return {
            "sheets": f"{size}, {self.corpus.fingerprint()[:16]}",
            "labels": f"{len(self.examples)} clips, {storage.digest(rows)}",
        }


def load(data: ConfigDict) -> JointData:
    """Reads what `config.data` names. With nothing named, reads the starter songbook."""
    named = settings.split_names(data.corpora)
    if unknown := [name for name in named if name not in SHEET_CORPORA]:
        raise JaxmerError(f"unknown corpus {unknown[0]!r}; known: {', '.join(SHEET_CORPORA)}")
    demo = not (named or data.path or data.labels)
    sheets = SONGBOOK / "sheets" if demo else storage.local(data.path) if data.path else None
    table = SONGBOOK / "lines.csv" if demo else storage.local(data.labels) if data.labels else None
    classes = settings.split_names(data.classes)

    clips: list[LabelledClip] = []
    if table:
        clips = labels.read_labels(table, classes, column=data.label_column)
    elif "greer" in named:
        clips = list(builders.greer_clips().clips())
        classes = sorted({clip.label for clip in clips} - {""})

    collector, linker = Collector(english_only=data.english_only), Linker(clips)
    for song in _songs(named, sheets, table, collector) if named or sheets else _songs_of(clips):
        if (number := collector.add(song)) is not None:
            linker.see(song, number)
    corpus = collector.finish(held_out=data.held_out, min_count=data.min_count)
    examples, links = linker.finish()

    counts = collections.Counter(example.label for example in examples)
    words = [word for example in examples for word in example.words]
    own = [path.name for path in (sheets or table,) if path and (data.path or not named)]
    summary = {
        "name": "starter" if demo else "+".join([*named, *own]),
        "demonstration": demo,
        "labels_from": "starter" if demo else table.name if table else "greer" if clips else None,
        "examples": len(examples),
        "examples_fingerprint": storage.digest(
            [(example.text, example.label) for example in examples]
        ),
        "groups": len({example.song for example in examples}),
        "artists": len({example.artist for example in examples} - {""}),
        "labels": [name for name in classes if counts[name]],
        "label_counts": {name: counts[name] for name in classes if counts[name]},
        "unlabelled_rows": len(clips) - len(examples),
        "known_words": sum(word in corpus.vocabulary for word in words) / max(1, len(words)),
        **links,
        "agreement": scores.agreement([clip.ratings for clip in clips if clip.ratings], classes),
        "corpus": corpus.summary,
        "sources": [corpora.CORPORA[name].credit for name in named],
    }
    return JointData(corpus, examples, summary)


def _songs(
    named: list[str], sheets: Path | None, table: Path | None, collector: Collector
) -> Iterator[Song]:
    """The user's own songs come first, so that theirs is the copy that is kept."""
    sources = [builders.own_songs(sheets)] if sheets else []
    sources += [builders.public_songs(name) for name in named]
    for source in sources:
        yield from source.songs()
        problems = [
            p
            for p in source.unreadable
            if not (table and Path(p["path"]).resolve() == table.resolve())
        ]
        own = bool(sheets) and source is sources[0]
        for problem in problems:
            collector.skip(problem["reason"], problem["message"] if own else "")
        builders.log_skipped(problems if own else [])


def _songs_of(clips: list[LabelledClip]) -> Iterator[Song]:
    """With labels but no sheets, the vectors learn from the clips' own lines."""
    songs = collections.defaultdict(list)
    for clip in clips:
        songs[name_key(clip.song) or clip.line.text, name_key(clip.artist)].append(clip)
    for members in songs.values():
        yield Song(
            tuple(clip.line for clip in members), members[0].song or None, members[0].artist or None
        )
