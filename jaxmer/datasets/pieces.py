"""One song with all that it has: lines, chords and sound, read from its files or heard in them."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxmer.datasets import matching
from jaxmer.errors import FileError
from jaxmer.features import chroma, transcription
from jaxmer.music.chords import Chord
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import Song
from jaxmer.readers import albums, audio, lyric_files, synced, tables, tags
from jaxmer.readers.catalogue import Entry
from jaxmer.readers.waveforms import Waveform

MAX_LINES = 10_000
_LINE_WORDS = 40  # A longer line with no times is a paragraph, and is cut up.
_BAR = 8.0  # Seconds. Where nothing is sung, the timeline has rows about this long.


@dataclasses.dataclass(frozen=True)
class Piece:
    entry: Entry
    path: str
    lines: Sequence[Passage]  # Some may have no text.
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
        FileError: If a file of the song cannot be read.
    """
    sounds = [file for file in entry.files if audio.is_audio(file)]
    tagged = tags.read_tags(sounds[0]) if sounds else tags.Tags()
    found, unread = _texts(entry, [entry.title, entry.artist, tagged.title, tagged.artist])
    if len(found) == 1 and len(found[0]) > 1 and not entry.has_audio:
        return [
            _join(dataclasses.replace(entry, id=f"{entry.id} #{number}"), [song], [], tagged)
            for number, song in enumerate(found[0], 1)
        ]
    if several := next((songs for songs in found if len(songs) > 1), None):
        detail = "it must hold one, to go with the other files of its song"
        raise FileError(several[0].path, "several songs", detail)
    texts = albums.cut([songs[0] for songs in found], entry.span, unread)
    if not any(line.text for text in texts for line in text.lines):
        embedded = _embedded(entry, tagged, sounds[0] if sounds else Path(entry.id), unread)
        texts += albums.cut(embedded, entry.span, unread)
    if not texts and not entry.has_audio:
        raise unread[0] if unread else FileError(entry.id, "no words or chords found")
    piece = _join(entry, texts, sounds, tagged)
    piece = dataclasses.replace(piece, warnings=[*piece.warnings, *map(str, unread)])
    return [_with_sound(piece, recognise) if decode and entry.has_audio else piece]


def _texts(
    entry: Entry, names: Sequence[str]
) -> tuple[list[Sequence[Song | Lyrics]], list[FileError]]:
    """The songs in each of the entry's texts, and an error for each that is whole but has none."""
    found: list[Sequence[Song | Lyrics]] = [[entry.lyrics]] if entry.lyrics else []
    sources: list[Path | str] = [f for f in entry.files[len(found) :] if not audio.is_audio(f)]
    if entry.song:
        sources += [text for text in (entry.song.lyrics, entry.song.sheet) if text and text.strip()]
    unread: list[FileError] = []
    for source in sources:
        try:
            if isinstance(source, Path):
                found.append(lyric_files.read_lines(source, names))
            else:
                found.append(lyric_files.parse_lines(source, Path(entry.id), names))
        except (synced.NoWordsError, tables.MissingColumn) as error:
            unread.append(error)
    return found, unread


def _embedded(
    entry: Entry, tagged: tags.Tags, path: Path, unread: list[FileError]
) -> list[Song | Lyrics]:
    """The caller's lyrics, or else those in the tags: timed ones, if there are both kinds.

    A fault in them is added to `unread`, since the recording can be scored without them.
    """
    names = [entry.title, entry.artist, tagged.title, tagged.artist]
    for text in (entry.text, *sorted(tagged.lyrics, key=synced.is_synced, reverse=True)):
        try:
            return list(lyric_files.parse_lines(text, path, names)[:1])
        except synced.NoWordsError:
            continue
        except FileError as error:
            unread.append(error)
    return []


def _join(
    entry: Entry, texts: Sequence[Song | Lyrics], sounds: Sequence[Path], tagged: tags.Tags
) -> Piece:
    """Timed lyrics give the lines if there are any; else plain lyrics; else the sheet."""
    sheets = [text for text in texts if isinstance(text, Song)]
    lyrics = sorted(
        (text for text in texts if isinstance(text, Lyrics)), key=lambda t: t.lines[0].start is None
    )
    spare = [*(x.path for x in lyrics[1:]), *(x.path for x in sheets[1:]), *map(str, sounds[1:])]
    warnings = [f"{path} is not used: another file of this song is of its kind" for path in spare]
    used: list[Song | Lyrics] = [*lyrics[:1], *sheets[:1]]
    lines: list[Passage] = []
    if lyrics:
        timed = lyrics[0].lines[0].start is not None
        lines = list(lyrics[0].lines) if timed else lyrics[0].segments(words=_LINE_WORDS)
    elif sheets:
        lines = [Passage(line.text) for line in sheets[0].lines]
    if len(lines) > MAX_LINES:
        raise FileError(used[0].path, "too many lines", f"the limit is {MAX_LINES:,} a song")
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
        title=next((x.title for x in (entry, tagged, *used) if x.title), ""),
        artist=next((x.artist for x in (entry, tagged, *used) if x.artist), ""),
        album=entry.album or tagged.album,
        warnings=[*entry.warnings, *warnings, *(sheets[0].warnings if sheets else ())],
    )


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


def with_lines(piece: Piece, sung: Sequence[Passage]) -> Piece:
    """A timeline of all the recording: the lines that were heard, and the time between them."""
    length, lines, time = piece.seconds or 0.0, [], 0.0
    for line in (*sung, Passage("", length, length)):
        gap = (line.start or 0) - time
        count = round(gap / _BAR) if sung else max(1, math.ceil(gap / _BAR - 0.5))
        edges = np.linspace(time, time + gap, max(0, count) + 1).round(2).tolist()
        lines += [*(Passage("", *span) for span in itertools.pairwise(edges)), line]
        time = line.end or 0
    del lines[-1]
    return dataclasses.replace(
        piece,
        lines=lines,
        casts=[under(line, piece.spans) for line in lines],
        heard=[*piece.heard, "lyrics"] if sung else piece.heard,
    )


def under(line: Passage, spans: Sequence[chroma.Span]) -> list[Chord]:
    """The chords that sound for half a second of the line, or for half of it."""
    start, end = line.start or 0, line.end or 0
    least = min(0.5, (end - start) / 2)
    return [s.chord for s in spans if min(end, s.end) - max(start, s.start) > least]
