"""Restores censored and elongated English, such as `f**k` and `pleeease`, for a model to read."""

import functools
import itertools
import re

import spellchecker

# The likeliest first, since `s**t` fits several.
SWEAR_WORDS = tuple(
    stem + ending
    for stem, endings in {
        "fuck": "ing in ed er ers s",
        "shit": "s ty",
        "bitch": "es ing in",
        "damn": "ed it",
        "ass": "es hole holes",
        "hell": "",
        "dick": "s head",
        "piss": "ed ing",
        "motherfuck": "er ers ing in a",
        "bullshit": "",
        "goddamn": "ed",
        "bastard": "s",
        "pussy": "",
        "cunt": "s",
        "whore": "s",
        "slut": "s",
        "cock": "",
        "crap": "",
    }.items()
    for ending in ("", *endings.split())
)
_TOKEN = re.compile(r"(?:[^\W\d]|[*#@$%]|(?<=[^\s!])(?:!(?=[^\W\d])|-))+")
_MASK = re.compile(r"[*#@$%!_-]")
_STARRED = re.compile(r"(?<![\w*])\w+(?:(?:\*+\w+)+\**|\*\*+)")
_RUN, _LONG_RUN = re.compile(r"([a-z])(?:-?\1)+"), re.compile(r"([a-z])(?:-?\1){2}")
_MAX_LETTERS, _MAX_RUNS = 80, 6


def restored(text: str) -> str:
    """The text, with each censored or elongated English word as the dictionary spells it."""
    return _TOKEN.sub(lambda token: _restored(token[0]), text)


def without_censored(text: str) -> str:
    """Leaves out words with stars in them, whose letters tell nothing of their language."""
    return _STARRED.sub(" ", text) if "*" in text else text


@functools.cache
def dictionary() -> dict[str, int]:
    """Each word's count in film subtitles."""
    return dict(spellchecker.SpellChecker(language="en").word_frequency.dictionary)


@functools.lru_cache(maxsize=1 << 16)
def _restored(token: str) -> str:
    if len(token) > _MAX_LETTERS:
        return token
    if word := _uncensored(token.lower()) or _shortened(token.lower()):
        return (
            word.upper() if token.isupper() else word.capitalize() if token[0].isupper() else word
        )
    parts = re.split(r"([*_-]+)" if "*" not in token.strip("*") else r"(-+)", token)
    return "".join(map(_restored, parts)) if sum(map(bool, parts)) > 1 else token


def _uncensored(token: str) -> str | None:
    """Stars around a word stress it, and one or two dashes after it break it off."""
    masked = [bool(_MASK.match(character)) for character in token]
    if not any(masked) or (masked[0] and masked[-1]) or re.search(r"^-|[a-z]--?$", token):
        return None
    patterns = [_MASK.sub(".", token)]
    if not masked[0] and re.search(r"\*\w|\*\*", token):  # The stars may be miscounted.
        patterns.append(re.sub(r"\.+", ".{1,4}", patterns[0]))
    return next((w for each in patterns for w in SWEAR_WORDS if re.fullmatch(each, w)), None)


def _shortened(token: str) -> str | None:
    """If a letter comes thrice running, the commonest word that has each run once or twice."""
    parts = _RUN.split(token)
    if not _LONG_RUN.search(token) or len(parts) > 2 * _MAX_RUNS + 1 or len(set(token)) == 1:
        return None
    choices = [(part, 2 * part) if at % 2 else (part,) for at, part in enumerate(parts)]
    counts = dictionary()
    forms = list(map("".join, itertools.product(*choices)))
    known = [form for form in forms if form in counts or form in SWEAR_WORDS]
    known = known or [form for form in forms if form.endswith("in") and f"{form}g" in counts]
    return max(known, key=lambda form: counts.get(form, 0), default=None)
