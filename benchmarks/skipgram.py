"""Pairs a second of our skip-gram and of gensim's, at the paper's settings on the same lines.

    python -m benchmarks.skipgram [--config=configs/joint.py:greer] [--rounds=5]

Each round times one pass by gensim, on all cores, and then as many pairs by our lyrics-only and
joint models, sampling included. At the end both lyric models are scored by one held-out loss.
"""

import logging
import os
import statistics
import time

import gensim
import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags

from jaxmer import settings
from jaxmer.commands import console
from jaxmer.datasets import joint
from jaxmer.models import pairs
from jaxmer.models.skipgram import Table
from jaxmer.reports import tables
from jaxmer.training import devices
from jaxmer.training.skipgram import Settings, SkipGramTask

_CONFIG = flags.DEFINE_string("config", "configs/joint.py:greer", "Names the lines.")
_ROUNDS = flags.DEFINE_integer("rounds", 5, "Passes over the lines.", lower_bound=1)


def _advance(task: SkipGramTask, table: Table, start: int, count: int) -> Table:
    for step in range(start, start + count, task.steps_per_call):
        table, _ = task.advance(table, step, min(task.steps_per_call, start + count - step))
    return jax.block_until_ready(table)


def main(_: list[str]) -> None:
    console.set_up()
    logging.getLogger("gensim").setLevel(logging.ERROR)
    config = settings.load_config(_CONFIG.value)
    devices.limit_cpu_threads(config.cpu_threads)
    corpus = joint.load(config.data).corpus
    paper = Settings()
    splits = {
        name: pairs.index_pairs(part.words, part.chords, word_window=5, chord_window=1)
        for name, part in (("train", corpus.train), ("held_out", corpus.held_out))
    }
    noise = pairs.index_noise(np.array(list(corpus.vocabulary.values())), corpus.num_chords)
    count = int(splits["train"].bounds[1])
    steps = count // paper.batch_size

    names = list(corpus.vocabulary)
    words = corpus.train.words
    lines = [[names[i] for i in ids] for ids in np.split(words.ids, words.offsets[1:-1])]
    np.random.default_rng(0).shuffle(lines)
    # No subsampling and no shrunk windows, so that gensim sees exactly `count` pairs a pass.
    peer = gensim.models.Word2Vec(
        vector_size=paper.dim, sg=1, negative=paper.negatives, window=5, min_count=1, sample=0,
        shrink_windows=False, workers=os.cpu_count(),
    )  # fmt: skip
    peer.build_vocab(lines)

    tasks = {
        "jaxmer, lyrics only": SkipGramTask(paper, ["mono_w"], splits, noise, seed=0),
        "jaxmer, joint": SkipGramTask(paper, pairs.TERMS, splits, noise, seed=0),
    }
    began = time.perf_counter()
    states = {
        name: _advance(task, _advance(task, task.init(), 0, 1), 1, 1)
        for name, task in tasks.items()
    }
    compiling = time.perf_counter() - began

    rates: dict[str, list[float]] = {name: [] for name in ("gensim", *tasks)}
    for done in range(_ROUNDS.value):
        began = time.perf_counter()
        rate = paper.learning_rate
        peer.train(lines, total_examples=len(lines), epochs=1, start_alpha=rate, end_alpha=rate)
        rates["gensim"].append(count / (time.perf_counter() - began))
        for name, task in tasks.items():
            began = time.perf_counter()
            states[name] = _advance(task, states[name], 2 + done * steps, steps)
            rates[name].append(steps * paper.batch_size / (time.perf_counter() - began))

    order = [peer.wv.key_to_index.get(name, 0) for name in names]  # Chord rows go unused.
    states["gensim"] = jnp.concatenate([peer.wv.vectors[order], peer.syn1neg[order]])
    rows = []
    for name, measured in rates.items():
        ratios = np.divide(measured, rates["gensim"])
        loss = tasks["jaxmer, lyrics only"].evaluate(states[name])["held_out/mono_w"]
        speed = f"{statistics.median(measured) / 1e6:.2f}"
        spread = f"{ratios.min():.1f} to {ratios.max():.1f}"
        rows.append([name, speed, f"{np.median(ratios):.1f}", spread, f"{loss:.3f}"])
    title = f"{len(lines):,} lines, {count:,} pairs a round; compiling took {compiling:.1f} s"
    header = ["Trainer", "Million pairs/s", "Times gensim", "Range", "Held-out MONO_W loss"]
    print(tables.Table(title, header, rows).text())


if __name__ == "__main__":
    app.run(main)
