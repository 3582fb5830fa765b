"""Forced alignment of lyrics to a recording: the times of each line and word, by CTC.

docs/results/alignment.md gives the method, and says how the constants here were chosen.
"""

import dataclasses
import difflib
import functools
import hashlib
import itertools
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import anyascii
import numpy as np
import scipy.special

from jaxmer.features import caches
from jaxmer.features.emissions import AcousticModel, Progress
from jaxmer.features.wav2vec2_checkpoints import MODEL
from jaxmer.models import ctc, wav2vec2
from jaxmer.music.songs import Song

MAX_LETTERS = 65_000  # With the spaces between words. An hour of songs has about 30,000.

_CACHE_FORMAT = 0
# The columns of the scores. The model's own tokens follow.
_GAP, _BLANK, _PAUSE, _WILDCARD, _SPACE, _OWN = range(6)
_DIGIT = [_WILDCARD] * 3  # The language is not known, so a digit is any three letters.
_LONGEST_WORD = 16  # In tokens. A longer one is a phrase in a script that sets no spaces.

# The weights of the log odds that a letter is sung, of which letter it is, and of a space.
_VOICING, _IDENTITY, _SPACING = 0.5, 0.4, 0.3
_PRIOR = 0.6  # The share of a letter's log frequency in the recording that is taken off.
_BLANK_COST, _PAUSE_COST = 0.09, 0.03  # Of a frame inside a word, and of one between two words.
_JUMP, _CUT, _BONUS = 50.0, 45.0, 1.8  # As `ctc.line_graph` takes them.
_LEAST_MARGIN = 1.1  # Over the reversed lyric, divided by the root of the tokens that are passed.


Spelling = list[list[int]]
"""The letters of each word of a line, as columns of the scores. Punctuation has none."""


class Word(NamedTuple):
    text: str
    start: float | None = None
    end: float | None = None


@dataclasses.dataclass(frozen=True)
class Line:
    """A written line. If it is not sung, its times and its words' are None.

    Attributes:
        text: As written.
        start: In seconds.
        end: In seconds.
        confidence: From 0 to 1, how well the sound there matches its letters.
        words: Those of `text.split()`. In a sung line, one that has no letters or is cut off by
            an end of the recording has no length.
        repeats: The line again, for each other time that it is sung, in order of time.
    """

    text: str
    start: float | None = None
    end: float | None = None
    confidence: float | None = None
    words: tuple[Word, ...] = ()
    repeats: tuple["Line", ...] = ()


@dataclasses.dataclass(frozen=True)
class Alignment:
    """The times of a song's lines.

    Attributes:
        status: "ok"; or "no_match", "no_audio", "no_words" or "too_long", and no line has times.
        reason: Why there are no times, for the user; or "".
        lines: One for each of the song's `lines`, in their order.
    """

    status: str
    reason: str
    lines: tuple[Line, ...]

    def sung(self) -> list[tuple[int, Line]]:
        """Each time that a line is sung, in order of time, with its index among `lines`."""
        found = [(at, x) for at, line in enumerate(self.lines) for x in (line, *line.repeats)]
        return sorted((x for x in found if x[1].start is not None), key=lambda x: x[1].start or 0)

    def performed(self, song: Song) -> Song:
        """The song with only its sung lines, timed and with repeats written out; or as it is."""
        lines = tuple(
            dataclasses.replace(song.lines[at], start=line.start, end=line.end)
            for at, line in self.sung()
        )
        return dataclasses.replace(song, lines=lines) if lines else song


