"""Writing files so that a crash leaves the old one or the new one, and reading versioned JSON."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from jaxmer.errors import FileError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[str]]:
    """Opens a text file that takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        json.dump(value, file, indent=1, ensure_ascii=False, allow_nan=False)
        file.write("\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise FileError(path, (error.strerror or "cannot be read").lower()) from error
    except ValueError as error:
        raise FileError(path, "damaged JSON", line=getattr(error, "lineno", None)) from error


def read_versioned(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Reads the JSON file that marks a folder as a workdir or an export."""
    if not path.is_file():
        raise FileError(path.parent, f"not a jaxmer {kind}", f"it has no {path.name}")
    record = read_json(path)
    if (
        not isinstance(record, dict)
        or record.get("kind") != kind
        or not isinstance(record.get("format"), int)
    ):
        raise FileError(path.parent, f"not a jaxmer {kind}", f"its {path.name} is something else's")
    if record["format"] > newest:
        detail = f"its format is {record['format']}, and this jaxmer reads up to {newest}"
        raise FileError(path.parent, f"{kind} from a newer jaxmer", detail)
    return record


def require_unused(folder: Path, advice: str) -> None:
    """Refuses a folder with anything visible in it, so that nothing is overwritten."""
    if folder.exists() and (
        not folder.is_dir() or any(not p.name.startswith(".") for p in folder.iterdir())
    ):
        raise FileError(folder, "already holds other files", advice)
