"""`rebuild --only=lyrics`, from tiny corpora to exports that `predict` loads."""

import dataclasses
import json
import shutil
import string

import numpy as np
import pytest

import jaxmer
from jaxmer.datasets import corpora
from jaxmer.datasets.corpora import model_labelled
from jaxmer.inference import lyrics_model
from jaxmer.music.songs import Segment, Song
from tests.conftest import shrink_shipped_configs, write_csv

CUES = {"joy": "glad", "sadness": "weep", "anger": "hate", "fear": "shiver", "disgust": "muck"}
QUADRANTS = {"happy": "glad", "sad": "weep", "angry": "hate", "relaxed": "calm"}
FILLERS = "the and you we all day night long road home town rain door old new far near".split()
PUBLIC = "goemotions xed brighter emobank poem_sentiment moody4q nju_musicmood edmonds greer_clips"


def sentence(rng, cue, words=6):
    return " ".join([cue, *rng.choice(FILLERS, words)])


def tiny_corpus(name):
    """Songs with the corpus's own kind of label, which their first word gives away."""
    rng = np.random.default_rng(list(name.encode()))
    for number in range(60):
        key, artist = f"{name} {number}", "".join(rng.choice(list(string.ascii_lowercase), 8))
        emotion, quadrant = list(CUES)[number % 5], list(QUADRANTS)[number % 4]
        text, marks = sentence(rng, CUES[emotion]), tuple((n, n == emotion) for n in CUES)
        if name in ("moody4q", "nju_musicmood"):
            texts = [sentence(rng, QUADRANTS[quadrant], 11) for _ in range(6)]
            lines = (Segment(each, n, n + 1, quadrant) for n, each in enumerate(texts))
            yield Song(key, tuple(lines), key, artist)
        elif name == "edmonds":
            yield Song(key, (Segment(sentence(rng, CUES[emotion], 70), labels=marks),), key, artist)
        elif name == "emobank":
            yield Song(
                key, (Segment(text, values=(2 + 2 * (emotion == "joy"), rng.uniform(2, 4))),)
            )
        elif name in ("poem_sentiment", "greer_clips"):
            label = {"joy": "positive", "disgust": "neutral"}.get(emotion, "negative")
            yield Song(key, (Segment(text, label=label),), language="en")
        else:
            language = ("en", "de")[number % 2] if name == "brighter" else "en"
            split = "train" if number < 45 else "test"
            yield Song(key, (Segment(text, labels=marks),), split=split, language=language)


@pytest.fixture
def tiny_corpora(tmp_path, monkeypatch):
    folder = shutil.copytree(corpora.get("labelled_songs").built_in, tmp_path / "labels")
    digits = dict.fromkeys((*CUES, "neutral"), 1) | {"valence": 5, "arousal": 5}
    songs = [[line.text for line in song.lines] for song in tiny_corpus("moody4q")]
    texts = [text for lines in songs for text in (" ".join(lines), lines[0])]
    write_csv(folder / "lyrics.csv", [{"key": model_labelled.key(t)} | digits for t in texts])
    changes = {name: {} for name in ("labelled_songs", "labelled_lines")}
    for name in PUBLIC.split():
        changes[name] = {"read": lambda _, name=name: tiny_corpus(name), "url": "", "files": {}}
    for name, changed in changes.items():
        corpus = dataclasses.replace(corpora.get(name), built_in=folder, **changed)
        monkeypatch.setitem(corpora.CORPORA, name, corpus)
    monkeypatch.setattr(model_labelled, "SOURCES", ("moody4q", "nju_musicmood"))
    monkeypatch.setattr(model_labelled, "_GENERATED", 300)


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_corpora")
def test_rebuild_gives_lyrics_models_that_have_learned(tmp_path, tiny_bert, cli, monkeypatch):
    rng = np.random.default_rng(0)
    texts = [[sentence(rng, cue) for _ in range(20)] for cue in ("glad", "weep")]
    tiny = {"encoder.small": tiny_bert, "affect.layers": "2", "affect.draws": 1_500}
    tiny |= {
        "model.lora_layers": 1,
        "affect.head.steps": 60,
        "affect.sample": "",
        "affect.topics": 4,
    }
    tiny |= {"learners": "majority,affect"}
    tested = {"data.test_corpora": "greer_clips"}
    second = {"encoder": tiny_bert, "layers": "2", "lora_layers": 1, "draws": 1_500}
    sizes = {
        "open": {},
        "large": tested | {f"affect.english.{key}": value for key, value in second.items()},
        "small": tested,
    }
    shrink_shipped_configs(monkeypatch, {size: tiny | own for size, own in sizes.items()})
    command = "rebuild", "--only=lyrics", f"--out={tmp_path}", f"--workdir={tmp_path}/runs"
    status, _, errors = cli(*command)
    assert status == 0, errors
    for size in sizes:
        out = tmp_path / size
        record = json.loads((out / "model.json").read_text())
        shipped = json.loads((lyrics_model.exports.SHIPPED / size / "model.json").read_text())
        for key in ("model", "research_only", "languages"):
            assert record[key] == shipped[key]
        assert list(map(list, record["encoders"])) == list(map(list, shipped["encoders"]))
        assert (out / "trunk").exists() == (size == "open")
        glad, sad = (np.nanmean(lyrics_model.load(out).predict(each).valence) for each in texts)
        assert glad > sad
        scores = (out / "README.md").read_text().partition("## Scores")[2].partition("Data:")[0]
        assert ("greer_clips" in scores) == (size != "open")
        assert ("other_languages" in scores) == (size == "large")
        assert "goemotions" in scores
        assert "written_lines" not in scores
        assert "labelled_" not in scores
    (song,) = jaxmer.predict(jaxmer.Song(lyrics="\n".join(texts[0])), model=tmp_path / "small")
    assert song["status"] == "ok"
