"""The one tokeniser of words and of chords, for training lines and labelled clips alike."""

import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from jaxmer.datasets import spelling
from jaxmer.music.chords import Chord
from jaxmer.music.keys import Key

PASSAGE_WORDS = 48

_REPEAT = 6
# Thai, Lao, Burmese, Khmer, and Japanese and Chinese with their punctuation.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff"
_UNIT = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_NEEDLESS_SPACE = re.compile(rf"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")
_APOSTROPHES = str.maketrans(dict.fromkeys("’‘`´ʼ′", "'"))
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_SECTION_TAG = re.compile(
    r"\[[^\[\]]{0,200}\]|\((?:repeat )?(?:chorus|verse|bridge)[\s\dx]*\)"
    r"|\b(?:chorus|verse|bridge) ?\d*:",
    re.IGNORECASE,
)
_CANNOT = re.compile(r"\bcannot\b")
_COMMON = 10_000
# Common words of other languages that the English dictionary also has.
_FOREIGN = frozenset(
    re.findall(
        r"\w+",
        "al amor che como das del dem der di du e el en es est et eu ich il ja je las les "
        "los mas mi mir mit mon nada nos para pas por que se si su te tu un una und y",
    )
)
_VOCABLE = re.compile(r"(?:[lndbphyw]?[aeo]+h*|m+|hm+|w?h?oa+h*|y+e+a+h*|u+h+|hu+h)")


def words(text: str) -> list[str]:
    """Lower-cased words without punctuation. `don't` is one word; `cannot` is two, as `can not`."""
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).lower()
    return _WORD.findall(_CANNOT.sub("can not", text))


def plain(text: str) -> str:
    """Its `words` with a space between them, by which two spellings of a line are compared."""
    return " ".join(words(text))


def tidy(text: str) -> str:
    """Unicode-normalised, on one line, and without section tags, which can name the artist."""
    text = " ".join(unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).split())
    return " ".join(_SECTION_TAG.sub(" ", text).split())


def clean(text: str) -> str:
    """As `tidy`, in lower case."""
    return tidy(text).lower()


def passages(text: str) -> list[str]:
    """Cuts a text into even runs of at most `PASSAGE_WORDS` words, without what it repeats.

    Only the order of the words counts, so the result is the same however the lines are broken.
    A run of `_REPEAT` words or more that has come before, such as a chorus, is left out.
    In a script without spaces, each character counts as a word. Censored and elongated English
    is spelled out.
    """
    written = _UNIT.findall(spelling.restored(tidy(text)))
    keys = ["".join(words(unit)) or unit for unit in written]
    if not any(character.isalpha() for key in keys for character in key):
        return []
    first: dict[tuple[str, ...], int] = {}
    new = [True] * len(written)
    for start in range(len(keys) - _REPEAT + 1):
        if first.setdefault(tuple(keys[start : start + _REPEAT]), start) <= start - _REPEAT:
            new[start : start + _REPEAT] = [False] * _REPEAT
    kept = list(itertools.compress(written, new))
    count = math.ceil(len(kept) / PASSAGE_WORDS)
    edges = itertools.pairwise(len(kept) * part // count for part in range(count + 1))
    return [_NEEDLESS_SPACE.sub("", " ".join(kept[start:end])) for start, end in edges]


def length(text: str) -> int:
    """The number of words, as `passages` counts them."""
    return len(_UNIT.findall(text))


def chords(cast: Iterable[Chord], key: Key) -> list[str]:
    """Chords in Harte syntax, moved so that the key's signature is C. No word holds a colon."""
    shift = -key.signature.tonic
    return [str(chord.transpose(shift)) for chord in cast]


def is_chord(token: str) -> bool:
    return ":" in token


def english_share(song_words: Sequence[str]) -> float:
    """The share of words in an English dictionary. `la`, `ooh` and their like are not counted."""
    verdicts = [verdict for verdict in map(_is_english, song_words) if verdict is not None]
    return sum(verdicts) / len(verdicts) if verdicts else 1.0


def is_english(song_words: Sequence[str]) -> bool:
    """Whether about half are common English words. Many foreign words are rare English ones."""
    counted = [word for word in song_words if _is_english(word) is not None and not word.isdigit()]
    common = sum(_commonness(word) >= _COMMON for word in counted)
    return not counted or common >= 0.45 * len(counted) or english_share(counted) == 1


def in_english(text: str) -> bool:
    """Whether a text of any length is English: most words are in the dictionary, many common."""
    counted, known, common = _english_counts(text)
    needed = 0.5 if len(counted) < 20 and _FOREIGN.intersection(counted) else 0.4
    return known == len(counted) or (
        known >= 0.6 * len(counted) and common >= needed * len(counted)
    )


def may_be_english(line: str) -> bool:
    """Whether a line of an English song is English too. It is given the benefit of the doubt."""
    counted, known, common = _english_counts(line)
    if _FOREIGN.intersection(counted):
        return in_english(line)
    if len(counted) <= 2 and "".join(counted).isascii():
        return True
    return known == len(counted) or (known >= 0.5 * len(counted) and common >= len(counted) / 3)


def _english_counts(text: str) -> tuple[list[str], int, int]:
    """The words that can tell a language, and how many of them are English, and common English."""
    text = spelling.without_censored(spelling.restored(" ".join(_UNIT.findall(text))))
    found = [word for word in words(text) if word not in spelling.SWEAR_WORDS]
    counted = [word for word in found if _is_english(word) is not None and not word.isdigit()]
    known = [word for word in counted if _is_english(word) and word not in _FOREIGN]
    return counted, len(known), sum(_commonness(word) >= _COMMON for word in known)


def _commonness(word: str) -> int:
    return max(
        spelling.dictionary().get(form, 0) for form in (word.partition("'")[0], word, word + "g")
    )


@functools.lru_cache(maxsize=1 << 16)
def _is_english(word: str) -> bool | None:
    if _VOCABLE.fullmatch(word) and word not in ("a", "be", "do", "he", "no", "we", "bee"):
        return None
    return word in spelling.dictionary() or word + "g" in spelling.dictionary()  # lovin'
