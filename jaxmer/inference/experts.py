"""Being removed: import jaxmer.inference.scorers."""

from jaxmer.inference.scorers.fusion import ChordScorer as Harmonist

__all__ = ["Harmonist"]
