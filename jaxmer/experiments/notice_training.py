"""Fits the weights of `readers.lyrics.notices`: `python -m jaxmer.experiments.notice_training`.

The unsung lines are those of `datasets/notices/train.toml`. The sung ones are its hard negatives,
lyrics from `moody4q` and `edmonds`, and everyday sentences in seven languages, such as a user's
table may hold. No artist of `nju_musicmood` or `mirex_like` is trained on:
`benchmarks/notices.py` scores on them.
"""

import csv
import random
import re
import tomllib
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import linear_model

from jaxmer.datasets import corpora
from jaxmer.music.songs import Song
from jaxmer.readers import artists
from jaxmer.readers.lyrics import cleaning, notices

_CHOICE = re.compile(r"\{([^{}]*)\}")
_DRAWS = 6  # Of a template, for each choice in it.
_SENTENCES = {"xed": 6_000, "goemotions": 6_000, "brighter": 12_000}
_WRITTEN_WEIGHT = 2.0  # In most languages, the written lines are all the lyrics that there are.
_C = 30.0


def train(out: Path) -> None:
    """Writes the weights to the file `out`."""
    rng = random.Random(0)
    songs = _training_songs()
    written = {kind: sorted(set(_written(kind, songs, rng))) for kind in ("notices", "furniture")}
    hard = sorted(set(_written("sung", songs, rng)))
    sung = sorted({line for song in songs for line in _lines(song)})
    sung += [name for song in songs for name in (song.title, song.artist) if name]
    for name, count in _SENTENCES.items():
        sung += [song.lines[0].text for song in rng.sample(corpora.read(name), count)]

    positives = [*written["notices"], *written["furniture"]]
    counts = [len(positives), len(hard), len(sung)]
    rows = _matrix([*positives, *hard, *sung])
    is_notice = np.arange(len(positives)) < len(written["notices"])
    classifiers = [
        _classifier().fit(
            rows, np.repeat([1, 0, 0], counts), np.repeat([1, _WRITTEN_WEIGHT, 1], counts)
        ),
        _classifier().fit(rows[: len(positives)], is_notice),
    ]
    weights = np.concatenate([each.coef_ for each in classifiers]).T
    scale = np.abs(weights).max(0) / 127
    bias = np.concatenate([each.intercept_ for each in classifiers])
    np.savez_compressed(out, weights=np.rint(weights / scale).astype("i1"), scale=scale, bias=bias)


def _classifier() -> linear_model.LogisticRegression:
    return linear_model.LogisticRegression(
        C=_C, solver="liblinear", dual=True, max_iter=2_000, random_state=0
    )


def _matrix(lines: Sequence[str]) -> sparse.csr_matrix:
    """Binary features with rows of unit length, `[lines, BUCKETS]`."""
    buckets = [sorted(notices.features(line)) for line in lines]
    sizes = np.array([len(row) for row in buckets])
    parts = np.repeat(sizes**-0.5, sizes), np.concatenate(buckets), np.cumsum([0, *sizes])
    return sparse.csr_matrix(parts, (len(lines), notices.BUCKETS))


def _training_songs() -> list[Song]:
    with open(corpora.locate(corpora.get("mirex_like")) / "songs.csv", encoding="utf-8") as file:
        names = [row["artist"] for row in csv.DictReader(file)]
    names += [song.artist for song in corpora.read("nju_musicmood")]
    held_out = {key for name in names for key in artists.members(name)}
    songs = [*corpora.read("moody4q"), *corpora.read("edmonds")]
    return [song for song in songs if held_out.isdisjoint(artists.members(song.artist))]


def _lines(song: Song) -> list[str]:
    """A song's lines, less the ends, where furniture may be. `moody4q` has lost its breaks."""
    text = re.sub(r"\[[^\]]*\]", "\n", cleaning.without_markup(song.lines[0].text))
    lines = re.split(r"\s*\n\s*| (?=[A-Z](?:[a-z]|'[a-z]))", text)
    return [line for line in lines[3:-3] if line.strip()]


def _written(kind: str, songs: Sequence[Song], rng: random.Random) -> Iterator[str]:
    """Random fillings of the templates of one kind, with and without a closing mark."""
    templates = resources.files("jaxmer.datasets").joinpath("notices", "train.toml")
    for language in tomllib.loads(templates.read_text("utf-8")).values():
        for template in language[kind].splitlines():
            for _ in range(_DRAWS * (template.count("|") + 1)):
                song = rng.choice(songs)
                line = _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), template)
                line = line.replace("NUMBER", str(rng.randrange(10 ** rng.randint(1, 5))))
                line = line.replace("TITLE", song.title).replace("ARTIST", song.artist)
                yield line.strip() + rng.choice(["", "", "", ".", "!"])


if __name__ == "__main__":
    train(Path(notices.__file__).with_name(notices.WEIGHTS))
