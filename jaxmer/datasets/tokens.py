"""The one tokeniser of words and of chords, for training lines and labelled clips alike."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import spellchecker

from jaxmer.music.chords import Chord
from jaxmer.music.keys import Key

_APOSTROPHES = str.maketrans(dict.fromkeys("’‘`´ʼ′", "'"))
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_SECTION_TAG = re.compile(
    r"\[[^\[\]]{0,200}\]|\((?:repeat )?(?:chorus|verse|bridge)[\s\dx]*\)"
    r"|\b(?:chorus|verse|bridge) ?\d*:"
)
_CANNOT = re.compile(r"\bcannot\b")
_COMMON = 10_000
_VOCABLE = re.compile(r"(?:[lndbphyw]?[aeo]+h*|m+|hm+|w?h?oa+h*|y+e+a+h*|u+h+|hu+h)")


def words(text: str) -> list[str]:
    """Lower-cased words without punctuation. `don't` is one word; `cannot` is two, as `can not`."""
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).lower()
    return _WORD.findall(_CANNOT.sub("can not", text))


def clean(text: str) -> str:
    """Lower-cased and Unicode-normalised, without section tags, which can name the artist."""
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).lower()
    return " ".join(_SECTION_TAG.sub(" ", text).split())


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


def _commonness(word: str) -> int:
    return max(_dictionary().get(form, 0) for form in (word.partition("'")[0], word, word + "g"))


@functools.lru_cache(maxsize=1 << 16)
def _is_english(word: str) -> bool | None:
    if _VOCABLE.fullmatch(word) and word not in ("a", "be", "do", "he", "no", "we", "bee"):
        return None
    return word in _dictionary() or word + "g" in _dictionary()  # lovin'


@functools.cache
def _dictionary() -> dict[str, int]:
    """Each word's count in film subtitles."""
    return dict(spellchecker.SpellChecker(language="en").word_frequency.dictionary)
