"""The loader's third step for recordings and whole songs: it cuts each into labelled clips."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import tqdm
from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.datasets import skipping, songs, sources
from jaxmer.datasets.dataset import Example
from jaxmer.datasets.sounds import Sounds
from jaxmer.datasets.sources import LabelledSong
from jaxmer.errors import FileError
from jaxmer.features import harmony, transcription
from jaxmer.music.songs import CURVES, Segment, Song
from jaxmer.readers import artists, labelled
from jaxmer.readers.tables import labels

SHORTEST = 0.1  # Seconds, of a clip and of a frame. Ratings that come more often are averaged.
_CLIP_OVERRUN, _RATINGS_OVERRUN = 0.5, 2.0  # Seconds by which each may outlast its recording.


def frame_seconds(found: Sequence[LabelledSong]) -> float:
    """The usual time between two ratings, or 0 if no song is read for its ratings over time."""
    curves = [x.song.curve for x in found if x.song.curve and x.source.wanted.target == CURVES]
    gaps = np.concatenate([[], *(np.diff(curve.times) for curve in curves)])
    return max(SHORTEST, round(float(np.median(gaps)), 3)) if len(gaps) else float(bool(curves))


def cut(
    found: Sequence[LabelledSong], sounds: Sounds, data: ConfigDict, inputs: Collection[str]
) -> tuple[list[LabelledSong], list[FileError]]:
    """Gives each song its clips as its `lines`, all with times.

    Args:
        found: The songs, numbered as their recordings are in `sounds`. One that is not `loaded`
            has only its audio, so it keeps only the clips that can be heard.
        sounds: Their recordings.
        data: The config's section.
        inputs: With `data.complete`, a song must have all of these.

    Returns:
        The songs that have any clips, and an error for each song or clip left out.
    """
    kept, errors, step = [], list[FileError](), frame_seconds(found)
    dropped = list(map(labels.plain, settings.split_names(data.get("drop", ""))))
    for number, each in enumerate(found):
        seconds = float(sounds.seconds[number])
        try:
            if not _has_inputs(each.loaded, seconds, data, inputs):
                continue
            clips = [x for x in _clips(each, seconds, step, data) if x.label not in dropped]
        except FileError as error:
            errors.append(error)
            continue
        if each.loaded:  # A clip past the end still has its words and chords.
            late = [clip for clip in clips if seconds and (clip.start or 0) >= seconds]
            faults = [FileError(x.source, "no sound for a segment past the end") for x in late]
        else:
            clips, faults = skipping.separate(_audible(x, each.song, sounds, number) for x in clips)
        errors += faults
        if clips:
            whole = not clips[1:] and (clips[0].start is None or clips[0].frames is not None)
            if clips[0].start is None:
                clips = [dataclasses.replace(clips[0], start=0.0, end=seconds)]
            song = each.song if seconds else dataclasses.replace(each.song, audio=None)
            artist = _artist(song, sounds.artists[number])
            song = dataclasses.replace(song, lines=tuple(clips), artist=artist)
            kept.append(dataclasses.replace(each, song=song, number=number, whole=whole))
    return kept, errors


def _has_inputs(
    loaded: Song | None, seconds: float, data: ConfigDict, inputs: Collection[str]
) -> bool:
    if not loaded:
        return bool(seconds)
    words = loaded.has_words or (data.get("whisper") and seconds)
    has = {"chords": loaded.chords, "lyrics": words, "audio": seconds}
    if data.get("complete") and (lacking := [name for name in inputs if not has[name]]):
        raise FileError(loaded.path, f"song with no {lacking[0]}")
    return any(has.values())


def _artist(song: Song, tagged: str) -> str:
    """The table's, or else the file's tag, or else the start of its name."""
    named = artists.artist_in(song.recording.stem if song.recording else Path(song.id).name)
    return next(filter(artists.artist_key, (song.artist, tagged, named)), "")


def _clips(each: LabelledSong, seconds: float, step: float, data: ConfigDict) -> list[Segment]:
    """The segments of its timed words; or else its timed ratings; or else one with no times."""
    song, sung, target = each.song, each.sung, each.source.wanted.target
    if target == CURVES and song.curve:
        frames = _frames(song, seconds or song.curve.times[-1] + step, step, data)
        lines = each.loaded.lines if each.loaded else ()
        return [dataclasses.replace(clip, text=_words(lines, clip)) for clip in frames]
    if sung and _is_synced(each.loaded.lines if each.loaded else sung):
        if not (each.loaded or song.has_words):  # A lyric file's last end is often a guess.
            sung = tuple(
                dataclasses.replace(x, end=min(x.end or 0, seconds))
                if (x.start or 0) < seconds
                else x
                for x in sung
            )
        clips = Song(song.id, sung).segments(data.segment_seconds)
    elif song.is_timed:
        clips = list(song.lines)
    elif len({line.rating for line in sung}) > 1:
        raise FileError(
            sung[0].source, "two labels for one song", "give each line a start and an end"
        )
    else:
        whole = sung[0] if sung else labelled.whole_rating(song) or Segment()
        clips = [dataclasses.replace(whole, start=None, end=None, text=_words(sung))]
    if not (clips := [clip for clip in clips if clip.has(target)]):
        raise sources.no_label(song.lines[0].source or song.id, each.source)
    return clips


def _frames(song: Song, seconds: float, step: float, data: ConfigDict) -> list[Segment]:
    """The rated part of a recording that lasts `seconds`, cut evenly into segments.

    A rating belongs to the sound `data.lag_seconds` before it. A frame with no rating is NaN.
    """
    assert song.curve
    source = song.lines[0].source
    times = song.curve.times - data.get("lag_seconds", 0.0)
    if times[-1] > seconds + step + _RATINGS_OVERRUN:
        detail = f"{song.id!r} is rated until {song.curve.times[-1]:g} s, and lasts {seconds:.2f} s"
        raise FileError(source, "ratings past the end", detail)
    inside = (times >= 0) & (times < seconds - SHORTEST) & ~np.isnan(song.curve.values).all(1)
    if not inside.any():
        raise FileError(source, "no ratings", f"{song.id!r} has none after the raters' lag")
    times, values = times[inside], song.curve.values[inside]
    places = np.round((times - times[0]) / step).astype(int)
    sums, counts = np.zeros((2, places[-1] + 1, values.shape[1]))
    np.add.at(sums, places, np.nan_to_num(values))
    np.add.at(counts, places, ~np.isnan(values))
    grid = np.where(counts > 0, sums / counts.clip(1), np.nan)

    count = round(len(grid) * step / max(data.segment_seconds, step))
    found = []
    for rows in np.array_split(np.arange(len(grid)), max(1, count)):
        start, end = (round(float(times[0] + row * step), 3) for row in (rows[0], rows[-1] + 1))
        if not np.isnan(grid[rows]).all():
            found.append(Segment("", start, min(end, seconds), frames=grid[rows], source=source))
    return found


def _audible(clip: Segment, song: Song, sounds: Sounds, number: int) -> Segment | FileError:
    """The clip with its times, if the recording has sound there."""
    seconds = float(sounds.seconds[number])
    start, end = (0.0, seconds) if clip.start is None else (clip.start, clip.end or 0.0)
    if start >= seconds or end > seconds + _CLIP_OVERRUN:
        fault = "segment past the end"
    elif (end := min(end, seconds)) - start < SHORTEST:
        fault = "segment too short"
    elif clip.start is not None and sounds.is_silent(number, start, end):
        fault = "silent segment"
    else:
        return dataclasses.replace(clip, start=start, end=end)
    detail = f"{start:.2f} to {end:.2f} s of {song.recording}, which lasts {seconds:.2f} s"
    return FileError(clip.source or str(song.recording), fault, detail)


def _is_synced(lines: Sequence[Segment]) -> bool:
    return any(line.text for line in lines) and lines[0].start is not None


def _within(lines: Sequence[Segment], clip: Segment | Example) -> list[Segment]:
    return [line for line in lines if (clip.start or 0) <= (line.start or 0) < (clip.end or 0)]


def _words(lines: Sequence[Segment], clip: Segment | Example | None = None) -> str:
    """The text of all the lines, or if they are timed, of those that start in the clip."""
    lines = _within(lines, clip) if clip and _is_synced(lines) else lines
    return "\n".join(line.text for line in lines if line.text)


def chord_features(each: LabelledSong, clip: Example) -> np.ndarray:
    """`harmony.in_context` of the chords that `predict` gives to the rows of this clip."""
    song = each.loaded
    assert song
    if each.whole and not each.excerpt:
        return np.asarray(harmony.in_context([], song.chords)[0])
    if each.excerpt or _is_synced(song.lines):
        lines = song.lines if each.excerpt else _within(song.lines, clip)
        cast = [chord for line in lines for chord in line.cast]
    else:
        cast = list(songs.under(Segment("", clip.start, clip.end), song.recognised))
    return np.asarray(harmony.in_context([cast], song.chords)[1])


def transcribed(examples: Sequence[Example], model: str) -> list[Example]:
    """Gives the clips of each recording that has no lyrics the words of Whisper's transcript."""
    worded = {example.path for example in examples if example.text}
    paths = list(dict.fromkeys(e.path for e in examples if e.path and e.path not in worded))
    found = transcription.Transcriber(model).transcribe_files(list(map(Path, paths)))
    bar = tqdm.tqdm(found, "Transcribing", len(paths), leave=False, disable=None)
    sung = dict(zip(paths, bar, strict=True))
    return [
        dataclasses.replace(each, text=_words(sung[each.path], each)) if each.path in sung else each
        for each in examples
    ]
