"""Separating the voice with Wave-U-Net (Stoller, Ewert and Dixon, ISMIR 2018).

    jaxmer --config=configs/separation.py              # the starter songbook
    jaxmer --config=configs/separation.py:mir1k,small  # 18 core-minutes; vocals GNSDR 7.6 dB
    jaxmer --config=configs/separation.py:musdb18      # as published; needs a GPU

`small` is the model that ships. docs/separation.md lists the presets, and
docs/results/audio.md has the scores.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config(presets: str = "") -> ConfigDict:
    config = ConfigDict()
    config.experiment = "separation"  # The job that this config runs.
    config.seed = 0  # The seed of the weights, batches and any dropout, but not of the split.
    config.cpu_threads = 0  # The threads that JAX may use on a CPU. 0 uses all.
    config.int8 = False  # Whether an export stores its large arrays as int8.

    config.data = data = ConfigDict()
    data.corpus = ""  # The name of a public corpus. Presets set this.
    data.path = ""  # A folder of your own stem folders; with a corpus, where that lies.
    data.rate = 16_000  # The sample rate that the model works at, in Hz.
    data.channels = 1  # The channels that the model works on: 1 or 2.
    data.equalise = True  # Whether to mix each song's voice and accompaniment at 0 dB.
    data.split_seed = 0  # The seed of the split.

    config.model = model = ConfigDict()
    model.frame = 1_024  # The samples in a Fourier frame; 0 works on the samples, as published.
    model.levels = 3  # How often the U-Net halves its signal.
    model.first = 96  # The filters of the first level.
    model.growth = 0  # The filters that each further level adds.
    model.down = 3  # The size of a kernel on the way down. It must be odd.
    model.up = 3  # The size of a kernel on the way up. It must be odd.
    model.dtype = "float32"  # The type that the convolutions compute in: "float32" or "bfloat16".
    # "plain" runs each block as it is defined, and "fast" a quicker equal with the same weights.
    model.kernels = "fast"

    config.augment = augment = ConfigDict()
    augment.remix = 0.8  # The share of examples whose accompaniment is from another place.
    augment.quieter_db = 8.0  # Each stem is turned down by up to this many decibels.
    augment.semitones = 3.0  # Each stem is played faster or slower by up to this many semitones.
    augment.tilt = 0.7  # How much brighter or duller a stem may be made, from 0 to 1.
    augment.reverb = 0.3  # The share of voices that get the reverberation of a room.

    config.train = train = ConfigDict()
    train.outputs = 32_768  # The least number of samples that an example predicts.
    train.batch_size = 8  # The examples in a batch, over all devices.
    train.loss = "absolute"  # The error of the voice's samples: "absolute" or "squared".
    train.optimiser = "adam"  # Any optimiser of optax, such as "adamw(weight_decay=0.01)".
    train.learning_rate = 2e-3  # The peak of the schedule.
    train.schedule = "cosine"  # The schedule: "cosine", "constant", "linear" or any of optax.
    train.clip = 5.0  # The largest norm of a gradient. 0 allows any.
    train.steps = 200  # The most steps that a stage trains for.
    train.validate_every = 50  # The steps between validations.
    train.validation_windows = 128  # The most windows that a validation scores.
    train.patience = 20  # A stage stops after this many validations without a lower loss.
    train.refine_rate = 0.0  # Above 0, a second stage goes on at this rate, with twice the batch.
    train.save_seconds = 300.0  # The seconds between checkpoints.
    train.keep = 2  # The checkpoints that are kept of each stage.

    return settings.apply_presets(config, presets, _PRESETS)


_ON_SAMPLES = {"model.frame": 0, "model.down": 15, "model.up": 5, "train.outputs": 16_384}
_PUBLISHED = _ON_SAMPLES | {
    "data.rate": 22_050,
    "model.levels": 12,
    "model.first": 24,
    "model.growth": 24,
    "train.loss": "squared",
    "train.learning_rate": 1e-4,
    "train.schedule": "constant",
    "train.batch_size": 16,
    "train.steps": 2_000_000,
    "train.validate_every": 2_000,
    "train.validation_windows": 2_048,
    "train.refine_rate": 1e-5,
}
_PRESETS = {
    "mir1k": settings.preset({"data.corpus": "mir1k"}),
    "musdb18": settings.preset(
        _PUBLISHED
        | {"data.corpus": "musdb18", "data.channels": 2, "data.equalise": False}
        | {f"augment.{name}": 0.0 for name in ("remix", "semitones", "tilt", "reverb")}
        | {"augment.quieter_db": 3.1}  # A factor from 0.7 to 1.
    ),
    "paper": settings.preset(_PUBLISHED),
    "small": settings.preset(
        {
            "model.first": 256,
            "train.outputs": 49_152,
            "train.steps": 6_000,
            "train.validate_every": 500,
        }
    ),
    "small_wave": settings.preset(
        _ON_SAMPLES
        | {"model.levels": 8, "model.first": 12, "model.growth": 12, "train.learning_rate": 1e-3}
        | {"train.batch_size": 4, "train.steps": 3_000, "train.validate_every": 500}
    ),
    "bfloat16": settings.preset({"model.dtype": "bfloat16"}),
    "pod": settings.preset({"train.batch_size": 256}, refines=["paper", "small_wave"]),
}
