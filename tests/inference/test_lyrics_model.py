"""The lyrics model that ships: how it reads text, what it says, and its pure function."""

import dataclasses
import shutil
import textwrap

import jax
import numpy as np
import pandas
import pytest

from jaxmer.datasets import tokens
from jaxmer.errors import JaxmerError
from jaxmer.features.encoders import BUILT_IN, TextEncoder
from jaxmer.inference import exports, lyrics_model
from jaxmer.models import bert, lyrics_heads
from jaxmer.music.emotions import EMOTIONS, QUADRANTS
from jaxmer.music.songs import Segment, Song

VERSE = """The kettle's cold, your chair is bare, the post lies on the mat
I wore my grief to church and back, and no one spoke of that
The garden's gone to dock and thorn, the gate has lost its pin
I miss you worst at five o'clock, when you would have come in"""
CHORUS = "Oh the long and lonely evenings, how they break my heart in two"
SONG = f"{VERSE}\n{CHORUS}\nI cry until the morning comes and never sleep at all\n{CHORUS}"
SPANISH = "Estoy muy triste porque te fuiste y lloro todas las noches"
FEELINGS = {
    "sadness": "I am so lonely that I weep all night",
    "joy": "What a happy, lovely day we are having",
    "fear": "I'm terrified of the thing in the cellar",
    "anger": "I am furious with you, you liar",
    "disgust": "That rotten smell is disgusting",
}


def piece(text):
    return Song("song", tuple(map(Segment, text.split("\n"))))


@pytest.fixture(scope="module")
def small():
    return lyrics_model.load("small")


@pytest.fixture(scope="module")
def toy(tiny_bert):
    """Two random encoders with adapters, and heads for English and for other languages."""
    rng = np.random.default_rng(0)
    shapes = {
        "english": {"kernel": (2, 48, 10), "bias": (2, 10)},
        "multilingual": {"kernel": (2, 32, 10), "bias": (2, 10)},
        "embedding": {"scale": (12,), "kernel": (32, 3), "centre": (2, 15)},
    }
    weights = {
        part: {name: 0.3 * rng.standard_normal(shape, np.float32) for name, shape in arrays.items()}
        for part, arrays in shapes.items()
    }
    first, second = (
        {"layer_1": {"up": {"a": rng.normal(0, 0.3, (16, 2)), "b": rng.normal(0, 0.3, (2, 24))}}}
        for _ in range(2)
    )
    sources = [
        TextEncoder(str(tiny_bert), layers, adapters, lyrics_model.MAX_TOKENS)
        for layers, adapters in (((1, 2), first), ((2,), second))
    ]
    return lyrics_model.LyricsModel(sources, weights, research_only=False)


def test_passages_drop_repeats_and_tags_and_keep_case():
    assert tokens.passages(f"[Verse 1:\nAnn] {CHORUS}\nStay\n{CHORUS.upper()}!") == [
        f"{CHORUS} Stay"
    ]
    assert tokens.passages("no no no") == ["no no no"]
    assert tokens.passages(" ♪ ... 12 [Chorus] ") == []
    numbered = [f"w{number}" for number in range(100)]
    parts = tokens.passages(" ".join(numbered))
    assert list(map(tokens.length, parts)) == [33, 33, 34]
    assert " ".join(parts).split() == numbered


def test_passages_do_not_depend_on_wrapping():
    chinese = "我每天晚上都在哭泣，因为你已经离开了我，再也不会回来"
    for width in range(8, 200, 7):
        wrapped = textwrap.fill(SONG, width, break_long_words=False).replace("\n", " \r\n")
        assert tokens.passages(wrapped) == tokens.passages(SONG)
        assert tokens.passages(textwrap.fill(chinese, width)) == [chinese.replace("，", ",")]


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("Hypnotized", True),
        ("ooh la la, lovin' you", True),
        ("Que pena, no me amas", False),
        ("Du bist mein Herz", False),
        ("Je ne regrette rien", False),
        ("我每天晚上都在哭泣 oh my baby", False),
    ],
)
def test_language(text, english):
    assert tokens.in_english(text) == tokens.may_be_english(text) == english


