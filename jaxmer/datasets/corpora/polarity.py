"""Labels of other corpora, mapped to valence and arousal or to their signs."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxmer.datasets.corpora import audio, sheets
from jaxmer.datasets.corpora.registry import read, register_derived
from jaxmer.music.emotions import DIMENSIONS
from jaxmer.music.songs import Segment, Song
from jaxmer.readers.sheets import greer

POLARITIES = ("negative", "positive")

# fmt: off
ADJECTIVES = {
    "boisterous": (0.3, 0.6), "confident": (0.3, 0.3), "passionate": (0.1, 0.2),
    "rousing": (0.4, 0.5), "rowdy": (0.2, 0.7),
    "amiable": (0.5, 0.0), "cheerful": (0.6, 0.3), "fun": (0.6, 0.4), "rollicking": (0.5, 0.5),
    "sweet": (0.4, -0.2),
    "autumnal": (-0.2, -0.5), "bittersweet": (-0.2, -0.3), "brooding": (-0.5, -0.2),
    "literate": (0.0, -0.3), "poignant": (-0.3, -0.4), "wistful": (-0.2, -0.4),
    "campy": (0.3, 0.2), "humorous": (0.4, 0.1), "silly": (0.4, 0.3), "whimsical": (0.3, 0.0),
    "witty": (0.3, 0.1), "wry": (0.1, 0.0),
    "aggressive": (-0.5, 0.7), "agressive": (-0.5, 0.7), "fiery": (-0.1, 0.6),
    "intense": (-0.3, 0.6), "tense": (-0.5, 0.4), "visceral": (-0.3, 0.6), "volatile": (-0.4, 0.6),
}
# fmt: on
"""The valence and arousal of `mirex_like`'s adjectives, model-labelled, cluster by cluster."""

_CLEAR = 0.2  # A value that lies nearer than this to 0 has no sign.


def adjective_values(song: Song) -> tuple[float, float]:
    """The valence and arousal of the adjective of a song of `mirex_like`."""
    return next(x for word, x in ADJECTIVES.items() if song.columns["adjective"].startswith(word))


def adjectives_by_path() -> dict[str, tuple[float, float]]:
    """The `adjective_values` of each recording of `mirex_like`."""
    return {str(song.recording): adjective_values(song) for song in read("mirex_like")}


def mood_words_by_path() -> dict[str, list[str]]:
    """The mood words of each recording of `panda4q`, and the adjective of each of `mirex_like`."""
    found = {song.recording: song.columns["moods"].split(";") for song in read("panda4q")}
    for song in read("mirex_like"):
        adjective = song.columns["adjective"].replace("agressive", "aggressive")
        found[song.recording] = adjective.split("-")[:1]  # As in "tense - anxious".
    return {str(path): [word.strip().lower() for word in words] for path, words in found.items()}


def signs(values: np.ndarray) -> np.ndarray:
    """For values from -1 to 1: 1 if positive, 0 if negative, and NaN if too near to 0."""
    return np.where(np.abs(values) >= _CLEAR, values > 0, np.nan)


@register_derived("greer_clips", "lyrics", classes=POLARITIES)
def greer_polarity(folder: Path) -> Iterator[Song]:
    """The lines of `greer_clips` that were rated positive or negative, with their songs' chords."""
    progressions = greer.read_contexts(folder)
    for clip in sheets.greer_clips(folder):
        (line,), key = clip.lines, clip.declared_key
        if line.label in POLARITIES and key:
            line = dataclasses.replace(line, cast=tuple(x.transpose(-key.tonic) for x in line.cast))
            chords = tuple(map(tuple, progressions[clip.id]))
            yield Song(clip.id, (line,), clip.title, clip.artist, chords=chords)


@register_derived("greer_clips", "lyrics", labels=DIMENSIONS[:1])
def greer_signs(folder: Path) -> Iterator[Song]:
    """The words of `greer_polarity`, with whether their valence is positive."""
    for song in greer_polarity(folder):
        line = Segment(song.lines[0].text, labels=(("valence", song.lines[0].label == "positive"),))
        yield Song(song.id, (line,), artist=song.artist)


@register_derived("mirex_like", "lyrics", labels=DIMENSIONS)
def mirex_signs(folder: Path) -> Iterator[Song]:
    """The lyrics of `mirex_like`, with the signs of their adjective's valence and arousal."""
    for song in (each for each in audio.mirex_like(folder) if isinstance(each, Song)):
        found = zip(DIMENSIONS, signs(np.array(adjective_values(song))), strict=True)
        labels = tuple((name, bool(sign)) for name, sign in found if not np.isnan(sign))
        if song.lyrics and labels:
            yield dataclasses.replace(song, lines=(Segment(labels=labels),), audio=None)
