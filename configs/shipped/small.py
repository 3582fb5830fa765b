"""The default lyrics model `small`: the int8 MiniLM with LoRA adapters, distilled from `large`.

    python -m jaxmer.main export --workdir=runs/shipped/large --out=runs/shipped/large/export
    python -m jaxmer.main --config=configs/shipped/small.py --workdir=runs/shipped/small

It has `large`'s split, so the teacher has met none of its test texts. It needs a GPU, and has not
been trained in full: the card has the scores of the weights that ship. Their recipe differed as
large.py says, and in that the teacher was an uncalibrated head of `large`, which for the adapters
knew nothing of `edmonds` and also read the sheets that have no model labels.
"""

from ml_collections import ConfigDict

from jaxmer import settings


def _distilled(sources: str) -> str:
    return "+".join(f"teacher:{name}" for name in sources.split())


_LINES = _distilled("labelled_lines unlabelled")
_SONGS = _distilled("moody4q nju_musicmood labelled_songs")
_SENTENCES = _distilled(
    "goemotions xed brighter emobank poem_sentiment generated_sentences written_lines"
)


def get_config() -> ConfigDict:
    config = settings.load_config("configs/shipped/large.py")
    config.data.unlabelled = "labelled_lines"  # All their lines, labelled or not.
    config.distillation.teacher = "runs/shipped/large/export"
    config.encoder.small = "sentence-transformers/all-MiniLM-L6-v2"

    affect = config.affect
    config.model.lora_rank = 16
    config.model.lora_layers = 6
    config.train.learning_rate = 1.5e-3
    config.train.shares = f"{affect.english.shares},{_LINES}=50,{_SONGS}=30,{_SENTENCES}=25"

    affect.int8 = True
    affect.multilingual = False
    affect.english.encoder = ""
    affect.layers = "4,6"
    affect.draws = 600_000
    affect.sample += ",teacher:unlabelled=0.15"
    affect.head.shares += f",{_LINES}=15,{_SONGS}+teacher:edmonds=30"
    affect.ridge.update(shared=0.1, song_emotions=0.05, song_quadrants=0.01)
    return config
