import collections

import numpy as np
import pytest
from sklearn import model_selection

from jaxmer.datasets import splits
from jaxmer.errors import JaxmerError

GROUPS = np.repeat(list("abcdefgh"), [1, 2, 3, 4, 5, 6, 7, 8])


def test_each_part_gets_its_share_of_the_groups():
    parts = splits.split_groups(GROUPS, {"test": 0.25, "validation": 0.125}, seed=0)
    counts = collections.Counter(part for _, part in set(zip(GROUPS, parts, strict=True)))
    assert counts == {"test": 2, "validation": 1, "train": 5}
    with pytest.raises(JaxmerError, match="too few"):
        splits.split_groups(GROUPS[:3], {"test": 0.25, "validation": 0.125}, seed=0)


def test_inner_splits_validate_each_row_once_and_keep_groups_whole():
    rows, labels = np.arange(3, len(GROUPS)), np.arange(len(GROUPS)) % 2
    found = splits.inner_splits(rows, labels, GROUPS, seed=0)
    assert sorted(row for _, validation in found for row in validation) == rows.tolist()
    for train, validation in found:
        assert sorted([*train, *validation]) == rows.tolist()
        assert not set(GROUPS[train]) & set(GROUPS[validation])
    assert splits.inner_splits(np.flatnonzero(GROUPS == "h"), labels, GROUPS, seed=0) == []


@pytest.mark.parametrize("seed", range(6))
def test_grouped_folds_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    labels, groups = rng.integers(1 + 2 * seed, size=300), rng.integers(40 + 30 * seed, size=300)
    found = splits.grouped_folds(labels, groups, 10, seed)
    splitter = model_selection.StratifiedGroupKFold(10, shuffle=True, random_state=seed)
    for fold, (_, test) in enumerate(splitter.split(labels, labels, groups)):
        assert np.flatnonzero(found == str(fold)).tolist() == test.tolist()
