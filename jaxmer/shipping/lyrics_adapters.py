"""Tunes an encoder for emotion, with low-rank adapters (LoRA) on its upper layers."""

import dataclasses
import hashlib
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxmer import storage
from jaxmer.features import encoders
from jaxmer.features.batches import Arrays
from jaxmer.features.encoders import TextEncoder
from jaxmer.inference import exports
from jaxmer.inference.lyrics_model import quantised_adapters
from jaxmer.models import bert, lyrics_heads
from jaxmer.models.lyrics_heads import Array
from jaxmer.shipping import lyrics_training as training
from jaxmer.shipping.lyrics_examples import Example
from jaxmer.training import checkpoints, loop

_PASSAGES, _PIECES = 4, 64  # The passages that are read of a text, and the pieces of each.
_ROW = _PASSAGES * _PIECES  # The pieces in a row, so that any text fits in one.
_ROWS, _SLOTS = 16, 32  # The rows in a batch, and the most texts in a row.
_DENSE = ("query", "key", "value", "attended", "up", "down")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How an encoder is tuned.

    Attributes:
        shares: Each corpus's share of the texts that are drawn.
        draws: How many texts are drawn.
        layers: How many of the top layers get adapters.
        rank: Of the adapters.
        learning_rate: Adam's peak rate.
        song_dropout: The share of a song's word pieces that a step hides. Songs are few and long,
            so the adapters would otherwise learn them by heart.
    """

    shares: Mapping[str, float]
    draws: int
    layers: int
    rank: int
    learning_rate: float
    song_dropout: float = 0.15


class _Adapted(nn.Module):
    """The frozen encoder with its adapters, and heads on the mean of its last layer."""

    options: bert.Options
    song_dropout: float

    @nn.compact
    def __call__(self, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        encoder, params = self.variables["encoder"], self.variables["params"]
        mask = batch["mask"]
        if train:
            kept = 1 - self.song_dropout * batch["in_song"]
            mask &= jax.random.bernoulli(self.make_rng("dropout"), kept)
        pieces = {"pieces": batch["pieces"], "positions": batch["positions"], "mask": mask}
        states = bert.hidden_states(
            self.options,
            encoder,
            pieces,
            params["adapters"],
        )
        members = nn.one_hot(batch["slot"], _SLOTS, axis=1) * mask[:, None]
        features = members @ states[-1] / jnp.maximum(members.sum(-1, keepdims=True), 1)
        logits = lyrics_heads.logits(training.tied(params), features, batch["song"])
        return {"logits": logits, "penalty": jnp.zeros(len(logits))}


def _first_params(encoder: TextEncoder, recipe: Recipe) -> dict[str, Any]:
    """Adapters that change nothing yet, and heads of zeros."""
    rng, options = np.random.default_rng(0), encoder.options
    adapters: dict[str, Any] = {}
    for number in range(options.layers - recipe.layers, options.layers):
        adapters[layer := f"layer_{number}"] = {}
        for name in _DENSE:
            inputs, outputs = encoder.weights["params"][layer][f"{name}_kernel"].shape
            a = rng.standard_normal((inputs, recipe.rank), np.float32) / np.float32(inputs**0.5)
            adapters[layer][name] = {"a": a, "b": np.zeros((recipe.rank, outputs), np.float32)}
    return {"adapters": adapters} | training.zero_heads(options.width)


def _packed(encoder: TextEncoder, examples: Sequence[Example], order: np.ndarray) -> Arrays:
    """Rows of several texts each, in about that order. `slot` numbers each piece's text in its row.

    A text counts in the loss as many times as it has passages.
    """
    passages = [example.text.passages[:_PASSAGES] for example in examples]
    flat = [passage for each in passages for passage in each]
    windows = iter(dataclasses.replace(encoder, max_tokens=_PIECES).tokenize(flat))
    texts = [[next(windows) for _ in each] for each in passages]
    pieces = [np.concatenate(text) for text in texts]
    positions = [np.concatenate([np.arange(len(window)) for window in text]) for text in texts]
    sizes = np.maximum(list(map(len, pieces)), _ROW // _SLOTS)
    rows = []
    for some in np.array_split(order, -(-len(order) // 200)):  # Packing sorts a few at a time.
        rows += [some[row] for row in encoders.pack(sizes[some].tolist(), _ROW)]

    known = training.labels(examples)
    known["weights"] *= np.array(list(map(len, texts)))[:, None]
    arrays = {
        name: np.zeros((len(rows), _SLOTS, *values.shape[1:]), np.float32)
        for name, values in known.items()
    }
    arrays |= {name: np.zeros((len(rows), _ROW), np.int32) for name in ("pieces", "positions")}
    arrays["slot"] = np.full((len(rows), _ROW), -1, np.int8)
    for row, items in enumerate(rows):
        slots = np.repeat(np.arange(len(items)), [len(pieces[item]) for item in items])
        arrays["slot"][row, : len(slots)] = slots
        arrays["pieces"][row, : len(slots)] = np.concatenate([pieces[item] for item in items])
        arrays["positions"][row, : len(slots)] = np.concatenate([positions[item] for item in items])
        for name, values in known.items():
            arrays[name][row, : len(items)] = values[items]
    in_song = np.take_along_axis(arrays["song"], arrays["slot"], axis=1) > 0.5
    return arrays | {"mask": arrays["slot"] >= 0, "in_song": in_song}


def _rows(encoder: TextEncoder, examples: Sequence[Example], order: np.ndarray) -> training.Rows:
    arrays = _packed(encoder, examples, order)
    return training.Rows(arrays, np.random.default_rng(0).permutation(len(arrays["mask"])), _ROWS)


def tune(
    name: str, encoder: TextEncoder, examples: Sequence[Example], recipe: Recipe
) -> TextEncoder:
    """Trains adapters. They and their checkpoints are cached, so the same work is not repeated.

    Args:
        name: For the log.
        encoder: One without adapters.
        examples: What to learn. Those for validation are only measured.
        recipe: How.

    Returns:
        The encoder with the adapters, rounded as an export stores them.
    """
    learned = [e for e in examples if e.part != "validation" and recipe.shares.get(e.corpus)]
    held = [example for example in examples if example.part == "validation"]
    digest = hashlib.sha256(f"{encoder.fingerprint} {recipe}".encode())
    for example in learned:
        digest.update(f"{example.corpus} {example.text}".encode() + example.target.tobytes())
    folder = storage.cache_folder() / "adapters" / digest.hexdigest()[:32]
    if not (folder / exports.WEIGHTS).exists():
        train = _rows(encoder, learned, training.draws(learned, recipe.shares, recipe.draws))
        validation = _rows(encoder, held, np.arange(len(held)))
        steps, saves = len(train.order) // _ROWS, folder / "checkpoints"
        weights = dataclasses.replace(encoder, dtype="bfloat16").weights
        variables = {"params": _first_params(encoder, recipe), "encoder": weights}
        options = dataclasses.replace(encoder.options, dtype="bfloat16", window=_ROW)
        model = _Adapted(options, recipe.song_dropout)
        trainer = training.trainer(model, variables, train, validation, recipe.learning_rate, steps)
        schedule = loop.Schedule(steps, log_every=steps, save_seconds=600, keep=1)
        loop.train(trainer, schedule, name=name, checkpoints=saves, events=folder / "events")
        _, state, _ = checkpoints.Checkpoints(saves).restore()
        exports.write_weights(folder, quantised_adapters(state["best"]["params"]["adapters"]))
        shutil.rmtree(saves)  # They hold the frozen weights too.
    return dataclasses.replace(encoder, adapters=exports.read_weights(folder))
