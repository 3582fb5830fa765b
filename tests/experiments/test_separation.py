import json
import shutil

import mir_eval
import numpy as np
import pytest
import soundfile

import jaxmer
from jaxmer.inference import separators
from jaxmer.metrics import separation
from jaxmer.readers import audio
from tests import sounds


@pytest.mark.parametrize(("rate", "shape"), [(44_100, (30_011, 2)), (8_000, (3, 1))])
def test_stems_have_the_inputs_form_and_add_up_to_it(tmp_path, cli, rate, shape):
    song = sounds.write(
        tmp_path / "in/my song.wav", np.random.default_rng(0).uniform(-1, 1, shape), rate
    )
    (tmp_path / "in/bad.mp3").write_text("words")
    status, _, err = cli("separate", tmp_path / "in", f"--out={tmp_path / 'out'}")
    assert (status, err.count("\n"), "bad.mp3: corrupt" in err) == (1, 1, True)
    (voice, found), (rest, _) = (
        soundfile.read(tmp_path / f"out/my song/{s}.wav") for s in separators.STEMS
    )
    assert found == rate
    np.testing.assert_allclose(voice + rest, soundfile.read(song)[0], atol=1e-6)
    assert "holds stems already" in cli("separate", song, f"--out={tmp_path / 'out'}")[2]


def test_windows_join_without_a_seam(monkeypatch):
    separator, song = separators.load(), sounds.band("C F", 1.5)[:, None]

    def voice(blocks):
        return np.concatenate([part for part, _ in separator.separate(blocks, 16_000)])

    whole = voice([song])
    monkeypatch.setattr(separators, "_WINDOW", 9_000)
    np.testing.assert_allclose(voice(np.array_split(song, 7)), whole, atol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_sdr_is_mir_evals():
    voice, rest = np.random.default_rng(0).standard_normal((2, 3_000))
    guesses = np.stack([voice + 0.3 * rest, rest])
    expected = mir_eval.separation.bss_eval_sources(np.stack([voice, rest]), guesses, False)[0][0]
    assert separation.sdr(voice[:, None], guesses[0, :, None]) == pytest.approx(expected, abs=1e-3)


def test_the_shipped_separator_gains_on_a_singer_it_never_heard(corpus):
    separator = separators.load()
    folders = sorted(corpus("mir1k").glob("*_1"))
    song = next(f for f in folders if f.name.split("_")[0] not in separator.about["singers_heard"])
    stems = [
        audio.open_sound(next(song.glob(f"{s}.*"))).mono(16_000)[:160_000, None]
        for s in separators.STEMS
    ]
    voice, rest = (0.05 * stem / stem.std() for stem in stems)
    found = np.concatenate([part for part, _ in separator.separate([voice + rest], 16_000)])
    assert separation.sdr(voice, found) - separation.sdr(voice, voice + rest) > 4


@pytest.mark.slow
def test_the_job_learns_and_evaluates_from_a_moved_workdir(tmp_path, cli):
    stems = sounds.stem_folders(tmp_path / "stems")
    changes = {"data.path": stems, "train.steps": 60, "train.learning_rate": 0.03}
    config = jaxmer.load_config("configs/separation.py", sounds.TINY_SEPARATOR | changes)
    metrics = jaxmer.train(config, tmp_path / "w")
    assert metrics["results"]["model"]["vocals_gnsdr"] > 3
    tracks = json.loads((tmp_path / "w/data.json").read_text())["tracks"]
    assert len({(t["singer"], t["split"]) for t in tracks}) == len({t["singer"] for t in tracks})
    other = jaxmer.evaluate(tmp_path / "w", overrides={"data.path": stems})
    assert other["data"]["leaking_groups"] > 0
    assert "lie on both sides of the split" in jaxmer.describe(other)
    validation = other["validation"]
    assert list(validation) == ["mixture", "filter", "model"]
    assert other["best_on_validation"] == max(validation, key=validation.get)
    shutil.rmtree(stems)
    assert (
        jaxmer.evaluate((tmp_path / "w").rename(tmp_path / "moved"))["results"]
        == metrics["results"]
    )
    jaxmer.export(tmp_path / "moved", tmp_path / "model")
    song = sounds.write(tmp_path / "song.wav", sounds.tone(2_000) + sounds.tone(200))
    (folder,) = jaxmer.separate(song, tmp_path / "out", model=tmp_path / "model")
    spectrum = np.abs(np.fft.rfft(soundfile.read(folder / "vocals.wav")[0]))
    assert spectrum[1_200] > 2 * spectrum[120]
    assert "not a model of emotion" in cli("predict", song, f"--model={tmp_path / 'model'}")[2]
