"""Trained vectors of words and chords, and their exported form."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxmer import storage
from jaxmer.datasets import tokens
from jaxmer.errors import FileError
from jaxmer.inference import exports


@dataclasses.dataclass(frozen=True)
class Vectors:
    """One space. Words are lower case; chords are in Harte syntax and the key of C, as `A:min`."""

    tokens: list[str]
    matrix: np.ndarray

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {token: row for row, token in enumerate(self.tokens)}

    def __contains__(self, token: str) -> bool:
        return token in self._rows

    def __getitem__(self, token: str) -> np.ndarray:
        return np.asarray(self.matrix[self._rows[token]])

    def embed(self, clip: Iterable[str]) -> np.ndarray:
        """The paper's clip vector: the sum over the tokens. Unknown ones add nothing."""
        return np.asarray(
            self.matrix[[self._rows[token] for token in clip if token in self]].sum(0)
        )

    def nearest(
        self, token: str, count: int = 10, *, among: Iterable[str] | None = None
    ) -> list[tuple[str, float]]:
        """The closest tokens by cosine similarity; by default, among the words."""
        if among is None:
            among = (other for other in self.tokens if not tokens.is_chord(other))
        others = [other for other in among if other != token]
        rows, query = self.matrix[[self._rows[other] for other in others]], self[token]
        cosines = rows @ query / (np.linalg.norm(rows, axis=1) * np.linalg.norm(query))
        return [
            (others[row], float(cosines[row]))
            for row in np.argsort(-cosines, kind="stable")[:count]
        ]

    def write_text(self, path: storage.Place) -> None:
        """Writes word2vec's text format."""
        with storage.replacing(path) as file:
            print(*self.matrix.shape, file=file)
            for token, row in zip(self.tokens, self.matrix, strict=True):
                print(token, " ".join(f"{value:.9g}" for value in row.tolist()), file=file)


def save(
    folder: storage.Place, spaces: Mapping[str, Vectors], about: Mapping[str, Any], card: str
) -> None:
    """Writes safetensors, word2vec text for each space, and a model card."""
    exports.begin(folder)
    arrays = {name: space.matrix for name, space in spaces.items()}
    storage.write_bytes(folder / "vectors.safetensors", safetensors.numpy.save(arrays))
    for name, space in spaces.items():
        space.write_text(folder / f"{name}.vec")
    exports.finish(
        folder, {**about, "tokens": {name: s.tokens for name, s in spaces.items()}}, card
    )


def load(folder: str | Path, space: str = "joint") -> Vectors:
    """Reads one space of an export: `joint`, `chords` or `lyrics`."""
    folder = storage.local(folder)
    names = exports.read(folder).get("tokens", {})
    if space not in names:
        raise FileError(
            folder, f"no vectors named {space!r}", f"it has: {', '.join(names) or 'none'}"
        )
    path = Path(folder, "vectors.safetensors")
    try:
        return Vectors(names[space], safetensors.numpy.load_file(path)[space])
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise FileError(path, "missing or damaged") from error
