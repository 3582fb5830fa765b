"""Loads a song: its lines, chords and waveform, from its files or recognised in its audio."""

import collections
import contextlib
import dataclasses
import difflib
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxmer.datasets import tokens
from jaxmer.errors import FileError
from jaxmer.features import transcription
from jaxmer.music.chords import Chord, TimedChord
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import audio, files
from jaxmer.readers.audio import Waveform, cues, tags
from jaxmer.readers.lyrics import lyric_files, synced

if TYPE_CHECKING:
    from jaxmer.features.alignment import Alignment

MAX_LINES = 10_000
_LINE_WORDS = 40  # A longer line with no times is a paragraph, and is cut up.
_TEXT_SUFFIXES = (*files.LYRIC_SUFFIXES, *files.SHEET_SUFFIXES, *files.TABLE_SUFFIXES)
_BAR = 8.0  # Seconds. Where nothing is sung, the timeline has rows about this long.

_MIN_SIMILARITY = 0.7  # The least share of their letters that two lines must share.
# Each line is compared with a few that share its rarest fragments, which keeps the time linear.
_FRAGMENTS, _LINES_A_FRAGMENT, _CANDIDATES = 24, 32, 4


def load(song: Song, *, recognise: bool = False, decode: bool = True) -> list[Song]:
    """Reads all that a song has. Several threads may call this at once.

    Args:
        song: One that was found, that a corpus yields, or that the caller made.
        recognise: Whether to recognise the chords of a recording that has no sheet.
        decode: Whether to decode the recording. If not, only tags, words and sheets are read.

    Returns:
        The song, or if it is one file with several songs, each of them. Its `lines` are now what
        is sung and played, each with its chords as `cast`; some may have no text. Its `audio` is
        the recording that was used.

    Raises:
        FileError: If its recording is missing, or if none of its inputs can be read. Any other
            fault costs only its own input, and is a warning.
    """
    for file in song.own_files:
        # It may be on a disk that is away, so its lyrics alone must not stand for the song.
        if not file.name.lower().endswith(_TEXT_SUFFIXES) and not os.path.exists(file):
            raise FileError(file, "no such file or directory")
    sounds = [file for file in song.own_files if audio.is_audio(file)]
    has_audio = bool(sounds) or song.in_memory
    unread: list[FileError] = []
    tagged = tags.Tags()
    if sounds:
        with _noting_faults(sounds[0], unread):
            tagged = tags.read_tags(sounds[0])
    names = [song.title, song.artist, tagged.title, tagged.artist]
    found = _texts(song, names, unread)
    if len(found) == 1 and len(found[0]) > 1 and not has_audio:
        return [
            _merged(dataclasses.replace(song, id=f"{song.id} #{n}"), [text], [], tagged, unread)
            for n, text in enumerate(found[0], 1)
        ]
    detail = "it must hold one, to go with the other files of its song"
    unread += [FileError(songs[0].path, "several songs", detail) for songs in found if songs[1:]]
    texts = cues.lyrics_of_track([songs[0] for songs in found if not songs[1:]], song.span, unread)
    if not any(text.has_words for text in texts):
        embedded = _embedded(song, tagged, sounds[0] if sounds else Path(song.id), names, unread)
        texts += cues.lyrics_of_track(embedded, song.span, unread)
    if not texts and not has_audio:
        raise next(iter(unread), FileError(song.source or song.id, "no words or chords found"))
    if decode and has_audio:
        for first in range(len(sounds) or 1):  # A second recording stands in for a broken one.
            with _noting_faults(sounds[first] if sounds else song.id, unread):
                return [_decoded(_merged(song, texts, sounds[first:], tagged, unread), recognise)]
        if not texts:
            raise unread[-1]
        sounds = []
    return [_merged(song, texts, sounds, tagged, unread)]


@contextlib.contextmanager
def _noting_faults(name: Path | str, unread: list[FileError]) -> Iterator[None]:
    """Adds a fault in reading an input to `unread`, and goes on without that input."""
    try:
        with files.reading(name):
            yield
    except FileError as error:
        unread.append(error)


