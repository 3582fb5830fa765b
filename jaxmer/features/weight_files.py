"""Trees of weights in safetensors files, optionally quantised to int8."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.traverse_util
import jax
import numpy as np
import safetensors.numpy

from jaxmer import storage
from jaxmer.errors import FileError

WEIGHTS = "model.safetensors"

_LARGE, _SCALE = 50_000, ":scale"


def write_weights(
    folder: storage.Place, variables: Mapping[str, Any], *, small: bool = False
) -> None:
    """If `small`, a large array is stored in int8, with a scale along its longest axis."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in flax.traverse_util.flatten_dict(variables, sep="/").items():
        array = np.array(value, order="C")
        if small and array.ndim > 1 and array.size >= _LARGE:
            others = tuple(axis for axis in range(array.ndim) if axis != np.argmax(array.shape))
            arrays |= quantise(name, array, others)
        else:
            arrays[name] = array
    storage.write_bytes(folder / WEIGHTS, safetensors.numpy.save(arrays))


def quantise(name: str, array: np.ndarray, axes: int | tuple[int, ...]) -> dict[str, np.ndarray]:
    """Returns the entries that store an array in int8. `dequantise` joins them again.

    The values along `axes` share a scale.
    """
    scale = np.maximum(np.abs(array).max(axes, keepdims=True), 1e-12) / 127
    return {name: np.rint(array / scale).astype(np.int8), name + _SCALE: scale}


def read_weights(folder: Path) -> dict[str, Any]:
    """Returns the tree that `write_weights` stored, with int8 arrays dequantised."""
    try:
        stored = safetensors.numpy.load_file(folder / WEIGHTS)
    except (OSError, safetensors.SafetensorError) as error:
        raise FileError(folder / WEIGHTS, "missing or damaged") from error
    return dequantise(stored)


def move_to_device(tree: dict[str, Any], dtype: str) -> dict[str, Any]:
    """Replaces each array of a tree by its copy on the device, and returns the tree.

    They move one at a time, so that the weights are never held twice. The kernels of `bert.Layer`
    are rounded to `dtype` here, and not in each call.
    """
    for name, value in tree.items():
        if isinstance(value, dict):
            move_to_device(value, dtype)
        else:
            rounded = value.astype(dtype, copy=False) if name.endswith("_kernel") else value
            tree[name] = jax.device_put(rounded).block_until_ready()
    return tree


def dequantise(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a tree with the entries of each `quantise` joined as one array of floats."""
    stored = flax.traverse_util.flatten_dict(tree, sep="/")
    flat = {
        name: array * stored[name + _SCALE] if name + _SCALE in stored else array
        for name, array in stored.items()
        if not name.endswith(_SCALE)
    }
    return flax.traverse_util.unflatten_dict(flat, sep="/")
