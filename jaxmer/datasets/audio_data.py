"""The data of the audio job: labelled clips, in folds that keep artists and recordings whole."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import (
    assembly,
    corpora,
    dataset,
    frames,
    grouping,
    skipping,
    splits,
    starter,
    targets,
    tokens,
)
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.datasets.duplicates import SONG_WORDS
from jaxmer.datasets.sounds import Form, Sounds
from jaxmer.errors import FileError, JaxmerError
from jaxmer.log import logger
from jaxmer.music.songs import CLASSES, CURVES, Segment, Song
from jaxmer.readers import artists, files, labelled_audio
from jaxmer.readers.lyrics import synced
from jaxmer.readers.tables import labels, lyric_tables
from jaxmer.readers.tables.labels import Wanted

RATE = 12_000  # Unless a model asks for another. Fingerprints count samples at this rate.
SHORTEST = 0.1  # Seconds.
_OVERRUN = 0.5  # A segment may end this many seconds after its recording.


class Clip(NamedTuple):
    """A stretch of the song and recording of this number."""

    number: int
    start: float
    end: float


def load(
    data: ConfigDict,
    forms: Mapping[str, Form],
    trained: Sequence[str] | None = None,
    stored: Mapping[str, Any] | None = None,
    *,
    rate: int = RATE,
) -> Dataset:
    """Reads what `config.data` names, or else the starter songbook.

    Args:
        data: The config's section.
        forms: Those in which the model hears each clip.
        trained: The labels of a finished model. All is then for testing.
        stored: The `data.json` of a run that goes on, which keeps its split.
        rate: Of the samples.
    """
    wanted = targets.wanted(data)
    root, found = find(data, wanted)
    songs, errors = skipping.separate(_labelled(song, wanted, data) for song in found)
    if not songs:
        raise skipping.nothing_read(root, errors, "no audio files")
    sounds = Sounds([song.recording for song in songs], forms, rate)
    errors += sounds.errors
    step = frames.step(songs)
    for number, song in enumerate(songs):
        try:
            song = _with_spans(song, float(sounds.seconds[number]), step, wanted, data)
        except FileError as error:
            errors.append(error)
            song = dataclasses.replace(song, lines=())
        heard, faults = skipping.separate(_audible(s, song, sounds, number) for s in song.lines)
        songs[number] = dataclasses.replace(song, lines=tuple(heard))
        errors += faults
    if not any(song.lines for song in songs):
        raise skipping.nothing_read(root, errors, "no labelled audio")
    return assemble(songs, sounds, errors, data, trained, stored)[0]


def find(data: ConfigDict, wanted: Wanted) -> tuple[Path, Iterator[Song | FileError]]:
    """Where the data lies, and its recordings with their labels."""
    if data.corpus:
        corpus = corpora.get(data.corpus, "recordings")
        root = corpora.locate(corpus, data.path)
        return root, (
            song.labelled_by(wanted.column) if isinstance(song, Song) else song
            for song in corpus.read(root)
        )
    if data.get("labels") and not data.path:
        raise JaxmerError("--config.data.labels needs --config.data.path, the audio that it labels")
    root = corpora.existing(data.path) if data.path else starter.rendered() / starter.TABLE
    table = corpora.existing(data.labels) if data.get("labels") else None
    return root, labelled_audio.read(root, table, wanted)


def no_label(place: str | Path, wanted: Wanted, data: ConfigDict) -> FileError:
    if data.corpus:
        detail = f"it has none for --config.data.target={wanted.target}"
    elif wanted.target == CLASSES:
        detail = "give it one in a table, or put it in a folder named for its class"
    else:
        detail = "give it a row in the table"
    return FileError(place, "no label", detail)


def _audible(span: Segment, song: Song, sounds: Sounds, number: int) -> Segment | FileError:
    """The span with its times, if the recording has sound there."""
    seconds = float(sounds.seconds[number])
    start, end = (0.0, seconds) if span.start is None else (span.start, span.end or 0.0)
    if start >= seconds or end > seconds + _OVERRUN:
        fault = "segment past the end"
    elif (end := min(end, seconds)) - start < SHORTEST:
        fault = "segment too short"
    elif span.start is not None and sounds.is_silent(number, start, end):
        fault = "silent segment"
    else:
        return dataclasses.replace(span, start=start, end=end)
    detail = f"{start:.2f} to {end:.2f} s of {song.recording}, which lasts {seconds:.2f} s"
    return FileError(span.source or str(song.recording), fault, detail)


def assemble(
    songs: Sequence[Song],
    sounds: Sounds,
    errors: Sequence[FileError],
    data: ConfigDict,
    trained: Sequence[str] | None,
    stored: Mapping[str, Any] | None,
) -> tuple[Dataset, list[Clip]]:
    """Makes an example of each span, and says where each lies. Every span must have its times."""
    skipped = skipping.report(errors)
    numbers = [number for number, song in enumerate(songs) if song.lines]
    used = [_with_artist(songs[number], sounds.artists[number]) for number in numbers]
    names = assembly.song_names(used)
    if stored and dataset.split_by_older_rules(stored):
        older = Dataset.from_json(stored)
        if clips := _stored_clips(older, songs, dict(zip(names, numbers, strict=True)), sounds):
            return _with_sound(older, clips, sounds), clips

    wanted, originals = targets.wanted(data), sounds.originals()[numbers]
    groups = grouping.group_songs(list(map(_identity, used, names, originals.tolist())))
    outputs = targets.choose_names(used, wanted, trained)
    given = not trained and any(song.split for song in used)
    if trained:
        folds = [["test"] * len(used)]
    elif given:
        parts = assembly.split(used, groups, wanted.target, given=True, seed=data.split_seed)
        folds = [splits.without_copies(parts, originals.tolist())]
        skipped["copy of a recording that is held out"] += folds[0].count("")
    else:
        strata = targets.strata(used, wanted.target)
        folds = splits.rotating_splits(strata, np.array(groups), data.split_seed)[: data.folds]

    examples, clips = [], []
    counts: collections.Counter[str] = collections.Counter()
    for number, song, name, group in zip(numbers, used, names, groups, strict=True):
        for span in song.lines:
            counts[name] += 1
            known = (f"{name}/{counts[name]}", name, group, song.artist, span.text)
            examples.append(Example(*known, str(song.recording or ""), span.start, span.end))
            clips.append(Clip(number, span.start or 0.0, span.end or 0.0))
    by_clip = np.repeat(folds, [len(song.lines) for song in used], axis=1)
    spans = [span for song in used for span in song.lines]
    target, values = targets.build(spans, wanted.target, outputs)
    if not trained:
        targets.require_learned(target, values, by_clip)
    content = _content(clips, dataset.to_plain(target, values), sounds)
    found = assembly.finish(
        examples,
        target,
        values,
        by_clip,
        given=given,
        examples_fingerprint=storage.digest(_at_any_rate(clips, content, sounds)),
        skipped=dict((+skipped).most_common()),
        notes=_notes(used, names, originals.tolist()),
        **assembly.provenance(data, [data.corpus, data.get("accompaniment")]),
    )
    if wanted.target == CURVES:
        found = dataclasses.replace(found, frame_seconds=frames.step(songs))
    whole = _with_sound(found, clips, sounds)
    digest = storage.digest([content, by_clip.tolist(), whole.keys])
    return dataclasses.replace(whole, fingerprints={"clips": f"{len(clips)}, {digest}"}), clips


def _labelled(song: Song | FileError, wanted: Wanted, data: ConfigDict) -> Song | FileError:
    if isinstance(song, FileError) or song.has(wanted.target):
        return song
    return no_label(song.lines[0].source or song.id, wanted, data)


def _with_spans(song: Song, seconds: float, step: float, wanted: Wanted, data: ConfigDict) -> Song:
    """The song with the stretches to learn from, in a recording that lasts `seconds`.

    Timed words are joined into the segments that the text models see.
    """
    if not seconds:
        return dataclasses.replace(song, lines=())
    if wanted.target == CURVES:
        return dataclasses.replace(song, lines=frames.spans(song, seconds, step, data))
    whole = lyric_tables.whole_span(song)
    lines = (whole,) if whole else song.lines
    worded = any(line.text for line in lines)
    if not worded and song.lyrics and (sung := _synced_lyrics(Path(song.lyrics))):
        song, worded = dataclasses.replace(song, artist=song.artist or sung.artist), True
        lines = tuple(  # The last line's end is often a guess, so the recording bounds it.
            dataclasses.replace(line, end=min(line.end or 0, seconds))
            if (line.start or 0) < seconds
            else line
            for line in lyric_tables.label_lines(sung.lines, song)
        )
    lines = tuple(line for line in lines if line.has(wanted.target))
    if not lines:
        raise no_label(str(song.recording), wanted, data)
    segments = Song(song.id, lines).segments(data.segment_seconds) if worded else lines
    dropped = list(map(labels.plain, settings.split_names(data.drop)))
    spans = tuple(each for each in segments if each.label not in dropped)
    return dataclasses.replace(song, lines=spans)


def _synced_lyrics(file: Path) -> Song | None:
    text = files.read_text(file)
    with contextlib.suppress(synced.NoWordsError):
        return synced.parse_synced(text, file) if synced.is_synced(text) else None
    return None


def _with_artist(song: Song, tagged: str) -> Song:
    """The artist is the table's, or else the file's tag, or else the start of its name."""
    named = artists.artist_in(song.recording.stem if song.recording else Path(song.id).name)
    found = next(filter(artists.artist_key, (song.artist, tagged, named)), "")
    return dataclasses.replace(song, artist=found)


def _identity(song: Song, name: str, original: int) -> grouping.Identity:
    """A few words that two recordings share do not make them one song."""
    text = " ".join(span.text for span in song.lines)
    enough = not song.recording or len(tokens.words(text)) >= SONG_WORDS
    return grouping.Identity(name, song.artist, song.title, text if enough else "", original)


def _notes(songs: Sequence[Song], names: Sequence[str], originals: Sequence[int]) -> list[str]:
    sets = assembly.copies(originals)
    ratings = [frozenset(span.rating for span in song.lines) for song in songs]
    differing = [members for members in sets if len({ratings[n] for n in members}) > 1]
    texts = (
        (" ".join(span.text for span in song.lines), rating, name)
        for song, rating, name in zip(songs, ratings, names, strict=True)
    )
    return [
        *assembly.copies_note(names, originals),
        *assembly.note(
            "The same recording occurs under different labels",
            [[names[n] for n in members] for members in differing],
        ),
        *assembly.conflicts(texts),
    ]


def _content(clips: Sequence[Clip], values: Sequence[Any], sounds: Sounds) -> list[Any]:
    return [
        [sounds.key(number), round(start * RATE), round(end * RATE), value]
        for (number, start, end), value in zip(clips, values, strict=True)
    ]


def _at_any_rate(clips: Sequence[Clip], content: Sequence[Any], sounds: Sounds) -> list[Any]:
    """`content` without the ends of recordings, which move a little with the sample rate."""
    return [
        [key, start, None if clip.end == sounds.seconds[clip.number] else end, value]
        for clip, (key, start, end, value) in zip(clips, content, strict=True)
    ]


def _stored_clips(
    older: Dataset, songs: Sequence[Song], numbers: Mapping[str, int], sounds: Sounds
) -> list[Clip] | None:
    """Where the clips lie that a run of an older release stored, if its files and labels are these.

    Their times stay as stored, since the decoder and the readers of lyrics have changed.
    """
    rated = {(number, span.label) for number in numbers.values() for span in songs[number].lines}
    values = older.plain()
    clips = [Clip(numbers.get(e.song, -1), e.start or 0.0, e.end or 0.0) for e in older.examples]
    if not rated >= {(clip.number, value) for clip, value in zip(clips, values, strict=True)}:
        return None
    words: dict[str, list[str]] = collections.defaultdict(list)
    for example in older.examples:
        words[example.song] += tokens.words(example.text)
    of_fusion = [  # The fusion job's fingerprint was another.
        [sounds.key(number) or " ".join(words[example.song]), start, end, value]
        for (number, start, end), example, value in zip(clips, older.examples, values, strict=True)
    ]
    digests = map(storage.digest, (_content(clips, values, sounds), of_fusion))
    if older.summary.examples_fingerprint not in digests:
        return None
    if new := len(numbers.keys() - words.keys()):
        logger.warning("This run goes on with the clips that it stored, without %d new songs.", new)
    return clips


def _with_sound(found: Dataset, clips: Sequence[Clip], sounds: Sounds) -> Dataset:
    def key(clip: Clip, form: str) -> str:
        whole = (clip.start, clip.end) == (0, sounds.seconds[clip.number])
        recording = sounds.key(clip.number, form)
        return recording if whole else f"{recording} {clip.start:.3f} {clip.end:.3f}"

    return dataclasses.replace(
        found,
        forms={form: sounds.excerpts(clips, form) for form in sounds.forms},
        keys={form: [key(clip, form) for clip in clips] for form in sounds.forms},
    )
