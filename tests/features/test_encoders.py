"""ELMo and the BERT family against their reference implementations."""

import json
import shutil
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest

from jaxmer.errors import JaxmerError
from jaxmer.features.batches import pad
from jaxmer.features.encoders import TextEncoder, TokenInputs
from jaxmer.models import bert, elmo
from jaxmer.zoo import elmo_models

TEXTS = ["the lamps and you", "", "Every boat has gone to sleep, café!"]


def test_elmo_matches_the_official_outputs(corpus):
    """The reference carries its state from batch to batch, which is to read on in one sequence."""
    folder = corpus("elmo_tiny") / "test_fixtures/elmo"
    options = elmo_models.read_options(folder / "options.json")
    variables = {"params": elmo_models.read_weights(folder / "lm_weights.hdf5", options)}
    streams = json.loads((folder / "sentences.json").read_text())
    inputs = elmo_models.CharacterInputs(
        options, [text.split() for stream in streams for text in stream]
    )
    batch = inputs.collate(np.arange(30), inputs.lengths.max())
    sentences = [words[mask] for words, mask in zip(batch["words"], batch["mask"], strict=True)]
    for direction, order in enumerate((1, -1)):
        chains = [sentences[start : start + 10][::order] for start in (0, 10, 20)]
        words, mask = pad([np.concatenate(chain) for chain in chains], 400)
        top = jax.jit(elmo.BiLm(options).apply)(variables, batch | {"words": words, "mask": mask})[
            -1
        ]
        for stream, chain in enumerate(chains):
            found = np.split(
                np.split(np.asarray(top[stream]), 2, -1)[direction],
                np.cumsum(list(map(len, chain))),
            )[:10][::order]
            with h5py.File(folder / f"lm_embeddings_{stream}.hdf5") as file:
                for number, ours in enumerate(found):
                    np.testing.assert_allclose(ours[1:-1], file[str(number)][direction], atol=1e-4)


def test_the_language_model_cannot_see_the_word_that_it_predicts():
    options = elmo.BilmOptions(cell=8, projection=4)
    batch = elmo_models.CharacterInputs(options, [["a", "b", "c"], ["a", "x", "c"]]).collate(
        np.arange(2), 5
    )
    model = elmo.BiLm(options)
    ahead, behind = np.split(
        np.asarray(jax.jit(model.init_with_output)(jax.random.key(0), batch)[0][-1]), 2, -1
    )
    assert (np.abs(ahead[0] - ahead[1]).max(1) > 1e-6).tolist() == [False, False, True, True, True]
    assert (np.abs(behind[0] - behind[1]).max(1) > 1e-6).tolist() == [
        True,
        True,
        True,
        False,
        False,
    ]


def check_against_pytorch(folder):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    theirs = transformers.AutoModel.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    encoder = TextEncoder(str(folder))
    ours = TextEncoder(str(folder), layers=(-2,)).encode(TEXTS)
    for text, found in zip(TEXTS, ours, strict=True):
        first, *ids, last = tokenizer(text)["input_ids"]
        size = encoder.options.window - 2
        windows = [
            [first, *ids[start : start + size], last] for start in range(0, len(ids) or 1, size)
        ]
        with torch.no_grad():
            states = [
                theirs(torch.tensor([w]), output_hidden_states=True).hidden_states[-2][0]
                for w in windows
            ]
        np.testing.assert_allclose(found, torch.cat(states).mean(0), atol=1e-4)

    pieces = TokenInputs(encoder, TEXTS[:2]).collate(np.arange(2), 16)
    params, table = encoder.read_weights()
    model = bert.Bert(encoder.options)
    found, mask = jax.jit(model.apply, static_argnames="train")(
        {"params": params}, pieces | {"vectors": table[pieces["rows"]]}, train=False
    )
    with torch.no_grad():
        given = tokenizer(TEXTS[:2], padding="max_length", max_length=16, return_tensors="pt")
        expected = theirs(given.input_ids, given.attention_mask).last_hidden_state
    np.testing.assert_allclose(np.asarray(found)[mask], expected.numpy()[mask], atol=1e-4)


def test_bert_matches_pytorch_and_reads_long_text_in_windows(tiny_bert):
    assert TokenInputs(TextEncoder(str(tiny_bert)), TEXTS).lengths.tolist() == [10, 2, 48]
    check_against_pytorch(tiny_bert)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "languages"),
    [
        ("google-bert/bert-base-cased", "english"),
        ("sentence-transformers/all-MiniLM-L6-v2", "english"),
        ("google/bert_uncased_L-2_H-128_A-2", "english"),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "english"),
        ("sentence-transformers/all-mpnet-base-v2", "english"),
        ("FacebookAI/roberta-base", "english"),
        ("FacebookAI/xlm-roberta-base", "multilingual"),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "multilingual"),
    ],
)
def test_published_encoders_match_pytorch(hub_model, name, languages):
    pytest.importorskip("torch")
    check_against_pytorch(folder := hub_model(name))
    assert TextEncoder(str(folder)).multilingual == (languages == "multilingual")


