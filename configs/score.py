"""Scores a finished model on labelled data. It trains nothing but the baselines.

    jaxmer eval --model=small --config.data.path=my.csv --workdir=runs/small-on-mine

docs/evaluation.md describes the data, the rows and the baselines.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config(presets: str = "") -> ConfigDict:
    config = ConfigDict()
    config.experiment = "score"  # The job that this config runs.
    config.model = "small"  # The model to score: "small", "large", "open", or an export's folder.
    config.seed = 0  # The seed of the baselines' folds.
    # The rows of the scoreboard, as `jaxmer.experiments.learners` names them, separated by commas.
    config.learners = "finished_model"
    # What is scored: "segment", with "song" before or after it. Songs pool their segments.
    config.levels = "song,segment"

    config.data = data = ConfigDict()
    data.corpus = ""  # Public corpora with one kind of label, in place of your own data.
    data.path = ""  # Your own table, manifest, or folder of lyrics or recordings.
    data.labels = ""  # A table that labels the files of that folder.
    # The label column, if its name is unusual; or columns of ratings or of soft labels, separated
    # by commas. A regression's are by default the model's own.
    data.label_column = ""
    data.scale = ""  # The ends of your ratings, as "1:9", onto which the model's values are mapped.
    # The labels are "emotion", "multi_label" or "regression". By default the columns decide.
    data.target = ""
    # "lyrics" reads only words, and "songs" also sound and chords. By default the data decides.
    data.input = ""
    data.split = "given"  # "given" scores the data's own test split if it has one. "grouped" all.
    data.segment_seconds = 30.0  # Timed lines are joined into segments about this long.
    data.align = False  # Whether to time plain lyrics by aligning them with their recordings.
    # The wav2vec 2.0 CTC model that aligns: its name on the Hugging Face Hub, or its folder.
    data.aligner = "facebook/wav2vec2-base-960h"
    data.segment_words = 64  # Untimed text is cut into segments this long. 0 leaves it whole.
    data.whisper = ""  # A Whisper model that transcribes recordings which have no lyrics.

    return settings.apply_presets(config, presets, {})
