import collections
import dataclasses
import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxmer import JaxmerError
from jaxmer.models import pairs, skipgram
from jaxmer.training.skipgram import Settings, SkipGramTask, table_of

# Two clips: "a b c d" under "X Y", and "e f" under "Z".
NAMES = "XYZabcdef"
WORDS = pairs.Stream(np.arange(3, 9), np.array([0, 4, 6]))
CHORDS = pairs.Stream(np.arange(3), np.array([0, 2, 3]))
COUNTS = np.array([50, 10, 1, 81, 16, 1, 1, 1, 1])
SMALL = Settings(
    contexts=2,
    dim=8,
    negatives=5,
    batch_size=32,
    steps_per_call=10,
    schedule="exponential_decay(transition_steps=7, decay_rate=0.5, staircase=True)",
    learning_rate=0.1,
)


def listed(index, term):
    number = pairs.TERMS.index(term)
    numbers = jnp.arange(index.bounds[number], index.bounds[number + 1])
    found = [np.ravel(ids) for ids in pairs.look_up(index, numbers)]
    return " ".join(NAMES[centre] + NAMES[context] for centre, context in zip(*found, strict=True))


@pytest.mark.parametrize(
    ("word_window", "chord_window", "term", "expected"),
    [
        (2, 1, "mono_w", "ab ac ba bc bd ca cb cd db dc ef fe"),
        (2, 1, "mono_c", "XY YX"),
        (2, 1, "cross_wc", "aX aY bX bY cX cY dX dY eZ fZ"),
        (2, 0, "cross_wc", "aX bX cY dY eZ fZ"),  # k = floor(t * 2 / 4)
        (1, 1, "cross_cw", "Xa Xb Yb Yc Yd Ze Zf"),  # k = 0 for X, and 2 for Y
    ],
)
def test_the_pairs_of_each_term(word_window, chord_window, term, expected):
    index = pairs.index_pairs(WORDS, CHORDS, word_window=word_window, chord_window=chord_window)
    assert listed(index, term) == expected


@pytest.mark.parametrize(("songs", "expected"), [([0, 0], "XY YX YZ ZY"), ([0, 1], "XY YX")])
def test_chord_windows_may_cross_lines_but_not_songs(songs, expected):
    index = pairs.index_pairs(WORDS, CHORDS, word_window=2, chord_window=1, songs=np.array(songs))
    assert listed(index, "mono_c") == expected


def test_a_clip_that_lost_its_words_has_no_cross_pairs():
    words = pairs.Stream(np.array([7, 8]), np.array([0, 0, 2]))
    index = pairs.index_pairs(words, CHORDS, word_window=5, chord_window=1)
    assert [listed(index, term) for term in pairs.TERMS] == ["ef fe", "XY YX", "eZ fZ", "Ze Zf"]


@pytest.fixture(scope="module")
def index():
    return pairs.index_pairs(WORDS, CHORDS, word_window=2, chord_window=1)


@pytest.fixture(scope="module")
def noise():
    return pairs.index_noise(COUNTS, 3)


def test_pairs_are_uniform_and_negatives_follow_their_own_language(index, noise):
    batch = jax.device_get(
        pairs.draw(jax.random.key(0), index, noise, jnp.arange(4), size=6000, negatives=6000)
    )
    for block, term in enumerate(pairs.TERMS):
        drawn = collections.Counter(
            NAMES[a] + NAMES[b]
            for a, b in zip(batch.centres[block], batch.contexts[block], strict=True)
        )
        assert set(drawn) == set(listed(index, term).split())
        assert scipy.stats.chisquare(list(drawn.values())).pvalue > 0.001
        language = slice(3, 9) if term in ("mono_w", "cross_cw") else slice(0, 3)
        weights = COUNTS[language] ** 0.75
        seen = np.bincount(batch.negatives[block], minlength=9)[language]
        assert scipy.stats.chisquare(seen, 6000 * weights / weights.sum()).pvalue > 0.001


def plain_loss(table, batch):
    """The loss as it is written down, one pair at a time, with negatives at half weight."""
    total = 0.0
    for centres, contexts, negatives in zip(*batch, strict=True):
        for centre, context in zip(centres.repeat(2), contexts, strict=True):
            total -= jnp.log(jax.nn.sigmoid(table[centre] @ table[9 + context]))
            for negative in negatives[negatives != context]:
                total -= 0.5 * jnp.log(jax.nn.sigmoid(-table[centre] @ table[9 + negative]))
    return total


def test_a_centres_further_contexts_keep_the_pairs_uniform(index):
    for term, (first, last) in zip(pairs.TERMS, itertools.pairwise(index.bounds), strict=True):
        centres, contexts = jax.device_get(pairs.look_up(index, jnp.arange(first, last), 4))
        drawn = [NAMES[a] + NAMES[b] for a, row in zip(centres, contexts, strict=True) for b in row]
        assert sorted(drawn) == sorted(4 * listed(index, term).split())


def test_the_update_is_the_gradient_of_the_plain_loss(index, noise):
    batch = pairs.draw(
        jax.random.key(1), index, noise, jnp.arange(4), size=4, negatives=3, contexts=2
    )
    assert (batch.contexts[:, :, None] == batch.negatives[:, None]).any()  # Some hits to mask.
    table = jax.random.normal(jax.random.key(2), (18, 6))
    weights = jnp.linspace(0.2, 1, 18)
    loss, gradient = jax.value_and_grad(plain_loss)(table, jax.device_get(batch))
    np.testing.assert_allclose(skipgram.losses(table, batch, noise=0.5).sum(), loss, rtol=1e-5)
    np.testing.assert_allclose(
        skipgram.sgd_step(table, batch, 0.1, weights, noise=0.5),
        table - 0.1 * weights[:, None] * gradient,
        atol=1e-5,
    )


