"""What the text models start from: subword vectors (Lyrics2Vec) and a biLM."""

import collections
import dataclasses
import functools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxmer import provenance, storage
from jaxmer.datasets import tokens
from jaxmer.errors import JaxmerError
from jaxmer.experiments.learners.base import Context
from jaxmer.experiments.learners.networks import trainer_stage
from jaxmer.features import downloads, encoders, subwords
from jaxmer.features.batches import Arrays, Batches
from jaxmer.features.subwords import Lexicon
from jaxmer.models import elmo, pairs
from jaxmer.models.skipgram import Bags
from jaxmer.training import hosts, loop, skipgram, supervised
from jaxmer.training.workdir import Stage
from jaxmer.zoo import elmo_models
from jaxmer.zoo.subword_models import LEXICON

_START = "subwords"  # The workdir's arrays with the table to start from.
Texts = Sequence[Sequence[str]]


class Pretraining:
    """Prepares what the `pretraining` of a `ModelSpec` names. It learns from no label.

    Args:
        context: The run's.
        needed: What its models name.
        fold: The one whose training text it learns from.
    """

    def __init__(self, context: Context, needed: Collection[str], fold: int = 0) -> None:
        self.config, self.workdir, self.data = context.config, context.workdir, context.whole
        self._context, self._needed, self._fold, self._begun = context, needed, fold, False
        self._suffix = f"_{context.extra_folds[fold - context.summary.folds]}" if fold else ""
        self._others: dict[int, Pretraining] = {}
        if any(needed) and self.config.data.get("folds", 1) > 1:
            raise JaxmerError("pre-training would see the other folds' test text; use one fold")

    def in_fold(self, fold: int) -> "Pretraining":
        """A fold with a test part of its own is pre-trained anew. All share the first's lexicon."""
        if not fold or not len(self.data.rows("test", fold)):
            return self
        return self._others.setdefault(fold, Pretraining(self._context, self._needed, fold))

    def stages(self) -> Iterator[Stage]:
        """Yields what the run's models need, the first time that it is called."""
        needed, self._begun = () if self._begun else self._needed, True
        if "subwords" in needed or "lyrics2vec" in needed:
            hosts.on_leader(self._prepare_subwords)
        if "lyrics2vec" in needed and self.config.vectors.passes:
            yield self._lyrics2vec()
        if "bilm" in needed:
            file = self.config.elmo.options
            options = (
                elmo_models.read_options(downloads.locate(file)) if file else elmo.BilmOptions()
            )
            self.workdir.write_json(elmo_models.OPTIONS, dataclasses.asdict(options))
            if not self.config.elmo.weights:
                yield self._bilm(options)

    @functools.cached_property
    def histories(self) -> dict[str, Any]:
        """The `step` and `history` of each of its stages that has a checkpoint."""
        stores = {name: self.workdir.checkpoints(name) for name in ("lyrics2vec", "bilm")}
        restored = {name: store.restore() for name, store in stores.items() if store.steps}
        return {n: {"step": step, "history": history} for n, (step, _, history) in restored.items()}

    def first_weights(self, pretraining: str) -> dict[str, Any]:
        """The part of a model's variables that the finished `stages` give."""
        if pretraining == "bilm":
            return {"params": {"embedder": {"pretrained": self._bilm_weights()}}}
        if not pretraining:
            return {}
        table = self._start_table()
        if pretraining == "lyrics2vec" and self.config.vectors.passes:
            table = np.asarray(
                self.workdir.checkpoints(f"lyrics2vec{self._suffix}").restore()[1][: len(table)]
            )
        return {"table": table}

    def _words(self, part: str) -> list[list[str]]:
        dataset = self.data
        return list(map(tokens.words, dataset.column("text")[dataset.rows(part, self._fold)]))

    @functools.cached_property
    def train(self) -> Texts:
        return [*self._words("train"), *map(tokens.words, self.data.unlabelled)]

    @functools.cached_property
    def validation(self) -> Texts:
        return self._words("validation")

    def _counts(self) -> dict[str, int]:
        counts = collections.Counter(word for text in self.train for word in text)
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def _prepare_subwords(self) -> None:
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
            encoder = encoders.TextEncoder(self.config.encoder.small)
            known, vectors = encoders.distil(encoder, words, options.dim)
            lexicon = Lexicon.covering(known, options.buckets)
            table = subwords.spread(lexicon, vectors)
        else:
            # Published vectors are looked up for every word of the data, which trains nothing.
            texts = (*self.train, *self.validation, *self._words("test"))
            wanted = frozenset(word for text in texts for word in text)
            provenance.use("fasttext")
            lexicon, table = subwords.read_fasttext(
                downloads.locate(options.start), wanted, options.buckets
            )
        self.workdir.write_arrays(_START, {"table": table.astype(np.float32)})
        storage.write_json(self.workdir.path / LEXICON, dataclasses.asdict(lexicon))

    def _start_table(self) -> np.ndarray:
        return self.workdir.read_arrays(_START)["table"]

    def _lyrics2vec(self) -> Stage:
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
        start = self._start_table()
        options = subword_settings(start.shape[1], self.config.vectors.learning_rate)
        task = subword_task(options, lexicon, counts, splits, start, seed=self.config.seed)
        steps = math.ceil(
            self.config.vectors.passes * int(splits["train"].bounds[1]) / options.batch_size
        )
        saving = self.config.train.save_seconds, self.config.train.keep
        return Stage(
            f"lyrics2vec{self._suffix}", task, loop.Schedule(steps, math.ceil(steps / 10), *saving)
        )

    def _bilm(self, options: elmo.BilmOptions) -> Stage:
        """Pre-trains a small biLM, in place of the official weights."""
        config = self.config
        words = ["<S>", "</S>", *list(self._counts())[: config.elmo.vocabulary]]
        ids = {word: number for number, word in enumerate(words, 1)}  # 0 is any other word.
        inputs = elmo_models.CharacterInputs(options, [*self.train, *self.validation], ids)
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
        model, steps = elmo.LanguageModel(options, len(ids) + 1), config.elmo.epochs * len(train)
        saving = {name: config.train[name] for name in ("save_seconds", "keep")}
        return trainer_stage(
            f"bilm{self._suffix}",
            ConfigDict(config.elmo.to_dict() | saving),
            steps=steps,
            every=len(train),
            model=model,
            start=lambda key: supervised.initialise(model, key, train[0]),
            loss=lambda outputs, _: outputs["loss"].sum() / outputs["count"].sum(),
            measure=_perplexity,
            train=train,
            validation=validation,
            patience=1,
            seed=config.seed,
        )

    def _bilm_weights(self) -> dict[str, Any]:
        if file := self.config.elmo.weights:
            provenance.use("elmo")
            options = elmo_models.options(self.workdir.path)
            return elmo_models.read_weights(downloads.locate(file), options)
        return dict(self.workdir.best(f"bilm{self._suffix}").variables["params"]["pretrained"])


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
