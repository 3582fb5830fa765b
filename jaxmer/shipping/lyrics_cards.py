"""Tests the lyrics models on texts that they never learned, and writes their cards."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from sklearn import feature_extraction, linear_model

from jaxmer.datasets import corpora
from jaxmer.inference.lyrics_model import LyricsModel
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models import lyrics_heads
from jaxmer.models.lyrics_heads import Scores
from jaxmer.music.emotions import EMOTIONS, QUADRANTS
from jaxmer.reports import pages
from jaxmer.reports.tables import Table, with_interval
from jaxmer.shipping import lyrics_examples
from jaxmer.shipping.lyrics_examples import TARGETS, Example

Scorer = Callable[[Sequence[Example]], Scores | None]
"""Scores examples that it has not learned. None if it cannot read them."""

_NEUTRAL, _POSITIVE = TARGETS.index("neutral"), TARGETS.index("positive")
_NEIGHBOURS = 5


@dataclasses.dataclass(frozen=True)
class Built:
    """A finished model.

    Attributes:
        model: What ships.
        unseen: For examples that it learned, the logits of a fit that left them out.
        unseen_languages: Logits of texts, from a fit that left out their language.
    """

    model: LyricsModel
    unseen: Mapping[Example, np.ndarray] = dataclasses.field(default_factory=dict)
    unseen_languages: Mapping[Example, np.ndarray] = dataclasses.field(default_factory=dict)

    def __call__(self, examples: Sequence[Example]) -> Scores | None:
        if examples[0] in self.unseen:
            return lyrics_heads.interpret(np.stack([self.unseen[each] for each in examples]))
        found = self.model.score_texts([example.text for example in examples])
        return None if np.isnan(found.valence).any() else found


def _targets(examples: Sequence[Example]) -> np.ndarray:
    return np.stack([example.target for example in examples])


def _folds(examples: Sequence[Example]) -> np.ndarray:
    """Only `edmonds` is tested in folds."""
    return np.array([each.fold if each.corpus == "edmonds" else -1 for each in examples])


@dataclasses.dataclass(frozen=True)
class _Baseline:
    """Logistic regression on TF-IDF, or with `majority` only its intercept, for each target.

    It learns from the training part of the tested corpus; or, if there is none, from the English
    sentences that the models' heads learned from.
    """

    examples: Sequence[Example]
    majority: bool = False

    def __call__(self, tested: Sequence[Example]) -> Scores:
        train = [example for example in self.examples if example.part == "train"]
        own = [e for e in train if e.corpus == tested[0].corpus != "written"]
        lines = [e for e in train if e.text.english and not e.text.song and e.corpus != "lines"]
        folds = _folds(tested)
        chances = np.zeros((len(tested), len(TARGETS)))
        for fold in np.unique(folds):
            learned = [example for example in own or lines if example.fold != fold]
            rows = np.flatnonzero(folds == fold)
            chances[rows] = self._chances(learned, [tested[row] for row in rows.tolist()])
        emotions = chances[:, :5] / chances[:, :5].sum(1, keepdims=True)
        valence, arousal = 2 * chances[:, 6:8].T - 1
        return Scores(emotions, chances[:, _NEUTRAL], chances[:, 8:], valence, arousal)

    def _chances(self, learned: Sequence[Example], tested: Sequence[Example]) -> np.ndarray:
        words = feature_extraction.text.TfidfVectorizer(
            ngram_range=(1, 2), min_df=2, sublinear_tf=True, token_pattern=r"[\u3400-\u9fff]|[\w']+"
        )
        known = words.fit_transform([" ".join(example.text.passages) for example in learned])
        asked = words.transform([" ".join(example.text.passages) for example in tested])
        chances = np.full((len(tested), len(TARGETS)), 0.5)
        for column, target in zip(chances.T, _targets(learned).T, strict=True):
            rows = np.abs(target - 0.5) > 0.1
            if self.majority and rows.any():
                column[:] = np.mean(target[rows] > 0.5)
            elif len(set(target[rows] > 0.5)) == 2:
                model = linear_model.LogisticRegression(C=4, solver="liblinear", random_state=0)
                column[:] = model.fit(known[rows], target[rows] > 0.5).predict_proba(asked)[:, 1]
        return chances


def _predictions(
    examples: Sequence[Example], labels: np.ndarray, outputs: np.ndarray, target: Target
) -> Predictions:
    rows = np.arange(len(examples))
    groups = np.array([example.group or str(row) for row, example in enumerate(examples)])
    return Predictions(rows, groups, _folds(examples), labels, outputs, target)


def _figure(metric: str, *parts: Predictions) -> str:
    """The mean of a metric over some sets of predictions, with its interval."""
    value = np.mean([scores.measure(part)[metric] for part in parts])
    draws = np.mean([scores.resample(part)[metric] for part in parts], axis=0)
    return with_interval({metric: value, f"{metric}_ci95": scores.interval(draws)}, metric)


def _share(examples: Sequence[Example], hits: np.ndarray) -> str:
    outputs = np.eye(2)[hits.astype(int)]
    found = _predictions(examples, np.ones(len(hits), int), outputs, Target("classes"))
    return _figure("accuracy", found)


def _emotion_auc(examples: Sequence[Example], found: Scores) -> str:
    target = Target("multi_label", EMOTIONS)
    whole = _predictions(examples, _targets(examples)[:, :5], found.emotions, target)
    languages = np.array([example.language for example in examples])
    return _figure("auc", *(whole.select(languages == each) for each in np.unique(languages)))


def _quadrant_f1(examples: Sequence[Example], found: Scores) -> str:
    labels, target = _targets(examples)[:, 8:].argmax(1), Target("classes", list(QUADRANTS))
    return _figure("macro_f1", _predictions(examples, labels, found.quadrants, target))


def _auc(field: str, column: int, examples: Sequence[Example], found: Scores) -> str:
    labels, outputs = _targets(examples)[:, [column]].round(), getattr(found, field)[:, None]
    return _figure("auc", _predictions(examples, labels, outputs, Target("multi_label")))


def _valence_sign(examples: Sequence[Example], found: Scores) -> str:
    return _share(examples, (found.valence > 0) == (_targets(examples)[:, _POSITIVE] > 0.5))


def _called_neutral(examples: Sequence[Example], found: Scores) -> str:
    return _share(examples, found.neutral > 0.5)


def _contradictions(examples: Sequence[Example], found: Scores) -> str:
    """Of the texts with an emotion above 40%, those whose valence has the other sign."""
    if found.embedding is None:
        return ""
    strong = found.emotions > 0.4
    against = (found.valence[:, None] > 0) != (np.array(EMOTIONS) == "joy")
    rows = np.flatnonzero(strong.any(1))
    return _share([examples[row] for row in rows.tolist()], (strong & against).any(1)[rows])


def _neighbours(examples: Sequence[Example], found: Scores) -> str:
    """How often a song's nearest songs from other groups share its quadrant."""
    if found.embedding is None:
        return ""
    groups, labels = np.array([e.group for e in examples]), _targets(examples)[:, 8:].argmax(1)
    likeness = np.where(groups == groups[:, None], -2, found.embedding @ found.embedding.T)
    nearest = np.argsort(-likeness, axis=1)[:, :_NEIGHBOURS]
    repeated = [example for example in examples for _ in range(_NEIGHBOURS)]
    return _share(repeated, (labels[nearest] == labels[:, None]).ravel())


