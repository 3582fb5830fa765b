"""Short sentences with plain feelings and with negation, of which the public corpora have few.

A language model wrote and labelled them all. `templates.toml` holds words and frames to combine.
`lines.csv` holds whole lines; those for validation and test were written apart from the frames.
"""

import csv
import dataclasses
import random
import re
import tomllib
from importlib import resources

_SLOT = re.compile(r"\{([^}]+)\}")
_PLEASANT = ("glad", "calm")
_SHARES = {"plain": 0.38, "negated": 0.43, "changed": 0.04, "neutral": 0.15}


@dataclasses.dataclass(frozen=True)
class Sentence:
    """A text and its feeling.

    Attributes:
        feeling: glad, calm, sad, afraid, angry, disgusted or neutral; or, where one of those is
            denied, relieved or let down.
    """

    text: str
    feeling: str
    part: str = "train"
    negated: bool = False


def written() -> list[Sentence]:
    """Returns the whole lines, of all three parts."""
    with (resources.files(__name__) / "lines.csv").open(encoding="utf-8") as file:
        return [
            Sentence(row["text"], row["feeling"], row["part"], row["negated"] == "1")
            for row in csv.DictReader(file)
        ]


def generate(count: int, seed: int = 0) -> list[Sentence]:
    """Returns `count` distinct training sentences. A larger count begins with the same ones."""
    templates = tomllib.loads((resources.files(__name__) / "templates.toml").read_text("utf-8"))
    words, rng = templates["words"], random.Random(seed)
    unpleasant = [feeling for feeling in words if feeling not in _PLEASANT]

    def fill(frame: str, choices: dict[str, str]) -> str:
        return _SLOT.sub(lambda slot: rng.choice(choices[slot[1]].split(", ")), frame)

    sentences: dict[str, Sentence] = {}
    while len(sentences) < count:
        (kind,) = rng.choices(list(_SHARES), list(_SHARES.values()))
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
        text = text[0].upper() + text[1:]
        sentences.setdefault(text, Sentence(text, feeling, negated=kind == "negated"))
    return list(sentences.values())
