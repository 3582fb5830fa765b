"""The sung lines of a recording, with their times, by Whisper (Radford et al. 2022).

Whisper runs through `transformers`, in windows of 30 s. Decoding is greedy. It is done here step by
step, for the confidences that tell singing from an instrumental, and so that a finished window
leaves the batch.
"""

import dataclasses
import functools
import importlib.util
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import caches, hub
from jaxmer.log import logger
from jaxmer.music.songs import Segment
from jaxmer.readers import audio

RATE, SECONDS = 16_000, 30
_FILES = ("config.json", "generation_config.json", "preprocessor_config.json", "tokenizer.json")
_MAX_TOKENS = 200
_TICK = 0.02  # Seconds between timestamp tokens.
_SURE = 0.5  # A language with a lower probability is a guess, as for an instrumental.
_LOOP = 48  # A window whose last so many tokens have but a few distinct ones is stuck.
MODEL = "openai/whisper-base"
_BATCH = 8
_CACHE_FORMAT = 2
_CERTAIN = 0.7  # Whisper names some language for an instrumental too, with less probability.
_SOUNDS = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♪♫🎵🎶]")  # As in "[Music]".


@dataclasses.dataclass(frozen=True)
class Window:
    """Whisper's output for one window.

    A line is its start, its end, its text and its tokens' mean log-probability.
    """

    language: str
    language_probability: float
    no_speech: float
    lines: Sequence[tuple[float, float, str, float]]


class Encoded(NamedTuple):
    states: Any  # The encoder's output, a tensor `[1, frames, width]`.
    seconds: float


def installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("torch", "transformers"))


class Whisper:
    def __init__(self, name: str) -> None:
        if not installed():
            raise JaxmerError(
                "transcribing needs PyTorch and transformers: in jaxmer's checkout, "
                'run pip install ".[transcribe]"'
            )
        folder = hub.locate(name, (*_FILES, hub.WEIGHTS), [[file] for file in _FILES])
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
                folder, use_safetensors=True, local_files_only=True, dtype=torch.float32
            )
            self._features = transformers.WhisperFeatureExtractor.from_pretrained(folder)
            self._tokenizer = hub.read_tokenizer(folder / "tokenizer.json")
            self._options: Any = self._model.generation_config
            self._languages = [name.strip("<|>") for name in self._options.lang_to_id]
            self._language_tokens = torch.tensor(list(self._options.lang_to_id.values()))
        except Exception as error:  # The library raises all kinds for another model's files.
            raise FileError(folder, "not a multilingual Whisper model") from error
        self._timestamps = transformers.WhisperTimeStampLogitsProcessor(self._options, 3)

    def encode(self, samples: np.ndarray) -> Encoded:
        """Runs the encoder on one channel at `RATE`, of `SECONDS` at most."""
        import torch

        with torch.inference_mode():
            mel = self._features([samples], sampling_rate=RATE, return_tensors="pt").input_features
            return Encoded(self._model.get_encoder()(mel)[0], len(samples) / RATE)

    def transcribe(
        self, windows: Sequence[Encoded], songs: Sequence[int], languages: Collection[str] | None
    ) -> list[Window]:
        """Finds each song's language, and decodes the windows whose language is sure and wanted.

        Args:
            windows: What `encode` gave.
            songs: A number for the song of each window. A song's windows vote on its language.
            languages: The codes of the languages to decode, or None for all.
        """
        import torch

        options, numbers = self._options, self._language_tokens
        with torch.inference_mode():
            states = torch.cat([window.states for window in windows])
            start = torch.full((len(windows), 1), options.decoder_start_token_id)
            first = self._model(encoder_outputs=(states,), decoder_input_ids=start, use_cache=True)
            logits = first.logits[:, 0]
            silent = logits.softmax(1)[:, options.no_timestamps_token_id - 1].tolist()
            shares, owner = logits[:, numbers].softmax(1), torch.tensor(songs)
            votes = (owner[:, None] == owner) * shares.amax(1) ** 2
            sure, chosen = (votes @ shares / votes.sum(1, keepdim=True)).max(1)
            names = [self._languages[number] for number in chosen]
            wanted = self._languages if languages is None else languages
            rows = [row for row, name in enumerate(names) if name in wanted and sure[row] >= _SURE]
            texts = {}
            if rows:
                task = torch.full_like(start, options.task_to_id["transcribe"])
                prompt = torch.cat([start, numbers[chosen, None], task], 1)
                first.cache.batch_select_indices(torch.tensor(rows))
                decoded = self._decode(states[rows], prompt[rows], first.cache)
                texts = dict(zip(rows, decoded, strict=True))
        return [
            Window(names[i], float(sure[i]), silent[i], self._lines(texts.get(i, []), each.seconds))
            for i, each in enumerate(windows)
        ]

    def _decode(self, states: Any, tokens: Any, cache: Any) -> list[list[tuple[int, float]]]:
        """Each window's tokens, with their log-probabilities."""
        import torch

        options, new = self._options, tokens[:, 1:]
        rows = torch.arange(len(tokens))
        texts: list[list[tuple[int, float]]] = [[] for _ in rows]
        for _ in range(_MAX_TOKENS):
            step = self._model(encoder_outputs=(states,), decoder_input_ids=new, cache=cache)
            logits = step.logits[:, -1]
            logits[:, options.suppress_tokens] = -torch.inf
            scores, best = self._timestamps(tokens, logits).log_softmax(1).max(1)
            tokens = torch.cat([tokens, best[:, None]], 1)
            for row, token, score in zip(rows, best.tolist(), scores.tolist(), strict=True):
                texts[row].append((token, score))
            stuck = [len(set(row)) < len(row) / 8 for row in tokens[:, -_LOOP:].tolist()]
            going = ((best != options.eos_token_id) & ~torch.tensor(stuck)).nonzero()[:, 0]
            if not len(going):
                break
            if len(going) < len(rows):
                cache.batch_select_indices(going)
                rows, tokens, states = rows[going], tokens[going], states[going]
            new = tokens[:, -1:]
        return texts

    def _lines(
        self, text: list[tuple[int, float]], length: float
    ) -> list[tuple[float, float, str, float]]:
        """The runs of words between timestamps."""
        zero = self._options.no_timestamps_token_id + 1
        stamps = [(i, (token - zero) * _TICK) for i, (token, _) in enumerate(text) if token >= zero]
        lines = []
        for (a, start), (b, end) in itertools.pairwise([*stamps, (len(text), length)]):
            words = self._tokenizer.decode([token for token, _ in text[a + 1 : b]]).strip()
            if words and start < min(end, length):
                confidence = float(np.mean([score for _, score in text[a + 1 : b]]))
                lines.append((start, min(end, length), words, confidence))
        return lines


