"""Rows beyond Greer et al. 2019 for the same clips: a recurrent model, encoders, and transfer."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
import safetensors.numpy
import scipy.special
import threadpoolctl
from ml_collections import ConfigDict
from sklearn.preprocessing import StandardScaler

from jaxmer import settings, storage
from jaxmer.datasets import corpora, tokens
from jaxmer.datasets.examples import Example
from jaxmer.datasets.joint import JointData
from jaxmer.errors import JaxmerError
from jaxmer.experiments import protocols
from jaxmer.experiments.heads import Head
from jaxmer.features import encoders, harmony
from jaxmer.features.batches import VectorInputs
from jaxmer.features.frozen import FrozenInputs
from jaxmer.inference import exports, text_models
from jaxmer.inference.vectors import Vectors
from jaxmer.models import linear, text
from jaxmer.music import chords
from jaxmer.readers import greer, text_corpora
from jaxmer.training import hosts
from jaxmer.training.workdir import Workdir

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


def require(config: ConfigDict, data: JointData) -> None:
    """Fails before any training if something is missing."""
    settings.require(config, {"transfer.lines": (1, 10**6)})
    if not data.examples:
        raise JaxmerError("the preset transfer needs labelled clips")
    for name in settings.split_names(config.transfer.corpora):
        if name not in text_corpora.POLAR:
            raise JaxmerError(f"unknown corpus {name!r}; known: {', '.join(text_corpora.POLAR)}")
        corpora.locate(corpora.CORPORA[name])
    for name in settings.split_names(config.transfer.encoders):
        encoders.Encoder(encoders.locate(name)).options()


def _lessons(name: str, most: int) -> tuple[list[str], np.ndarray]:
    rows = text_corpora.polarities(name, corpora.locate(corpora.CORPORA[name]))
    rows = [rows[i] for i in np.random.default_rng(0).permutation(len(rows))]
    short = [
        (tokens.clean(line), label) for line, label in rows if len(line.split()) <= _LINE_WORDS
    ]
    kept = [row for p in _POLARITIES for row in [r for r in short if r[1] == p][:most]]
    return [line for line, _ in kept], np.array([_POLARITIES.index(label) for _, label in kept])


def _contexts(data: JointData) -> list[Sequence[Sequence[chords.Chord]]]:
    """The chords of each clip's song: the authors' own, or those of the song's labelled clips."""
    if data.summary["labels_from"] == "greer":
        known = greer.read_contexts(corpora.locate(corpora.CORPORA["greer"]))
        return [known[example.id] for example in data.examples]
    songs: dict[str, list[Sequence[chords.Chord]]] = collections.defaultdict(list)
    for example in data.examples:
        songs[example.song] += [chords.cast_all(tuple(example.chords))] * bool(example.chords)
    return [songs[example.song] for example in data.examples]


def _features(config: ConfigDict, data: JointData, space: Vectors) -> dict[str, np.ndarray]:
    """None of these has seen a clip's label."""
    examples = data.examples
    texts = [tokens.clean(example.text) for example in examples]
    taught = [text_models.load(exports.SHIPPED / "emotions").logits(texts)]
    lessons = [
        _lessons(n, config.transfer.lines) for n in settings.split_names(config.transfer.corpora)
    ]
    encoded = []
    for name in settings.split_names(config.transfer.encoders):
        encoder = encoders.Encoder(encoders.locate(name))
        clips, *sources = (
            np.array(FrozenInputs(encoder, encoder.options(), lines, pooled=True).features)
            for lines in (texts, *(lines for lines, _ in lessons))
        )
        encoded.append(clips)
        for source, (_, labels) in zip(sources, lessons, strict=True):
            weights = linear.Choice(0, 1, 0.003).affine(source, labels, len(_POLARITIES))
            taught.append(clips @ weights[:-1] + weights[-1])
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
        "taught": np.hstack([scipy.special.softmax(logits, axis=1) for logits in taught]),
        "clip": np.hstack([facts[:, 0, :-1], sizes]),
        "context": facts[:, 1],
        "chord_sums": [space.embed(each.chords) for each in examples],
        "sums": [space.embed(each.words + each.chords) for each in examples],
        "vectors": StandardScaler().fit_transform(space.matrix[used]),
    }
    arrays = {name: np.ascontiguousarray(value, np.float32) for name, value in found.items()}
    return arrays | {"tokens": numbers, "ends": np.cumsum(list(map(len, sequences)))}


