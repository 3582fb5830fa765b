"""The sung lines of a recording, with their times. An instrumental has none."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.features import whisper
from jaxmer.features.whisper import RATE, Heard
from jaxmer.log import logger
from jaxmer.music.lyrics import Passage
from jaxmer.readers import audio

MODEL = "openai/whisper-base"
_BATCH = 8
_CACHE_FORMAT = 1
_SOUNDS = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♪♫🎵🎶]")  # As in "[Music]".


def _windows(samples: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each window ends in the quietest tenth of a second of its last five."""
    size, step, start = whisper.SECONDS * RATE, RATE // 10, 0
    while len(samples) - start > size + 5 * step:  # Half a second is not worth a window.
        ending = samples[start + size - 50 * step : start + size].reshape(50, step)
        stop = start + size - (49 - int(np.diff(ending).std(1).argmin())) * step - step // 2
        yield start, stop
        start = stop
    yield start, min(len(samples), start + size)


def sung(heard: Heard) -> list[tuple[float, float, str]]:
    """The lines to believe.

    Given an instrumental, Whisper is unsure of the language, and invents a first line that it
    thinks unlikely. It may then repeat that line with confidence, so the first decides for all.
    """
    lines = [
        (start, end, text, confidence)
        for start, end, raw, confidence in heard.lines
        if re.search(r"[^\W\d_]", text := " ".join(_SOUNDS.sub(" ", raw).split()))
    ]
    letters = " ".join(line[2] for line in lines).casefold()
    # Chinese and Japanese set no spaces, so there each sign counts as a word.
    words = set(re.findall(r"[\u3040-\u9fff]|[^\W\d_]+", letters))
    if len(words) < 5 or heard.language_probability < 0.5 or lines[0][3] < -1.5:
        return []
    if heard.no_speech > 0.6 and np.mean([line[3] for line in lines]) < -1:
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

    def transcribe(self, samples: np.ndarray) -> list[Passage]:
        """The sung lines in one channel at `RATE`."""
        return _lines(self._hear([samples])[0]) if self._whisper else []

    def transcribe_files(self, paths: Sequence[Path]) -> Iterator[list[Passage]]:
        """The same for many short files, several at a time. What Whisper heard is cached."""
        for first in range(0, len(paths), _BATCH):
            places = {path: self._place(path) for path in paths[first : first + _BATCH]}
            new = [path for path, place in places.items() if not place.exists()]
            found = self._hear([audio.open_sound(path).mono(RATE) for path in new])
            for path, windows in zip(new, found, strict=True):
                storage.write_json(places[path], [(time, vars(heard)) for time, heard in windows])
            for path in paths[first : first + _BATCH]:
                yield _lines([(t, Heard(**heard)) for t, heard in storage.read_json(places[path])])

    def _place(self, path: Path) -> Path:
        key = storage.digest([_CACHE_FORMAT, self.model, storage.file_digest(path)])
        return storage.cache_folder() / "transcripts" / f"{key}.json"

    def _hear(self, songs: Sequence[np.ndarray]) -> list[list[tuple[float, Heard]]]:
        """For each song, the start of each window that is not silent, and what was heard in it."""
        found: list[list[tuple[float, Heard]]] = [[] for _ in songs]
        windows = (
            (number, start / RATE, song[start:stop])
            for number, song in enumerate(songs)
            for start, stop in _windows(song)
            if np.abs(song[start:stop]).max() > audio.SILENCE
        )
        while batch := list(itertools.islice(windows, _BATCH)):
            numbers, times, samples = zip(*batch, strict=True)
            assert self._whisper
            heard = self._whisper.hear(samples, numbers)
            for number, time, window in zip(numbers, times, heard, strict=True):
                found[number].append((time, window))
        return found


def choose(wanted: bool | None, model: str | None) -> Transcriber | None:
    """If the user has said neither, words are transcribed where Whisper is to be had."""
    if wanted is False or not (wanted or model or whisper.installed()):
        return None
    return Transcriber(model or MODEL, optional=not (wanted or model))


def _lines(windows: Sequence[tuple[float, Heard]]) -> list[Passage]:
    return [
        Passage(text, round(time + start, 2), round(time + end, 2))
        for time, heard in windows
        for start, end, text in sung(heard)
    ]
