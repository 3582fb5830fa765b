"""The chord model that ships: valence from the lines that Greer et al.'s annotators rated.

    jaxmer --config=configs/shipped/chords.py --workdir=runs/shipped/chords

It takes a few seconds, and has an AUC of 74.1 in five folds by artist.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config() -> ConfigDict:
    config = settings.load_config(str(settings.CONFIGS / "fusion.py"))
    config.learners = "constant,chord_valence"
    config.refit = True

    config.data.corpus = "greer_polarity"
    config.data.modalities = "chords"
    config.data.folds = 5

    config.train.class_weights = 1.0
    return config
