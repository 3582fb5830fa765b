"""Finds text that nobody sings by its wording, with logistic regression on hashed n-grams.

A notice stands in place of a lyric ("Sorry, no lyrics found"), and furniture stands around one
("Write a comment"). One classifier tells both from sung lines, and a second tells them apart.
`python -m jaxmer.experiments.notice_training` trains them.
"""

import functools
import re
import zlib
from collections.abc import Mapping, Sequence
from importlib import resources

import numpy as np

BUCKETS = 1 << 17
WEIGHTS = "notice_weights.npz"

# Log odds that a line is unsung, chosen on the validation artists.
_CERTAIN = 3.0  # Above this, furniture goes wherever it stands.
_UNSUNG = 1.0  # Above this, a line goes from the end of a lyric.
_LIKELY = 0.0  # Above this, it counts towards a text that is all notice.
_SUNG = -2.5  # Up to this, it stays even among furniture.
_NOTICE = 1.0  # The log odds that an unsung line is a notice.
_MAX_LENGTH = 1_000  # Characters. A longer line is a lyric whose line breaks were lost.
_MAX_LINES = 10_000  # No song has more.
_MAX_DOUBTFUL = 3  # Lines in a row, such as a title and an artist among furniture.
_FEW_WORDS = 5

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: a token a character.
_TOKEN = re.compile(rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0dff])+|\S")


def features(line: str) -> list[int]:
    """The distinct buckets of a line's token 1- to 3-grams and its words' character n-grams."""
    tokens = _TOKEN.findall(re.sub(r"\d{4,}|\b\d\d?\b", "0", line.casefold().replace("’", "'")))
    padded = ["^", *tokens, "$"]
    grams = (padded[i : i + n] for n in (2, 3) for i in range(len(padded) - n + 1))
    buckets = {_bucket(" ".join(gram)) for gram in grams}
    return list(buckets.union(*map(_subwords, tokens)))


@functools.lru_cache(maxsize=1 << 14)
def _subwords(token: str) -> tuple[int, ...]:
    word = f"<{token}>"
    grams = (word[i : i + n] for n in (4, 5) for i in range(len(word) - n + 1))
    return tuple(map(_bucket, (token, word, *grams)))


def _bucket(gram: str) -> int:
    return zlib.crc32(gram.encode(errors="replace")) % BUCKETS


def log_odds(line: str) -> tuple[float, float]:
    """That a line is unsung; and that, if so, it is a notice and not furniture."""
    if len(line) > _MAX_LENGTH:
        return -np.inf, -np.inf
    weights, scale, bias = _model()
    buckets = features(line)
    unsung, notice = weights[buckets].sum(0) * scale / len(buckets) ** 0.5 + bias
    return unsung, notice


@functools.cache
def _model() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights in int8, `[BUCKETS, 2]`, and the scale and the bias of each column."""
    with resources.files(__package__).joinpath(WEIGHTS).open("rb") as file, np.load(file) as stored:
        return stored["weights"], stored["scale"], stored["bias"]


def are_sung(lines: Sequence[str]) -> list[bool]:
    """Whether each of a text's lines is sung, by its wording and its place.

    Args:
        lines: The text's lines in order, none of them empty.
    """
    if len(lines) > _MAX_LINES:
        return [True] * len(lines)
    scores = {line: log_odds(line) for line in set(lines)}
    if _is_notice(scores):
        return [False] * len(lines)
    ordered = [scores[line] for line in lines]
    # Songs apologise and lose their words too, so within a lyric a notice needs more evidence.
    odds = [x - (_CERTAIN - _UNSUNG) * (notice > _NOTICE) for x, notice in ordered]
    start, stop = _unsung_run(odds), len(odds) - _unsung_run(odds[::-1])
    if start >= stop:  # Furniture at both ends is no reason to drop doubtful lines between.
        return [x <= _UNSUNG for x in odds]
    body = set(lines[start:stop])  # A line at an end is sung if the body repeats it.
    furniture = {line for line, (x, notice) in scores.items() if x > _CERTAIN and notice < 0}
    return [line in body and line not in furniture for line in lines]


def _unsung_run(odds: Sequence[float]) -> int:
    """How many lines at the start are unsung. A few doubtful ones go if an unsung one follows."""
    length = 0
    for count, unsung in enumerate(odds, 1):
        if unsung > _UNSUNG:
            length = count
        elif unsung <= _SUNG or count - length > _MAX_DOUBTFUL:
            break
    return length


def _is_notice(scores: Mapping[str, tuple[float, float]]) -> bool:
    """Whether a whole text is a notice, by the log odds of each of its distinct lines.

    Much of it must be notices, and the rest no more than an "Oops!", a title or furniture.
    """
    notices = {x for x, (odds, notice) in scores.items() if odds > _LIKELY and notice > _NOTICE}
    rest = {x for x, (odds, _) in scores.items() if odds <= _UNSUNG} - notices
    if 2 * sum(map(len, notices)) <= sum(map(len, rest)):
        return False
    sung = [line for line in rest if scores[line][0] <= _SUNG]
    return len(sung) <= 2 and all(map(_is_caption, sung))  # A title and an artist.


def _is_caption(line: str) -> bool:
    """Whether it is a few words in capitals."""
    words = line.split()
    return len(words) <= _FEW_WORDS and all(
        word[0].isupper() for word in words if len(word) > 3 or word == words[0]
    )
