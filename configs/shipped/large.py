"""The lyrics model `large`: LoRA adapters on a multilingual MiniLM and on MPNet, from all labels.

    python -m jaxmer.main --config=configs/shipped/large.py --workdir=runs/shipped/large

It needs a GPU, and has not been trained in full: the card has the scores of the weights that ship.
Their recipe differed as open.py says, and in that it learned all of `edmonds` after calibrating on
five folds of it, drew a song's model labels and quadrant as one example, and fitted its embedding
without the generated sentences.
"""

from ml_collections import ConfigDict

from jaxmer import settings

_SONGS = "moody4q,nju_musicmood,edmonds,labelled_songs,labelled_lines"


def get_config() -> ConfigDict:
    config = settings.load_config("configs/shipped/open.py")
    config.data.corpus += f",{_SONGS}"
    config.data.train_corpora += ",moody4q,nju_musicmood,labelled_songs,labelled_lines"
    config.data.test_corpora = "greer_clips,mirex_like"  # The pooling is fitted on these.
    config.encoder.small = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

    # No adapter learns from `edmonds`, which is small enough to memorise.
    english = (
        f"{config.train.shares},labelled_lines=12,labelled_songs=4.6,moody4q=3,nju_musicmood=1.1"
    )
    config.model.lora_rank = 8
    config.model.lora_layers = 10
    config.train.learning_rate = 7e-4
    config.train.shares = f"{english},other_languages=18"

    affect = config.affect
    affect.int8 = False
    affect.multilingual = True
    affect.layers = "8,12"
    affect.draws = 250_000
    affect.english.encoder = "sentence-transformers/all-mpnet-base-v2"
    affect.english.layers = "12"
    affect.english.lora_layers = 8
    affect.english.learning_rate = 1e-3
    affect.english.draws = 200_000
    affect.english.shares = english
    affect.head.shares += (
        ",edmonds=10,moody4q=24,nju_musicmood=9,labelled_songs=37,labelled_lines=40,"
        "other_languages=60"
    )
    affect.ridge.update(shared=0.1, song_emotions=0.1, song_quadrants=0.03)
    affect.multilingual_ridge.update(shared=0.04, song_emotions=0.1, song_quadrants=0.01)
    affect.neutral_corpora += f",{_SONGS}"
    affect.scale_line_arousal = False  # Its pool calibrates it, on real lyrics.
    return config
