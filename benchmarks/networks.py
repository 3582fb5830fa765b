"""Our side of the networks' benchmarks: the real trainer, fed as in a real run.

Each leaves its first weights and its batches for the peer.
"""

import functools
import itertools
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import flax.traverse_util
import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy

from benchmarks.rounds import Round, timed
from jaxmer import settings
from jaxmer.datasets import audio as audio_data
from jaxmer.datasets import builders, corpora, crops, recordings, remixes, tokens
from jaxmer.datasets import lyrics as lyrics_data
from jaxmer.datasets import stems as stem_data
from jaxmer.features import encoders, frozen, subwords
from jaxmer.features.batches import Arrays, Batches, Feed
from jaxmer.inference import audio_models, separators, text_models
from jaxmer.models import mel
from jaxmer.models.wave_u_net import Errors
from jaxmer.readers import audio, audio_labels
from jaxmer.training import supervised

_ON_CPU = {"segments": 1_280, "clips": 8, "windows": 2, "lines": 250, "steps": 2}
_ON_ACCELERATOR = {"segments": 6_400, "clips": 64, "windows": 16, "lines": 20_000, "steps": 10}


def _size(name: str) -> int:
    return (_ON_CPU if jax.default_backend() == "cpu" else _ON_ACCELERATOR)[name]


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


def _leave(path: Path, tree: dict[str, Any]) -> None:
    flat = flax.traverse_util.flatten_dict(tree, sep="/")
    safetensors.numpy.save_file({k: np.array(v, order="C") for k, v in flat.items()}, path)


def _rounds(
    folder: Path,
    model: Any,
    feed: Feed,
    loss: Callable[..., jax.Array],
    *,
    rate: float,
    steps: int,
    per_call: int = 1,
    table: np.ndarray | None = None,
    targets: Sequence[int] = (),
) -> Iterator[Round]:
    variables = supervised.initialise(model, jax.random.key(0), feed.draw(0, 0), table)
    _leave(folder / "weights", variables | {"targets": np.array(targets, int)})
    unused: Any = None  # No round is long enough to validate.
    task = supervised.SupervisedTask(
        model,
        lambda _: variables,
        supervised.Objective(loss, unused),
        feed,
        unused,
        supervised.Settings(rate, 10**9, 1),
        seed=0,
    )
    state, waits, fetch = task.init(), [], task._batch

    def watched(step: int) -> Arrays:
        began, batch = time.perf_counter(), fetch(step)
        waits.append(time.perf_counter() - began)
        return batch

    def train(first: int) -> None:
        nonlocal state
        for step in range(first, first + steps, per_call):
            state, _ = task.advance(state, step, min(per_call, first + steps - step))

    task._batch = watched  # type: ignore[method-assign]
    costs: dict[str, float] = {}
    for first in itertools.count(0, steps):
        total = 0.0
        for step in range(first, first + steps):
            batch = {name: array[(slice(None),)] for name, array in feed.draw(0, step).items()}
            _leave(folder / f"batch{step}", batch)
            if (shapes := str([array.shape for array in batch.values()])) not in costs:
                costs[shapes] = flops(jax.make_jaxpr(task._update)(state["live"], batch, 0).jaxpr)
            total += costs[shapes]
        state["progress"].update(loss=0, steps=0)
        waits.clear()
        seconds, _ = timed(functools.partial(train, first))
        # Within a call the host runs ahead of the device, which idles only for the first batch.
        waiting = sum(waits[::per_call]) / seconds
        mean = float(state["progress"]["loss"]) / steps
        yield Round(seconds, steps * feed.batch_size, mean, total, waiting)


def _cross_entropy(targets: Sequence[int]) -> Callable[..., jax.Array]:
    def loss(outputs: Arrays, batch: Arrays) -> jax.Array:
        truth = jnp.array(targets)[batch["examples"]]
        each = optax.softmax_cross_entropy_with_integer_labels(outputs["logits"], truth)
        return each.mean(where=batch.get("real"))

    return loss


