"""`data.align`: times the lyrics of a dataset's songs by forced alignment."""

import dataclasses
from collections.abc import Iterator

from ml_collections import ConfigDict

from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError
from jaxmer.features import alignment
from jaxmer.music.songs import Song


class Synchronizer:
    """Loads songs with the words that are sung in their recordings, at their times."""

    def __init__(self, data: ConfigDict) -> None:
        self._aligner = alignment.Aligner(data.aligner)

    def load(self, song: Song, *, recognise: bool = False) -> Iterator[Song]:
        """As `songs.load`, but keeps no waveform."""
        for loaded in song_loader.load(song, recognise=recognise):
            yield dataclasses.replace(self.timed(loaded), waveform=None)

    def timed(self, song: Song) -> Song:
        """A loaded song with its sung lines. One with times, or no recording, is left as it is.

        Lyrics that do not align may be another song's. They are then only among its `written`
        lines, and the reason is among its `unread`.
        """
        if not song.can_be_aligned:
            return song
        found = self._aligner.align(song)
        if found.status != "ok":
            error = FileError(song.path, "lyrics that do not align", found.reason)
            song = dataclasses.replace(song, written=song.lines, unread=(*song.unread, error))
            return song_loader.with_lines(song, [])
        song = song_loader.performed(song, found)
        lines = (
            dataclasses.replace(line, text=_uncut(sung))
            for line, (_, sung) in zip(song.lines, found.sung(), strict=True)
        )
        return dataclasses.replace(song, lines=tuple(lines))


def _uncut(line: alignment.Line) -> str:
    """Its text, less the words that an end of the recording cuts off."""
    kept = (w.text for w in line.words if w.start != w.end or not any(map(str.isalnum, w.text)))
    return " ".join(kept)
