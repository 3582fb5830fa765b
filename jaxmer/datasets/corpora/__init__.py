"""The public corpora. Importing this package registers each as the TFDS dataset `jaxmer_<name>`."""

from jaxmer.datasets.corpora import audio, sheets, texts, weights  # noqa: F401
from jaxmer.datasets.corpora.corpus import Corpus, existing, github, locate
from jaxmer.datasets.corpora.registry import CORPORA, get, read, register

__all__ = ["CORPORA", "Corpus", "existing", "get", "github", "locate", "read", "register"]
