"""Training the affect model, whose one head gives emotions, neutral, quadrants and valence.

`AdaptedEncoder` first tunes LoRA adapters. `RidgeHead` then learns on the whitened features of the
tuned encoder, and `calibrated` rescales it. `models.lyrics_heads` applies the result.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.linalg

from jaxmer.datasets.affect_labels import TARGETS
from jaxmer.features import encoders
from jaxmer.features.batches import Arrays
from jaxmer.models import bert, lyrics_heads
from jaxmer.models.lyrics_heads import LOGITS, Array
from jaxmer.music.emotions import EMOTIONS
from jaxmer.training import calibration

Head = dict[str, np.ndarray]
"""`kernel` and `bias`, as `lyrics_heads.logits` takes them."""

PASSAGES, TOKENS = 4, 64  # The passages of a text that adapters learn from, and the tokens of each.
ROW = PASSAGES * TOKENS  # The tokens of a packed row, so that any text fits in one.

_SLOTS = 32  # The most texts in a row.
_IMPORTANCE = np.array([1, 1, 1, 1, 1, 1, 2, 1, 1.5, 1.5, 1.5, 1.5], np.float32)  # Of `TARGETS`.
_TIED_SCALES = np.repeat([0, 1, 2], [5, 1, 4]).tolist()  # Emotions, neutral and quadrants.
_TOPIC_SHARE = 0.3  # Of an embedding's variance.


def labels(targets: np.ndarray, song: np.ndarray) -> Arrays:
    """What `loss` takes, from `[texts, TARGETS]` with NaN and each text's `songness`."""
    weights = ~np.isnan(targets) * _IMPORTANCE
    return {"targets": np.nan_to_num(targets), "weights": weights, "song": song}


def distillation_targets(logits: np.ndarray) -> np.ndarray:
    """A teacher's `[texts, LOGITS]` as `TARGETS`. Its quadrants stand for valence and arousal."""
    unknown = np.full((len(logits), 2), np.nan)
    parts = [lyrics_heads.sigmoid(logits[:, :6]), unknown, lyrics_heads.interpret(logits).quadrants]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def loss(logits: Array, batch: Mapping[str, Array]) -> Array:
    """The cross-entropy of all that the labels know, averaged over the texts that have any."""
    logits = jnp.asarray(logits)
    scores, targets = lyrics_heads.interpret(logits), batch["targets"]
    signs = 2 * jnp.arctanh(0.9999 * jnp.stack([scores.valence, scores.arousal], axis=-1))
    binary = jnp.concatenate([logits[..., :6], signs], axis=-1)
    terms = [
        optax.sigmoid_binary_cross_entropy(binary, targets[..., :8]),
        -targets[..., 8:] * jnp.log(scores.quadrants + 1e-7),
    ]
    total = (batch["weights"] * jnp.concatenate(terms, axis=-1)).sum()
    return total / jnp.maximum(batch["weights"].any(-1).sum(), 1)


def disagreement(logits: Array) -> Array:
    """How far each text has a strong emotion and a valence that is not clearly on its side."""
    scores = lyrics_heads.interpret(jnp.asarray(logits))
    sides = np.where(np.array(EMOTIONS) == "joy", 1, -1)
    against = nn.relu(0.15 - sides * scores.valence[..., None])
    return (nn.relu(scores.emotions - 0.3) * against).sum(-1)


@dataclasses.dataclass(frozen=True)
class Whitening:
    """PCA whitening of each encoder's standardised features."""

    mean: np.ndarray
    matrix: np.ndarray
    variances: np.ndarray  # Of the components, before they were scaled.

    @classmethod
    def fit(cls, features: np.ndarray, widths: Sequence[int], components: int) -> "Whitening":
        matrices, variances = [], []
        for block in np.split(features, np.cumsum(widths)[:-1], axis=1):
            spread = block.std(0) + 1e-3  # A few features are constant.
            standard = (block - block.mean(0)) / spread
            values, vectors = np.linalg.eigh(standard.T @ standard / len(block))
            kept = np.flatnonzero(values > 1e-4)[::-1][:components]  # Some may have no variance.
            values, vectors = values[kept], vectors[:, kept]
            matrices.append(vectors / np.sqrt(values) / spread[:, None])
            variances.append(values)
        return cls(features.mean(0), scipy.linalg.block_diag(*matrices), np.concatenate(variances))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.asarray((features - self.mean) @ self.matrix)

    def unfold(self, head: Head) -> Head:
        """Returns the head on the raw features that equals `head` on the whitened ones."""
        kernel = self.matrix @ head["kernel"]
        return {"kernel": kernel, "bias": head["bias"] - self.mean @ kernel}


def tied(params: Mapping[str, Array]) -> dict[str, Array]:
    """The `Head` whose kernel for songs is a multiple of that for lines, plus a part of its own."""
    songs = (1 + params["gain"]) * params["shared"] + params["own"]
    return {"kernel": jnp.stack([params["shared"], songs]), "bias": params["bias"]}


def _zero_head(_: Array, width: int) -> dict[str, Array]:
    shapes = {"shared": (width, LOGITS), "own": (width, LOGITS), "gain": (), "bias": (2, LOGITS)}
    return {name: jnp.zeros(shape) for name, shape in shapes.items()}


