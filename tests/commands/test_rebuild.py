"""Each part of `jaxmer rebuild`, from tiny corpora to an export that gives answers."""

import dataclasses
import json
import re
import shutil

import numpy as np
import openpyxl
import pytest
import safetensors.numpy
import soundfile

import jaxmer
from benchmarks import tiny_jobs
from jaxmer.datasets import corpora
from jaxmer.datasets.corpora import sound_kinds
from jaxmer.inference import exports
from jaxmer.music import synthesiser
from jaxmer.readers.sheets import greer
from jaxmer.reports import prediction_files
from tests import sounds
from tests.conftest import shrink_shipped_configs, write_csv

pytestmark = pytest.mark.slow

RATE = synthesiser.RATE
ARTISTS = 6
GLAD, SAD = "we are so happy and I love this sunny day", "I cry alone in sorrow and in pain"
ADJECTIVES = ("Rowdy", "Cheerful", "Brooding", "Silly", "Aggressive")
MOOD_WORDS = ("Lively; Joyous", "Harsh; Fierce", "Bleak", "Greasy; Soothing")


def music(major, fast, seed):
    """A patch of music whose third tells its valence, and whose manner its arousal."""
    rng = np.random.default_rng(seed)
    manner = synthesiser.Manner(4, 0.9, 0.6) if fast else synthesiser.Manner(0.67, 2.5, 0)
    roots = rng.integers(12) + rng.random() + np.array([0, rng.integers(1, 12)])
    bars = [synthesiser.play([n, n + 3 + major, n + 7], n, RATE, manner, rng) for n in roots]
    bars[0] = bars[0][rng.integers(RATE // 2) :]  # Or the drums would make two clips copies.
    return np.float32(0.1 * np.concatenate(bars))


def words(glad, seed):
    """The words of `GLAD` or `SAD` in an order of their own, so that no text is another's copy."""
    return " ".join(np.random.default_rng(seed).choice((GLAD if glad else SAD).split(), 12))


def write_recordings(root):
    panda, deam, mirex = [], [], []
    for n in range(4 * ARTISTS):
        major, fast = n % 4 in (0, 3), n % 4 < 2
        sounds.write(root / f"panda4q/{n}.wav", music(major, fast, n))
        labels = {"Quadrant": f"Q{n % 4 + 1}", "MoodsStrSplit": MOOD_WORDS[n % 4]}
        panda.append({"Song": n, "Artist": f"p{n // 4}", "Title": "", **labels})
    for n in range(2 * ARTISTS):
        major, fast = n % 4 in (0, 3), n % 2
        sounds.write(root / f"deam/audio/{n}.wav", music(major, fast, 100 + n))
        rating = {"valence": 3 + 4 * major + n / 50, "arousal": 3 + 4 * fast + n / 50}
        deam.append({"id": n, "artist": f"d{n // 2}", **rating})
    for n in range(5 * ARTISTS):
        name, major = f"{n:03}", n % 5 in (0, 1, 3)
        sounds.write(root / f"mirex_like/{name}.wav", music(major, n % 5 != 2, 200 + n))
        (root / f"mirex_like/{name}.txt").write_text(words(major, n))
        labels = {"label": f"Cluster {n % 5 + 1}", "adjective": ADJECTIVES[n % 5]}
        mirex.append({"id": name, **labels, "artist": f"m{n // 5}", "title": ""})
    write_csv(root / "panda4q/metadata.csv", panda)
    write_csv(root / "deam/songs.csv", deam)
    write_csv(root / "mirex_like/songs.csv", mirex)
    for stem in ("vocals", "accompaniment"):
        sounds.write(root / f"mir1k/amy_1/{stem}.wav", music(True, False, 300))
    sounds.write(root / "ravdess_song/03-02-03-01-01-01-01.wav", music(False, False, 301))


def write_greer(folder):
    """Each artist has a song in major, rated positive, and one in minor, rated negative."""
    folder.mkdir()
    book, numerals = openpyxl.Workbook(), []
    book.active.append(["line", "text", "chords", "", "", "Annotator_2", "Total Anns"])
    for n in range(24):
        kinds = ("C F G", "I IV V", 1), ("Am Dm Em", "vi ii iii", -1)
        chords, row, rating = kinds[n % 2]
        book.active.append(
            [len(numerals), words(rating > 0, 100 + n), chords, "", rating, rating, rating]
        )
        name = " ".join(f"band{'abcdefghijkl'[n // 2]} - song{n}")
        numerals += [row, f"| | S O N G M A R K E R | | {name}"]
    book.save(folder / "Grand_Annotations.xlsx")
    (folder / greer.NUMERALS_FILE).write_text("\n".join(numerals))


@pytest.fixture(scope="module")
def tiny_corpora(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpora")
    write_recordings(root)
    write_greer(root / "greer")
    return root


@pytest.fixture
def rebuild(tiny_corpora, tmp_path, cli, monkeypatch):
    """Runs one step on the tiny corpora, and returns the folder of the exports."""
    for name in ("greer_polarity", "greer_signs"):
        unverified = dataclasses.replace(corpora.get(name), files={})
        monkeypatch.setitem(corpora.CORPORA, name, unverified)

    def run(step, **changes):
        """`changes` has, for the name of a shipped config, the settings that shrink it."""
        shrink_shipped_configs(monkeypatch, changes)
        monkeypatch.setenv("JAXMER_CORPORA", str(tiny_corpora))
        out = tmp_path / "out"
        command = "rebuild", f"--only={step}", f"--out={out}", f"--workdir={tmp_path}/runs"
        status, printed, errors = cli(*command)
        assert status == 0, errors
        assert f"{step}: written to {out}\n" in printed
        assert f"{step}: already in {out}\n" in cli(*command)[1]
        return out

    return run


@pytest.fixture
def tiny_audio(tiny_corpora, corpus, monkeypatch):
    """Shrinks the audio model's settings. The speech is noise that comes and goes."""
    if not (tiny_corpora / "musicnn").exists():
        shutil.copytree(corpus("musicnn"), tiny_corpora / "musicnn")

    def speech(rng):
        return (x := sound_kinds.noise(rng)) * (np.arange(len(x)) // 3_000 % 2)

    makers = {"speech": speech, "noise": sound_kinds.noise, "tone": sound_kinds.tone}
    sources = [(kind, kind, "", 5, make) for kind, make in makers.items()]
    monkeypatch.setattr(sound_kinds, "sources", lambda: sources)
    monkeypatch.setattr(sound_kinds, "MUSIC", ["deam"])
    shrunk = {"learners": "mood_model", "kernel.components": 8, "kernel.codec_excerpts": 4}
    return {"audio": shrunk, "music": {"data.folds": 1}}


def test_audio(rebuild, tiny_audio, cli, tmp_path):
    folder = rebuild("audio", **tiny_audio) / "audio"
    fast, slow = (
        jaxmer.predict(jaxmer.Song(audio=music(True, fast, 999), rate=RATE), model=folder)[0]
        for fast in (True, False)
    )
    assert fast["song"]["arousal"] > slow["song"]["arousal"] + 0.2
    assert (
        exports.read_weights(folder).keys()
        == exports.read_weights(exports.SHIPPED / "audio").keys()
    )
    hiss = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)
    (noise,) = jaxmer.predict(jaxmer.Song(audio=hiss, rate=RATE), model=folder)
    assert "not music" in noise["warnings"][0]
    card = (folder / "README.md").read_text()
    assert "24 test clips (panda4q)" in card
    assert fast["song"]["tags"]["energetic"] > 0.5 > slow["song"]["tags"]["energetic"]
    assert "dreamy" not in fast["song"]["tags"]  # No clip has any of its words.
    assert re.search(r"\| calm \| 25\.0 \| [\d.]+ \[.*\] \|  \| no test \| calm, peaceful", card)

    # On deam, its own head is scored, and not the valence that `predict` gives.
    weights = exports.read_weights(folder)
    weights["ratings"] = {"kernel": 0 * weights["ratings"]["kernel"], "bias": np.float32([0.5, -1])}
    exports.write_weights(folder, weights)
    scored = tmp_path / "scored"
    status, _, errors = cli(
        "eval", f"--model={folder}", f"--workdir={scored}", "--config.data.corpus=deam"
    )
    assert status == 0, errors
    found = prediction_files.read(scored / "predictions.csv")["model"]
    np.testing.assert_allclose(found.outputs, np.tile([7, 1], (12, 1)), atol=1e-5)


def test_chords(rebuild, tmp_path):
    folder = rebuild("chords") / "chords"
    valences = []
    for row in ("C F G C", "Am Dm Em Am"):
        (sheet := tmp_path / "song.cho").write_text(f"{row}\n")
        valences.append(jaxmer.predict(sheet, model=folder)[0]["song"]["valence"])
    assert valences[0] > 0.3 > -0.3 > valences[1]
    assert "100.0" in (folder / "README.md").read_text()


def test_the_real_corpus_gives_the_chord_model_that_ships(tmp_path, cli, corpus):
    corpus("greer")
    assert (
        cli("rebuild", f"--out={tmp_path}", f"--workdir={tmp_path}/runs", "--only=chords")[0] == 0
    )
    made, shipped = (exports.read(f / "chords")["weights"] for f in (tmp_path, exports.SHIPPED))
    np.testing.assert_allclose(made, shipped, atol=0.01)


def test_pooling(rebuild, tiny_audio, tmp_path):
    for size in ("small", "large"):  # `open` needs no download.
        shutil.copytree(exports.SHIPPED / "open", tmp_path / "out" / size)
    out = rebuild("pooling", **tiny_audio)
    weights, large = (
        json.loads((out / "pooling" / size / "model.json").read_text())["pooling"]["weights"]
        for size in ("small", "large")
    )
    assert weights == large
    assert weights["chords"][1] == 0  # Chords say nothing of arousal.
    assert min(pair[0] for pair in weights.values()) > 0
    assert weights["audio"][1] > 0
    for name in ("audio", "chords"):
        shutil.copytree(exports.SHIPPED / name, out / name)
    (found,) = jaxmer.predict(jaxmer.Song(lyrics=GLAD, sheet="C F G"), model=out)
    assert found["used"] == ["chords", "lyrics"]
    assert found["song"]["valence"] > 0


def test_emotions(rebuild, tmp_path):
    rows = [{"text": words(n % 2 == 0, n), "label": ("joy", "sadness")[n % 2]} for n in range(40)]
    data = {"data.corpus": "", "data.path": write_csv(tmp_path / "lines.csv", rows)}
    changes = tiny_jobs.prepare(tmp_path)["lyrics"] | data | {"vectors.start": "own"}
    folder = rebuild("emotions", emotions=changes) / "emotions"
    glad, sad = jaxmer.load_model(folder).predict([GLAD, SAD])
    assert glad["joy"] > 0.5 > sad["joy"]


def test_separator(rebuild, tmp_path):
    changes = tiny_jobs.prepare(tmp_path)["separation"] | {"data.corpus": "", "model.first": 144}
    out = rebuild("separator", separator=changes)
    scores = json.loads((tmp_path / "runs/separator/metrics.json").read_text())["results"]
    assert f"{scores['model']['vocals_sdr']:.2f}" in (out / "separator/README.md").read_text()
    stored = safetensors.numpy.load_file(out / "separator" / exports.WEIGHTS)
    assert any(array.dtype == np.int8 for array in stored.values())

    jaxmer.train(jaxmer.load_config("configs/separation.py", changes), tmp_path / "plain")
    jaxmer.export(tmp_path / "plain", tmp_path / "float32")
    voices = [
        soundfile.read(folder / "vocals.wav")[0]
        for model in (out / "separator", tmp_path / "float32")
        for folder in jaxmer.separate(tmp_path / "0.wav", model / "stems", model=model)
    ]
    np.testing.assert_allclose(*voices, atol=1e-3)


def test_the_speech_that_is_missing_is_named(monkeypatch):
    monkeypatch.setitem(sound_kinds.VOICES, "absent", "no/such/*.ogg")
    with pytest.raises(jaxmer.JaxmerError, match=r"apt-get install .*espeak-ng"):
        next(sound_kinds.sound_kinds(None))