def bilstm(folder: Path) -> Iterator[Round]:
    """A round is an epoch over some of moody4q's segments, with the subword table learning too."""
    config = settings.load_config("configs/lyrics.py:moody4q")
    data = lyrics_data.load(config.data)
    chosen = np.random.default_rng(0).permutation(len(data.segments))[: _size("segments")]
    words = [tokens.words(segment.text) for segment in data.segments]
    lexicon = subwords.Lexicon.covering(
        sorted(set(itertools.chain(*words))), config.vectors.buckets
    )
    feed = Batches(subwords.SubwordInputs(lexicon, words), chosen, 32, buckets=config.train.buckets)
    labels = data.summary["labels"]
    targets = [labels.index(segment.target) for segment in data.segments]
    return _rounds(
        folder,
        text_models.Blueprint("bilstm", folder, labels, **config.model).module(),
        feed,
        _cross_entropy(targets),
        rate=config.train.learning_rate,
        steps=len(feed),
        per_call=10,
        table=np.random.default_rng(0).normal(0, 0.5, (len(lexicon), 300)).astype(np.float32),
        targets=targets,
    )


def mel_cnn(folder: Path) -> Iterator[Round]:
    """The preset compact, on whole clips of panda4q, with the mel layer learning too."""
    config = settings.load_config("configs/audio.py:compact")
    songs: list[Any] = list(audio_labels.panda4q(corpora.audio_folder("panda4q")))
    songs = songs[:: len(songs) // (2 * _size("clips"))]
    takes = [audio_data.Take.of(audio.open_sound(Path(song.path))) for song in songs]
    sound = recordings.Recordings(list(map(audio_data.source, takes)))
    targets = [audio_labels.QUADRANTS.index(song.lines[0].label) for song in songs]
    options = {name: value for name, value in config.model.items() if name != "seconds"}
    blueprint = audio_models.Blueprint(audio_labels.QUADRANTS, 30 * mel.RATE, "mixture", options)
    feed = crops.Crops(sound, np.arange(len(songs)), blueprint.window, _size("clips"))
    loss, steps = _cross_entropy(targets), _size("steps")
    return _rounds(folder, blueprint.module(), feed, loss, rate=1e-4, steps=steps, targets=targets)


def wave_u_net(folder: Path) -> Iterator[Round]:
    """The published network, on remixes of mir1k."""
    config = settings.load_config("configs/separation.py:mir1k,paper", {"data.rate": 16_000})
    data = stem_data.load(config.data)
    separator = separators.Blueprint(config.data.rate, 1, **config.model).module()
    length, outputs = separator.window(config.train.outputs)
    shape = (length, (length - outputs) // 2, _size("windows"))
    feed = remixes.Remixes(
        data.audio, data.rows("train"), 16_000, *shape, remixes.Augmentation(**config.augment)
    )
    return _rounds(
        folder,
        Errors(separator),
        feed,
        lambda errors, _: errors["squared"].mean(),
        rate=config.train.learning_rate,
        steps=_size("steps"),
    )


def bert(folder: Path) -> Iterator[Round]:
    """The mean of the second-to-last layer of BERT-base, for greer's lines."""
    lines = (line.text for song in builders.public_songs("greer").songs() for line in song.lines)
    texts = list(itertools.islice(filter(None, lines), _size("lines")))
    encoder = encoders.Encoder(
        encoders.locate(settings.load_config("configs/lyrics.py").encoder.large)
    )
    options = encoder.options(drop_layers=1)
    weights = jax.device_put(encoder.weights(options))
    windows = encoders.PieceInputs(encoder, texts, options.window).texts
    (folder / "encoder").symlink_to(encoder.folder)
    (folder / "pieces.json").write_text(json.dumps([window.tolist() for window in windows]))
    kernels = sum(
        leaf.size
        for name, layer in weights[0].items()
        if "layer" in name
        for leaf in jax.tree.leaves(layer)
    )
    while True:
        seconds, found = timed(
            lambda: [x.mean(0) for _, x in frozen.states(options, weights, windows)]
        )
        yield Round(
            seconds, len(texts), float(np.abs(found).mean()), 2 * kernels * sum(map(len, windows))
        )


def matmul(_: Path) -> Iterator[Round]:
    """This machine's rate, on all cores."""
    x = jnp.ones((2_048 if jax.default_backend() == "cpu" else 16_384,) * 2)
    while True:
        yield Round(timed(lambda: (x @ x).block_until_ready())[0], 1, 0, 2 * len(x) ** 3)
