"""The data of the fusion job: labelled clips, each with any of chords, words and sound."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tqdm
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import audio_data, corpora, dataset, frames, skipping, starter, targets
from jaxmer.datasets import songs as song_loader
from jaxmer.datasets.audio_data import RATE
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.sounds import Form, Sounds
from jaxmer.errors import FileError
from jaxmer.features import harmony, transcription
from jaxmer.log import logger
from jaxmer.music.chords import Chord
from jaxmer.music.songs import CLASSES, CURVES, Segment, Song
from jaxmer.readers import catalogue, labelled_audio, labelled_lyrics, tables
from jaxmer.readers.tables import lyric_tables
from jaxmer.readers.tables.labels import Wanted

_Listed = tuple[Song, Song | None]
"""A song's files, and its ratings if they come from elsewhere than the entry."""


def load(
    data: ConfigDict,
    forms: Mapping[str, Form],
    trained: Sequence[str] | None = None,
    stored: Mapping[str, Any] | None = None,
    *,
    rate: int = RATE,
) -> Dataset:
    """Reads what `config.data` names. The arguments are those of `audio_data.load`."""
    wanted, modalities = targets.wanted(data), settings.split_names(data.modalities)
    root, found = _find(data, wanted)
    listed, errors = skipping.separate(found)
    read: list[tuple[Song, Song]] = []
    for entry, ratings in tqdm.tqdm(listed, "Reading", leave=False, disable=None):
        try:
            for piece in song_loader.load(entry, decode="chords" in modalities):
                song = _rated(piece, entry, ratings, wanted, data)
                errors += piece.unread
                read.append((dataclasses.replace(piece, waveform=None), song))
        except FileError as error:
            errors.append(error)
    sounds = Sounds(
        [song.recording for _, song in read], forms if "audio" in modalities else {}, rate
    )
    errors += sounds.errors

    songs, step = [], frames.step([song for _, song in read])
    for number, (piece, song) in enumerate(read):
        seconds = float(sounds.seconds[number])
        has = {"chords": piece.chords, "audio": seconds, "lyrics": _sung(piece.lines)}
        has["lyrics"] = has["lyrics"] or (data.whisper and seconds)
        spans: tuple[Segment, ...] = ()
        try:
            if data.get("complete") and (lacking := [m for m in modalities if not has[m]]):
                raise FileError(piece.path, f"song with no {lacking[0]}")
            if any(has.values()):
                spans = _timed(piece, song, seconds, step, data)
        except FileError as error:
            errors.append(error)
        songs.append(dataclasses.replace(song, lines=spans, audio=song.audio if seconds else None))
        for span in spans if seconds else ():
            if span.start and span.start >= seconds:  # It still has its words and chords.
                errors.append(FileError(span.source, "no sound for a segment past the end"))
    if not any(song.lines for song in songs):
        raise skipping.nothing_read(root, errors, "no songs")

    base, clips = audio_data.assemble(songs, sounds, errors, data, trained, stored)
    if stored and base.grouping < dataset.GROUPING:
        return base
    chords = [
        harmony.in_context([_chords_in(read[number][0], start, end)], read[number][0].chords)[1]
        if len(songs[number].lines) > 1 or read[number][1].lines[0].start is not None
        else harmony.in_context([], read[number][0].chords)[0]
        for number, start, end in clips
    ]
    has_audio = [
        bool(base.forms) and min(end, sounds.seconds[number]) - start >= audio_data.SHORTEST
        for number, start, end in clips
    ]
    labelled = base
    if data.whisper and "lyrics" in modalities:
        labelled = _transcribed(labelled, transcription.Transcriber(data.whisper))
    content = storage.digest([labelled.column("text").tolist(), np.round(chords, 3).tolist()])
    return dataclasses.replace(
        labelled,
        fingerprints={"clips": f"{base.fingerprints['clips']}, {content}"},
        chords=np.array(chords),
        has_audio=np.array(has_audio),
        songs=[read[clip.number][0] for clip in clips],
    )


def _find(data: ConfigDict, wanted: Wanted) -> tuple[Path, Iterator[_Listed | FileError]]:
    """What `predict` takes, with labels; or else what the audio job takes."""
    if not data.corpus and (data.path or not data.get("labels")):
        root = corpora.existing(data.path) if data.path else starter.rendered() / starter.TABLE
        table = corpora.existing(data.labels) if data.get("labels") else None
        if root.is_dir() or table or wanted.target != CURVES:
            entries = list(_whole_recordings(catalogue.find([root])))
            if not any(isinstance(entry, tables.MissingColumn) for entry in entries):
                return root, _with_ratings(entries, root, table, wanted)
    root, songs = audio_data.find(data, wanted)
    return root, (song if isinstance(song, FileError) else (_entry(song), song) for song in songs)


def _whole_recordings(found: Iterable[Song | FileError]) -> Iterator[Song | FileError]:
    """Labels name files, so an album in one file is one song here, as it is in the audio job."""
    for _, run in itertools.groupby(found, lambda e: isinstance(e, Song) and e.span and e.files):
        first, *others = run
        if isinstance(first, Song) and first.span:
            logger.warning("%s: its cue sheet is not used; it is read as one song.", first.source)
            name = first.id.rpartition(" #")[0]
            yield dataclasses.replace(first, id=name, title=first.album, span=None)
        else:
            yield from (first, *others)


def _entry(song: Song) -> Song:
    files, source = tuple(filter(None, song.own_files)), song.lines[0].source
    return Song(
        song.id, files=files, artist=song.artist, split=song.split, source=source, title=song.title
    )