class AdaptedEncoder(nn.Module):
    """A head on the mean of the last layer, over each text of `packed_rows`.

    Attributes:
        encoder: With a window of `ROW`.
        song_dropout: The share of a song's tokens that a step masks. Songs are few and long, so the
            adapters would otherwise memorise them.
    """

    encoder: bert.Lora
    song_dropout: float

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        mask = batch["slot"] >= 0
        if train:
            in_song = jnp.take_along_axis(batch["song"], batch["slot"], axis=1) > 0.5
            mask &= ~jax.random.bernoulli(self.make_rng("dropout"), self.song_dropout * in_song)
        states, _ = self.encoder({**batch, "mask": mask}, train=train)
        members = nn.one_hot(batch["slot"], _SLOTS, axis=1) * mask[:, None]
        features = members @ states / jnp.maximum(members.sum(-1, keepdims=True), 1)
        head = tied(self.param("head", _zero_head, features.shape[-1]))
        return {"logits": lyrics_heads.logits(head, features, batch["song"])}


def packed_rows(texts: Sequence[Sequence[np.ndarray]], known: Arrays, order: np.ndarray) -> Arrays:
    """Packs several texts into each row, so that little is padding.

    Args:
        texts: The token ids of each text's passages, within `PASSAGES` and `TOKENS`.
        known: Their `labels`. A text counts in the loss as many times as it has passages.
        order: The texts to pack, with repeats. The rows keep about this order.

    Returns:
        `pieces`, `positions` and `slot`, `[rows, ROW]`; and the labels, `[rows, slots, ...]`.
        `slot` numbers each token's text within its row, and is -1 for padding.
    """
    sizes = np.maximum([sum(map(len, text)) for text in texts], ROW // _SLOTS)
    parts = np.array_split(order, -(-len(order) // 200))  # Packing sorts a few at a time.
    rows = [part[row] for part in parts for row in encoders.pack(sizes[part].tolist(), ROW)]
    counts = np.array(list(map(len, texts)))
    ends = np.cumsum(counts)
    passages = [
        [p for text in row for p in range(ends[text] - counts[text], ends[text])] for row in rows
    ]
    flat = [ids for text in texts for ids in text]
    arrays, _ = encoders.packed(flat, passages, (len(rows), ROW))
    slots, members = np.full((len(rows), ROW), -1, np.int8), np.full((len(rows), _SLOTS), -1)
    for at, row in enumerate(rows):
        own = np.repeat(np.arange(len(row)), [sum(map(len, texts[text])) for text in row])
        slots[at, : len(own)], members[at, : len(row)] = own, row
    arrays |= {name: values[members] for name, values in known.items()}
    arrays["weights"] *= np.where(members >= 0, counts[members], 0)[..., None]
    return arrays | {"slot": slots}


class Penalties(NamedTuple):
    """Of the squared weights that lines and songs share, and of those that songs own."""

    shared: float
    song_emotions: float
    song_quadrants: float


class RidgeHead(nn.Module):
    """A head on whitened features. Its ridge `penalty` undoes the whitening."""

    variances: tuple[float, ...]
    penalties: Penalties

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        params, penalties = self.param("head", _zero_head, len(self.variances)), self.penalties
        logits = lyrics_heads.logits(tied(params), batch["features"], batch["song"])
        own = np.repeat([penalties.song_emotions, penalties.song_quadrants], [6, 4])
        squares = penalties.shared * params["shared"] ** 2 + own * params["own"] ** 2
        penalty = (squares / np.array(self.variances, np.float32)[:, None]).sum()
        return {"logits": logits, "penalty": jnp.full(len(logits), penalty)}


def calibrated(
    head: Head, features: np.ndarray, known: Arrays, tells_neutral: np.ndarray, agreement: float
) -> Head:
    """Calibrates a head on held-out texts, for lines and for songs apart.

    Args:
        head: On the raw features.
        features: `[texts, width]`.
        known: Their `labels`.
        tells_neutral: `[texts]`: which calibrate `neutral`, whose rate differs between corpora.
        agreement: The weight of `disagreement`.
    """
    logits, weights = lyrics_heads.logits(head, features, known["song"]), known["weights"].copy()
    weights[~tells_neutral, TARGETS.index("neutral")] = 0

    def fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not rows.any():
            return np.ones(LOGITS), np.zeros(LOGITS)
        batch = {"targets": known["targets"][rows], "weights": weights[rows]}
        return calibration.fit(
            logits[rows],
            lambda scaled: loss(scaled, batch) + agreement * disagreement(scaled).mean(),
            _TIED_SCALES,
        )

    scale, shift = np.stack([fit(known["song"] < 0.5), fit(known["song"] >= 0.5)], axis=1)
    return {"kernel": scale[:, None] * head["kernel"], "bias": scale * head["bias"] + shift}


def embedding(logits: np.ndarray, features: np.ndarray, song: np.ndarray, topics: int) -> Head:
    """Fits what `lyrics_heads.embed` takes: standardised scores, and principal components.

    Args:
        logits: `[texts, LOGITS]`, of texts like those that will be embedded.
        features: `[texts, width]`, of the first encoder.
        song: `[texts]`, their `songness`. If songs are many, they alone give the components.
        topics: The number of components.
    """
    feelings, everything = lyrics_heads.feelings(lyrics_heads.interpret(logits)), song >= 0
    lines, songs = (rows if rows.any() else everything for rows in (song < 0.5, song >= 0.5))
    basis = songs if songs.sum() > 10 * topics else everything
    scale = np.full(feelings.shape[1], 1 / np.sqrt(feelings[basis].var(0).sum()))
    components = Whitening.fit(features[basis], [features.shape[1]], topics).matrix
    kernel = components * np.sqrt(_TOPIC_SHARE / (1 - _TOPIC_SHARE) / components.shape[1])
    vectors = np.concatenate([feelings * scale, features @ kernel], axis=1)
    centre = np.stack([vectors[lines].mean(0), vectors[songs].mean(0)])
    return {"scale": scale, "kernel": kernel, "centre": centre}
