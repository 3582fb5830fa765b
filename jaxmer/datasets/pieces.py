"""One song with all that it has: lines, chords and sound, read from its files or heard in them."""

import contextlib
import dataclasses
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxmer.datasets import matching
from jaxmer.errors import FileError
from jaxmer.features import chroma, transcription
from jaxmer.music.chords import Chord
from jaxmer.music.lyrics import Lyrics
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import audio, files, mojibake
from jaxmer.readers.audio import albums, tags
from jaxmer.readers.audio.waveforms import Waveform
from jaxmer.readers.catalogue import Entry
from jaxmer.readers.lyrics import lyric_files, synced

MAX_LINES = 10_000
_LINE_WORDS = 40  # A longer line with no times is a paragraph, and is cut up.
_TEXT_SUFFIXES = (*files.LYRIC_SUFFIXES, *files.SHEET_SUFFIXES, *files.TABLE_SUFFIXES)
_BAR = 8.0  # Seconds. Where nothing is sung, the timeline has rows about this long.


@dataclasses.dataclass(frozen=True)
class Piece:
    entry: Entry
    path: str
    lines: Sequence[Segment]  # Some may have no text.
    casts: Sequence[Sequence[Chord]]  # Of each line.
    chords: Sequence[Sequence[Chord]] = ()  # The whole song's, line by line.
    spans: Sequence[chroma.Span] = ()  # The chords that were recognised.
    recording: Path | None = None  # None also for audio in memory.
    waveform: Waveform | None = None
    title: str = ""
    artist: str = ""
    heard: Sequence[str] = ()  # Which of "lyrics" and "chords" come from the audio.
    warnings: Sequence[str] = ()
    album: str = ""
    language: str = ""  # Whisper's code for singing that was left untranscribed, if any was.
    unread: Sequence[FileError] = ()  # Why inputs were left out. They are among `warnings` too.

    def samples_at(self, rate: int) -> np.ndarray | None:
        """The sound as one channel of float32, or None if the song has none. Do not write to it."""
        return self.waveform.at(rate) if self.waveform else None

    @property
    def seconds(self) -> float | None:
        """The length of the recording, or else the end of the last timed line, or else None."""
        if self.waveform:
            return round(self.waveform.seconds, 2)
        return max((line.end for line in self.lines if line.end is not None), default=None)


def read(entry: Entry, *, recognise: bool = True, decode: bool = True) -> list[Piece]:
    """The entry's song; or if it is one file with several songs, each of them.

    Several threads may call this at once.

    Args:
        entry: A song that `catalogue.find` gave, or that the caller made.
        recognise: Whether to recognise the chords of a recording that has no sheet.
        decode: Whether to decode the recording. If not, only tags, words and sheets are read.

    Raises:
        FileError: If its recording is missing, or if none of its inputs can be read. Any other
            fault costs only its own input, and is a warning.
    """
    for file in entry.files[bool(entry.lyrics) :]:
        # It may be on a disk that is away, so its lyrics alone must not stand for the song.
        if not file.name.lower().endswith(_TEXT_SUFFIXES) and not os.path.exists(file):
            raise FileError(file, "no such file or directory")
    sounds = [file for file in entry.files if audio.is_audio(file)]
    unread: list[FileError] = []
    tagged = tags.Tags()
    if sounds:
        with _costing_one_input(sounds[0], unread):
            tagged = tags.read_tags(sounds[0])
    names = [entry.title, entry.artist, tagged.title, tagged.artist]
    found = _texts(entry, names, unread)
    if len(found) == 1 and len(found[0]) > 1 and not entry.has_audio:
        return [
            _join(dataclasses.replace(entry, id=f"{entry.id} #{n}"), [song], [], tagged, unread)
            for n, song in enumerate(found[0], 1)
        ]
    detail = "it must hold one, to go with the other files of its song"
    unread += [FileError(songs[0].path, "several songs", detail) for songs in found if songs[1:]]
    texts = albums.cut([songs[0] for songs in found if not songs[1:]], entry.span, unread)
    if not any(line.text for text in texts for line in text.lines):
        embedded = _embedded(entry, tagged, sounds[0] if sounds else Path(entry.id), names, unread)
        texts += albums.cut(embedded, entry.span, unread)
    if not texts and not entry.has_audio:
        raise next(iter(unread), FileError(entry.source or entry.id, "no words or chords found"))
    if decode and entry.has_audio:
        for first in range(len(sounds) or 1):  # A second recording stands in for a broken one.
            with _costing_one_input(sounds[first] if sounds else entry.id, unread):
                return [_with_sound(_join(entry, texts, sounds[first:], tagged, unread), recognise)]
        if not texts:
            raise unread[-1]
        sounds = []
    return [_join(entry, texts, sounds, tagged, unread)]


