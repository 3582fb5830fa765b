"""fastText's subword vectors (Bojanowski et al. 2017): its n-grams, its hash, and their rows."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np
import scipy.sparse

from jaxmer.features.batches import Arrays, VectorInputs, pad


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