def _with_ratings(
    found: Sequence[Song | FileError], root: Path, table: Path | None, wanted: Wanted
) -> Iterator[_Listed | FileError]:
    """A manifest's own labels; or a table's, whose rows name songs or files; or the folders'."""
    entries, errors = skipping.separate(found)
    yield from errors
    own = not (table or root.is_dir() or wanted.column) and wanted.target == CLASSES
    own = own and (not entries or any(map(_has_label, entries)))
    rated = [] if own else labelled_audio.read_tables(table or root, wanted, also=root)
    if not (rated or wanted.target == CLASSES):
        raise labelled_audio.no_table(table or root, wanted)
    owners = {file: number for number, entry in enumerate(entries) for file in entry.files}
    names = labelled_audio.Names(root if root.is_dir() else root.parent, owners)
    places = {key: n for n, entry in enumerate(entries) for key in (entry.id, entry.source)}
    ratings = {}
    for song in rated:
        exact = [places[key] for key in (song.lines[0].source, song.id) if key in places]
        matches = exact[:1] or list({owners[f] for f in names.find(song.id) if f in owners})
        if len(matches) == 1:
            ratings[matches[0]] = song
        else:
            reason = "several songs have this name" if matches else "no song for this label"
            yield FileError(song.lines[0].source, reason, repr(song.id))
    for number, entry in enumerate(entries):
        if root.is_dir():
            place = entry.files[0].relative_to(root)
            label, split = ("", "") if rated else labelled_lyrics.label_and_split(place)
            name = place.with_suffix("").as_posix()
            lines = (Segment(label=label, source=entry.source),)
            entry = dataclasses.replace(entry, id=name, lines=lines, split=split)
        elif rated and not entry.in_table:
            entry = dataclasses.replace(entry, lines=())
        yield entry, ratings.get(number)


def _has_label(entry: Song) -> bool:
    return entry.has(CLASSES)


def _rated(
    piece: Song, entry: Song, ratings: Song | None, wanted: Wanted, data: ConfigDict
) -> Song:
    """Timed words are cut into segments. A song with no times is one clip, as yet with none."""
    label = entry.lines[0].label if len(entry.lines) == 1 and not entry.is_timed else ""
    given = ratings or Song(entry.id, (Segment(label=label, source=entry.source),))
    song = dataclasses.replace(
        given,
        id=piece.id,
        title=piece.title,
        artist=given.artist or piece.artist,
        split=given.split or entry.split,
        audio=piece.recording,
    )
    if wanted.target == CURVES and song.curve:
        return song
    lines = [
        rated if ratings or not line.label else line
        for line, rated in zip(
            piece.lines, lyric_tables.label_lines(piece.lines, song), strict=True
        )
    ]
    lines = [line for line in lines if line.has(wanted.target)]
    if _is_synced(piece) and lines:
        spans = list(Song("", tuple(lines)).segments(data.segment_seconds))
    elif song.lines[0].start is not None:
        spans = list(song.lines)
    elif lines and entry.in_table and entry.is_timed:
        spans = list(lines)
    elif len({line.rating for line in lines}) > 1:
        raise FileError(
            entry.source, "two labels for one song", "give each line a start and an end"
        )
    else:
        whole = lines[0] if lines else lyric_tables.whole_span(song) or Segment()
        spans = [dataclasses.replace(whole, start=None, end=None, text=_sung(lines))]
    if not (spans := [span for span in spans if span.has(wanted.target)]):
        raise audio_data.no_label(entry.source, wanted, data)
    return dataclasses.replace(song, lines=tuple(spans))


def _timed(
    piece: Song, song: Song, seconds: float, step: float, data: ConfigDict
) -> tuple[Segment, ...]:
    """The song's clips, now that the length of its recording is known."""
    if song.curve and data.get("target") == CURVES:
        spans = frames.spans(song, seconds or song.curve.times[-1] + step, step, data)
        return tuple(
            dataclasses.replace(
                span,
                text=_sung(_within(piece.lines, span) if _is_synced(piece) else piece.lines),
            )
            for span in spans
        )
    if song.lines[0].start is None:
        return (dataclasses.replace(song.lines[0], start=0.0, end=seconds),)
    return song.lines


def _is_synced(piece: Song) -> bool:
    return bool(_sung(piece.lines)) and piece.lines[0].start is not None


def _sung(lines: Sequence[Segment]) -> str:
    return "\n".join(line.text for line in lines if line.text)


def _within(lines: Sequence[Segment], clip: Segment | dataset.Example) -> list[Segment]:
    return [line for line in lines if (clip.start or 0) <= (line.start or 0) < (clip.end or 0)]


def _chords_in(piece: Song, start: float, end: float) -> list[Chord]:
    """The chords that `predict` gives to the rows of this stretch."""
    if not _is_synced(piece):
        return song_loader.under(Segment("", start, end), piece.recognised)
    rows = zip(piece.lines, piece.casts, strict=True)
    return [chord for line, cast in rows if start <= (line.start or 0) < end for chord in cast]


def _transcribed(labelled: Dataset, transcriber: transcription.Transcriber) -> Dataset:
    """Gives the clips of each recording that has no lyrics the words that are heard in them."""
    worded = {example.path for example in labelled.examples if example.text}
    paths = list(
        dict.fromkeys(e.path for e in labelled.examples if e.path and e.path not in worded)
    )
    found = transcriber.transcribe_files(list(map(Path, paths)))
    bar = tqdm.tqdm(found, "Transcribing", len(paths), leave=False, disable=None)
    sung = dict(zip(paths, bar, strict=True))
    examples = [
        dataclasses.replace(each, text=_sung(_within(sung[each.path], each)))
        if each.path in sung
        else each
        for each in labelled.examples
    ]
    return dataclasses.replace(labelled, examples=examples)
