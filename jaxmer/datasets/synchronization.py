"""Times the lyrics of loaded songs by forced alignment, for datasets and for scoring."""

import dataclasses
from collections.abc import Iterator

from ml_collections import ConfigDict

from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import alignment
from jaxmer.music.songs import Song
from jaxmer.progress import progress


def load_aligner(name: str | None = None, *, now: bool = True) -> alignment.Aligner:
    """The aligner of a model, or else the usual one. With `now`, any download fails here."""
    aligner = alignment.Aligner(str(name or alignment.MODEL))
    if now:
        _ = aligner.acoustic_model
    return aligner


def align(aligner: alignment.Aligner, song: Song) -> alignment.Alignment:
    """As `aligner.align`, and shows its progress."""
    total = round(song.seconds or 0)
    with progress(None, "Aligning", total, unit="s", delay=1) as bar:
        try:
            return aligner.align(song, lambda done, _: bar.update(round(done) - bar.n))
        except FileError as error:  # It is the model's, and would else be counted as a song's.
            raise JaxmerError(str(error)) from error


class Synchronizer:
    """For `data.align`: loads songs with the words that are sung in them, at their times."""

    def __init__(self, data: ConfigDict) -> None:
        self._aligner = load_aligner(data.aligner, now=False)

    def load(self, song: Song, *, recognise: bool = False) -> Iterator[Song]:
        """As `songs.load`, but keeps no waveform."""
        for loaded in song_loader.load(song, recognise=recognise):
            yield dataclasses.replace(self._timed(loaded), waveform=None)

    def _timed(self, song: Song) -> Song:
        """A loaded song with its sung lines. One with times, or no recording, is left as it is.

        Lyrics that do not align may be another song's. They are then only among its `written`
        lines, and the reason is among its `unread`.
        """
        if not song.can_be_aligned:
            return song
        found = align(self._aligner, song)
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
