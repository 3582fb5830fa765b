"""Forced alignment of lyrics to a recording: the times of each line and word, by CTC.

docs/results/alignment.md gives the method, and says how the constants here were chosen.
"""

import dataclasses
import difflib
import functools
import hashlib
import itertools
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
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

_CACHE_FORMAT = 3
_NO_MATCH = "these lyrics were not heard in the recording"
# The columns of the scores. The model's own tokens follow.
_GAP, _BLANK, _PAUSE, _WILDCARD, _SPACE, _OWN = range(6)
_DIGIT = [_WILDCARD] * 3  # The language is not known, so a digit is any three letters.
_LONGEST_WORD = 16  # In tokens. A longer one is a phrase in a script that sets no spaces.

# The weights of the log odds that a letter is sung, of which letter it is, and of a space.
_VOICING, _IDENTITY, _SPACING = 0.5, 0.4, 0.3
_PRIOR = 0.6  # The share of a letter's log frequency in the recording that is taken off.
_BLANK_COST, _PAUSE_COST = 0.09, 0.03  # Of a frame inside a word, and of one between two words.
_ONSET, _ONSET_COST = 8, 0.05  # A line's first blanks cost more, or it would start too early.
_BONUS = 1.8  # For each token. It about offsets the cost of a letter where nothing is sung.
_JUMP, _CLEAR_JUMP = 50.0, 25.0  # The cost of a skip or a repeat; and where the words are clear.
_FEWEST = 6  # Letters. A line of which an end of the recording leaves fewer is not counted.
_FASTEST = 18  # Tokens a second. A lyric with more for its recording is taken to outlast it.

# A margin is how much more a path scores than that of the reversed lyric, in the same frames.
_LEAST_MARGIN = 1.0  # Divided by the root of the number of tokens passed.
_CLEAR_MARGIN = 0.3  # For each token.
_EXPECTED, _WRITTEN, _REPEATED, _SWITCH = 0.4, 0.15, -0.05, 15.0  # See `_supported`.

_CONFIDENCE = 2.7, -1.1  # A logistic regression of "starts within 1 s" on the score of a token.
_LEAST_CONFIDENCE = 0.1  # A short line that is not sung costs less to squeeze in than to skip.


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
        confidence: An estimate of the probability that `start` is right to a second.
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
        if _length(spell(text, model.characters) for text in texts) > MAX_LETTERS:
            reason = f"the lyrics are too long to align: the limit is {MAX_LETTERS:,} letters"
            return _unaligned(texts, "too_long", reason)

        def compute() -> dict[str, Any]:
            return dataclasses.asdict(decode(model, model.emissions(samples, progress), texts))

        sound = hashlib.sha256(samples.data).hexdigest()
        found = caches.cached(["alignments", _CACHE_FORMAT, model.key, sound, texts], compute)
        return Alignment(found["status"], found["reason"], tuple(map(_restored, found["lines"])))


def _restored(fields: dict[str, Any]) -> Line:
    words, repeats = itertools.starmap(Word, fields["words"]), map(_restored, fields["repeats"])
    return dataclasses.replace(Line(**fields), words=tuple(words), repeats=tuple(repeats))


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


def _length(lines: Iterable[Spelling]) -> int:
    """The letters, and a space after each word."""
    return sum(len(word) + 1 for line in lines for word in line if word)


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
    gains: np.ndarray  # What each frame adds to the score, but for jumps.
    tokens: np.ndarray  # Whether each frame starts a token.
    # Each time that it goes through a line: the frames of its letters, and their line and word.
    passes: list[tuple[np.ndarray, int, np.ndarray]]


