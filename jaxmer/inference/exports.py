"""What every exported model has: model.json, a card, and for a Flax model, its weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.features.weight_files import WEIGHTS as WEIGHTS
from jaxmer.features.weight_files import read_weights as read_weights
from jaxmer.features.weight_files import write_weights as write_weights
from jaxmer.version import __version__

# Format 2 added small weights and classifiers. Format 3 names a model of the registry.
FORMAT = 3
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
