"""Music emotion recognition in JAX. docs/runs.md describes these functions."""

from jaxmer.api import (
    compare,
    describe,
    evaluate,
    export,
    follow,
    load_config,
    load_model,
    load_vectors,
    predict,
    read,
    separate,
    train,
)
from jaxmer.errors import JaxmerError
from jaxmer.version import __version__

__all__ = [
    "JaxmerError",
    "__version__",
    "compare",
    "describe",
    "evaluate",
    "export",
    "follow",
    "load_config",
    "load_model",
    "load_vectors",
    "predict",
    "read",
    "separate",
    "train",
]
