"""A user's own run chooses the kernel head and calibration, on an encoder of their own."""

import json

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
import soundfile

import jaxmer
from jaxmer.experiments import learners
from jaxmer.experiments.learners.mood_model import MoodAxes
from jaxmer.models import audio, registry
from jaxmer.reports import prediction_files
from tests import sounds
from tests.conftest import read_csv, write_csv

# The middle pitch is one class and both ends are the other, which no line can tell apart.
PITCHES = {300: "outer", 1_500: "middle", 1_700: "middle", 3_000: "outer"}


class Centroid(nn.Module):
    @nn.compact
    def __call__(self, samples, *, train):
        power = jnp.abs(jnp.fft.rfft(samples)) ** 2
        return (power @ jnp.linspace(0, 1, power.shape[1]) / power.sum(1))[:, None]


registry.register_model(
    audio.AudioSpec(
        "centroid",
        "Spectral centroid",
        lambda setup: audio.EncoderWithHead.of(Centroid(), setup),
        sample_rate=16_000,
        window=4_000,
    )
)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder, rng, rows = tmp_path_factory.mktemp("pitches"), np.random.default_rng(0), []
    for n, (hertz, label) in enumerate(list(PITCHES.items()) * 10):
        samples = sounds.tone(hertz + 80 * rng.uniform(-1, 1)) + rng.normal(0, 0.003, 9_600)
        sounds.write(folder / f"{n}.wav", samples)
        label = "outer" if n in (5, 22) else label  # Two wrong labels leave some doubt.
        rows.append({"audio": f"{n}.wav", "label": label, "artist": f"band {n // 4}"})
    model = {"model.name": "centroid", "model.frozen": True, "data.forms": "mixture"}
    return model | {"data.path": write_csv(folder / "songs.csv", rows), "data.folds": 5}


@pytest.mark.slow
def test_a_calibrated_kernel_head_learns_what_a_probe_cannot_and_is_exported(own, tmp_path):
    changes = own | {"learners": "constant,audio_model,kernel,calibrated"}
    changes |= {"kernel.gamma": 3.0}
    found = jaxmer.train(jaxmer.load_config("configs/audio.py", changes), tmp_path / "run")
    scores = found["results"]
    assert scores["kernel"]["accuracy"] == scores["kernel_calibrated"]["accuracy"] == 38 / 40
    assert scores["mixture"]["accuracy"] < 0.8

    jaxmer.export(tmp_path / "run", tmp_path / "model")
    (weight,) = json.loads((tmp_path / "model/model.json").read_text())["pooling"]["weights"][
        "kernel"
    ]
    rows = prediction_files.read(tmp_path / "run/predictions.csv")
    plain, calibrated = (
        rows[n].select(rows[n].folds == "1") for n in ("kernel", "kernel_calibrated")
    )
    powers = plain.outputs**weight
    np.testing.assert_allclose(calibrated.outputs, powers / powers.sum(1)[:, None], rtol=1e-3)
    assert weight != 1

    file = own["data.path"].with_name(plain.ids[0].partition("/")[0]).with_suffix(".wav")
    (song,) = jaxmer.predict(file, model=tmp_path / "model")
    assert np.log(list(song["song"]["emotions"].values())).max() == pytest.approx(
        np.log(calibrated.outputs[0]).max(), rel=0.1, abs=1e-5
    )
    model, samples = jaxmer.load_model(tmp_path / "model/kernel"), soundfile.read(file)[0]
    np.testing.assert_allclose(
        list(model.predict(samples)[0].values()), plain.outputs[0], rtol=0.02
    )
    logits = np.asarray(model.apply(model.variables, model.encode(samples))).mean(0)
    np.testing.assert_allclose(model.objective.interpret(logits), plain.outputs[0], rtol=0.02)


@pytest.mark.slow
def test_across_corpora_each_value_learns_from_the_corpora_that_count_for_it(own, tmp_path):
    """`liar` has valence the wrong way round and no weight for it. `signs` has no arousal."""
    folder, rows = own["data.path"].parent, read_csv(own["data.path"])
    high = [n % 4 == 3 for n in range(len(rows))]
    labels = {
        "signs": lambda n: {"label": "positive" if high[n] else "negative"},
        "liar": lambda n: {"valence": -high[n] + n / 400, "arousal": high[n] + n / 400},
        "true": lambda n: {"valence": high[n] + n / 400, "arousal": high[n] + n / 400},
    }
    paths = [
        write_csv(folder / f"{name}.csv", [{"audio": rows[n]["audio"]} | label(n) for n in part])
        for (name, label), part in zip(
            labels.items(), np.split(np.arange(40), [12, 28]), strict=True
        )
    ]
    learners.register_learner("axes", lambda context: MoodAxes(context, "mixture"))
    changes = {"data.path": ",".join(map(str, paths)), "data.folds": 1, "learners": "axes"}
    config = jaxmer.load_config("configs/audio.py:cross_corpus", own | changes).unlock()
    config.mood = {"valence_weights": "liar=0", "arousal_weights": ""}
    found = jaxmer.train(config, tmp_path)["cross_corpus"]["true"]["left_out"]["results"]["kernel"]
    assert min(found["pearson_valence"], found["pearson_arousal"]) > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.frozen": False}, "needs --config.model.frozen"),
        ({"kernel.penalties": "0"}, "penalties above 0"),
        ({"kernel.penalties": "few"}, "no number"),
        ({"kernel.blocks": "all=1"}, "WIDTH=SHARE"),
        ({"kernel.blocks": "7=1"}, "must have 1 features"),
        ({"kernel.corpus_weights": "deam=1"}, "no corpus 'deam'"),
        ({"kernel.codec_shrinkage": 9.0}, "needs the model musicnn"),
        ({"learners": "constant,calibrated"}, "a model before calibrated"),
    ],
)
def test_settings_that_make_no_model_are_refused(own, tmp_path, changes, message):
    config = jaxmer.load_config("configs/audio.py", own | {"learners": "kernel"} | changes)
    with pytest.raises(jaxmer.JaxmerError, match=message):
        jaxmer.train(config, tmp_path)
