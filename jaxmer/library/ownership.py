"""Tells the files that a catalogue wrote from the user's own, which are never destroyed.

The store has a checksum of each table and array. A page ends in its own checksum.
"""

import itertools
import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jaxmer import storage
from jaxmer.library.store import Store
from jaxmer.log import logger

_SIGNATURE = re.compile(rb"<!-- (?:jaxmer (?P<checksum>[0-9a-f]{8})|[0-9a-f]{16}) -->\n\Z")
"""The end of a page. The second form is that of format 1, which has no checksum of the page."""


class _Written(NamedTuple):
    """A file has `size` bytes with this checksum, and then as much of `tail` as was written."""

    size: int
    checksum: int
    tail: bytes


def set_aside(path: Path) -> None:
    """Renames a file, if it exists, so that its name is free."""
    if os.path.lexists(path):
        endings = (f".{number}.bak" if number > 1 else ".bak" for number in itertools.count(1))
        names = (path.with_name(path.name + ending) for ending in endings)
        backup = path.rename(next(name for name in names if not os.path.lexists(name)))
        logger.info("Kept %s as %s.", path, backup.name)


def is_foreign(store: Store, path: Path) -> bool:
    """Whether there is a file here that the store did not write, or that has been edited since."""
    if not os.path.lexists(path):
        return False
    written = _written(store, path)
    if not written or not path.is_file() or _checksum(path, written.size) != written.checksum:
        return True
    with path.open("rb") as file:
        file.seek(written.size)
        return not written.tail.startswith(file.read(len(written.tail) + 1))


def is_whole(store: Store, path: Path) -> bool:
    """Whether a file is there, at the length that the store gave it."""
    written = _written(store, path)
    return bool(written and path.is_file() and path.stat().st_size == _length(written))


def remove(store: Store, path: Path) -> None:
    """Frees a file's name: deletes the store's own file, and sets aside any other."""
    if is_foreign(store, path):
        set_aside(path)
    path.unlink(missing_ok=True)


def replace(store: Store, path: Path, chunks: Iterable[bytes]) -> None:
    """Writes a table or an array anew, and commits."""
    with storage.staging(path) as partial:
        size, checksum = _write(partial, chunks)
        remove(store, path)  # First, so that an interruption leaves no file that seems edited.
        _note(store, path, _Written(size, checksum, b""))
        store.commit()


def append(store: Store, additions: dict[Path, bytes]) -> None:
    """Commits, and then adds to the ends of files that `replace` wrote."""
    for path, data in additions.items():
        before = _written(store, path)
        assert before
        _note(
            store, path, _Written(_length(before), zlib.crc32(before.tail, before.checksum), data)
        )
    store.commit()
    for path, data in additions.items():
        with path.open("ab") as file:
            file.write(data)


def is_foreign_page(path: Path) -> bool:
    """Whether there is a file here that is no page of jaxmer's, or that has been edited since."""
    if not path.is_file():
        return os.path.lexists(path)
    with path.open("rb") as file:
        start = file.seek(max(0, path.stat().st_size - 40))
        match = _SIGNATURE.search(file.read())
    if not match or not match["checksum"]:
        return not match
    return _checksum(path, start + match.start()) != int(match["checksum"], 16)


def write_page(path: Path, parts: Iterable[str]) -> None:
    """Writes a page. A file of the user's that has its name is set aside."""
    with storage.staging(path) as partial:
        _, checksum = _write(partial, (part.encode(errors="replace") for part in parts))
        with partial.open("a") as file:
            file.write(f"<!-- jaxmer {checksum:08x} -->\n")
        if is_foreign_page(path):
            set_aside(path)


def _write(path: Path, chunks: Iterable[bytes]) -> tuple[int, int]:
    size = checksum = 0
    with path.open("wb") as file:
        for chunk in chunks:
            size, checksum = size + file.write(chunk), zlib.crc32(chunk, checksum)
    return size, checksum


def _checksum(path: Path, size: int) -> int:
    """Of a file's first `size` bytes."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(min(size - file.tell(), 1 << 20)):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _length(written: _Written) -> int:
    return written.size + len(written.tail)


def _written(store: Store, path: Path) -> _Written | None:
    row = store.db.execute("SELECT * FROM written WHERE name = ?", [path.name]).fetchone()
    return _Written(*row[1:]) if row else None


def _note(store: Store, path: Path, written: _Written) -> None:
    store.db.execute("REPLACE INTO written VALUES (?, ?, ?, ?)", [path.name, *written])
