"""Forced alignment of lyrics to a recording: the times of each line and word, by CTC.

docs/results/alignment.md gives the method, and says how the constants here were chosen.
"""

import collections
import dataclasses
import difflib
import functools
import hashlib
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import anyascii
import numpy as np
import scipy.ndimage

from jaxmer.features import caches
from jaxmer.features.emissions import AcousticModel, Progress
from jaxmer.features.wav2vec2_checkpoints import MODEL
from jaxmer.models import ctc, wav2vec2
from jaxmer.music.songs import Song

MAX_LETTERS = 65_000  # With the spaces between words. An hour of songs has about 30,000.

_CACHE_FORMAT = 4
_NO_MATCH = "these lyrics were not heard in the recording"
_WILDCARD, _SPACE, _OWN = range(ctc.GAP + 1, ctc.GAP + 4)  # Columns. The model's own come last.
_DIGIT = [_WILDCARD] * 3  # The language is not known, so a digit is any three letters.
_LONGEST_WORD = 16  # In tokens. A longer one is a phrase in a script that sets no spaces.

# Emissions. See `frame_scores`.
_ALIKE, _ALIKE_SHARE = ("aeou", "iy", "bp", "dt", "cgkq", "sxz", "mn"), 0.35
_VOICING, _CERTAINTY, _IDENTITY, _SPACING = 0.94, 0.11, 0.8, 0.25  # Powers of probabilities.
_HEARD, _UNHEARD, _WORD = 1.2, 0.1, 1.7  # Weights of a letter, and of a space.
_STRAY, _NEARBY, _NEARBY_FRAMES = 0.32, 0.68, 25  # A gap's gain from a letter, and from those near.

# Durations, as the cost of each frame until the next token.
_AFTER_VOWEL, _AFTER_CONSONANT, _AFTER_SPACE, _AFTER_LINE = 0.046, 0.154, 0.41, 0.045
_WORD_END = 0.19  # Is added after a word's last letter.
_ONSET, _ONSET_TOKENS = 0.12, 8  # Is added after a line's first tokens, or it would start early.
_TEMPOS = 1.0, 0.35  # Rates of singing, as multiples of that. The likelier is taken.

# The costs of a long gap, of a skip or a repeat, and of starting or ending within the lyric.
_REST, _JUMP, _CUT = 9.0, 22.0, 8.0
_MARGIN, _MARGIN_POWER = 0.2, 0.7  # The least lead over the reversed lyric, by the letters heard.
_UNWRITTEN = 0.1  # Once a lyric is accepted, the cost of each letter that is heard in a gap.
_CLARITY = 0.2  # The share of the lead per letter that is taken off that cost, in clear singing.
_PATHS = 32
_FEWEST = 6  # Letters. A line of which an end of the recording leaves fewer is not counted.
_NEAR = 3  # Seconds. Paths whose words are further apart on average disagree about the line.
_LEAST_CONFIDENCE = 0.4
_SILENT = 0.025  # Letters heard in a frame. Where a band masks the words, there are mostly more.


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
        confidence: The posterior probability that `start` is right to a second.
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
    """Turns log-probabilities of tokens into log likelihood ratios, `[frames, columns]`.

    A model of speech is too sure of itself on singing, and misses many letters. So its choice of a
    letter is tempered, shared with the letters that sound alike, and divided by its mean over the
    recording; and any letter may pass unheard. A gap stands for any words, so it gains where
    letters are heard, and a line must fit better than chance to take its place.
    """
    signs, letters = zip(*(x for x in model.characters.items() if x[0].isalpha()), strict=True)
    chances = np.exp(emissions) + 1e-12
    own, blank = chances[:, letters], chances[:, model.blank]
    space, voiced = chances[:, model.characters.get("|", model.blank)], own.sum(1)
    kinds = np.array([next((x for x in _ALIKE if _roman(sign) in x), sign) for sign in signs])
    alike = (kinds == kinds[:, None]).astype(np.float32)
    shares = own**_IDENTITY
    shares += _ALIKE_SHARE * (shares @ (alike / alike.sum(0)) - shares)
    shares /= shares.sum(1, keepdims=True)
    ratios = shares / shares.mean(0)
    heard = _HEARD * voiced**_VOICING / (blank + space) ** _CERTAINTY
    nearby = scipy.ndimage.uniform_filter1d(voiced, _NEARBY_FRAMES)
    scores = np.zeros((len(emissions), _OWN + emissions.shape[1]), np.float32)
    scores[:, ctc.GAP] = _STRAY * voiced + _NEARBY * nearby
    scores[:, _WILDCARD] = np.log(_UNHEARD + heard * ratios.max(1) ** 0.5)
    scores[:, _SPACE] = np.log(_WORD * (space / (blank + voiced)) ** _SPACING)
    scores[:, np.add(_OWN, letters)] = np.log(_UNHEARD + heard[:, None] * ratios)
    return scores


def _at_tempo(scores: np.ndarray, tempo: float) -> np.ndarray:
    """The scores less a gap's, if tokens come as a Poisson process at `tempo` times the rate."""
    scaled = scores - tempo * scores[:, [ctc.GAP]]
    scaled[:, ctc.GAP + 1 :] += np.log(tempo)
    scaled[:, ctc.GAP] = 0
    return scaled


def _roman(sign: str) -> str:
    """The Latin letter that a model's character sounds most like."""
    return anyascii.anyascii(sign).lower()[-1:] or sign


def _tokens(line: Spelling) -> list[tuple[int, int]]:
    """The word and the column of each token. A space stands before each word but the first."""
    return [(at, x) for at, word in enumerate(line) if word for x in (_SPACE, *word)][1:]


