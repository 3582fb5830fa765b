"""The tables of the audio model's card, from outputs for artists that it never heard."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tqdm
from sklearn import dummy, linear_model, model_selection, pipeline, preprocessing, svm

from jaxmer.inference.moods import Mood
from jaxmer.inference.sound_model import SoundModel
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models.musicnn import RATE
from jaxmer.models.sound_network import CORNERS, Outputs
from jaxmer.reports.tables import Table, with_interval
from jaxmer.shipping import sound_copies, sound_features
from jaxmer.shipping.sound_data import CORPORA, Clips, audio_of

_AXES = ("valence", "arousal")
_NEIGHBOURS = 5
_COPIED_SECONDS = 12


def _cells(clips: Clips, corpus: str, outputs: np.ndarray, *names: str) -> list[str]:
    """Scores, with intervals over artists, of the outputs for one corpus's clips."""
    rows = np.flatnonzero(clips.corpus == corpus)
    if corpus == "deam":
        labels, target = clips.ratings[rows], Target("regression", _AXES)
    elif outputs.shape[1] == len(_AXES):  # Values are scored against the signs of the quadrants.
        labels, target = (CORNERS[clips.classes[rows]] > 0) * 1.0, Target("multi_label", _AXES)
    else:
        labels, target = clips.classes[rows], Target("classes")
    found = Predictions(rows, clips.artists[rows], clips.folds[rows], labels, outputs, target)
    summary = scores.summarise(found)
    return [with_interval(summary, name) for name in names]


def _headline(clips: Clips, outputs: Mapping[str, np.ndarray]) -> list[str]:
    return [
        *_cells(clips, "panda4q", outputs["panda4q"], "macro_f1"),
        *_cells(clips, "deam", outputs["deam"], "r2_valence", "r2_arousal"),
        *_cells(clips, "mirex_like", outputs["mirex_like"], "macro_f1"),
    ]


def _heads(clips: Clips, found: Outputs) -> list[str]:
    heads = zip(CORPORA, (found.quadrants, found.ratings, found.clusters), strict=True)
    return _headline(clips, {name: np.asarray(head)[clips.corpus == name] for name, head in heads})


def _baseline(
    clips: Clips, features: np.ndarray, classifier: object, regressor: object
) -> list[str]:
    """The scores of a model for each corpus alone, in the same folds."""
    outputs = {}
    for corpus in CORPORA:
        rows, rated = clips.corpus == corpus, corpus == "deam"
        found = model_selection.cross_val_predict(
            pipeline.make_pipeline(
                preprocessing.StandardScaler(), regressor if rated else classifier
            ),
            features[rows],
            (clips.ratings if rated else clips.classes)[rows],
            groups=clips.folds[rows],
            cv=model_selection.LeaveOneGroupOut(),
        )
        outputs[corpus] = found if rated else np.eye(clips.classes[rows].max() + 1)[found]
    return _headline(clips, outputs)


def by_artist(clips: Clips, found: Outputs, apart: Outputs) -> Table:
    """Each head on its own corpus, beside baselines and heads that learned from it `apart`."""
    songs = tqdm.tqdm(clips.songs, "MFCCs", disable=None)
    mfccs = np.array([sound_features.mfccs(audio_of(song)) for song in songs])
    ridge = linear_model.RidgeCV(np.logspace(0, 4, 9))
    rows = [
        [
            "Majority, or mean",
            *_baseline(clips, mfccs, dummy.DummyClassifier(), dummy.DummyRegressor()),
        ],
        ["MFCCs, with an SVM or ridge", *_baseline(clips, mfccs, svm.SVC(), ridge)],
        ["These features, each corpus alone", *_heads(clips, apart)],
        ["This model", *_heads(clips, found)],
    ]
    header = [
        "Model",
        "panda4q macro-F1",
        "deam R² valence",
        "deam R² arousal",
        "mirex_like macro-F1",
    ]
    return Table("Each head on its own corpus, in five folds by artist", header, rows)


