"""The learners of audio: a network trained end to end, a frozen encoder's probe, and MFCCs."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import librosa  # Its submodules are imported when they are first used.
import numpy as np
import threadpoolctl
from jaxtyping import Array

from jaxmer import settings, storage
from jaxmer.datasets import crops
from jaxmer.datasets.audio_store import AudioStore
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import JaxmerError
from jaxmer.experiments import audio_forms, folds
from jaxmer.experiments.learners.base import Context, Learner, memoized
from jaxmer.experiments.learners.baselines import LinearProbe
from jaxmer.experiments.learners.networks import Network, trainer_stage
from jaxmer.features import caches
from jaxmer.inference.audio_models import AudioModel, AudioNetwork
from jaxmer.metrics import scores
from jaxmer.models import audio, cnn, cpu, linear, registry
from jaxmer.progress import progress
from jaxmer.reports import cards
from jaxmer.reports import supervised as report
from jaxmer.reports.results import Results
from jaxmer.training import optimisers, supervised
from jaxmer.training.objectives import Loss
from jaxmer.training.workdir import Stage

_LIMITS = {
    "model.shape": tuple(cnn.SHAPES),
    **dict.fromkeys(("model.seconds", "model.hop_seconds", "model.smoothing_seconds"), (0.1, 120)),
    "model.bands": (8, 128),
    "model.mel_trained": ("all", "filters", "none"),
    "model.head": ("flat", "pooled"),
    "model.masks": (0, 0.95),
    "model.dtype": ("float32", "bfloat16"),
    "model.kernels": cpu.CHOICES,
    "train.batch_size": (2, 4_096),
    "train.validate_every": (1, 10_000),
}
_FORM_TITLES = {"mixture": "mixture", "vocals": "separated vocals", "clean": "clean voice"}
_CALIBRATION_CLIPS = 128
_MFCC_VERSION = 2  # Of the cached features.
_MFCC_WINDOW, _MFCC_HOP, _MFCC_SMOOTHING = 3.0, 1.0, 2.0  # In seconds, for ratings over time.
_MFCC: dict[str, Any] = {"n_mfcc": 20, "n_fft": 1_024, "hop_length": 256, "n_mels": 64}


def models(context: Context) -> list["AudioLearner"]:
    """The config's `model`, on each of `data.forms`."""
    config = context.config
    if context.whole is None:
        _check(context)
    kind = AudioProbe if config.model.frozen else CropNetwork
    found: list[AudioLearner] = [kind(context, form) for form in audio_forms.names(config.data)]
    found[0].against = [*found[0].against, "majority", "mean"]
    return found


def _check(context: Context) -> None:
    """Refuses settings that make no audio model, and a module that does not give its logits."""
    config = context.config
    settings.require(config, _LIMITS)
    optimisers.check(config.train)
    spec, names = audio.get_spec(config.model.name), ("a", "b", "c")
    module = spec.module(registry.Setup(names, config.model))
    if config.model.frozen and not isinstance(module, audio.EncoderWithHead):
        raise JaxmerError(f"the model {spec.name!r} is no EncoderWithHead, so it cannot be frozen")
    if spec.defined_in:
        window = spec.window or round(config.model.seconds * spec.sample_rate)
        start = functools.partial(module.init_with_output, train=False)
        outputs, _ = jax.eval_shape(start, jax.random.key(0), {"audio": jnp.zeros((2, window))})
        shape = np.shape(outputs.get("logits", ())) if isinstance(outputs, Mapping) else ()
        if len(shape) not in (2, 3) or (shape[0], shape[-1]) != (2, len(names)):
            raise JaxmerError(
                f'the model {spec.name!r} must return {{"logits": array}}, of the shape '
                "[batch, len(setup.outputs)] or [batch, frames, len(setup.outputs)]"
            )


def _by_clip(dataset: Dataset, encode: Callable[[np.ndarray], Iterator[np.ndarray]]) -> np.ndarray:
    """The features that `encode` yields for the clips with audio, and zeros for the others."""
    clips = np.flatnonzero(dataset.present["audio"] & dataset.used)
    rows = np.array(list(encode(clips)))
    features = np.zeros((len(dataset.examples), *rows.shape[1:]), rows.dtype)
    features[clips] = rows
    return features


