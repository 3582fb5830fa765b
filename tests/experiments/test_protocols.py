import dataclasses
import types

import numpy as np
import pytest
from ml_collections import ConfigDict

from jaxmer.datasets import splits
from jaxmer.datasets.joint_data import Clip, JointData
from jaxmer.errors import JaxmerError
from jaxmer.experiments import protocols
from jaxmer.models import linear

OPTIONS = ConfigDict({"folds": 4, "seed": 0, "select": "macro_f1"})
CLASSES = ["a", "b", "c"]


def examples(size=120, **columns):
    """Five clips a song, two songs an artist, and one label a song."""
    plain = {"song": lambda i: f"s{i // 5}", "label": lambda i: CLASSES[i // 5 % 3]}
    clips = [
        Clip(str(i), group=f"a{i // 10}", words=[], chords=[], **{n: f(i) for n, f in makers})
        for makers in [(plain | columns).items()]
        for i in range(size)
    ]
    return JointData.of(clips, types.SimpleNamespace(labels=CLASSES), vocabulary={})


def predictions(protocol, matrix, data):
    probe = linear.OneVsRest(3) if protocol.name == "paper" else linear.Logistic(3)
    return protocols.cross_validate(protocol, {"m": (probe, matrix)}, data, 0)["m"].predictions


def accuracy(protocol, matrix, data):
    found = predictions(protocol, matrix, data)
    return (found.labels == found.predicted).mean()


def test_no_song_or_artist_is_on_both_sides():
    data = examples()
    song, artist, paper = protocols.plan(data, OPTIONS)
    assert splits.straddling(data.column("song"), song.folds) == 0
    assert splits.straddling(data.column("group"), artist.folds) == 0
    names_the_song = np.eye(24)[np.arange(120) // 5]
    assert accuracy(paper, names_the_song, data) > 0.9
    assert accuracy(song, names_the_song, data) < 0.4


def test_a_probe_is_fitted_again_only_if_its_features_labels_folds_or_settings_differ(monkeypatch):
    data, fit, fitted = examples(), linear.Fold.fit, []
    monkeypatch.setattr(linear.Fold, "fit", lambda *given: fitted.append(1) or fit(*given))
    song, artist, _ = protocols.plan(data, OPTIONS)
    a, b = np.random.default_rng(7).normal(size=(2, 120, 3))
    probe = linear.Logistic(3, [1.0])

    def run(protocol, data, **models):
        fitted.clear()
        return protocols.cross_validate(protocol, models, data, 0), len(fitted) // OPTIONS.folds

    first, count = run(song, data, a=(probe, a))
    again, more = run(song, data, b=(probe, b), a=(probe, a.copy()))
    assert (count, more) == (1, 1)
    np.testing.assert_array_equal(again["a"].predictions.outputs, first["a"].predictions.outputs)
    assert again["a"].validation == first["a"].validation != again["b"].validation
    assert run(artist, data, a=(probe, a))[1] == 1
    assert run(song, dataclasses.replace(data, labels=2 - data.labels), a=(probe, a))[1] == 1
    assert run(song, data, a=(linear.Logistic(3, [0.1]), a))[1] == 1


def test_a_fold_column_is_honoured_and_a_leak_in_it_is_reported():
    given, *_ = protocols.plan(examples(fold=lambda i: f"f{i // 30}"), OPTIONS)
    assert (given.name, given.folds[::30].tolist(), given.warning) == (
        "fold",
        ["f0", "f1", "f2", "f3"],
        "",
    )
    leaky, check, *_ = protocols.plan(examples(fold=lambda i: str(i % 2)), OPTIONS)
    assert leaky.warning.startswith("24 songs lie on both sides")
    assert check.name == "song"


def test_a_split_column_tests_only_its_test_rows_and_never_learns_from_them():
    data = examples(split=lambda i: ("train", "train", "validation", "test")[i // 30])
    (protocol,) = protocols.plan(data, OPTIONS)
    matrix = np.random.default_rng(0).normal(size=(120, 5))
    found = predictions(protocol, matrix, data)
    assert found.ids.tolist() == [str(i) for i in range(90, 120)]
    relabelled = dataclasses.replace(data, labels=np.append(data.labels[:90], np.zeros(30, int)))
    again = predictions(protocol, matrix, relabelled)
    np.testing.assert_array_equal(again.outputs, found.outputs)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"label": lambda i: "c" if i < 3 else "a"},
            "the class 'c' has 3 examples, too few for 4 folds",
        ),
        ({"label": lambda i: "c" if i < 5 else "a"}, "the class 'c' occurs in one song only"),
        ({"song": lambda i: str(i % 2)}, "from 2 songs, too few for 4 folds"),
        ({"label": lambda i: "a"}, "at least two classes"),
        ({"split": lambda i: "train"}, "no row as test"),
        ({"fold": lambda i: CLASSES[i // 5 % 3]}, "leaves no 'a' example to train on"),
    ],
)
def test_labels_that_cannot_be_scored(columns, message):
    with pytest.raises(JaxmerError, match=message):
        protocols.plan(examples(**columns), OPTIONS)
