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

FORMAT = 1
WEIGHTS = "model.safetensors"
SHIPPED = Path(__file__).parent / "shipped"
"""The exports that come with jaxmer, a folder each."""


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


def write_weights(folder: storage.Place, variables: Mapping[str, Any]) -> None:
    flat = flax.traverse_util.flatten_dict(variables, sep="/")
    arrays = {name: np.array(value, order="C") for name, value in flat.items()}
    storage.write_bytes(folder / WEIGHTS, safetensors.numpy.save(arrays))


def read_weights(folder: Path) -> dict[str, Any]:
    """Weights that are stored at half precision come back at single."""
    try:
        flat = safetensors.numpy.load_file(folder / WEIGHTS)
    except (OSError, safetensors.SafetensorError) as error:
        raise FileError(folder / WEIGHTS, "missing or damaged") from error
    single = {name: value.astype(np.float32, copy=False) for name, value in flat.items()}
    return flax.traverse_util.unflatten_dict(single, sep="/")
