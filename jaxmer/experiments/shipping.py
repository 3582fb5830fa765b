"""Makes the models that come with jaxmer from their runs: small, calibrated and checked."""

import collections
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.special

from jaxmer import storage
from jaxmer.datasets import builders, corpora, pieces, splits, tokens
from jaxmer.experiments import fusion, lyrics, separation
from jaxmer.experiments.lyrics_results import Run
from jaxmer.features import harmony
from jaxmer.inference import exports, scorers, text_models
from jaxmer.inference.scorers import ChordScorer, TextScorer
from jaxmer.inference.timelines import QUADRANTS
from jaxmer.metrics import scores
from jaxmer.models import linear, pooling, word_counts
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.readers import greer
from jaxmer.readers.catalogue import Entry
from jaxmer.reports import pages
from jaxmer.reports.tables import Table, percent, with_interval
from jaxmer.training.workdir import Workdir

RECIPES = {
    "emotions": "configs/lyrics.py:shipped_emotions",
    "quadrants": "configs/lyrics.py:shipped_quadrants",
    "chords": "",  # Five weights, which need no run.
    "sound": "configs/fusion.py:panda4q,audio_only,tuned",
    "separator": "configs/separation.py:mir1k,small",
}
_VERSE = {"sadness": 0.25, "joy": 0.25, "anger": 0.2, "fear": 0.17, "disgust": 0.13}
_LINE_WORDS = 8  # Text with no line breaks is cut into lines this long.


def ship(name: str, workdir: Workdir, out: Path) -> None:
    if name == "separator":
        separation.export(workdir, out, small=True)
    elif name == "chords":
        _ship_chords(out)
    elif name == "sound":
        fusion.export(workdir, out)
    else:
        _ship_text(name, lyrics.restore(workdir), out)


def _ship_chords(out: Path) -> None:
    """Valence from written chords, by Greer et al.'s positive and negative lines."""
    corpus = corpora.CORPORA["greer"]
    songs = greer.read_contexts(corpora.locate(corpus))
    clips = [c for c in builders.greer_clips().clips() if c.label in ("negative", "positive")]
    moved = [[x.transpose(-c.key.tonic) for x in c.line.cast] for c in clips if c.key]
    facts = np.array(
        [harmony.in_context([cast], songs[c.id])[1] for cast, c in zip(moved, clips, strict=True)]
    )
    labels = np.array([clip.label == "positive" for clip in clips], int)
    folds = splits.grouped_folds(labels, np.array([clip.artist for clip in clips]), 10, 0)
    model, unseen = linear.Choice(0, 1, 1.0), np.zeros((len(clips), 2))
    for fold in np.unique(folds):
        weights = model.affine(facts[folds != fold], labels[folds != fold], 2, scaled=False)
        unseen[folds == fold] = facts[folds == fold] @ weights[:-1] + weights[-1]
    scale = pooling.calibrate(unseen, labels)[0]
    names, valence = sorted(QUADRANTS), scale * model.affine(facts, labels, 2, scaled=False)[:, 1]
    weights = np.outer(valence, [QUADRANTS[name][0] / 2 for name in names]).round(4)
    card = pages.render(
        "shipped_chords.md",
        source=corpus.credit,
        count=len(clips),
        auc=with_interval(scores.auc(unseen[:, 1], labels), "auc"),
        minor=with_interval(scores.auc(-facts[:, 0], labels), "auc"),
        weights=dict(zip(harmony.NAMES, valence, strict=False)),
    )
    exports.begin(out)
    expert = vars(ChordScorer(names, weights.tolist(), written_only=True))
    exports.finish(
        out, {"model": "fusion", "members": ["chords"], "weights": {}, "chords": expert}, card
    )


def _piece(song: Lyrics) -> pieces.Piece:
    lines = song.lines if song.lines[0].start is not None else song.segments(words=_LINE_WORDS)
    return pieces.Piece(Entry(song.id, ()), "", lines, [()] * len(lines))


def _songs(run: Run, split: str) -> tuple[list[list[str]], np.ndarray]:
    """Each song's segments, and the row of its first."""
    songs = collections.defaultdict(list)
    for row in run.rows(split):
        songs[run.segments[row].song].append(row)
    texts = [[run.texts[row] for row in rows] for rows in songs.values()]
    return texts, np.array([rows[0] for rows in songs.values()])


def _logits(run: Run, expert: TextScorer, split: str, level: str) -> tuple[np.ndarray, np.ndarray]:
    """Logits, and the segment that labels each: of songs, or of lines cut from the segments."""
    model, rows = expert.model, run.rows(split)
    if level == "song":
        songs, rows = _songs(run, split)
        logits = model.logits([text for song in songs for text in song])
        parts = np.split(logits, np.cumsum(list(map(len, songs)))[:-1])
        means = [part.mean(0) + expert.counted(s) for part, s in zip(parts, songs, strict=True)]
        return np.array(means), rows
    if run.levels == ["segment"]:
        return model.logits([run.texts[row] for row in rows]), rows
    cut = [_piece(Lyrics("", (Passage(run.texts[row]),))).lines for row in rows]
    logits = model.logits([line.text for lines in cut for line in lines])
    return logits, np.repeat(rows, list(map(len, cut)))


