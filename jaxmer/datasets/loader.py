"""The one loader of labelled data: find, label, segment, group, split."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import (
    corpora,
    dataset,
    duplicates,
    grouping,
    segments,
    skipping,
    sources,
    splits,
    targets,
    tokens,
)
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.datasets.duplicates import SONG_WORDS, SongIndex
from jaxmer.datasets.sounds import Form, Sounds
from jaxmer.datasets.sources import LabelledSong, Unit
from jaxmer.datasets.summary import Summary
from jaxmer.errors import FileError, JaxmerError
from jaxmer.migrations import datasets as migrations
from jaxmer.music.songs import Segment, Song
from jaxmer.readers.artists import artist_key
from jaxmer.readers.tables import labels

_SHARES = {"test": 0.2, "validation": 0.1}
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
        for source in set(named) - {each.source for each in songs}:
            place = data.path or (source.corpus.name if source.corpus else "")
            raise skipping.nothing_read(Path(place), errors, "no labelled audio")
    skipped = skipping.report(errors) + skipped

    _name(songs)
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
    given = _with_given_splits(songs, data) if unit is Unit.TEXT or not trained else set()
    notes = duplicates.conflicts(text for each in songs for text in _rated_texts(each.song))
    if unit is Unit.TEXT:
        songs, on_copies = _without_copied_texts(songs, given, skipped)
    else:
        on_copies = _find_copied_recordings(songs, sounds)
    _group(songs, by_words=unit is not Unit.TEXT or any(each.excerpt for each in songs))
    heads = targets.choose(songs, trained)
    folds = _for_testing(songs, given) if trained else _split(songs, given, data, unit, skipped)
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
    summary = Summary(
        **dataset.measure(examples, target, values, folds),
        **corpora.provenance(
            data, [*credited, *_unlabelled(data, trained), data.get("accompaniment", "")]
        ),
        split="given" if given else "by artist" if by_artist else "by song",
        durations=_durations(songs, lines) if unit is Unit.TEXT else {},
        skipped=dict((+skipped).most_common()),
        notes=[*notes, *on_copies] if unit is Unit.TEXT else [*on_copies, *notes],
    )
    found = Dataset(
        examples,
        target,
        values,
        folds,
        summary,
        frame_seconds=segments.frame_seconds(songs),
        several_heads=labelled if len(labelled) > 1 else {},
    )
    return found, [songs[owner] for owner in owners]


def _name(songs: _Songs) -> None:
    """Names each song by its id; with its artist or its corpus, where two of those use one id."""
    owners = {(each.song.id, each.source.name, each.song.artist) for each in songs}
    artists = collections.Counter((name, corpus) for name, corpus, _ in owners)
    in_corpora = collections.Counter(name for name, _ in artists)
    for each in songs:
        song, corpus = each.song, each.source.name
        name = f"{song.artist} - {song.id}" if artists[song.id, corpus] > 1 else song.id
        each.name = f"{corpus}/{name}" if in_corpora[song.id] > 1 else name


def _keeps_its_examples(
    stored: Mapping[str, Any], songs: _Songs, sounds: Sounds, unit: Unit
) -> bool:
    if not migrations.split_by_older_rules(stored):
        return False
    keys = None if unit is Unit.TEXT else {each.name: sounds.key(each.number) for each in songs}
    named = {each.name: each.song for each in songs}
    return migrations.keeps_its_examples(stored, named, keys, tokens.words, labels.read_label)


def _words(song: Song) -> list[str]:
    return tokens.words(" ".join(line.text for line in song.lines))


def _ratings(song: Song) -> frozenset[object]:
    return frozenset(line.rating for line in song.lines)


def _rated_texts(song: Song) -> Iterator[tuple[str, object, str]]:
    """Each text that was given a label as a whole, with that label and its place."""
    for (rating, source), lines in itertools.groupby(song.lines, lambda x: (x.rating, x.source)):
        yield " ".join(line.text for line in lines), rating, _place(song, source)


def _place(song: Song, source: str = "") -> str:
    """A row's file and line, or else the song's id."""
    source = source or song.lines[0].source
    return Path(source).name if source.rpartition(":")[2].isdigit() else song.id


def _without_copied_texts(
    songs: _Songs, given: Collection[str], skipped: collections.Counter[str]
) -> tuple[list[LabelledSong], list[str]]:
    """Keeps each head's first copy of a song, and all of a given split. Returns any note too."""
    index, kept, differing = SongIndex(), [], []
    firsts: dict[tuple[str, int], Song] = {}
    for each in songs:
        each.copy, _ = index.find_or_add(words := _words(each.song), each.song.title)
        first = firsts.setdefault((each.head, each.copy), each.song)
        fixed = each.source.name in given or each.source.held_out
        if first is each.song or fixed or len(words) < SONG_WORDS:
            kept.append(each)
            continue
        skipped["duplicate song"] += 1
        if _ratings(first) != _ratings(each.song):
            differing.append([_place(first), _place(each.song)])
    _name(kept)
    what = "A song occurs twice, under different labels,"
    return kept, duplicates.note(what, differing, "The first is kept.")