@dataclasses.dataclass(frozen=True)
class Aligner:
    """Aligns lyrics with `model`, a wav2vec 2.0 CTC checkpoint's folder or name on the Hub."""

    model: str = MODEL

    @functools.cached_property
    def acoustic_model(self) -> AcousticModel:
        """It is downloaded, if need be, when this is first asked for."""
        return AcousticModel(self.model)

    def align(self, song: Song, progress: Progress | None = None) -> Alignment:
        """Times the lines of a loaded song, whether or not they have times. The result is cached.

        Args:
            song: With its `lines` and `waveform`.
            progress: Is told the seconds of the recording that are done, and its length.

        Raises:
            JaxmerError: If the model cannot be downloaded or read.
        """
        texts = [line.text for line in song.lines]
        if not any(character.isalpha() for text in texts for character in text):
            return _unaligned(texts, "no_words", "there are no lyrics to align")
        if (samples := song.samples_at(wav2vec2.RATE)) is None:
            return _unaligned(texts, "no_audio", "there is no recording to align the lyrics with")
        model = self.acoustic_model
        words = (word for text in texts for word in spell(text, model.characters))
        if sum(len(word) + 1 for word in words) > MAX_LETTERS:
            reason = f"the lyrics are too long to align: the limit is {MAX_LETTERS:,} letters"
            return _unaligned(texts, "too_long", reason)

        def compute() -> dict[str, Any]:
            return dataclasses.asdict(decode(model, model.emissions(samples, progress), texts))

        sound = hashlib.sha256(samples.data).hexdigest()
        found = caches.cached(["alignments", _CACHE_FORMAT, model.key, sound, texts], compute)
        return Alignment(**found | {"lines": tuple(map(_restored, found["lines"]))})


def _restored(fields: dict[str, Any]) -> Line:
    words, repeats = itertools.starmap(Word, fields["words"]), map(_restored, fields["repeats"])
    return Line(**fields | {"words": tuple(words), "repeats": tuple(repeats)})


def _unaligned(texts: Sequence[str], status: str, reason: str) -> Alignment:
    return Alignment(status, reason, tuple(map(_unsung, texts)))


def _unsung(text: str) -> Line:
    return Line(text, words=tuple(map(Word, text.split())))


def spell(text: str, characters: Mapping[str, int]) -> Spelling:
    """Spells a line. A letter that is not among `characters` is romanised, which strips accents."""
    words: Spelling = []
    for word in text.split():
        words.append([])
        for sign in unicodedata.normalize("NFKC", word).lower():
            kind = unicodedata.category(sign)
            if kind == "Nd":
                words[-1] += _DIGIT
            elif kind[0] in "LMN":
                letters = sign if sign in characters else anyascii.anyascii(sign).lower()
                words[-1] += [
                    _OWN + characters[x] for x in letters if x.isalpha() and x in characters
                ]
    return words


def frame_scores(model: AcousticModel, emissions: np.ndarray) -> np.ndarray:
    """Turns log-probabilities of tokens into each state's score, `[frames, columns]`.

    A model of speech is far too sure of itself on singing. So its odds of any letter against none,
    and its choice among the letters, are each tempered. A gap between lines scores 0.
    """
    letters = [at for sign, at in model.characters.items() if sign.isalpha()]
    chances = np.exp(emissions, dtype=float) + 1e-12
    voiced, blank = chances[:, letters].sum(1), chances[:, model.blank]
    space = chances[:, model.characters.get("|", model.blank)]
    odds = np.log(voiced / (blank + space))
    odds -= 0.4 * (np.quantile(odds, 0.85) + 1)
    shares = chances / voiced[:, None]
    prior = shares.mean(0)
    identity = np.log(shares + 0.01 * prior) - _PRIOR * np.log(prior * len(letters))
    scores = np.zeros((len(emissions), _OWN + emissions.shape[1]), np.float32)
    scores[:, _BLANK], scores[:, _PAUSE] = -_BLANK_COST, -_PAUSE_COST
    scores[:, _WILDCARD] = _VOICING * odds + _IDENTITY * np.log(0.1)
    scores[:, _SPACE] = _SPACING * np.log(space / (blank + voiced))
    scores[:, _OWN:] = _VOICING * odds[:, None] + _IDENTITY * identity
    return scores


class _Path(NamedTuple):
    score: float
    letters: list[np.ndarray]  # For each line passed: a row (line, word, frame, column) a frame.
    tokens: int  # How many it passes.


