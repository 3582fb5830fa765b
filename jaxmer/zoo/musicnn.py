"""musicnn (Pons and Serra 2019) as an encoder, frozen or fine-tuned, with its published weights."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import flax.traverse_util
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxmer import provenance, settings
from jaxmer.datasets import corpora
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import caches
from jaxmer.models import musicnn, sound_network
from jaxmer.models.audio import AudioSpec, EncoderWithHead, Placement, Read
from jaxmer.models.registry import Setup, register_model

_NOTICE = """It holds the weights of musicnn (Pons and Serra 2019), under this licence:

> Copyright (c) Music Technology Group, Universitat Pompeu Fabra 2019. Code developed by Jordi Pons
> (www.jordipons.me).
>
> Permission to use, copy, modify, and/or distribute this software for any purpose with or without
> fee is hereby granted, provided that the above copyright notice and this permission notice appear
> in all copies.
>
> THE SOFTWARE IS PROVIDED "AS IS" AND THE AUTHOR DISCLAIMS ALL WARRANTIES WITH REGARD TO THIS
> SOFTWARE INCLUDING ALL IMPLIED WARRANTIES OF MERCHANTABILITY AND FITNESS. IN NO EVENT SHALL THE
> AUTHOR BE LIABLE FOR ANY SPECIAL, DIRECT, INDIRECT, OR CONSEQUENTIAL DAMAGES OR ANY DAMAGES
> WHATSOEVER RESULTING FROM LOSS OF USE, DATA OR PROFITS, WHETHER IN AN ACTION OF CONTRACT,
> NEGLIGENCE OR OTHER TORTIOUS ACTION, ARISING OUT OF OR IN CONNECTION WITH THE USE OR PERFORMANCE
> OF THIS SOFTWARE."""
_VERSION = 2  # Of the cached features.
_FRONT_END = (
    *(f"front_end/timbral_{bands}" for bands in musicnn.TIMBRAL_BANDS),
    *(f"front_end/temporal_{frames}" for frames in musicnn.TEMPORAL_FRAMES),
)
_MID_END = ("mid_end/layer_0", "mid_end/layer_1", "mid_end/layer_2")
_LAYERS = {  # Our names for TensorFlow's layers, which it numbers by kind.
    "conv2d": (*_FRONT_END, *_MID_END),
    "dense": ("back_end/hidden", "back_end/tags"),
    "batch_normalization": tuple(
        f"{layer}_norm"
        for layer in (
            "front_end/input",
            *_FRONT_END,
            *_MID_END,
            "back_end/pooled",
            "back_end/hidden",
        )
    ),
}
_PARTS = {
    "kernel": "params/{}/kernel",
    "bias": "params/{}/bias",
    "gamma": "params/{}/scale",
    "beta": "params/{}/bias",
    "moving_mean": "batch_stats/{}/mean",
    "moving_variance": "batch_stats/{}/var",
}
_FOOTER = 48  # Bytes at the end of a table, which say where its index of blocks is.
_TYPE, _SHAPE, _OFFSET = 1, 2, 4  # Fields of TensorFlow's BundleEntryProto.
_FLOAT32 = 1


def read_variables(folder: Path, weights: str) -> dict[str, Any]:
    """Returns the variables of `musicnn.Musicnn(weights)`.

    Args:
        folder: The authors' repository or their unpacked wheel, either of which holds `musicnn/`.
        weights: "MSD" or "MTT".
    """
    place = folder / "musicnn" / f"{weights}_musicnn"
    try:
        flat = _pruned(_renamed(read_checkpoint(place)), musicnn.FILTERS[weights])
    except (OSError, LookupError, ValueError) as error:
        raise FileError(place, "missing, or not a checkpoint of musicnn") from error
    return flax.traverse_util.unflatten_dict(flat, sep="/")


def _renamed(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    flat = {}
    for kind, layers in _LAYERS.items():
        for number, layer in enumerate(layers):
            for part, name in _PARTS.items():
                stored = f"{kind}_{number}/{part}" if number else f"{kind}/{part}"
                if stored in arrays:
                    flat[name.format(layer)] = arrays[stored]
    for layer in _MID_END:  # These are stored as convolutions of an image with one channel.
        flat[f"params/{layer}/kernel"] = flat[f"params/{layer}/kernel"][:, :, 0]
    return flat


def _pruned(flat: dict[str, np.ndarray], counts: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Keeps the front end's strongest filters. The others give 0 for any input, or very nearly."""
    kept = {}  # For each layer, a mask of its filters.
    for layer, count in zip(_FRONT_END, counts, strict=True):
        scale, variance = flat[f"params/{layer}_norm/scale"], flat[f"batch_stats/{layer}_norm/var"]
        gain = np.abs(flat[f"params/{layer}/kernel"] * scale).sum((0, 1, 2))
        kept[layer] = np.argsort(np.argsort(-gain / np.sqrt(variance + 1e-3))) < count
    channels = np.concatenate(list(kept.values()))
    pooled = np.append(channels, np.ones(64 * len(_MID_END), bool)).repeat(2)
    kept["back_end/pooled"] = pooled

    pruned = {
        name: next((array[..., mask] for layer, mask in kept.items() if layer in name), array)
        for name, array in flat.items()
    }
    first, hidden = "params/mid_end/layer_0", "params/back_end/hidden"
    pruned[f"{first}/kernel"] = flat[f"{first}/kernel"][:, channels]
    pruned[f"{hidden}/kernel"] = flat[f"{hidden}/kernel"][pooled]
    # Batch normalisation turns a constant feature into its bias, which the next layer still needs.
    constants = flat["params/back_end/pooled_norm/bias"][~pooled]
    pruned[f"{hidden}/bias"] = (
        flat[f"{hidden}/bias"] + constants @ flat[f"{hidden}/kernel"][~pooled]
    )
    return pruned


