"""The tables of the audio model's and the pooling's cards that their runs do not give.

    jaxmer rebuild --only=audio,pooling --out=rebuilt
    python -m benchmarks.audio_model runs/shipped [TABLE ...]

It needs the corpora, and takes its features from the cache that the runs filled.
"""

import collections
import dataclasses
import functools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.special

from jaxmer import settings, storage
from jaxmer.datasets import corpora, songs
from jaxmer.experiments import supervised
from jaxmer.features import degradations
from jaxmer.inference import pools, sound_model
from jaxmer.metrics import scores, significance
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.models import sound_network
from jaxmer.models.musicnn import RATE
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS, SIGNS
from jaxmer.music.songs import Song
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


def shape(runs: Path) -> Table:
    """How the values lie, how well they are calibrated, and how good the embedding is."""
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
        "A `panda4q` clip's five nearest by other artists share its quadrant": f"{alike:.1%}",
    }
    rows = np.flatnonzero(panda.labels >= 0)
    truth = model.values[rows] @ np.transpose(SIGNS)
    right = np.mean(found.quadrants[rows].argmax(1) == truth.argmax(1))
    sure = found.quadrants[rows].max(1).mean()
    figures["On `panda4q`, the likeliest quadrant's mean probability"] = f"{sure:.1%}"
    figures["How often it is right"] = f"{right:.1%}"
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
    network = sound_model.SoundModel(variables, model.export_record)

    def scored(sounds: list[np.ndarray]) -> np.ndarray:
        """Valence, arousal and the quadrants' probabilities; NaN for no answer."""
        found: Any = network.predict(sounds, RATE)
        return np.column_stack([found.valence, found.arousal, found.quadrants])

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
        "No harmony": without(2),
        "No pulse": without(3),
        "No shrinking against codecs": {"kernel.codec_shrinkage": 0.0},
        "Valence also from `deam`": {"mood.valence_weights": "deam=0.5, mirex_like=0.2"},
        "Arousal from `panda4q` alone": {"mood.arousal_weights": "deam=0, mirex_like=0"},
    }
    cells, usual = [], settings.flatten(config)
    for title, change in changes.items():
        settings.override(config, change)
        found = _by_fold(model, lambda fold: _fitted(model, whole.folds[fold] != "test", fold))
        settings.override(config, {key: usual[key] for key in change})
        cells.append([title, *_headlines(model, found)])
    header = ["Change", "panda4q macro-F1", "AUC of valence", "among calm clips"]
    header += ["deam r of arousal", "r of valence with arousal"]
    return Table("What each choice is worth", header, cells)


def _headlines(model: Any, found: sound_network.Outputs) -> list[str]:
    def values(role: str) -> Predictions:
        head = model.heads[role]
        rows = np.flatnonzero(_own(head))
        return head.scored(rows, found.valence_arousal[rows], head.dataset.tested_in[rows])

    dataset, signs, ratings = model.dataset, values("quadrants"), values("ratings")
    quadrants = np.asarray(found.quadrants)[
        :, list(map(list(QUADRANTS).index, dataset.target.names))
    ]
    known = (dataset.column("id"), dataset.column("group"), dataset.tested_in, dataset.labels)
    figures = (
        scores.measure(Predictions(*known, quadrants, dataset.target).select(_own(model)))[
            "macro_f1"
        ],
        scores.measure(signs)["auc_valence"],
        scores.measure(signs.select(signs.labels[:, 1] == 0))["auc_valence"],
        scores.measure(ratings)["pearson_arousal"],
        np.corrcoef(ratings.outputs.T)[0, 1],
    )
    return list(map(percent, figures))


def words(runs: Path) -> Table:
    """The tags' AUC on `mirex_like`, from the sound alone and as `small` moves them."""
    model = _learner(runs / "audio").heads["clusters"]
    pool: Any = pools.load("small")
    lyrics = {str(song.recording): song.lyrics for song in corpora.read("mirex_like")}
    paths = model.dataset.column("path")
    rows = np.flatnonzero([bool(lyrics.get(path)) for path in paths])
    read = [songs.load(Song(path, lyrics=lyrics[path]))[0] for path in paths[rows]]
    found = _by_fold(model, model.joined)
    values = (mood.valence_arousal for mood in pool.score(read))
    said = np.array([np.full(2, np.nan) if each is None else each[0] for each in values])
    heard, logits = np.asarray(found.valence_arousal)[rows], scipy.special.logit(found.tags[rows])
    rule = pools.SignPool(**pool.record["pooling"])
    shifts = (rule.pool({"audio": heard, "lyrics": said}) - heard) @ model.tag_slopes(found).T
    labels = np.column_stack(list(model.tags.values()))[rows]
    known = (labels == 1).any(0)
    names = np.array(list(model.tags))[known].tolist()
    alone = dataclasses.replace(
        model.scored(rows, heard, model.dataset.tested_in[rows]),
        labels=labels[:, known],
        outputs=scipy.special.expit(logits[:, known]),
        target=Target("multi_label", names),
    )
    both = alone.with_outputs(scipy.special.expit(logits + shifts)[:, known])
    summaries = list(map(scores.summarise, (alone, both)))
    keys = {"Mean": "auc"} | {name: f"auc_{name}" for name in names}
    cells = [[name, *(with_interval(s, key) for s in summaries)] for name, key in keys.items()]
    gain = difference(significance.paired_test([both], [alone])["auc"])
    return Table(f"AUC on {len(rows)} songs; words add {gain}", ["Tag", "Sound", "Both"], cells)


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


TABLES = {f.__name__: f for f in (shape, steadiness, refusals, choices, words, pooling)}

if __name__ == "__main__":
    for name in sys.argv[2:] or TABLES:
        print(TABLES[name](Path(sys.argv[1])).text(), end="\n\n", flush=True)
