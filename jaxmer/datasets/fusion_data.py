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
from jaxmer.datasets import (
    audio_data,
    corpora,
    dataset,
    frames,
    pieces,
    skipping,
    starter,
    targets,
)
from jaxmer.datasets.audio_data import RATE
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.pieces import Piece
from jaxmer.datasets.sounds import Form, Sounds
from jaxmer.errors import FileError
from jaxmer.features import harmony, transcription
from jaxmer.log import logger
from jaxmer.music.chords import Chord
from jaxmer.music.lyrics import Lyrics
from jaxmer.music.songs import CLASSES, CURVES, Segment
from jaxmer.readers import catalogue, labelled_audio, labelled_lyrics, tables
from jaxmer.readers.catalogue import Entry
from jaxmer.readers.spans import RatedSong, Wanted
from jaxmer.readers.tables import lyric_tables

_Listed = tuple[Entry, RatedSong | None]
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
    read: list[tuple[Piece, RatedSong]] = []
    for entry, ratings in tqdm.tqdm(listed, "Reading", leave=False, disable=None):
        try:
            for piece in pieces.read(entry, decode="chords" in modalities):
                song = _rated(piece, ratings, wanted, data)
                errors += piece.unread
                read.append((dataclasses.replace(piece, waveform=None), song))
        except FileError as error:
            errors.append(error)
    sounds = Sounds([song.audio for _, song in read], forms if "audio" in modalities else {}, rate)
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
        songs.append(dataclasses.replace(song, spans=spans, audio=song.audio if seconds else None))
        for span in spans if seconds else ():
            if span.start and span.start >= seconds:  # It still has its words and chords.
                errors.append(FileError(span.source, "no sound for a segment past the end"))
    if not any(song.spans for song in songs):
        raise skipping.nothing_read(root, errors, "no songs")

    base, clips = audio_data.assemble(songs, sounds, errors, data, trained, stored)
    if stored and base.grouping < dataset.GROUPING:
        return base
    chords = [
        harmony.in_context([_chords_in(read[number][0], start, end)], read[number][0].chords)[1]
        if len(songs[number].spans) > 1 or read[number][1].spans[0].start is not None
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


def _whole_recordings(found: Iterable[Entry | FileError]) -> Iterator[Entry | FileError]:
    """Labels name files, so an album in one file is one song here, as it is in the audio job."""
    for _, run in itertools.groupby(found, lambda e: isinstance(e, Entry) and e.span and e.files):
        first, *others = run
        if isinstance(first, Entry) and first.span:
            logger.warning("%s: its cue sheet is not used; it is read as one song.", first.source)
            name = first.id.rpartition(" #")[0]
            yield dataclasses.replace(first, id=name, title=first.album, span=None)
        else:
            yield from (first, *others)


def _entry(song: RatedSong) -> Entry:
    files, source = tuple(filter(None, (song.audio, song.lyrics))), song.spans[0].source
    return Entry(
        song.id, files, artist=song.artist, split=song.split, source=source, title=song.title
    )


def _with_ratings(
    found: Sequence[Entry | FileError], root: Path, table: Path | None, wanted: Wanted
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
        exact = [places[key] for key in (song.spans[0].source, song.id) if key in places]
        matches = exact[:1] or list({owners[f] for f in names.find(song.id) if f in owners})
        if len(matches) == 1:
            ratings[matches[0]] = song
        else:
            reason = "several songs have this name" if matches else "no song for this label"
            yield FileError(song.spans[0].source, reason, repr(song.id))
    for number, entry in enumerate(entries):
        if root.is_dir():
            place = entry.files[0].relative_to(root)
            label, split = ("", "") if rated else labelled_lyrics.label_and_split(place)
            name = place.with_suffix("").as_posix()
            entry = dataclasses.replace(entry, id=name, label=label, split=split)
        elif rated:
            entry = dataclasses.replace(entry, label="")
        yield entry, ratings.get(number)


def _has_label(entry: Entry) -> bool:
    return bool(entry.label or (entry.lyrics and any(line.label for line in entry.lyrics.lines)))


def _rated(piece: Piece, ratings: RatedSong | None, wanted: Wanted, data: ConfigDict) -> RatedSong:
    """Timed words are cut into segments. A song with no times is one clip, as yet with none."""
    entry = piece.entry
    given = ratings or RatedSong(entry.id, (Segment(label=entry.label, source=entry.source),))
    song = dataclasses.replace(
        given,
        id=entry.id,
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
        spans = list(Lyrics("", tuple(lines)).segments(data.segment_seconds))
    elif song.spans[0].start is not None:
        spans = list(song.spans)
    elif entry.lyrics and lines and entry.lyrics.lines[0].start is not None:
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
    return dataclasses.replace(song, spans=tuple(spans))


def _timed(
    piece: Piece, song: RatedSong, seconds: float, step: float, data: ConfigDict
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
    if song.spans[0].start is None:
        return (dataclasses.replace(song.spans[0], start=0.0, end=seconds),)
    return song.spans


def _is_synced(piece: Piece) -> bool:
    return bool(_sung(piece.lines)) and piece.lines[0].start is not None


def _sung(lines: Sequence[Segment]) -> str:
    return "\n".join(line.text for line in lines if line.text)


def _within(lines: Sequence[Segment], clip: Segment | dataset.Example) -> list[Segment]:
    return [line for line in lines if (clip.start or 0) <= (line.start or 0) < (clip.end or 0)]


def _chords_in(piece: Piece, start: float, end: float) -> list[Chord]:
    """The chords that `predict` gives to the rows of this stretch."""
    if not _is_synced(piece):
        return pieces.under(Segment("", start, end), piece.spans)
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