@contextlib.contextmanager
def _costing_one_input(name: Path | str, unread: list[FileError]) -> Iterator[None]:
    """Adds a fault in reading an input to `unread`, and goes on without that input."""
    try:
        with files.reading(name):
            yield
    except FileError as error:
        unread.append(error)


def _texts(
    entry: Entry, names: Sequence[str], unread: list[FileError]
) -> list[Sequence[Song | Lyrics]]:
    """The songs in each of the entry's texts that can be read."""
    found: list[Sequence[Song | Lyrics]] = []
    if (rows := entry.lyrics) and not entry.files:
        found.append([rows])
    elif rows and any(row.text for row in rows.lines):
        with _costing_one_input(entry.source, unread):
            found.append(_limited(lyric_files.parse_rows(rows, names)))
    elif rows and rows.lines[0].start is not None:  # Segments of a recording, with no words.
        found.append([rows])
    for file in itertools.filterfalse(audio.is_audio, entry.files[bool(rows) :]):
        with _costing_one_input(file, unread):
            found.append(_limited(lyric_files.read_lines(file, names)))
    for text in (entry.song.lyrics, entry.song.sheet) if entry.song else ():
        if text and text.strip():
            with _costing_one_input(entry.id, unread):
                found.append(_limited(lyric_files.parse_lines(text, Path(entry.id), names)))
    return found


def _embedded(
    entry: Entry, tagged: tags.Tags, path: Path, names: Sequence[str], unread: list[FileError]
) -> Sequence[Song | Lyrics]:
    """The caller's lyrics, or else those in the tags: timed ones, if there are both kinds."""
    for text in filter(
        None, (entry.text, *sorted(tagged.lyrics, key=synced.is_synced, reverse=True))
    ):
        with _costing_one_input(path, unread), contextlib.suppress(synced.NoWordsError):
            # Old taggers put any encoding in a frame that is marked as Latin-1.
            if max(text) <= "\xff" and mojibake.is_garbled(text):
                raise FileError(path, "unsupported text encoding", "save its lyrics tag as Unicode")
            return _limited(lyric_files.parse_lines(text, path, names)[:1])
    return []


def _limited(songs: Sequence[Song | Lyrics]) -> Sequence[Song | Lyrics]:
    for song in songs:
        if len(_lines(song)) > MAX_LINES:
            raise FileError(song.path, "too many lines", f"the limit is {MAX_LINES:,} a song")
    return songs


def _lines(text: Song | Lyrics) -> list[Segment]:
    if isinstance(text, Song):
        return [Segment(line.text) for line in text.lines]
    return list(text.lines) if text.lines[0].start is not None else text.segments(words=_LINE_WORDS)