def _texts(song: Song, names: Sequence[str], unread: list[FileError]) -> list[Sequence[Song]]:
    """The songs in each of its lyric files, sheets and rows that can be read."""
    found: list[Sequence[Song]] = []
    rows = Song(song.id, song.lines, song.title, song.artist, path=song.path or song.id)
    if song.in_table and song.has_words:
        with _noting_faults(song.source, unread):
            found.append(_limited(lyric_files.parse_rows(rows, names)))
    elif song.in_table and song.is_timed:  # Segments of a recording, with no words.
        found.append([rows])
    elif (
        song.lines and not song.files and (song.has_words or song.has_chords or not song.own_files)
    ):
        found.append([dataclasses.replace(rows, chords=song.chords)])
    for file in itertools.filterfalse(audio.is_audio, song.own_files):
        with _noting_faults(file, unread):
            found.append(_limited(lyric_files.read_lines(file, names)))
    for text in (None if song.files else song.lyrics, song.sheet):
        if isinstance(text, str) and text.strip():
            with _noting_faults(song.id, unread):
                found.append(_limited(lyric_files.parse_lines(text, Path(song.id), names)))
    return found


def _embedded(
    song: Song, tagged: tags.Tags, path: Path, names: Sequence[str], unread: list[FileError]
) -> Sequence[Song]:
    """The lyrics that came with its files, or else those in the tags: timed ones, if any are."""
    given = song.lyrics if song.files and isinstance(song.lyrics, str) else ""
    for text in filter(None, (given, *sorted(tagged.lyrics, key=synced.is_synced, reverse=True))):
        with _noting_faults(path, unread), contextlib.suppress(synced.NoWordsError):
            # Old taggers put any encoding in a frame that is marked as Latin-1.
            if max(text) <= "\xff" and files.is_garbled(text):
                raise FileError(path, "unsupported text encoding", "save its lyrics tag as Unicode")
            return _limited(lyric_files.parse_lines(text, path, names)[:1])
    return []


def _limited(texts: Sequence[Song]) -> Sequence[Song]:
    for text in texts:
        if len(_lines(text)) > MAX_LINES:
            raise FileError(text.path, "too many lines", f"the limit is {MAX_LINES:,} a song")
    return texts


def _lines(text: Song) -> Sequence[Segment]:
    return text.lines if text.is_timed or text.has_chords else text.segments(words=_LINE_WORDS)


def _merged(
    song: Song,
    texts: Sequence[Song],
    sounds: Sequence[Path],
    tagged: tags.Tags,
    unread: Sequence[FileError],
) -> Song:
    """Timed lyrics give the lines if there are any; else plain lyrics; else the sheet."""
    sheets = [text for text in texts if text.has_chords]
    lyrics = sorted((text for text in texts if not text.has_chords), key=lambda t: not t.is_timed)
    spare = [*(x.path for x in lyrics[1:]), *(x.path for x in sheets[1:]), *map(str, sounds[1:])]
    used = [*lyrics[:1], *sheets[:1]]
    named: list[Song | tags.Tags] = [song, tagged, *used]
    lines = _lines(used[0]) if used else ()
    if lyrics and sheets:
        lines = with_sheet(lines, sheets[0])
    return dataclasses.replace(
        song,
        lines=tuple(lines),
        path=used[0].path if used else str(sounds[0]) if sounds else song.id,
        title=_first(x.title for x in named),
        artist=_first(x.artist for x in named),
        album=_first([song.album, tagged.album]),
        duration=used[0].duration if used else None,
        declared_key=sheets[0].declared_key if sheets else None,
        audio=sounds[0] if sounds else song.audio if song.in_memory else None,
        chords=tuple(sheets[0].progression) if sheets else (),
        heard=sheets[0].heard if sheets else song.heard,
        warnings=(
            *song.warnings,
            *(f"{path} is not used: another file of this song is of its kind" for path in spare),
            *(warning for text in used for warning in text.warnings),
            *map(str, unread),
        ),
        unread=tuple(unread),
    )


def _first(names: Iterable[str]) -> str:
    return files.without_surrogates(next(filter(None, names), ""))


def _with_casts(lines: Sequence[Segment], casts: Iterable[Sequence[Chord]]) -> tuple[Segment, ...]:
    pairs = zip(lines, casts, strict=True)
    return tuple(dataclasses.replace(line, cast=tuple(cast)) for line, cast in pairs)


def _decoded(song: Song, recognise: bool) -> Song:
    waveform, name = Waveform(song.recording or song, song.span), song.recording or song.id
    warnings = (*song.warnings, *waveform.warnings)
    if waveform.is_silent:
        if not song.lines:
            raise FileError(name, "silent audio")
        return dataclasses.replace(song, audio=None, warnings=(*warnings, f"{name} is silent"))
    song = dataclasses.replace(song, waveform=waveform, warnings=warnings)
    song = with_recognised(song) if recognise else song
    return _over_recognised(song) if song.lines else with_lines(song, [])


