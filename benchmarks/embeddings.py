"""Our side of the skip-gram's benchmarks, on the words of greer's lines."""

import functools
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.rounds import Round, held_out_loss, timed
from jaxmer import settings
from jaxmer.datasets import joint as joint_data
from jaxmer.experiments import joint, lyrics_pretraining
from jaxmer.features.subwords import Lexicon
from jaxmer.models import pairs
from jaxmer.models.skipgram import Table
from jaxmer.training import devices
from jaxmer.training.skipgram import Settings, SkipGramTask


class _Lines:
    """Also leaves the lines for the peer, and the held-out pairs by which both sides are scored."""

    def __init__(self, folder: Path) -> None:
        corpus = joint_data.load(settings.load_config("configs/joint.py:greer").data).corpus
        self.counts = corpus.vocabulary
        self.splits = {
            name: pairs.index_pairs(part.words, part.chords, word_window=5, chord_window=1)
            for name, part in (("train", corpus.train), ("held_out", corpus.held_out))
        }
        self.noise = pairs.index_noise(np.array(list(self.counts.values())), corpus.num_chords)
        self.size = int(self.splits["train"].bounds[1])
        terms = jnp.zeros(512, int)
        self._probe = pairs.draw(
            jax.random.key(0), self.splits["held_out"], self.noise, terms, size=64, negatives=64
        )
        names, words = list(self.counts), corpus.train.words
        lines = [[names[i] for i in ids] for ids in np.split(words.ids, words.offsets[1:-1])]
        np.random.default_rng(0).shuffle(lines)
        self.record: dict[str, Any] = {"lines": lines, "names": names, "pairs": self.size}
        self.record["probe"] = [np.asarray(ids).tolist() for ids in self._probe]
        (folder / "lines.json").write_text(json.dumps(self.record))

    def task(self, options: Settings) -> SkipGramTask:
        return SkipGramTask(options, ["mono_w"], self.splits, self.noise, seed=0)

    def loss(self, options: Settings, centres: Any, contexts: Any) -> float:
        noise = options.negatives * options.negative_weight
        return held_out_loss(self.record["probe"], np.asarray(centres), np.asarray(contexts), noise)


def _advance(task: SkipGramTask, table: Table, start: int, count: int) -> Table:
    for step in range(start, start + count, task.steps_per_call):
        table, _ = task.advance(table, step, min(task.steps_per_call, start + count - step))
    return jax.block_until_ready(table)


def _flops(options: Settings, steps: int) -> float:
    return 6 * steps * options.batch_size / options.contexts * options.negatives * options.dim


def skipgram(folder: Path) -> Iterator[Round]:
    """A round is one pass at the paper's settings."""
    config = settings.load_config("configs/joint.py:greer")
    devices.limit_cpu_threads(config.cpu_threads)
    lines = _Lines(folder)
    options, _ = joint.plan(config, lines.size)
    task, steps = lines.task(options), lines.size // options.batch_size
    table = task.init()
    for done in itertools.count():
        seconds, table = timed(functools.partial(_advance, task, table, done * steps, steps))
        loss = lines.loss(options, *jnp.split(table, 2))
        yield Round(seconds, steps * options.batch_size, loss, _flops(options, steps))


def skipgram_to_loss(folder: Path) -> Iterator[Round]:
    """A round is a whole run of the preset fast."""
    config = settings.load_config("configs/joint.py:greer,fast")
    devices.limit_cpu_threads(config.cpu_threads)
    lines = _Lines(folder)
    options, steps = joint.plan(config, lines.size)
    task = lines.task(options)
    while True:
        seconds, table = timed(functools.partial(_advance, task, task.init(), 0, steps))
        yield Round(seconds, 1, lines.loss(options, *jnp.split(table, 2)), _flops(options, steps))


def subword(folder: Path) -> Iterator[Round]:
    """A round is one pass of Lyrics2Vec, at the lyrics job's settings."""
    lines, vectors = _Lines(folder), settings.load_config("configs/lyrics.py").vectors
    lexicon = Lexicon.covering(list(lines.counts), vectors.buckets)
    start = np.random.default_rng(0).uniform(-1, 1, (len(lexicon), vectors.dim)) / vectors.dim
    options = lyrics_pretraining.subword_settings(vectors.dim, vectors.learning_rate)
    words = {name: 1 if ":" in name else count for name, count in lines.counts.items()}
    task = lyrics_pretraining.subword_task(
        options, lexicon, words, lines.splits, start.astype(np.float32), seed=0
    )
    table, steps = task.init(), lines.size // options.batch_size
    for done in itertools.count():
        seconds, table = timed(functools.partial(_advance, task, table, done * steps, steps))
        rows, contexts = np.split(np.asarray(table), [len(lexicon)])
        loss = lines.loss(options, lexicon.vectors(lexicon.words, rows), contexts)
        yield Round(seconds, steps * options.batch_size, loss, _flops(options, steps))
