"""Finding a user's files and reading them as text."""

import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import charset_normalizer

from jaxmer.errors import FileError

MAX_BYTES = 10_000_000
MAX_TABLE_BYTES = 64_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx")

_T = TypeVar("_T")


def walk(path: Path) -> Iterator[Path]:
    """Yields a file, or every file under a folder in a fixed order. Hidden names are left out."""
    if not path.is_dir():
        yield path
        return
    seen = set()
    unreadable: list[OSError] = []
    for folder, folders, names in os.walk(path, onerror=unreadable.append, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and os.path.realpath(Path(folder, name)) not in seen
        )
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))
    yield from (Path(error.filename) for error in unreadable)  # Reading these reports the cause.


def read_each(path: Path, read: Callable[[Path], Iterable[_T]]) -> Iterator[_T | FileError]:
    """What `read` finds in each file under `path`, and an error in place of each that it cannot."""
    empty = True
    for file in walk(path):
        empty = False
        try:
            yield from read(file)
        except FileError as error:
            yield error
    if empty:
        yield FileError(path, "empty folder", "it holds no files")


def exists(path: Path) -> bool:
    """Whether this is a file. A cell of a table may be too long, or too odd, to be a path."""
    return os.path.isfile(path)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def read_bytes(path: Path) -> bytes:
    limit = MAX_TABLE_BYTES if is_table(path) else MAX_BYTES
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError(path, "not a readable file")
        if status.st_size > limit:
            detail = f"{status.st_size / 1e6:.1f} MB, and the limit is {limit / 1e6:.0f} MB"
            raise FileError(path, "file too large", detail)
        return path.read_bytes()
    except OSError as error:
        raise FileError(path, (error.strerror or "cannot be read").lower()) from error


def read_text(path: Path) -> str:
    """Reads a UTF-8, UTF-16 or Windows-1252 file. Every line end becomes a line feed."""
    match = charset_normalizer.from_bytes(
        read_bytes(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None or re.search("[\x00-\x08]", text := str(match)):
        raise FileError(path, "binary file", "expected text in UTF-8, UTF-16 or Windows-1252")
    return plain_text(text)


def plain_text(text: str) -> str:
    """Composes accents, drops byte order marks, and makes every line end a line feed."""
    text = unicodedata.normalize("NFC", text.replace("\ufeff", ""))
    return re.sub("\r+\n|[\r\x0b\x85\u2028\u2029]", "\n", text)
