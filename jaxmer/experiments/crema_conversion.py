"""Makes the chord recogniser's weights from the Keras file in crema's wheel.

python -m jaxmer.experiments.crema_conversion crema/models/chord/model.h5 OUT
"""

import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jaxmer.features import weight_files


def convert(path: Path) -> dict[str, Any]:
    """Returns the variables of `models.crema.Crema`, with the large matrices in float16."""
    params: dict[str, Any] = {}
    statistics = {}
    with h5py.File(path) as file:

        def layer(name: str, inner: str = ".") -> dict[str, np.ndarray]:
            arrays = file[f"model_weights/{name}/{name}/{inner}"].items()
            return {
                key.removesuffix(":0"): x[()].astype(np.float16 if x.size > 1_000 else np.float32)
                for key, x in arrays
            }

        for n in range(1, 6):
            norm = layer(f"batch_normalization_{n}")
            params[f"norm_{n}"] = {"scale": norm["gamma"], "bias": norm["beta"]}
            statistics[f"norm_{n}"] = {"mean": norm["moving_mean"], "var": norm["moving_variance"]}
        for n in (1, 2):
            params[f"conv_{n}"] = layer(f"conv2d_{n}")
            for way in ("forward", "backward"):
                params[f"{way}_{n}"] = _gru(layer(f"bidirectional_{n}", f"{way}_gru_{n}"))
        params |= {name: layer(f"chord_{name}") for name in ("pitch", "root", "bass", "tag")}
    params["conv_2"]["kernel"] = params["conv_2"]["kernel"].squeeze()
    return {"params": params, "batch_stats": statistics}


def _gru(keras: dict[str, np.ndarray]) -> dict[str, Any]:
    """Keras has the update gate first, and `rnn.Recurrent` the reset gate."""
    order = np.arange(len(keras["bias"])).reshape(3, -1)[[1, 0, 2]].ravel()
    inputs = {name: keras[name][..., order] for name in ("kernel", "bias")}
    return {"input": inputs, "kernel": keras["recurrent_kernel"][:, order]}


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    weight_files.write_weights(Path(sys.argv[2]), convert(Path(sys.argv[1])))
