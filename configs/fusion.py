"""Emotion from chords, lyrics and audio together, with any of them missing.

    jaxmer --config=configs/fusion.py
        The starter songbook, offline.
    jaxmer --config=configs/fusion.py:mirex_like,five_folds
        Lyrics, mixture and vocals: about 12 minutes of one core. Lyrics and the mixture together
        have a macro-F1 of 55.6.
    jaxmer --config=configs/fusion.py:mirex_like,paper,five_folds
        The same with the paper's BiLSTM and CNN, which have 39.5. It is meant for a GPU.

docs/fusion.md lists the presets, and docs/results/fusion.md has the scores.
"""

from pathlib import Path

from ml_collections import ConfigDict

from jaxmer import settings

_CNNS = ("paper", "compact", "tuned", "pretrained")
_OF_AUDIO = (*_CNNS, "musicnn", "finetune", "bfloat16", "pod")


def get_config(presets: str = "") -> ConfigDict:
    config = ConfigDict()
    config.experiment = "fusion"  # The job that this config runs.
    config.seed = 0  # The seed of the weights, batches and any dropout, but not of the split.
    config.cpu_threads = 0  # The threads that JAX may use on a CPU. 0 uses all.
    # The rows of the scoreboard, as `jaxmer.experiments.learners` names them, separated by commas.
    config.learners = "constant,tfidf,fusion"
    # What is scored: "clips", with "song" before or after it to pool the clips of each song.
    config.levels = "clips"
    config.refit = False  # Whether to train once more, with the test part too, and export that.

    config.data = data = ConfigDict()
    data.corpus = ""  # The public corpora to read, separated by commas. Presets set this.
    data.path = ""  # Your own manifests, or folders of class folders, separated by commas.
    data.labels = ""  # A table that labels the files of that folder.
    # Features made elsewhere, separated by commas: .npz files by song id, or registered functions.
    data.features = ""
    # What to learn: "emotion" (one class), "regression" or "regression_over_time".
    data.target = "emotion"
    # The inputs that get a model. Any data.features always do, and "features" asks for no other.
    data.modalities = "chords,lyrics,audio"
    data.complete = False  # Whether to leave out the songs that lack one of those inputs.
    data.forms = "mixture"  # The forms of the audio that get a model: "mixture", "vocals" or both.
    data.separator = ""  # An export of configs/separation.py, in place of the one that ships.
    data.stems = ""  # A folder of another separator's <name>/vocals.wav, in place of separating.
    data.classes = ""  # The labels that may occur, separated by commas. By default any may.
    # The label column, if its name is unusual; or columns of ratings or of soft labels, separated
    # by commas. A regression's are by default valence and arousal.
    data.label_column = ""
    # The ends of your tables' ratings, as "1:9", or by table as "a=1:9,b=-1:1". By default, their
    # extremes.
    data.scale = ""
    # Whether to train also without each corpus in turn, and within it alone, and score each there.
    data.cross_corpus = False
    # Lines of synced lyrics, and ratings over time, are cut into clips about this long.
    data.segment_seconds = 30.0
    data.align = False  # Whether to time plain lyrics by aligning them with their recordings.
    # The wav2vec 2.0 CTC model that aligns: its name on the Hugging Face Hub, or its folder.
    data.aligner = "facebook/wav2vec2-base-960h"
    data.lag_seconds = 2.5  # A rating over time belongs to the sound this many seconds before it.
    data.whisper = ""  # A Whisper model that transcribes recordings which have no lyrics.
    # "given" keeps the data's own split if it has one. "grouped" splits by artist and song. A
    # corpus's other official splits go by name, as "split-1" or "40_30_30".
    data.split = "given"
    data.folds = 1  # How many of five splits by artist to run. Five test every clip once.
    data.split_seed = 0  # The seed of the split.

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

    # The audio model and its training, with their presets, are those of configs/audio.py.
    chosen = settings.split_names(presets)
    if "mirex_like" in chosen and not set(chosen) & set(_CNNS):
        chosen += ["musicnn", "passages"]
    shared = ",".join(name for name in chosen if name in _OF_AUDIO)
    audio = settings.load_config(f"{Path(__file__).with_name('audio.py')}:{shared}")
    config.model, config.train = audio.model, audio.train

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