def published(names: Sequence[str] = tuple(musicnn.FILTERS)) -> dict[str, dict[str, Any]]:
    """Returns the variables of each named set of weights, which are downloaded if need be."""
    folder = corpora.locate(corpora.get("musicnn"))
    return {name: read_variables(folder, name) for name in names}


def frozen_features(
    names: Sequence[str], described: bool
) -> Callable[[str, Read, float], tuple[np.ndarray, np.ndarray]]:
    """Returns `MusicnnEncoder` on a whole clip, as `AudioSpec.cached_features` describes."""
    variables = jax.device_put(published(names))

    def compute(name: str, read: Read, hop: float) -> tuple[np.ndarray, np.ndarray]:
        patches = musicnn.cut(read(), hop)
        if name == "descriptors":
            return patches.starts / musicnn.RATE, musicnn.map_patches(_describe, patches)
        outputs = musicnn.encode(name, variables[name], patches)
        return patches.starts / musicnn.RATE, np.hstack([outputs.pooled, outputs.hidden])

    def features(key: str, read: Read, hop: float) -> tuple[np.ndarray, np.ndarray]:
        read = cache(read)
        found = [
            caches.cached(["musicnn", _VERSION, name, key, hop], partial(compute, name, read, hop))
            for name in [*names, *["descriptors"] * described]
        ]
        return found[0][0], np.hstack([values for _, values in found])

    return features


class MusicnnEncoder(nn.Module):
    """The pooled channels and the hidden layer of one or both published networks, side by side.

    Their batch statistics stay as published, also in fine-tuning. If `described`, the descriptors
    of harmony and pulse follow.
    """

    weights: tuple[str, ...]
    described: bool = False

    @nn.compact
    def __call__(self, audio: Array, *, train: bool) -> Array:
        features = _Networks(self.weights, name="pretrained")(audio)
        return jnp.hstack([features, _describe(audio)]) if self.described else features


