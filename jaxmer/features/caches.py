"""Entries of the cache that are whole or absent: one that is damaged or half made is made again."""

import json
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from jaxmer import storage
from jaxmer.log import logger


def write(path: Path, data: bytes) -> None:
    """Stores a small entry, with a checksum at its end for `read`."""
    storage.write_bytes(path, data + zlib.crc32(data, 1).to_bytes(4))


def read(path: Path) -> bytes | None:
    """What `write` stored, or None if it is absent or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    return data[:-4] if data[-4:] == zlib.crc32(data[:-4], 1).to_bytes(4) else None


def ensure(path: Path, build: Callable[[Path], object], *, adopt: bool = False) -> Path:
    """Returns `path`, a file or folder, after `build(path)` has made it if need be.

    A hidden file beside it holds its checksums, and is written last. Jobs that start together take
    turns, and only the first builds.

    Args:
        path: The entry.
        build: Makes it, where nothing is.
        adopt: Whether to accept an entry that has no checksums yet, as when a user put it there.
    """
    if not _is_whole(path):
        with storage.locked(_beside(path, "lock")):
            if not (adopt and path.exists() and not _beside(path, "checksums").exists()):
                if _check(path):
                    return path
                build(path)
            storage.write_bytes(_beside(path, "checksums"), _checksums(path))
    return path


def discard_if_damaged(path: Path) -> None:
    """For an entry that a library opens before `ensure` can be called."""
    if path.exists() and not _is_whole(path):
        with storage.locked(_beside(path, "lock")):
            _check(path)


def discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    _beside(path, "checksums").unlink(missing_ok=True)


def _check(path: Path) -> bool:
    """Whether the entry is whole. If not, nothing is left of it."""
    if _is_whole(path):
        return True
    if path.exists() and _beside(path, "checksums").exists():
        logger.warning("%s is damaged, and is made again.", path)
    discard(path)
    return False


def _is_whole(path: Path) -> bool:
    try:
        return _beside(path, "checksums").read_bytes() == _checksums(path)
    except OSError:
        return False


def _beside(path: Path, kind: str) -> Path:
    return path.with_name(f".{path.name}.{kind}")


def _checksums(path: Path) -> bytes:
    sums = {}
    for name, file in storage.files_under(path):
        if not file.name.startswith("."):
            sums[name] = 0
            with file.open("rb") as stream:
                while block := stream.read(1 << 20):
                    sums[name] = zlib.crc32(block, sums[name])
    return json.dumps(sums).encode()
