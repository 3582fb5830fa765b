"""The lyrics part of `rebuild`, from tiny corpora to exports that `predict` loads."""

import dataclasses
import json
import string

import numpy as np
import pytest

from jaxmer import main
from jaxmer.datasets import corpora
from jaxmer.inference import lyrics_model
from jaxmer.music.songs import Segment, Song
from jaxmer.shipping import lyrics, lyrics_cards, lyrics_examples, lyrics_training

CUES = {"joy": "glad", "sadness": "weep", "anger": "hate", "fear": "shiver", "disgust": "muck"}
QUADRANTS = {"happy": "glad", "sad": "weep", "angry": "hate", "relaxed": "calm"}
FILLERS = "the and you we all day night long road home town rain door old new far near".split()


def sentence(rng, cue, words=6):
    return " ".join([cue, *rng.choice(FILLERS, words)])


def verses(rng, cue):
    return "\n".join(sentence(rng, cue, 11) for _ in range(6))


def marks(emotion):
    return tuple((name, name == emotion) for name in CUES)


def tiny_corpus(name):
    """Items of the corpus's own kind, whose first word gives their label away."""
    rng = np.random.default_rng(list(name.encode()))
    for number in range(60):
        key, artist = f"{name} {number}", "".join(rng.choice(list(string.ascii_lowercase), 8))
        emotion, quadrant = list(CUES)[number % 5], list(QUADRANTS)[number % 4]
        if name in ("moody4q", "nju_musicmood"):
            line = Segment(verses(rng, QUADRANTS[quadrant]), label=quadrant)
            yield Song(key, (line,), key, artist)
        elif name == "edmonds":
            line = Segment(verses(rng, CUES[emotion]), labels=marks(emotion))
            yield Song(key, (line,), key, artist, language="en")
        elif name == "emobank":
            line = Segment(sentence(rng, CUES[emotion]), values=(2 + 2 * (emotion == "joy"), 3))
            yield Song(key, (line,), language="en")
        elif name == "poem_sentiment":
            label = "positive" if emotion == "joy" else "negative"
            yield Song(key, (Segment(sentence(rng, CUES[emotion]), label=label),), language="en")
        elif name in ("goemotions", "xed", "brighter"):
            line = Segment(sentence(rng, CUES[emotion]), labels=marks(emotion))
            language = ("en", "de", "es")[number % 3] if name == "brighter" else "en"
            yield Song(key, (line,), split="train" if number < 45 else "test", language=language)


@pytest.mark.slow
def test_rebuild_writes_three_lyrics_models_that_have_learned(tmp_path, monkeypatch, tiny_bert):
    monkeypatch.setattr(corpora, "read", lambda name: list(tiny_corpus(name)))
    monkeypatch.setattr(lyrics_examples, "_GENERATED", 300)
    monkeypatch.setattr(lyrics_examples, "_HEAD_SHARES", {})
    monkeypatch.setattr(lyrics_training, "_HEAD_STEPS", 50)
    monkeypatch.setattr(lyrics_cards, "_rows", lambda *_: [])  # It needs every test set.
    small = {
        "TRUNK_SOURCE": str(tiny_bert),
        "_MULTILINGUAL": (str(tiny_bert), (2,)),
        "_ENGLISH": (str(tiny_bert), (2,)),
        "_BUILT_IN_LAYERS": (2,),
        "_THEMES": 4,
        "_other_languages_unseen": lambda _: {},
        "_RECIPES": {
            name: dataclasses.replace(recipe, draws=1_500, layers=1, rank=2)
            for name, recipe in lyrics._RECIPES.items()
        },
    }
    for name, value in small.items():
        monkeypatch.setattr(lyrics, name, value)
    for cached in ("open_examples", "research_examples"):
        monkeypatch.setattr(lyrics_examples, cached, getattr(lyrics_examples, cached).__wrapped__)

    assert (
        main.main(["rebuild", f"--out={tmp_path}/out", f"--workdir={tmp_path}/w", "--only=lyrics"])
        == 0
    )

    rng = np.random.default_rng(0)
    texts = [[sentence(rng, cue) for _ in range(20)] for cue in ("glad", "weep")]
    for size in lyrics_model.SIZES:
        record = json.loads((tmp_path / "out" / size / "model.json").read_text())
        assert record["research_only"] == (size != "open")
        assert record["languages"] == (None if size == "large" else ["en"])
        model = lyrics_model.load(tmp_path / "out" / size)
        glad, sad = (np.nanmean(model.predict(each).valence) for each in texts)
        assert glad > sad
