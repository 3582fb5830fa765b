"""Reads TensorFlow 1's checkpoints without TensorFlow.

A checkpoint is two files. One holds the arrays' bytes end to end. The other, `.index`, is an
uncompressed LevelDB table from each array's name to a protocol buffer with its shape and offset.
"""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

_FOOTER = 48  # Bytes at the end of a table, which say where its index of blocks is.
_TYPE, _SHAPE, _OFFSET = 1, 2, 4  # Fields of TensorFlow's BundleEntryProto.
_FLOAT32 = 1


def read_arrays(folder: Path) -> dict[str, np.ndarray]:
    """Returns each float32 array of the TensorFlow checkpoint in `folder`, by name."""
    table = (folder / ".index").read_bytes()
    data = (folder / ".data-00000-of-00001").read_bytes()
    footer = io.BytesIO(table[-_FOOTER:])
    _block(table, footer)  # The first address is that of metadata.
    arrays = {}
    for _, address in _entries(_block(table, footer)):
        for name, message in _entries(_block(table, io.BytesIO(address))):
            entry = dict(_fields(message))
            if name and entry[_TYPE] == _FLOAT32:  # The entry with no name is the header.
                shape = [dict(_fields(axis))[1] for _, axis in _fields(entry[_SHAPE])]
                array = np.frombuffer(data, "<f4", math.prod(shape), entry.get(_OFFSET, 0))
                arrays[name.decode()] = array.reshape(shape).copy()
    return arrays


def _varint(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * _varint(stream)


def _block(table: bytes, address: io.BytesIO) -> bytes:
    """The block at an offset and a size, less the list of restart points that ends it."""
    start = _varint(address)
    block = table[start : start + _varint(address)]
    return block[: -4 * (int.from_bytes(block[-4:], "little") + 1)]


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """A block's keys and values. Each key is stored as a change to the one before it."""
    stream, key = io.BytesIO(block), b""
    while stream.tell() < len(block):
        shared, added, size = _varint(stream), _varint(stream), _varint(stream)
        key = key[:shared] + stream.read(added)
        yield key, stream.read(size)


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """A protocol buffer's field numbers, each with an integer or with bytes."""
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        number, wire_type = divmod(_varint(stream), 8)
        if wire_type == 0:
            yield number, _varint(stream)
        else:  # Bytes after their length (type 2), or a checksum of four (type 5).
            yield number, stream.read(_varint(stream) if wire_type == 2 else 4)
