"""The affect model as a learner: what the lyrics models `open`, `small` and `large` are.

Its settings are in configs/affect.py. One head serves all of a run's corpora, whose labels
`datasets.affect_labels` maps to its outputs.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import affect_labels, sampling, tokens
from jaxmer.datasets.corpora import model_labelled
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.starter import SONGBOOK
from jaxmer.errors import JaxmerError
from jaxmer.experiments.learners import distillation
from jaxmer.experiments.learners.base import Context, Learner
from jaxmer.experiments.learners.networks import trainer_stage
from jaxmer.features import caches, weight_files
from jaxmer.features.batches import Arrays, RowBatches
from jaxmer.features.encoders import TextEncoder
from jaxmer.inference import calibration, lyrics_model
from jaxmer.inference.calibration import Calibration
from jaxmer.inference.lyrics_model import LyricsModel, Text
from jaxmer.models import bert, lyrics_heads
from jaxmer.music.songs import Song
from jaxmer.reports import cards
from jaxmer.reports.results import Results
from jaxmer.training import affect, loop, optimisers, probes, supervised
from jaxmer.training.workdir import Stage

_OWN, _FOREIGN, _TEACHER = "own", "other_languages", "teacher:"  # Sources that are no corpus.
_LIMITS = {
    **dict.fromkeys(("affect.draws", "affect.english.draws", "affect.head.steps"), (1, 10**9)),
    **dict.fromkeys(("affect.head.components", "affect.head.batch_size"), (1, 10**5)),
    **dict.fromkeys(("model.lora_layers", "affect.english.lora_layers"), (1, 1_024)),
    "model.lora_rank": (0, 1_024),
    "encoder.dtype": ("float32", "bfloat16"),
    "affect.head.disagreement": (0, math.inf),
    "affect.song_dropout": (0, 0.95),
    "affect.topics": (1, 1_024),
}


@dataclasses.dataclass(frozen=True)
class _Texts:
    """`[texts]` each: a `Text`, the source that has its share, and its `[TARGETS]`."""

    texts: np.ndarray
    sources: np.ndarray
    targets: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Texts":
        return _Texts(self.texts[rows], self.sources[rows], self.targets[rows])

    def __add__(self, other: "_Texts") -> "_Texts":
        return _Texts(*(np.concatenate([vars(self)[k], vars(other)[k]]) for k in vars(self)))

    @property
    def english(self) -> "_Texts":
        return self[self.sources != _FOREIGN]

    @property
    def labels(self) -> Arrays:
        return affect.labels(self.targets, np.array([t.song for t in self.texts], np.float32))


class _SongPassage(Text):
    """One passage, which the head for songs reads however short it is."""

    @property
    def song(self) -> float:
        return 1.0


def _read(dataset: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `Text` and source of some examples. An unstated language is detected."""
    texts, sources = [], []
    for example in (dataset.examples[row] for row in rows.tolist()):
        stated = example.language and Text(
            tuple(tokens.passages(example.text)), example.language == "en"
        )
        texts.append(stated or Text.of(example.text))
        sources.append((example.corpus or _OWN) if texts[-1].english else _FOREIGN)
    return np.array(texts, object), np.array(sources, str)


def _layers(text: str) -> list[int]:
    try:
        return [int(layer) for layer in settings.split_names(text)]
    except ValueError:
        raise JaxmerError(f"layers are numbers separated by commas, not {text!r}") from None


def affect_model(context: Context) -> list[Learner]:
    """`AffectModel`, for each head whose labels it knows. The first head must be one."""
    if "affect" not in context.config:
        raise JaxmerError("the learner affect takes its settings from configs/affect.py")
    if context.whole is None or affect_labels.known_names(context.dataset.target):
        return [AffectModel(context)]
    if context.is_first_head:
        raise JaxmerError(
            f"the affect model knows the classes {', '.join(affect_labels.CLASSES)}; those "
            "emotions as several labels; and valence and arousal. It does not know "
            f"{', '.join(context.dataset.target.names)}. For any labels, use configs/lyrics.py:lora"
        )
    return []


