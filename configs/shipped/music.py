"""The audio model's music/speech classifier: a linear probe of the same frozen features.

    sudo apt-get install --no-install-recommends espeak-ng \\
      asterisk-core-sounds-{en,fr,it,ru}-g722 fillets-ng-data-{cs,nl} ktuberling-data
    jaxmer --config=configs/shipped/music.py --workdir=runs/shipped/music

It takes about 10 minutes, and has a macro-F1 of 98.7 [98.0, 99.2] in five folds by artist.
`benchmarks/audio_model.py` counts what it turns away. audio.py takes its encoder from here.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config() -> ConfigDict:
    config = settings.load_config(str(settings.CONFIGS / "audio.py"))
    config.learners = "constant,audio_model"
    config.refit = True

    config.data.corpus = "sound_kinds"
    config.data.forms = "mixture"
    config.data.folds = 5

    config.model.name = "musicnn"
    config.model.frozen = True
    config.model.weights = (
        "MSD"  # MTT's network would triple the time, and gains nothing measurable.
    )
    config.model.descriptors = True

    config.train.class_weights = 0.5  # Music outnumbers the rest by three to one.
    return config
