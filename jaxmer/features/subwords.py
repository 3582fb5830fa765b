"""fastText's subword vectors (Bojanowski et al. 2017): its n-grams, its hash, and its files."""

import dataclasses
import functools
import gzip
import io
import struct
import zlib
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jaxmer.errors import FileError
from jaxmer.features.batches import Arrays, VectorInputs, pad

COMMON_WORDS = 30_000  # These are kept whether or not the corpus has them. Files list them first.
_MAGIC = struct.pack("<i", 793712314)


def ngrams(word: str, shortest: int, longest: int) -> list[str]:
    """The character n-grams of `<word>`. A bracket alone is not one."""
    marked = f"<{word}>"
    return [
        marked[start : start + size]
        for start in range(len(marked))
        for size in range(max(shortest, 1), min(longest, len(marked) - start) + 1)
        if size > 1 or 0 < start < len(marked) - 1
    ]


@functools.lru_cache(maxsize=1 << 18)
def ngram_hash(ngram: str) -> int:
    """32-bit FNV-1a, with bytes above 127 taken as negative, as fastText takes them."""
    value = 2166136261
    for byte in ngram.encode(errors="replace"):
        value = ((value ^ (byte - 256 * (byte > 127))) * 16777619) & 0xFFFFFFFF
    return value


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """Names the rows of a table: first `words`, then the hash buckets `kept`, out of `buckets`.

    A published table has two million buckets. Only those that some known word uses are kept.
    """

    words: list[str]
    kept: list[int]
    buckets: int
    shortest: int = 3
    longest: int = 6

    @classmethod
    def covering(
        cls,
        words: Sequence[str],
        buckets: int,
        shortest: int = 3,
        longest: int = 6,
        *,
        also: Iterable[str] = (),
    ) -> "Lexicon":
        """Rows for `words`, and for the n-grams of those and of the words in `also`."""
        lexicon = cls(list(words), [], buckets, shortest, longest)
        kept = {bucket for word in (*words, *also) for bucket in lexicon.hashes(word)}
        return dataclasses.replace(lexicon, kept=sorted(kept))

    def __len__(self) -> int:
        return len(self.words) + len(self.kept)

    @functools.cached_property
    def _rows(self) -> dict[str | int, int]:
        names: list[str | int] = [*self.words, *self.kept]
        return {name: row for row, name in enumerate(names)}

    def hashes(self, word: str) -> list[int]:
        found = ngrams(word, self.shortest, self.longest) if self.buckets else []
        return [ngram_hash(ngram) % self.buckets for ngram in found]

    def rows(self, word: str) -> list[int]:
        """The rows whose mean is the word's vector. An unknown word has only its n-grams'."""
        names: list[str | int] = [word, *self.hashes(word)]
        return [self._rows[name] for name in names if name in self._rows]

    def bags(self, words: Sequence[str]) -> scipy.sparse.csr_array:
        """`[words, rows]`, with a one for each of a word's rows."""
        rows = [self.rows(word) for word in words]
        offsets = np.cumsum([0, *map(len, rows)])
        members = np.fromiter((row for bag in rows for row in bag), np.int32)
        return scipy.sparse.csr_array(
            (np.ones(len(members), np.float32), members, offsets), (len(words), len(self))
        )

    def vectors(self, words: Sequence[str], table: np.ndarray) -> np.ndarray:
        bags = self.bags(words)
        return np.asarray(bags @ table / np.maximum(np.diff(bags.indptr), 1)[:, None], np.float32)


def spread(lexicon: Lexicon, vectors: np.ndarray) -> np.ndarray:
    """A table under which `lexicon.words` have exactly these vectors, and other words near ones.

    An n-gram's row is the mean of the words that have it. A word's own row makes up the rest.
    """
    bags = lexicon.bags(lexicon.words)
    shared = bags[:, len(vectors) :]
    rows = shared.T @ vectors / np.maximum(shared.sum(0), 1)[:, None]
    own = vectors * np.diff(bags.indptr)[:, None] - shared @ rows
    return np.concatenate([own, rows]).astype(np.float32)


def number_words(texts: Sequence[Sequence[str]]) -> tuple[list[str], list[np.ndarray]]:
    """The distinct words, and each text as their numbers."""
    numbers: dict[str, int] = {}
    rows = [
        np.array([numbers.setdefault(w, len(numbers)) for w in text], np.int32) for text in texts
    ]
    return list(numbers), rows


def looked_up(lexicon: Lexicon, table: np.ndarray, texts: Sequence[Sequence[str]]) -> VectorInputs:
    words, numbered = number_words(texts)
    return VectorInputs(lexicon.vectors(words or [""], table), numbered)


class SubwordInputs:
    """Texts as `models.text.Subwords` takes them; `rows` names the rows that a batch uses."""

    def __init__(self, lexicon: Lexicon, texts: Sequence[Sequence[str]]) -> None:
        words, self._texts = number_words(texts)
        self._bags = lexicon.bags(words or [""])
        self.lengths = np.array([len(text) for text in texts])

    def collate(self, examples: np.ndarray, length: int) -> Arrays:
        padded, mask = pad([self._texts[i] for i in examples], length)
        distinct, words = np.unique(padded, return_inverse=True)
        bags = self._bags[distinct]
        rows, members = np.unique(bags.indices, return_inverse=True)
        sizes = np.diff(bags.indptr)
        owners = np.repeat(np.arange(len(distinct)), sizes)
        return {
            "rows": rows,
            "members": members,
            "owners": owners,
            "sizes": sizes,
            "words": words,
            "mask": mask,
        }


def read_fasttext(path: Path, wanted: Collection[str], buckets: int) -> tuple[Lexicon, np.ndarray]:
    """Reads the rows of the `wanted` and the commonest words from a `.bin` or `.vec`, or its `.gz`.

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
    return lexicon, spread(lexicon, np.stack(list(vectors.values())))
