"""What every exported model has: model.json, a card, and for a Flax model, its weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.traverse_util
import numpy as np
import safetensors.numpy

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.version import __version__

# Format 2 added small weights and classifiers. Format 3 names a model of the registry.
FORMAT = 3
WEIGHTS = "model.safetensors"
SHIPPED = Path(__file__).parent / "shipped"
"""The exports that come with jaxmer, a folder each."""

_LARGE, _SCALE = 50_000, ":scale"


def begin(folder: storage.Place) -> None:
    storage.require_unused(folder, "give --out a new or empty folder")


def finish(folder: storage.Place, about: Mapping[str, Any], card: str) -> None:
    """Writes the card, and last of all model.json, which marks the export as whole."""
    with storage.replacing(folder / "README.md") as file:
        file.write(card)
    storage.write_json(
        folder / "model.json", {"kind": "export", "format": FORMAT, "jaxmer": __version__, **about}
    )


def read(folder: Path, model: str | None = None) -> dict[str, Any]:
    """The contents of model.json. With `model`, an export of another kind is refused."""
    record = storage.read_versioned(folder / "model.json", "export", FORMAT)
    if model and record.get("model") != model:
        detail = f"it holds a model of the kind {record.get('model')!r}"
        raise FileError(folder, f"not an export of a {model} model", detail)
    return record


def write_weights(
    folder: storage.Place, variables: Mapping[str, Any], *, small: bool = False
) -> None:
    """If `small`, a large array is stored as bytes, with a scale along its longest axis."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in flax.traverse_util.flatten_dict(variables, sep="/").items():
        array = np.array(value, order="C")
        if small and array.ndim > 1 and array.size >= _LARGE:
            others = tuple(axis for axis in range(array.ndim) if axis != np.argmax(array.shape))
            arrays |= as_bytes(name, array, others)
        else:
            arrays[name] = array
    storage.write_bytes(folder / WEIGHTS, safetensors.numpy.save(arrays))


def as_bytes(name: str, array: np.ndarray, axes: int | tuple[int, ...]) -> dict[str, np.ndarray]:
    """Returns the entries that store an array in a byte a value. `read_weights` joins them again.

    The values along `axes` share a scale.
    """
    scale = np.maximum(np.abs(array).max(axes, keepdims=True), 1e-12) / 127
    return {name: np.rint(array / scale).astype(np.int8), name + _SCALE: scale}


def read_weights(folder: Path) -> dict[str, Any]:
    try:
        stored = safetensors.numpy.load_file(folder / WEIGHTS)
    except (OSError, safetensors.SafetensorError) as error:
        raise FileError(folder / WEIGHTS, "missing or damaged") from error
    flat = {
        name: array * stored[name + _SCALE] if name + _SCALE in stored else array
        for name, array in stored.items()
        if not name.endswith(_SCALE)
    }
    return flax.traverse_util.unflatten_dict(flat, sep="/")