class AudioLearner(Learner):
    """The config's audio model, on one form of the clips.

    Attributes:
        folder: Where in the workdir it keeps the audio that it is scored on.
    """

    inputs = ("audio",)

    def __init__(self, context: Context, form: str) -> None:
        super().__init__(context)
        self.name = self.form = form
        self.folder = f"test/{form}"
        self.spec = audio.get_spec(self.config.model.name)
        self.sample_rate = self.spec.sample_rate
        self.against = {"mixture": ["mfcc"], "clean": ["vocals"]}.get(form, [])
        self.highlights = [] if form == "mixture" else ["mixture"]

    @functools.cached_property
    def window(self) -> int:
        """In samples: the model's own, or else `model.seconds` or the longest clip."""
        longest = max((clip.end or 0) - (clip.start or 0) for clip in self.dataset.examples)
        chosen = round(self.sample_rate * min(self.config.model.seconds, longest))
        return int(self.context.record.get("window") or self.spec.window or chosen)

    def network_of(self, outputs: Sequence[str]) -> AudioNetwork:
        setup = registry.Setup(outputs, self.config.model, kind=self.dataset.target.kind)
        return AudioNetwork(self.spec, setup, self.window)

    @functools.cached_property
    def network(self) -> AudioNetwork:
        """The network with this head's outputs."""
        return self.network_of(self.dataset.target.names)

    @property
    def model_title(self) -> str:
        """The model's name in reports, which says how it learned."""
        network, epochs = self.network, self.config.train.epochs
        if self.config.model.frozen:
            return f"Frozen {network.title}"
        start = ", pretrained" if network.spec.notice(network.setup) else ""
        return f"{network.title} ({self.window / network.rate:.2g} s, {epochs} epochs{start})"

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"{self.model_title}, {_FORM_TITLES[self.form]}"

    @property
    def method(self) -> str:  # type: ignore[override]
        return report.say("audio", self.dataset.target)

    def sound(self, dataset: Dataset) -> AudioStore | None:
        """The clips' audio, if it is at hand."""
        return dataset.forms.get(self.form)

    def store(self) -> None:
        self.context.record["window"] = self.window

    def variables(self, fold: int) -> supervised.Variables:
        """The weights of `network`."""
        raise NotImplementedError

    def model(self, fold: int) -> AudioModel:
        trained = self.objective(fold), self.variables(fold)
        return AudioModel(self.spec, self.network.setup, self.window, *trained, self.form)

    def describe(self, results: Results, tested: Dataset, scored: Sequence[int]) -> Results:
        rows = results.boards[0].rows
        sections = [*report.details(tested, rows[self.name])]
        forms = self.peers(type(self), results)
        if self is forms[-1]:
            sounds = {each.form: sound for each in forms if (sound := each.sound(tested))}
            sections += report.spectrograms(tested, sounds, rows[self.name], self.sample_rate)
        return results.extended(sections=sections)

    def export(self, fold: int, out: storage.Place, results: cards.Scorer) -> None:
        model = self.model(fold)
        card = cards.render(
            "audio_model.md", results, self.dataset.summary, title=self.title, model=model
        )
        model.save(out, self.context.about, card)