class Transcript(NamedTuple):
    lines: list[Segment]
    skipped_language: str = ""  # Whisper's code, if the song is in a language that is not wanted.


def _spans(samples: np.ndarray) -> Iterator[tuple[int, int]]:
    """Where each window lies. It ends in the quietest tenth of a second of its last five."""
    size, step, start = SECONDS * RATE, RATE // 10, 0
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
    if len(words) < 5 or window.language_probability < _SURE or lines[0][3] < -1.5:
        return []
    if window.no_speech > 0.6 and np.mean([line[3] for line in lines]) < -1:
        return []  # Whisper's own rule.
    return [line[:3] for line in lines if line[3] > -2]


@dataclasses.dataclass(frozen=True)
class Transcriber:
    model: str = MODEL  # A name on the Hub, or a folder.
    optional: bool = False  # Whether to go on without words if the model cannot be had.
    languages: Collection[str] | None = None  # Whisper's codes, as in ("en",). None is all.

    def __post_init__(self) -> None:
        hub.use(self.model)

    @functools.cached_property
    def _whisper(self) -> Whisper | None:
        try:
            return Whisper(self.model)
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
        encoded: dict[tuple[int, int], Encoded] = {}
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
        lines = _timed_lines(zip((start / RATE for start, _ in spans), windows, strict=True))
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
            yield _timed_lines((time, Window(**fields)) for time, fields in windows)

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
    if wanted is False or not (wanted or model or installed()):
        return None
    return Transcriber(model or MODEL, optional=not (wanted or model))


def _timed_lines(windows: Iterable[tuple[float, Window]]) -> list[Segment]:
    return [
        Segment(text, round(time + start, 2), round(time + end, 2))
        for time, window in windows
        for start, end, text in sung_lines(window)
    ]