def _join(
    entry: Entry,
    texts: Sequence[Song | Lyrics],
    sounds: Sequence[Path],
    tagged: tags.Tags,
    unread: Sequence[FileError],
) -> Piece:
    """Timed lyrics give the lines if there are any; else plain lyrics; else the sheet."""
    sheets = [text for text in texts if isinstance(text, Song)]
    lyrics = sorted(
        (text for text in texts if isinstance(text, Lyrics)), key=lambda t: t.lines[0].start is None
    )
    spare = [*(x.path for x in lyrics[1:]), *(x.path for x in sheets[1:]), *map(str, sounds[1:])]
    warnings = [f"{path} is not used: another file of this song is of its kind" for path in spare]
    used: list[Song | Lyrics] = [*lyrics[:1], *sheets[:1]]
    lines = _lines(used[0]) if used else []
    casts: Sequence[Sequence[Chord]] = [()] * len(lines)
    if sheets:
        casts = (
            matching.chords_of(lines, sheets[0]) if lyrics else [x.cast for x in sheets[0].lines]
        )
    return Piece(
        entry,
        used[0].path if used else str(sounds[0]) if sounds else entry.id,
        lines,
        casts,
        sheets[0].progression if sheets else (),
        recording=sounds[0] if sounds else None,
        title=_first(x.title for x in (entry, tagged, *used)),
        artist=_first(x.artist for x in (entry, tagged, *used)),
        album=_first([entry.album, tagged.album]),
        warnings=[
            *entry.warnings,
            *warnings,
            *(sheets[0].warnings if sheets else ()),
            *map(str, unread),
        ],
        unread=tuple(unread),
    )


def _first(names: Iterable[str | None]) -> str:
    return files.without_surrogates(next(filter(None, names), ""))


def _with_sound(piece: Piece, recognise: bool) -> Piece:
    source = piece.entry.song or piece.recording
    assert source
    waveform, name = Waveform(source, piece.entry.span), piece.recording or piece.entry.id
    warnings = [*piece.warnings, *waveform.warnings]
    if waveform.is_silent:
        if not piece.lines:
            raise FileError(name, "silent audio")
        return dataclasses.replace(piece, recording=None, warnings=[*warnings, f"{name} is silent"])
    spans = chroma.recognise(waveform.at(chroma.RATE)) if recognise and not piece.chords else []
    piece = dataclasses.replace(piece, waveform=waveform, warnings=warnings)
    if spans:
        chords = [[span.chord for span in spans]]
        piece = dataclasses.replace(piece, chords=chords, spans=spans, heard=["chords"])
    if not piece.lines:
        return with_lines(piece, [])
    if spans and piece.lines[0].start is not None:
        return dataclasses.replace(piece, casts=[under(line, spans) for line in piece.lines])
    return piece


def transcribed(piece: Piece, transcriber: transcription.Transcriber | None) -> Piece:
    """A recording with no lyrics gets the words that are heard in it."""
    if not (transcriber and piece.waveform) or any(line.text for line in piece.lines):
        return piece
    sung, language = transcriber.transcribe(piece.waveform.at(transcription.RATE))
    return with_lines(piece, sung) if sung else dataclasses.replace(piece, language=language)


def with_lines(piece: Piece, sung: Sequence[Segment]) -> Piece:
    """A timeline of all the recording: the lines that were heard, and the time between them."""
    length, lines, time = piece.seconds or 0.0, [], 0.0
    for line in (*sung, Segment("", length, length)):
        gap = (line.start or 0) - time
        count = round(gap / _BAR) if sung else max(1, math.ceil(gap / _BAR - 0.5))
        edges = np.linspace(time, time + gap, max(0, count) + 1).round(2).tolist()
        lines += [*(Segment("", *span) for span in itertools.pairwise(edges)), line]
        time = line.end or 0
    del lines[-1]
    return dataclasses.replace(
        piece,
        lines=lines,
        casts=[under(line, piece.spans) for line in lines],
        heard=[*piece.heard, "lyrics"] if sung else piece.heard,
    )


def under(line: Segment, spans: Sequence[chroma.Span]) -> list[Chord]:
    """The chords that sound for half a second of the line, or for half of it."""
    start, end = line.start or 0, line.end or 0
    least = min(0.5, (end - start) / 2)
    return [s.chord for s in spans if min(end, s.end) - max(start, s.start) > least]
