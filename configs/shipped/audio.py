"""The audio model that ships: kernel ridge heads on frozen musicnn, from three corpora.

    jaxmer --config=configs/shipped/music.py --workdir=runs/shipped/music
    jaxmer export --workdir=runs/shipped/music --out=runs/shipped/music/export
    jaxmer --config=configs/shipped/audio.py --workdir=runs/shipped/audio

Most of its time, about 20 minutes of one core, goes to the features. In five folds by artist, the
macro-F1 is 72.4 on `panda4q` and 48.5 on `mirex_like`. On `deam`, R² is .51 for valence and .56 for
arousal. With the preset `alone`, each head learns only from its own corpus.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config(presets: str = "") -> ConfigDict:
    config = settings.load_config(str(settings.CONFIGS / "audio.py")).unlock()
    config.learners = "constant,mfcc,mood_model"
    config.refit = True

    config.data.corpus = "panda4q,deam,mirex_like"
    config.data.forms = "mixture"
    config.data.folds = 5

    config.model.name = "musicnn"
    config.model.frozen = True
    config.model.weights = "MSD,MTT"
    config.model.descriptors = True

    # MSD's pooled and hidden features, MTT's likewise, then harmony and pulse.
    config.kernel.blocks = "534=0.3, 200=0.2, 796=0.3, 200=0.2, 50=0.25, 40=0.1"
    config.kernel.components = 240
    config.kernel.codec_shrinkage = 2_000.0
    config.kernel.codec_excerpts = 400
    config.kernel.gamma = 0.4
    config.kernel.penalties = "0.28"
    config.kernel.corpus_weights = (
        "panda4q/panda4q=1, panda4q/deam=0.25, panda4q/mirex_like=0.05, "
        "deam/deam=0.45, deam/mirex_like=0.1, "
        "mirex_like/mirex_like=0.5"
    )
    config.train.class_weights = 1.0

    config.mood = mood = ConfigDict()
    mood.corner = 0.7  # How far out a clip lies whose quadrant is certain.
    mood.corner_share = (
        0.27  # The quadrants' share in valence and arousal. The ratings have the rest.
    )
    mood.music_classifier = "runs/shipped/music/export"  # An export of configs/shipped/music.py.
    # A recording gets an answer if its patches' mean probability of music is at least this. It is
    # below a half because turning a song away is worse than scoring some speech.
    mood.least_music = 0.3

    return settings.apply_presets(config, presets, _PRESETS)


_PRESETS = {"alone": settings.preset({"kernel.corpus_weights": "deam=0.45, mirex_like=0.5"})}
