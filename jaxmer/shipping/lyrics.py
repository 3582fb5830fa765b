"""Trains the three sizes of the lyrics model, and writes their exports and cards.

`open` tunes the built-in encoder on open data. `large` fits heads on three frozen encoders.
`small` goes on from `open`'s adapters, and learns from the labels and from what `large` says of
real lyrics. Encodings and adapters are cached, so a second build takes minutes.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmer.inference import exports, lyrics_model
from jaxmer.inference.lyrics_model import LyricsModel, Text
from jaxmer.inference.lyrics_model_encoders import TRUNK, BuiltIn, FromHub, Loaded, write_trunk
from jaxmer.models import lyrics_heads
from jaxmer.shipping import lyrics_cards, lyrics_examples, lyrics_features
from jaxmer.shipping import lyrics_training as training
from jaxmer.shipping.lyrics_examples import FOLDS, Example
from jaxmer.shipping.lyrics_training import Head, Penalties

TRUNK_SOURCE = "sentence-transformers/all-MiniLM-L6-v2"
LARGE = {  # Each encoder, and the layers that are read. The first reads other languages.
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (8, 12),
    "sentence-transformers/all-mpnet-base-v2": (12,),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": (6,),
}
_BUILT_IN_LAYERS = (4, 6)

# Each corpus's share of the texts that are drawn in training.
_OPEN = {
    **{"goemotions": 12, "xed": 10, "brighter": 7, "emobank": 5, "poem_sentiment": 4},
    **{"generated": 14, "written": 4, "joined": 1},
}
_SONGS = {"edmonds": 10, "moody4q": 18, "nju_musicmood": 7}
_OTHER_LANGUAGES = {"brighter, other languages": 60}
_TAUGHT = {"taught lines": 15, "taught songs": 30}
_OPEN_ADAPTERS = _OPEN | {"goemotions": 28, "xed": 28, "generated": 20, "written": 2, "joined": 0}
_SMALL_ADAPTERS = {
    **{"goemotions": 12, "xed": 12, "brighter": 4, "emobank": 2, "poem_sentiment": 2},
    **{"generated": 14, "written": 2, "taught lines": 22, "taught passages": 24},
}
_OPEN_DRAWS, _SMALL_DRAWS = 50_000, 32_000
_PENALTIES = {
    "english": Penalties(0.1, 0.1, 0.03, disagreement=15),
    "multilingual": Penalties(0.04, 0.1, 0.01, disagreement=15),
    "built-in": Penalties(0.1, 0.05, 0.01, disagreement=15),
}
_THEMES, _THEME_SHARE = 52, 0.3  # Of an embedding: dimensions, and variance, that are not feeling.


class _Encoded:
    """Examples with their features under some encoders, on which heads are fitted many times."""

    def __init__(self, sources: Sequence[Loaded], examples: Sequence[Example], kind: str) -> None:
        self.examples, self.penalties = list(examples), _PENALTIES[kind]
        texts = [example.text for example in examples]
        self.features = lyrics_model.features(sources, texts, lyrics_features.encode)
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
    """The examples with a teacher's labels. Only those of real lyrics get a corpus with a share."""
    names = {"lines": "taught lines", "passages": "taught passages"}
    names |= dict.fromkeys(lyrics_examples.SONGS, "taught songs")
    return [
        dataclasses.replace(each, corpus=names.get(each.corpus, ""), target=target, implied=False)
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


def _model(sources: Sequence[Loaded], data: _Encoded, **heads: Head) -> LyricsModel:
    weights = heads | {"embedding": _embedding(data, heads["english"], sources[0].width)}
    weights = jax.tree.map(lambda array: array.astype(np.float16), weights)
    research_only = any(example.corpus in lyrics_examples.SONGS for example in data.examples)
    return LyricsModel(sources, weights, research_only, lyrics_features.encode)


def _adapted(trunk: BuiltIn, params: Mapping[str, Any]) -> list[Loaded]:
    adapters = jax.tree.map(lambda array: np.asarray(array, np.float16), params["adapters"])
    return [BuiltIn(trunk.trunk, _BUILT_IN_LAYERS, adapters)]


def _for_heads(examples: Sequence[Example]) -> list[Example]:
    return [e for e in examples if e.part in ("train", "validation") or e.corpus == "edmonds"]


def _for_adapters(examples: Sequence[Example]) -> list[Example]:
    return [e for e in examples if e.part != "test" and e.text.english]


def _english(examples: Sequence[Example]) -> list[Example]:
    return [example for example in _for_heads(examples) if example.text.english]


def tune_open(trunk: BuiltIn) -> dict[str, Any]:
    """Returns `open`'s adapters, from which `small`'s start."""
    examples = _for_adapters(lyrics_examples.open_examples())
    start = training.first_params(trunk)
    return training.tune("open", trunk, start, examples, _OPEN_ADAPTERS, _OPEN_DRAWS)


def _tune_small(trunk: BuiltIn, large: Sequence[Loaded], data: _Encoded, teacher: Head) -> Any:
    """Distils `large` on lines, and on each passage of a song as if it were a whole song."""
    lyrics = [e for e in data.examples if e.part == "train" and e.fold is None]
    parts = [e for e in lyrics if e.corpus == "lines"] + [
        dataclasses.replace(e, corpus="passages", text=Text((passage, passage), english=True))
        for e in lyrics
        if e.corpus in lyrics_examples.SONGS
        for passage in e.text.passages
    ]
    features = lyrics_model.features(large, [e.text for e in parts], lyrics_features.encode)
    logits = lyrics_heads.logits(teacher, features, np.array([e.text.song for e in parts]))
    examples = [*_for_adapters(lyrics_examples.open_examples()), *_taught(parts, logits)]
    return training.tune("small", trunk, tune_open(trunk), examples, _SMALL_ADAPTERS, _SMALL_DRAWS)


def _not_in(languages: Sequence[str], example: Example) -> bool:
    return example.language not in languages


def _other_languages_unseen(data: _Encoded, source: Loaded) -> dict[Example, np.ndarray]:
    """Logits of BRIGHTER's test texts, from heads that learned from three other languages."""
    found: dict[Example, np.ndarray] = {}
    for left_out in (("de", "hi", "pt"), ("es", "ru", "zh")):
        shares = _OPEN | _SONGS | _OTHER_LANGUAGES
        head = data.fit(shares, functools.partial(_not_in, left_out))
        tested = [
            e
            for e in lyrics_examples.open_examples()
            if e.part == "test" and e.language in left_out
        ]
        features = lyrics_model.features([source], [e.text for e in tested], lyrics_features.encode)
        logits = lyrics_heads.logits(head, features, np.array([e.text.song for e in tested]))
        found |= dict(zip(tested, logits, strict=True))
    return found


def build(out: Path) -> None:
    """Writes the exports `small`, `large` and `open` into `out`.

    It needs the corpora of `lyrics_examples` and `mirex_like`, and downloads four encoders.
    """
    for size in lyrics_model.SIZES:
        exports.begin(out / size)
    public = lyrics_examples.open_examples()
    examples = [*public, *lyrics_examples.research_examples()]
    write_trunk(TRUNK_SOURCE, out / TRUNK)
    trunk = BuiltIn(out / TRUNK, (), {})

    sources = _adapted(trunk, tune_open(trunk))
    data = _Encoded(sources, _english(public), "built-in")
    built = {"open": lyrics_cards.Built(_model(sources, data, english=_fit(data, _OPEN).head))}

    large = [FromHub(name, layers) for name, layers in LARGE.items()]
    data = _Encoded(large[:1], _for_heads(examples), "multilingual")
    multilingual = _fit(data, _OPEN | _SONGS | _OTHER_LANGUAGES)
    languages = _other_languages_unseen(data, large[0])
    data = _Encoded(large, _english(examples), "english")
    english = _fit(data, _OPEN | _SONGS)
    model = _model(large, data, english=english.head, multilingual=multilingual.head)
    built["large"] = lyrics_cards.Built(model, english.unseen, languages)

    # The adapters are tuned once, so their teacher must know nothing of any fold of `edmonds`.
    # Agreement is left to the final heads.
    free = data.penalties._replace(disagreement=0)
    teacher = data.fit(_OPEN | _SONGS, lambda example: example.fold is None, penalties=free)
    sources = _adapted(trunk, _tune_small(trunk, large, data, teacher))
    data = _Encoded(sources, _english(examples), "built-in")
    small = _fit(data, _OPEN | _SONGS | _TAUGHT, english)
    built["small"] = lyrics_cards.Built(_model(sources, data, english=small.head), small.unseen)

    for size, card in lyrics_cards.write(built, examples, TRUNK_SOURCE).items():
        lyrics_model.save(built[size].model, out / size, card)
