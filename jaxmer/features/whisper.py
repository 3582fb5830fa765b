"""Whisper (Radford et al. 2022) through `transformers`: speech recognition in windows of 30 s.

Decoding is greedy. It is done here step by step, for the confidences that tell singing from an
instrumental, and so that a finished window leaves the batch.
"""

import dataclasses
import importlib.util
import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import hub, tokenization

RATE, SECONDS = 16_000, 30
_FILES = ("config.json", "generation_config.json", "preprocessor_config.json", "tokenizer.json")
_MAX_TOKENS = 200
_TICK = 0.02  # Seconds between timestamp tokens.
SURE = 0.5  # A language with a lower probability is a guess, as for an instrumental.
_LOOP = 48  # A window whose last so many tokens have but a few distinct ones is stuck.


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
            self._tokenizer = tokenization.load(folder / "tokenizer.json")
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
            rows = [row for row, name in enumerate(names) if name in wanted and sure[row] >= SURE]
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
