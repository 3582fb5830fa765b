"""What the text models start from: subword vectors (Lyrics2Vec) and a biLM."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.features import downloads, encoders, fasttext_files, frozen, subwords
from jaxmer.features import elmo as elmo_files
from jaxmer.features.batches import Arrays, Batches
from jaxmer.features.subwords import Lexicon
from jaxmer.inference.text_models import ELMO_OPTIONS, LEXICON
from jaxmer.models import elmo, pairs
from jaxmer.models.skipgram import Bags
from jaxmer.training import loop, skipgram, supervised
from jaxmer.training.workdir import Workdir

_START = "subwords.safetensors"
Texts = Sequence[Sequence[str]]


@dataclasses.dataclass(frozen=True)
class Pretraining:
    config: ConfigDict
    workdir: Workdir
    train: Texts
    validation: Texts
    lookups: frozenset[str]  # All words of the data. Published vectors are looked up for these.

    def _counts(self) -> dict[str, int]:
        counts = collections.Counter(word for text in self.train for word in text)
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def _run(self, stage: str, task: loop.Task, steps: int, log_every: int) -> None:
        schedule = loop.Schedule(
            steps, log_every, self.config.train.save_seconds, self.config.train.keep
        )
        self.workdir.train(stage, task, schedule)

    def prepare_subwords(self) -> None:
        """Writes the lexicon and the table to start from, unless the workdir has them."""
        if (self.workdir.path / LEXICON).exists():
            return
        options, words = self.config.vectors, list(self._counts())
        if options.start == "own":
            lexicon = Lexicon.covering(words, options.buckets)
            table = (
                np.random.default_rng(self.config.seed).uniform(-1, 1, (len(lexicon), options.dim))
                / options.dim
            )
        elif options.start == "distilled":
            encoder = encoders.Encoder(encoders.locate(self.config.encoder.small))
            known, vectors = frozen.distil(encoder, words, options.dim)
            lexicon = Lexicon.covering(known, options.buckets)
            table = subwords.spread(lexicon, vectors)
        else:
            lexicon, table = fasttext_files.read(
                downloads.locate(options.start), self.lookups, options.buckets
            )
        start = safetensors.numpy.save({"table": table.astype(np.float32)})
        storage.write_bytes(self.workdir.path / _START, start)
        storage.write_json(self.workdir.path / LEXICON, dataclasses.asdict(lexicon))

    def subword_table(self, *, trained: bool) -> np.ndarray:
        """The start; or if `trained`, its rows after the lyrics step."""
        start = safetensors.numpy.load((self.workdir.path / _START).read_bytes())["table"]
        if not (trained and self.config.vectors.passes):
            return start
        return np.asarray(self.workdir.checkpoints("lyrics2vec").restore()[1][: len(start)])

    def train_lyrics2vec(self) -> None:
        """The lyrics step: the skip-gram's MONO_W term, with each word a bag of subwords."""
        lexicon = Lexicon(**storage.read_json(self.workdir.path / LEXICON))
        counts = {word: count for word, count in self._counts().items() if lexicon.rows(word)}
        numbers = {word: number for number, word in enumerate(counts)}

        def index(texts: Texts) -> pairs.Pairs:
            rows = [[numbers[word] for word in text if word in numbers] for text in texts]
            words = pairs.Stream(
                np.fromiter((n for row in rows for n in row), np.int32),
                np.cumsum([0, *map(len, rows)]),
            )
            no_chords = pairs.Stream(np.zeros(0, np.int32), np.zeros_like(words.offsets))
            return pairs.index_pairs(words, no_chords, word_window=5, chord_window=1)

        splits = {"train": index(self.train), "held_out": index(self.validation)}
        if not splits["train"].bounds[1]:
            raise JaxmerError("no training text has two known words; set --config.vectors.passes=0")
        start = self.subword_table(trained=False)
        options = subword_settings(start.shape[1], self.config.vectors.learning_rate)
        task = subword_task(options, lexicon, counts, splits, start, seed=self.config.seed)
        steps = math.ceil(
            self.config.vectors.passes * int(splits["train"].bounds[1]) / options.batch_size
        )
        self._run("lyrics2vec", task, steps, math.ceil(steps / 10))

    def prepare_bilm(self) -> None:
        """Notes the shape of the official weights, or else pre-trains a small biLM."""
        config = self.config
        options = (
            elmo_files.read_options(downloads.locate(config.elmo.options))
            if config.elmo.options
            else elmo.Options()
        )
        self.workdir.write_json(ELMO_OPTIONS, dataclasses.asdict(options))
        if config.elmo.weights:
            return
        words = ["<S>", "</S>", *list(self._counts())[: config.elmo.vocabulary]]
        ids = {word: number for number, word in enumerate(words, 1)}  # 0 is any other word.
        inputs = elmo_files.CharacterInputs(options, [*self.train, *self.validation], ids)
        train, validation = (
            Batches(
                inputs,
                rows,
                config.train.batch_size // 2 or 1,
                buckets=config.train.buckets,
                seed=config.seed,
            )
            for rows in np.split(np.arange(len(inputs.lengths)), [len(self.train)])
        )
        model = elmo.LanguageModel(options, len(ids) + 1)
        task = supervised.SupervisedTask(
            model,
            lambda key: supervised.initialise(model, key, train[0], None),
            supervised.Objective(
                lambda outputs, _: outputs["loss"].sum() / outputs["count"].sum(), _perplexity
            ),
            train,
            validation,
            supervised.Settings(5e-3, validate_every=len(train), patience=1),
            seed=config.seed,
        )
        self._run("bilm", task, config.elmo.epochs * len(train), len(train))

    def bilm_weights(self, options: elmo.Options) -> dict[str, Any]:
        if self.config.elmo.weights:
            return elmo_files.read_weights(downloads.locate(self.config.elmo.weights), options)
        return dict(self.workdir.best("bilm").variables["params"]["pretrained"])


def subword_settings(dim: int, learning_rate: float) -> skipgram.Settings:
    return skipgram.Settings(dim=dim, negatives=16, contexts=8, learning_rate=learning_rate)


def subword_task(
    options: skipgram.Settings,
    lexicon: Lexicon,
    counts: dict[str, int],
    splits: dict[str, pairs.Pairs],
    start: np.ndarray,
    *,
    seed: int,
) -> skipgram.SkipGramTask:
    frequencies, bags = np.array(list(counts.values())), lexicon.bags(list(counts))
    sizes, words = np.diff(bags.indptr), options.batch_size / options.blocks / options.contexts
    mean = np.average(sizes, weights=frequencies)
    # Room for a block of words whose mean size is five standard errors above the usual.
    room = math.ceil(
        mean + 5 * math.sqrt(np.average((sizes - mean) ** 2, weights=frequencies) / words)
    )
    subwords = Bags(jnp.asarray(bags.indices), jnp.asarray(bags.indptr), room), start
    noise = pairs.index_noise(frequencies, 0)
    return skipgram.SkipGramTask(options, ["mono_w"], splits, noise, seed=seed, subwords=subwords)


def _perplexity(outputs: Arrays, _examples: np.ndarray) -> dict[str, float]:
    loss = float(outputs["loss"].sum() / outputs["count"].sum())
    return {"score": -loss, "loss": loss, "perplexity": float(np.exp(loss))}
