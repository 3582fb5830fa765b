"""Learning from sound, for the audio and fusion jobs: end to end, or on a frozen encoder."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
import tqdm
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import crops, stored_audio, stretches
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import folds
from jaxmer.experiments.old_learners import Learner, ProbeLearner
from jaxmer.features.batches import Arrays
from jaxmer.inference.audio_models import AudioModel, AudioNetwork
from jaxmer.models import audio, cnn, cpu, registry
from jaxmer.training import loop, optimisers, supervised
from jaxmer.training.objectives import Loss, Objective
from jaxmer.training.workdir import Best, Stage

LIMITS = {
    **optimisers.LIMITS,
    "data.split_seed": (0, 2**31 - 1),
    "data.segment_seconds": (0, 86_400),
    "data.lag_seconds": (0, 60),
    "data.folds": (1, 5),
    "model.shape": tuple(cnn.SHAPES),
    **dict.fromkeys(("model.seconds", "model.hop_seconds", "model.smoothing_seconds"), (0.1, 120)),
    "model.bands": (8, 128),
    "model.mel_trained": ("all", "filters", "none"),
    "model.head": ("flat", "pooled"),
    **dict.fromkeys(("model.dropout", "model.masks"), (0, 0.95)),
    "model.dtype": ("float32", "bfloat16"),
    "model.kernels": cpu.CHOICES,
    "train.batch_size": (2, 4_096),
    "train.pretrained_rate": (0, 100),
    **dict.fromkeys(("train.epochs", "train.patience", "train.validate_every"), (1, 10_000)),
    "train.class_weights": (0, 1),
}
_CALIBRATION_CLIPS = 128
_FEATURES = "features.safetensors"


def check(config: ConfigDict) -> None:
    """Refuses settings that make no audio model, and a module that does not give its logits."""
    optimisers.check(config.train)
    spec, names = audio.get_spec(config.model.name), ("a", "b", "c")
    module = spec.module(registry.Setup(names, config.model))
    if config.model.frozen and not isinstance(module, audio.EncoderWithHead):
        raise JaxmerError(f"the model {spec.name!r} is no EncoderWithHead, so it cannot be frozen")
    if spec.defined_in:
        batch = {
            "audio": jnp.zeros((2, spec.window or round(config.model.seconds * spec.sample_rate)))
        }
        start = functools.partial(module.init_with_output, train=False)
        outputs, _ = jax.eval_shape(start, jax.random.key(0), batch)
        shape = np.shape(outputs.get("logits", ())) if isinstance(outputs, Mapping) else ()
        if len(shape) not in (2, 3) or (shape[0], shape[-1]) != (2, len(names)):
            raise JaxmerError(
                f'the model {spec.name!r} must return {{"logits": array}}, of the shape '
                "[batch, len(setup.outputs)] or [batch, frames, len(setup.outputs)]"
            )


def sample_rate(config: ConfigDict) -> int:
    return audio.get_spec(config.model.name).sample_rate


@dataclasses.dataclass(frozen=True)
class AudioInputs:
    """A dataset's clips in each form, as the config's audio model takes them.

    Attributes:
        dataset: A clip with no sound is in no part of it.
        window: The samples that the network takes at once.
        sounds: By form. A workdir keeps only the clips that are scored, or with `features`, none.
        features: By form, a frozen encoder's features of each clip, or of each of its frames.
    """

    config: ConfigDict
    dataset: Dataset
    window: int
    sounds: Mapping[str, stretches.Audio]
    features: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls, config: ConfigDict, dataset: Dataset, data: Dataset, window: int = 0
    ) -> "AudioInputs":
        """The inputs of data that was just loaded. A frozen encoder is run here.

        By default the window is the model's own, or else `model.seconds` or the longest clip.
        """
        spec = audio.get_spec(config.model.name)
        longest = max((clip.end or 0) - (clip.start or 0) for clip in dataset.examples)
        window = (
            window or spec.window or round(spec.sample_rate * min(config.model.seconds, longest))
        )
        inputs = cls(config, dataset, window, data.forms)
        if not (data.forms and config.model.frozen):
            return inputs
        features = {form: inputs._encode(form, data.keys[form]) for form in data.forms}
        return dataclasses.replace(inputs, features=features)

    @property
    def forms(self) -> list[str]:
        return list(self.features or self.sounds)

    @functools.cached_property
    def network(self) -> AudioNetwork:
        target, options = self.dataset.target, self.config.model
        setup = registry.Setup(target.names, options, kind=target.kind)
        return AudioNetwork(audio.get_spec(options.name), setup, self.window)

    @property
    def title(self) -> str:
        """The model's name in reports, which says how it learned."""
        network, epochs = self.network, self.config.train.epochs
        if self.config.model.frozen:
            return f"Frozen {network.title}"
        start = ", pretrained" if network.spec.notice(network.setup) else ""
        return f"{network.title} ({self.window / network.rate:.2g} s, {epochs} epochs{start})"

    def learner(self, form: str) -> Learner:
        if self.features:
            return ProbeLearner(self.dataset, self.features[form])
        return NetworkLearner(self.config, self.dataset, self.network, self.sounds[form])

    def model(self, form: str, best: Best, objective: Objective) -> AudioModel:
        """The whole model with the weights that a stage kept."""
        network, variables = self.network, best.variables
        if self.features:
            variables = network.first_variables(jax.random.key(self.config.seed))
            variables["params"][audio.HEAD] = {n: best.variables[n] for n in ("kernel", "bias")}
        return AudioModel(network.spec, network.setup, self.window, objective, variables, form)

    def _encode(self, form: str, keys: Sequence[str]) -> np.ndarray:
        network, sound = self.network, self.sounds[form]
        clips = np.flatnonzero((self.dataset.folds != "").any(0))
        if network.spec.cached_features:
            cached, seconds = (
                network.spec.cached_features(network.setup),
                self.window / network.rate,
            )
            found = (
                crops.TimedValues.of(starts, seconds, values)
                for clip in tqdm.tqdm(clips, f"Encoding ({form})", leave=False, disable=None)
                for read in [functools.partial(stretches.mono, sound, clip)]
                for starts, values in [cached(keys[clip], read, network.hop())]
            )
        else:
            variables = network.first_variables(jax.random.key(self.config.seed))
            windows = network.windows(sound, clips, self.config.train.batch_size)
            found = (each for each in network.run(variables, windows, "features"))
        smoothing = self.config.model.smoothing_seconds
        rows = np.array([each.pooled(self.dataset, smoothing) for each in found], np.float32)
        features = np.zeros((len(keys), *rows.shape[1:]), np.float32)
        features[clips] = rows
        return features

    def store(self, folder: storage.Place, places: Mapping[str, str], parts: Sequence[str]) -> None:
        """Keeps the features, or else the sound of these parts in each form's subfolder."""
        if self.features:
            write_arrays(folder / _FEATURES, self.features)
            return
        rows = np.flatnonzero(np.isin(self.dataset.folds, parts).any(0))
        for form, place in places.items():
            stored_audio.store(folder / place, self.sounds[form], rows, self.network.rate)

    @classmethod
    def restore(
        cls,
        config: ConfigDict,
        dataset: Dataset,
        window: int,
        folder: storage.Place,
        places: Mapping[str, str],
    ) -> "AudioInputs":
        """Reads what `store` kept."""
        if places and config.model.frozen:
            features = read_arrays(folder / _FEATURES)
            return cls(config, dataset, window, {}, {form: features[form] for form in places})
        sounds = {form: stored_audio.StoredAudio(folder / place) for form, place in places.items()}
        return cls(config, dataset, window, sounds)


