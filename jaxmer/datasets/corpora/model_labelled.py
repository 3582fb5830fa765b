"""Corpora that a language model labelled. They serve for training and tuning, never for a test.

Public corpora have few lyrics with emotions, and few plain or negated sentences. Each text here has
a probability for each of `LABELS`. The files are in `datasets/model_labels`:

- `lyrics.csv` labels songs and lines of `SOURCES`, whose own labels the model never saw. A row is
  under its text's `key`, and holds none of the words. The emotions and `neutral` are chances from
  0 to 9, and valence and arousal run from 1 to 9.
- `lines.csv` holds model-written lines, and `templates.toml` words and frames to combine. The lines
  for validation and test were written apart from the frames.
"""

import csv
import functools
import hashlib
import itertools
import random
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer.datasets import affect_labels, grouping, tokens
from jaxmer.datasets.corpora.corpus import NO_TERMS
from jaxmer.datasets.corpora.registry import read, register
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.metrics.predictions import Target
from jaxmer.music.emotions import EMOTIONS
from jaxmer.music.songs import Segment, Song

LABELS = affect_labels.TARGETS[:8]
SOURCES = ("moody4q", "nju_musicmood", "musicparsed", "tuesday_ukes", "worshipcommons")

_FOLDER = Path(__file__).parents[1] / "model_labels"
_GENERATED = 14_000
_SLOT = re.compile(r"\{([^}]+)\}")
_PLEASANT = ("glad", "calm")
_FRAME_SHARES = {"plain": 0.38, "negated": 0.43, "changed": 0.04, "neutral": 0.15}

_register = functools.partial(
    register, "lyrics", built_in=_FOLDER, model_labelled=True, labels=LABELS
)
_own = _register(license="jaxmer's own.", citation="Model-written and model-labelled.")
_borrowed = _register(**NO_TERMS, citation=f"Model-labelled, of {', '.join(SOURCES)}.")


def key(text: str) -> str:
    """Returns a checksum of a text's words, whatever their case, punctuation and line breaks."""
    return hashlib.sha256(tokens.plain(text).encode()).hexdigest()[:12]


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _segment(text: str, chances: Iterable[float]) -> Segment:
    pairs = zip(LABELS, chances, strict=False)
    return Segment(text, labels=tuple((name, float(p)) for name, p in pairs if not np.isnan(p)))


def _song(name: str, text: str, chances: Iterable[float], split: str = "train") -> Song:
    return Song(name, (_segment(text, chances),), split=split, language="en")


def _lyric_labels(folder: Path) -> dict[str, list[float]]:
    labels = {}
    for row in _rows(folder / "lyrics.csv"):
        scales = (np.array([row["valence"], row["arousal"]], int) - 1) / 8
        labels[row["key"]] = [*(int(row[n]) / 9 for n in LABELS[:6]), *scales.clip(0.03, 0.97)]
    return labels


def _source_songs() -> Iterator[tuple[str, Song, str]]:
    """Each song of `SOURCES`, between a name of its own and all its words."""
    for corpus in SOURCES:
        for number, song in enumerate(read(corpus), 1):
            yield f"{corpus} {number}", song, "\n".join(line.text for line in song.lines)


@_borrowed
def labelled_songs(folder: Path) -> Iterator[Song]:
    """Whole lyrics, with no arousal: the quadrants of their corpora describe the recordings."""
    labels = _lyric_labels(folder)
    for name, song, text in _source_songs():
        if chances := labels.get(key(text)):
            yield Song(name, (_segment(text, chances[:-1]),), song.title, song.artist)


@_borrowed
def labelled_lines(folder: Path) -> Iterator[Song]:
    """Distinct lines of 3 to 14 words. Beside the labelled ones are others, for distillation."""
    labels, found = _lyric_labels(folder), list(_source_songs())
    groups = grouping.group_songs(
        [grouping.Identity(name, song.artist, song.title, text) for name, song, text in found]
    )
    # Only artists that are not reserved for a test had whole songs labelled.
    free = {group for (*_, text), group in zip(found, groups, strict=True) if key(text) in labels}
    artists, seen = dict[str, str](), set[str]()
    for (name, song, text), group in zip(found, groups, strict=True):
        # Lines cannot show that a song is a cover, so all of a group take one artist's name.
        artist = artists.setdefault(group, song.artist or name)
        lines = {key(x.text): x.text for x in song.lines if 3 <= len(x.text.split()) <= 14}
        new = [each for each in lines if each not in seen and (each in labels or group in free)]
        if new and tokens.in_english(text):
            seen.update(new)
            segments = tuple(_segment(lines[each], labels.get(each, ())) for each in new)
            yield Song(f"lines of {name}", segments, song.title, artist, language="en")


