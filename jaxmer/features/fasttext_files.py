"""Reads fastText's `.bin` models and `.vec` vectors, keeping only the rows that a corpus needs."""

import mmap
import struct
from collections.abc import Collection
from pathlib import Path

import numpy as np

from jaxmer.errors import FileError
from jaxmer.features import subwords
from jaxmer.features.subwords import Lexicon

COMMON_WORDS = 30_000  # These are kept whether or not the corpus has them. Files list them first.
_MAGIC = 793712314


def read(path: Path, wanted: Collection[str], buckets: int) -> tuple[Lexicon, np.ndarray]:
    """The rows for the `wanted` words and the commonest ones.

    A `.vec` file has no n-grams, so rows for `buckets` of them are derived from its words.
    """
    try:
        return (
            _read_bin(path, wanted)
            if path.suffix.lower() == ".bin"
            else _read_vec(path, wanted, buckets)
        )
    except OSError as error:
        raise FileError(path, (error.strerror or "cannot be read").lower()) from error


def _read_bin(path: Path, wanted: Collection[str]) -> tuple[Lexicon, np.ndarray]:
    """The file is mapped, not loaded: a published one is 8 GB."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

            def take(layout: str) -> tuple[int, ...]:
                return struct.unpack(f"<{layout}", data.read(struct.calcsize(f"<{layout}")))

            versioned = take("2i")[0] == _MAGIC  # The earliest files have no header.
            data.seek(8 * versioned)
            dim, *_, buckets, shortest, longest, _, _ = take("12id")
            entries, count, _, _ = take("3iq")
            pruned = take("q")[0] if versioned else -1
            if not 0 < count <= entries < len(data) or not 0 <= longest < 100:
                raise ValueError
            rows: dict[str, int] = {}
            for row in range(entries):
                word = data.read(data.find(b"\0") - data.tell()).decode(errors="replace")
                take("xqb")
                if row < count and (row < COMMON_WORDS or word in wanted):
                    rows.setdefault(word, row)
            if pruned > 0 or (versioned and take("?")[0]):
                raise FileError(
                    path, "a quantised fastText model", "use the full .bin, or the .vec"
                )
            if take("2q") != (count + buckets, dim):
                raise ValueError
            matrix = np.memmap(path, "<f4", "r", data.tell(), (count + buckets, dim))
    except (ValueError, struct.error) as error:
        raise FileError(path, "not a whole fastText model") from error
    lexicon = Lexicon.covering(list(rows), buckets, shortest, longest, also=wanted)
    return lexicon, np.array(matrix[[*rows.values(), *(count + bucket for bucket in lexicon.kept)]])


def _read_vec(path: Path, wanted: Collection[str], buckets: int) -> tuple[Lexicon, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    width = 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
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
