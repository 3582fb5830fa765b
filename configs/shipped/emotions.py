"""The BiLSTM that the fusion job starts from, and that the joint job's transfer rows read.

    jaxmer --config=configs/shipped/emotions.py --workdir=runs/shipped/emotions

On the 208 lyrics of `edmonds`, which it never saw, the one that ships has a mean AUC of 66.3.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config() -> ConfigDict:
    config = settings.load_config(str(settings.CONFIGS / "lyrics.py"))
    config.models = "bilstm"
    config.int8 = True

    config.data.corpus = "goemotions,xed"
    config.data.split = "grouped"

    config.vectors.start = "distilled"
    config.vectors.dim = 160
    config.vectors.passes = 1.0
    config.model.hidden = 96

    config.train.patience = 2
    config.train.class_weights = 0.5
    return config
