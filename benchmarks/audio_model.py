"""The tables of the audio model's and the pooling's cards that their runs do not give.

    jaxmer rebuild --only=audio,pooling --out=rebuilt
    python -m benchmarks.audio_model runs/shipped [TABLE ...]

It needs the corpora, and takes its features from the cache that the runs filled.
"""

import collections
import functools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.special

from jaxmer import settings, storage
from jaxmer.datasets import corpora
from jaxmer.experiments import supervised
from jaxmer.features import degradations
from jaxmer.inference import sound_model
from jaxmer.metrics import scores, significance
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models import sound_network
from jaxmer.models.musicnn import RATE
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS, SIGNS
from jaxmer.readers import audio, files
from jaxmer.reports import prediction_files
from jaxmer.reports.tables import Table, difference, percent, with_interval
from jaxmer.training.workdir import Workdir

_NEIGHBOURS = 5
_COPIED_SECONDS = 12


def with_silence(samples: np.ndarray) -> np.ndarray:
    """Adds some seconds before and after, and the hiss of 16-bit dither throughout."""
    padded = np.pad(samples, (int(4.3 * RATE), 10 * RATE))
    return padded + np.random.default_rng(0).standard_normal(len(padded), np.float32) / 2**15


COPIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Silence around it": with_silence,
    "30 dB quieter, in 16 bits": lambda samples: np.round(samples * 2**10) / 2**15,
    **{
        f"{title} at 64 kbit/s": functools.partial(
            degradations.through_codec, codec=title.lower(), kilobits=64
        )
        for title in ("MP3", "AAC", "Opus")
    },
    **degradations.SEVERE,
}


@functools.cache
def _learner(folder: Path) -> Any:
    """The last learner of a run's first head, with the run's data loaded again."""
    workdir, record = Workdir(folder), storage.read_json(folder / "data.json")
    return supervised.JOB.load(workdir.config(), workdir, record).learners[-1]


def _fitted(model: Any, rows: np.ndarray, fold: int = 0) -> dict[str, Any]:
    """The variables that the clips in a mask give."""
    weights = {role: head.fit(fold, np.flatnonzero(rows)) for role, head in model.heads.items()}
    return dict(model.joined(fold, weights))


def _own(head: Any) -> np.ndarray:
    return np.asarray((head.dataset.folds != "").any(0))


def _without_artists(model: Any, rows: np.ndarray) -> dict[str, Any]:
    groups = model.dataset.column("group")
    return _fitted(model, ~np.isin(groups, groups[rows]))


def _by_fold(model: Any, variables: Any) -> sound_network.Outputs:
    """The outputs for every clip, from the `variables(fold)` that did not learn from it."""
    whole = model.context.whole
    tests = [whole.rows("test", fold) for fold in range(whole.summary.folds)]
    found = [model.outputs(variables(fold), rows) for fold, rows in enumerate(tests)]
    order = np.argsort(np.concatenate(tests))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[order], *found)


def left_out(runs: Path) -> Table:
    """The one valence and arousal that `predict` gives, with and without each corpus."""
    model, cells = _learner(runs / "audio"), []
    by_fold = _by_fold(model, model.joined).valence_arousal
    for role, titles in (("quadrants", {"auc": "AUC"}), ("ratings", {"pearson": "r", "r2": "R²"})):
        head = model.heads[role]
        rows = np.flatnonzero(_own(head))
        apart = model.outputs(_without_artists(model, rows), rows).valence_arousal
        found = {
            "Its other artists": head.scored(rows, by_fold[rows], head.dataset.tested_in[rows]),
            "None of it": head.scored(rows, apart, np.zeros(len(rows))),
        }
        summaries = {how: scores.summarise(each) for how, each in found.items()}
        cells += [
            [head.context.head, how, title, *(with_interval(s, f"{key}_{d}") for d in DIMENSIONS)]
            for key, title in titles.items()
            for how, s in summaries.items()
        ]
    header = ["Corpus", "Trained on", "Score", "Valence", "Arousal"]
    return Table("The valence and arousal that `predict` gives", header, cells, names=3)


def _agreement(found: sound_network.Outputs) -> float:
    nearest = (found.valence_arousal @ np.transpose(SIGNS)).argmax(1)
    return float(np.mean(nearest == found.quadrants.argmax(1)))


