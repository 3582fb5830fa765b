"""The loss of a lyrics model, and the fitting of its heads and their calibration."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.linalg
import scipy.optimize

from jaxmer.features.batches import Arrays
from jaxmer.models import lyrics_heads
from jaxmer.models.lyrics_heads import LOGITS, Array
from jaxmer.music.emotions import EMOTIONS
from jaxmer.shipping.lyrics_examples import LYRICS, Example
from jaxmer.training import optimisers, supervised

Head = dict[str, np.ndarray]
"""`kernel` and `bias`, as `lyrics_heads.logits` takes them."""

_IMPORTANCE = np.array([1, 1, 1, 1, 1, 1, 2, 1, 1.5, 1.5, 1.5, 1.5], np.float32)  # Of `TARGETS`.
_COMPONENTS, _HEAD_STEPS, _HEAD_BATCH = 256, 500, 512


class Penalties(NamedTuple):
    """Of the squared weights that lines and songs share or songs own, and of `disagreement`."""

    shared: float
    song_emotions: float
    song_quadrants: float
    disagreement: float = 0


def labels(examples: Sequence[Example]) -> Arrays:
    """Returns `targets` without NaN, the `weights` of each, and how far each text is a `song`."""
    targets = np.stack([example.target for example in examples])
    weights = ~np.isnan(targets) * _IMPORTANCE
    song = np.array([example.text.song for example in examples], np.float32)
    return {"targets": np.nan_to_num(targets), "weights": weights, "song": song}


def as_targets(logits: np.ndarray) -> np.ndarray:
    """Returns a teacher's outputs as labels. Its quadrants stand for valence and arousal too."""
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


def draws(examples: Sequence[Example], shares: Mapping[str, float], count: int) -> np.ndarray:
    """Numbers `count` examples in random order, each as near to its share of times as can be."""
    _, corpus, sizes = np.unique(
        [example.corpus for example in examples], return_inverse=True, return_counts=True
    )
    rng = np.random.default_rng(0)
    order = rng.permutation(len(examples))
    chances = np.array([shares.get(example.corpus, 0) for example in examples]) / sizes[corpus]
    edges = np.cumsum(chances[order])
    marks = (np.arange(count) + 0.5) * edges[-1] / count
    return rng.permutation(order[np.searchsorted(edges, marks)])


