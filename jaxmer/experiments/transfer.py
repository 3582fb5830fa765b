"""Rows beyond Greer et al. 2019 for the same clips: a recurrent model, encoders, and transfer."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.special
from ml_collections import ConfigDict
from sklearn.preprocessing import StandardScaler

from jaxmer import settings
from jaxmer.datasets import corpora, tokens
from jaxmer.datasets.corpora import texts as text_corpora
from jaxmer.datasets.joint_data import JointData
from jaxmer.errors import JaxmerError
from jaxmer.experiments import protocols
from jaxmer.experiments.learners.networks import HeadOnVectors
from jaxmer.features import encoders, harmony
from jaxmer.features.batches import VectorInputs
from jaxmer.inference import exports, text_models
from jaxmer.inference.vectors import Vectors
from jaxmer.models import linear, text
from jaxmer.models.linear import FoldResult
from jaxmer.music import chords
from jaxmer.readers.sheets import greer
from jaxmer.reports.results import Row
from jaxmer.training import hosts, objectives
from jaxmer.training.workdir import Stage, Workdir

# The features of each linear row, by their stored names. "taught" holds the probabilities of
# classifiers that were trained on other corpora.
ROWS = {
    "contextual": ("encoded", "chord_sums"),
    "song": ("sums", "context"),
    "transfer": ("taught", "clip"),
    "transfer_song": ("taught", "clip", "context"),
}
_AVERAGED = ("contextual", "transfer_song")
_FEATURES = "transfer"  # The workdir's arrays.
_BALANCES = (0, 0.25, 0.5, 0.75, 1)
_LINE_WORDS = 14  # A lyric line is short, so longer ones do not transfer.
_POLARITIES = ("negative", "neutral", "positive")


def require(config: ConfigDict, data: JointData) -> None:
    """Fails before any training if something is missing."""
    if not data.examples:
        raise JaxmerError("the preset transfer needs labelled clips")
    for name in settings.split_names(config.transfer.corpora):
        if name not in text_corpora.POLAR:
            raise JaxmerError(f"unknown corpus {name!r}; known: {', '.join(text_corpora.POLAR)}")
        corpora.locate(corpora.get(name))
    for name in settings.split_names(config.transfer.encoders):
        _ = encoders.TextEncoder(name).options


def _polar_lines(name: str, most: int) -> tuple[list[str], np.ndarray]:
    """Short lines of a corpus, at most `most` of each polarity, and their labels."""
    lines = (line for song in corpora.read(name) for line in song.lines)
    rows = [(line.text, label) for line in lines if (label := text_corpora.polarity(line))]
    rows = [rows[i] for i in np.random.default_rng(0).permutation(len(rows))]
    short = [
        (tokens.clean(line), label) for line, label in rows if len(line.split()) <= _LINE_WORDS
    ]
    kept = [row for p in _POLARITIES for row in [r for r in short if r[1] == p][:most]]
    return [line for line, _ in kept], np.array([_POLARITIES.index(label) for _, label in kept])


def _contexts(data: JointData) -> list[Sequence[Sequence[chords.Chord]]]:
    """The chords of each clip's song: the authors' own, or those of the song's labelled clips."""
    if data.summary.labels_from == "greer":
        known = greer.read_contexts(corpora.locate(corpora.get("greer")))
        return [known[clip.id] for clip in data.examples]
    songs: dict[str, list[Sequence[chords.Chord]]] = collections.defaultdict(list)
    for clip in data.examples:
        if clip.chords:
            songs[clip.song].append(chords.cast_all(tuple(clip.chords)))
    return [songs[clip.song] for clip in data.examples]


def _features(config: ConfigDict, data: JointData, space: Vectors) -> dict[str, np.ndarray]:
    """None of these has seen a clip's label."""
    examples = data.examples
    texts = [tokens.clean(example.text) for example in examples]
    polar = [
        _polar_lines(n, config.transfer.lines)
        for n in settings.split_names(config.transfer.corpora)
    ]
    encoded, predicted = [], [text_models.load(exports.SHIPPED / "emotions").logits(texts)]
    for name in settings.split_names(config.transfer.encoders):
        encoder = encoders.TextEncoder(name)
        clips, *sources = (
            np.array(encoder.encode(lines, cache=True))
            for lines in (texts, *(lines for lines, _ in polar))
        )
        encoded.append(clips)
        for source, (_, labels) in zip(sources, polar, strict=True):
            probe = linear.Logistic(len(_POLARITIES), [0.003], [1], StandardScaler())
            weights = probe.fit(source, labels).affine()
            predicted.append(clips @ weights[:-1] + weights[-1])
    facts = np.nan_to_num(
        [
            harmony.describe([chords.cast_all(tuple(each.chords)), [*itertools.chain(*song)]], song)
            for each, song in zip(examples, _contexts(data), strict=True)
        ]
    )
    sizes = np.log1p([[len(each.words), len(each.chords)] for each in examples])
    rows = {token: row for row, token in enumerate(space.tokens)}
    sequences = [[rows[t] for t in (*each.chords, *each.words) if t in rows] for each in examples]
    used, numbers = np.unique(
        [row for sequence in sequences for row in sequence], return_inverse=True
    )
    found = {
        "encoded": encoded[0],
        "taught": np.hstack([scipy.special.softmax(logits, axis=1) for logits in predicted]),
        "clip": np.hstack([facts[:, 0, :-1], sizes]),
        "context": facts[:, 1],
        "chord_sums": [space.embed(each.chords) for each in examples],
        "sums": [space.embed(each.words + each.chords) for each in examples],
        "vectors": StandardScaler().fit_transform(space.matrix[used]),
    }
    arrays = {name: np.ascontiguousarray(value, np.float32) for name, value in found.items()}
    return arrays | {"tokens": numbers, "ends": np.cumsum(list(map(len, sequences)))}


