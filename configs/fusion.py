"""Emotion from chords, lyrics and audio together, with any of them missing.

    jaxmer --config=configs/fusion.py
        The starter songbook, offline.
    jaxmer --config=configs/fusion.py:mirex_like,five_folds
        Lyrics, mixture and vocals: about 6 minutes. Lyrics and the mixture together have a
        macro-F1 of 55.4.
    jaxmer --config=configs/fusion.py:mirex_like,paper,five_folds
        The same with the paper's BiLSTM and CNN, which have 39.5. It is meant for a GPU.

Its other settings, and the presets of the audio model, are those of configs/audio.py.
docs/fusion.md lists the presets, and docs/results/fusion.md has the scores.
"""

from pathlib import Path

from ml_collections import ConfigDict

from jaxmer import settings

_CNNS = ("paper", "compact", "tuned", "pretrained")
_OF_AUDIO = (*_CNNS, "musicnn", "finetune", "bfloat16", "pod")


def get_config(presets: str = "") -> ConfigDict:
    chosen = settings.split_names(presets)
    if "mirex_like" in chosen and not set(chosen) & set(_CNNS):
        chosen += ["musicnn", "passages"]
    shared = ",".join(name for name in chosen if name in _OF_AUDIO)
    config = settings.load_config(f"{Path(__file__).with_name('audio.py')}:{shared}").unlock()
    del config.kernel, config.data.drop, config.data.accompaniment
    config.experiment = "fusion"
    config.learners = "constant,tfidf,fusion"

    # Your own manifests, or folders of class folders, separated by commas.
    config.data.path = ""
    # What to learn: "emotion" (one class), "regression" or "regression_over_time".
    config.data.target = "emotion"
    # The inputs that get a model. Any data.features always do, and "features" asks for no other.
    config.data.modalities = "chords,lyrics,audio"
    config.data.complete = False  # Whether to leave out the songs that lack one of those inputs.
    # The forms of the audio that get a model: "mixture", "vocals" or both.
    config.data.forms = "mixture"
    config.data.whisper = ""  # A Whisper model that transcribes recordings which have no lyrics.

    config.lyrics = lyrics = ConfigDict()
    # The model of lyrics: the paper's "bilstm", or "passages" for a frozen sentence encoder.
    lyrics.model = "bilstm"
    lyrics.start = ""  # An export of a recurrent text model for the BiLSTM to start from.
    lyrics.epochs = 20  # The most epochs that the BiLSTM trains for.
    lyrics.optimiser = "adam"  # The BiLSTM's optimiser: any of optax.
    lyrics.schedule = "constant"  # Its schedule: "constant", "cosine", "linear" or any of optax.
    lyrics.learning_rate = 1e-3  # The peak of that schedule.
    # The sentence encoder: its name on the Hugging Face Hub, or its folder.
    lyrics.encoder = "sentence-transformers/all-mpnet-base-v2"
    lyrics.dtype = "float32"  # The type that the encoder computes in: "float32" or "bfloat16".

    return settings.apply_presets(config, ",".join(chosen), _PRESETS)


_WITH_LYRICS = {"data.modalities": "lyrics,audio"}
_PRESETS = {
    "panda4q": settings.preset({"data.corpus": "panda4q", "data.whisper": "openai/whisper-tiny"}),
    "mirex_like": settings.preset(
        {"data.corpus": "mirex_like", "data.modalities": "lyrics,audio"}
        | {"data.forms": "mixture,vocals", "data.complete": True}
    ),
    "deam": settings.preset(
        {"data.corpus": "deam", "data.target": "valence_arousal", "data.modalities": "chords,audio"}
    ),
    "pmemo": settings.preset(
        {"data.corpus": "pmemo", "data.target": "valence_arousal", **_WITH_LYRICS}
    ),
    **{  # MERGE's official splits share artists.
        name: settings.preset({"data.corpus": name, "data.split": "grouped", **_WITH_LYRICS})
        for name in ("merge_bimodal", "merge_bimodal_balanced")
    },
    "valence_arousal": settings.preset({"data.target": "valence_arousal"}),
    "over_time": settings.preset(
        {"data.target": "valence_arousal_over_time"}, refines=["valence_arousal"]
    ),
    "passages": settings.preset({"lyrics.model": "passages"}),
    "audio_only": settings.preset({"data.modalities": "audio", "data.whisper": ""}),
    "given_split": settings.preset({"data.split": "given"}),
    "cross_corpus": settings.preset({"data.cross_corpus": True}),
    "five_folds": settings.preset({"data.folds": 5}),
    **{name: settings.preset({}) for name in _OF_AUDIO},
}
