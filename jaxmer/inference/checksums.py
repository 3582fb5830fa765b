"""Names that change whenever a model's weights do."""

from collections.abc import Iterable
from pathlib import Path

from jaxmer import storage


def name(title: str, folders: Iterable[Path]) -> str:
    """Returns `title` with a checksum of the exports in `folders`, as in `small (1f0c33aa)`."""
    files = [
        file
        for folder in folders
        for file in sorted(folder.rglob("*"))
        if file.suffix in (".safetensors", ".json")
    ]
    return f"{title} ({storage.digest(list(map(storage.file_digest, files)))[:8]})"
