"""The starter songbook as audio: each song's stems and mixture, rendered once into the cache."""

import csv
import dataclasses
import io
import zlib
from pathlib import Path

import numpy as np
import soundfile

from jaxmer import storage
from jaxmer.features import caches
from jaxmer.music import synthesiser
from jaxmer.music.synthesiser import RATE, Manner
from jaxmer.readers.tables import clips as clip_tables
from jaxmer.readers.tables import label_tables

SONGBOOK = Path(__file__).parent / "songbook"
TABLE = "lines.csv"
_MANNERS = {  # A line is performed as it is labelled, so there is something to learn.
    "joy": Manner(3.0, 1.1, 0.3, 0.15, 0.02, 62),
    "sadness": Manner(1.0, 2.0, 0.0, 0.25, 0.06, 53),
    "anger": Manner(4.0, 0.8, 0.7, 0.1, 0.15, 57),
    "fear": Manner(5.0, 1.7, 0.1, 0.7, 0.1, 64),
    "disgust": Manner(1.5, 1.0, 0.4, 0.05, 0.2, 48),
}


def rendered() -> Path:
    """A folder with `<song>/{vocals,accompaniment,mixture}.wav`, and `TABLE`, with their lines."""
    recipe = (SONGBOOK / TABLE, Path(__file__), Path(synthesiser.__file__))
    name = storage.digest(list(map(storage.file_digest, recipe)))
    return caches.ensure(storage.cache_folder() / "starter" / name, _render)


def _render(folder: Path) -> None:
    clips = clip_tables.read(SONGBOOK / TABLE, list(_MANNERS), column="emotion")
    played = {(clip.title, clip.lines[0].text): clip.lines[0].cast for clip in clips}
    rows = []
    for song in label_tables.read_lyrics(SONGBOOK / TABLE):
        rng = np.random.default_rng(zlib.crc32(song.id.encode()))
        brightness, register = rng.uniform(-0.3, 0.3), int(rng.integers(-4, 5))
        stems = np.zeros((2, int(RATE * (max(line.end or 0 for line in song.lines) + 1))))
        for line in song.lines:
            manner, chords = _MANNERS[line.label], played[song.id, line.text]
            manner = dataclasses.replace(
                manner, rolloff=manner.rolloff + brightness, register=manner.register + register
            )
            start, stop = (int(RATE * (time or 0)) for time in (line.start, line.end))
            stems[0, start:stop] = synthesiser.sing(line.text, chords, stop - start, manner, rng)
            for chord, bar in zip(
                chords, np.array_split(stems[1, start:stop], len(chords)), strict=True
            ):
                notes = [chord.root + step for step in synthesiser.INTERVALS[chord.quality]]
                bar[:] = synthesiser.play(notes, chord.root, len(bar), manner, rng)
            rows.append([f"{song.id}/mixture.wav", line.start, line.end, line.text, line.label])
        sounds = {"vocals": stems[0], "accompaniment": stems[1], "mixture": stems.sum(0)}
        for name, samples in sounds.items():
            data = io.BytesIO()
            soundfile.write(data, 0.06 * samples, RATE, format="WAV")
            storage.write_bytes(folder / song.id / f"{name}.wav", data.getvalue())
    with storage.replacing(folder / TABLE) as file:
        csv.writer(file).writerows([["path", "start", "end", "text", "emotion"], *rows])