def _open(workdir: Workdir, classes: int) -> tuple[dict[str, np.ndarray], Head]:
    stored = safetensors.numpy.load((workdir.path / _FEATURES).read_bytes())
    inputs = VectorInputs(stored["vectors"], np.split(stored["tokens"], stored["ends"][:-1]))
    return stored, Head(workdir, text.AttentionHead(classes, "lstm", True, 32, 0.5), inputs)


def train(workdir: Workdir, data: JointData, space: Vectors) -> None:
    """Keeps every row's features in the workdir, and trains the recurrent model in each fold."""
    config, classes = workdir.config(), data.summary["labels"]

    def prepare() -> None:
        if not (workdir.path / _FEATURES).exists():
            found = _features(config, data, space)
            storage.write_bytes(workdir.path / _FEATURES, safetensors.numpy.save(found))

    hosts.on_leader(prepare)
    _, head = _open(workdir, len(classes))
    labels = np.array([classes.index(example.label) for example in data.examples])
    protocol = protocols.plan(data.examples, config.eval)[0]
    for fold, (*_, inner) in enumerate(protocol.splits(labels, config.eval.seed), 1):
        if not inner:
            raise JaxmerError("too few songs to stop the recurrent model early")
        head.train(
            f"recurrent_fold{fold}", labels, inner[0], balance=0.5, epochs=20, seed=config.seed
        )
    workdir.write_json("transfer.json", {"folds": fold})


def is_trained(workdir: Workdir) -> bool:
    return (workdir.path / "transfer.json").exists()


def predict(
    workdir: Workdir,
    examples: Sequence[Example],
    classes: Sequence[str],
    protocol: protocols.Protocol,
) -> dict[str, np.ndarray]:
    """Each row's probabilities for the tested clips.

    The inner folds tune each linear row for the mean of accuracy and macro-F1, and choose one row.
    """
    stored, head = _open(workdir, len(classes))
    labels = np.array([classes.index(example.label) for example in examples])
    rows = {
        name: linear.Features(np.hstack([stored[part] for part in parts]), StandardScaler())
        for name, parts in ROWS.items()
    }
    found = {
        n: np.zeros((len(labels), len(classes))) for n in ("recurrent", *rows, "mean", "chosen")
    }
    splits = protocol.splits(labels, workdir.config().eval.seed)
    for fold, (train, test, inner) in enumerate(splits, 1):
        logits = head.logits(workdir.best(f"recurrent_fold{fold}").variables, test)
        found["recurrent"][test] = scipy.special.softmax(logits, axis=1)
        with threadpoolctl.threadpool_limits(1):
            choices = {
                n: linear.choose(f, labels, inner, "both", _BALANCES) for n, f in rows.items()
            }
            for name, choice in choices.items():
                found[name][test] = choice.predict(rows[name], labels, train, test)
            tuning = [
                np.concatenate([choices[n].predict(rows[n], labels, *split) for split in inner])
                for n in _AVERAGED
            ]
        found["mean"][test] = np.mean([found[name][test] for name in _AVERAGED], 0)
        truth = np.concatenate([labels[tuned] for _, tuned in inner])
        merits = {name: choice.merit for name, choice in choices.items()}
        merits["mean"] = linear.merit(truth, np.mean(tuning, 0).argmax(1), "both")
        found["chosen"][test] = found[max(merits, key=merits.__getitem__)][test]
    return {name: values[protocol.folds != ""] for name, values in found.items()}
