"""Emotion from lyrics (Parisi, Francia, Olivastri and Tavella, 2019).

    python -m jaxmer.main --config=configs/lyrics.py               # the starter songbook, offline
    python -m jaxmer.main --config=configs/lyrics.py:moody4q,all   # the paper's seven models

`moody4q,bilstm` takes about 3 CPU minutes, and has a macro-F1 of 56.0 over three seeds.
`moody4q,mpnet,finetune,bfloat16` is the best, at 64.6, and takes about 3 minutes with a GPU.
docs/lyrics.md lists the presets, and docs/results/lyrics.md has the tables.
"""

from collections.abc import Callable

from ml_collections import ConfigDict

from jaxmer import settings

_PAPER = ("gru", "bigru", "lstm", "bilstm", "elmo_dense", "elmo_lstm", "bert")
_BEYOND = ("average", "no_lyrics_step", "contextual", "passages", "finetune", "lora")
_WIKIPEDIA = "https://dl.fbaipublicfiles.com/fasttext/vectors-wiki/wiki.en.zip#wiki.en.bin"
_ELMO = (
    "https://s3-us-west-2.amazonaws.com/allennlp/models/elmo/"
    "2x4096_512_2048cnn_2xhighway/elmo_2x4096_512_2048cnn_2xhighway"
)
_MPNET = "sentence-transformers/all-mpnet-base-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def get_config(presets: str = "") -> ConfigDict:
    config = ConfigDict()
    config.experiment = "lyrics"  # The job that this config runs.
    config.seed = 0  # The seed of the weights, batches and any dropout, but not of the split.
    config.cpu_threads = 0  # The threads that JAX may use on a CPU. 0 uses all.
    # The models to train, separated by commas. Presets add to this, and with none it is bilstm.
    config.models = ""
    # The rows of the scoreboard, as `jaxmer.experiments.learners` names them, separated by commas.
    config.learners = "majority,tfidf,text_models,ensemble"
    # What is scored: "segment", with "song" before or after it. Songs pool their segments.
    config.levels = "song,segment"
    config.refit = False  # Whether to train once more, with the test part too, and export that.
    config.int8 = False  # Whether an export stores its large arrays as int8.

    config.data = data = ConfigDict()
    data.corpus = ""  # The public corpora to read, separated by commas. Presets set this.
    data.test_corpora = ""  # More corpora, only to test on. None of their artists is learned.
    # Those of data.corpus that have no test part, but for artists that another corpus tests.
    data.train_corpora = ""
    data.path = ""  # Your own tables, or folders of lyric files, separated by commas.
    data.labels = ""  # A table that labels the files of that folder.
    # Features made elsewhere, separated by commas: .npz files by song id, or registered functions.
    data.features = ""
    data.classes = ""  # The labels that may occur, separated by commas. By default any may.
    # The label column, if its name is unusual; or columns of ratings or of soft labels, separated
    # by commas. A regression's are by default valence and arousal.
    data.label_column = ""
    # The ends of your tables' ratings, as "1:9", or by table as "a=1:9,b=-1:1". By default, their
    # extremes.
    data.scale = ""
    # Whether to train also without each corpus in turn, and within it alone, and score each there.
    data.cross_corpus = False
    data.target = "emotion"  # What to predict: "emotion", "multi_label" or "regression".
    # "given" keeps the data's own split if it has one. "grouped" splits by artist and song. A
    # corpus's other official splits go by name, as "split-1" or "40_30_30".
    data.split = "given"
    data.split_seed = 0  # The seed of the split.
    data.segment_seconds = 30.0  # Timed lines are joined into segments about this long.
    data.align = False  # Whether to time plain lyrics by aligning them with their recordings.
    # The wav2vec 2.0 CTC model that aligns: its name on the Hugging Face Hub, or its folder.
    data.aligner = "facebook/wav2vec2-base-960h"
    data.segment_words = 64  # Untimed text is cut into segments this long. 0 leaves it whole.
    data.unlabelled = ""  # Folders or corpora with more lyrics for Lyrics2Vec and the biLM.

    config.vectors = vectors = ConfigDict()
    # Where subword vectors start: "own", "distilled", or a fastText .bin or .vec file or address.
    vectors.start = "own"
    vectors.dim = 300  # The width of a subword vector, unless a file sets it.
    vectors.buckets = 50_000  # The hash buckets of n-grams, unless a .bin file sets them.
    vectors.passes = 3.0  # Lyrics2Vec's passes over the training text. 0 leaves it out.
    vectors.learning_rate = 0.025  # Lyrics2Vec's learning rate.

    config.elmo = elmo = ConfigDict()
    elmo.weights = ""  # An official .hdf5 file. With none, a small biLM is pre-trained.
    elmo.options = ""  # The options.json of those weights.
    elmo.epochs = 4  # The epochs of pre-training.
    elmo.optimiser = "adam"  # The optimiser of pre-training: any of optax.
    elmo.schedule = "constant"  # Its schedule: "constant", "cosine", "linear" or any of optax.
    elmo.learning_rate = 5e-3  # The peak of that schedule.
    elmo.vocabulary = 3_000  # The number of words that pre-training predicts.
    elmo.tuning_rate = 1.0  # The biLM's share of the learning rate. 0 freezes it.

    config.encoder = encoder = ConfigDict()
    # The encoder of the model bert, as a name on Hugging Face or a folder.
    encoder.large = "google-bert/bert-base-uncased"
    # The encoder of the models contextual, finetune and lora, and of distilled vectors.
    encoder.small = "sentence-transformers/all-MiniLM-L6-v2"
    encoder.dtype = "float32"  # The type of the encoders' matrix products. It may be "bfloat16".

    config.model = model = ConfigDict()
    model.hidden = 128  # The width of a recurrent direction, or of a hidden layer.
    model.dropout = 0.2  # The share of features that training drops.
    model.lora_rank = 16  # The rank of LoRA adapters.
    model.lora_layers = 4  # How many of the encoder's top layers get them.

    config.train = train = ConfigDict()
    train.batch_size = 32  # The segments of a step, over all devices.
    train.optimiser = "adam"  # Any optimiser of optax, such as "adamw(weight_decay=0.01)".
    train.schedule = "constant"  # The schedule: "cosine", "constant", "linear" or any of optax.
    train.learning_rate = 1e-3  # The peak of the schedule.
    train.pretrained_rate = 1.0  # The share of that rate for your own module named "pretrained".
    train.clip = 5.0  # The largest norm of a gradient. 0 allows any.
    train.lazy_table = True  # Whether a step updates only the embedding rows that its batch uses.
    train.objective = ""  # An objective that you have added. By default the target's usual one.
    train.epochs = 30  # The most epochs that a model trains for.
    train.patience = 3  # The epochs without a better validation score before a model stops.
    # The power of inverse frequency that weights a class: 0 for none, 1 for balance.
    train.class_weights = 0.0
    # Each corpus's share of the training draws, such as "xed=3,edmonds=1". By default, its size.
    train.shares = ""
    train.buckets = 3  # How many lengths batches come in. Each is compiled once.
    train.save_seconds = 300.0  # The seconds between checkpoints.
    train.keep = 2  # The checkpoints that are kept of each stage.

    config.distillation = distillation = ConfigDict()
    distillation.teacher = ""  # A model whose outputs are learned too: "large", say, or an export.
    distillation.weight = 0.5  # Its share of a text model's loss.

    config.finetune = finetune = ConfigDict()
    finetune.learning_rate = 1e-4  # The peak rate of a model that trains its encoder.
    finetune.schedule = "linear"  # The schedule of a model that trains its encoder.
    finetune.epochs = 2  # The epochs of a model that trains its encoder.

    settings.apply_presets(config, presets, _PRESETS)
    config.models = ",".join(settings.split_names(config.models)) or "bilstm"
    return config