def test_valence_and_arousal_are_the_quadrants_means():
    assert lyrics_heads.SIGNS.tolist() == [list(signs) for signs in QUADRANTS.values()]
    logits = np.concatenate([np.zeros(6), np.log([0.1, 0.2, 0.3, 0.4])])
    found = lyrics_heads.interpret(logits)
    np.testing.assert_allclose([found.valence, found.arousal], [0, -0.4], atol=1e-6)
    np.testing.assert_allclose(found.emotions, 0.2)
    logits[EMOTIONS.index("joy")] = 3
    assert lyrics_heads.interpret(logits).valence > 0.1


@pytest.mark.parametrize("size", ["small", "open", pytest.param("large", marks=pytest.mark.slow)])
def test_plain_feelings_negation_and_neutral(size, hub_model):
    model = lyrics_model.load(size)
    for encoder in model.encoders if size == "large" else ():
        hub_model(encoder.name)
    others = ["I am not happy", "I'm not afraid any more", "The cup is on the shelf"]
    found = model.predict([*FEELINGS.values(), *others])
    assert [EMOTIONS[at] for at in found.emotions[:5].argmax(1)] == list(FEELINGS)
    assert np.sign(found.valence[:7]).tolist() == [-1, 1, -1, -1, -1, -1, 1]
    assert found.arousal[3] > 0 > found.arousal[0]
    assert found.neutral[:6].max() < 0.5 < found.neutral[7]
    np.testing.assert_allclose(found.emotions.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(found.embedding, axis=1), 1, atol=1e-5)
    assert found.embedding[0] @ found.embedding[5] > found.embedding[0] @ found.embedding[1]
    assert model.research_only == (size != "open")
    if size == "large":
        foreign = model.predict([SPANISH, "Je suis si heureux avec toi", "怖くて震えている"])
        assert [EMOTIONS[at] for at in foreign.emotions.argmax(1)] == ["sadness", "joy", "fear"]


def test_a_song_is_scored_from_its_words_and_a_line_from_its_own(small):
    paragraph = " ".join(SONG.split())
    lined, joined, foreign, mixed, empty = small.score(
        [piece(text) for text in (SONG, paragraph, SPANISH, f"{VERSE}\n{SPANISH}\n", "\n...")]
    )
    np.testing.assert_array_equal(lined.emotions[0], joined.emotions[0])
    assert EMOTIONS[lined.emotions[0].argmax()] == "sadness"
    np.testing.assert_allclose(lined.emotions[5], small.predict(CHORUS).emotions[0], atol=1e-4)
    assert not foreign.answered
    assert "--model=large" in foreign.reason
    assert np.isnan(mixed.neutral).tolist() == [False] * 5 + [True] * 2
    assert (empty.answered, empty.reason) == (False, "")
    assert small.languages == ["en"]


def test_predict_takes_texts_in_any_container(toy):
    texts = ["you and the sea", "", SPANISH]
    expected = toy.predict(texts).valence
    assert np.isnan(expected).tolist() == [False, True, False]
    for given in (np.array(texts), pandas.Series(texts, index=[7, 3, 5]), iter(texts)):
        np.testing.assert_array_equal(toy.predict(given).valence, expected)
    assert toy.predict(texts[0]).emotions.shape == (1, 5)
    assert toy.predict([]).embedding.shape == (0, 15)
    table = pandas.DataFrame({"text": texts})
    for wrong in (None, 3, b"you", ["you", None], [["you"]], {"you": 1}, table, np.array([texts])):
        with pytest.raises(JaxmerError, match="string"):
            toy.predict(wrong)
    with pytest.raises(JaxmerError, match="text 1: it has no words"):
        toy.encode(texts)


