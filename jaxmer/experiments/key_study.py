"""Scores both key estimators where keys are declared, never on what they were fitted to."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

from jaxmer.datasets import corpora, tokens
from jaxmer.datasets.grouping import SongIndex, name_key
from jaxmer.music import keys
from jaxmer.music.songs import Song
from jaxmer.readers.artists import artist_key

# Strong, because the model must carry over from one style of transcription to another.
PENALTY = 30.0
# Each feature has a weight that both modes share, and an offset for each mode.
_TO_MODES = np.array([[1.0, 1.0], [1.0, 0.0], [0.0, 1.0]])
CORPORA = ("billboard", "tuesday_ukes", "worshipcommons")

KeyedSong = tuple[Song, keys.Key]


def conditional_logit(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Fits the weights of `keys.estimate`, by the L2-penalised likelihood of the 24 keys.

    Args:
        features: `[songs, 12 tonics, features]`.
        targets: `[songs]`, each `2 * tonic + mode`.

    Returns:
        The weights, `[features, 2 modes]`.
    """
    rows = features.reshape(-1, features.shape[-1])
    truth = np.eye(24)[targets]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (rows @ (flat.reshape(-1, 3) @ _TO_MODES)).reshape(-1, 24)
        log_p = scipy.special.log_softmax(logits, axis=1)
        gradient = rows.T @ (np.exp(log_p) - truth).reshape(-1, 2) @ _TO_MODES.T
        return -(truth * log_p).sum() + PENALTY / 2 * flat @ flat, gradient.ravel() + PENALTY * flat

    start = np.zeros(3 * rows.shape[1])
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B")
    return np.asarray(best.x.reshape(-1, 3) @ _TO_MODES)


def load(corpus: str) -> list[KeyedSong]:
    """The distinct songs that declare one key."""
    index = SongIndex()
    examples = []
    for song in corpora.read(corpus):
        if song.declared_key and song.progression:
            words = [word for line in song.lines for word in tokens.words(line.text)]
            # Billboard has no lyrics, so there a song is known by its title and artist.
            if index.find_or_add(
                words or [name_key(song.title), artist_key(song.artist)], song.title
            )[1]:
                examples.append((song, song.declared_key))
    return examples


def fit(examples: Sequence[KeyedSong]) -> np.ndarray:
    """Fits on each song and two excerpts of it, so as not to lean on its first and last chords.

    A sheet ends on the tonic far more often than a record that fades out does.
    """
    rng = np.random.default_rng(0)
    features, targets = [], []
    for song, key in examples:
        lines = song.progression
        for head, tail in ((0, 0), *rng.integers(max(1, len(lines) // 3), size=(2, 2))):
            features.append(keys.tonic_features(lines[head : len(lines) - tail]))
            targets.append(2 * key.tonic + keys.MODES.index(key.mode))
    return conditional_logit(np.stack(features), np.array(targets))


def study(examples: dict[str, list[KeyedSong]]) -> list[dict[str, Any]]:
    """For each corpus, a row of scores for each baseline and for each choice of training data."""
    rows: list[dict[str, Any]] = []
    for name, test in examples.items():
        progressions = [song.progression for song, _ in test]
        truth = [key for _, key in test]
        guesses = {
            "most common key": [max(truth, key=truth.count)] * len(test),
            "first chord": [_key_of_first_chord(p) for p in progressions],
            "paper": [keys.signature(p) for p in progressions],
        }
        others = [other for other in examples if other != name]
        for sources in (*([other] for other in others), others):
            weights = fit(_apart_from(test, [e for source in sources for e in examples[source]]))
            guesses[f"fitted on {' + '.join(sources)}"] = [
                keys.estimate(p, weights) for p in progressions
            ]
        rows += [
            {"corpus": name, "method": method, **_score(test, guess)}
            for method, guess in guesses.items()
        ]
    return rows


def _key_of_first_chord(progression: keys.Progression) -> keys.Key:
    first = progression[0][0]
    return keys.Key(first.root, "min" if first.quality == "min" else "maj")


def _apart_from(test: list[KeyedSong], train: list[KeyedSong]) -> list[KeyedSong]:
    """Drops the training songs that share a title or an artist with a test song."""
    titles = {name_key(song.title) for song, _ in test} - {""}
    artists = {artist_key(song.artist) for song, _ in test} - {""}
    return [
        e
        for e in train
        if name_key(e[0].title) not in titles and artist_key(e[0].artist) not in artists
    ]


def _score(test: list[KeyedSong], guesses: list[keys.Key]) -> dict[str, Any]:
    pairs = [(key, guess) for (_, key), guess in zip(test, guesses, strict=True)]
    right = np.array([key.tonic == guess.tonic for key, guess in pairs])
    # Features, excerpts and penalty were chosen on the songs whose titles hash to an even number.
    held_back = np.array([zlib.crc32(name_key(song.title).encode()) % 2 == 1 for song, _ in test])
    interval = scipy.stats.binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
    return {
        "songs": len(test),
        "tonic": right.mean(),
        "tonic_ci95": [interval.low, interval.high],
        "tonic_held_back": right[held_back].mean(),
        "tonic_and_mode": float(np.mean([key == guess for key, guess in pairs])),
        "signature": float(np.mean([key.signature == guess.signature for key, guess in pairs])),
    }
