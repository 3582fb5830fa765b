"""Emotion from chords, lyrics and audio together, with any of them missing.

    python -m jaxmer.main --config=configs/fusion.py  # the starter songbook, offline
    python -m jaxmer.main --config=configs/fusion.py:panda4q,pretrained,five_folds

docs/fusion.md lists the presets, and docs/results.md gives the scores and run times.
"""

from pathlib import Path

from ml_collections import ConfigDict

from jaxmer import settings

_OF_AUDIO = ("paper", "compact", "tuned", "pretrained", "bfloat16", "pod")


def get_config(presets: str = "") -> ConfigDict:
    config = ConfigDict()
    config.experiment = "fusion"
    config.seed = 0  # Of weights, batches and dropout. The split does not depend on it.
    config.cpu_threads = 0  # 0 uses all.

    config.data = data = ConfigDict()
    data.modalities = "chords,lyrics,audio"  # Those to train on.
    data.corpus = ""  # A public corpus. Presets set this.
    data.path = ""  # Your own manifest with a label column, or a folder for each class.
    data.classes = ""  # The labels that may occur, separated by commas; by default, any.
    data.segment_seconds = 30.0  # Lines of synced lyrics are joined into segments about this long.
    data.whisper = ""  # A model that transcribes the recordings that have no lyrics.
    data.folds = 1  # How many of five grouped splits to run. Five test every clip once.
    data.split_seed = 0

    config.lyrics = lyrics = ConfigDict()
    lyrics.start = ""  # An export of a recurrent text model, in place of the five-label one.
    lyrics.epochs = 20

    # The mel CNN and its training, with their presets, are those of configs/audio.py.
    shared = ",".join(name for name in settings.split_names(presets) if name in _OF_AUDIO)
    audio = settings.load_config(f"{Path(__file__).with_name('audio.py')}:{shared}")
    config.model, config.train = audio.model, audio.train

    return settings.apply_presets(config, presets, _PRESETS)


_PRESETS = {
    "panda4q": settings.preset({"data.corpus": "panda4q", "data.whisper": "openai/whisper-tiny"}),
    "audio_only": settings.preset({"data.modalities": "audio", "data.whisper": ""}),
    "five_folds": settings.preset({"data.folds": 5}),
    **{name: settings.preset({}) for name in _OF_AUDIO},
}