class AffectModel(Learner):
    """LoRA adapters on one or two text encoders, then a ridge head on their features."""

    name, title, inputs, against = "affect", "Affect model", ("lyrics",), ("tfidf",)
    has_stages = multi_task = exports_all_heads = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        config, own = self.config, self.config.affect
        settings.require(config, _LIMITS)
        sources = [*settings.split_names(config.data.corpus), _OWN, _FOREIGN]
        sources += [_TEACHER + name for name in (*sources, "unlabelled")]
        self._shares = {
            key: sampling.parse(config[key], key, sources)
            for key in (
                "train.shares",
                "affect.english.shares",
                "affect.head.shares",
                "affect.sample",
            )
        }
        # By the suffix of its stage, how each encoder is tuned.
        first = {"encoder": config.encoder.small, "layers": own.layers, "draws": own.draws}
        first |= config.train.to_dict() | config.model.to_dict() | {"shares": "train.shares"}
        self._tunings = {"lora": ConfigDict(first)}
        if own.english.encoder:
            english = own.english.to_dict() | {"shares": "affect.english.shares"}
            self._tunings["english_lora"] = ConfigDict(first | english)
        for options in (own.head, *self._tunings.values()):
            optimisers.check(options)
        self._layers = {name: _layers(each.layers) for name, each in self._tunings.items()}
        self._scale = own.lowest_rating, own.highest_rating

    @functools.cached_property
    def _encoders(self) -> dict[str, TextEncoder]:
        """Each without its adapters."""
        most, dtype = lyrics_model.MAX_TOKENS, self.config.encoder.dtype
        found = {
            name: TextEncoder(options.encoder, self._layers[name], {}, most, dtype)
            for name, options in self._tunings.items()
        }
        if self.config.affect.int8 and not (first := found["lora"]).is_int8:
            trunk = caches.ensure(caches.entry(["trunks", first.fingerprint, most]), first.quantise)
            found["lora"] = dataclasses.replace(first, name=str(trunk))
        return found

    @functools.cached_property
    def _teacher(self) -> LyricsModel | None:
        name = self.config.distillation.teacher
        return lyrics_model.load(name) if name else None

    def fingerprints(self) -> dict[str, str]:
        if not self.context.is_first_head:
            return {}
        found = {f"weights under {n}": each.fingerprint[:16] for n, each in self._encoders.items()}
        return found | distillation.fingerprints(self.context)

    # Training.

    def _labelled(self, fold: int, part: str) -> _Texts:
        """The examples of one part, of all the heads, less those whose labels state no target."""
        found = []
        for dataset in map(self.context.whole.head, self.context.whole.heads):
            if affect_labels.known_names(dataset.target):
                texts, sources = _read(dataset, rows := dataset.rows(part, fold))
                songs = np.array([text.song >= 0.5 for text in texts])
                labels = dataset.target, dataset.labels[rows], songs, self._scale
                found.append(_Texts(texts, sources, affect_labels.to_targets(*labels)))
        joined = functools.reduce(_Texts.__add__, found)
        has_words = np.array([bool(text.passages) for text in joined.texts], bool)
        return joined[has_words & (np.nansum(joined.targets, 1) > 0)]

    def _sample(self, texts: _Texts) -> _Texts:
        """The share of each source that `affect.sample` keeps."""
        kept = np.ones(len(texts.sources))
        for pool, share in self._shares["affect.sample"].items():
            kept[np.isin(texts.sources, pool)] = share
        return texts[np.random.default_rng(self.config.seed).random(len(kept)) < kept]

    def _distilled(self, fold: int, train: _Texts, *, by_passage: bool) -> _Texts:
        """The teacher's outputs as targets, for the English training and unlabelled texts."""
        if not (teacher := self._teacher):
            return train[np.zeros(0, int)]
        whole, train = self.context.whole, train.english
        apart = set(map(tokens.clean, whole.column("text")[whole.folds[fold] != "train"]))
        more = [Text.of(text) for text in whole.unlabelled if text not in apart]
        named = [*zip(train.texts, train.sources, strict=True)]
        named += [(text, "unlabelled") for text in more if text.passages and text.english]
        if by_passage:
            named = [
                (part, source)
                for text, source in named
                for part in (
                    [text] if text.song < 1 else [_SongPassage((p,), True) for p in text.passages]
                )
            ]
        texts, sources = np.array([t for t, _ in named]), np.array([_TEACHER + s for _, s in named])
        features = lyrics_model.features(teacher.encoders, texts.tolist(), cache=True)
        song = np.array([text.song for text in texts])
        logits = lyrics_heads.logits(teacher.weights["english"], features, song)
        return _Texts(texts, sources, affect.distillation_targets(logits))

    def _adapter_stages(self, fold: int) -> dict[str, str]:
        """For each encoder that gets adapters, the name of the stage that tunes them."""
        tuned = self._tunings if self.config.model.lora_rank else ()
        return {name: f"{self.stage_name(fold)}_{name}" for name in tuned}

    def stages(self, fold: int) -> Iterator[Stage]:
        train, validation = self._labelled(fold, "train"), self._labelled(fold, "validation")
        if not (len(train.english.texts) and len(self._sample(validation).english.texts)):
            raise JaxmerError("the affect model needs English texts to train and to validate on")
        for name in self._adapter_stages(fold):
            learned = train + self._distilled(fold, train, by_passage=True)
            yield self._adapter_stage(fold, name, learned, self._sample(validation))
        fit = functools.partial(self._fit, fold, train, self._sample(validation))
        yield Stage(self.stage_name(fold), probes.ClosedForm(fit), loop.Schedule(1, 1))

    def _stage(
        self,
        name: str,
        options: ConfigDict,
        model: nn.Module,
        batches: tuple[RowBatches, RowBatches],
        first: supervised.Variables,
        agreement: float = 0,
    ) -> Stage:
        """One pass over the training batches. Only its last step is validated."""
        train, validation = batches
        steps = max(1, len(train.order) // train.batch_size)

        def loss(outputs: Arrays, batch: Arrays) -> jax.Array:
            penalty = outputs.get("penalty", 0) + agreement * affect.disagreement(outputs["logits"])
            return jax.numpy.asarray(affect.loss(outputs["logits"], batch) + penalty.mean())

        def measure(outputs: Arrays, rows: np.ndarray) -> dict[str, float]:
            batch = {name: validation.arrays[name][rows] for name in ("targets", "weights")}
            value = float(jax.jit(affect.loss)(outputs["logits"], batch))
            return {"score": -value, "loss": value}

        return trainer_stage(
            name,
            options,
            steps=steps,
            every=steps,
            model=model,
            start=lambda key: supervised.initialise(model, key, train.draw(0, 0), first),
            loss=loss,
            measure=measure,
            train=train,
            validation=validation,
            patience=1,
            seed=self.config.seed,
        )

    def _adapter_stage(self, fold: int, name: str, train: _Texts, validation: _Texts) -> Stage:
        options, encoder, seed = self._tunings[name], self._encoders[name], self.config.seed
        if not (name == "lora" and self.config.affect.multilingual):
            train, validation = train.english, validation.english
        short = dataclasses.replace(encoder, max_tokens=affect.TOKENS)

        def batches(texts: _Texts, order: np.ndarray) -> RowBatches:
            passages = [text.passages[: affect.PASSAGES] for text in texts.texts]
            ids = iter(short.tokenize([passage for each in passages for passage in each]))
            tokenised = [[next(ids) for _ in each] for each in passages]
            arrays = affect.packed_rows(tokenised, texts.labels, order)
            rows = np.random.default_rng(seed).permutation(len(arrays["slot"]))
            return RowBatches(arrays, rows, options.batch_size)

        order = sampling.draw(train.sources, self._shares[options.shares], options.draws, seed)
        shape = dataclasses.replace(encoder.options, window=affect.ROW)
        lora = bert.Lora(shape, options.lora_rank, options.lora_layers)
        return self._stage(
            self._adapter_stages(fold)[name],
            options,
            affect.AdaptedEncoder(lora, self.config.affect.song_dropout),
            (batches(train, order), batches(validation, np.arange(len(validation.texts)))),
            {"frozen": {"encoder": {"weights": short.weights}}},
        )

    def _tuned(self, adapters: dict[str, Any]) -> list[TextEncoder]:
        found = self._encoders.items()
        return [dataclasses.replace(each, adapters=adapters.get(name, {})) for name, each in found]

    def _fit(self, fold: int, train: _Texts, validation: _Texts) -> tuple[Any, dict[str, float]]:
        """All the weights of the export, rounded as it stores them, and their validation loss."""
        own, adapters = self.config.affect, {}
        for name, stage in self._adapter_stages(fold).items():
            params = self.context.workdir.best(stage).variables["params"]
            stored = lyrics_model.quantised_adapters(params["encoder"]["adapters"])
            adapters[name] = weight_files.dequantise(stored)
        encoders, train = self._tuned(adapters), self._sample(train)
        weights, english = {}, (train.english, validation.english)
        if own.multilingual:
            weights["multilingual"] = self._head(
                encoders[:1], train, validation, own.multilingual_ridge
            )
        learned = english[0] + self._sample(self._distilled(fold, train, by_passage=False))
        weights["english"] = head = self._head(encoders, learned, english[1], own.ridge)

        features, known = _features(encoders, english[1]), english[1].labels
        loss = float(affect.loss(lyrics_heads.logits(head, features, known["song"]), known))
        features, song = _features(encoders, learned), learned.labels["song"]
        own_texts = slice(len(english[0].texts))  # The teacher's are mostly the same again.
        logits = lyrics_heads.logits(head, features, song)[own_texts]
        first = features[own_texts, : encoders[0].width]
        weights["embedding"] = affect.embedding(logits, first, song[own_texts], own.topics)
        weights = jax.tree.map(lambda array: np.asarray(array, np.float16), weights)
        return {"heads": weights, **adapters}, {"score": -loss, "loss": loss}

    def _head(
        self, encoders: Sequence[TextEncoder], train: _Texts, validation: _Texts, ridge: ConfigDict
    ) -> affect.Head:
        """A head on the encoders' raw features."""
        own, options, seed = self.config.affect, self.config.affect.head, self.config.seed
        features, widths = _features(encoders, train), [encoder.width for encoder in encoders]
        whitening = affect.Whitening.fit(features, widths, options.components)
        arrays, size = train.labels | {"features": whitening(features)}, options.batch_size
        order = sampling.draw(
            train.sources, self._shares["affect.head.shares"], options.steps * size, seed
        )
        model = affect.RidgeHead(tuple(whitening.variances.tolist()), affect.Penalties(**ridge))
        batches = RowBatches(arrays, order, size), RowBatches(arrays, order[:size], size)
        _, task, _ = self._stage("", options, model, batches, {}, options.disagreement)
        state = task.init()
        for step in range(options.steps):  # Too quick to need checkpoints.
            state, _ = task.advance(state, step, 1)
        head = whitening.unfold(jax.device_get(affect.tied(state["best"]["params"]["head"])))
        tells_neutral = settings.split_names(own.neutral_corpora) or validation.sources
        held_out = _features(encoders, validation), validation.labels
        return affect.calibrated(
            head, *held_out, np.isin(validation.sources, tells_neutral), options.disagreement
        )

    # Predicting and exporting.

    def histories(self, fold: int) -> dict[str, Any]:
        best, names = self.context.workdir.best, self._adapter_stages(fold).values()
        return {name: best(name).summary() for name in names} | super().histories(fold)

    def _model(self, fold: int) -> LyricsModel:
        """All heads share it, and with it the loaded encoders."""

        def load() -> LyricsModel:
            variables, restricted = self.best(fold).variables, self.context.about["research_only"]
            return LyricsModel(self._tuned(variables), variables["heads"], restricted)

        return self.context.shared((self.name, fold), load)

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        scores = self._model(fold).score_texts(_read(dataset, rows)[0].tolist())
        return affect_labels.from_scores(dataset.target, scores, self._scale)

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        rows = np.flatnonzero((tested.folds == "test").any(0))
        sources = dict(zip(rows.tolist(), _read(tested, rows)[1].tolist(), strict=True))
        read = {
            row: s for row, s in sources.items() if s != _FOREIGN or self.config.affect.multilingual
        }
        return results.extended(sections=[cards.by_source(results.boards[0], tested, read)])

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        model, names = self._model(fold), [each.encoder for each in self._tunings.values()]
        card = cards.of_affect_model(model, names, self.config, results)
        fitted = line_arousal(model) if self.config.affect.scale_line_arousal else Calibration()
        lyrics_model.save(model, out, card, calibration=dataclasses.asdict(fitted))


def line_arousal(model: LyricsModel) -> Calibration:
    """Gives the arousal of lines the mean and spread of their songs', on the starter songbook.

    That needs no labels. Valence stays as it is, since lines have labels for it.
    """
    books = model_labelled.songbook_emotions(SONGBOOK)  # A song's last segment is its whole text.
    songs = model.score([Song("", song.lines[:-1]) for song in books])
    found = calibration.stacked(list(map(calibration.evidence, songs)))
    fitted = Calibration.fit(found, np.full((len(found), 2), np.nan))
    return Calibration(line=(1.0, fitted.line[1]), line_bias=(0.0, fitted.line_bias[1]))


def _features(encoders: Sequence[TextEncoder], texts: _Texts) -> np.ndarray:
    return lyrics_model.features(encoders, texts.texts.tolist(), cache=True)
