"""Writing files so that a crash leaves the old one or the new one, and reading versioned JSON."""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import platformdirs

from jaxmer.errors import FileError


def cache_folder() -> Path:
    """Holds downloads, prepared datasets and features. All of it can be deleted."""
    named = os.environ.get("JAXMER_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("jaxmer")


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


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Holds a lock that ends with the process. Without `wait`, raises `BlockingIOError` if held."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def digest(value: Any) -> str:
    """A short fingerprint of a JSON value."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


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
