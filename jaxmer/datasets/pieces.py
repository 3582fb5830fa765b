"""One song with all that it has: lines, chords and sound, read from its files or heard in them."""

import dataclasses
import difflib
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxmer.datasets import tokens
from jaxmer.errors import FileError
from jaxmer.features import chroma, transcription
from jaxmer.music.chords import Chord
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import Song
from jaxmer.readers import audio, lyric_files
from jaxmer.readers.catalogue import Entry

MAX_SECONDS, MAX_LINES = 3_600, 10_000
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
    recording: Path | None = None
    samples: np.ndarray | None = None  # One channel at `chroma.RATE`.
    title: str = ""
    artist: str = ""
    heard: Sequence[str] = ()  # Which of "lyrics" and "chords" come from the audio.
    warnings: Sequence[str] = ()


def read(entry: Entry, *, recognise: bool = True) -> list[Piece]:
    """The entry's song; or if it is one file with several songs, each of them."""
    sounds = [file for file in entry.files if audio.is_audio(file)]
    texts = [[entry.lyrics]] if entry.lyrics else []
    found: list[Sequence[Song | Lyrics]] = [
        *texts,
        *(lyric_files.read_lines(file) for file in entry.files[len(texts) :] if file not in sounds),
    ]
    if len(entry.files) == 1 and found and len(found[0]) > 1:
        return [
            _join(dataclasses.replace(entry, id=f"{entry.id} #{number}"), [song], [], recognise)
            for number, song in enumerate(found[0], 1)
        ]
    if several := next((songs for songs in found if len(songs) > 1), None):
        detail = "it must hold one, to go with the other files of its song"
        raise FileError(several[0].path, "several songs", detail)
    return [_join(entry, [songs[0] for songs in found], sounds, recognise)]


def _join(
    entry: Entry, texts: Sequence[Song | Lyrics], sounds: Sequence[Path], recognise: bool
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
    casts: list[Sequence[Chord]] = []
    if used and len(used[0].lines) > MAX_LINES:
        raise FileError(used[0].path, "too many lines", f"the limit is {MAX_LINES:,} a song")
    if lyrics:
        timed = lyrics[0].lines[0].start is not None
        lines = list(lyrics[0].lines) if timed else lyrics[0].segments(words=_LINE_WORDS)
        casts = _matched(lines, sheets[0]) if sheets else [()] * len(lines)
    elif sheets:
        lines = [Passage(line.text) for line in sheets[0].lines]
        casts = [line.cast for line in sheets[0].lines]
    piece = Piece(
        entry,
        used[0].path if used else str(sounds[0]),
        lines,
        casts,
        sheets[0].progression if sheets else (),
        title=next((text.title for text in used if text.title), ""),
        artist=entry.artist or next((text.artist for text in used if text.artist), ""),
        warnings=[*warnings, *(sheets[0].warnings if sheets else ())],
    )
    return _listen(piece, sounds[0], recognise) if sounds else piece


def _matched(lines: Sequence[Passage], sheet: Song) -> list[Sequence[Chord]]:
    """The chords of the sheet's line with the same words, or nearly the same."""
    played = {
        " ".join(tokens.words(line.text)): line.cast
        for line in reversed(sheet.lines)
        if line.is_clip
    }
    casts: list[Sequence[Chord]] = []
    for line in lines:
        words = " ".join(tokens.words(line.text))
        close = [words] if words in played else difflib.get_close_matches(words, played, 1, 0.7)
        casts.append(played[close[0]] if close else ())
    return casts


def _listen(piece: Piece, path: Path, recognise: bool) -> Piece:
    sound = audio.open_sound(path)
    if sound.seconds > MAX_SECONDS:
        raise FileError(path, "recording too long", f"the limit is {MAX_SECONDS // 60} minutes")
    samples = sound.mono(chroma.RATE)
    if not len(samples) or np.abs(samples).max() < audio.SILENCE:
        if not piece.lines:
            raise FileError(path, "silent audio")
        return dataclasses.replace(piece, warnings=[*piece.warnings, f"{path} is silent"])
    spans = chroma.recognise(samples) if recognise and not piece.chords else []
    piece = dataclasses.replace(
        piece,
        chords=piece.chords or [[span.chord for span in spans]] * bool(spans),
        spans=spans,
        recording=path,
        samples=samples,
        artist=piece.artist or sound.artist,
        heard=["chords"] * bool(spans),
    )
    if not piece.lines:
        return with_lines(piece, [])
    if spans and piece.lines[0].start is not None:
        return dataclasses.replace(piece, casts=[under(line, spans) for line in piece.lines])
    return piece


def transcribed(piece: Piece, transcriber: transcription.Transcriber | None) -> Piece:
    """A recording with no lyrics gets the words that are heard in it."""
    if not (transcriber and piece.recording) or any(line.text for line in piece.lines):
        return piece
    sung = transcriber.transcribe(piece.recording)
    return with_lines(piece, sung) if sung else piece


def with_lines(piece: Piece, sung: Sequence[Passage]) -> Piece:
    """A timeline of all the recording: the lines that were heard, and the time between them."""
    assert piece.samples is not None
    length, lines, time = round(len(piece.samples) / chroma.RATE, 2), [], 0.0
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
        heard=[*piece.heard, *["lyrics"] * bool(sung)],
    )


def under(line: Passage, spans: Sequence[chroma.Span]) -> list[Chord]:
    """The chords that sound for half a second of the line, or for half of it."""
    start, end = line.start or 0, line.end or 0
    least = min(0.5, (end - start) / 2)
    return [s.chord for s in spans if min(end, s.end) - max(start, s.start) > least]
