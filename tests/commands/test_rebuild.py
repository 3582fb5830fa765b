"""Each part of `jaxmer rebuild`, from tiny corpora to an export that gives answers."""

import dataclasses
import json
import shutil

import numpy as np
import openpyxl
import pytest

import jaxmer
from benchmarks import tiny_jobs
from jaxmer.datasets import corpora
from jaxmer.inference import exports
from jaxmer.music import synthesiser
from jaxmer.readers.sheets import greer
from jaxmer.shipping import emotions, sound_data, sound_examples, sound_fit
from tests import sounds
from tests.conftest import write_csv

pytestmark = pytest.mark.slow

RATE = synthesiser.RATE
ARTISTS = 6
GLAD, SAD = "we are so happy and I love this sunny day", "I cry alone in sorrow and in pain"
ADJECTIVES = ("Rowdy", "Cheerful", "Brooding", "Silly", "Aggressive")


def music(major, fast, seed):
    """A patch of music whose third tells its valence, and whose manner its arousal."""
    rng = np.random.default_rng(seed)
    manner = synthesiser.Manner(4, 0.9, 0.6) if fast else synthesiser.Manner(0.67, 2.5, 0)
    roots = rng.integers(12, size=2)
    bars = [synthesiser.play([n, n + 3 + major, n + 7], n, RATE, manner, rng) for n in roots]
    return np.float32(0.1 * np.concatenate(bars))


def write_recordings(root):
    panda, deam, mirex = [], [], []
    for n in range(4 * ARTISTS):
        major, fast = n % 4 in (0, 3), n % 4 < 2
        sounds.write(root / f"panda4q/{n}.wav", music(major, fast, n))
        panda.append({"Song": n, "Artist": f"p{n // 4}", "Title": n, "Quadrant": f"Q{n % 4 + 1}"})
    for n in range(2 * ARTISTS):
        major, fast = n % 4 in (0, 3), n % 2
        sounds.write(root / f"deam/audio/{n}.wav", music(major, fast, 100 + n))
        rating = {"valence": 3 + 4 * major + n / 50, "arousal": 3 + 4 * fast + n / 50}
        deam.append({"id": n, "artist": f"d{n // 2}", **rating})
    for n in range(5 * ARTISTS):
        name, major = f"{n:03}", n % 5 in (0, 1, 3)
        sounds.write(root / f"mirex_like/{name}.wav", music(major, n % 5 != 2, 200 + n))
        (root / f"mirex_like/{name}.txt").write_text(f"{GLAD if major else SAD} {n}\n")
        labels = {"label": f"Cluster {n % 5 + 1}", "adjective": ADJECTIVES[n % 5]}
        mirex.append({"id": name, **labels, "artist": f"m{n // 5}", "title": f"song {n}"})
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
        kinds = (GLAD, "C F G", "I IV V", 1), (SAD, "Am Dm Em", "vi ii iii", -1)
        text, chords, row, rating = kinds[n % 2]
        book.active.append([len(numerals), f"{text} {n}", chords, "", rating, rating, rating])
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
    for name in ("greer", "greer_clips"):
        unverified = dataclasses.replace(corpora.get(name), files={})
        monkeypatch.setitem(corpora.CORPORA, name, unverified)

    def run(step):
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
        return (x := sound_examples.noise(rng)) * (np.arange(len(x)) // 3_000 % 2)

    makers = {"speech": speech, "noise": sound_examples.noise, "tone": sound_examples.tone}
    recipes = [(kind, kind, "", make) for kind, make in makers.items() for _ in range(5)]
    monkeypatch.setattr(sound_examples, "find_voices", dict)
    monkeypatch.setattr(sound_data, "_recipes", lambda: recipes)
    monkeypatch.setattr(sound_data, "_PAIRS", 4)
    fit = sound_fit.fit_projection
    monkeypatch.setattr(
        sound_fit, "fit_projection", lambda *a: fit(*a[:3], dataclasses.replace(a[3], width=8))
    )


def test_audio(rebuild, tiny_audio):
    folder = rebuild("audio") / "audio"
    fast, slow = (
        jaxmer.predict(jaxmer.Song(audio=music(True, fast, 999), rate=RATE), model=folder)[0]
        for fast in (True, False)
    )
    assert fast["song"]["arousal"] > slow["song"]["arousal"] + 0.2
    assert (
        exports.read_weights(folder).keys()
        == exports.read_weights(exports.SHIPPED / "audio").keys()
    )
    assert "24 clips of `panda4q`" in (folder / "README.md").read_text()


def test_chords(rebuild, tmp_path):
    folder = rebuild("chords") / "chords"
    valences = []
    for row in ("C F G C", "Am Dm Em Am"):
        (sheet := tmp_path / "song.cho").write_text(f"{row}\n")
        valences.append(jaxmer.predict(sheet, model=folder)[0]["song"]["valence"])
    assert valences[0] > 0.3 > -0.3 > valences[1]
    assert "100.0" in (folder / "README.md").read_text()


def test_pooling(rebuild, tiny_audio, tmp_path):
    for size in ("small", "large"):  # `open` needs no download.
        shutil.copytree(exports.SHIPPED / "open", tmp_path / "out" / size)
    weights = json.loads((rebuild("pooling") / "pooling/model.json").read_text())["weights"]
    assert weights["small"] == weights["large"]
    assert weights["small"]["chords"][1] == 0  # Chords say nothing of arousal.
    assert min(pair[0] for pair in weights["small"].values()) > 0
    assert weights["small"]["audio"][1] > 0


def test_emotions(rebuild, tiny_corpora, tmp_path, monkeypatch):
    changes = tiny_jobs.prepare(tmp_path)["lyrics"] | {"vectors.start": "own"}
    (recipe := tmp_path / "tiny.py").write_text(
        f"import jaxmer\nget_config = lambda: jaxmer.load_config('configs/lyrics.py', {changes!r})\n"
    )
    monkeypatch.setattr(emotions, "RECIPE", str(recipe))
    names = "Joy Trust Fear Surprise Sadness Disgust Anger Anticipation".split()
    rows = [
        {"Song": n, "Artists": f"band {n}", "Lyrics": f"{(GLAD, SAD)[n % 2]} {n}"}
        | {name: (n + at) % 2 for at, name in enumerate(names, 1)}
        for n in range(8)
    ]
    (tiny_corpora / "edmonds").mkdir(exist_ok=True)
    write_csv(tiny_corpora / "edmonds/EdmondsDance.csv", rows)
    folder = rebuild("emotions") / "emotions"
    (found,) = jaxmer.load_model(folder).predict([GLAD])
    assert sum(found.values()) == pytest.approx(1, abs=1e-4)
    assert "8 lyrics of `edmonds`" in (folder / "README.md").read_text()