def test_apply_is_predict_as_a_pure_function(toy):
    texts = ["you and the sea", SONG, SPANISH]
    inputs, expected = toy.encode(texts), toy.predict(texts)
    found = jax.jit(jax.vmap(toy.apply, (None, 0)))(toy.variables, inputs)
    for name, ours in found._asdict().items():
        np.testing.assert_allclose(ours, getattr(expected, name), atol=1e-4)
    np.testing.assert_allclose([row["sad"] for row in expected], found.quadrants[:, 2], atol=1e-4)
    np.testing.assert_allclose([row["joy"] for row in expected], found.emotions[:, 1], atol=1e-4)


@pytest.mark.slow
def test_apply_has_gradients_down_to_the_word_pieces(small):
    inputs = small.encode([CHORUS, SONG])
    valence = jax.jit(jax.value_and_grad(lambda v: small.apply(v, inputs).valence.sum()))
    value, gradient = valence(small.variables)
    np.testing.assert_allclose(value, small.predict([CHORUS, SONG]).valence.sum(), atol=1e-4)
    moved = np.flatnonzero(np.abs(gradient["encoders"][0]["table"]).sum(1))
    assert set(moved) == set(inputs.pieces[0][inputs.masks[0]])
    step = 0.01 / sum(float((leaf**2).sum()) for leaf in jax.tree.leaves(gradient))
    stepped = jax.tree.map(lambda x, slope: x + step * slope, small.variables, gradient)
    np.testing.assert_allclose(valence(stepped)[0] - value, 0.01, rtol=0.2)


@pytest.mark.slow
def test_adapters_in_training_equal_those_merged_for_use(small):
    (encoder,) = small.encoders
    weights = TextEncoder(BUILT_IN).weights
    (window,) = encoder.tokenize([CHORUS])
    batch = {"pieces": window[None], "mask": np.ones((1, len(window)), bool)}
    plain, adapted = (
        bert.hidden_states(encoder.options, weights, batch, adapters)[-1][0].mean(0)
        for adapters in ({}, encoder.adapters)
    )
    merged = encoder.encode([CHORUS])[0, -len(plain) :]
    np.testing.assert_allclose(adapted, merged, atol=1e-3)
    assert np.abs(plain - merged).max() > 0.1


def test_a_saved_model_gives_the_same_scores(toy, tmp_path):
    lyrics_model.save(toy, tmp_path, "A card")
    loaded = lyrics_model.load(tmp_path)
    assert loaded.languages is None
    np.testing.assert_allclose(
        loaded.predict(SONG).embedding, toy.predict(SONG).embedding, atol=0.01
    )
    for ours, theirs in zip(loaded.encoders, toy.encoders, strict=True):
        features = theirs.encode([CHORUS])
        np.testing.assert_allclose(ours.encode([CHORUS]), features, atol=0.01)
        assert (
            np.abs(dataclasses.replace(theirs, adapters={}).encode([CHORUS]) - features).max()
            > 0.05
        )


def test_the_models_that_ship_take_at_most_40_mb():
    assert sum(file.stat().st_size for file in exports.SHIPPED.rglob("*.*")) <= 40e6


def test_a_copy_finds_its_trunk_and_refuses_another(tmp_path):
    folder = shutil.copytree(exports.SHIPPED / "small", tmp_path / "small")
    assert lyrics_model.load(folder).encoders[0].folder == TextEncoder(BUILT_IN).folder
    record = folder / "model.json"
    record.write_text(record.read_text().replace('"trunk": "', '"trunk": "0'))
    with pytest.raises(JaxmerError, match=r"encoder .* is missing"):
        lyrics_model.load(folder)
    with pytest.raises(JaxmerError, match="small, large, open"):
        lyrics_model.load("medium")


@pytest.mark.parametrize("size", lyrics_model.SIZES)
def test_a_size_names_the_folder_that_ships(size):
    assert exports.find(size, lyrics_model.SIZES) == exports.SHIPPED / size