@dataclasses.dataclass(frozen=True)
class Rows:
    """Batches of some arrays' rows, in a fixed order. It is a `Feed` and a `Sweep`."""

    arrays: Arrays
    order: np.ndarray
    batch_size: int

    def draw(self, seed: int, step: int) -> Arrays:
        places = step * self.batch_size + np.arange(self.batch_size)
        rows = self.order[places % len(self.order)]
        chosen = {name: array[rows] for name, array in self.arrays.items()}
        return chosen | {"examples": rows, "real": places < len(self.order)}

    def __iter__(self) -> Iterator[Arrays]:
        return (self.draw(0, step) for step in range(-(-len(self.order) // self.batch_size)))


def trainer(
    model: nn.Module, start: Any, train: Rows, validation: Rows, rate: float, steps: int
) -> supervised.Trainer:
    """Returns a trainer that lowers `loss` and the model's `penalty`, from the variables `start`.

    The rate falls to nothing at the last step, which is the only one that is validated.
    """

    def measure(outputs: Arrays, rows: np.ndarray) -> dict[str, float]:
        batch = {name: validation.arrays[name][rows] for name in ("targets", "weights")}
        return {"score": -float(jax.jit(loss)(outputs["logits"], batch))}

    return supervised.Trainer(
        model=model,
        start=lambda _: start,
        loss=lambda outputs, batch: loss(outputs["logits"], batch) + outputs["penalty"].mean(),
        measure=measure,
        train=train,
        validation=validation,
        optimiser=optimisers.build("adam", rate, schedule="linear", steps=steps),
        validate_every=steps,
        patience=1,
        seed=0,
    )


@dataclasses.dataclass(frozen=True)
class Whitening:
    """The main components of each encoder's standardised features, scaled to unit variance."""

    mean: np.ndarray
    matrix: np.ndarray
    variances: np.ndarray  # Of the components, before they were scaled.

    @classmethod
    def fit(cls, features: np.ndarray, widths: Sequence[int]) -> "Whitening":
        matrices, variances = [], []
        for block in np.split(features, np.cumsum(widths)[:-1], axis=1):
            spread = block.std(0) + 1e-3  # A few features are constant.
            standard = (block - block.mean(0)) / spread
            values, vectors = np.linalg.eigh(standard.T @ standard / len(block))
            kept = np.flatnonzero(values > 1e-4)[::-1][:_COMPONENTS]  # Some may have no variance.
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
    """The kernel for songs is a multiple of that for lines, plus a part of its own."""
    songs = (1 + params["gain"]) * params["shared"] + params["own"]
    return {"kernel": jnp.stack([params["shared"], songs]), "bias": params["bias"]}


def zero_heads(width: int) -> dict[str, np.ndarray]:
    """Returns the parameters that `tied` takes, all zero."""
    shapes = {"shared": (width, LOGITS), "own": (width, LOGITS), "gain": (), "bias": (2, LOGITS)}
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


class _Heads(nn.Module):
    """Ridge-penalised heads on whitened features. The penalty undoes the whitening."""

    variances: tuple[float, ...]
    penalties: Penalties

    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        params = self.variables["params"]
        logits = lyrics_heads.logits(tied(params), batch["features"], batch["song"])
        own = np.repeat([self.penalties.song_emotions, self.penalties.song_quadrants], [6, 4])
        squares = self.penalties.shared * params["shared"] ** 2 + own * params["own"] ** 2
        penalty = (squares / np.array(self.variances, np.float32)[:, None]).sum()
        return {
            "logits": logits,
            "penalty": penalty + self.penalties.disagreement * disagreement(logits),
        }


def fit_head(
    examples: Sequence[Example],
    features: np.ndarray,
    whitening: Whitening,
    shares: Mapping[str, float],
    penalties: Penalties,
) -> Head:
    """Fits all the heads at once, on whitened features.

    Args:
        examples: What to learn.
        features: Their whitened features.
        whitening: What whitened them.
        shares: Each corpus's share of the training batches.
        penalties: How strongly the weights are held back.
    """
    arrays = labels(examples) | {"features": features}
    order = draws(examples, shares, _HEAD_STEPS * _HEAD_BATCH)
    train, check = (Rows(arrays, rows, _HEAD_BATCH) for rows in (order, order[:_HEAD_BATCH]))
    model = _Heads(tuple(whitening.variances.tolist()), penalties)
    zeros = {"params": zero_heads(features.shape[1])}
    fitter = trainer(model, zeros, train, check, 0.01, _HEAD_STEPS)
    state = fitter.init()
    for step in range(0, _HEAD_STEPS, fitter.steps_per_call):  # Too quick to need checkpoints.
        state, _ = fitter.advance(state, step, fitter.steps_per_call)
    return jax.device_get(tied(state["best"]["params"]))


@jax.jit
@jax.value_and_grad
def _calibration_loss(change: Array, logits: Array, batch: Arrays, agreement: float) -> Array:
    scale, bias = _scale_and_bias(change)
    moved = scale * logits + bias
    ridge = 10 * (change**2).sum() / len(logits)
    return loss(moved, batch) + ridge + agreement * disagreement(moved).mean()


def _scale_and_bias(change: Array) -> tuple[Array, Array]:
    """The emotions share a scale, as do the quadrants. Each logit has its own bias."""
    return 1 + change[np.repeat([0, 1, 2], [5, 1, 4])], change[3:]


def calibrate(
    logits: np.ndarray, examples: Sequence[Example], agreement: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the scale and shift of each logit that best fit examples that were not learned.

    `agreement` is the weight of `disagreement`.
    """
    batch = labels(examples)
    # How many texts are neutral differs widely between corpora, so only lyrics tell it.
    batch["weights"][[example.corpus not in LYRICS for example in examples], 5] = 0

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _calibration_loss(change, logits, batch, agreement)
        return float(value), np.asarray(gradient, float)

    found = scipy.optimize.minimize(objective, np.zeros(3 + LOGITS), jac=True, method="L-BFGS-B")
    return _scale_and_bias(found.x.astype(np.float32))
