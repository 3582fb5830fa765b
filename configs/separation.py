"""Separating the voice with Wave-U-Net (Stoller, Ewert and Dixon, ISMIR 2018).

    python -m jaxmer.main --config=configs/separation.py              # the starter songbook
    python -m jaxmer.main --config=configs/separation.py:mir1k,small  # the model that ships
    python -m jaxmer.main --config=configs/separation.py:musdb18      # as published; needs a GPU

docs/separation.md lists the presets, and docs/results.md gives the scores and run times.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config(presets: str = "") -> ConfigDict:
    config = ConfigDict()
    config.experiment = "separation"
    config.seed = 0  # Of weights and batches. The split does not depend on it.
    config.cpu_threads = 0  # 0 uses all.

    config.data = data = ConfigDict()
    data.corpus = ""  # A public corpus. Presets set this.
    data.path = ""  # A folder of your own stem folders; with a corpus, where that lies.
    data.rate = 16_000
    data.channels = 1
    data.equalise = True  # Mix each song's voice and accompaniment at 0 dB.
    data.split_seed = 0

    config.model = model = ConfigDict()
    model.frame = 1_024  # Of the Fourier transform. 0 works on samples, as published.
    model.levels = 3
    model.first = 96  # Filters of the first level ...
    model.growth = 0  # ... and how many each further level adds.
    model.down = 3  # Kernel sizes.
    model.up = 3
    model.dtype = "float32"  # Or "bfloat16", for the convolutions.

    config.augment = augment = ConfigDict()
    augment.remix = 0.8  # The share of examples whose accompaniment is from another place.
    augment.quieter_db = 8.0  # Each stem is turned down by up to this.
    augment.semitones = 3.0  # Each is played up to this much faster or slower.
    augment.tilt = 0.7  # Each is made brighter or duller; from 0 to 1.
    augment.reverb = 0.3  # The share of voices that get a room.

    config.train = train = ConfigDict()
    train.outputs = 32_768  # The samples that an example predicts, at the least.
    train.batch_size = 8
    train.loss = "absolute"  # Or "squared".
    train.learning_rate = 2e-3
    train.schedule = "cosine"  # Or "constant".
    train.steps = 200
    train.validate_every = 50
    train.validation_windows = 128
    train.patience = 20  # Validations without a better loss before a stage stops.
    train.refine_rate = 0.0  # Above 0, a second stage goes on at this rate, with twice the batch.
    train.save_seconds = 300.0
    train.keep = 2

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
    "pod": settings.preset({"train.batch_size": 256}),
}
