"""A text model of your own: a convolution over words (Kim 2014). Copy this file anywhere.

    jaxmer --config=own_text_model.py --workdir=runs/mine     # trains, and resumes
    jaxmer eval --workdir=runs/mine
    jaxmer compare runs/mine
    jaxmer export --workdir=runs/mine --out=my-model
    jaxmer predict song.txt --model=my-model --import=own_text_model.py

It takes every setting and preset of configs/lyrics.py, such as --config.data.path=my.csv.
"""

import flax.linen as nn
import jax
from ml_collections import ConfigDict

import jaxmer
from jaxmer.models import text
from jaxmer.models.registry import ModelSpec, Setup, register_model
from jaxmer.zoo import subword_models


class TextCnn(nn.Module):
    outputs: int
    filters: int
    width: int
    dropout: float

    @nn.compact
    def __call__(self, batch: text.Batch, *, train: bool) -> dict[str, jax.Array]:
        x, mask = text.Subwords()(batch, train=train)  # [texts, words, features]
        x = nn.relu(nn.Conv(self.filters, self.width)(x * mask[..., None]))
        x = (x * mask[..., None]).max(1)
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return {"logits": nn.Dense(self.outputs)(x)}


def build(setup: Setup) -> TextCnn:
    options = setup.options  # The config's `model` section.
    return TextCnn(len(setup.outputs), options.hidden, options.width, options.dropout)


register_model(
    ModelSpec("text_cnn", "$vectors + CNN", build, subword_models.inputs, pretraining="lyrics2vec")
)


def get_config(presets: str = "") -> ConfigDict:
    config = jaxmer.load_config(f"configs/lyrics.py:{presets}")
    config.models = "text_cnn"  # The models to train, separated by commas.
    config.train.optimiser = "adamw(weight_decay=0.01)"  # Any optimiser of optax.
    with config.unlocked():
        config.model.width = 3  # The words that a filter spans.
    return config
