"""Rows beyond Greer et al. 2019 for the same clips: a recurrent model, encoders, and transfer."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import safetensors.numpy
import scipy.special
from ml_collections import ConfigDict
from sklearn.preprocessing import StandardScaler

from jaxmer import settings, storage
from jaxmer.datasets import corpora, tokens
from jaxmer.datasets.corpora import texts as text_corpora
from jaxmer.datasets.joint_data import JointSummary
from jaxmer.datasets.linking import Example
from jaxmer.errors import JaxmerError
from jaxmer.experiments import protocols
from jaxmer.experiments.heads import HeadOnVectors
from jaxmer.features import encoders, harmony
from jaxmer.features.batches import VectorInputs
from jaxmer.inference import exports, text_models
from jaxmer.inference.vectors import Vectors
from jaxmer.metrics.predictions import Target
from jaxmer.models import linear, text
from jaxmer.models.linear import FoldResult
from jaxmer.music import chords
from jaxmer.readers.sheets import greer
from jaxmer.reports.results import Row
from jaxmer.training import hosts, objectives
from jaxmer.training.workdir import Stage, Workdir

ROWS = {  # The features of each linear row.
    "contextual": ("encoded", "chord_sums"),
    "song": ("sums", "context"),
    "transfer": ("taught", "clip"),
    "transfer_song": ("taught", "clip", "context"),
}
_AVERAGED = ("contextual", "transfer_song")
_FEATURES = "transfer.safetensors"
_BALANCES = (0, 0.25, 0.5, 0.75, 1)
_LINE_WORDS = 14  # A lyric line is short, so longer ones teach nothing here.
_POLARITIES = ("negative", "neutral", "positive")


def require(config: ConfigDict, examples: Sequence[Example]) -> None:
    """Fails before any training if something is missing."""
    if not examples:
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


def _contexts(
    summary: JointSummary, examples: Sequence[Example]
) -> list[Sequence[Sequence[chords.Chord]]]:
    """The chords of each clip's song: the authors' own, or those of the song's labelled clips."""
    if summary.labels_from == "greer":
        known = greer.read_contexts(corpora.locate(corpora.get("greer")))
        return [known[example.id] for example in examples]
    songs: dict[str, list[Sequence[chords.Chord]]] = collections.defaultdict(list)
    for example in examples:
        if example.chords:
            songs[example.song].append(chords.cast_all(tuple(example.chords)))
    return [songs[example.song] for example in examples]


def _features(
    config: ConfigDict, summary: JointSummary, examples: Sequence[Example], space: Vectors
) -> dict[str, np.ndarray]:
    """None of these has seen a clip's label."""
    texts = [tokens.clean(example.text) for example in examples]
    teaching = [
        _polar_lines(n, config.transfer.lines)
        for n in settings.split_names(config.transfer.corpora)
    ]
    encoded, taught = [], [text_models.load(exports.SHIPPED / "emotions").logits(texts)]
    for name in settings.split_names(config.transfer.encoders):
        encoder = encoders.TextEncoder(name)
        clips, *sources = (
            np.array(encoder.encode(lines, cache=True))
            for lines in (texts, *(lines for lines, _ in teaching))
        )
        encoded.append(clips)
        for source, (_, labels) in zip(sources, teaching, strict=True):
            probe = linear.Logistic(len(_POLARITIES), [0.003], [1], StandardScaler())
            weights = probe.fit(source, labels).affine()
            taught.append(clips @ weights[:-1] + weights[-1])
    facts = np.nan_to_num(
        [
            harmony.describe([chords.cast_all(tuple(each.chords)), [*itertools.chain(*song)]], song)
            for each, song in zip(examples, _contexts(summary, examples), strict=True)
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
        "taught": np.hstack([scipy.special.softmax(logits, axis=1) for logits in taught]),
        "clip": np.hstack([facts[:, 0, :-1], sizes]),
        "context": facts[:, 1],
        "chord_sums": [space.embed(each.chords) for each in examples],
        "sums": [space.embed(each.words + each.chords) for each in examples],
        "vectors": StandardScaler().fit_transform(space.matrix[used]),
    }
    arrays = {name: np.ascontiguousarray(value, np.float32) for name, value in found.items()}
    return arrays | {"tokens": numbers, "ends": np.cumsum(list(map(len, sequences)))}


def _open(workdir: Workdir, classes: int) -> tuple[dict[str, np.ndarray], HeadOnVectors]:
    stored = safetensors.numpy.load((workdir.path / _FEATURES).read_bytes())
    inputs = VectorInputs(stored["vectors"], np.split(stored["tokens"], stored["ends"][:-1]))
    return stored, HeadOnVectors(text.AttentionHead(classes, "lstm", True, 32, 0.5), inputs)


def stages(
    workdir: Workdir, summary: JointSummary, examples: Sequence[Example], space: Vectors
) -> Iterator[Stage]:
    """Keeps every row's features in the workdir, and trains the recurrent model in each fold."""
    config, classes = workdir.config(), summary.labels

    def prepare() -> None:
        if not (workdir.path / _FEATURES).exists():
            found = _features(config, summary, examples, space)
            storage.write_bytes(workdir.path / _FEATURES, safetensors.numpy.save(found))

    hosts.on_leader(prepare)
    _, head = _open(workdir, len(classes))
    labels = np.array([classes.index(example.label) for example in examples])
    protocol = protocols.plan(examples, config.eval)[0]
    for fold, (*_, inner) in enumerate(protocol.splits(labels, config.eval.seed), 1):
        if not inner:
            raise JaxmerError("too few songs to stop the recurrent model early")
        objective = objectives.fit(Target("classes", classes), labels[inner[0][0]], balance=0.5)
        name = f"recurrent_fold{fold}"
        yield head.stage(
            name, objective, labels, inner[0], options=config.transfer, seed=config.seed
        )
    workdir.write_json("transfer.json", {"folds": fold})


def is_trained(workdir: Workdir) -> bool:
    return (workdir.path / "transfer.json").exists()


def rows(
    workdir: Workdir,
    examples: Sequence[Example],
    classes: Sequence[str],
    protocol: protocols.Protocol,
) -> dict[str, Row]:
    """The predictions of the recurrent model, and those of `_linear_rows`."""
    stored, head = _open(workdir, len(classes))
    labels = np.array([classes.index(example.label) for example in examples])
    models = {name: np.hstack([stored[part] for part in parts]) for name, parts in ROWS.items()}
    probe = linear.Logistic(
        len(classes), balances=_BALANCES, transform=StandardScaler(), select="both"
    )
    results = []
    splits = protocol.splits(labels, workdir.config().eval.seed)
    for fold, (train, test, inner) in enumerate(splits, 1):
        variables, tuned = workdir.best(f"recurrent_fold{fold}").variables, inner[0][1]
        recurrent = FoldResult(
            scipy.special.softmax(head.logits(variables, test).astype(float), axis=1),
            linear.selection_score(labels[tuned], head.logits(variables, tuned), "macro_f1"),
        )
        others = _linear_rows(probe, models, labels, protocols.Fold(train, test, inner))
        results.append({"recurrent": recurrent} | others)
    return protocols.rows(protocol, examples, classes, results)


def _linear_rows(
    probe: linear.Logistic, models: dict[str, np.ndarray], labels: np.ndarray, fold: protocols.Fold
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
    truth = np.concatenate([labels[rows] for _, rows in fold.inner])
    found = {
        name: FoldResult(outputs[name], linear.selection_score(truth, each, "macro_f1"))
        for name, each in held_out.items()
    }
    return found | {"chosen": found[max(found, key=lambda n: probe.score(truth, held_out[n]))]}