def _templates(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "templates.toml").read_text("utf-8"))


def _generate(templates: dict[str, Any]) -> dict[str, str]:
    """Distinct sentences, each with its feeling."""
    words, rng = templates["words"], random.Random(0)
    unpleasant = [feeling for feeling in words if feeling not in _PLEASANT]

    def fill(frame: str, choices: dict[str, str]) -> str:
        return _SLOT.sub(lambda slot: rng.choice(choices[slot[1]].split(", ")), frame)

    sentences: dict[str, str] = {}
    while len(sentences) < _GENERATED:
        (kind,) = rng.choices(list(_FRAME_SHARES), list(_FRAME_SHARES.values()))
        good, bad = rng.choice(_PLEASANT), rng.choice(["sad", *unpleasant])
        feeling, opposite = rng.sample([good, bad], 2)
        frame = rng.choice(templates["frames"][kind])
        frame = rng.choices([frame, "{opening} " + frame, frame + " {ending}"], [2, 1, 1])[0]
        choices = templates["fillers"] | words[feeling] | {"before": words[opposite]["adjective"]}
        text = fill(frame, choices)
        if kind == "neutral":
            feeling = "neutral"
        elif kind == "negated":
            feeling = "let down" if feeling == good else "relieved"
        sentences.setdefault(text[0].upper() + text[1:], feeling)
    return sentences


@_own
def generated_sentences(folder: Path) -> Iterator[Song]:
    """Sentences with plain feelings and with negation, made from templates."""
    templates = _templates(folder)
    for number, (text, feeling) in enumerate(_generate(templates).items(), 1):
        yield _song(f"generated {number}", text, templates["feelings"][feeling])


@_own
def written_lines(folder: Path) -> Iterator[Song]:
    """Lines with plain feelings, in the style of lyrics."""
    feelings = _templates(folder)["feelings"]
    for number, row in enumerate(_rows(folder / "lines.csv"), 1):
        yield _song(f"written {number}", row["text"], feelings[row["feeling"]], row["part"])


@_own
def joined_lines(folder: Path) -> Iterator[Song]:
    """Texts as long as a song, each joined from training sentences of one feeling."""
    templates, rng = _templates(folder), np.random.default_rng(0)
    written = [row for row in _rows(folder / "lines.csv") if row["part"] == "train"]
    generated = _generate(templates)
    for feeling in dict.fromkeys(row["feeling"] for row in written):
        lines = [row["text"] for row in written if row["feeling"] == feeling]
        more = [text for text in generated if generated[text] == feeling]
        for number in range(40 if feeling == "neutral" else 10):
            chosen = [*rng.choice(lines, 4, replace=False), *rng.choice(more, 6, replace=False)]
            text = " ".join(rng.permutation(chosen))
            yield _song(f"joined {feeling} {number + 1}", text, templates["feelings"][feeling])


@_own
def songbook_emotions(_: Path) -> Iterator[Song]:
    """The starter songbook's lines and whole songs. All are for validation, to calibrate on."""
    for name, run in itertools.groupby(_rows(SONGBOOK / "lines.csv"), lambda row: row["song"]):
        rows, target = list(run), Target("classes", (*EMOTIONS, "neutral"))
        classes = ["neutral" if row["polarity"] == "neutral" else row["emotion"] for row in rows]
        numbers = np.array(list(map(target.names.index, classes)))
        targets = affect_labels.to_targets(target, numbers, np.zeros(len(rows)), (0, 1))
        texts, means = [row["text"] for row in rows], np.nan_to_num(targets, nan=0.5).mean(0)
        # A song has an emotion if two fifths of its lines do.
        whole = [*np.minimum(1, 2.5 * means[:5]), 0.05, np.clip(2 * means[6] - 0.5, 0.05, 0.95)]
        lines = (*map(_segment, texts, targets), _segment(" ".join(texts), whole))
        yield Song(name, lines, split="validation", language="en")
