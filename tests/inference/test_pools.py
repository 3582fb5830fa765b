"""One answer from several inputs, and the one loader of exports."""

import json
import shutil

import numpy as np
import pytest
import scipy.special

import jaxmer
from jaxmer.inference import exports, members, moods, pools, predictor
from jaxmer.inference.moods import Mood
from jaxmer.metrics.predictions import Target
from jaxmer.music.emotions import SIGNS
from tests import STORED

NAN = np.nan
RULE = pools.SignPool({"lyrics": (3.0, 1.0), "audio": (1.0, 4.0), "chords": (2.0, 0.0)})
SHEET = jaxmer.Song(sheet="[Am]I miss you and I [Dm]cry\n[C]I am so happy, I [G]love this day")


def test_each_row_pools_the_inputs_that_it_has(monkeypatch):
    own = np.array([[0.1, 0.2, 0.6, 0.1]] * 4)
    each = {
        "lyrics": Mood(
            quadrants=own, valence_arousal=np.array([[-0.6, -0.2]] * 2 + [[NAN] * 2] * 2)
        ),
        "audio": Mood(quadrants=own, valence_arousal=np.array([[0.2, 0.5]] + [[NAN] * 2] * 3)),
        "chords": Mood(valence_arousal=np.array([[NAN, NAN], [NAN, NAN], [0.4, NAN], [NAN, NAN]])),
    }
    folder = exports.SHIPPED / "pooling/small"
    pool = pools.Pool(folder, exports.read(folder) | {"pooling": {"weights": RULE.weights}})
    for name, member in pool.members.items():
        monkeypatch.setattr(member, "score", lambda songs, name=name: [each[name]])
    (found,) = pool.score([None])
    np.testing.assert_allclose(
        found.valence_arousal, [[-0.4, 0.36], [-0.6, -0.2], [0.4, NAN], [NAN, NAN]]
    )
    glad, lively = scipy.special.expit(4 * np.arctanh([[-0.4, -0.6], [0.36, -0.2]]))
    scored = [glad * lively, (1 - glad) * lively, (1 - glad) * (1 - lively), glad * (1 - lively)]
    np.testing.assert_allclose(found.quadrants, [*np.transpose(scored), [NAN] * 4, [NAN] * 4])


def test_the_likeliest_quadrant_has_the_signs_of_the_pooled_values():
    rng = np.random.default_rng(0)
    values = {name: rng.uniform(-1, 1, (500, 2)) for name in RULE.weights}
    pooled = RULE.pool(values)
    assert (np.array(SIGNS)[moods.quadrants(pooled).argmax(1)] == np.sign(pooled)).all()
    assert np.abs(pooled).max() <= 1


@pytest.mark.parametrize(("neutral", "mood"), [(0.45, "joy"), (0.55, "neutral"), (NAN, "joy")])
def test_neutral_is_the_emotion_when_it_is_likelier_than_not(neutral, mood):
    found = Mood(np.array([[0.6, 0.4]]), np.array([neutral]))
    assert predictor.rows(found, {}, ["joy", "fear"], 1)[0]["emotion"] == mood


def test_the_fit_finds_the_weights_that_made_the_signs():
    """Sound and chords never meet, and the signs of the songs with chords are twice as sure."""
    rng = np.random.default_rng(0)
    words, sound, chords = rng.uniform(-1, 1, (3, 16_000, 2))
    sound[8_000:], chords[:8_000], chords[:, 1] = NAN, NAN, NAN
    log_odds = np.where(np.isnan(sound), 6 * words + 4 * np.nan_to_num(chords), 3 * words + sound)
    signs = 1.0 * (log_odds + rng.logistic(size=words.shape) > 0)
    signs[:100], words[100:200] = NAN, NAN
    found = pools.SignPool.fit({"lyrics": words, "audio": sound, "chords": chords}, signs)
    np.testing.assert_allclose(list(found.weights.values()), [[3, 3], [1, 1], [2, 0]], atol=0.15)


@pytest.mark.parametrize(
    ("model", "name", "spaces"),
    [
        ("small", "small (8159623f)", {"lyrics": "small (3bc5c8c3)", "audio": "audio (29b479c7)"}),
        ("large", "large (3f16503c)", {"lyrics": "large (855d1591)", "audio": "audio (29b479c7)"}),
        ("open", "open (7fff6b5e)", {"lyrics": "open (7fff6b5e)"}),
        (STORED / "2/fusion-export", "fusion-export (b1fe2175)", None),
        (STORED / "3/fusion-export", "fusion-export (a756b9fd)", None),
        (STORED / "3/joint-export", "joint-export (3c6b5364)", None),
    ],
)
def test_models_keep_the_names_that_catalogues_record(model, name, spaces):
    loaded = pools.load(model)
    assert loaded.name == name
    assert spaces is None or loaded.spaces == spaces


def test_the_folder_of_rebuild_is_a_model_and_its_name_follows_its_weights(tmp_path):
    folder = shutil.copytree(exports.SHIPPED, tmp_path / "rebuilt")
    (shipped,) = jaxmer.predict(SHEET)
    assert jaxmer.predict(SHEET, model=folder) == [shipped]
    assert pools.load(folder / "pooling/large").name == pools.load("large").name

    shutil.rmtree(folder / "chords")
    weights, target = (
        np.outer([0, 0, 0, 0, 0, 1], [0, 3]),
        Target("classes", ["negative", "positive"]),
    )
    members.save_chords(folder / "chords", target, weights, {}, "", valence=True)
    (changed,) = jaxmer.predict(SHEET, model=folder)
    assert changed["song"]["by"]["chords"]["valence"] == pytest.approx(np.tanh(3 / 4), abs=1e-6)
    assert changed["song"]["by"]["lyrics"] == shipped["song"]["by"]["lyrics"]
    assert changed["model"] != shipped["model"]


def test_a_saved_pool_is_the_product_of_its_members(tmp_path):
    for name in ("a", "b"):
        shutil.copytree(STORED / "3/lyrics-export", tmp_path / name)
    rule = pools.LogOpinionPool({"a": [1], "b": [1], "a+b": [1, 2]})
    pools.save(tmp_path, {"a": "a", "b": "b"}, rule, {}, "")
    (alone,), (pooled,) = (jaxmer.predict(SHEET, model=at) for at in (tmp_path / "a", tmp_path))
    cubed = np.array(list(alone["song"]["emotions"].values())) ** 3
    assert list(pooled["song"]["emotions"].values()) == pytest.approx(cubed / cubed.sum(), abs=1e-5)
    (one,), (two,) = (jaxmer.embed(SHEET, model=at) for at in (tmp_path / "a", tmp_path))
    np.testing.assert_allclose(two["embedding"], np.tile(one["embedding"], 2) / 2**0.5, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        {"members": {"lyrics": "."}},
        {"members": {}},
        {"members": 3},
        {"rule": "x"},
        {"pooling": {"weights": {}}},
    ],
)
def test_a_damaged_pool_is_refused(tmp_path, change):
    shutil.copytree(STORED / "3/lyrics-export", tmp_path / "lyrics")
    pools.save(tmp_path, {"lyrics": "lyrics"}, pools.LogOpinionPool({"lyrics": [1]}), {}, "")
    file = tmp_path / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(jaxmer.JaxmerError, match="damaged"):
        pools.load(tmp_path)