def _best_path(scores: np.ndarray, lines: Sequence[Spelling]) -> _Path:
    rows = [  # A space stands before each word but the first.
        [(at, word, x) for word, own in enumerate(line) if own for x in (_SPACE, *own)][1:]
        for at, line in enumerate(lines)
    ]
    rows = list(filter(None, rows))
    columns = [[column for *_, column in row] for row in rows]
    graph = ctc.line_graph(columns, _BLANK, _GAP, jump=_JUMP, cut=_CUT, bonus=_BONUS)
    graph.columns[np.flatnonzero(graph.columns == _SPACE) + 1] = _PAUSE
    states, score = ctc.viterbi(scores, graph)
    emitted = graph.columns[states]
    frames = np.flatnonzero((states % 2 == 1) & (emitted != _SPACE))
    letters = np.insert(np.concatenate(rows)[states[frames] // 2], 2, frames, 1)
    passes = np.split(letters, 1 + np.flatnonzero(np.diff(np.cumsum(emitted == _GAP)[frames])))
    tokens = np.count_nonzero(states[np.diff(states, prepend=0) != 0] % 2)
    return _Path(score, passes if len(frames) else [], int(tokens))


def _reversed(lines: Sequence[Spelling]) -> list[Spelling]:
    """The same words from last to first: a lyric that fits any other song as well as this does."""

    def parts(word: list[int]) -> Spelling:
        size = 4 if len(word) > _LONGEST_WORD else _LONGEST_WORD
        return [word[start : start + size] for start in range(0, len(word), size)]

    return [[part for word in line for part in parts(word)][::-1] for line in reversed(lines)]


def decode(model: AcousticModel, emissions: np.ndarray, texts: Sequence[str]) -> Alignment:
    """Aligns lines of text with what `model.emissions` gave."""
    spelled = [spell(text, model.characters) for text in texts]
    if not any(map(any, spelled)):
        return _unaligned(texts, "no_words", "the model knows none of the lyrics' letters")
    scores = frame_scores(model, emissions)
    path = _best_path(scores, spelled)
    margin = path.score - _best_path(scores, _reversed(spelled)).score
    if not path.letters or margin < _LEAST_MARGIN * path.tokens**0.5:
        return _unaligned(texts, "no_match", "these lyrics were not heard in the recording")
    sung = []
    for lines, words, frames, columns in map(np.transpose, path.letters):
        confidence = float(scipy.special.expit(3 * (scores[frames, columns].mean() + 1.4)))
        line = _timed(texts[lines[0]], words, frames * model.frame_seconds, model.frame_seconds)
        sung.append((int(lines[0]), dataclasses.replace(line, confidence=round(confidence, 2))))
    return Alignment("ok", "", _as_written(texts, sung))


def _timed(text: str, words: np.ndarray, times: np.ndarray, frame: float) -> Line:
    """A line, from the word and the time of each frame in which one of its letters is heard."""
    timed, end = [], float(times[0])
    for at, word in enumerate(text.split()):
        start, own = end, times[words == at]
        if len(own):
            start, end = float(own[0]), float(own[-1] + frame)
        timed.append(Word(word, round(start, 2), round(end, 2)))
    return Line(text, timed[0].start, timed[-1].end, words=tuple(timed))


def _as_written(texts: Sequence[str], sung: Sequence[tuple[int, Line]]) -> tuple[Line, ...]:
    """Gives each written line its times: first those that keep the written order, if any do."""
    order = [at for at, _ in sung]
    blocks = difflib.SequenceMatcher(None, sorted(set(order)), order, False).get_matching_blocks()
    in_order = {block.b + step for block in blocks for step in range(block.size)}
    found: list[list[Line]] = [[] for _ in texts]
    for number, (at, line) in enumerate(sung):
        found[at].insert(0 if number in in_order else len(sung), line)
    return tuple(
        dataclasses.replace(lines[0], repeats=tuple(lines[1:])) if lines else _unsung(text)
        for text, lines in zip(texts, found, strict=True)
    )
