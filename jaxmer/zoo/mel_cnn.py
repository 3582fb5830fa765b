"""The mel CNN of Parisi et al. 2019, from scratch or from the weights of compact_cnn."""

import dataclasses
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jaxmer import provenance
from jaxmer.datasets import corpora
from jaxmer.errors import FileError, JaxmerError
from jaxmer.models import cnn
from jaxmer.models.audio import AudioSpec
from jaxmer.models.registry import Setup, register_model

_FILE = "compact_cnn/weights_tensorflow.hdf5"
_BANDS = 96


def read_weights(path: Path) -> dict[str, dict[str, np.ndarray]]:
    """Reads compact_cnn (Choi, Fazekas, Sandler and Cho 2017) as the parameters of `cnn.Blocks`.

    Batch normalisation cancels the convolutions' biases, so those are left out.
    """
    try:
        with h5py.File(path, "r") as file:
            stored = file["ConvBNEluDr"]
            return {
                f"Block_{n - 1}": {
                    "kernel": stored[f"convolution2d_{n}_W:0"][:].transpose(2, 3, 1, 0),
                    "scale": stored[f"batchnormalization_{n}_gamma:0"][:],
                    "bias": stored[f"batchnormalization_{n}_beta:0"][:],
                }
                for n in range(1, 6)
            }
    except (OSError, KeyError) as error:
        raise FileError(path, "missing, or not the compact CNN's weights") from error


def _module(setup: Setup) -> cnn.MelCnn:
    fields = {field.name for field in dataclasses.fields(cnn.MelCnn)} - {"name"}
    options = {name: value for name, value in setup.options.items() if name in fields}
    model = cnn.MelCnn(len(setup.outputs), **options)
    if model.published and (model.shape, model.bands) != ("compact", _BANDS):
        raise JaxmerError("the published weights need model.shape=compact and model.bands=96")
    if model.published:
        provenance.use("compact_cnn")
    return model


def _first_weights(setup: Setup) -> dict[str, Any]:
    if not setup.options.published:
        return {}
    file = corpora.locate(corpora.get("compact_cnn")) / _FILE
    return {"params": {"pretrained": read_weights(file)}}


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
        sample_rate=cnn.RATE,
        notice=_notice,
    )
)
