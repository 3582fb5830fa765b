"""The lyrics model `open`: LoRA adapters on the int8 MiniLM, from openly licensed data alone.

    python -m jaxmer.main --config=configs/shipped/open.py --workdir=runs/shipped/open

It has not been trained in full: the card has the scores of the weights that ship.
Their recipe differed in that it validated on 6% of the training sentences, and sampled those with
sadness, fear or disgust 2.5 times as often for the head.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def get_config() -> ConfigDict:
    config = settings.load_config("configs/affect.py")
    config.data.corpus = (
        "goemotions,xed,brighter,emobank,poem_sentiment,"
        "generated_sentences,written_lines,joined_lines,songbook_emotions"
    )
    config.data.train_corpora = "xed"
    config.data.target = "multi_label"  # A corpus that has no such labels gives its own kind.
    config.levels = "segment"
    config.encoder.small = "sentence-transformers/all-MiniLM-L6-v2"
    config.encoder.dtype = "bfloat16"

    config.model.lora_rank = 16
    config.model.lora_layers = 4
    config.train.learning_rate = 1e-3
    config.train.shares = (
        "goemotions=22,xed=14,brighter=3,emobank=4,poem_sentiment=1.2,"
        "generated_sentences=7,written_lines=0.4"
    )

    affect = config.affect
    affect.int8 = True
    affect.layers = "4,6"
    affect.draws = 80_000
    affect.lowest_rating, affect.highest_rating = 2.0, 4.0  # EmoBank's raters keep to 3 ± 1.
    affect.sample = (
        "goemotions=0.05,xed=0.09,brighter+other_languages=0.5,emobank=0.14,"
        "generated_sentences=0.21"
    )
    affect.head.shares = (
        "goemotions=12,xed=10,brighter=7,emobank=5,poem_sentiment=4,"
        "generated_sentences=14,written_lines=4,joined_lines=1"
    )
    affect.ridge.update(shared=0.1, song_emotions=0.05, song_quadrants=0.01)
    affect.neutral_corpora = "songbook_emotions"
    affect.scale_line_arousal = True
    return config