def _find_copied_recordings(songs: _Songs, sounds: Sounds) -> list[str]:
    """Sets each song's `copy`, and returns notes on the copies."""
    originals = sounds.originals()[[each.number for each in songs]].tolist()
    for each, original in zip(songs, originals, strict=True):
        each.copy = original
    differing = [
        [songs[number].name for number in members]
        for members in duplicates.sets_of([(each.head, each.copy) for each in songs])
        if len({_ratings(songs[number].song) for number in members}) > 1
    ]
    return [
        *duplicates.copies_note([each.name for each in songs], originals),
        *duplicates.note("The same recording occurs under different labels", differing),
    ]


def _group(songs: _Songs, *, by_words: bool) -> None:
    """Sets each song's `group`. A few words that two recordings share do not make them one song."""
    identities = []
    for each in songs:
        song, text = each.song, " ".join(line.text for line in each.song.lines) if by_words else ""
        if song.recording and not each.excerpt and len(tokens.words(text)) < SONG_WORDS:
            text = ""
        known = (each.name, song.artist, song.title, text, each.copy, each.excerpt)
        identities.append(grouping.Identity(*known))
    for each, group in zip(songs, grouping.group_songs(identities), strict=True):
        each.group = group


def _with_given_splits(songs: _Songs, data: ConfigDict) -> set[str]:
    """The names of the sources whose own split is to be kept."""
    if data.get("split", "given") != "given":
        return set()
    return {each.source.name for each in songs if each.song.split and not each.source.held_out}


def _for_testing(songs: _Songs, given: Collection[str]) -> np.ndarray:
    """`[1, songs]`: the one fold of a finished model."""
    parts = [each.song.split if given and each.song.split else "test" for each in songs]
    if "test" not in parts:
        raise JaxmerError(
            "the given split has no test rows; add --config.data.split=grouped to score all"
        )
    return np.array([parts])


def _split(
    songs: _Songs,
    given: Collection[str],
    data: ConfigDict,
    unit: Unit,
    skipped: collections.Counter[str],
) -> np.ndarray:
    """`[folds, songs]`: the `given` parts, and for the other songs 70, 10 and 20 per cent.

    A group that several sources share lies in one part: of those that are given for its songs, the
    one that is tested last. The songs that were given another part are left out.
    """
    groups, strata = np.array([each.group for each in songs]), targets.strata(songs)
    names = np.array([each.source.name for each in songs])
    parts = np.array(["test" if each.source.held_out else "" for each in songs], object)
    free = (parts == "") & ~np.isin(names, list(given))
    for name in sorted(given):
        rows = np.flatnonzero(names == name)
        members = [songs[row] for row in rows.tolist()]
        parts[rows] = _given_parts(
            members, strata[rows], data.split_seed, alone=len(rows) == len(songs)
        )
        if unit is not Unit.TEXT:
            parts[rows] = splits.without_copies(parts[rows].tolist(), [x.copy for x in members])
            skipped["copy of a recording that is held out"] += int((parts[rows] == "").sum())

    shared = collections.Counter(group for group, _ in set(zip(groups, names, strict=True)))
    last = {group: part for part in splits.PARTS for group in groups[parts == part]}
    for row, group in enumerate(groups):
        if shared[group] > 1 and group in last:
            moved = parts[row] not in ("", last[group])
            skipped["song that another corpus holds out"] += moved
            parts[row] = last[group] if free[row] or parts[row] == last[group] else ""
            free[row] = False

    folds = parts[None]
    if free.any():
        known, count = (strata[free], groups[free]), data.get("folds", 1)
        if unit is Unit.TEXT and count == 1:
            made = [splits.grouped_split(*known, _SHARES, data.split_seed).tolist()]
        else:
            made = splits.rotating_splits(*known, data.split_seed)[:count]
        folds = folds.repeat(len(made), 0)
        folds[:, free] = made
    untested = [bool(x.source.corpus and x.source.corpus.model_labelled) for x in songs]
    return np.where((folds == "test") & untested, "", folds).astype(str)