def shape(runs: Path) -> Table:
    """How the values lie, whether they agree with the quadrants, and how good the embedding is."""
    model, shared = _learner(runs / "audio"), []
    found, panda = _by_fold(model, model.joined), model.heads["quadrants"].dataset
    for fold in range(panda.summary.folds):  # Each fold's model has a space of its own.
        rows = panda.rows("test", fold)
        vectors, artists = found.embedding[rows], panda.column("group")[rows]
        similarity = np.where(artists[:, None] == artists, -np.inf, vectors @ vectors.T)
        nearest = rows[np.argsort(-similarity)[:, :_NEIGHBOURS]]
        shared += list((panda.labels[nearest] == panda.labels[rows, None]).mean(1))
    values, alike = found.valence_arousal, np.mean(shared)
    figures = {
        "Valence and arousal lie in the likeliest quadrant": f"{_agreement(found):.1%}",
        "A `panda4q` clip's five nearest by other artists share its quadrant": f"{alike:.1%}",
        "Correlation of valence with arousal": f"{np.corrcoef(values.T)[0, 1]:.2f}",
    }
    for name, (low, high) in zip(DIMENSIONS, np.quantile(values, [0.01, 0.99], 0).T, strict=True):
        figures[f"The middle 98% of {name}"] = f"{low:.2f} to {high:.2f}"
    return Table("Held-out clips", ["Figure", "Value"], list(figures.items()))


def steadiness(runs: Path) -> Table:
    """How far a copy's scores are from its original's, in standard deviations across songs.

    The originals are those in `panda4q_originals` beside the corpus, or else every tenth clip.
    """
    model = _learner(runs / "audio")
    panda = model.heads["quadrants"].dataset
    paths = {row: Path(panda.examples[row].path) for row in np.flatnonzero(panda.labels >= 0)}
    originals = dict(list(paths.items())[::10])
    if (folder := corpora.locate(corpora.get("panda4q")).with_name("panda4q_originals")).is_dir():
        rows = {path.stem: row for row, path in paths.items()}
        originals = {rows[file.stem]: file for file in files.walk(folder) if audio.is_audio(file)}
    variables = model.frozen_variables() | _without_artists(model, np.array(list(originals)))
    network = sound_model.SoundModel(variables, model.config.mood.least_music)

    def scored(sounds: list[np.ndarray]) -> np.ndarray:
        """Valence, arousal and the quadrants' probabilities; NaN for no answer."""
        moods: list[Any] = network.predict(sounds, RATE)
        rows = (np.append(m.valence_arousal, m.quadrants) if m.answered else None for m in moods)
        return np.array([np.full(6, np.nan) if row is None else row for row in rows])

    def opening(path: Path) -> np.ndarray:
        return audio.open_sound(path).mono(RATE)[: _COPIED_SECONDS * RATE]

    sounds = list(map(opening, originals.values()))
    copies = {"None": scored(sounds)}
    copies |= {title: scored(list(map(copy, sounds))) for title, copy in COPIES.items()}
    copies["The corpus's own"] = scored([opening(paths[row]) for row in originals])
    truth, cells = np.array(panda.target.names)[panda.labels[list(originals)]], []
    for title, found in copies.items():
        moved = np.abs(found - copies["None"]) / np.nanstd(copies["None"], 0)
        mean, answered = np.nanmean(moved, 0), ~np.isnan(found[:, 0])
        right = answered & (np.array(list(QUADRANTS))[found[:, 2:].argmax(1)] == truth)
        moves = (f"{move:.2f}" for move in (*mean[:2], mean[2:].mean(), np.nanmax(moved)))
        cells.append([title, *moves, str(answered.sum()), str(right.sum())])
    header = ["Copy", "Valence", "Arousal", "Quadrants", "Largest", "Answered", "Right quadrant"]
    return Table(f"The first {_COPIED_SECONDS} s of {len(sounds)} clips, and copies", header, cells)


def refusals(runs: Path) -> Table:
    """As `predict` decides it: by the mean probability of music over a recording's patches."""
    probe, refused = _learner(runs / "music"), collections.defaultdict(list)
    dataset = probe.dataset
    least = settings.load_config("configs/shipped/audio.py").mood.least_music
    for fold in range(dataset.summary.folds):
        rows = dataset.rows("test", fold)
        for row, patches in zip(rows, probe.over_time(dataset, rows), strict=True):
            shares = scipy.special.softmax(probe.weights(fold).logits(patches.values), 1).mean(0)
            source = dataset.examples[row].song.partition("/")[0]
            kind = dataset.target.names[dataset.labels[row]]
            refused[source, kind].append(shares[dataset.target.names.index("music")] < least)
    cells = [
        [*names, f"{len(each):,}", f"{sum(each):,}", percent(np.mean(each))]
        for names, each in refused.items()
    ]
    header = ["Sound", "Is", "Count", "No answer", "Per cent"]
    return Table("Sounds that get no answer, in folds by artist or speaker", header, cells, names=2)


