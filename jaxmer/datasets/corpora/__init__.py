"""The public corpora. Importing this package registers each as the TFDS dataset `jaxmer_<name>`."""

from jaxmer.datasets.corpora import (  # noqa: F401
    audio,
    model_labelled,
    polarity,
    sheets,
    sound_kinds,
    supplied,
    texts,
)
from jaxmer.datasets.corpora.corpus import Corpus, Kind, existing, github, locate
from jaxmer.datasets.corpora.registry import CORPORA, credits, get, provenance, read, register

__all__ = [
    "CORPORA",
    "Corpus",
    "Kind",
    "credits",
    "existing",
    "get",
    "github",
    "locate",
    "provenance",
    "read",
    "register",
]
