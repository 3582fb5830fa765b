"""Batches of sequences in a few fixed shapes, so that a model is compiled only a few times."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

Arrays = dict[str, Any]
"""NumPy arrays, or `LazyRows`."""

WHOLE = ("rows", "members", "owners", "sizes", "characters")
"""The arrays that belong to a whole batch. The first axis of any other is its examples."""

NOWHERE = 2**30
"""Pads `rows` and `owners`. It lies past any table, so gathers and scatters pass it over."""


@dataclasses.dataclass(frozen=True)
class LazyRows:
    """An array whose rows are made when a slice of them is asked for."""

    shape: tuple[int, ...]
    row: Callable[[int], np.ndarray]

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        return np.stack([self.row(number) for number in range(self.shape[0])[index[0]]])


class Feed(Protocol):
    """Training batches as a pure function of seed and step, so that resuming needs no more."""

    @property
    def batch_size(self) -> int: ...

    def draw(self, seed: int, step: int) -> Arrays: ...


class Sweep(Protocol):
    """Batches with each example once. `examples` numbers them, and `real` masks the filling."""

    @property
    def batch_size(self) -> int: ...

    def __iter__(self) -> Iterator[Arrays]: ...


class Inputs(Protocol):
    """Texts in the form that one kind of model takes."""

    @property
    def lengths(self) -> np.ndarray: ...

    def collate(self, examples: np.ndarray, length: int) -> Arrays:
        """Arrays for these examples, with sequences padded to `length`. First axes may vary."""


def pad(sequences: Sequence[np.ndarray], length: int) -> tuple[np.ndarray, np.ndarray]:
    """Sequences in one array `[examples, length, ...]`, and the mask of their tokens."""
    mask = np.arange(length) < np.array([len(sequence) for sequence in sequences])[:, None]
    flat = np.concatenate(sequences)
    padded = np.zeros((*mask.shape, *flat.shape[1:]), flat.dtype)
    padded[mask] = flat
    return padded, mask


class VectorInputs:
    """Sequences of a table's rows, as `models.text.Given` takes them. The table does not learn."""

    def __init__(self, table: np.ndarray, sequences: Sequence[np.ndarray]) -> None:
        self._table, self._sequences = table, sequences
        self.lengths = np.array([len(sequence) for sequence in sequences])

    @classmethod
    def in_order(cls, table: np.ndarray, lengths: Sequence[int]) -> "VectorInputs":
        """The sequences of these lengths that lie end to end in the table."""
        return cls(table, np.split(np.arange(len(table)), np.cumsum(lengths)[:-1]))

    def collate(self, examples: np.ndarray, length: int) -> Arrays:
        features, mask = pad([self._table[self._sequences[i]] for i in examples], length)
        return {"features": features, "mask": mask}


@dataclasses.dataclass(frozen=True)
class RowBatches:
    """Batches of some arrays' rows, in a fixed order. It is a `Feed` and a `Sweep`."""

    arrays: Arrays
    order: np.ndarray
    batch_size: int

    def draw(self, seed: int, step: int) -> Arrays:
        places = step * self.batch_size + np.arange(self.batch_size)
        rows = self.order[places % len(self.order)]
        chosen = {name: array[rows] for name, array in self.arrays.items()}
        return chosen | {"examples": rows, "real": places < len(self.order)}

    def __iter__(self) -> Iterator[Arrays]:
        return (self.draw(0, step) for step in range(-(-len(self.order) // self.batch_size)))


def choose_lengths(lengths: np.ndarray, count: int, batch_size: int) -> np.ndarray:
    """At most `count` bucket lengths, chosen to pad least, part-filled batches included.

    With a `count` of 0 they are 16, 64, 256 and so on, so that other texts get the same shapes.
    """
    if not count:
        return np.unique(4 ** np.ceil(np.log2(np.maximum(lengths, 16)) / 2).astype(int))
    sizes, counts = np.unique(np.maximum(lengths, 1), return_counts=True)
    below = np.concatenate([[0], np.cumsum(counts)])
    # cost[a, b]: one bucket that holds the sizes from a up to b.
    held = below[None, 1:] - below[:, None]
    cost = np.where(held > 0, np.ceil(held / batch_size) * sizes, np.inf)
    best, choices = cost[0], [[b] for b in range(len(sizes))]
    for _ in range(count - 1):
        totals = np.concatenate([[0], best])[:, None] + cost
        starts = totals.argmin(0)
        best = totals.min(0)
        choices = [[*(choices[a - 1] if a else []), b] for b, a in enumerate(starts)]
    return np.asarray(sizes[choices[-1]])


class Batches:
    """Deals examples into batches once, at random within each bucket of lengths.

    Batches keep their members from epoch to epoch, and only their order changes. That is what
    lets every array, the ragged ones too, be padded to one known shape for each bucket.
    """

    def __init__(
        self,
        inputs: Inputs,
        examples: np.ndarray,
        batch_size: int,
        *,
        buckets: int = 4,
        seed: int = 0,
    ) -> None:
        self._inputs, self.batch_size = inputs, batch_size
        examples = np.random.default_rng(seed).permutation(examples)
        limits = choose_lengths(inputs.lengths[examples], buckets, batch_size)
        bucket = np.searchsorted(limits, inputs.lengths[examples])
        self.members = [
            (chosen[start : start + batch_size], int(limit))
            for index, limit in enumerate(limits)
            for chosen in [examples[bucket == index]]
            for start in range(0, len(chosen), batch_size)
        ]
        self._sizes: dict[tuple[int, str], int] = {}
        for members, length in self.members:
            for name, array in self._collate(members, length).items():
                self._sizes[length, name] = max(len(array), self._sizes.get((length, name), 1))

    def _collate(self, members: np.ndarray, length: int) -> Arrays:
        """A short batch is filled with copies that have no tokens and no weight."""
        filled = np.resize(members, self.batch_size)
        real = np.arange(self.batch_size) < len(members)
        arrays = self._inputs.collate(filled, length)
        return arrays | {"mask": arrays["mask"] & real[:, None], "examples": filled, "real": real}

    def draw(self, seed: int, step: int) -> Arrays:
        epoch, place = divmod(step, len(self))
        return self[np.random.default_rng([seed, epoch]).permutation(len(self))[place]]

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Arrays]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Arrays:
        members, length = self.members[index]
        return {
            name: np.pad(
                array,
                [(0, self._sizes[length, name] - len(array))] + [(0, 0)] * (array.ndim - 1),
                constant_values=NOWHERE if name in ("rows", "owners") else 0,
            )
            for name, array in self._collate(members, length).items()
        }
