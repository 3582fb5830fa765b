"""Trains the three sizes of the lyrics model, and writes their exports and cards.

`open` tunes the built-in encoder on open data. `large` tunes two encoders from the Hub on all the
labels. `small` tunes the built-in one on those labels, and on what `large` says of all the lyrics
and sentences. Encodings and adapters are cached, so a second build takes minutes.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np

from jaxmer.features.encoders import TextEncoder
from jaxmer.inference import exports, lyrics_model
from jaxmer.inference.lyrics_model import MAX_TOKENS, TRUNK, LyricsModel, Text
from jaxmer.models import lyrics_heads
from jaxmer.shipping import lyrics_cards, lyrics_examples
from jaxmer.shipping import lyrics_training as training
from jaxmer.shipping.lyrics_adapters import Recipe, tune
from jaxmer.shipping.lyrics_examples import FOLDS, Example
from jaxmer.shipping.lyrics_training import Head, Penalties

TRUNK_SOURCE = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", (8, 12))
_ENGLISH = ("sentence-transformers/all-mpnet-base-v2", (12,))
_BUILT_IN_LAYERS = (4, 6)

# Each corpus's share of the texts that are drawn to fit the heads.
_OPEN = {
    **{"goemotions": 12, "xed": 10, "brighter": 7, "emobank": 5, "poem_sentiment": 4},
    **{"generated": 14, "written": 4, "joined": 1},
}
_LYRICS = {"edmonds": 10, "moody4q": 24, "nju_musicmood": 9, "sheets": 4, "labelled lines": 40}
_OTHER_LANGUAGES = {"brighter, other languages": 60}
_TAUGHT = {"taught lines": 15, "taught songs": 30}
_PENALTIES = {
    "english": Penalties(0.1, 0.1, 0.03, disagreement=15),
    "multilingual": Penalties(0.04, 0.1, 0.01, disagreement=15),
    "built-in": Penalties(0.1, 0.05, 0.01, disagreement=15),
}
_THEMES, _THEME_SHARE = 52, 0.3  # Of an embedding: dimensions, and variance, that are not feeling.

# The shares for the adapters. They are tuned once, so they must know nothing of `edmonds`'s folds.
_SENTENCES = {
    **{"goemotions": 22, "xed": 14, "brighter": 3, "emobank": 4, "poem_sentiment": 1.2},
    **{"generated": 7, "written": 0.4},
}
_LABELLED = _SENTENCES | {"labelled lines": 12, "moody4q": 3, "nju_musicmood": 1.1, "sheets": 0.5}
_DISTILLED = _LABELLED | {"taught lines": 50, "taught passages": 30, "taught sentences": 25}
_RECIPES = {
    "open": Recipe(_SENTENCES, 80_000, layers=4, rank=16, learning_rate=0.001),
    "english": Recipe(_LABELLED, 200_000, layers=8, rank=8, learning_rate=0.001),
    "multilingual": Recipe(
        _LABELLED | {"brighter, other languages": 18},
        250_000,
        layers=10,
        rank=8,
        learning_rate=0.0007,
    ),
    "small": Recipe(_DISTILLED, 600_000, layers=6, rank=16, learning_rate=0.0015),
}


class _Encoded:
    """Examples with their features under some encoders, on which heads are fitted many times."""

    def __init__(
        self, sources: Sequence[TextEncoder], examples: Sequence[Example], kind: str
    ) -> None:
        self.examples, self.penalties = list(examples), _PENALTIES[kind]
        texts = [example.text for example in examples]
        self.features = lyrics_model.features(sources, texts, cache=True)
        self.songs = np.array([text.song for text in texts], np.float32)
        learned = self.features[self.where(lambda example: example.part == "train")]
        self._whitening = training.Whitening.fit(learned, [source.width for source in sources])
        self._whitened = self._whitening(self.features)

    def where(self, wanted: Callable[[Example], bool]) -> np.ndarray:
        return np.flatnonzero([wanted(example) for example in self.examples])

    def logits(self, head: Head) -> np.ndarray:
        return lyrics_heads.logits(head, self.features, self.songs)

    def fit(
        self,
        shares: Mapping[str, float],
        wanted: Callable[[Example], bool] = lambda _: True,
        teacher: np.ndarray | None = None,
        penalties: Penalties | None = None,
    ) -> Head:
        """Learns the training examples that are `wanted`, and a `teacher`'s logits for them."""
        rows = self.where(lambda example: example.part == "train" and wanted(example))
        examples = [self.examples[row] for row in rows]
        if teacher is not None:
            examples += _taught(examples, teacher[rows])
            rows = np.tile(rows, 2)
        head = training.fit_head(
            examples, self._whitened[rows], self._whitening, shares, penalties or self.penalties
        )
        return self._whitening.unfold(head)


