"""The sung lines of a recording, with their times. An instrumental has none."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.features import caches, whisper
from jaxmer.features.whisper import RATE, Window
from jaxmer.log import logger
from jaxmer.music.songs import Segment
from jaxmer.readers import audio

MODEL = "openai/whisper-base"
_BATCH = 8
_CACHE_FORMAT = 2
_CERTAIN = 0.7  # Whisper names some language for an instrumental too, with less probability.
_SOUNDS = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♪♫🎵🎶]")  # As in "[Music]".


class Transcript(NamedTuple):
    lines: list[Segment]
    skipped_language: str = ""  # Whisper's code, if the song is in a language that is not wanted.


def _spans(samples: np.ndarray) -> Iterator[tuple[int, int]]:
    """Where each window lies. It ends in the quietest tenth of a second of its last five."""
    size, step, start = whisper.SECONDS * RATE, RATE // 10, 0
    while len(samples) - start > size + 5 * step:  # Half a second is not worth a window.
        ending = samples[start + size - 50 * step : start + size].reshape(50, step)
        stop = start + size - (49 - int(np.diff(ending).std(1).argmin())) * step - step // 2
        yield start, stop
        start = stop
    yield start, min(len(samples), start + size)


def _audible_spans(samples: np.ndarray) -> list[tuple[int, int]]:
    return [(a, b) for a, b in _spans(samples) if np.abs(samples[a:b]).max() > audio.SILENCE]


def sung_lines(window: Window) -> list[tuple[float, float, str]]:
    """The lines that are not hallucinated.

    Given an instrumental, Whisper is unsure of the language, and invents a first line that it
    thinks unlikely. It may then repeat that line with confidence, so the first decides for all.
    """
    lines = [
        (start, end, text, confidence)
        for start, end, raw, confidence in window.lines
        if re.search(r"[^\W\d_]", text := " ".join(_SOUNDS.sub(" ", raw).split()))
    ]
    letters = " ".join(line[2] for line in lines).casefold()
    # Chinese and Japanese set no spaces, so there each sign counts as a word.
    words = set(re.findall(r"[\u3040-\u9fff]|[^\W\d_]+", letters))
    if len(words) < 5 or window.language_probability < whisper.SURE or lines[0][3] < -1.5:
        return []
    if window.no_speech > 0.6 and np.mean([line[3] for line in lines]) < -1:
        return []  # Whisper's own rule.
    return [line[:3] for line in lines if line[3] > -2]


@dataclasses.dataclass(frozen=True)
class Transcriber:
    model: str = MODEL  # A name on the Hub, or a folder.
    optional: bool = False  # Whether to go on without words if the model cannot be had.
    languages: Collection[str] | None = None  # Whisper's codes, as in ("en",). None is all.

    @functools.cached_property
    def _whisper(self) -> whisper.Whisper | None:
        try:
            return whisper.Whisper(self.model)
        except JaxmerError as error:
            if not self.optional:
                raise
            logger.warning("No words are transcribed: %s.", error)
            return None

    def transcribe(self, samples: np.ndarray) -> Transcript:
        """The sung lines in one channel at `RATE`."""
        if not (model := self._whisper):
            return Transcript([])
        spans = _audible_spans(samples)
        encoded: dict[tuple[int, int], whisper.Encoded] = {}
        if self.languages is not None and len(spans) > 2:
            # A third and two thirds of the way through, there is seldom an intro or an outro.
            probes = [spans[len(spans) // 3], spans[2 * len(spans) // 3]]
            encoded = {(a, b): model.encode(samples[a:b]) for a, b in probes}
            if language := self._skipped(model.transcribe(list(encoded.values()), [0, 0], ())):
                return Transcript([], language)
        windows: list[Window] = []
        for first in range(0, len(spans), _BATCH):
            part = spans[first : first + _BATCH]
            batch = [encoded.get((a, b)) or model.encode(samples[a:b]) for a, b in part]
            windows += model.transcribe(batch, [0] * len(batch), self.languages)
        lines = _passages(zip((start / RATE for start, _ in spans), windows, strict=True))
        return Transcript(lines, "" if lines else self._skipped(windows))

    def _skipped(self, windows: Sequence[Window]) -> str:
        """The language of these windows, if it is beyond doubt and is not wanted."""
        if self.languages is None or not windows or windows[0].language in self.languages:
            return ""
        return windows[0].language if windows[0].language_probability >= _CERTAIN else ""

    def transcribe_files(self, paths: Sequence[Path]) -> Iterator[list[Segment]]:
        """The lines of many short files, several at a time. Whisper's output is cached."""
        languages = None if self.languages is None else sorted(self.languages)
        key = ["transcripts", _CACHE_FORMAT, self.model, languages]
        for windows in caches.cached_each(
            key, paths, self._transcribe_clips, batch_size=_BATCH, identify=storage.file_digest
        ):
            yield _passages((time, Window(**fields)) for time, fields in windows)

    def _transcribe_clips(self, paths: Sequence[Path]) -> list[list[tuple[float, dict]]]:
        """For each file, the start of each window that is not silent, and its `Window`'s fields."""
        clips = [audio.open_sound(path).mono(RATE) for path in paths]
        found: list[list[tuple[float, dict]]] = [[] for _ in clips]
        spans = ((n, *span) for n, clip in enumerate(clips) for span in _audible_spans(clip))
        while batch := list(itertools.islice(spans, _BATCH)):
            assert self._whisper
            encoded = [self._whisper.encode(clips[number][a:b]) for number, a, b in batch]
            windows = self._whisper.transcribe(encoded, [span[0] for span in batch], self.languages)
            for (number, start, _), window in zip(batch, windows, strict=True):
                found[number].append((start / RATE, vars(window)))
        return found


def choose(wanted: bool | None, model: str | None) -> Transcriber | None:
    """If the user has said neither, words are transcribed where Whisper is to be had."""
    if wanted is False or not (wanted or model or whisper.installed()):
        return None
    return Transcriber(model or MODEL, optional=not (wanted or model))


def _passages(windows: Iterable[tuple[float, Window]]) -> list[Segment]:
    return [
        Segment(text, round(time + start, 2), round(time + end, 2))
        for time, window in windows
        for start, end, text in sung_lines(window)
    ]
