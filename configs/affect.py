"""A lyrics model like those that ship: emotions, quadrants, valence and an embedding in one.

    python -m jaxmer.main --config=configs/affect.py --config.data.path=mine.csv \\
        --config.distillation.teacher=small

It tunes LoRA adapters on a text encoder, fits a ridge head on its features, and calibrates that.
The labels may be the five emotions, the four quadrants, polarity, or valence and arousal.
It adds the section `affect` to configs/lyrics.py, whose presets it takes.

A setting of shares reads like `xed=14,edmonds+moody4q=3`. Its names are corpora; `own`, for your
data; `other_languages`, for all texts that are not English; and `teacher:NAME`, for a source's
texts with the teacher's outputs as their targets, or `teacher:unlabelled`.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config(presets: str = "") -> ConfigDict:
    config = settings.load_config(f"configs/lyrics.py:{presets}").unlock()
    config.learners = "majority,tfidf,affect"
    config.encoder.small = "built-in"
    config.data.segment_seconds = 86_400.0  # It reads a song whole.
    config.data.segment_words = 0
    config.train.batch_size = 16  # The rows of 256 tokens in a step of the adapters.
    config.train.schedule = "linear"

    config.affect = affect = ConfigDict()
    affect.layers = "4,6"  # The layers of encoder.small that the head reads, counted from 1.
    affect.int8 = False  # Whether to round that encoder, an uncased English BERT, to int8 first.
    affect.multilingual = False  # Whether a second head, on that encoder, reads other languages.
    affect.draws = 4_000  # The texts that the adapters learn from, drawn by train.shares.
    affect.song_dropout = 0.15  # The share of a song's tokens that a step of the adapters masks.
    affect.sample = ""  # The share of a source that the head and validation use. By default all.
    affect.lowest_rating = -1.0  # The valence or arousal that stands for surely low.
    affect.highest_rating = 1.0  # The one that stands for surely high.
    affect.neutral_corpora = ""  # The sources that calibrate the rate of neutral. By default all.
    affect.scale_line_arousal = False  # Whether the export gives lines their songs' spread of it.
    affect.topics = 52  # The principal components that follow the 12 scores in an embedding.

    config.affect.english = english = ConfigDict()
    english.encoder = ""  # A second encoder, which only reads English, as a name or a folder.
    english.layers = "-1"  # Its layers that the head reads.
    english.lora_layers = 4  # How many of its top layers get adapters.
    english.learning_rate = 1e-3  # Its adapters' peak rate.
    english.draws = 4_000  # The texts that they learn from.
    english.shares = ""  # Each source's share of those.

    config.affect.head = head = ConfigDict()
    head.shares = ""  # Each source's share of the head's batches. By default, by its size.
    head.components = 256  # The principal components of each encoder that the head reads.
    head.disagreement = 15.0  # The penalty on a strong emotion with a valence of the other sign.
    head.steps = 500  # The steps that fit it.
    head.batch_size = 512  # The texts of a step.
    head.optimiser = "adam"  # Any optimiser of optax.
    head.schedule = "linear"  # Its schedule.
    head.learning_rate = 0.01  # The peak of that schedule.

    config.affect.ridge = ridge = ConfigDict()
    ridge.shared = 0.1  # The penalty on the squared weights that lines and songs share.
    ridge.song_emotions = 0.05  # On the songs' own weights for the emotions.
    ridge.song_quadrants = 0.01  # On the songs' own weights for the quadrants.

    config.affect.multilingual_ridge = second = ConfigDict()
    second.shared = 0.1  # As ridge.shared, for the second head.
    second.song_emotions = 0.05  # As ridge.song_emotions, for the second head.
    second.song_quadrants = 0.01  # As ridge.song_quadrants, for the second head.
    return config