def _taught(examples: Sequence[Example], logits: np.ndarray) -> list[Example]:
    """The examples with a teacher's labels. Their corpora are named for the kind of text."""
    names = dict.fromkeys(lyrics_examples.LYRICS, "taught songs") | {"passages": "taught passages"}
    names |= dict.fromkeys(["lines", "labelled lines"], "taught lines")
    return [
        dataclasses.replace(each, corpus=names.get(each.corpus, "taught sentences"), target=target)
        for each, target in zip(examples, training.as_targets(logits), strict=True)
    ]


@dataclasses.dataclass(frozen=True)
class _Fitted:
    """A calibrated head, and what the fits that led to it said.

    Attributes:
        head: Learned from all the training examples.
        logits: For each fold, and for None, those of the fit that left it out, uncalibrated.
        unseen: For each song of `edmonds`, calibrated logits from a fit without its artist.
    """

    head: Head
    logits: Mapping[int | None, np.ndarray]
    unseen: Mapping[Example, np.ndarray]


def _fit(data: _Encoded, shares: Mapping[str, float], teacher: _Fitted | None = None) -> _Fitted:
    """Fits a head, and calibrates it on validation examples and on `edmonds` out of its folds."""
    dance = data.where(lambda example: example.corpus == "edmonds")
    heads = {
        fold: data.fit(
            shares,
            functools.partial(_outside, fold),
            teacher.logits[fold] if teacher else None,
        )
        for fold in [None, *(range(FOLDS) if len(dance) else ())]
    }
    logits = {fold: data.logits(head) for fold, head in heads.items()}
    unseen = logits[None].copy()
    for row in dance:
        unseen[row] = logits[data.examples[row].fold][row]
    held = np.union1d(dance, data.where(lambda example: example.part == "validation"))
    lines, songs = (
        training.calibrate(
            unseen[rows], [data.examples[row] for row in rows], data.penalties.disagreement
        )
        for rows in (held[data.songs[held] < 0.5], held[data.songs[held] >= 0.5])
    )
    scale, shift = np.stack([lines, songs], axis=1)
    head = {
        "kernel": scale[:, None] * heads[None]["kernel"],
        "bias": scale * heads[None]["bias"] + shift,
    }
    scored = {data.examples[row]: scale[1] * unseen[row] + shift[1] for row in dance}
    return _Fitted(head, logits, scored)


def _outside(fold: int | None, example: Example) -> bool:
    return fold is None or example.fold != fold


def _embedding(data: _Encoded, head: Head, width: int) -> dict[str, np.ndarray]:
    """Standardises the scores, and adds the main components of the first `width` features."""
    real = data.where(lambda example: example.corpus not in ("generated", "joined"))
    lines, songs = real[data.songs[real] < 0.5], real[data.songs[real] >= 0.5]
    feelings = lyrics_heads.feelings(lyrics_heads.interpret(data.logits(head)))
    features = data.features[:, :width]
    basis = songs if len(songs) > 10 * _THEMES else real
    scale = np.full(feelings.shape[1], 1 / np.sqrt(feelings[basis].var(0).sum()))
    themes = training.Whitening.fit(features[basis], [width]).matrix[:, :_THEMES]
    kernel = themes * np.sqrt(_THEME_SHARE / (1 - _THEME_SHARE) / _THEMES)
    vectors = np.concatenate([feelings * scale, features @ kernel], axis=1)
    centre = np.stack([vectors[lines].mean(0), vectors[songs].mean(0)])
    return {"scale": scale, "kernel": kernel, "centre": centre}


def _model(sources: Sequence[TextEncoder], data: _Encoded, **heads: Head) -> LyricsModel:
    weights = heads | {"embedding": _embedding(data, heads["english"], sources[0].width)}
    weights = jax.tree.map(lambda array: array.astype(np.float16), weights)
    research_only = any(example.corpus in lyrics_examples.SONGS for example in data.examples)
    return LyricsModel(sources, weights, research_only)


def _for_heads(examples: Sequence[Example]) -> list[Example]:
    return [e for e in examples if e.part in ("train", "validation") or e.corpus == "edmonds"]


