"""Catalogues of made-up scores and vectors, of any size, for which no model runs."""

import numpy as np

from jaxmer.inference import predictor
from jaxmer.inference.moods import Mood
from jaxmer.library import pages
from jaxmer.library.layout import Shard
from jaxmer.library.store import Model, SourceFiles, Store
from jaxmer.music.emotions import EMOTIONS, SIGNS

TAGS = {"calm": 1.0, "dreamy": 1.0, "happy": 1.0, "party": 0.2}  # With the most that each reaches.
MODEL = Model("made up (0)", "small", EMOTIONS, {"audio": "a (0)", "lyrics": "b (0)"}, tags=[*TAGS])
WORDS = "river night café paper summer engine ghost window honey north letter fire".split()


class WordModel:
    """Stands in for a model. A song's mood is told by a word in it, and all sound is alike."""

    name, labels, reads, tags = "words (0)", EMOTIONS, ("lyrics", "audio"), ("calm", "party")
    embeds, languages, research_only, target = ("audio",), None, False, None
    reads_recognised_chords = signed = False

    def __init__(self):
        self.spaces, self.widths = {"audio": "a (0)"}, {"audio": 1}

    def prepare(self, song):
        pass

    def score(self, songs):
        return list(map(self._mood, songs))

    def _mood(self, song):
        text, rows = " ".join(x.text for x in song.written or song.lines), 1 + len(song.lines)
        valence, arousal = (0.6, 0.4) if "happy" in text else (-0.5 if "cry" in text else 0.3, -0.4)
        place = np.tile([valence, arousal], (rows, 1))
        sound = Mood(valence_arousal=place, embedding=np.ones((rows, 1)))
        return Mood(
            emotions=np.eye(5)[[int(valence > 0)] * rows] if text else None,
            quadrants=((1 + place[:, None] * SIGNS) / 2).prod(2),
            valence_arousal=place,
            tags={"calm": 0.5 - arousal, "party": 0.5 + valence / 2},
            by={"lyrics": sound if text else Mood(), "audio": sound if song.waveform else Mood()},
        )


def _scores(rng, inputs):
    views = {name: rng.uniform(-0.9, 0.9, 2) for name in inputs}
    place = np.mean(list(views.values()), 0)
    quadrants = ((1 + place * SIGNS) / 2).prod(1)
    has_words = "lyrics" in inputs
    mood = Mood(
        emotions=rng.dirichlet([0.5] * 5, 1) if has_words else None,
        neutral=rng.uniform(0, 0.5, 1) if has_words else None,
        quadrants=quadrants[None],
        valence_arousal=place[None],
    )
    by = {name: Mood(valence_arousal=view[None]) for name, view in views.items()}
    return predictor.rows(mood, by, EMOTIONS, 1)[0]


def records(folder, count, widths=(16, 8), lines=4):
    """Of every five songs, one has no words and one has no sound."""
    rng, tagger = np.random.default_rng(0), np.random.default_rng(1)
    kinds = [["audio", "lyrics"]] * 3 + [["audio"], ["lyrics"]]
    rows = [[_scores(rng, inputs) for _ in range(50)] for inputs in kinds]
    for number in range(count):
        inputs, name = kinds[number % 5], f"{folder}/music/{number}"
        vectors = {
            n: rng.standard_normal(w, "f")
            for n, w in zip(kinds[0], widths, strict=True)
            if n in inputs
        }
        words = [WORDS[at] for at in rng.integers(len(WORDS), size=4)]
        tags = {tag: round(tagger.uniform(0, most), 4) for tag, most in TAGS.items()}
        yield {
            "id": name,
            "path": f"{name}.lrc" if "lyrics" in inputs else f"{name}.wav",
            "audio": f"{name}.wav" if "audio" in inputs else None,
            "offset": None,
            "title": f"{words[0].title()} {words[1]} {number}",
            "artist": f"The {words[2].title()}s",
            "album": words[3].title(),
            "seconds": 2.0 * lines,
            "status": "ok",
            "used": inputs,
            "heard": [],
            "model": MODEL.name,
            "research_only": False,
            "song": _scores(rng, inputs) | {"tags": tags if "audio" in inputs else None},
            "timeline": [
                {"start": 2.0 * at, "end": 2.0 * at + 2, "text": " ".join(words), "chords": []}
                | {"written_chords": [], "reason": None}
                | rows[number % 5][row]
                for at, row in enumerate(rng.integers(50, size=lines))
            ],
            "warnings": [],
            "vectors": {n: vector / np.linalg.norm(vector) for n, vector in vectors.items()},
        }


def write(folder, songs, *, shards=1, song_pages=False):
    """Writes the stores and the pages."""
    parts = [Shard(part, shards) for part in range(shards)]
    stores = [Store.create(part.database(folder), MODEL) for part in parts]
    for number, record in enumerate(songs):
        source = SourceFiles(
            record["id"], "folder", str(folder), (record["path"],), "", str(folder)
        )
        stores[number % shards].put(source, [record], 1)
    for store in stores:
        store.state.pages = song_pages
        pages.refresh(store, folder)
    pages.refresh_index(stores[0], folder, parts[0], False)
    for store in stores:
        store.close()


def made_up(folder, count, **options):
    songs = list(records(folder, count))
    write(folder, songs, **options)
    return songs
