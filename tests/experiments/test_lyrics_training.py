"""How the lyrics models that ship are trained: their labels, adapters, heads and calibration."""

import numpy as np
import pytest
from sklearn import linear_model, metrics

from jaxmer.features.encoders import TextEncoder
from jaxmer.inference import lyrics_model
from jaxmer.models import lyrics_heads
from jaxmer.shipping import (
    lyrics_adapters,
    lyrics_examples,
    lyrics_labels,
    lyrics_sentences,
    lyrics_training,
)
from jaxmer.shipping.lyrics_examples import TARGETS


def test_a_label_belongs_to_the_words_however_they_are_written():
    key = lyrics_labels.key("The kettle's cold,\nyour chair is bare")
    assert key == lyrics_labels.key("the kettle’s cold your CHAIR is bare!\r\n")
    assert key != lyrics_labels.key("The kettle's warm, your chair is bare")
    chances = np.array([list(label.values()) for label in lyrics_labels.read().values()])
    assert (chances.min(), chances.max(), chances.shape[1]) == (0, 1, 8)


@pytest.mark.slow
def test_model_labels_find_their_lyrics_and_stay_out_of_the_tests(corpus):
    for name in (*lyrics_examples.SONGS, *lyrics_examples.SHEETS, "greer", "mirex_like"):
        corpus(name)
    examples = lyrics_examples.research_examples()
    labelled = [e for e in examples if e.corpus not in ("edmonds", "greer") and e.target[0] >= 0]
    assert len(labelled) > 0.95 * len(lyrics_labels.read())
    assert {(example.part, example.fold) for example in labelled} == {
        ("train", None),
        ("validation", None),
    }
    parts = {part: {e.group for e in examples if e.part == part} for part in ("validation", "test")}
    learned = {e.group for e in examples if e.part in ("train", "adapters")}
    assert not learned & (parts["validation"] | parts["test"])
    # The labels were given blind, so agreeing with the corpus shows that each is on its own song.
    songs = np.stack([example.target for example in labelled if example.corpus == "moody4q"])
    pleasant = songs[:, TARGETS.index("happy")] + songs[:, TARGETS.index("relaxed")]
    assert metrics.roc_auc_score(pleasant, songs[:, TARGETS.index("positive")]) > 0.8


@pytest.mark.slow
def test_adapters_learn_what_the_frozen_encoder_does_not_show(tiny_bert, caplog):
    """A text is joyful if it has just one of two letters, which no linear head can tell."""
    rng = np.random.default_rng(0)
    pairs = rng.integers(2, size=(600, 2))
    texts = [" ".join(["ab"[a], "cd"[b], *rng.choice(list("uvwxyz"), 2)]) for a, b in pairs]
    joyful = pairs.sum(1) == 1
    examples = [
        lyrics_examples.Example(
            "toy",
            "train" if number < 400 else "validation",
            lyrics_model.Text((text,), english=True),
            np.where(np.array(TARGETS) == "joy", joyful[number], np.nan).astype(np.float32),
        )
        for number, text in enumerate(texts)
    ]
    frozen = TextEncoder(str(tiny_bert), (2,))
    recipe = lyrics_adapters.Recipe({"toy": 1}, 40_000, layers=2, rank=4, learning_rate=0.03)
    tuned = lyrics_adapters.tune("toy", frozen, examples, recipe)

    def accuracy(encoder):
        features = encoder.encode(texts)
        probe = linear_model.LogisticRegression().fit(features[:400], joyful[:400])
        return probe.score(features[400:], joyful[400:])

    assert accuracy(frozen) < 0.8 < 0.97 < accuracy(tuned)
    caplog.clear()
    assert accuracy(lyrics_adapters.tune("toy", frozen, examples, recipe)) == accuracy(tuned)
    assert not caplog.messages


def test_no_held_out_line_is_a_training_sentence():
    sentences = [*lyrics_sentences.generate(14_000), *lyrics_sentences.written()]
    learned = {each.text.lower() for each in sentences if each.part == "train"}
    assert not [s.text for s in sentences if s.part != "train" and s.text.lower() in learned]


@pytest.mark.slow
def test_heads_learn_a_linear_rule_and_calibration_finds_a_known_shift():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((2_000, 6), np.float32) * np.float32([1, 2, 3, 4, 5, 6]) + 7
    truth = (features - 7) @ (0.15 * rng.standard_normal((6, 10), np.float32))
    text = lyrics_model.Text(("a line",), english=True)
    examples = [
        lyrics_examples.Example("songbook", "train", text, target)
        for target in lyrics_training.as_targets(truth)
    ]
    free = lyrics_training.Penalties(0, 0, 0)
    whitening = lyrics_training.Whitening.fit(features, [4, 2])
    head = lyrics_training.fit_head(examples, whitening(features), whitening, {"songbook": 1}, free)
    found = lyrics_heads.logits(whitening.unfold(head), features, np.zeros(len(features)))
    np.testing.assert_allclose(
        lyrics_training.as_targets(found), [e.target for e in examples], atol=0.1
    )
    scale, shift = lyrics_training.calibrate(truth / 1.5 - 0.2, examples)
    np.testing.assert_allclose([scale[:5], shift[:5]], [[1.5] * 5, [0.3] * 5], atol=0.06)