def write_arrays(path: storage.Place, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes arrays into a workdir, unless an earlier start of the run has."""
    if not path.exists():
        storage.write_bytes(path, safetensors.numpy.save(dict(arrays)))


def read_arrays(path: storage.Place) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise FileError(path, "missing or damaged") from error


@dataclasses.dataclass(frozen=True)
class NetworkLearner:
    """A network that learns from random crops. A clip's logits are pooled from its windows'."""

    config: ConfigDict
    dataset: Dataset
    network: AudioNetwork
    sound: stretches.Audio

    def stage(self, name: str, fold: int, objective: Objective) -> Stage:
        options, network = self.config.train, self.network
        rows, held_out = (self.dataset.rows(part, fold) for part in ("train", "validation"))
        train, validation = (self._windows(each) for each in (rows, held_out))

        def measure(outputs: Arrays, _windows: np.ndarray) -> dict[str, float]:
            logits = self._pooled(validation.over_time(outputs["logits"], network.rate))
            return folds.measure(self.dataset, held_out, logits, objective)

        epochs = min(options.validate_every, options.epochs)
        every = math.ceil(epochs * len(rows) / options.batch_size)
        steps = every * math.ceil(options.epochs / epochs)
        trainer = supervised.Trainer(
            model=network.module,
            start=network.first_variables,
            loss=self._loss(objective),
            measure=measure,
            train=crops.Crops(train.sound, rows, network.window, options.batch_size),
            validation=validation,
            optimiser=optimisers.from_config(options, steps),
            validate_every=every,
            patience=math.ceil(options.patience / epochs),
            seed=self.config.seed,
            steps_per_call=1,
            calibration_batches=math.ceil(min(_CALIBRATION_CLIPS, len(rows)) / options.batch_size),
        )
        return Stage(name, trainer, loop.Schedule(steps, every, options.save_seconds, options.keep))

    def _loss(self, objective: Objective) -> Loss:
        """Over time, each of a crop's outputs learns the rating at the middle of its stretch."""
        target, network = self.dataset.target, self.network

        def loss(outputs: Mapping[str, Array], batch: Mapping[str, Array]) -> Array:
            labels, examples = jnp.asarray(self.dataset.labels), batch["examples"]
            logits = outputs["logits"].reshape(len(examples), -1, len(target.names))
            if target.kind != "frame_regression":
                return objective.losses(logits.mean(1), labels[examples]).mean()
            middles = (jnp.arange(logits.shape[1]) + 0.5) * network.window / logits.shape[1]
            seconds = (batch["starts"][:, None] + middles) / network.rate
            frames = jnp.rint(seconds / self.dataset.frame_seconds).astype(int)
            truth = labels.at[examples[:, None], frames].get(mode="clip")
            return objective.losses(logits, truth).mean()

        return loss

    def logits(self, best: Best, rows: np.ndarray) -> np.ndarray:
        return self._pooled(self.network.run(best.variables, self._windows(rows)))

    def held_out(self, best: Best, fold: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.dataset.rows("validation", fold)
        return rows, self.logits(best, rows)

    def _windows(self, rows: np.ndarray) -> crops.Windows:
        return self.network.windows(self.sound, rows, self.config.train.batch_size)

    def _pooled(self, clips: Sequence[crops.TimedValues]) -> np.ndarray:
        smoothing = self.config.model.smoothing_seconds
        return np.array([each.pooled(self.dataset, smoothing) for each in clips])