def _given_parts(songs: _Songs, strata: np.ndarray, seed: int, *, alone: bool) -> np.ndarray:
    """The parts that one source gives, with validation cut from training if it has none."""
    if lacking := next((each.song for each in songs if not each.song.split), None):
        raise FileError(lacking.lines[0].source or lacking.id, "no split", "other songs have one")
    parts = np.array([each.song.split for each in songs], object)
    if alone and not {"train", "test"} <= set(parts):
        raise JaxmerError("the given split needs both train and test rows")
    if "validation" not in parts and (train := parts == "train").any():
        groups = np.array([each.group for each in songs])[train]
        parts[train] = splits.grouped_split(strata[train], groups, {"validation": 0.15}, seed)
    return parts


def _examples(
    songs: _Songs, parts: Sequence[str] | np.ndarray, data: ConfigDict, unit: Unit
) -> tuple[list[Example], list[Segment], list[int]]:
    """An example for each segment of text or clip; that segment; and its song's place."""
    examples, lines, owners = [], [], []
    counts = collections.Counter[str]()
    for owner, (each, part) in enumerate(zip(songs, parts, strict=True)):
        song, prefix, cut = each.song, each.name, list(each.song.lines)
        if unit is Unit.TEXT:
            prefix, cut = (
                f"{prefix}/{part}",
                song.segments(data.segment_seconds, data.segment_words),
            )
        for line in cut:
            counts[prefix] += 1
            known = (f"{prefix}/{counts[prefix]}", each.name, each.group, song.artist, line.text)
            place = (str(song.recording or ""), line.start, line.end)
            examples.append(Example(*known, *place, song.language, each.source.name))
        lines += cut
        owners += [owner] * len(cut)
    return examples, lines, owners


def _durations(songs: _Songs, cut: Sequence[Segment]) -> dict[str, dict[str, float]]:
    """Table 2 of Parisi et al. (2019), in seconds, and the same for our segments."""
    kinds: dict[str, Any] = {
        "synch": [line for each in songs for line in each.song.lines],
        "intro": [each.song.intro for each in songs],
        "outro": [each.song.outro for each in songs],
    }
    kinds = {"all": list(itertools.chain(*kinds.values())), **kinds, "segment": cut}
    figures: dict[str, Any] = {"count": len, "min": min, "max": max, "mean": np.mean, "std": np.std}
    table = {}
    for kind, spans in kinds.items():
        if seconds := [span.end - span.start for span in spans if span and span.start is not None]:
            table[kind] = {name: float(figure(seconds)) for name, figure in figures.items()}
            table[kind] |= {f"p{share}": float(np.percentile(seconds, share)) for share in (70, 90)}
    return table


def _unlabelled(data: ConfigDict, trained: Sequence[str] | None) -> list[str]:
    return [] if trained else settings.split_names(data.get("unlabelled", ""))


def _with_unlabelled(
    found: Dataset, songs: _Songs, data: ConfigDict, trained: Sequence[str] | None
) -> Dataset:
    """Adds the text of the named sources, less the songs and artists that are held out."""
    if not (names := _unlabelled(data, trained)):
        return found
    held_out = set(found.column("song")[(found.folds != "train").any(0)])
    apart, index, texts = (
        [x.song for x in dict.fromkeys(songs) if x.name in held_out],
        SongIndex(),
        [],
    )
    for song in apart:
        index.find_or_add(_words(song), song.title)
    artists = {artist_key(song.artist) for song in apart} - {""}
    for song in itertools.chain.from_iterable(map(sources.unlabelled, names)):
        if (
            artist_key(song.artist) not in artists
            and index.find_or_add(_words(song), song.title)[1]
        ):
            texts += [tokens.clean(each.text) for each in song.segments(words=data.segment_words)]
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
    rows = [
        {field: value for field, value in vars(example).items() if field != "corpus"}
        | {"target": label, "parts": parts}
        for example, label, parts in zip(
            found.examples, _own_labels(found), found.folds.T.tolist(), strict=True
        )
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
        at_any_rate.append(
            [key, start, None if clip.end == sounds.seconds[each.number] else end, label]
        )
    digest = storage.digest([content, found.folds.tolist(), found.keys])
    return _identified(found, at_any_rate, {"clips": f"{len(content)}, {digest}"})


def _own_labels(found: Dataset) -> list[Any]:
    """Each example's label as a JSON value; with several heads, a list of those of all."""
    plain = [dataset.to_plain(*head) for head in found.heads.values()]
    return list(zip(*plain, strict=True)) if plain[1:] else plain[0]


def _identified(found: Dataset, tested: Any, fingerprints: Mapping[str, str]) -> Dataset:
    """Sets what `compare` pairs runs by, from the `tested` examples, and what a run depends on."""
    summary = dataclasses.replace(found.summary, examples_fingerprint=storage.digest(tested))
    return dataclasses.replace(found, summary=summary, fingerprints=fingerprints)
