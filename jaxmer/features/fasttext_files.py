"""Reads fastText's `.bin` and `.vec` files, plain or `.gz`, for the rows that a corpus needs."""

import gzip
import io
import struct
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer.errors import FileError
from jaxmer.features import subwords
from jaxmer.features.subwords import Lexicon

COMMON_WORDS = 30_000  # These are kept whether or not the corpus has them. Files list them first.
_MAGIC = struct.pack("<i", 793712314)


def read(path: Path, wanted: Collection[str], buckets: int) -> tuple[Lexicon, np.ndarray]:
    """The rows for the `wanted` words and the commonest ones.

    A `.vec` file has no n-grams, so rows for `buckets` of them are derived from its words.
    """
    packed = path.suffix.lower() == ".gz"
    is_model = (Path(path.stem) if packed else path).suffix.lower() == ".bin"
    try:
        source: Any = gzip.open(path) if packed else path.open("rb", buffering=0)  # noqa: SIM115
        with io.BufferedReader(source) as file:
            if is_model:
                return _read_bin(file, path, wanted)
            return _read_vec(file, path, wanted, buckets)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise FileError(path, "not a whole gzip file") from error
    except OSError as error:
        raise FileError(path, (error.strerror or "cannot be read").lower()) from error


def _read_bin(
    file: io.BufferedReader, path: Path, wanted: Collection[str]
) -> tuple[Lexicon, np.ndarray]:
    """Reads forwards only, and holds just the rows that are kept: a published model is 8 GB."""

    def take(layout: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))

    try:
        versioned = file.peek(4)[:4] == _MAGIC  # The earliest files have no header.
        file.read(8 if versioned else 0)
        dim, *_, buckets, shortest, longest, _, _ = take("12id")
        entries, count, _, _ = take("3iq")
        pruned = take("q")[0] if versioned else -1
        if not (0 < count <= entries and 0 <= longest < 100 and 0 < dim < 1 << 16):
            raise ValueError
        rows: dict[str, int] = {}
        for row in range(entries):
            word = _read_word(file)
            take("qb")
            if row < count and (row < COMMON_WORDS or word in wanted):
                rows.setdefault(word, row)
        if pruned > 0 or (versioned and take("?")[0]):
            raise FileError(path, "a quantised fastText model", "use the full .bin, or the .vec")
        if take("2q") != (count + buckets, dim):
            raise ValueError
        lexicon = Lexicon.covering(list(rows), buckets, shortest, longest, also=wanted)
        kept = [*rows.values(), *(count + bucket for bucket in lexicon.kept)]
        kept.append(count + buckets - 1)  # The last row shows that the file is whole.
        start, vectors = file.tell(), {}
        for row in sorted(set(kept)):
            file.seek(start + 4 * dim * row)
            vectors[row] = np.frombuffer(file.read(4 * dim), "<f4", dim)
    except (ValueError, struct.error) as error:
        raise FileError(path, "not a whole fastText model") from error
    return lexicon, np.array([vectors[row] for row in kept[:-1]])


def _read_word(file: io.BufferedReader) -> str:
    """Up to the next zero byte, which is passed."""
    word = bytearray()
    while (letter := file.read(1)) not in (b"", b"\0"):
        word += letter
    return word.decode(errors="replace")


def _read_vec(
    file: io.BufferedReader, path: Path, wanted: Collection[str], buckets: int
) -> tuple[Lexicon, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    width = 0
    with io.TextIOWrapper(file, "utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            word, _, rest = line.replace("\t", " ").strip(" \n").partition(" ")
            header = number == 1 and word.isdigit() and rest.strip().isdigit()
            if header or not word or not (number <= COMMON_WORDS or word in wanted):
                continue
            try:
                vector = np.array(rest.split(), np.float32)
            except ValueError:
                vector = np.array([])
            width = width or len(vector)
            if not 0 < len(vector) == width or not np.isfinite(vector).all():
                raise FileError(path, "not a word and its vector", line=number)
            vectors.setdefault(word, vector)
    if not vectors:
        raise FileError(path, "holds no vectors")
    lexicon = Lexicon.covering(list(vectors), buckets, also=wanted)
    return lexicon, subwords.spread(lexicon, np.stack(list(vectors.values())))
