import functools
import http.server
import threading
import zipfile
from pathlib import Path

import gensim
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gensim.test.utils import datapath
from hypothesis import given
from hypothesis import strategies as st

from jaxmer.errors import JaxmerError
from jaxmer.features import downloads, subwords
from jaxmer.models import pairs, skipgram, text

UNSEEN = ["harbourless", "café", "naïveté", "ночь"]


@given(st.text("abé'ж日🎵", min_size=1, max_size=9), st.integers(1, 3), st.integers(3, 6))
def test_ngrams_and_hashes_are_fasttexts(word, shortest, longest):
    lexicon = subwords.Lexicon([], [], 2_000_000, shortest, longest)
    assert lexicon.hashes(word) == gensim.models.fasttext.ft_ngram_hashes(
        word, shortest, longest, 2_000_000
    )


@pytest.mark.parametrize(
    "name",
    [
        "lee_fasttext.bin",
        "lee_fasttext_new.bin",
        "non_ascii_fasttext.bin",
        "crime-and-punishment.bin",
    ],
)
def test_a_bin_gives_gensims_vectors_for_seen_and_unseen_words(name, monkeypatch):
    theirs = gensim.models.fasttext.load_facebook_vectors(datapath(name))
    words = [word for word in theirs.index_to_key[::7] if word != "</s>"] + UNSEEN
    monkeypatch.setattr(subwords, "COMMON_WORDS", 5)
    lexicon, table = subwords.read_fasttext(Path(datapath(name)), set(words), 0)
    assert len(lexicon.words) < len(theirs) / 5
    np.testing.assert_allclose(lexicon.vectors(words, table), theirs[words], atol=1e-5)


def test_a_vec_keeps_its_vectors_and_places_an_unseen_word_by_its_spelling():
    theirs = gensim.models.KeyedVectors.load_word2vec_format(datapath("lee_fasttext.vec"))
    lexicon, table = subwords.read_fasttext(
        Path(datapath("lee_fasttext.vec")), {"Afghanistans"}, 100_000
    )
    np.testing.assert_allclose(
        lexicon.vectors(theirs.index_to_key, table), theirs.vectors, atol=1e-4
    )
    (found,) = lexicon.vectors(["Afghanistans"], table)
    assert theirs.similar_by_vector(found, 1)[0][0].startswith("Afghan")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.bin",
            Path(datapath("lee_fasttext_new.bin")).read_bytes()[:100_000],
            "not a whole fastText model",
        ),
        ("a.bin", b"", "not a whole fastText model"),
        ("a.vec", b"2 2\nla 1 2\nlo 1\n", "a.vec:3: not a word and its vector"),
        ("a.vec", b"", "holds no vectors"),
    ],
    ids=range(4),
)
def test_broken_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(JaxmerError, match=message):
        subwords.read_fasttext(tmp_path / name, set(), 10)


def test_weights_are_downloaded_and_unzipped_once(tmp_path):
    with zipfile.ZipFile(tmp_path / "wiki.zip", "w") as archive:
        archive.writestr("wiki.bin", "weights")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"http://127.0.0.1:{server.server_port}"
        downloads.locate(f"{host}/wiki.zip#wiki.bin")
        with pytest.raises(JaxmerError, match=r"cannot download .* Put a copy at"):
            downloads.locate(f"{host}/absent.hdf5")
        server.shutdown()
    assert downloads.locate(f"{host}/wiki.zip#wiki.bin").read_text() == "weights"


def test_the_embedder_averages_by_word_or_over_the_whole_text():
    lexicon = subwords.Lexicon.covering(["lamps", "along"], 1000)
    table = np.random.default_rng(0).normal(size=(len(lexicon), 4)).astype(np.float32)
    words = ["along", "lamp", "along"]
    batch = subwords.SubwordInputs(lexicon, [words]).collate(np.arange(1), 5)
    batch["vectors"] = table[batch["rows"]]
    by_word, whole = (
        text.Subwords(whole).apply({}, batch, train=False)[0][0] for whole in (False, True)
    )
    np.testing.assert_allclose(
        by_word[:3], [table[lexicon.rows(word)].mean(0) for word in words], atol=1e-6
    )
    np.testing.assert_allclose(
        whole[0], table[[row for word in words for row in lexicon.rows(word)]].mean(0), atol=1e-6
    )


def test_the_skip_gram_moves_every_row_of_a_bag_by_its_words_gradient():
    members = [[0, 3], [1, 3, 4], [2]]
    bags = skipgram.Bags(jnp.array([0, 3, 1, 3, 4, 2]), jnp.array([0, 2, 5, 6]), room=3)
    batch = pairs.Batch(
        jnp.array([[1, 0, 1], [2, 2, 0]]),
        jnp.array([[0, 2, 2], [1, 0, 1]]),
        jnp.array([[2, 1], [0, 0]]),
    )
    table = np.random.default_rng(0).normal(size=(8, 4)).astype(np.float32)
    plain = jnp.concatenate([np.stack([table[rows].mean(0) for rows in members]), table[5:]])
    loss, gradient = jax.value_and_grad(lambda t: skipgram.losses(t, batch).sum())(plain)
    expected = table.copy()
    expected[5:] -= 0.1 * gradient[3:]
    for word, rows in enumerate(members):
        expected[rows] -= 0.1 * gradient[word]
    step = functools.partial(
        skipgram.sgd_step, jnp.asarray(table), batch, 0.1, jnp.ones(8), bags=bags
    )
    np.testing.assert_allclose(jax.jit(skipgram.losses)(table, batch, bags).sum(), loss, rtol=1e-5)
    np.testing.assert_allclose(jax.jit(step)(), expected, atol=1e-5)
    np.testing.assert_allclose(
        jax.jit(jax.vmap(lambda _: step(axis="i"), axis_name="i"))(jnp.arange(3))[1],
        expected,
        atol=1e-5,
    )


@pytest.mark.parametrize("platform", ["cpu", "default"])
def test_bags_give_their_rows_in_order_until_a_block_has_no_room(monkeypatch, platform):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda **forms: forms[platform]())
    members = [range(50), range(60, 65), range(20, 90)]
    bags = skipgram.Bags(jnp.array(np.concatenate(members)), jnp.array([0, 50, 55, 125]), room=30)
    centres = jnp.array([[0, 2, 1], [1, 1, 0]])
    expected = np.zeros((6, 90), int)
    for owner, rows in enumerate([range(50), range(20, 60), [], members[1], members[1], range(50)]):
        expected[owner, rows] = 1

    def count(seen, rows, owners):
        return seen.at[owners, rows].add(1)

    found = jax.jit(lambda: bags.fold(centres, count, jnp.zeros((6, 90), int)))()
    np.testing.assert_array_equal(found, expected)
