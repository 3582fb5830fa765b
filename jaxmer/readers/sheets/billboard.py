"""Reads the chord transcriptions of the McGill Billboard corpus."""

import re
from pathlib import Path

from jaxmer.music import chords, keys
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import files


def read_song(path: Path) -> Song:
    """One phrase a line, with each bar's chords as transcribed.

    The corpus gives tonics but no modes. A song with one tonic is declared minor if more of the
    chords on that tonic are minor than not. A song that changes key declares none.
    """
    text = files.read_text(path)
    lines = []
    for bars, times in re.findall(r"\|(.*)\|(?: x(\d+))?", text):
        symbols = tuple(label for label in bars.split() if chords.cast(label))
        if symbols:
            lines += [Segment(chords=symbols, cast=chords.cast_all(symbols))] * int(times or 1)
    tonics = {chords.pitch_class(name) for name in re.findall(r"# tonic: *(\S+)", text)}
    key = None
    if len(tonics) == 1:
        (tonic,) = tonics
        minor = [c.quality == "min" for line in lines for c in line.cast if c.root == tonic]
        key = keys.Key(tonic, "min" if 2 * sum(minor) > len(minor) else "maj")
    title, artist = (
        re.findall(rf"# {name}: *(.*)", text)[0].strip() for name in ("title", "artist")
    )
    return Song("", tuple(lines), title, artist, path=str(path), declared_key=key)
