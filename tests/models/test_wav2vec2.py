"""wav2vec 2.0, against `transformers`."""

import dataclasses
import functools
import json

import jax
import numpy as np
import pytest
from ml_collections import ConfigDict

from jaxmer.features import emissions, wav2vec2_checkpoints
from jaxmer.models import audio, registry, wav2vec2
from jaxmer.music import synthesiser
from jaxmer.music.chords import Chord
from jaxmer.zoo import wav2vec2 as zoo
from tests import singing

pytestmark = pytest.mark.slow


def check_against_pytorch(folder, samples, tolerances):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    theirs = transformers.Wav2Vec2ForCTC.from_pretrained(folder).eval()
    inputs = transformers.Wav2Vec2FeatureExtractor()(list(samples), sampling_rate=wav2vec2.RATE)
    with torch.no_grad():
        expected = theirs(torch.tensor(np.array(inputs.input_values))).logits.log_softmax(-1)
    keys = set()
    for dtype, tolerance in tolerances.items():
        model = emissions.AcousticModel(str(folder), dtype)
        assert model.key not in keys  # Or the two types would share cached emissions.
        keys.add(model.key)
        found = emissions._emissions(model.options, model.params, samples)
        assert model.params["layer_0"]["up_kernel"].dtype == dtype
        assert np.abs(found - expected.numpy()).mean() < tolerance
        assert model.options.samples(found.shape[1] + 1) > samples.shape[1]
        assert model.options.samples(found.shape[1]) <= samples.shape[1]


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
        | {"num_conv_pos_embeddings": 7},
    ],
)
def test_each_variant_matches_pytorch(variant, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    theirs = transformers.Wav2Vec2ForCTC(
        transformers.AutoConfig.for_model(**singing.CONFIG | variant)
    )
    for weight in theirs.parameters():  # Biases and norms start at values that would hide a fault.
        weight.data += 0.2 * torch.randn_like(weight)
    theirs.save_pretrained(tmp_path)
    (tmp_path / "vocab.json").write_text(json.dumps({"a": 1}))
    samples = np.random.default_rng(0).normal(0.1, 0.3, (2, 35_001)).astype(np.float32)
    check_against_pytorch(tmp_path, samples, {"float32": 1e-5, "bfloat16": 0.02})


@pytest.fixture(scope="module")
def published(hub_model):
    return hub_model(wav2vec2_checkpoints.MODEL, "wav2vec2_checkpoints")


def test_the_published_model_matches_pytorch(published):
    manner, rng = synthesiser.Manner(2, 1, 0.3), np.random.default_rng(0)
    samples = synthesiser.sing("carry me home", [Chord(0, "maj")], 16_000, manner, rng)
    check_against_pytorch(published, samples[None].astype(np.float32), {"float32": 1e-3})


def test_the_registered_encoder_is_the_published_models_lower_half(published):
    options = wav2vec2_checkpoints.read_options(published)
    halved = dataclasses.replace(options.transformer, layers=6)
    assert dataclasses.replace(options, transformer=halved) == zoo.LOWER_HALF
    spec = audio.get_spec("wav2vec2")
    setup = registry.Setup(("a", "b"), ConfigDict({"dropout": 0.0, "frozen": True}))
    start = functools.partial(spec.module(setup).init, train=False)
    shapes = jax.eval_shape(start, jax.random.key(0), {"audio": np.zeros((2, 8_000), np.float32)})
    wanted, given = (x["params"]["encoder"] for x in (shapes, spec.first_weights(setup)))
    assert jax.tree.map(np.shape, given) == jax.tree.map(np.shape, wanted)