def by_corpus(clips: Clips, left_out: Outputs, by_fold: Outputs) -> Table:
    """The one valence and arousal that `predict` gives, with and without each corpus."""
    one_fold = dataclasses.replace(clips, folds=np.zeros_like(clips.folds))
    rows = []
    for corpus, score, title in (
        ("panda4q", "auc", "AUC"),
        ("deam", "pearson", "r"),
        ("deam", "r2", "R²"),
    ):
        for how, found, split in (
            ("Its other artists", by_fold, clips),
            ("None of it", left_out, one_fold),
        ):
            values = np.asarray(found.valence_arousal)[clips.corpus == corpus]
            cells = _cells(split, corpus, values, *(f"{score}_{axis}" for axis in _AXES))
            rows.append([corpus, how, title, *cells])
    header = ["Corpus", "Trained on", "Score", "Valence", "Arousal"]
    return Table("The valence and arousal that `predict` gives", header, rows, names=3)


def shape(clips: Clips, found: Outputs) -> Table:
    """How the values lie, whether they agree with the quadrants, and how good the embedding is."""
    values, quadrants = np.asarray(found.valence_arousal), np.asarray(found.quadrants).argmax(1)
    panda, shared = np.flatnonzero(clips.corpus == "panda4q"), []
    for fold in np.unique(clips.folds):  # Each fold's model has a space of its own.
        rows = panda[clips.folds[panda] == fold]
        vectors, artists = np.asarray(found.embedding)[rows], clips.artists[rows]
        likeness = np.where(artists[:, None] == artists, -np.inf, vectors @ vectors.T)
        nearest = rows[np.argsort(-likeness)[:, :_NEIGHBOURS]]
        shared += list((clips.classes[nearest] == clips.classes[rows, None]).mean(1))
    agreeing, alike = (values @ CORNERS.T).argmax(1) == quadrants, np.mean(shared)
    figures = {
        "Valence and arousal lie in the likeliest quadrant": f"{agreeing.mean():.1%}",
        "A `panda4q` clip's five nearest by other artists share its quadrant": f"{alike:.1%}",
        "Correlation of valence with arousal": f"{np.corrcoef(values.T)[0, 1]:.2f}",
    }
    for axis, (low, high) in zip(_AXES, np.quantile(values, [0.01, 0.99], axis=0).T, strict=True):
        figures[f"The middle 98% of {axis}"] = f"{low:.2f} to {high:.2f}"
    return Table("Held-out clips", ["Figure", "Value"], list(figures.items()))


def steadiness(clips: Clips, originals: Mapping[int, Path], model: SoundModel) -> Table:
    """How far a copy's scores are from its original's, in standard deviations across songs."""

    def scored(sounds: list[np.ndarray]) -> np.ndarray:
        return np.array([_numbers(mood) for mood in model.predict(sounds, RATE)])

    def opening(path: Path) -> np.ndarray:
        return sound_features.decode(path)[: _COPIED_SECONDS * RATE]

    sounds = [opening(path) for path in originals.values()]
    plain, truth = scored(sounds), clips.classes[list(originals)]
    copies = {"None": plain}
    for title, copy in tqdm.tqdm(sound_copies.COPIES.items(), "Copies", disable=None):
        copies[title] = scored([copy(sound) for sound in sounds])
    copies["The corpus's own"] = scored([opening(audio_of(clips.songs[r])) for r in originals])
    rows = []
    for title, found in copies.items():
        moved = np.abs(found - plain) / np.nanstd(plain, 0)
        mean, worst = np.nanmean(moved, 0), np.nanmax(moved)
        answered = ~np.isnan(found[:, 0])
        right = np.sum(answered & (found[:, 2:].argmax(1) == truth))
        moves = [f"{move:.2f}" for move in (*mean[:2], mean[2:].mean(), worst)]
        rows.append([title, *moves, str(answered.sum()), str(right)])
    header = ["Copy", "Valence", "Arousal", "Quadrants", "Largest", "Answered", "Right quadrant"]
    title = f"The first {_COPIED_SECONDS} s of {len(sounds)} clips of `panda4q`, and copies of them"
    return Table(title, header, rows)


def _numbers(mood: Mood) -> np.ndarray:
    """Valence, arousal and the quadrants' probabilities; NaN for no answer."""
    if mood.valence_arousal is None or mood.quadrants is None:
        return np.full(6, np.nan)
    return np.append(mood.valence_arousal[0], mood.quadrants[0])
