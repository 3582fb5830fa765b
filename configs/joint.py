"""Shared vectors of chords and lyrics (Greer, Singla, Ma and Narayanan, ICASSP 2019).

    python -m jaxmer.main --config=configs/joint.py          # the starter songbook, offline
    python -m jaxmer.main --config=configs/joint.py:greer    # the authors' lines and 929 clips

docs/results.md gives the scores and run times.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config(presets: str = "") -> ConfigDict:
    config = ConfigDict()
    config.experiment = "joint"
    config.seed = 0  # Of the vectors' start and of the batches. Splits do not depend on it.

    # A step is so small that handing it between CPU threads costs more than it saves. 0 uses all.
    config.cpu_threads = 1

    config.data = data = ConfigDict()
    data.corpora = ""  # Public corpora, separated by commas. Presets set this.
    data.path = ""  # A folder or file of your own sheets.
    data.labels = ""  # A table of your own labelled clips.
    data.classes = "negative,neutral,positive"  # The labels that it may use.
    data.label_column = ""  # Its label column, if that has an unusual name or there are several.
    data.english_only = True  # Drop songs whose words are under half English.
    data.min_count = 1  # Rarer words get no vector.
    data.held_out = 0.1  # The share of clips, in whole artists or songs, that only measures loss.

    config.model = model = ConfigDict()
    model.dim = 200
    model.negatives = 64
    model.negative_weight = 1.0  # Of each negative in the loss.
    model.word_window = 5
    model.chord_window = 1
    model.chords_cross_lines = False  # Let a chord predict its neighbour on the next line.

    config.train = train = ConfigDict()
    train.batch_size = 256  # Pairs a step, over all devices.
    train.blocks = 4  # The pairs of a block are of one term, and share their negatives.
    train.contexts = 4  # The pairs that each drawn centre gives. They share most of their work.
    train.learning_rate = 0.01
    train.decay = 0.98
    train.decay_steps = 10_000  # 0 is a fifth of the stage.
    train.reduction = "capped"  # Or "sum", or "mean": how the gradients of a batch combine.
    train.row_limit = 4.0  # "capped" sums, but counts no row for more than this many pairs.
    train.passes = 4.0  # Each stage draws this many times the pairs that it has ...
    train.steps = 0  # ... unless this sets its steps.
    train.log_every = 0  # Steps between measurements of the loss; 0 gives twenty a stage.
    train.save_seconds = 60.0
    train.keep = 3  # Checkpoints a stage.

    config.eval = evaluation = ConfigDict()
    evaluation.folds = 10
    evaluation.seed = 0
    evaluation.select = "macro_f1"  # Or "accuracy": what the inner folds tune the classifier for.

    config.transfer = transfer = ConfigDict()  # Further rows, beyond the paper.
    transfer.encoders = ""  # Names on Hugging Face, or folders. With none, there are no such rows.
    transfer.corpora = "poem_sentiment,xed,goemotions"  # Each teaches each encoder polarity ...
    transfer.lines = 800  # ... with at most this many lines of a class.

    return settings.apply_presets(config, presets, _PRESETS)


def _greer(config: ConfigDict) -> None:
    config.data.corpora = "greer"
    config.data.held_out = 0.05


def _more_sheets(config: ConfigDict) -> None:
    others = "tuesday_ukes,musicparsed,worshipcommons"
    config.data.corpora = f"{config.data.corpora},{others}".lstrip(",")
    config.data.held_out = 0.05


_ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2,"
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
)
_PRESETS = {
    "greer": _greer,
    "more_sheets": _more_sheets,
    "transfer": settings.preset({"transfer.encoders": _ENCODERS}),
    "fast": settings.preset(
        {"model.negatives": 16, "model.negative_weight": 1 / 16, "train.passes": 0.5}
        | {"train.learning_rate": 0.4, "train.row_limit": 0.5}
        | {"train.decay": 0.6, "train.decay_steps": 0}
    ),
    "pod": settings.preset(
        {"train.batch_size": 16_384, "train.blocks": 64, "train.contexts": 1}
        | {"train.learning_rate": 0.02, "train.decay_steps": 160}
    ),
}
