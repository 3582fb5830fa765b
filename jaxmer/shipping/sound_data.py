"""All that the audio model learns from and is measured on, as frozen features."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tqdm

from jaxmer.datasets import corpora, grouping, splits
from jaxmer.models.musicnn import PATCH_SAMPLES
from jaxmer.models.sound_network import CORNERS
from jaxmer.music.songs import Song
from jaxmer.readers import audio, files
from jaxmer.shipping import sound_copies, sound_examples
from jaxmer.shipping.sound_features import Extractor, decode

CORPORA = ("panda4q", "deam", "mirex_like")
SINGING = ("mir1k", "ravdess_song")
FOLDS = 5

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

_EXCERPT = 2 * PATCH_SAMPLES
_PAIRS = 400
_TRAINED_COPIES = (
    "MP3 at 32 kbit/s",
    "Opus at 24 kbit/s",
    "Sampled at 11 kHz",
    "Sampled at 8 kHz",
)


@dataclasses.dataclass(frozen=True)
class Clips:
    """The rated clips of `CORPORA`. No artist is in two folds, whichever corpora they are in.

    Attributes:
        classes: The number of each clip's quadrant or cluster; 0 for `deam`.
        ratings: Valence and arousal from -1 to 1: `deam`'s ratings, the place of
            `mirex_like`'s adjective, or the corner of `panda4q`'s quadrant.
        patches: Each clip's features, `[patches, features]`.
    """

    songs: Sequence[Song]
    corpus: np.ndarray
    artists: np.ndarray
    folds: np.ndarray
    classes: np.ndarray
    ratings: np.ndarray
    patches: Sequence[np.ndarray]

    @functools.cached_property
    def features(self) -> np.ndarray:
        return np.array([patches.mean(0) for patches in self.patches])

    @classmethod
    def read(cls, extractor: Extractor) -> "Clips":
        named = [(name, song) for name in CORPORA for song in corpora.read(name)]
        corpus, songs = np.array([name for name, _ in named]), [song for _, song in named]
        identities = [grouping.Identity(f"{n}/{s.id}", s.artist, s.title) for n, s in named]
        artists = np.array(grouping.group_songs(identities))
        classes, ratings = map(np.array, zip(*(_labels(*pair) for pair in named), strict=True))
        strata = np.char.add(corpus, classes.astype(str))
        folds = splits.grouped_folds(strata, artists, FOLDS, seed=0)
        patches = [extractor.of_file(audio_of(song)) for song in _progress(songs, "Rated clips")]
        return cls(songs, corpus, artists, folds, classes, ratings, patches)


def _labels(name: str, song: Song) -> tuple[int, Any]:
    """A clip's entries in `Clips.classes` and `Clips.ratings`."""
    corpus, span = corpora.get(name), song.lines[0]
    if corpus.scale:
        return 0, np.interp(span.values, corpus.scale, (-1, 1))
    number = corpus.classes.index(span.label)
    if name == "panda4q":
        return number, CORNERS[number]
    adjective = song.columns["adjective"]
    return number, next(place for word, place in ADJECTIVES.items() if adjective.startswith(word))


def audio_of(song: Song) -> Path:
    assert song.recording
    return song.recording


def codec_shifts(clips: Clips, extractor: Extractor) -> tuple[np.ndarray, np.ndarray]:
    """How far copies move the features of random excerpts.

    Returns:
        The clip of each copy, and `[copies, features]` shifts.
    """
    rng, rows, shifts = np.random.default_rng(0), [], []
    chosen = rng.choice(np.flatnonzero(clips.corpus != "panda4q"), _PAIRS, replace=False)
    for number, row in enumerate(_progress(chosen, "Copies")):
        excerpt = _excerpt(audio_of(clips.songs[row]), rng)
        plain = extractor.of_samples(excerpt).mean(0)
        # The codec for speech changes music the most, so every excerpt goes through it.
        for title in ("Opus for speech at 18 kbit/s", _TRAINED_COPIES[number % 4]):
            copy = sound_copies.COPIES[title](excerpt)[: len(excerpt)]
            rows.append(row)
            shifts.append(extractor.of_samples(copy).mean(0) - plain)
    return np.array(rows), np.array(shifts)


def originals(clips: Clips) -> dict[int, Path]:
    """Clips of `panda4q` as they were published, by their rows.

    They are those in `panda4q_originals` beside the corpus, or else every tenth of the corpus.
    """
    rows = {song.id: row for row, song in enumerate(clips.songs) if clips.corpus[row] == "panda4q"}
    folder = corpora.locate(corpora.get("panda4q")).with_name("panda4q_originals")
    if not folder.is_dir():
        return {row: audio_of(clips.songs[row]) for row in list(rows.values())[::10]}
    return {rows[file.stem]: file for file in files.walk(folder) if audio.is_audio(file)}


@dataclasses.dataclass(frozen=True)
class Sound:
    """An example for the gate.

    Attributes:
        kind: One of `sound_network.KINDS`.
        source: Its row in the card's table.
        group: Its singer or speaker, or a name of its own.
        patches: Its features, `[patches, features]`.
    """

    kind: str
    source: str
    group: str
    patches: np.ndarray


def other_sounds(extractor: Extractor) -> list[Sound]:
    """Speech, noise and tones, and the music that is most like them."""
    recipes = list(_recipes())
    sounds, seen = [], dict[tuple[str, str], int]()
    for kind, source, group, make in _progress(recipes, "Other sounds"):
        number = seen[source, group] = seen.get((source, group), 0) + 1
        rng = np.random.default_rng([number, *f"{source}{group}".encode()])
        patches = extractor.of_samples(sound_examples.as_recorded(make(rng), rng))
        sounds.append(Sound(kind, source, group or f"{source} {number}", patches))
    return sounds


def _recipes() -> Iterator[tuple[str, str, str, Callable[[np.random.Generator], np.ndarray]]]:
    for voice, recordings in sound_examples.find_voices().items():
        speak = functools.partial(sound_examples.human_speech, recordings)
        count = 35 if len(recordings) > 200 else 9
        yield from itertools.repeat(("speech", "Human speech", voice, speak), count)
    yield from itertools.repeat(("speech", "eSpeak NG", "", sound_examples.synthetic_speech), 70)
    yield from itertools.repeat(("noise", "Noise", "", sound_examples.noise), 200)
    yield from itertools.repeat(("tone", "Tones and sweeps", "", sound_examples.tone), 300)
    yield from itertools.repeat(
        ("music", "Synthesised music", "", sound_examples.synthetic_music), 250
    )
    for track in corpora.read("mir1k"):
        sing = functools.partial(_excerpt, track.voice)
        yield from itertools.repeat(("music", "mir1k, voice alone", track.singer, sing), 2)
    for song in corpora.read("ravdess_song")[::5]:
        yield "music", "ravdess_song", song.artist, functools.partial(_excerpt, audio_of(song))


def _excerpt(path: Path, rng: np.random.Generator) -> np.ndarray:
    samples = decode(path)
    start = rng.integers(max(1, len(samples) - _EXCERPT))
    return samples[start : start + _EXCERPT]


def _progress(items: Collection[Any], title: str) -> tqdm.tqdm:
    return tqdm.tqdm(items, title, disable=None)
