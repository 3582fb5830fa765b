"""The mel CNN of Parisi et al. 2019, from scratch or from the weights of compact_cnn."""

import dataclasses
from typing import Any

from jaxmer.datasets import corpora
from jaxmer.errors import JaxmerError
from jaxmer.features import compact_cnn
from jaxmer.models import cnn, mel
from jaxmer.models.audio import AudioSpec
from jaxmer.models.registry import Setup, register_model


def _module(setup: Setup) -> cnn.MelCnn:
    fields = {field.name for field in dataclasses.fields(cnn.MelCnn)} - {"name"}
    options = {name: value for name, value in setup.options.items() if name in fields}
    model = cnn.MelCnn(len(setup.outputs), **options)
    if model.published and (model.shape, model.bands) != ("compact", compact_cnn.BANDS):
        raise JaxmerError("the published weights need model.shape=compact and model.bands=96")
    return model


def _first_weights(setup: Setup) -> dict[str, Any]:
    if not setup.options.published:
        return {}
    file = corpora.locate(corpora.get("compact_cnn")) / compact_cnn.FILE
    return {"params": {"pretrained": compact_cnn.read_weights(file)}}


def _notice(setup: Setup) -> str:
    credit = (
        "It started from the compact CNN of Choi, Fazekas, Sandler and Cho (2017; MIT licence)."
    )
    return credit if setup.options.published else ""


register_model(
    AudioSpec(
        "cnn",
        "Mel CNN, $shape",
        _module,
        first_weights=_first_weights,
        sample_rate=mel.RATE,
        notice=_notice,
    )
)