@pytest.mark.parametrize("family", ["roberta", "xlm-roberta", "mpnet"])
def test_each_family_matches_pytorch_on_packed_rows(family, tmp_path):
    """One text is longer than MPNet's farthest class of distance, and two share a row."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, vocab_size=50, hidden_size=16, num_hidden_layers=2, num_attention_heads=2,
        intermediate_size=24, max_position_embeddings=162, initializer_range=0.5,
    )  # fmt: skip
    theirs = transformers.AutoModelForMaskedLM.from_config(config).eval()
    theirs.save_pretrained(tmp_path)
    encoder = TextEncoder(str(tmp_path))
    windows = [np.random.default_rng(size).integers(4, 50, size) for size in (160, 40, 7)]
    found = np.split(encoder.encode_ids(windows, pooled=False), [160, 200])
    means = encoder.encode_ids(windows)
    assert encoder.options.window == 160
    for number, window in enumerate(windows):
        with torch.no_grad():
            expected = theirs.base_model(torch.tensor(window[None])).last_hidden_state[0]
        np.testing.assert_allclose(found[number], expected, atol=1e-4, rtol=1e-3)  # In float16.
        np.testing.assert_allclose(means[number], expected.mean(0), atol=1e-4)


def test_a_cased_model_gets_cased_text(tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "cased")
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    for source, same in ((tiny_bert, True), (folder, False)):
        upper, lower = TextEncoder(str(source)).tokenize(["You", "you"])
        assert np.array_equal(upper, lower) == same


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(tmp_path, monkeypatch):
    asked = []

    def download(name, revision, allow_patterns):
        asked.extend(allow_patterns)
        (tmp_path / "config.json").write_text('{"model_type": "deberta-v2", "hidden_size": 8}')
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(JaxmerError, match=r"someone/model: not a BERT.*deberta-v2"):
        TextEncoder("hf://someone/model").encode(TEXTS)
    assert asked == ["config.json"]


def test_features_are_computed_once_for_each_choice_of_layers_and_adapters(tiny_bert, monkeypatch):
    adapters = {"layer_1": {"up": {"a": np.ones((16, 1)), "b": np.linspace(-1, 1, 24)[None]}}}
    choices = [{}, {"layers": (1,)}, {"adapters": adapters}]

    def encode(choice):
        encoder = TextEncoder(str(tiny_bert), **choice)
        return encoder.encode_ids(encoder.tokenize(TEXTS), pooled=False, cache=True)

    first = list(map(encode, choices))
    assert len({each.tobytes() for each in first}) == 3
    monkeypatch.setattr(TextEncoder, "read_weights", lambda *_: pytest.fail("encoded again"))
    np.testing.assert_array_equal(list(map(encode, choices)), first)
    assert np.abs(first).max(-1).min() > 0


def test_damaged_features_are_computed_again(tiny_bert):
    encoder = TextEncoder(str(tiny_bert))
    first = encoder.encode(TEXTS, cache=True)
    expected, path = np.array(first), Path(first.filename)
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    np.testing.assert_array_equal(encoder.encode(TEXTS, cache=True), expected)


def test_an_int8_trunk_gives_its_source_s_features_of_the_chosen_layers(tiny_bert, tmp_path):
    trunk = TextEncoder(str(tiny_bert), layers=(1, -1), max_tokens=8).quantise(tmp_path)
    expected = [TextEncoder(str(tiny_bert), (n,), max_tokens=8).encode(TEXTS) for n in (1, 2)]
    assert trunk.is_int8
    assert list(map(len, trunk.tokenize(TEXTS))) == [8, 2, 8]
    np.testing.assert_allclose(trunk.encode(TEXTS), np.hstack(expected), atol=1e-5)
    with pytest.raises(JaxmerError, match=r"has layers 1 to 2, not \[3\]"):
        TextEncoder(str(tmp_path), layers=(3,)).encode(TEXTS)


def test_a_folder_that_is_no_usable_bert(tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "copy")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    encoder = TextEncoder(str(folder))
    with pytest.raises(JaxmerError, match=r"pickled weights .* never loaded"):
        encoder.read_weights()
    (folder / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(JaxmerError, match=r"not a BERT.*gpt2"):
        TextEncoder(str(folder)).encode(TEXTS)
    with pytest.raises(JaxmerError, match="no such folder"):
        TextEncoder(str(tmp_path / "absent")).encode(TEXTS)
