"""The one loader of labelled data: find, label, segment, group, split.

`sources` finds and labels, `segments` cuts recordings, and `partition` groups and splits.
"""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import (
    corpora,
    dataset,
    partition,
    segments,
    skipping,
    sources,
    summary,
    targets,
    tokens,
)
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.datasets.sounds import Form, Sounds
from jaxmer.datasets.sources import LabelledSong, Unit
from jaxmer.errors import FileError
from jaxmer.migrations import datasets as migrations
from jaxmer.music.songs import Segment
from jaxmer.readers.artists import artist_key
from jaxmer.readers.tables import labels

RATE = 12_000  # Unless a model asks for another. Fingerprints count samples at this rate.

_Songs = Sequence[LabelledSong]


def load(
    data: ConfigDict,
    inputs: Collection[str],
    *,
    forms: Mapping[str, Form] | None = None,
    rate: int = RATE,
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
        trained: The labels of a finished model. All is then for testing, but for the other parts
            of a text's given split.
        stored: The `data.json` of a run that goes on, which keeps its split.

    Returns:
        The examples of all the sources. No artist, and no copy of a text or recording, lies on
        both sides of a split, unless one source's own split puts it there.
    """
    unit, skipped = Unit.of(data, inputs), collections.Counter[str]()
    songs, errors = list[LabelledSong](), list[FileError]()
    merged = bool(trained) or migrations.merged_corpora(stored)
    for source in (named := sources.named(data, unit, merged=merged)):
        more, faults = sources.read(source, data, unit, chords="chords" in inputs, skipped=skipped)
        songs, errors = songs + more, errors + faults

    forms = {"mixture": lambda signal: signal} if forms is None else forms
    sounds = Sounds([x.song.recording for x in songs], forms if "audio" in inputs else {}, rate)
    if unit is not Unit.TEXT:
        songs, faults = segments.cut(songs, sounds, data, inputs)
        errors += sounds.errors + faults
        if empty := set(named) - {each.source for each in songs}:
            place = data.path or min(source.name for source in empty) or data.corpus
            raise skipping.nothing_read(Path(place), errors, "no labelled audio")
    skipped = skipping.report(errors) + skipped

    partition.name(songs)
    if stored and _keeps_its_examples(stored, songs, sounds, unit):
        found, by_name = Dataset.from_json(stored), {each.name: each for each in songs}
        if unit is Unit.TEXT:
            return _with_unlabelled(found, songs, data, trained)
        return _with_audio(found, [by_name[example.song] for example in found.examples], sounds)

    found, owners = _assemble(songs, sounds, data, unit, trained, skipped)
    if unit is Unit.TEXT:
        return _with_text_fingerprints(_with_unlabelled(found, owners, data, trained))
    found = _with_clip_fingerprints(_with_audio(found, owners, sounds), owners, sounds)
    return _with_chords(found, owners, sounds, data, inputs) if unit is Unit.SONG else found


def _assemble(
    songs: _Songs,
    sounds: Sounds,
    data: ConfigDict,
    unit: Unit,
    trained: Sequence[str] | None,
    skipped: collections.Counter[str],
) -> tuple[Dataset, list[LabelledSong]]:
    """Groups and splits the songs. Returns the dataset, and the song of each example."""
    targets.assign_heads(songs)
    given = partition.with_given_splits(songs, data) if unit is Unit.TEXT or not trained else set()
    songs, notes = partition.group(songs, None if unit is Unit.TEXT else sounds, given, skipped)
    heads = targets.choose(songs, trained)
    if trained:
        folds = partition.for_testing(songs, given)
    else:
        folds = partition.split(songs, given, data, unit, skipped)
    examples, lines, owners = _examples(songs, folds[0], data, unit)
    folds, of_head = folds[:, owners], np.array([each.head for each in songs])[owners]
    labelled = {
        head: (target, targets.labels_of(target, lines, of_head == head))
        for head, target in heads.items()
    }
    for head in () if trained else {each.head for each in songs if not each.source.held_out}:
        targets.require_learned(*labelled[head], folds, head)

    target, values = next(iter(labelled.values()))
    credited = [each.source.corpus.name for each in songs if each.source.corpus]
    by_artist = any(artist_key(example.artist) for example in examples)
    about = summary.Summary(
        **dataset.measure(examples, target, values, folds),
        **corpora.provenance(
            data, [*credited, *_unlabelled(data, trained), data.get("accompaniment", "")]
        ),
        split="given" if given else "by artist" if by_artist else "by song",
        durations=summary.durations([x.song for x in songs], lines) if unit is Unit.TEXT else {},
        skipped=dict((+skipped).most_common()),
        notes=notes,
    )
    found = Dataset(
        examples,
        target,
        values,
        folds,
        about,
        frame_seconds=segments.frame_seconds(songs),
        several_heads=labelled if len(labelled) > 1 else {},
    )
    return found, [songs[owner] for owner in owners]


def _keeps_its_examples(
    stored: Mapping[str, Any], songs: _Songs, sounds: Sounds, unit: Unit
) -> bool:
    if not migrations.split_by_older_rules(stored):
        return False
    keys = None if unit is Unit.TEXT else {each.name: sounds.key(each.number) for each in songs}
    named = {each.name: each.song for each in songs}
    return migrations.keeps_its_examples(stored, named, keys, tokens.words, labels.read_label)


def _examples(
    songs: _Songs, parts: Sequence[str] | np.ndarray, data: ConfigDict, unit: Unit
) -> tuple[list[Example], list[Segment], list[int]]:
    """An example for each segment of text or clip; that segment; and its song's place."""
    examples, lines, owners = [], [], []
    counts = collections.Counter[str]()
    for owner, (each, part) in enumerate(zip(songs, parts, strict=True)):
        song, prefix, cut = each.song, each.name, list(each.song.lines)
        if unit is Unit.TEXT:
            prefix = f"{prefix}/{part}"
            cut = song.segments(data.segment_seconds, data.segment_words)
        for line in cut:
            counts[prefix] += 1
            known = (f"{prefix}/{counts[prefix]}", each.name, each.group, song.artist, line.text)
            place = (str(song.recording or ""), line.start, line.end)
            examples.append(Example(*known, *place, song.language, each.source.name))
        lines += cut
        owners += [owner] * len(cut)
    return examples, lines, owners


def _unlabelled(data: ConfigDict, trained: Sequence[str] | None) -> list[str]:
    return [] if trained else settings.split_names(data.get("unlabelled", ""))


def _with_unlabelled(
    found: Dataset, songs: _Songs, data: ConfigDict, trained: Sequence[str] | None
) -> Dataset:
    """Adds the text of the named sources, less the songs and artists that are held out."""
    if not (names := _unlabelled(data, trained)):
        return found
    held_out = set(found.column("song")[(found.folds != "train").any(0)])
    apart = [each.song for each in dict.fromkeys(songs) if each.name in held_out]
    more = partition.unrelated(itertools.chain(*map(sources.unlabelled, names)), apart)
    texts = [tokens.clean(x.text) for song in more for x in song.segments(words=data.segment_words)]
    return dataclasses.replace(found, unlabelled=texts)


def _with_audio(found: Dataset, owners: _Songs, sounds: Sounds) -> Dataset:
    """Adds each example's audio and its cache key, given each one's song."""
    pairs = zip(owners, found.examples, strict=True)
    clips = [(each.number, x.start or 0.0, x.end or 0.0) for each, x in pairs]

    def key(number: int, start: float, end: float, form: str) -> str:
        whole = (start, end) == (0, sounds.seconds[number])
        return sounds.key(number, form) + ("" if whole else f" {start:.3f} {end:.3f}")

    return dataclasses.replace(
        found,
        forms={form: sounds.excerpts(clips, form) for form in sounds.forms},
        keys={form: [key(*clip, form) for clip in clips] for form in sounds.forms},
    )


def _with_chords(
    found: Dataset, owners: _Songs, sounds: Sounds, data: ConfigDict, inputs: Collection[str]
) -> Dataset:
    """Adds each example's chords, song and any transcript, and says which have audio."""
    examples, pairs = found.examples, list(zip(owners, found.examples, strict=True))
    if data.get("whisper") and "lyrics" in inputs:
        examples = segments.transcribed(examples, data.whisper)
    chords = np.array(list(itertools.starmap(segments.chord_features, pairs)))
    seconds = [min(x.end or 0, sounds.seconds[each.number]) - (x.start or 0) for each, x in pairs]
    content = storage.digest([[x.text for x in examples], np.round(chords, 3).tolist()])
    return dataclasses.replace(
        found,
        examples=examples,
        chords=chords,
        has_audio=(np.array(seconds) >= segments.SHORTEST) & bool(found.forms),
        songs=[each.loaded for each in owners if each.loaded],
        fingerprints={"clips": f"{found.fingerprints['clips']}, {content}"},
    )


def _with_text_fingerprints(found: Dataset) -> Dataset:
    columns = zip(found.examples, _own_labels(found), found.folds.T.tolist(), strict=True)
    rows = [
        {field: value for field, value in vars(example).items() if field != "corpus"}
        | {"target": label, "parts": parts}
        for example, label, parts in columns
    ]
    tested = [(row["text"].lower(), row["target"]) for row in rows if "test" in row["parts"]]
    parts = {"segments": rows, "unlabelled texts": found.unlabelled}
    digests = {name: f"{len(items)}, {storage.digest(items)}" for name, items in parts.items()}
    return _identified(found, tested, digests)


def _with_clip_fingerprints(found: Dataset, owners: _Songs, sounds: Sounds) -> Dataset:
    content, at_any_rate = [], []
    for each, clip, label in zip(owners, found.examples, _own_labels(found), strict=True):
        key = sounds.key(each.number)
        start, end = (round((time or 0) * RATE) for time in (clip.start, clip.end))
        content.append([key, start, end, label])
        # The end of a recording moves a little with the sample rate.
        is_last = clip.end == sounds.seconds[each.number]
        at_any_rate.append([key, start, None if is_last else end, label])
    digest = storage.digest([content, found.folds.tolist(), found.keys])
    return _identified(found, at_any_rate, {"clips": f"{len(content)}, {digest}"})


def _own_labels(found: Dataset) -> list[Any]:
    """Each example's label as a JSON value; with several heads, a list of those of all."""
    plain = [dataset.to_plain(*head) for head in found.heads.values()]
    return list(zip(*plain, strict=True)) if plain[1:] else plain[0]


def _identified(found: Dataset, tested: Any, fingerprints: Mapping[str, str]) -> Dataset:
    """Sets what `compare` pairs runs by, from the `tested` examples, and what a run depends on."""
    about = dataclasses.replace(found.summary, examples_fingerprint=storage.digest(tested))
    return dataclasses.replace(found, summary=about, fingerprints=fingerprints)