def _graph(model: AcousticModel, lines: Sequence[Spelling], tempo: float) -> ctc.Graph:
    """The graph of the lines that have letters. Singers hold vowels, and little else."""
    vowels = [_OWN + at for sign, at in model.characters.items() if _roman(sign) in set("aeiouy")]
    rows, holds = [[column for _, column in _tokens(line)] for line in lines if any(line)], []
    for row in rows:
        is_space = np.equal(row, _SPACE)
        costs = np.where(np.isin(row, [_WILDCARD, *vowels]), _AFTER_VOWEL, _AFTER_CONSONANT)
        costs = np.where(is_space, _AFTER_SPACE, costs + _WORD_END * np.roll(is_space, -1))
        costs[:_ONSET_TOKENS] += _ONSET
        holds += [*costs[:-1], _AFTER_LINE]
    return ctc.line_graph(rows, tempo * np.array(holds), rest=_REST, jump=_JUMP, cut=_CUT)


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
    heard = scores[:, ctc.GAP]  # About the number of letters in each frame.

    def fit(lines: Sequence[Spelling], tempo: float) -> float:
        return ctc.log_likelihood(_at_tempo(scores, tempo), _graph(model, lines, tempo))

    likelihood, tempo = max((fit(spelled, tempo), tempo) for tempo in _TEMPOS)
    backwards = list(map(_reversed, spelled))  # The mean of two orders of its lines is steadier.
    lead = likelihood - (fit(backwards, tempo) + fit(backwards[::-1], tempo)) / 2
    if lead <= _MARGIN * heard.sum() ** _MARGIN_POWER:
        return _unaligned(texts, "no_match", _NO_MATCH)

    graph, scaled = _graph(model, spelled, tempo), _at_tempo(scores, tempo)
    scaled[:, ctc.GAP] += (_CLARITY * lead / heard.sum() - _UNWRITTEN) * tempo * heard
    paths = ctc.sample_paths(scaled, graph, _PATHS)
    found = list(_consensus(spelled, graph, paths, 1 / model.frame_seconds))
    # A line that is not heard at all is believed only between two that are.
    audible = np.flatnonzero([heard[x[0, 0] : x[-1, 1]].mean() >= _SILENT for _, x, _ in found])
    if not len(audible):
        return _unaligned(texts, "no_match", _NO_MATCH)
    sung = []
    for at, frames, confidence in found[audible[0] : audible[-1] + 1]:
        times = np.round(frames * model.frame_seconds, 2).tolist()
        words = tuple(Word(text, *x) for text, x in zip(texts[at].split(), times, strict=True))
        sung.append((at, Line(texts[at], words[0].start, words[-1].end, confidence, words)))
    return Alignment("ok", "", _as_written(texts, sung))


def _consensus(
    lines: Sequence[Spelling], graph: ctc.Graph, paths: np.ndarray, second: float
) -> Iterator[tuple[int, np.ndarray, float]]:
    """Yields each sung line, its words' starts and ends in frames, `[words, 2]`, and a confidence.

    The lines are those of the medoid of `paths`. Their times are medians over the paths that have
    the same words near by, from whichever copy of a chorus. The confidence is the share of all
    paths that start those words within a `second`, which is given in frames.
    """
    owners = np.full((len(graph.columns), 2), -1, np.int32)  # The line and the word of each token.
    owners[graph.columns > ctc.GAP] = [
        (at, word) for at, line in enumerate(lines) for word, _ in _tokens(line)
    ]
    places = np.where(graph.columns == ctc.GAP, -1, np.maximum.accumulate(owners[:, 0]))[paths]
    medoid = np.argmax([(places == path)[:, path >= 0].sum() for path in places])
    passes = [list(_passes(lines, graph.columns[path], owners[path])) for path in paths]
    keys, grouped = list(map(str, lines)), collections.defaultdict(list)
    for number, own in enumerate(passes):
        for at, frames in own:
            grouped[keys[at], number].append(frames)
    by_words = collections.defaultdict(list)  # For each path that has the words, all its passes.
    for (key, _), group in grouped.items():
        by_words[key].append(np.array(group))
    end = 0
    for at, frames in passes[medoid]:
        peers = np.array([x[abs(x - frames).sum((1, 2)).argmin()] for x in by_words[keys[at]]])
        peers = peers[abs(peers - frames).mean((1, 2)) <= _NEAR * second]
        medians = np.maximum(end, np.median(peers, 0)).astype(int)
        confidence = np.sum(abs(peers[:, 0, 0] - medians[0, 0]) <= second) / len(paths)
        if confidence >= _LEAST_CONFIDENCE and medians[-1, 1] > medians[0, 0]:
            yield at, medians, round(float(confidence), 2)
            end = medians[-1, 1]


def _passes(
    lines: Sequence[Spelling], columns: np.ndarray, owners: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each line that one path goes through, and its words' starts and ends in frames.

    `columns` and `owners` are those of the path's state in each frame.
    """
    letters = np.flatnonzero((columns > ctc.GAP) & (columns != _SPACE))
    gaps = np.cumsum(columns == ctc.GAP)[letters]
    for frames in np.split(letters, 1 + np.flatnonzero(np.diff(gaps))):
        at, words = owners[frames].T
        if len(frames) and len(frames) >= min(_FEWEST, sum(map(len, lines[at[0]]))):
            edges = np.searchsorted(words, np.arange(len(lines[at[0]]) + 1))
            ends = np.append(frames[0], frames + 1)[edges[1:]]
            starts = np.where(np.diff(edges), frames.take(edges[:-1], mode="clip"), ends)
            yield int(at[0]), np.stack([starts, ends], 1)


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