class AudioProbe(AudioLearner, LinearProbe):
    """A linear probe of a frozen encoder's features of each clip, or of each of its frames."""

    features_file = "features"

    def encode(self, dataset: Dataset) -> np.ndarray:
        smoothing = self.config.model.smoothing_seconds

        def pooled(clips: np.ndarray) -> Iterator[np.ndarray]:
            for each in self.over_time(dataset, clips):
                yield each.pooled(dataset, smoothing).astype(np.float32)

        return _by_clip(dataset, pooled)

    def over_time(self, dataset: Dataset, clips: np.ndarray) -> Iterator[crops.TimedValues]:
        """Yields the encoder's features of each clip's windows."""
        network, sound = self.network, dataset.forms[self.form]
        if not self.spec.cached_features:
            variables = network.first_variables(jax.random.key(self.config.seed))
            windows = network.windows(sound, clips, self.config.train.batch_size)
            yield from network.run(variables, windows, "features")
            return
        cached, keys = self.spec.cached_features(network.setup), dataset.keys[self.form]
        for clip in progress(clips, f"Encoding ({self.form})"):
            read = functools.partial(sound.mono, clip)
            starts, values = cached(keys[clip], read, network.hop())
            yield crops.TimedValues.of(starts, self.window / network.rate, values)

    def variables(self, fold: int) -> supervised.Variables:
        variables = self.network.first_variables(jax.random.key(self.config.seed))
        variables["params"][audio.HEAD] = self.dense_layer(fold)
        return variables


class CropNetwork(AudioLearner, Network):
    """A network that learns from random crops. A clip's logits are pooled from its windows'."""

    @functools.cached_property
    def _shared(self) -> AudioNetwork:
        return self.network_of(self.output_names)

    def sound(self, dataset: Dataset) -> AudioStore:
        if self.form in dataset.forms:
            return dataset.forms[self.form]
        return AudioStore.load(self.context.workdir.path / self.folder)

    def store(self) -> None:
        """Keeps the test clips, and the validation clips too if another learner is built on it."""
        super().store()
        is_part = any(self in row.parts for row in self.context.learners)
        parts = ["validation", "test"] if is_part else ["test"]
        rows = np.flatnonzero(np.isin(self.training_set.folds, parts).any(0))
        folder = self.context.workdir.path / self.folder
        self.sound(self.dataset).save(folder, rows, self.sample_rate)

    def stages(self, fold: int) -> Iterator[Stage]:
        options, network, dataset = self.config.train, self._shared, self.training_set
        rows, held_out = (dataset.rows(part, fold) for part in ("train", "validation"))
        train, validation = (self._windows(dataset, each) for each in (rows, held_out))
        measure = self.measure(fold, lambda head, *scored: folds.measure(head.dataset, *scored))
        epochs = min(options.validate_every, options.epochs)
        every = math.ceil(epochs * len(rows) / options.batch_size)
        yield trainer_stage(
            self.stage_name(fold),
            options,
            steps=every * math.ceil(options.epochs / epochs),
            every=every,
            model=network.module,
            start=network.first_variables,
            loss=self._loss(fold),
            measure=lambda outputs, _: measure(
                held_out,
                self._pooled(validation.over_time(outputs["logits"], network.rate), dataset),
            ),
            train=crops.Crops(train.sound, rows, network.window, options.batch_size),
            validation=validation,
            patience=math.ceil(options.patience / epochs),
            seed=self.config.seed,
            steps_per_call=1,
            calibration_batches=math.ceil(min(_CALIBRATION_CLIPS, len(rows)) / options.batch_size),
        )

    def _loss(self, fold: int) -> Loss:
        """Over time, each of a crop's outputs learns the rating at the middle of its span."""
        (objective, all_labels), step = self.training_objective(fold), self.dataset.frame_seconds

        def loss(outputs: Mapping[str, Array], batch: Mapping[str, Array]) -> Array:
            labels, examples = jnp.asarray(all_labels), batch["examples"]
            logits = outputs["logits"].reshape(len(examples), -1, len(self.output_names))
            if not step:
                return objective.losses(logits.mean(1), labels[examples]).mean()
            middles = (jnp.arange(logits.shape[1]) + 0.5) * self.window / logits.shape[1]
            seconds = (batch["starts"][:, None] + middles) / self.sample_rate
            frames = jnp.rint(seconds / step).astype(int)
            truth = labels.at[examples[:, None], frames].get(mode="clip")
            return objective.losses(logits, truth).mean()

        return loss

    def _windows(self, dataset: Dataset, rows: np.ndarray) -> crops.Windows:
        return self._shared.windows(self.sound(dataset), rows, self.config.train.batch_size)

    def _pooled(self, clips: Sequence[crops.TimedValues], dataset: Dataset) -> np.ndarray:
        smoothing = self.config.model.smoothing_seconds
        return np.array([each.pooled(dataset, smoothing) for each in clips])

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        clips = self._shared.run(self.best(fold).variables, self._windows(dataset, rows))
        return self.interpret(fold, self._pooled(clips, dataset))

    def validation_score(self, fold: int) -> float | None:
        """As it was logged, since the workdir may not keep the validation clips."""
        head, metric = self.context.head, scores.selection_metric(self.dataset.target)
        return self.best(fold).validation(f"{head}/{metric}" if head else metric)

    def variables(self, fold: int) -> supervised.Variables:
        batch = {"audio": np.zeros((1, self.window), np.float32)}
        return self.head_variables(fold, self.network.module, batch)


