"""Finds a model by its name or folder, and opens it with the module that knows its kind."""

import importlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from jaxmer import storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.inference import exports

NAMES = ("small", "large", "open", "audio")
"""The models that ship, and that a program can call."""

_MODULES = {
    "lyrics": "lyrics_model",
    "sound": "sound_model",
    "chords": "chord_model",
    "text": "text_models",
    "audio": "audio_models",
}


def find(model: str | Path, names: Collection[str]) -> Path | None:
    """Returns the folder of an export, or None if `model` is one of `names` and no export."""
    if not isinstance(model, str) and not hasattr(model, "__fspath__"):
        raise JaxmerError(f"a model is named by text or a path, not by {type(model).__name__}")
    folder = storage.local(model)
    if str(model) in names and not (folder / "model.json").exists():
        return None
    if not folder.exists():
        detail = f"give {', '.join(names)}, or the folder of an export"
        raise FileError(model, "no such model", detail)
    return folder


def load(model: str | Path) -> Any:
    """Opens one of `NAMES`, or an export with one network.

    Its module is imported only now, so that scoring text never waits for the audio models.
    """
    folder = find(model, NAMES) or exports.SHIPPED / model
    kind = exports.read(folder).get("model")
    if kind not in _MODULES:
        detail = f"it holds a model of the kind {kind!r}, for predict, separate or load_vectors"
        raise FileError(folder, "not an export of a text or an audio model", detail)
    return importlib.import_module(f"jaxmer.inference.{_MODULES[kind]}").load(folder)
