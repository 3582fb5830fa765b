"""The BiLSTM that the fusion job and the joint job's transfer rows start from."""

from pathlib import Path

import numpy as np

from jaxmer import settings, storage
from jaxmer.datasets import corpora
from jaxmer.experiments import runner, supervised
from jaxmer.inference import text_models
from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions, Target
from jaxmer.reports import pages
from jaxmer.reports.tables import with_interval
from jaxmer.training.workdir import Workdir

RECIPE = "configs/lyrics.py:shipped_emotions"


def build(out: Path, workdir: Path) -> None:
    """Trains in `workdir`, or goes on there, and writes the export `out/emotions`."""
    runner.train(settings.load_config(RECIPE), Workdir(workdir))
    run = runner.restore(Workdir(workdir))
    run.config.int8 = True
    supervised.JOB.export(run, out / "emotions", None)
    write_card(out / "emotions")


def write_card(folder: Path) -> None:
    """Scores the export on `edmonds`, which it never saw, each song by the mean of its lines."""
    model, songs = text_models.load(folder), corpora.read("edmonds")
    names = model.target.names
    lines = [[text for text in song.lines[0].text.splitlines() if text.strip()] for song in songs]
    shares = model.objective.interpret(model.logits([text for song in lines for text in song]))
    edges = np.cumsum(list(map(len, lines)))[:-1]
    outputs = np.array([part.mean(0) for part in np.split(shares, edges)])
    labels = np.array([[dict(song.lines[0].labels)[n] for n in names] for song in songs], float)
    ids, artists = np.arange(len(songs)), np.array([song.artist for song in songs])
    found = Predictions(
        ids, artists, np.zeros(len(ids)), labels, outputs, Target("multi_label", names)
    )
    card = pages.render(
        "shipped_emotions.md",
        recipe=RECIPE,
        names=names,
        sources=[corpora.get(name).credit for name in ("goemotions", "xed")],
        count=len(songs),
        auc=with_interval(scores.summarise(found), "auc"),
    )
    storage.write_bytes(folder / "README.md", card.encode())