def mfcc_baselines(context: Context) -> list[Learner]:
    """The classic baseline on each of `data.forms`: statistics of MFCCs, under an SVM or probe."""
    kind = _MfccSvm if context.whole and context.dataset.target.kind == "classes" else _MfccProbe
    return [kind(context, form) for form in audio_forms.names(context.config.data)]


class _Mfcc(Learner):
    inputs, is_baseline, has_stages, features_file = ("audio",), True, False, "mfcc"

    def __init__(self, context: Context, form: str) -> None:
        super().__init__(context)
        self.form, self.name = form, "mfcc" if form == "mixture" else f"mfcc_{form}"
        self.title = f"MFCC + {self.title}, {_FORM_TITLES[form]}"
        self.sample_rate = audio.get_spec(self.config.model.name).sample_rate
        self.against = ["mfcc"] if form == "vocals" else []

    def encode(self, dataset: Dataset) -> np.ndarray:
        """`mfcc_statistics` of each clip, or around each of its frames."""
        sound, rate = dataset.forms[self.form], self.sample_rate
        grid = (dataset.frame_seconds, dataset.labels.shape[1]) if dataset.frame_seconds else ()

        def summaries(clips: np.ndarray) -> Iterator[np.ndarray]:
            length = round(_MFCC_WINDOW * rate)
            for clip in progress(clips, "MFCCs"):
                if not grid:
                    yield mfcc_statistics(sound.stream(clip), rate)
                    continue
                starts = crops.even_starts(sound.lengths[clip], length, _MFCC_HOP * rate)
                windows = crops.Windows(sound, np.array([clip]), [starts], length, 1)
                rows = [
                    mfcc_statistics([windows.read(n)[:, None]], rate) for n in range(len(starts))
                ]
                yield windows.over_time(np.array(rows), rate)[0].pooled(dataset, _MFCC_SMOOTHING)

        key = [
            "mfcc",
            _MFCC_VERSION,
            rate,
            grid,
            list(dataset.keys[self.form]),
            dataset.used.tolist(),
        ]
        with threadpoolctl.threadpool_limits(1):  # The products are small.
            return caches.cached(key, lambda: _by_clip(dataset, summaries))


class _MfccProbe(_Mfcc, LinearProbe):
    title, has_stages = "linear probe", False


class _MfccSvm(_Mfcc):
    title = "SVM"

    @memoized
    def _fitted(self, fold: int) -> linear.FittedProbe:
        dataset = self.dataset
        split = dataset.rows("train", fold), dataset.rows("validation", fold)
        svm = linear.Svm(len(dataset.target.names))
        return svm.fit(self.features(dataset), dataset.labels, split[0], [split])

    def predict(self, fold: int, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        return self._fitted(fold).predict(self.features(dataset)[rows])


def mfcc_statistics(blocks: Iterable[np.ndarray], rate: int) -> np.ndarray:
    """The mean and deviation of 20 MFCCs, and the deviation of their change from frame to frame.

    Args:
        blocks: A clip, as arrays `[samples, 1]`.
        rate: Its sample rate.
    """
    padded = (np.pad(block[:, 0], (0, max(0, _MFCC["n_fft"] - len(block)))) for block in blocks)
    found = np.hstack([librosa.feature.mfcc(y=block, sr=rate, **_MFCC) for block in padded])
    return np.concatenate([found.mean(1), found.std(1), np.diff(found).std(1)])
