"""Published weights that are fetched and verified as a corpus is."""

from pathlib import Path

from jaxmer.datasets.corpora.corpus import github
from jaxmer.datasets.corpora.registry import register


@register(
    "files",
    **github("keunwoochoi/music-auto_tagging-keras", "a3e105d0c4c529c512cc197ad8770ff1cc52aa32"),
    license="MIT.",
    citation="K. Choi, G. Fazekas, M. Sandler and K. Cho. Transfer Learning for Music "
    "Classification and Regression Tasks. ISMIR 2017.",
)
def compact_cnn(folder: Path) -> list[Path]:
    """The weights of a five-block CNN, trained on the Million Song Dataset's tags."""
    return [folder]


@register(
    "files",
    **github("jordipons/musicnn", "516acb2a0ff5ef73f64547898e018e793152c506"),
    license="ISC.",
    citation="J. Pons and X. Serra. musicnn: Pre-trained Convolutional Neural Networks for Music "
    "Audio Tagging. ISMIR late-breaking demo, 2019.",
)
def musicnn(folder: Path) -> list[Path]:
    """The weights of a music tagger, trained on the Million Song Dataset and on MagnaTagATune."""
    return [folder]
