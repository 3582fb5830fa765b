"""Sampling by source."""

import collections

import numpy as np
import pytest

from jaxmer.datasets import sampling
from jaxmer.errors import JaxmerError

SOURCES = np.array(["a"] * 90 + ["b"] * 6 + ["c"] * 4 + ["d"] * 20)


def test_each_pool_gets_its_share_whatever_its_size():
    shares = sampling.parse(" a=1, b + c = 3", "train.shares", "abcd")
    counts = collections.Counter(SOURCES[sampling.draw(SOURCES, shares, 3_600, seed=0)].tolist())
    assert counts == {"a": 900, "b": 1_620, "c": 1_080}
    assert sorted(sampling.draw(SOURCES, {}, 120, seed=0)) == list(range(120))


@pytest.mark.parametrize("text", ["a", "a=x", "a=-1", "a=nan", "e=1", "a+e=1"])
def test_a_bad_share_is_refused(text):
    with pytest.raises(JaxmerError, match=r"train.shares takes NAME=NUMBER.*a, b, c, d"):
        sampling.parse(text, "train.shares", "abcd")


def test_shares_must_leave_something_to_draw():
    with pytest.raises(JaxmerError, match="no training example"):
        sampling.draw(SOURCES, {("a",): 0}, 10, seed=0)
