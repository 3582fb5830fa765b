"""The texts that the lyrics models learn from and are tested on, with one form of label for all."""

import collections
import csv
import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxmer.datasets import corpora, grouping, tokens
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.inference.lyrics_model import Text
from jaxmer.music.emotions import EMOTIONS, QUADRANTS
from jaxmer.music.songs import Segment
from jaxmer.readers import files
from jaxmer.shipping import lyrics_labels, lyrics_sentences

TARGETS = (*EMOTIONS, "neutral", "positive", "aroused", *QUADRANTS)
"""What a label gives a probability for. What it does not know is NaN."""

FOLDS = 5
SONGS = ("edmonds", "moody4q", "nju_musicmood")
SENTENCES = ("goemotions", "xed", "brighter", "emobank", "poem_sentiment")
SHEETS = ("musicparsed", "tuesday_ukes", "worshipcommons")
LYRICS = (*SONGS, "sheets", "labelled lines", "songbook", "songbook, songs")
"""The values of `Example.corpus` whose labelled texts are lyrics."""

_HEAD_SHARES = {"goemotions": 0.05, "xed": 0.09, "emobank": 0.14, "brighter": 0.5}
_GENERATED, _GENERATED_FOR_HEADS, _LINES_FOR_HEADS = 14_000, 3_000, 5_000
_AROUSED = {"sadness": 0.2, "joy": 0.62, "fear": 0.75, "anger": 0.88, "disgust": 0.62}
_FEELINGS = {  # Of `lyrics_sentences`: the first eight `TARGETS`.
    "glad": (0, 1, 0, 0, 0, 0, 0.98, 0.85),
    "calm": (0, 0.9, 0, 0, 0, 0.1, 0.95, 0.2),
    "sad": (1, 0, 0, 0, 0, 0, 0.02, 0.2),
    "afraid": (0, 0, 1, 0, 0, 0, 0.03, 0.8),
    "angry": (0, 0, 0, 1, 0.2, 0, 0.02, 0.9),
    "disgusted": (0, 0, 0, 0.2, 1, 0, 0.02, 0.62),
    "neutral": (0, 0, 0, 0, 0, 1, 0.5, 0.45),
    "relieved": (0.05, 0.7, 0.03, 0.03, 0, 0.25, 0.88, 0.4),
    "let down": (0.8, 0, 0.08, 0.15, 0.05, 0.1, 0.06, 0.3),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Example:
    """A text and its label.

    Attributes:
        corpus: Where it comes from.
        part: train, validation or test; or `adapters`, for more training texts, which the heads
            do not need.
        text: As the model reads it.
        target: A probability for each of `TARGETS`, or NaN.
        group: The same for examples that must not be told apart by a split or a bootstrap.
        fold: `edmonds` is too small to split once. This is the fold in which its artist is tested.
        language: Its ISO 639-1 code.
    """

    corpus: str
    part: str
    text: Text
    target: np.ndarray
    group: str = ""
    fold: int | None = None
    language: str = "en"


def _target(known: Mapping[str, float]) -> np.ndarray:
    return np.array([known.get(name, np.nan) for name in TARGETS], np.float32)


def _chance(key: str, purpose: str) -> float:
    """A number from 0 to 1 that depends on nothing but its arguments."""
    return int.from_bytes(hashlib.sha256(f"{purpose} {key}".encode()).digest()[:4]) / 2**32


def _from_emotions(marks: Mapping[str, bool], *, song: bool = False) -> np.ndarray:
    """Emotions also tell valence and, in a sentence, arousal. So the heads learn to agree."""
    known = {name: float(marks[name]) for name in EMOTIONS if name in marks}
    present = [name for name in known if known[name]]
    if present:
        pleasant, unpleasant = "joy" in present, present != ["joy"]
        known |= {"neutral": 0, "positive": 0.5 + 0.45 * (pleasant - unpleasant)}
        if not song:
            known["aroused"] = float(np.mean([_AROUSED[name] for name in present]))
    elif not any(marks.values()):
        known |= {"neutral": 1, "positive": 0.5, "aroused": 0.45}
    return _target(known)


def _from_polarity(polarity: str) -> np.ndarray:
    known = {"positive": 0.5, "neutral": 1} | dict.fromkeys(EMOTIONS, 0)
    if polarity == "positive":
        known |= {"positive": 0.95, "neutral": 0, "joy": 1}
    elif polarity == "negative":
        known = {"positive": 0.05, "neutral": 0, "joy": 0}
    return _target(known)


def _from_passage(line: Segment, *, song: bool = False) -> np.ndarray:
    if line.labels:
        return _from_emotions(dict(line.labels), song=song)
    if line.values:  # EmoBank's raters stay within about a point of the middle, which is 3.
        positive, aroused = np.clip(0.5 + 0.5 * (np.array(line.values) - 3), 0.03, 0.97)
        return _target({"positive": positive, "aroused": aroused})
    if line.label in QUADRANTS:
        return _target({quadrant: quadrant == line.label for quadrant in QUADRANTS})
    return _from_polarity(line.label)


def _from_feeling(feeling: str) -> np.ndarray:
    return _target(dict(zip(TARGETS, _FEELINGS[feeling], strict=False)))


def _sentences(corpus: str) -> Iterator[Example]:
    """The heads read a sample of the large corpora, with more of the rare emotions."""
    seen: set[tuple[str, ...]] = set()
    # A text that is in two parts stays in the one that is not for training.
    for item in sorted(corpora.read(corpus), key=lambda item: item.split in ("", "train")):
        line, language = item.lines[0], item.language
        text = Text(tuple(tokens.passages(line.text)), language == "en")
        target = _from_passage(line)
        if text.passages in seen or not text.passages or not np.nansum(target):
            continue
        seen.add(text.passages)
        rare = corpus != "brighter" and np.nansum(target[[0, 2, 4]]) > 0
        share = _HEAD_SHARES.get(corpus, 1) * (2.5 if rare else 1)
        part = item.split or "train"
        if corpus == "brighter" and part == "test":
            share = 1
        elif part == "train" and _chance(line.text, "part") < 0.06:
            part = "validation"
        if _chance(line.text, "sample") >= share:
            part = "adapters" if part == "train" else ""
        name = corpus if language == "en" else f"{corpus}, other languages"
        if part:
            yield Example(name, part, text, target, item.id, language=language)


def _own_sentences() -> Iterator[Example]:
    """Our sentences, alone, and joined into texts as long as a song that have one feeling."""
    generated = lyrics_sentences.generate(_GENERATED)
    for number, each in enumerate(generated):
        part = "train" if number < _GENERATED_FOR_HEADS else "adapters"
        yield Example("generated", part, _english(each.text), _from_feeling(each.feeling))
    by_feeling = collections.defaultdict(list)
    for each in lyrics_sentences.written():
        name = "written, negated" if each.negated else "written"
        yield Example(name, each.part, _english(each.text), _from_feeling(each.feeling), each.text)
        if each.part == "train":
            by_feeling[each.feeling].append(each.text)
    rng = np.random.default_rng(0)
    for feeling, lines in by_feeling.items():
        more = [each.text for each in generated if each.feeling == feeling]
        for _ in range(40 if feeling == "neutral" else 10):
            chosen = [*rng.choice(lines, 4, replace=False), *rng.choice(more, 6, replace=False)]
            text = _english(" ".join(rng.permutation(chosen)))
            yield Example("joined", "train", text, _from_feeling(feeling))


def _songbook() -> Iterator[Example]:
    """The starter songbook's lines and songs, which serve only to calibrate."""
    songs = collections.defaultdict(list)
    with (SONGBOOK / "lines.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            marks = {name: name == row["emotion"] for name in EMOTIONS}
            neutral = row["polarity"] == "neutral"
            target = _from_polarity("neutral") if neutral else _from_emotions(marks)
            songs[row["song"]].append((row["text"], target))
            yield Example("songbook", "validation", _english(row["text"]), target, row["song"])
    for name, lines in songs.items():
        texts, targets = zip(*lines, strict=True)
        means = np.nan_to_num(targets, nan=0.5).mean(0)
        # A song has an emotion if two fifths of its lines do.
        known = dict(zip(EMOTIONS, np.minimum(1, 2.5 * means[:5]), strict=True))
        known |= {"neutral": 0.05, "positive": float(np.clip(2 * means[6] - 0.5, 0.05, 0.95))}
        text = _english(" ".join(texts))
        yield Example("songbook, songs", "validation", text, _target(known), name)


def _english(text: str) -> Text:
    return Text(tuple(tokens.passages(text)), english=True)


@functools.cache
def open_examples() -> list[Example]:
    """Returns the examples that are openly licensed."""
    public = (example for corpus in SENTENCES for example in _sentences(corpus))
    return [*public, *_own_sentences(), *_songbook()]


def _reserved() -> list[grouping.Identity]:
    """What the pooling is fitted on. No song that is grouped with one of these is learned."""
    clips = corpora.read("greer_clips")
    return [
        *(grouping.Identity(f"greer {c.id}", text=c.lines[0].text, excerpt=True) for c in clips),
        *(
            grouping.Identity(f"mirex_like {s.id}", s.artist, s.title, files.read_text(s.lyrics))
            for s in corpora.read("mirex_like")
            if s.lyrics
        ),
    ]


@functools.cache
def research_examples() -> list[Example]:
    """Returns real songs and lines, with their corpora's labels, model labels, or neither.

    Songs and artists are grouped across all the corpora, and each group lies in one part.
    """
    songs = [(corpus, song) for corpus in (*SONGS, *SHEETS) for song in corpora.read(corpus)]
    texts = ["\n".join(line.text for line in song.lines) for _, song in songs]
    identities = [
        grouping.Identity(f"{corpus} {number}", song.artist or "", song.title or "", text)
        for number, ((corpus, song), text) in enumerate(zip(songs, texts, strict=True))
    ]
    groups = grouping.group_songs([*identities, *_reserved()])
    reserved = set(groups[len(songs) :])
    folds = _balanced_folds([g for (c, _), g in zip(songs, groups, strict=False) if c == "edmonds"])
    examples, labels = [], lyrics_labels.read()
    lines: dict[str, Example] = {}
    for (corpus, song), whole, group in zip(songs, texts, groups, strict=False):
        text, chance = Text.of(whole), _chance(group.rpartition("#")[0], "part")
        part = "test" if group in reserved else "validation" if chance < 0.1 else "train"
        if not (text.passages and text.english):
            continue
        if group in folds:
            part = "test" if group in reserved else "train"
        learnable = part != "test" and group not in folds
        # A song's arousal is left to the quadrants, which describe its recording.
        target = _target(labels.get(lyrics_labels.key(whole), {}) | {"aroused": np.nan})
        if corpus in SONGS:
            own = _from_passage(song.lines[0], song=True)
            target = np.where(np.isnan(own), target, own) if learnable else own
            examples.append(Example(corpus, part, text, target, group, folds.get(group)))
        elif learnable and not np.isnan(target).all():
            examples.append(Example("sheets", part, text, target, group))
        elif learnable and part == "train":
            examples.append(Example("unlabelled songs", "adapters", text, target, group))
        for line in song.lines if learnable else ():
            if 3 <= len(line.text.split()) <= 14:
                key = lyrics_labels.key(line.text)
                target = _target(labels.get(key, {}))
                lines[key] = Example("labelled lines", part, _english(line.text), target, group)
    return [*examples, *_lines(lines), *_rated_lines()]


def _balanced_folds(groups: Sequence[str]) -> dict[str, int]:
    """Each group, the largest first, joins the fold with fewest songs."""
    sizes, folds = np.zeros(FOLDS), {}
    for group, count in collections.Counter(groups).most_common():
        folds[group] = int(sizes.argmin())
        sizes[folds[group]] += count
    return folds


def _lines(lines: Mapping[str, Example]) -> Iterator[Example]:
    """Those without a label are for `large` to label. None has the words of a tested line."""
    tested = [clip.lines[0].text for clip in corpora.read("greer_clips")]
    tested += [each.text for each in lyrics_sentences.written() if each.part != "train"]
    unlabelled = 0
    for key in sorted(lines.keys() - set(map(lyrics_labels.key, tested))):
        if not (line := lines[key]).text.passages:
            continue
        if not np.isnan(line.target).all():
            yield line
        elif line.part == "train":
            part = "train" if (unlabelled := unlabelled + 1) <= _LINES_FOR_HEADS else "adapters"
            yield dataclasses.replace(line, corpus="lines", part=part)


def _rated_lines() -> Iterator[Example]:
    for clip in corpora.read("greer_clips"):
        if clip.lines[0].label and (text := _english(clip.lines[0].text)).passages:
            yield Example("greer", "test", text, _from_polarity(clip.lines[0].label), clip.artist)
