"""The names under which docs/extending.md has a corpus of lyrics yield its songs."""

from jaxmer.music.songs import Segment, Song

Lyrics, Passage = Song, Segment
