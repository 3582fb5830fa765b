"""Music emotion recognition in JAX. docs/api.md describes these functions."""

from jaxmer.api import (
    align,
    compare,
    describe,
    embed,
    evaluate,
    export,
    follow,
    load_config,
    load_model,
    load_vectors,
    playlist,
    predict,
    predict_over_time,
    read,
    register_features,
    separate,
    similar,
    train,
)
from jaxmer.errors import JaxmerError
from jaxmer.music.songs import Song
from jaxmer.version import __version__

__all__ = [
    "JaxmerError",
    "Song",
    "__version__",
    "align",
    "compare",
    "describe",
    "embed",
    "evaluate",
    "export",
    "follow",
    "load_config",
    "load_model",
    "load_vectors",
    "playlist",
    "predict",
    "predict_over_time",
    "read",
    "register_features",
    "separate",
    "similar",
    "train",
]
