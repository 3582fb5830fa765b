"""Being removed: import jaxmer.inference.scorers."""

from jaxmer.inference.scorers import ChordScorer as Harmonist

__all__ = ["Harmonist"]
