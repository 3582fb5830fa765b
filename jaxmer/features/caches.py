"""The cache of features, decoded audio and downloads.

An entry is whole or absent: one that is damaged or half written is made again. Jobs can share the
cache, since an entry takes its place in one step, or under a lock.
"""

import io
import json
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgpack
import numpy as np

from jaxmer import storage
from jaxmer.log import logger

Item = TypeVar("Item")
Value = TypeVar("Value")

Key = Sequence[Any]
"""The kind of entry, which names its folder, and then all that it depends on, as JSON values."""


def cached(key: Key, compute: Callable[[], Value]) -> Value:
    """Returns `compute()`, which is called only if the cache lacks `key`.

    A value is made of NumPy arrays, numbers, strings, lists and dicts. Tuples come back as lists.
    """
    return next(cached_each(key, [None], lambda _: [compute()]))


def cached_each(
    key: Key,
    items: Sequence[Item],
    compute: Callable[[list[Item]], Iterable[Value]],
    *,
    batch_size: int = 1_000,
    identify: Callable[[Item], Any] = lambda item: item,
) -> Iterator[Value]:
    """Yields each item's value, as `cached` would, and computes the missing ones in batches.

    Args:
        key: What all the values depend on.
        items: The inputs. One that is repeated is computed once.
        compute: Returns a value for each of a list of items.
        batch_size: The most items that are computed at once, or lost by an interruption.
        identify: Returns the JSON value that completes an item's key, such as a file's checksum.
    """
    for start in range(0, len(items), batch_size):
        batch = items[start : start + batch_size]
        paths = [entry([*key, identify(item)]) for item in batch]
        stored = {path: _read(path) for path in paths}
        if missing := {p: item for p, item in zip(paths, batch, strict=True) if not stored[p]}:
            for path, value in zip(missing, compute(list(missing.values())), strict=True):
                stored[path] = data = msgpack.packb(value, default=_pack_array)
                storage.write_bytes(path, data + _crc(data))
        yield from (msgpack.unpackb(stored[path], ext_hook=_unpack_array) for path in paths)


def entry(key: Key) -> Path:
    """Returns where an entry lies. One too large for memory is built there by `ensure`."""
    name = storage.digest(key)
    return storage.cache_folder() / str(key[0]) / name[:2] / name


def _read(path: Path) -> bytes:
    """An entry's value, or nothing if it is absent or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return b""
    return data[:-4] if data[-4:] == _crc(data[:-4]) else b""


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data, 1).to_bytes(4)


def _pack_array(array: Any) -> msgpack.ExtType:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return msgpack.ExtType(0, file.getvalue())


def _unpack_array(_: int, data: bytes) -> Any:
    return np.load(io.BytesIO(data))[()]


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