def _open(workdir: Workdir, classes: int) -> tuple[dict[str, np.ndarray], HeadOnVectors]:
    stored = workdir.read_arrays(_FEATURES)
    inputs = VectorInputs(stored["vectors"], np.split(stored["tokens"], stored["ends"][:-1]))
    return stored, HeadOnVectors(text.AttentionHead(classes, "lstm", True, 32, 0.5), inputs)


def stages(workdir: Workdir, data: JointData, space: Vectors) -> Iterator[Stage]:
    """Keeps every row's features in the workdir, and trains the recurrent model in each fold."""
    config, labels = workdir.config(), data.labels

    def prepare() -> None:
        if not (workdir.path / f"{_FEATURES}.safetensors").exists():
            workdir.write_arrays(_FEATURES, _features(config, data, space))

    hosts.on_leader(prepare)
    _, head = _open(workdir, len(data.target.names))
    protocol = protocols.plan(data, config.eval)[0]
    for fold, (*_, inner) in enumerate(protocol.splits(labels, config.eval.seed), 1):
        if not inner:
            raise JaxmerError("too few songs to stop the recurrent model early")
        objective = objectives.fit(data.target, labels[inner[0][0]], balance=0.5)
        name = f"recurrent_fold{fold}"
        yield head.stage(
            name, objective, labels, inner[0], options=config.transfer, seed=config.seed
        )
    workdir.write_json("transfer.json", {"folds": fold})


def is_trained(workdir: Workdir) -> bool:
    return (workdir.path / "transfer.json").exists()


def rows(workdir: Workdir, data: JointData, protocol: protocols.Protocol) -> dict[str, Row]:
    """The predictions of the recurrent model, and those of `_linear_rows`."""
    labels, width, results = data.labels, len(data.target.names), []
    stored, head = _open(workdir, width)
    models = {name: np.hstack([stored[part] for part in parts]) for name, parts in ROWS.items()}
    probe = linear.Logistic(width, balances=_BALANCES, transform=StandardScaler(), select="both")
    for number, fold in enumerate(protocol.splits(labels, workdir.config().eval.seed), 1):
        variables, tuned = workdir.best(f"recurrent_fold{number}").variables, fold.inner[0][1]
        recurrent = FoldResult(
            scipy.special.softmax(head.logits(variables, fold.test).astype(float), axis=1),
            linear.class_score(labels[tuned], head.logits(variables, tuned), "macro_f1"),
        )
        results.append({"recurrent": recurrent} | _linear_rows(probe, models, labels, fold))
    return protocols.rows(protocol, data, {n: [fold[n] for fold in results] for n in results[0]})


def _linear_rows(
    probe: linear.Logistic, models: dict[str, np.ndarray], labels: np.ndarray, fold: linear.Fold
) -> dict[str, FoldResult]:
    """The inner folds tune each row for the mean of accuracy and macro-F1, and choose one row."""
    fits = {name: probe.fit(x, labels, fold.train, fold.inner) for name, x in models.items()}
    outputs = {name: fit.predict(models[name][fold.test]) for name, fit in fits.items()}
    held_out = {name: fit.held_out for name, fit in fits.items()}

    def refitted(name: str) -> np.ndarray:
        """The validation outputs of converged fits, which the search's need not be."""
        x, fit = models[name], fits[name]
        best = dataclasses.replace(probe, penalties=[fit.penalty], balances=[fit.balance])
        return np.concatenate([best.fit(x, labels, a).predict(x[b]) for a, b in fold.inner])

    outputs["mean"] = np.mean([outputs[name] for name in _AVERAGED], 0)
    held_out["mean"] = np.mean([refitted(name) for name in _AVERAGED], 0)
    found = {name: fold.result(labels, outputs[name], held_out[name]) for name in outputs}
    chosen = max(found, key=lambda name: fold.score(labels, held_out[name], probe.select))
    return found | {"chosen": found[chosen]}
