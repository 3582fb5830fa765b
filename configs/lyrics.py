"""Emotion from lyrics (Parisi, Francia, Olivastri and Tavella, 2019).

    python -m jaxmer.main --config=configs/lyrics.py               # the starter songbook, offline
    python -m jaxmer.main --config=configs/lyrics.py:moody4q,all   # the paper's seven models

docs/lyrics.md lists the presets, and docs/results.md gives the scores and run times.
"""

from collections.abc import Callable

from ml_collections import ConfigDict

from jaxmer import settings
from jaxmer.errors import JaxmerError

_PAPER = ("gru", "bigru", "lstm", "bilstm", "elmo_dense", "elmo_lstm", "bert")
_BEYOND = ("average", "no_lyrics_step", "contextual", "finetune")
_WIKIPEDIA = "https://dl.fbaipublicfiles.com/fasttext/vectors-wiki/wiki.en.zip#wiki.en.bin"
_ELMO = (
    "https://s3-us-west-2.amazonaws.com/allennlp/models/elmo/"
    "2x4096_512_2048cnn_2xhighway/elmo_2x4096_512_2048cnn_2xhighway"
)


def get_config(presets: str = "") -> ConfigDict:
    config = ConfigDict()
    config.experiment = "lyrics"
    config.seed = 0  # Of weights, batches and dropout. The split does not depend on it.
    config.cpu_threads = 0  # 0 uses all.
    config.models = ""  # Separated by commas. Presets add to this; with none, it is bilstm.

    config.data = data = ConfigDict()
    data.corpus = ""  # Public corpora, separated by commas. Presets set this.
    data.path = ""  # Your own table, or folder of lyric files.
    data.labels = ""  # A table that labels the files of that folder.
    data.classes = ""  # The labels that may occur, separated by commas; by default, any.
    data.label_column = ""
    data.target = "emotion"  # Or "valence_arousal".
    data.split = "given"  # The data's own split if it has one; or "grouped", by artist and song.
    data.split_seed = 0
    data.segment_seconds = 30.0
    data.segment_words = 64  # Text with no times is cut into pieces this long; 0 leaves it whole.
    data.unlabelled = ""  # Folders or sheet corpora with more lyrics for Lyrics2Vec and the biLM.

    config.vectors = vectors = ConfigDict()
    vectors.start = "own"  # Or "distilled", or the path or address of a fastText .bin or .vec.
    vectors.dim = 300  # Unless a file sets it.
    vectors.buckets = 50_000  # For n-grams, unless a .bin sets it.
    vectors.passes = 3.0  # Of the lyrics step, over the training text; 0 leaves it out.
    vectors.learning_rate = 0.025

    config.elmo = elmo = ConfigDict()
    elmo.weights = ""  # An official .hdf5 file. With none, a small biLM is pre-trained.
    elmo.options = ""  # Its options.json.
    elmo.epochs = 4  # Of pre-training.
    elmo.vocabulary = 3_000  # The words that pre-training predicts.
    elmo.tuning_rate = 1.0  # The biLM's share of the learning rate; 0 freezes it.

    config.encoder = encoder = ConfigDict()  # Names on Hugging Face, or folders.
    encoder.large = "google-bert/bert-base-uncased"  # For bert.
    encoder.small = "sentence-transformers/all-MiniLM-L6-v2"  # For the others, and to distil.
    encoder.dtype = "float32"  # Or "bfloat16", for the encoders' matrix products.

    config.model = model = ConfigDict()
    model.hidden = 128
    model.dropout = 0.2

    config.train = train = ConfigDict()
    train.batch_size = 32
    train.learning_rate = 1e-3
    train.epochs = 30
    train.patience = 3  # Epochs without a better validation score before a model stops.
    train.class_weights = 0.0  # The power of inverse frequency: 0 for none, 1 for balance.
    train.buckets = 3  # Lengths of batches, each compiled once.
    train.save_seconds = 300.0
    train.keep = 2

    config.finetune = finetune = ConfigDict()
    finetune.learning_rate = 1e-4  # The peak: it rises for a tenth of the steps, then falls to 0.
    finetune.epochs = 2

    settings.apply_presets(config, presets, _PRESETS)
    config.models = ",".join(settings.split_names(config.models)) or "bilstm"
    return config


def _corpus(name: str, changes: dict[str, object]) -> Callable[[ConfigDict], None]:
    def preset(config: ConfigDict) -> None:
        if config.data.corpus:
            raise JaxmerError(f"name one corpus, not both {config.data.corpus} and {name}")
        settings.preset(
            {"data.corpus": name, "vectors.start": "distilled", "vectors.passes": 1.0, **changes}
        )(config)

    return preset


def _add(*models: str) -> Callable[[ConfigDict], None]:
    return lambda config: config.update(models=",".join([config.models, *models]))


_SMALL = {"data.split": "grouped", "vectors.dim": 160, "model.hidden": 96, "train.patience": 2}
_PRESETS = {
    "moody4q": _corpus("moody4q", {"data.split": "grouped"}),
    "nju_musicmood": _corpus("nju_musicmood", {"data.split": "grouped"}),
    "goemotions": _corpus("goemotions", {"train.patience": 2, "train.class_weights": 0.5}),
    "emobank": _corpus("emobank", {"data.target": "valence_arousal", "train.patience": 2}),
    "xed": _corpus("xed", {}),
    "poem_sentiment": _corpus("poem_sentiment", {"train.class_weights": 0.5}),
    "shipped_emotions": _corpus("goemotions,xed", _SMALL | {"train.class_weights": 0.5}),
    "shipped_quadrants": _corpus("moody4q,nju_musicmood", _SMALL | {"model.dropout": 0.4}),
    "given_split": settings.preset({"data.split": "given"}),
    "more_lyrics": settings.preset({"data.unlabelled": "greer,tuesday_ukes,musicparsed"}),
    "own_vectors": settings.preset({"vectors.start": "own", "vectors.passes": 3.0}),
    "distilled": settings.preset({"vectors.start": "distilled", "vectors.passes": 1.0}),
    "wikipedia": settings.preset({"vectors.start": _WIKIPEDIA, "vectors.passes": 1.0}),
    "elmo_original": settings.preset(
        {
            "elmo.weights": f"{_ELMO}_weights.hdf5",
            "elmo.options": f"{_ELMO}_options.json",
            "elmo.tuning_rate": 0.01,
        }
    ),
    "bfloat16": settings.preset({"encoder.dtype": "bfloat16"}),
    "pod": settings.preset({"train.batch_size": 256, "train.learning_rate": 2e-3}),
    "all": _add(*_PAPER),
    **{name: _add(name) for name in (*_PAPER, *_BEYOND)},
}