def _for_adapters(examples: Sequence[Example]) -> list[Example]:
    return [e for e in examples if e.part != "test" and e.fold is None]


def _english(examples: Sequence[Example]) -> list[Example]:
    return [example for example in _for_heads(examples) if example.text.english]


class _SongPassage(Text):
    """One passage, which the heads for songs read however short it is."""

    @property
    def song(self) -> float:
        return 1.0


def _distilled(
    large: Sequence[TextEncoder], teacher: Head, examples: Sequence[Example]
) -> list[Example]:
    """What `large` says of each line and sentence, and of each passage as if it were a song."""
    parts = []
    for example in examples:
        if example.part == "validation" or not example.text.english:
            continue
        if example.text.song < 1:
            parts.append(example)
            continue
        for passage in example.text.passages:
            text = _SongPassage((passage,), english=True)
            parts.append(dataclasses.replace(example, corpus="passages", text=text))
    features = lyrics_model.features(large, [e.text for e in parts], cache=True)
    logits = lyrics_heads.logits(teacher, features, np.array([e.text.song for e in parts]))
    return _taught(parts, logits)


def _multilingual(examples: Sequence[Example]) -> tuple[TextEncoder, _Encoded]:
    encoder = TextEncoder(*_MULTILINGUAL, max_tokens=MAX_TOKENS)
    tuned = tune("multilingual", encoder, _for_adapters(examples), _RECIPES["multilingual"])
    return tuned, _Encoded([tuned], _for_heads(examples), "multilingual")


def _other_languages_unseen(examples: Sequence[Example]) -> dict[Example, np.ndarray]:
    """Logits of BRIGHTER's test texts, from a model that learned three other languages."""
    found: dict[Example, np.ndarray] = {}
    for left_out in (("de", "hi", "pt"), ("es", "ru", "zh")):
        encoder, data = _multilingual([e for e in examples if e.language not in left_out])
        head = data.fit(_OPEN | _LYRICS | _OTHER_LANGUAGES)
        tested = [e for e in examples if e.part == "test" and e.language in left_out]
        features = lyrics_model.features([encoder], [e.text for e in tested], cache=True)
        logits = lyrics_heads.logits(head, features, np.array([e.text.song for e in tested]))
        found |= dict(zip(tested, logits, strict=True))
    return found


def build(out: Path) -> None:
    """Writes the exports `small`, `large` and `open` into `out`.

    It needs the corpora of `lyrics_examples` and `mirex_like`, and downloads three encoders.
    """
    for size in lyrics_model.SIZES:
        exports.begin(out / size)
    public = lyrics_examples.open_examples()
    examples = [*public, *lyrics_examples.research_examples()]
    trunk = TextEncoder(TRUNK_SOURCE, _BUILT_IN_LAYERS, {}, MAX_TOKENS).quantise(out / TRUNK)
    tunable = _for_adapters(examples)

    sources = [tune("open", trunk, _for_adapters(public), _RECIPES["open"])]
    data = _Encoded(sources, _english(public), "built-in")
    built = {"open": lyrics_cards.Built(_model(sources, data, english=_fit(data, _OPEN).head))}

    first, data = _multilingual(examples)
    multilingual = _fit(data, _OPEN | _LYRICS | _OTHER_LANGUAGES)
    large = [
        first,
        tune(
            "english", TextEncoder(*_ENGLISH, max_tokens=MAX_TOKENS), tunable, _RECIPES["english"]
        ),
    ]
    data = _Encoded(large, _english(examples), "english")
    english = _fit(data, _OPEN | _LYRICS)
    model = _model(large, data, english=english.head, multilingual=multilingual.head)
    built["large"] = lyrics_cards.Built(model, english.unseen, _other_languages_unseen(examples))

    # The adapters' teacher knows nothing of `edmonds`, and leaves agreement to the final heads.
    free = data.penalties._replace(disagreement=0)
    teacher = data.fit(_OPEN | _LYRICS, lambda example: example.fold is None, penalties=free)
    taught = _distilled(large, teacher, tunable)
    sources = [tune("small", trunk, [*tunable, *taught], _RECIPES["small"])]
    data = _Encoded(sources, _english(examples), "built-in")
    small = _fit(data, _OPEN | _LYRICS | _TAUGHT, english)
    built["small"] = lyrics_cards.Built(_model(sources, data, english=small.head), small.unseen)

    for size, card in lyrics_cards.write(built, examples, TRUNK_SOURCE).items():
        lyrics_model.save(built[size].model, out / size, card)