def test_only_crowded_rows_are_scaled_down():
    batch = pairs.Batch(
        jnp.array([[[0, 0, 0, 0, 1]]]), jnp.array([[[1, 1, 1, 1, 1]]]), jnp.array([[[1, 1, 1]]])
    )
    np.testing.assert_allclose(skipgram.row_weights(batch, 4, limit=2), [2 / 4, 1, 1, 2 / 8])


def trained(index, noise, *, devices=1, seed=0, calls=(10, 10), **changes):
    options = dataclasses.replace(SMALL, **changes)
    task = SkipGramTask(
        options, pairs.TERMS, {"train": index}, noise, seed=seed, devices=jax.devices()[:devices]
    )
    table, step = task.init(), 0
    for count in calls:
        table, reported = task.advance(table, step, count)
        step += count
    return np.asarray(table_of(table)), reported


def test_four_devices_match_one(index, noise):
    if jax.device_count() < 4:
        pytest.skip("needs four devices")
    one, four = (trained(index, noise, devices=count)[0] for count in (1, 4))
    assert np.abs(one[9:]).max() > 0.1
    np.testing.assert_allclose(four, one, atol=1e-5)


def test_a_seed_fixes_the_bits_however_the_steps_are_cut(index, noise):
    table, reported = trained(index, noise)
    np.testing.assert_array_equal(trained(index, noise, calls=(3, 10, 7))[0], table)
    assert not np.array_equal(trained(index, noise, seed=1)[0], table)
    assert reported["learning_rate"] == pytest.approx(0.1 * 0.5**2)


@pytest.mark.parametrize("devices", [1, 4])
def test_optaxs_own_sgd_goes_where_the_fused_step_goes(index, noise, devices):
    through_optax, _ = trained(index, noise, devices=devices, optimiser="sgd()")
    np.testing.assert_allclose(through_optax, trained(index, noise)[0], atol=1e-5)


def test_adagrad_is_numpys_on_the_gradient_of_the_losses(index, noise):
    changes = {"optimiser": "adagrad(eps=0)", "schedule": "constant", "reduction": "sum"}
    task = SkipGramTask(
        dataclasses.replace(SMALL, **changes), pairs.TERMS, {"train": index}, noise, seed=0
    )
    table, squares, batches = np.array(task.init()["table"]), 0.1, task._draw(task._step_key, 0)
    gradient_of = jax.jit(jax.grad(lambda table, batch: skipgram.losses(table, batch).sum()))
    for step in range(10):
        gradient = np.asarray(gradient_of(table, pairs.Batch(*(ids[step] for ids in batches))))
        squares += gradient**2
        table -= 0.1 * gradient / np.sqrt(squares)
    found, _ = trained(index, noise, calls=(4, 6), **changes)
    np.testing.assert_allclose(found, table, atol=1e-5)


@pytest.mark.parametrize("optimiser", ["adafactor", "polyak_sgd"])
def test_an_optimiser_that_needs_the_whole_table_is_refused(index, noise, optimiser):
    with pytest.raises(JaxmerError, match="row by row"):
        trained(index, noise, optimiser=optimiser)


def test_the_table_is_donated(index, noise):
    task = SkipGramTask(
        SMALL, pairs.TERMS, {"train": index}, noise, seed=0, devices=jax.devices()[:1]
    )
    table, _ = task.advance(task.init(), 0, 1)
    task.advance(table, 1, 1)
    assert table.is_deleted()


def test_replicas_exchange_rows_and_never_the_table(index, noise):
    batch = pairs.draw(jax.random.key(1), index, noise, jnp.arange(4), size=8, negatives=5)
    step = jax.make_jaxpr(
        lambda table: skipgram.sgd_step(table, batch, 0.1, jnp.ones(1000), "i"), axis_env=[("i", 4)]
    )
    exchanged = re.findall(
        r"f32\[([\d,]+)\]\S* = (?:all_gather|psum)", str(step(jnp.zeros((1000, 6))))
    )
    assert exchanged == ["4,8,6", "4,8,6", "4,5,6"]


def test_words_end_up_nearest_the_chords_that_they_are_sung_over():
    rng = np.random.default_rng(0)
    mood = rng.integers(2, size=300)
    chords = pairs.Stream(
        (2 * mood[:, None] + rng.integers(2, size=(300, 2))).ravel(), np.arange(0, 601, 2)
    )
    words = pairs.Stream(
        (4 + 5 * mood[:, None] + rng.integers(5, size=(300, 4))).ravel(), np.arange(0, 1201, 4)
    )
    splits = {"train": pairs.index_pairs(words, chords, word_window=5, chord_window=1)}
    noise = pairs.index_noise(np.bincount(np.concatenate([chords.ids, words.ids])), 4)
    task = SkipGramTask(
        Settings(dim=8, negatives=5), pairs.TERMS, splits, noise, seed=0, devices=jax.devices()[:1]
    )
    vectors = np.asarray(skipgram.vectors(task.advance(task.init(), 0, 250)[0]))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert ((unit[4:] @ unit[:4].T).argmax(1) // 2).tolist() == [0] * 5 + [1] * 5
