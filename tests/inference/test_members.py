"""The vectors of users' exports, against their networks' own layers, and transcription's cost."""

import json

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy
import soundfile

import jaxmer
from jaxmer.inference import pools, predictor
from jaxmer.models import musicnn
from jaxmer.music.songs import Segment
from jaxmer.training import supervised
from tests import ROOT, STORED

LINES = ["the night is long and the water is cold", "I love the day"]
SONG = jaxmer.Song(lyrics="\n".join(LINES))
TONE = np.sin(np.arange(12_000) * np.linspace(0.05, 0.3, 12_000), dtype=np.float32)


def unit(vector):
    return vector / np.linalg.norm(vector)


def layer_outputs(module, variables, batch):
    """Flax's own record of what each layer returned."""
    return module.apply(variables, batch, train=False, capture_intermediates=True)[1][
        "intermediates"
    ]


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_a_text_exports_vector_is_its_recurrent_layers_summary(version):
    folder = STORED / version / "lyrics-export"
    model, expected = jaxmer.load_model(folder), []
    variables = dict(model.variables)
    table = variables.pop("table")
    for line in LINES:
        inputs = model.encode(line)
        batch = {n: x if n in ("words", "mask") else x[0] for n, x in inputs.items()}
        batch["vectors"] = table.take(batch["rows"], 0, mode="clip")
        head = layer_outputs(model.module, variables, batch)["head"]
        expected.append(head["AttentiveRnn_0"]["__call__"][0][0][0])
    (found,) = jaxmer.embed(SONG, model=folder, lines=True)
    for line, vector in zip(found["lines"], expected, strict=True):
        np.testing.assert_allclose(line["embedding"], unit(vector), atol=1e-5)
    np.testing.assert_allclose(
        found["embedding"], unit(9 * expected[0] + 4 * expected[1]), atol=1e-5
    )


@pytest.mark.parametrize("version", ["2", "3"])
def test_an_audio_exports_vector_is_the_mean_of_its_windows_features(version):
    folder = STORED / version / "audio-export"
    model = jaxmer.load_model(folder)
    layers = layer_outputs(model.module, model.variables, {"audio": TONE.reshape(2, -1)})
    (features,) = layers["Dropout_0"]["__call__"]
    (found,) = jaxmer.embed(jaxmer.Song(audio=TONE, rate=model.rate), model=folder)
    np.testing.assert_allclose(found["embedding"], unit(features.mean(0)), atol=1e-4)


def test_a_fusion_exports_vector_joins_those_of_its_members():
    folder, song = STORED / "3/fusion-export", jaxmer.Song(lyrics=LINES[0], audio=TONE, rate=12_000)
    parts = [jaxmer.embed(song, model=folder / name)[0] for name in ("audio", "lyrics")]
    (found,) = jaxmer.embed(song, model=folder)
    np.testing.assert_allclose(
        found["embedding"], unit(np.hstack([part["embedding"] for part in parts])), atol=1e-6
    )
    assert found["space"] == " + ".join(part["space"] for part in parts)


@pytest.mark.parametrize(
    ("sheet", "tokens"),
    [
        ("[C]the [F]and [G7]a", ["the", "and", "a", "C:maj", "F:maj", "G:7"]),
        ("[C] [F] [G7]", ["C:maj", "F:maj", "G:7"]),
    ],
)
def test_a_joint_exports_vector_is_the_sum_of_its_words_and_chords(sheet, tokens):
    folder = STORED / "3/joint-export"
    names = json.loads((folder / "model.json").read_text())["tokens"]["joint"]
    matrix = safetensors.numpy.load_file(folder / "vectors.safetensors")["joint"]
    (found,) = jaxmer.embed(jaxmer.Song(sheet=sheet), model=folder)
    expected = unit(matrix[list(map(names.index, tokens))].sum(0))
    np.testing.assert_allclose(found["embedding"], expected, atol=1e-6)


def test_a_network_whose_dense_layers_read_tokens_is_embedded_by_its_logits():
    class PerToken(nn.Module):
        @nn.compact
        def __call__(self, batch, *, train):
            return {"logits": nn.Dense(2)(batch["x"]).max(1)}

    batch = {"x": np.arange(24.0).reshape(2, 3, 4)}
    variables = PerToken().init(jax.random.key(0), batch, train=False)
    logits = PerToken().apply(variables, batch, train=False)["logits"]
    found = supervised.infer(PerToken(), variables, batch, embedding=True)["logits"]
    np.testing.assert_array_equal(found, np.hstack([logits, logits]))


def test_a_transcribed_recording_passes_through_the_audio_networks_once(monkeypatch):
    class Transcriber:
        def transcribe(self, samples):
            return [Segment("I miss you and I cry", 11.0, 14.0)], "en"

    calls, map_patches = [], musicnn.map_patches
    monkeypatch.setattr(musicnn, "map_patches", lambda *args: calls.append(1) or map_patches(*args))
    samples, rate = soundfile.read(ROOT / "examples/open-water.opus", frames=8 * 48_000)
    song = jaxmer.Song("a", audio=samples, rate=rate)
    ((_, (record,)),) = predictor.Predictor(pools.load(), Transcriber()).predict([song])
    assert (record["used"], len(calls)) == (["lyrics", "audio"], 1)
    (sung,) = (line for line in record["timeline"] if line["text"])
    assert list(sung["by"]) == ["lyrics", "audio"]
