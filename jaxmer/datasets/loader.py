"""The one loader of labelled data: find, label, segment, group, split.

The steps that depend on what an example is are the methods of `sources.Examples`.
"""

import collections
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.datasets import (
    circumplex,
    corpora,
    dataset,
    given_features,
    partition,
    sources,
    summary,
    targets,
    tokens,
)
from jaxmer.datasets.clip_examples import RATE, ClipExamples, SongExamples
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.datasets.sounds import Form
from jaxmer.datasets.sources import Examples, LabelledSongs
from jaxmer.datasets.text_examples import TextExamples
from jaxmer.migrations import workdirs as migrations
from jaxmer.music.songs import Segment
from jaxmer.readers import files
from jaxmer.readers.artists import artist_key
from jaxmer.readers.tables import labels

_ALONE: dict[str, type[Examples]] = {"lyrics": TextExamples, "audio": ClipExamples}


def load(
    data: ConfigDict,
    inputs: Collection[str],
    *,
    forms: Mapping[str, Form] | None = None,
    rate: int = RATE,
    smoothing: float = 2.0,
    trained: Sequence[str] | None = None,
    stored: Mapping[str, Any] | None = None,
) -> Dataset:
    """Reads what `config.data` names, or else the starter songbook.

    Args:
        data: The config's section.
        inputs: Some of `dataset.INPUTS`. With lyrics or audio alone, every example has that input.
            With several, or if `data` has `modalities`, an example needs only one.
        forms: Those in which the model is given each clip. By default, the mixture as it is.
        rate: Of the samples.
        smoothing: In seconds, of any `data.features` for ratings over time.
        trained: The labels of a finished model. All is then for testing, but for the other parts
            of a text's given split.
        stored: The `data.json` of a run that goes on, which keeps its split.

    Returns:
        The examples of all the sources. No artist, and no copy of a text or recording, lies on
        both sides of a split, unless one source's own split puts it there.
    """
    kind = SongExamples if "modalities" in data else _ALONE.get(",".join(inputs), SongExamples)
    steps = kind(data, inputs, [] if trained else settings.split_names(data.get("unlabelled", "")))
    steps.audio_optional, is_text = given_features.has_files(data), kind is TextExamples

    merged = bool(trained) or migrations.merged_corpora(stored)
    named = sources.named(data, steps.only, merged=merged)
    songs: LabelledSongs = [each for source in named for each in steps.read(source)]
    forms = {"mixture": lambda signal: signal} if forms is None else forms
    songs = steps.decode(songs, forms if "audio" in inputs else {}, rate)
    steps.skipped = files.report_skipped(steps.errors) + steps.skipped
    partition.name(songs)
    if stored and migrations.split_by_older_rules(stored):
        known = {each.name: each.song for each in songs}, steps.recordings(songs)
        if migrations.keeps_its_examples(stored, *known, tokens.words, labels.read_label):
            return steps.restore(Dataset.from_json(stored), songs)

    aligned = circumplex.align(songs, across=data.get("cross_corpus", False), trained=trained)
    steps.skipped["song whose labels tell no valence or arousal"] += len(songs) - len(aligned.songs)
    songs = aligned.songs
    targets.assign_heads(() if trained else songs)
    given = partition.with_given_splits(songs, data) if is_text or not trained else set()
    songs, notes = steps.deduplicate(songs, given)
    features = given_features.GivenFeatures(data, songs)
    notes += [] if is_text else features.join_copies()
    partition.group(songs, by_words=not is_text or any(each.excerpt for each in songs))
    heads = targets.choose(songs, trained)
    if trained:
        folds = partition.for_testing(songs, given)
    else:
        folds = partition.split(songs, given, data, steps.skipped, is_text=is_text)
        notes += targets.drop_unlearned(heads, songs, folds)

    examples, cut, owners = _examples(songs, folds[0], steps)
    folds, of_head = folds[:, owners], np.array([each.head for each in songs])[owners]
    labelled = {
        head: (target, targets.labels_of(target, cut, of_head == head))
        for head, target in heads.items()
    }
    soft = {x.head for x in songs if x.source.wanted.numbers and heads[x.head].kind == "classes"}
    shares = {head: targets.shares_of(*labelled[head], cut) for head in soft if not trained}
    for head in () if trained else {each.head for each in songs if not each.source.held_out}:
        targets.require_learned(*labelled[head], folds, head, soft=head in soft)

    target, values = next(iter(labelled.values()))
    credited = [each.source.corpus.name for each in songs if each.source.corpus]
    by_artist = any(artist_key(example.artist) for example in examples)
    origin = corpora.provenance(data, [*credited, *steps.unlabelled, data.get("accompaniment", "")])
    if named[1:] and data.path:
        origin["name"] = ",".join(source.title for source in named)
    about = summary.Summary(
        **dataset.measure(examples, target, values, folds),
        **origin,
        split="given" if given else "by artist" if by_artist else "by song",
        skipped=dict((+steps.skipped).most_common()),
        notes=[*aligned.notes, *notes],
        scale=list(aligned.scale) if aligned.scale and len(heads) == 1 else None,
        categorical=list(aligned.categorical),
    )
    several = labelled if len(labelled) > 1 else {}
    found = Dataset(examples, target, values, folds, about, several_heads=several, shares=shares)
    of_example = [songs[owner] for owner in owners]
    return features.added_to(steps.complete(found, of_example, cut), of_example, smoothing)


def _examples(
    songs: LabelledSongs, parts: Sequence[str] | np.ndarray, steps: Examples
) -> tuple[list[Example], list[Segment], list[int]]:
    """An example for each segment of text or clip; that segment; and its song's place."""
    examples, lines, owners = [], list[Segment](), []
    counts = collections.Counter[str]()
    for owner, (each, part) in enumerate(zip(songs, parts, strict=True)):
        song, (prefix, cut) = each.song, steps.segments(each, part)
        for line in cut:
            counts[prefix] += 1
            known = (f"{prefix}/{counts[prefix]}", each.name, each.group, song.artist, line.text)
            place = (str(song.recording or ""), line.start, line.end)
            examples.append(Example(*known, *place, song.language, each.source.name))
        lines += cut
        owners += [owner] * len(cut)
    return examples, lines, owners
