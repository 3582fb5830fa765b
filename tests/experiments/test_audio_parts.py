"""The parts of the audio and fusion jobs: windows, forms, probes and the pooling of ratings."""

import librosa
import numpy as np
import pytest
from sklearn import linear_model

import jaxmer
from jaxmer.datasets import crops, loader
from jaxmer.datasets.audio_store import AudioStore
from jaxmer.experiments import audio_forms
from jaxmer.experiments.learners import audio
from jaxmer.inference import pools
from jaxmer.metrics.predictions import Target
from jaxmer.training import objectives, probes
from tests import sounds


def test_an_epoch_of_crops_has_each_clip_once_and_says_where_each_starts():
    sound = AudioStore.of([np.arange(n, dtype="f")[:, None] for n in (3, 10, 25, 10, 40, 12)])
    batches = [crops.Crops(sound, np.arange(6), 10, 4).draw(0, step) for step in range(3)]
    drawn = np.concatenate([batch["examples"] for batch in batches])
    assert sorted(drawn[:6]) == sorted(drawn[6:]) == list(range(6))
    for batch in batches:
        assert batch["audio"][(slice(None),)][:, 0].tolist() == batch["starts"].tolist()


def test_windows_cover_each_clip_and_repeat_a_short_one():
    sound = AudioStore.of([np.arange(n, dtype="f")[:, None] for n in (3, 10, 26, 10, 40)])
    clips = np.array([0, 2, 4])
    starts = [crops.even_starts(n, 10, 10) for n in sound.lengths[clips]]
    windows = crops.Windows(sound, clips, starts, 10, 3)
    values = np.concatenate([b["audio"][(slice(None),)][b["real"]] for b in windows])
    assert values[0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1, 2, 0]
    assert values[1:, 0].tolist() == [0, 8, 16, 0, 10, 20, 30]
    assert [each.mean()[0] for each in windows.over_time(values, rate=1)] == [0, 8, 15]


def test_a_curve_puts_each_frame_of_a_window_at_its_own_time():
    middles = np.arange(0.25, 12, 0.5).reshape(6, 4, 1)  # Each frame's value is its time.
    found = crops.TimedValues.of(np.arange(0.0, 12, 2), 2.0, middles)
    assert found.at(np.array([4.0, 7.3]), smoothing=0.5)[:, 0] == pytest.approx([4, 7.3], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("size", [300, 5_000])
def test_the_baselines_mfccs_are_librosas(size):
    samples = sounds.tone(440)[:size] * np.linspace(0, 1, size, dtype="f")
    padded = librosa.util.fix_length(samples, size=max(size, 1_024))
    found = librosa.feature.mfcc(y=padded, sr=16_000, n_fft=1_024, hop_length=256, n_mels=64)
    expected = np.concatenate([found.mean(1), found.std(1), np.diff(found).std(1)])
    np.testing.assert_allclose(
        audio.mfcc_statistics([samples[:, None]], 16_000), expected, atol=0.01
    )


def test_another_separators_stems_stand_in(tmp_path):
    for file in sounds.class_folders(tmp_path / "songs", 4).rglob("*.wav"):
        sounds.write(tmp_path / "htdemucs" / file.stem / "vocals.wav", sounds.tone(1_000))
    changes = {"path": tmp_path / "songs", "forms": "vocals", "stems": tmp_path / "htdemucs"}
    data = jaxmer.load_config("configs/audio.py", {f"data.{k}": v for k, v in changes.items()}).data
    voices = loader.load(data, ["audio"], forms=audio_forms.forms(data)).forms["vocals"]
    assert np.abs(np.fft.rfft(voices.read(0, 0, 6_000)[:, 0])).argmax() == 500


@pytest.mark.parametrize("kind", ["classes", "regression"])
def test_a_probe_is_scikit_learns_linear_model(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 6))
    x = (x - x.mean(0)) / x.std(0)
    values = x @ rng.normal(size=(6, 3)) + rng.normal(size=(90, 3))
    labels = values.argmax(1) if kind == "classes" else values
    objective = objectives.fit(Target(kind, "abc"), labels)
    probe = probes.fit(7 * x + 3, labels, np.arange(90), objective)

    def reference(rows):
        inputs, strength = (
            x / 1.1,
            len(x[rows]) * probe.penalty,
        )  # Deviations are raised by a tenth.
        if kind == "classes":
            model = linear_model.LogisticRegression(C=1 / strength, tol=1e-8)
            return model.fit(inputs[rows], labels[rows]).predict_proba(inputs)
        return linear_model.Ridge(1.5 * strength).fit(inputs[rows], labels[rows]).predict(inputs)

    found = objective.interpret(probe.logits(7 * x + 3))
    np.testing.assert_allclose(found, reference(slice(None)), atol=0.02)
    left_out = np.isin(np.arange(90) % 5, [2])
    held_out = objective.interpret(probe.held_out[left_out])
    np.testing.assert_allclose(held_out, reference(~left_out)[left_out], atol=0.02)


def test_pooled_ratings_take_each_value_from_the_model_that_knows_it():
    rng = np.random.default_rng(0)
    labels, noise = 5 + rng.normal(size=(2, 2_000, 2))
    opinions = {
        "lyrics": np.stack([labels[:, 0], noise[:, 1]], 1),
        "audio": np.stack([noise[:, 0], 5 + (labels[:, 1] - 5) / 2], 1),
    }
    opinions["lyrics"][:2] = opinions["audio"][0] = np.nan
    rule = pools.LinearPool.fit(opinions, labels, [5, 5])
    weights = rule.weights
    np.testing.assert_allclose(weights["lyrics+audio"], [[1, 0], [0, 2]], atol=0.02)
    pooled = rule.pool(opinions)
    assert np.isnan(pooled[0]).all()
    assert pooled[1] == pytest.approx([5, labels[1, 1]], abs=0.1)
    np.testing.assert_allclose(pooled[2:], labels[2:], atol=0.06)
