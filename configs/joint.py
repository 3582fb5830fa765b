"""Shared vectors of chords and lyrics (Greer, Singla, Ma and Narayanan, ICASSP 2019).

    python -m jaxmer.main --config=configs/joint.py          # the starter songbook, offline
    python -m jaxmer.main --config=configs/joint.py:greer    # the authors' lines and 929 clips

`greer` takes 2 to 3 minutes on one core, and its joint vectors have a macro-F1 of 45.0.
`greer,transfer` takes 5, and has 50.8. docs/results/joint.md has the tables.
"""

from collections.abc import Callable

from ml_collections import ConfigDict

from jaxmer import settings


def get_config(presets: str = "") -> ConfigDict:
    config = ConfigDict()
    config.experiment = "joint"  # The job that this config runs.
    config.seed = 0  # The seed of the weights, batches and any dropout, but not of the split.
    # The threads that JAX may use on a CPU, or 0 for all. A step is too small to gain from more.
    config.cpu_threads = 1

    config.data = data = ConfigDict()
    data.corpora = ""  # The public corpora to read, separated by commas. Presets set this.
    data.path = ""  # A folder or file of your own sheets.
    data.labels = ""  # A table of your own labelled clips.
    data.classes = "negative,neutral,positive"  # The labels that this table may use.
    data.label_column = ""  # The label column, if it has an unusual name or there are several.
    # Whether data.path may hold recordings with lyrics. Their lines are aligned, and get the chords
    # that are recognised under them. Class folders, or data.labels, may then label whole songs.
    data.align = False
    # The wav2vec 2.0 CTC model that aligns: its name on the Hugging Face Hub, or its folder.
    data.aligner = "facebook/wav2vec2-base-960h"
    data.english_only = True  # Whether to drop songs whose words are under half English.
    data.min_count = 1  # A word that occurs fewer times than this gets no vector.
    data.held_out = 0.1  # The share of clips, in whole artists or songs, that only measures loss.

    config.model = model = ConfigDict()
    model.dim = 200  # The width of a vector.
    model.negatives = 64  # The random tokens that each pair is contrasted with.
    model.negative_weight = 1.0  # The weight of each negative in the loss.
    model.word_window = 5  # The words on each side that a token predicts.
    model.chord_window = 1  # The chords on each side that a token predicts.
    model.chords_cross_lines = False  # Whether a chord predicts its neighbour on the next line.

    config.train = train = ConfigDict()
    train.batch_size = 256  # The pairs of a step, over all devices.
    train.blocks = 4  # The blocks of a batch. A block's pairs have one term, and share negatives.
    train.contexts = 4  # The pairs that each drawn centre gives. They share most of their work.
    train.optimiser = "sgd"  # Any optimiser of optax that can work row by row, such as "adagrad".
    train.learning_rate = 0.01  # The peak of the schedule.
    train.schedule = "staircase"  # The paper's "staircase", which the next two shape, or optax's.
    train.decay = 0.98  # The factor by which the rate falls.
    train.decay_steps = 10_000  # The steps between falls of the rate. 0 is a fifth of the stage.
    train.reduction = "capped"  # How the gradients of a batch combine: "capped", "sum" or "mean".
    train.row_limit = 4.0  # "capped" sums, but counts no row for more than this many pairs.
    train.passes = 4.0  # Each stage draws this many times the pairs that it has.
    train.steps = 0  # The steps of each stage. With 0, train.passes decides.
    train.log_every = 0  # The steps between measurements of the loss. 0 gives twenty a stage.
    train.save_seconds = 60.0  # The seconds between checkpoints.
    train.keep = 3  # The checkpoints that are kept of each stage.

    config.eval = evaluation = ConfigDict()
    evaluation.folds = 10  # The folds of cross-validation.
    evaluation.seed = 0  # The seed of the folds.
    evaluation.select = "macro_f1"  # What the inner folds tune for: "macro_f1" or "accuracy".

    config.transfer = transfer = ConfigDict()
    # The encoders of the rows beyond the paper, by name or folder. With none, those are left out.
    transfer.encoders = ""
    transfer.corpora = "poem_sentiment,xed,goemotions"  # The corpora that teach them polarity.
    transfer.lines = 800  # The most lines of each class that a corpus gives.
    transfer.optimiser = "adam"  # The optimiser of the recurrent model: any of optax.
    transfer.schedule = "constant"  # Its schedule: "constant", "cosine", "linear" or any of optax.
    transfer.learning_rate = 1e-3  # The peak of that schedule.
    transfer.epochs = 20  # The most epochs that the recurrent model trains for.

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
_PRESETS: dict[str, Callable[[ConfigDict], None]] = {
    "greer": _greer,
    "more_sheets": _more_sheets,
    "transfer": settings.preset({"transfer.encoders": _ENCODERS}),
    "fast": settings.preset(
        {"model.negatives": 16, "model.negative_weight": 1 / 16, "train.passes": 2.0}
        | {"train.learning_rate": 0.1, "train.row_limit": 2.0}
        | {"train.decay": 0.6, "train.decay_steps": 0}
    ),
    "pod": settings.preset(
        {"train.batch_size": 1_024, "train.contexts": 1}
        | {"train.row_limit": 8.0, "train.decay_steps": 2_500},
        refines=["fast"],
    ),
}
