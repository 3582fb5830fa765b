"""Reads the public corpora of labelled text, each in its own layout."""

import csv
import dataclasses
import functools
import io
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.readers import files, labels, lyric_files, synced

# The Ekman grouping of Demszky et al. 2020, less surprise and neutral, which the paper lacks.
_EKMAN = {
    "anger": "anger annoyance disapproval",
    "disgust": "disgust",
    "fear": "fear nervousness",
    "joy": "joy amusement approval excitement gratitude love optimism relief "
    "pride admiration desire caring",
    "sadness": "sadness disappointment embarrassment grief remorse",
}


def _csv(path: Path) -> Iterator[dict[str, str]]:
    return csv.DictReader(io.StringIO(files.read_text(path)))


def moody4q(folder: Path) -> Iterator[Lyrics]:
    for split in ("train", "val", "test"):
        for row in _csv(folder / "datasets" / f"{split}_dataset.csv"):
            line = Passage(row["lyrics"], label=row["emotion_4Q"])
            yield Lyrics(row[""], (line,), row["title"], row["artist"], split=labels.SPLITS[split])


def nju_musicmood(folder: Path) -> Iterator[Lyrics]:
    for info in sorted(folder.glob("NJU_MusicMood_v1.0/*/*/info.txt")):
        mood, split = (name.lower() for name in info.parts[-3:-1])
        # A few names are in a Chinese encoding. They serve only to group songs.
        for row in filter(str.strip, files.read_bytes(info).decode(errors="replace").splitlines()):
            number, title, *artists, seconds = row.split(":")
            (song,) = lyric_files.read_lyrics(info.with_name(f"{mood}_{number}.txt"))
            yield dataclasses.replace(
                song,
                id=f"{split}/{song.id}",
                lines=tuple(dataclasses.replace(line, label=mood) for line in song.lines),
                title=title,
                artist=artists[-1] if artists else "",
                duration=synced.parse_time(seconds),
                split=split,
            )


def goemotions(folder: Path, *, neutral: bool = False) -> Iterator[Lyrics]:
    """The comments whose labels all fall under one of the five emotions, or are `neutral`."""
    folder = folder / "data" / "original"
    groups = {fine: group for group, names in _EKMAN.items() for fine in names.split()}
    groups["neutral"] = "neutral" * neutral
    names = [groups.get(fine, "") for fine in files.read_text(folder / "labels.txt").split()]
    for split in ("train", "dev", "test"):
        for text, numbers, name in _tsv(folder / f"{split}.tsv"):
            label, *others = {names[int(number)] for number in numbers.split(",")}
            if label and not others:
                yield Lyrics(name, (Passage(text, label=label),), split=labels.SPLITS[split])


def emobank(folder: Path) -> Iterator[Lyrics]:
    for row in _csv(folder / "corpus" / "emobank.csv"):
        line = Passage(row["text"], values=(float(row["V"]), float(row["A"])))
        yield Lyrics(row["id"], (line,), split=labels.SPLITS[row["split"]])


def _tsv(path: Path) -> list[list[str]]:
    return [row.split("\t") for row in files.read_bytes(path).decode().rstrip().split("\n")]


def xed(folder: Path, *, neutral: bool = False) -> Iterator[Lyrics]:
    """The lines whose only label is one of the five emotions; and if asked, the `neutral` ones."""
    for row, (_, text, *_) in enumerate(_tsv(folder / "AnnotatedData" / "neu_en.txt") * neutral, 1):
        yield Lyrics(f"xed neutral row {row}", (Passage(text, label="neutral"),))
    names = {"1": "anger", "3": "disgust", "4": "fear", "5": "joy", "6": "sadness"}
    for row, (text, numbers) in enumerate(_tsv(folder / "AnnotatedData" / "en-annotated.tsv"), 1):
        if label := names.get(numbers.strip()):
            yield Lyrics(f"xed row {row}", (Passage(text, label=label),))


def poem_sentiment(folder: Path) -> Iterator[Lyrics]:
    """The lines that are not mixed."""
    for split in ("train", "dev", "test"):
        for row, text, number in _tsv(folder / "data" / f"{split}.tsv"):
            if label := {"-1": "negative", "0": "neutral", "1": "positive"}.get(number.strip()):
                line = Passage(text, label=label)
                yield Lyrics(f"{split} row {row}", (line,), split=labels.SPLITS[split])


def polarities(name: str, folder: Path) -> list[tuple[str, str]]:
    """The lines of one of `POLAR`, each negative, neutral or positive. Joy is the one positive."""
    names = {"joy": "positive", "positive": "positive", "neutral": "neutral"}
    lines = (song.lines[0] for song in POLAR[name](folder))
    return [(line.text, names.get(line.label, "negative")) for line in lines]


POLAR: dict[str, Callable[[Path], Iterator[Lyrics]]] = {
    "poem_sentiment": poem_sentiment,
    "xed": functools.partial(xed, neutral=True),
    "goemotions": functools.partial(goemotions, neutral=True),
}
READERS: dict[str, Callable[[Path], Iterator[Lyrics]]] = {
    reader.__name__: reader
    for reader in (moody4q, nju_musicmood, goemotions, emobank, xed, poem_sentiment)
}
