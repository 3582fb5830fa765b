"""The separator that ships: a Wave-U-Net on Fourier frames, trained on MIR-1K.

    jaxmer --config=configs/shipped/separator.py --workdir=runs/shipped/separator

It takes about 18 minutes of one core, and has a vocals GNSDR of 7.6 dB.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config() -> ConfigDict:
    config = settings.load_config(str(settings.CONFIGS / "separation.py"))
    config.int8 = True
    config.data.corpus = "mir1k"

    config.model.frame = 1_024
    config.model.levels = 3
    config.model.first = 256

    config.train.outputs = 49_152
    config.train.steps = 6_000
    config.train.validate_every = 500
    return config
