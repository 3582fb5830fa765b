"""Our side of the skip-gram's benchmarks. Like gensim's, each round starts from lines of words."""

import collections
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from benchmarks.rounds import Round, held_out_loss, measured
from jaxmer import backend, settings
from jaxmer.features.subwords import Lexicon
from jaxmer.models import pairs
from jaxmer.training.skipgram import Settings, SkipGramTask, State


class _Lines:
    def __init__(self, folder: Path) -> None:
        self.record = json.loads((folder / "lines.json").read_text())
        self._lines = list(map(str.split, (folder / "lines.txt").read_text("utf-8").splitlines()))
        self.settings = Settings(**self.record["settings"])

    def index(self) -> tuple[np.ndarray, dict[str, pairs.Pairs]]:
        """The words' counts, and the numbered pairs. As in the job, a word is looked up once."""
        seen: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        words = itertools.chain.from_iterable(self._lines)
        found = np.fromiter(map(seen.__getitem__, words), np.int32)
        ids = np.argsort([seen[word] for word in self.record["words"]])[found]
        offsets = np.cumsum([0, *map(len, self._lines)])
        streams = pairs.Stream(ids, offsets), pairs.Stream(ids[:0], 0 * offsets)
        train = pairs.index_pairs(*streams, word_window=5, chord_window=1)
        return np.bincount(ids), {"train": train}

    def task(self) -> SkipGramTask:
        counts, splits = self.index()
        return SkipGramTask(self.settings, ["mono_w"], splits, pairs.index_noise(counts, 0), seed=0)

    def loss(self, centres: np.ndarray, contexts: np.ndarray) -> float:
        noise = self.settings.negatives * self.settings.negative_weight
        return held_out_loss(self.record["probe"], centres, contexts, noise)

    def flops(self, steps: int) -> float:
        centres = steps * self.settings.batch_size / self.settings.contexts
        return 6 * centres * self.settings.negatives * self.settings.dim


def _advance(task: SkipGramTask, table: State, start: int, count: int) -> State:
    for step in range(start, start + count, task.steps_per_call):
        table, _ = task.advance(table, step, min(task.steps_per_call, start + count - step))
    return jax.block_until_ready(table)


def _passes(lines: _Lines, task: SkipGramTask, lexicon: Lexicon | None = None) -> Iterator[Round]:
    table, steps = task.init(), lines.record["pairs"] // lines.settings.batch_size

    def one_pass() -> State:
        lines.index()  # A job does this once, but gensim looks the words up in every pass.
        return _advance(task, table, start, steps)

    for start in itertools.count(0, steps):  # noqa: B007
        span, table = measured(one_pass)
        rows, contexts = np.split(np.array(table), [-len(lines.record["words"])])
        loss = lines.loss(lexicon.vectors(lexicon.words, rows) if lexicon else rows, contexts)
        yield Round(span, steps * lines.settings.batch_size, loss, lines.flops(steps))


def skipgram(folder: Path) -> Iterator[Round]:
    """A round is one pass at the paper's settings."""
    lines = _Lines(folder)
    backend.limit_cpu_threads(lines.record["cpu_threads"])
    return _passes(lines, lines.task())


skipgram_pod = skipgram  # At the settings of the preset `pod`.


def skipgram_to_loss(folder: Path) -> Iterator[Round]:
    """A round is a whole run, from counting the words on."""
    lines = _Lines(folder)
    backend.limit_cpu_threads(lines.record["cpu_threads"])
    steps = lines.record["steps"]
    while True:
        span, table = measured(lambda: _advance(task := lines.task(), task.init(), 0, steps))
        yield Round(span, 1, lines.loss(*np.split(np.asarray(table), 2)), lines.flops(steps))


def subword(folder: Path) -> Iterator[Round]:
    """A round is one pass of Lyrics2Vec, at the lyrics job's settings."""
    from jaxmer.experiments.learners import pretraining  # The other rows do not pay its imports.

    lines, vectors = _Lines(folder), settings.load_config("configs/lyrics.py").vectors
    frequencies, splits = lines.index()
    counts = dict(zip(lines.record["words"], frequencies.tolist(), strict=True))
    lexicon = Lexicon.covering(list(counts), vectors.buckets)
    start = np.random.default_rng(0).random((len(lexicon), vectors.dim), np.float32)
    start = (2 * start - 1) / vectors.dim
    lines.settings = pretraining.subword_settings(vectors.dim, vectors.learning_rate)
    task = pretraining.subword_task(lines.settings, lexicon, counts, splits, start, seed=0)
    return _passes(lines, task, lexicon)