def _corpus(name: str, changes: dict[str, object]) -> Callable[[ConfigDict], None]:
    defaults = {"data.corpus": name, "vectors.start": "distilled", "vectors.passes": 1.0}
    return settings.preset(defaults | changes)


def _add(*models: str) -> Callable[[ConfigDict], None]:
    return lambda config: config.update(models=",".join([config.models, *models]))


_MULTI_LABEL = {"data.target": "multi_label", "train.class_weights": 0.5}
_MANY_LANGUAGES = {"encoder.large": _MULTILINGUAL, "encoder.small": _MULTILINGUAL}
_PRESETS: dict[str, Callable[[ConfigDict], None]] = {
    "moody4q": _corpus("moody4q", {"data.split": "grouped"}),
    "nju_musicmood": _corpus("nju_musicmood", {"data.split": "grouped"}),
    "mirex_like": _corpus("mirex_like", {"data.split": "grouped"}),
    **{
        name: _corpus(name, {"data.split": "grouped"})
        for name in (
            "merge_lyrics",
            "merge_lyrics_balanced",
            "merge_bimodal",
            "merge_bimodal_balanced",
        )
    },
    "pmemo": _corpus("pmemo", {"data.target": "valence_arousal"}),
    "pmemo_lyrics": _corpus("pmemo_lyrics", {"data.target": "valence_arousal"}),
    "edmonds": _corpus("edmonds", {**_MULTI_LABEL, "data.split": "grouped"}),
    "brighter": _corpus("brighter", {**_MULTI_LABEL, **_MANY_LANGUAGES}),
    "goemotions": _corpus("goemotions", {"train.patience": 2, "train.class_weights": 0.5}),
    "emobank": _corpus("emobank", {"data.target": "valence_arousal", "train.patience": 2}),
    "xed": _corpus("xed", {}),
    "poem_sentiment": _corpus("poem_sentiment", {"train.class_weights": 0.5}),
    "shipped_emotions": _corpus(
        "goemotions,xed",
        {"data.split": "grouped", "vectors.dim": 160, "model.hidden": 96}
        | {"train.patience": 2, "train.class_weights": 0.5},
    ),
    "multi_label": settings.preset(_MULTI_LABEL),
    "multilingual": settings.preset(_MANY_LANGUAGES),
    "mpnet": settings.preset(
        {"encoder.large": _MPNET, "encoder.small": _MPNET, "finetune.learning_rate": 3e-5}
    ),
    "cross_corpus": settings.preset({"data.cross_corpus": True}),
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