def _best_path(scores: np.ndarray, lines: Sequence[Spelling], jump: float, cut: float) -> _Path:
    rows = [  # A space stands before each word but the first.
        [(at, word, x) for word, own in enumerate(line) if own for x in (_SPACE, *own)][1:]
        for at, line in enumerate(lines)
        if any(line)
    ]
    columns = [[column for *_, column in row] for row in rows]
    graph = ctc.line_graph(columns, _BLANK, _GAP, jump=jump, cut=cut, bonus=_BONUS)
    graph.columns[np.flatnonzero(graph.columns == _SPACE) + 1] = _PAUSE
    for gap, row in zip(graph.gaps, rows, strict=False):
        graph.arcs[:2, gap + 2 : gap + 2 * min(_ONSET + 1, len(row)) : 2] -= _ONSET_COST
    states, score = ctc.viterbi(scores, graph)

    emitted, is_token = graph.columns[states], states % 2 == 1
    starts = is_token & (np.diff(states, prepend=0) != 0)
    gains = scores[np.arange(len(states)), emitted] + _BONUS * starts
    letters, owners, passes = np.flatnonzero(is_token & (emitted != _SPACE)), np.vstack(rows), []
    for frames in np.split(letters, 1 + np.diff(np.cumsum(emitted == _GAP)[letters]).nonzero()[0]):
        line, words, _ = owners[states[frames] // 2].T
        if len(frames) and len(set(states[frames])) >= min(_FEWEST, sum(map(len, lines[line[0]]))):
            passes.append((frames, int(line[0]), words))
    return _Path(score, gains, starts, passes)


def _reversed(line: Spelling) -> Spelling:
    """The same words from last to first, which fit any other song as well as the line does."""
    parts = []
    for word in line:
        size = 4 if len(word) > _LONGEST_WORD else _LONGEST_WORD
        parts += [word[start : start + size] for start in range(0, len(word), size)]
    return parts[::-1]


def decode(model: AcousticModel, emissions: np.ndarray, texts: Sequence[str]) -> Alignment:
    """Aligns lines of text with what `model.emissions` gave."""
    spelled = [spell(text, model.characters) for text in texts]
    if not any(map(any, spelled)):
        return _unaligned(texts, "no_words", "the model knows none of the lyrics' letters")
    scores = frame_scores(model, emissions)
    is_excerpt = _length(spelled) > _FASTEST * len(scores) * model.frame_seconds
    cut = 0.0 if is_excerpt else 0.9  # As a share of a jump, which it is then preferred to.
    backwards = list(map(_reversed, spelled))  # The mean of two orders of its lines is steadier.
    lyrics = spelled, backwards[::-1], backwards
    path, null, other = (_best_path(scores, lyric, _JUMP, cut * _JUMP) for lyric in lyrics)
    margin, tokens = path.score - (null.score + other.score) / 2, path.tokens.sum()
    if margin <= _LEAST_MARGIN * tokens**0.5:
        return _unaligned(texts, "no_match", _NO_MATCH)
    if margin > _CLEAR_MARGIN * tokens:
        path = _best_path(scores, spelled, _CLEAR_JUMP, cut * _CLEAR_JUMP)
    spans = [slice(frames[0], frames[-1] + 1) for frames, _, _ in path.passes]
    counts, gains, null_gains = (
        np.array([each[span].sum() for span in spans])
        for each in (path.tokens, path.gains, null.gains)
    )
    ranks = np.cumsum(list(map(any, spelled))).take([at for _, at, _ in path.passes])
    confidences = scipy.special.expit(_CONFIDENCE[0] * gains / counts + _CONFIDENCE[1])
    sung = []
    for number in _supported(ranks, gains - null_gains, counts):
        frames, at, words = path.passes[number]
        timed = _timed(texts[at].split(), words, frames, model.frame_seconds)
        if (confidence := round(float(confidences[number]), 2)) >= _LEAST_CONFIDENCE:
            sung.append((at, Line(texts[at], timed[0].start, timed[-1].end, confidence, timed)))
    if not sung:
        return _unaligned(texts, "no_match", _NO_MATCH)
    return Alignment("ok", "", _as_written(texts, sung))


def _supported(lines: np.ndarray, margins: np.ndarray, tokens: np.ndarray) -> list[int]:
    """Which passes through lines to believe. A path also fills solos and ad libs with lines.

    Each token must earn the share `_EXPECTED` of the song's mean margin. It is given `_WRITTEN`
    in a line's best pass, and `_REPEATED` in any other. One line is little evidence, so to keep one
    and drop the next, or the reverse, costs `_SWITCH` unless a jump lies between them.

    Args:
        lines: Each pass's line, as its place among the lines that have letters.
        margins: Each pass's margin.
        tokens: Each pass's number of tokens.
    """
    best = {lines[number]: number for number in np.argsort(margins)}
    priors = np.where(np.isin(range(len(lines)), list(best.values())), _WRITTEN, _REPEATED)
    values = margins + tokens * (priors - _EXPECTED * max(0, margins.sum() / max(1, tokens.sum())))
    costs = _SWITCH * (np.diff(lines, prepend=-1) == 1)
    lead, leads = 0.0, []  # Viterbi in two states: the score if a pass is kept, less if dropped.
    for value, cost in zip(values, costs, strict=True):
        leads.append(lead := value + np.clip(lead, -cost, cost))
    kept, threshold = [], 0.0
    for number in reversed(range(len(lines))):
        if keep := leads[number] > threshold:
            kept.append(number)
        threshold = -costs[number] if keep else costs[number]
    return kept[::-1]


def _timed(
    texts: Sequence[str], words: np.ndarray, frames: np.ndarray, seconds: float
) -> tuple[Word, ...]:
    """A line's words, from the word of each frame, `seconds` long, in which a letter is heard."""
    timed, end = [], frames[0]
    for at, text in enumerate(texts):
        own = frames[words == at]
        start, end = (own[0], own[-1] + 1) if len(own) else (end, end)
        timed.append(Word(text, round(float(start * seconds), 2), round(float(end * seconds), 2)))
    return tuple(timed)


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
