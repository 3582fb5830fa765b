"""Reads musicnn's published checkpoints (Pons and Serra 2019) without TensorFlow.

A checkpoint is two files. One holds the arrays' bytes end to end. The other, `.index`, is an
uncompressed LevelDB table from each array's name to a protocol buffer with its shape and offset.
"""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flax.traverse_util
import numpy as np

from jaxmer.errors import FileError
from jaxmer.models import musicnn

_FOOTER = 48  # Bytes at the end of a table, which say where its index of blocks is.
_TYPE, _SHAPE, _OFFSET = 1, 2, 4  # Fields of TensorFlow's BundleEntryProto.
_FLOAT32 = 1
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


def read_variables(folder: Path, weights: str) -> dict[str, Any]:
    """Returns the variables of `musicnn.Musicnn(weights)`.

    Args:
        folder: The authors' repository or their unpacked wheel, either of which holds `musicnn/`.
        weights: "MSD" or "MTT".
    """
    place = folder / "musicnn" / f"{weights}_musicnn"
    try:
        flat = _pruned(_renamed(read_arrays(place)), musicnn.FILTERS[weights])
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


def read_arrays(folder: Path) -> dict[str, np.ndarray]:
    """Returns each float32 array of the TensorFlow checkpoint in `folder`, by name."""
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
