"""Our side of the networks' benchmarks: the real trainer, and the real encoders."""

import dataclasses
import functools
import itertools
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flax.traverse_util
import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy

from benchmarks.rounds import Round, measured
from jaxmer.features import encoders
from jaxmer.features.batches import Arrays
from jaxmer.models import cnn, text
from jaxmer.models import musicnn as musicnn_model
from jaxmer.models.wave_u_net import Errors, UNet, WaveUNet
from jaxmer.training import optimisers, supervised

MODELS: dict[str, Callable[[], Any]] = {
    "bilstm": lambda: text.TextModel(
        text.Subwords(), text.AttentionHead(4, "lstm", True, 128, 0.2)
    ),
    "mel_cnn": lambda: cnn.MelCnn(4, "compact"),
    "wave_u_net": lambda: Errors(WaveUNet(UNet())),
}


def flops(jaxpr: Any) -> float:
    """Of the products and convolutions, loops counted as often as they run."""
    total = 0.0
    for step in jaxpr.eqns:
        made = math.prod(step.outvars[0].aval.shape) if step.outvars else 0
        if step.primitive.name == "dot_general":
            summed = step.params["dimension_numbers"][0][0]
            total += 2 * made * math.prod(step.invars[0].aval.shape[axis] for axis in summed)
        elif step.primitive.name == "conv_general_dilated":
            kernel, spec = step.invars[1].aval.shape, step.params["dimension_numbers"].rhs_spec
            total += 2 * made * math.prod(kernel) / kernel[spec[0]]
        else:
            inner = map(flops, jax.extend.core.jaxprs_in_params(step.params))
            total += step.params.get("length", 1) * max(inner, default=0)
    return total


def _load(path: Path) -> dict[str, Any]:
    return flax.traverse_util.unflatten_dict(safetensors.numpy.load_file(path), sep="/")


@dataclasses.dataclass(frozen=True)
class _Replay:
    """Feeds the same batches in every round."""

    batches: list[Arrays]

    @property
    def batch_size(self) -> int:
        return max(len(self.batches[0].get(name, ())) for name in ("examples", "stems"))

    def draw(self, seed: int, step: int) -> Arrays:
        return self.batches[step % len(self.batches)]


def _rounds(folder: Path, name: str, rate: float, steps_per_call: int = 1) -> Iterator[Round]:
    variables = _load(folder / "weights")
    targets = variables.pop("targets")
    feed = _Replay(list(map(_load, sorted(folder.glob("batch*")))))
    steps = len(feed.batches)

    def loss(outputs: Any, batch: Any) -> jax.Array:
        if "squared" in outputs:
            return outputs["squared"].mean()
        truth = jnp.array(targets)[batch["examples"]]
        each = optax.softmax_cross_entropy_with_integer_labels(outputs["logits"], truth)
        return each.mean(where=batch.get("real"))

    unused: Any = None  # No run is long enough to validate.
    trainer = supervised.Trainer(
        model=MODELS[name](),
        start=lambda _: variables,
        loss=loss,
        measure=unused,
        train=feed,
        validation=unused,
        optimiser=optimisers.build("adam", rate),
        validate_every=10**9,
        patience=1,
        seed=0,
    )

    def train(state: supervised.State, first: int) -> supervised.State:
        for step in range(first, first + steps, steps_per_call):
            state, _ = trainer.advance(state, step, min(steps_per_call, first + steps - step))
        return state

    state, cost = trainer.init(), 0.0
    for first in itertools.count(0, steps):
        state["progress"].update(loss=0, steps=0)
        span, state = measured(functools.partial(train, state, first))
        cost = cost or sum(
            flops(trainer._step.trace(state["live"], batch, 0).jaxpr.jaxpr)
            for batch in feed.batches
        )
        yield Round(span, steps * feed.batch_size, float(state["progress"]["loss"]) / steps, cost)


def bilstm(folder: Path) -> Iterator[Round]:
    """The BiLSTM with attention, whose subword table learns too."""
    return _rounds(folder, "bilstm", 1e-3, steps_per_call=10)


def mel_cnn(folder: Path) -> Iterator[Round]:
    """The compact CNN, whose mel layer learns too."""
    return _rounds(folder, "mel_cnn", 1e-4)


def wave_u_net(folder: Path) -> Iterator[Round]:
    """The published network."""
    return _rounds(folder, "wave_u_net", 1e-4)


def bert(folder: Path) -> Iterator[Round]:
    """Each line's mean in the second-to-last layer of BERT-base."""
    record = json.loads((folder / "pieces.json").read_text())
    encoder = encoders.TextEncoder(str(folder / "encoder"), layers=(-2,), dtype=record["dtype"])
    options = encoder.options
    jax.block_until_ready(encoder.weights)
    windows = list(map(np.array, record["pieces"]))
    kernels = options.layers * options.width * (4 * options.width + 2 * options.intermediate)
    while True:
        span, found = measured(lambda: encoder.encode_ids(windows))
        cost = 2 * kernels * sum(map(len, windows))
        yield Round(span, len(windows), float(np.abs(found).mean()), cost)


bert_predict = bert


def musicnn(folder: Path) -> Iterator[Round]:
    """From MP3 files to each patch's pooled features."""
    from jaxmer.readers.audio import Waveform  # The other rows do not pay for its imports.

    variables = jax.device_put(_load(folder / "weights"))
    paths = [Path(file["path"]) for file in json.loads((folder / "files.json").read_text())]

    def encode() -> np.ndarray:
        sounds = (Waveform(path).at(musicnn_model.RATE) for path in paths)
        patches = map(musicnn_model.cut, sounds)
        return np.concatenate([musicnn_model.encode("MSD", variables, p).pooled for p in patches])

    while True:
        span, found = measured(encode)
        seconds = len(found) * musicnn_model.PATCH_SECONDS
        yield Round(span, seconds, float(np.abs(found).mean()))


def matmul(_: Path) -> Iterator[Round]:
    """The plain product of two square matrices."""
    x = jnp.ones((1_536 if jax.default_backend() == "cpu" else 16_384,) * 2)
    while True:
        yield Round(measured(lambda: (x @ x).block_until_ready())[0], 2 * len(x) ** 3, 0)