def _rows(examples: Sequence[Example], scorers: Sequence[Scorer]) -> Iterator[list[str]]:
    """For each test: its title, the number of texts, and each scorer's figure."""

    def tested(*names: str) -> list[Example]:
        return [e for e in examples if e.corpus in names and e.part == "test"]

    def neutral(chosen: Sequence[Example], wanted: bool) -> list[Example]:
        return [example for example in chosen if (example.target[_NEUTRAL] > 0.5) == wanted]

    written, rated = tested("written", "written, negated"), tested("greer")
    songs, dance = (
        tested("moody4q", "nju_musicmood"),
        [e for e in examples if e.corpus == "edmonds"],
    )
    tests: list[tuple[str, list[Example], Callable[[Sequence[Example], Scores], str]]] = [
        ("edmonds, five emotions: mean AUC", dance, _emotion_auc),
        ("moody4q, quadrants: macro-F1", tested("moody4q"), _quadrant_f1),
        ("nju_musicmood, quadrants: macro-F1", tested("nju_musicmood"), _quadrant_f1),
        ("brighter, six languages: mean AUC", tested("brighter, other languages"), _emotion_auc),
        ("greer, positive or negative: AUC", neutral(rated, False), _valence_auc),
        ("greer, neutral or not: AUC", rated, _neutral_auc),
        ("Plain lines: right sign of valence", neutral(written, False), _valence_sign),
        ("The negated ones alone", neutral(tested("written, negated"), False), _valence_sign),
        ("Plain lines without feeling: called neutral", neutral(written, True), _called_neutral),
        ("Plain lines with feeling: called neutral", neutral(written, False), _called_neutral),
        ("Songs: valence against a strong emotion", songs, _contradictions),
        ("greer: valence against a strong emotion", rated, _contradictions),
        ("Songs: five nearest in the same quadrant", songs, _neighbours),
    ]
    for title, chosen, figure in tests:
        found = (scorer(chosen) for scorer in scorers)
        yield [title, f"{len(chosen):,}", *(figure(chosen, f) if f else "" for f in found)]


_valence_auc = functools.partial(_auc, "valence", _POSITIVE)
_neutral_auc = functools.partial(_auc, "neutral", _NEUTRAL)


def write(built: Mapping[str, Built], examples: Sequence[Example], trunk: str) -> dict[str, str]:
    """Returns each size's card. `trunk` names the model that the built-in encoder comes from."""
    baselines = [_Baseline(examples, majority=True), _Baseline(examples)]
    rows = list(_rows(examples, [*baselines, *built.values()]))
    cards = {}
    for column, (size, each) in enumerate(built.items(), 4):
        own = [[*row[:4], row[column]] for row in rows if row[column]]
        if texts := list(each.unseen_languages):
            found = lyrics_heads.interpret(np.stack(list(each.unseen_languages.values())))
            title = "brighter, each language unseen: mean AUC"
            own.append([title, f"{len(texts):,}", "", "", _emotion_auc(texts, found)])
        header = ["Test", "Texts", "Majority", "TF-IDF", size]
        names = list(lyrics_examples.SENTENCES)
        if each.model.research_only:
            names += [*lyrics_examples.SONGS, *lyrics_examples.SHEETS]
        cards[size] = pages.render(
            "shipped_lyrics.md",
            size=size,
            research_only=each.model.research_only,
            encoders=[trunk if e.is_int8 else e.name for e in each.model.encoders],
            sources=[corpora.get(name).credit for name in names],
            table=Table(
                "In per cent, with 95% intervals over artists or texts", header, own
            ).text(),
        )
    return cards
