"""What every exported model has: model.json, a card, and for a Flax model, its weights."""

import contextlib
import importlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxmer import storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features.weight_files import WEIGHTS as WEIGHTS
from jaxmer.features.weight_files import read_weights as read_weights
from jaxmer.features.weight_files import write_weights as write_weights
from jaxmer.migrations import exports as migrations
from jaxmer.version import __version__

FORMAT = 4
SHIPPED = Path(__file__).parent / "shipped"
"""The exports that come with jaxmer, a folder each."""

NETWORKS = {name: name for name in ("small", "large", "open", "audio")}
"""The networks that ship, each with its folder in `SHIPPED`."""

_MODULES = {
    "lyrics": "lyrics_model",
    "sound": "sound_model",
    "text": "text_models",
    "audio": "audio_models",
}


def begin(folder: storage.Place) -> None:
    """Refuses a folder that is in use."""
    storage.require_unused(folder, "give --out a new or empty folder")


def finish(folder: storage.Place, about: Mapping[str, Any], card: str) -> None:
    """Writes the card, and last of all model.json, which marks the export as whole."""
    with storage.replacing(folder / "README.md") as file:
        file.write(card)
    storage.write_json(
        folder / "model.json", {"kind": "export", "format": FORMAT, "jaxmer": __version__, **about}
    )


@contextlib.contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Reports a field that is absent, of the wrong type, or circular, as damage to model.json."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, StopIteration, RecursionError) as error:
        raise FileError(folder / "model.json", "damaged") from error


def read(folder: Path, model: str | None = None) -> dict[str, Any]:
    """Returns model.json in the current format. With `model`, any other kind is refused."""
    with reading(folder):
        record = migrations.upgrade(storage.read_versioned(folder / "model.json", "export", FORMAT))
    if record.get("model") == "probe":
        detail = "jaxmer cannot make them for a song; README.md there shows how to apply it"
        raise FileError(folder, "a probe of features that were made elsewhere", detail)
    if model and record.get("model") != model:
        detail = f"it holds a model of the kind {record.get('model')!r}"
        raise FileError(folder, f"not an export of a {model} model", detail)
    return record


def find(model: str | Path, shipped: Mapping[str, str]) -> Path:
    """Returns the folder of an export, given its path or one of the names in `shipped`."""
    if not isinstance(model, str) and not hasattr(model, "__fspath__"):
        raise JaxmerError(f"a model is named by text or a path, not by {type(model).__name__}")
    folder = storage.local(model)
    if str(model) in shipped and not (folder / "model.json").exists():
        return SHIPPED / shipped[str(model)]
    if not folder.exists():
        detail = f"give {', '.join(shipped)}, or the folder of an export"
        raise FileError(model, "no such model", detail)
    return folder


def load_network(model: str | Path, **options: Any) -> Any:
    """Opens one of `NETWORKS`, or an export with one network. Its module is imported only now."""
    folder = find(model, NETWORKS)
    kind = read(folder).get("model")
    if kind not in _MODULES:
        detail = f"it holds a model of the kind {kind!r}, for predict, separate or load_vectors"
        raise FileError(folder, "not an export of a text or an audio model", detail)
    return importlib.import_module(f"jaxmer.inference.{_MODULES[kind]}").load(folder, **options)


def name(title: str, folders: Iterable[Path]) -> str:
    """Returns `title` with a checksum of the exports in `folders`, as in `small (1f0c33aa)`."""
    files = [
        file
        for folder in folders
        for file in sorted(folder.rglob("*"))
        if file.suffix in (".safetensors", ".json")
    ]
    return f"{title} ({storage.digest(list(map(storage.file_digest, files)))[:8]})"