def choices(runs: Path) -> Table:
    """The scores with one setting changed."""
    model = _learner(runs / "audio")
    config, whole = model.config, model.context.whole

    def without(*blocks: int) -> dict[str, str]:
        parts = enumerate(config.kernel.blocks.split(","))
        kept = (f"{x.partition('=')[0]}=0" if at in blocks else x for at, x in parts)
        return {"kernel.blocks": ",".join(kept)}

    changes: dict[str, Mapping[str, Any]] = {
        "None": {},
        "Each corpus alone": {"kernel.corpus_weights": "deam=0.45,mirex_like=0.5"},
        "MSD's weights, without MTT's": without(2, 3),
        "MTT's weights, without MSD's": without(0, 1),
        "No harmony or pulse": without(4, 5),
        "No shrinking against codecs": {"kernel.codec_shrinkage": 0.0},
        "The values are the ratings alone": {"mood.corner_share": 0.0},
        "The values are half the quadrants'": {"mood.corner_share": 0.5},
    }
    cells, usual = [], settings.flatten(config)
    for title, change in changes.items():
        settings.override(config, change)
        found = _by_fold(model, lambda fold: _fitted(model, whole.folds[fold] != "test", fold))
        settings.override(config, {key: usual[key] for key in change})
        cells.append([title, *_headlines(model, found), percent(_agreement(found))])
    header = ["Change", "panda4q macro-F1", "deam R² valence", "arousal", "mirex_like macro-F1"]
    return Table("What each choice is worth", [*header, "deam r of valence", "Agreeing"], cells)


def _headlines(model: Any, found: sound_network.Outputs) -> list[str]:
    def measure(role: str, outputs: Any) -> Mapping[str, float]:
        head = model.heads[role]
        dataset, rows = head.dataset, np.flatnonzero(_own(head))
        if role == "ratings":
            return scores.measure(head.scored(rows, outputs[rows], dataset.tested_in[rows]))
        known = (dataset.column("id"), dataset.column("group"), dataset.tested_in, dataset.labels)
        return scores.measure(Predictions(*known, outputs, dataset.target).select(rows))

    names = model.heads["quadrants"].dataset.target.names
    ratings = measure("ratings", found.ratings)
    figures = (
        measure("quadrants", found.quadrants[:, list(map(list(QUADRANTS).index, names))])[
            "macro_f1"
        ],
        *(ratings[f"r2_{name}"] for name in DIMENSIONS),
        measure("clusters", found.clusters)["macro_f1"],
        measure("ratings", found.valence_arousal)["pearson_valence"],
    )
    return list(map(percent, figures))


def pooling(runs: Path) -> Table:
    """From the runs of configs/shipped/pooling.py, the AUC on each axis, and the pool's gain."""
    cells = []
    for file in sorted(runs.glob("pooling/*/predictions*.csv")):
        _, *rows = prediction_files.read(file).items()
        for at, axis in enumerate(rows[0][1].target.names):
            known = ~np.isnan(rows[0][1].labels[:, at])
            found = [
                Predictions(
                    *(x.ids, x.groups, x.folds, x.labels[:, [at]], x.outputs[:, [at]]),
                    Target("multi_label", [axis]),
                ).select(known)
                for _, x in rows
            ]
            better = max(found[:2], key=lambda each: scores.measure(each)["auc"])
            gain = difference(significance.paired_test([found[2]], [better])["auc"])
            aucs = (with_interval(scores.summarise(each), "auc") for each in found)
            cells.append([file.parent.name, axis, rows[1][0], str(known.sum()), *aucs, gain])
    header = ["Size", "Axis", "Words with", "Count", "Words", "The other", "Pooled", "Gain"]
    return Table("The AUC for the rating's sign", header, cells, names=3)


TABLES = {f.__name__: f for f in (left_out, shape, steadiness, refusals, choices, pooling)}

if __name__ == "__main__":
    for name in sys.argv[2:] or TABLES:
        print(TABLES[name](Path(sys.argv[1])).text(), end="\n\n", flush=True)
