"""The cache: what it gives back, and that it mends itself."""

import numpy as np
import pytest

from jaxmer import storage
from jaxmer.features import caches


def test_a_value_comes_back_as_it_was_computed():
    value = {"rows": np.eye(3, dtype=np.float16), "lines": [[0.1, "é", None]], "n": np.int64(3)}
    for compute in (lambda: value, pytest.fail):
        found = caches.cached(["kinds", 1], compute)
        np.testing.assert_equal(found, value)
        assert found["rows"].dtype == np.float16
    assert caches.cached(["kinds", 2], list) == caches.cached(["kinds", 2], pytest.fail) == []


def test_only_missing_items_are_computed_and_an_interruption_loses_one_batch():
    batches = []

    def upper(items):
        batches.append(items)
        if "!" in items:
            raise KeyboardInterrupt
        return [item.upper() for item in items]

    with pytest.raises(KeyboardInterrupt):
        list(caches.cached_each(["upper"], "abac!", upper, batch_size=3))
    assert list(caches.cached_each(["upper"], "cbad", upper)) == list("CBAD")
    assert batches == [["a", "b"], ["c", "!"], ["c", "d"]]


def test_a_damaged_value_is_computed_again():
    caches.cached(["damaged"], lambda: "features")
    (file,) = (f for f in (storage.cache_folder() / "damaged").rglob("*") if f.is_file())
    whole = file.read_bytes()
    for damaged in (b"", whole[:-1], b"F" + whole[1:], bytes(4), bytes(len(whole))):
        file.write_bytes(damaged)
        assert caches.cached(["damaged"], lambda: "features") == "features"
        assert file.read_bytes() == whole


def test_a_folder_whose_building_was_interrupted_is_built_again(tmp_path):
    def interrupted(folder):
        storage.write_bytes(folder / "half", b"x")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        caches.ensure(tmp_path / "entry", interrupted)
    caches.ensure(tmp_path / "entry", lambda folder: storage.write_bytes(folder / "whole", b"x"))
    caches.ensure(tmp_path / "entry", interrupted)
    assert [file.name for file in (tmp_path / "entry").iterdir()] == ["whole"]