def with_recognised(song: Song) -> Song:
    """A loaded recording with no sheet gets the chords that are recognised in it."""
    if song.chords or not (song.waveform and (found := _recognised(song.waveform))):
        return song
    chords = (tuple(each.chord for each in found),)
    return dataclasses.replace(song, chords=chords, recognised=tuple(found), heard=("chords",))


def _over_recognised(song: Song) -> Song:
    """Gives timed lines the recognised chords that sound under them."""
    if song.recognised and song.is_timed:
        casts = (under(line, song.recognised) for line in song.lines)
        return dataclasses.replace(song, lines=_with_casts(song.lines, casts))
    return song


def _recognised(waveform: Waveform) -> list[TimedChord]:
    from jaxmer.features import chord_recognition  # Nothing else here waits for JAX.

    return chord_recognition.recognise(waveform.at(chord_recognition.RATE))


def transcribed(song: Song, transcriber: transcription.Transcriber | None) -> Song:
    """A loaded recording with no lyrics gets the words that are transcribed from it."""
    if not (transcriber and song.waveform) or song.has_words:
        return song
    sung, language = transcriber.transcribe(song.waveform.at(transcription.RATE))
    return with_lines(song, sung) if sung else dataclasses.replace(song, untranscribed=language)


def performed(song: Song, alignment: "Alignment") -> Song:
    """A loaded song with the lines that `alignment` found sung, in order and with their chords."""
    return _over_recognised(dataclasses.replace(alignment.performed(song), written=song.lines))


def with_lines(song: Song, sung: Sequence[Segment]) -> Song:
    """A timeline of all the recording: the transcribed lines, and the time between them."""
    length, lines, time = song.seconds or 0.0, [], 0.0
    for line in (*sung, Segment("", length, length)):
        gap = (line.start or 0) - time
        count = round(gap / _BAR) if sung else max(1, math.ceil(gap / _BAR - 0.5))
        edges = np.linspace(time, time + gap, max(0, count) + 1).round(2).tolist()
        lines += [*(Segment("", *span) for span in itertools.pairwise(edges)), line]
        time = line.end or 0
    del lines[-1]
    return dataclasses.replace(
        song,
        lines=_with_casts(lines, (under(line, song.recognised) for line in lines)),
        heard=(*song.heard, "lyrics") if sung else song.heard,
    )


def under(line: Segment, chords: Sequence[TimedChord]) -> list[Chord]:
    return [each.chord for each in sounding(line, chords)]


def sounding(line: Segment, chords: Sequence[TimedChord]) -> list[TimedChord]:
    """The chords that sound for half a second of the line, or for half of it."""
    start, end = line.start or 0, line.end or 0
    least = min(0.5, (end - start) / 2)
    return [c for c in chords if min(end, c.end) - max(start, c.start) > least]


def with_sheet(lines: Sequence[Segment], sheet: Song) -> list[Segment]:
    """Each line with the chords of the sheet's line that has nearly the same words, if any has."""
    played = {tokens.plain(line.text): line for line in reversed(sheet.lines) if line.is_clip}
    wanted = [tokens.plain(line.text) for line in lines]
    if unmatched := set(wanted) - played.keys():
        index = collections.defaultdict(list)
        for text in played:
            for fragment in _fragments(text):
                index[fragment].append(text)
        for text in unmatched:
            rarest = sorted((index[f] for f in _fragments(text) if f in index), key=len)[
                :_FRAGMENTS
            ]
            votes = collections.Counter(x for found in rarest for x in found[:_LINES_A_FRAGMENT])
            candidates = [candidate for candidate, _ in votes.most_common(_CANDIDATES)]
            if close := difflib.get_close_matches(text, candidates, 1, _MIN_SIMILARITY):
                played[text] = played[close[0]]
    pairs = zip(lines, (played.get(text, Segment()) for text in wanted), strict=True)
    return [dataclasses.replace(line, chords=x.chords, cast=x.cast) for line, x in pairs]


def _fragments(text: str) -> list[str]:
    """Its distinct runs of 4 letters, which outlast a misspelling, and of 12, which are rare."""
    text = f" {text} "
    runs = (text[i : i + size] for size in (12, 4) for i in range(len(text) - size + 1))
    return list(dict.fromkeys(runs))
