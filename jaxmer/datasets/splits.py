"""Folds of labelled examples. A set of folds is the name of each example's test fold."""

import collections
import hashlib
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from sklearn import model_selection

from jaxmer.errors import JaxmerError

PARTS = ("train", "validation", "test")
FITTED = PARTS[:2]
"""The parts that a fit may use if it validates by folds of its own."""

_INNER_FOLDS, _CYCLIC_FOLDS = 3, 5


def shuffled_folds(size: int, folds: int, seed: int) -> np.ndarray:
    """The paper's folds: neither stratified nor grouped."""
    splitter = model_selection.KFold(folds, shuffle=True, random_state=seed)
    found = np.zeros(size, int)
    for fold, (_, test) in enumerate(splitter.split(found)):
        found[test] = fold
    return found.astype(str)


def grouped_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Folds that keep each group whole, and each class about even. Needs `folds` groups.

    They are those of scikit-learn's `StratifiedGroupKFold`, several times sooner, and the same
    whichever version is installed. The most lopsided group goes first, each to the fold that leaves
    the classes most evenly spread, or in a tie to the smaller.
    """
    classes, members = (np.unique(each, return_inverse=True)[1] for each in (labels, groups))
    counts = np.zeros((members.max() + 1, classes.max() + 1))
    np.add.at(counts, (members, classes), 1)
    shuffled = np.random.RandomState(seed).permutation(len(counts))  # Its stream never changes.
    totals, placed = counts.sum(0), np.zeros(len(counts), int)
    filled, each_fold = np.zeros((folds, len(totals))), np.eye(folds)[:, :, None]
    for group in shuffled[np.argsort(-counts[shuffled].std(1), kind="stable")]:
        spreads = ((filled + each_fold * counts[group]) / totals).std(1).mean(1).tolist()
        sizes, best = filled.sum(1).tolist(), 0
        for fold, spread in enumerate(spreads):
            is_close = abs(spread - spreads[best]) <= 1e-8 + 1e-5 * spreads[best]
            if spread < spreads[best] or (is_close and sizes[fold] < sizes[best]):
                best = fold
        placed[group] = best
        filled[best] += counts[group]
    return placed[members].astype(str)


def cyclic_folds(groups: np.ndarray) -> np.ndarray:
    """Deals the groups, in sorted order, to numbered folds. It needs no labels and no seed."""
    return np.unique(groups, return_inverse=True)[1] % _CYCLIC_FOLDS


def leave_each_out(folds: np.ndarray, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each fold of `rows`, the rows outside it and those inside. One fold gives no split."""
    names = dict.fromkeys(folds.tolist())
    return [(rows[folds != name], rows[folds == name]) for name in names if len(names) > 1]


def inner_splits(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Up to three grouped splits of some training rows, in the order of their folds, to tune on."""
    count = min(_INNER_FOLDS, len(set(groups[rows])), int(np.bincount(labels[rows]).max()))
    if count < 2:
        return []
    folds = grouped_folds(labels[rows], groups[rows], count, seed)
    found = leave_each_out(folds, rows)
    return sorted(found, key=lambda split: folds[rows == split[1][0]][0])


def grouped_split(
    labels: np.ndarray, groups: np.ndarray, shares: Mapping[str, float], seed: int
) -> np.ndarray:
    """Gives each named part about its share of the examples, in whole groups; "train" the rest."""
    count, folds = _most_folds(labels, groups, 20, len(shares) + 1, seed)
    names = [part for part, share in shares.items() for _ in range(max(1, round(share * count)))]
    return np.array(names + ["train"] * count)[folds]


def split_groups(groups: np.ndarray, shares: Mapping[str, float], seed: int) -> np.ndarray:
    """As `grouped_split`, for examples with no label: each part gets its share of the groups."""
    free = np.random.default_rng(seed).permutation(np.unique(groups))
    counts = [max(1, round(share * len(free))) for share in shares.values()]
    if sum(counts) >= len(free):
        raise JaxmerError(f"too few singers to split: {len(free)}, and each part needs its own")
    parts = dict(zip(free, np.repeat(list(shares), counts).tolist(), strict=False))
    return np.array([parts.get(group, "train") for group in groups])


def hold_out(groups: Sequence[str], sizes: np.ndarray, share: float) -> np.ndarray:
    """A mask of about `share` of the total size, in whole groups that are chosen by their hash."""
    distinct, members = np.unique(groups, return_inverse=True)
    shares = np.bincount(members, sizes) / sizes.sum()
    order = np.argsort([hashlib.sha256(name.encode()).hexdigest() for name in distinct])
    order = order[shares[order] <= max(share, shares.min())]
    return np.isin(members, order[: np.searchsorted(np.cumsum(shares[order]), share) + 1])


def rotating_splits(labels: np.ndarray, groups: np.ndarray, seed: int) -> list[list[str]]:
    """Five splits of about 70, 10 and 20 per cent, in whole groups. Each tests another fifth."""
    count, folds = _most_folds(labels, groups, 10, len(PARTS), seed)
    rotations = []
    for test in np.array_split(np.arange(count), min(5, count)):
        validation = np.where(folds == (test[-1] + 1) % count, "validation", "train")
        rotations.append(np.where(np.isin(folds, test), "test", validation).tolist())
    return rotations


def _most_folds(
    labels: np.ndarray, groups: np.ndarray, most: int, least: int, seed: int
) -> tuple[int, np.ndarray]:
    """As many folds as the groups fill, up to `most`: their count, and each example's number."""
    count = min(most, len(set(groups)), max(collections.Counter(labels.tolist()).values()))
    if count >= least:
        found = grouped_folds(labels, groups, count, seed).astype(int)
        filled, folds = np.unique(found, return_inverse=True)
        if len(filled) >= least:
            return len(filled), folds
    raise JaxmerError(
        f"too few songs or artists to split: {len(set(groups))}, and each part needs its own. "
        "The copies of a song count as one"
    )


def shortfall(labels: Sequence[str], groups: Sequence[str], folds: int, unit: str) -> str | None:
    """Says why these examples cannot fill `folds` grouped folds, if they cannot."""
    for label, count in sorted(collections.Counter(labels).items(), key=lambda item: item[1]):
        if count < folds:
            return f"the class {label!r} has {count} examples, too few for {folds} folds"
        if len({group for other, group in zip(labels, groups, strict=True) if other == label}) < 2:
            return f"the class {label!r} occurs in one {unit} only, too few to learn and test it"
    if len(set(groups)) < folds:
        return f"the examples come from {len(set(groups))} {unit}s, too few for {folds} folds"
    return None


def straddling(groups: Sequence[str], parts: Sequence[str]) -> int:
    """How many groups have examples in more than one part."""
    spread = collections.Counter(
        group for group, part in set(zip(groups, parts, strict=True)) if group and part
    )
    return sum(count > 1 for count in spread.values())


def without_copies(parts: Sequence[str], copies: Sequence[Hashable]) -> list[str]:
    """A given split, in which copies that lie in several parts stay only in the one tested last."""
    last: dict[Hashable, str] = {}
    for part, copy in zip(parts, copies, strict=True):
        last[copy] = max(part, last.get(copy, part), key=PARTS.index)
    return [part if part == last[copy] else "" for part, copy in zip(parts, copies, strict=True)]