def _for_verse(expert: TextScorer, calibration: list[float]) -> list[float]:
    """Moves the biases until the mean probabilities of lines of verse are `_VERSE`.

    Calibrated on comments and subtitles alone, the model finds fear or disgust in most plain lines.
    """
    verse = [song.lines[0].text for song in builders.public_texts("poem_sentiment").lyrics()]
    logits, bias = calibration[0] * expert.model.logits(verse), np.array(calibration[1:])
    for _ in range(100):
        found = scipy.special.softmax(logits + bias, axis=1).mean(0)
        bias += np.log([_VERSE[label] for label in expert.labels] / found)
    return [calibration[0], *bias.round(4).tolist()]


def _ship_text(name: str, run: Run, out: Path) -> None:
    """The scores on the card are those of the small, calibrated model itself."""
    best = run.workdir.best("bilstm")
    model = text_models.TrainedModel(run.blueprint("bilstm"), best.variables).save_small(out)
    about, levels, counts = run.about(), ["line"], None
    if name == "quadrants":
        songs, rows = _songs(run, "train")
        counts = word_counts.fit(
            [tokens.words(" ".join(song)) for song in songs],
            run.targets[rows],
            lambda words: model.blueprint.lexicon.vectors(words, model.variables["table"]),
        )
        storage.write_bytes(out / scorers.COUNTS, json.dumps(vars(counts)).encode())
        levels = ["song", "line"]
    calibration: dict[str, list[float]] = {}
    expert = TextScorer(model, True, about["segment_words"], calibration, counts)
    for level in levels:
        logits, rows = _logits(run, expert, "validation", level)
        calibration[level] = pooling.calibrate(logits, run.targets[rows])
    if name == "emotions":
        calibration["line"] = _for_verse(expert, calibration["line"])
    about |= {"calibration": calibration, "counts": bool(counts)}

    baselines = storage.read_json(run.workdir.path / "metrics.json")["results"]
    results = {"Majority class": baselines["majority"], "TF-IDF": baselines["tfidf"]}
    errors = {}
    for level in levels:
        logits, rows = _logits(run, expert, "test", level)
        found = run.predictions(rows, np.exp(expert.calibrated(logits, level)))
        title = "This model" + ", on single lines" * (level != levels[0])
        results[title] = scores.summarise(found)
        errors[title] = percent(
            scores.calibration_error(found, 1 / np.bincount(found.labels)[found.labels])
        )
    shown = ("macro_f1", "macro_recall", "accuracy")
    table = Table(
        f"Test {levels[0]}s, in per cent, with 95% intervals",
        ["", "Macro-F1", "Macro-recall", "Accuracy", "Calibration error"],
        [[t, *(with_interval(r, s) for s in shown), errors.get(t, "")] for t, r in results.items()],
    )
    checks = [_on_lines(expert), *([_on_songs(expert)] if name == "emotions" else [])]
    card = pages.render(
        "shipped_text.md",
        name=name,
        data=run.summary,
        recipe=RECIPES[name],
        words=len(model.blueprint.lexicon.words),
        tables=[each.text() for each in (table, *checks)],
    )
    model.describe(out, about, card)


def _shares(expert: scorers.Scorer, songs: Sequence[pieces.Piece]) -> np.ndarray:
    groups = (songs[start : start + 100] for start in range(0, len(songs), 100))
    return np.exp([opinion.song for group in groups for opinion in expert.score(group)])


def _on_lines(expert: TextScorer) -> Table:
    """The rated lyric lines of Greer et al., which neither model has learned from."""
    clips = [clip for clip in builders.greer_clips().clips() if clip.label]
    logits = expert.model.logits([clip.line.text for clip in clips])
    shares = np.exp(expert.calibrated(logits, "line"))
    good = np.isin(expert.labels, ("joy", "happy", "relaxed"))
    labels = np.array([clip.label for clip in clips])
    polar = labels != "neutral"
    found = scores.auc(shares[polar][:, good].sum(1), labels[polar] == "positive")
    rows = [
        [label, str(np.sum(labels == label)), *_leading(shares[labels == label])]
        for label in ("negative", "neutral", "positive")
    ]
    title = (
        "greer: per cent of lyric lines by their likeliest label. Positive against negative lines: "
        f"AUC {with_interval(found, 'auc')}"
    )
    return Table(title, ["Rated", "Lines", *expert.labels], rows)


def _leading(shares: np.ndarray) -> list[str]:
    counts = np.bincount(shares.argmax(1), minlength=shares.shape[1])
    return [f"{100 * count / len(shares):.0f}" for count in counts]


def _on_songs(expert: TextScorer) -> Table:
    rows = []
    for corpus in ("moody4q", "nju_musicmood"):
        songs = list(builders.public_texts(corpus).lyrics())
        shares = _shares(dataclasses.replace(expert, english=False), list(map(_piece, songs)))
        known = ~np.isnan(shares[:, 0])
        shares, moods = shares[known], np.array([song.lines[0].label for song in songs])[known]
        for mood, emotion in {
            "happy": "joy",
            "angry": "anger",
            "sad": "sadness",
            "relaxed": "joy",
        }.items():
            found = scores.auc(shares[:, list(expert.labels).index(emotion)], moods == mood)
            cells = [str(np.sum(moods == mood)), *_leading(shares[moods == mood])]
            rows.append([corpus, mood, *cells, f"{emotion} {with_interval(found, 'auc')}"])
    title = "Whole songs: per cent by their likeliest emotion, and one emotion's AUC for their mood"
    return Table(title, ["Corpus", "Mood", "Songs", *expert.labels, "AUC"], rows, names=2)