@jax.jit
def _describe(audio: Array) -> Array:
    return jnp.hstack([sound_network.harmony(audio), sound_network.pulse(audio)])


class _Networks(nn.Module):
    weights: tuple[str, ...]

    @nn.compact
    def __call__(self, audio: Array) -> Array:
        found = [musicnn.Musicnn(each, name=each)(audio) for each in self.weights]
        return jnp.hstack([part for each in found for part in (each.pooled, each.hidden)])


def _weights(setup: Setup) -> tuple[str, ...]:
    names = tuple(settings.split_names(setup.options.weights.upper()))
    if not names or not set(names) <= set(musicnn.FILTERS):
        known, given = ", ".join(musicnn.FILTERS), setup.options.weights
        raise JaxmerError(f"--config.model.weights must list some of {known}, not {given!r}")
    return names


def _choices(setup: Setup) -> tuple[tuple[str, ...], bool]:
    provenance.use("musicnn")
    return _weights(setup), setup.options.get("descriptors", False)


def _first_weights(setup: Setup) -> dict[str, Any]:
    found = published(_weights(setup))
    return {
        collection: {"encoder": {"pretrained": {name: found[name][collection] for name in found}}}
        for collection in ("params", "batch_stats")
    }


def _place(samples: np.ndarray, hop: float) -> Placement:
    patches = musicnn.cut(samples, hop)
    return Placement(patches.starts, len(patches.samples), patches.gain)


register_model(
    AudioSpec(
        "musicnn",
        "musicnn $weights",
        lambda setup: EncoderWithHead.of(MusicnnEncoder(*_choices(setup)), setup),
        first_weights=_first_weights,
        sample_rate=musicnn.RATE,
        window=musicnn.PATCH_SAMPLES,
        place=_place,
        cached_features=lambda setup: frozen_features(*_choices(setup)),
        notice=lambda _: _NOTICE,
    )
)


def read_checkpoint(folder: Path) -> dict[str, np.ndarray]:
    """Returns each float32 array of a TensorFlow 1 checkpoint by name, without TensorFlow.

    A checkpoint is two files. One holds the arrays' bytes end to end. The other, `.index`, is an
    uncompressed LevelDB table from each array's name to a protocol buffer of its shape and offset.
    """
    table = (folder / ".index").read_bytes()
    data = (folder / ".data-00000-of-00001").read_bytes()
    footer = io.BytesIO(table[-_FOOTER:])
    _block(table, footer)  # The first address is that of metadata.
    arrays = {}
    for _, address in _entries(_block(table, footer)):
        for name, message in _entries(_block(table, io.BytesIO(address))):
            entry = dict(_fields(message))
            if name and entry[_TYPE] == _FLOAT32:  # The entry with no name is the header.
                shape = [dict(_fields(axis))[1] for _, axis in _fields(entry[_SHAPE])]
                array = np.frombuffer(data, "<f4", math.prod(shape), entry.get(_OFFSET, 0))
                arrays[name.decode()] = array.reshape(shape).copy()
    return arrays


def _varint(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * _varint(stream)


def _block(table: bytes, address: io.BytesIO) -> bytes:
    """The block at an offset and a size, less the list of restart points that ends it."""
    start = _varint(address)
    block = table[start : start + _varint(address)]
    return block[: -4 * (int.from_bytes(block[-4:], "little") + 1)]


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """A block's keys and values. Each key is stored as a change to the one before it."""
    stream, key = io.BytesIO(block), b""
    while stream.tell() < len(block):
        shared, added, size = _varint(stream), _varint(stream), _varint(stream)
        key = key[:shared] + stream.read(added)
        yield key, stream.read(size)


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """A protocol buffer's field numbers, each with an integer or with bytes."""
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        number, wire_type = divmod(_varint(stream), 8)
        if wire_type == 0:
            yield number, _varint(stream)
        else:  # Bytes after their length (type 2), or a checksum of four (type 5).
            yield number, stream.read(_varint(stream) if wire_type == 2 else 4)
