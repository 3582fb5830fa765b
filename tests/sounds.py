"""Small recordings for the tests."""

import av
import numpy as np
import soundfile

from jaxmer.music import chords, synthesiser

TINY_CNN = {"model.seconds": 0.5, "model.bands": 16, "train.batch_size": 4, "train.epochs": 4}
TINY_CNN |= {"train.validate_every": 2}
TINY_SEPARATOR = {"model.frame": 64, "model.levels": 1, "model.first": 8, "data.rate": 8_000}
TINY_SEPARATOR |= {"train.outputs": 512, "train.batch_size": 4, "train.steps": 20}
TINY_SEPARATOR |= {"train.validate_every": 10, "train.validation_windows": 4}


def tone(hertz, seconds=0.6, rate=16_000):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype("f")


def band(symbols, seconds=2.0):
    rng, size = np.random.default_rng(0), int(seconds * synthesiser.RATE)
    bars = []
    for chord in map(chords.cast, symbols.split()):
        notes = [chord.root + step for step in synthesiser.INTERVALS[chord.quality]]
        bars.append(synthesiser.play(notes, chord.root, size, synthesiser.Manner(), rng))
    return (0.1 * np.concatenate(bars)).astype("f")


def encode(path, samples, rate=16_000, tags=None, codec=None):
    """Writes through FFmpeg. An `.oga` file holds FLAC."""
    codecs = {".m4a": "aac", ".aac": "aac", ".mp3": "libmp3lame", ".flac": "flac", ".oga": "flac"}
    codecs |= {".opus": "libopus", ".webm": "libopus", ".wma": "wmav2", ".wv": "wavpack"}
    planes = np.ascontiguousarray(np.reshape(samples, (len(samples), -1)).T, np.float32)
    layout = "stereo" if len(planes) == 2 else "mono"
    with av.open(str(path), "w") as box:
        box.metadata.update(tags or {})
        track = box.add_stream(codec or codecs[path.suffix], rate, layout=layout)
        if path.suffix == ".wma":
            track.codec_context.bit_rate = 32_000
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.rate, frame.pts = rate, 0
        box.mux([*track.encode(frame), *track.encode(None)])
    return path


def write(path, samples, rate=16_000):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".m4a", ".aac", ".oga", ".webm", ".wma", ".wv"):
        encode(path, samples, rate)
    elif path.suffix == ".opus":
        soundfile.write(path, samples, rate, "OPUS", format="OGG")
    else:
        soundfile.write(path, samples, rate)
    return path


def class_folders(root, artists=10):
    """Each artist has a low tone and a high one, in noise."""
    rng = np.random.default_rng(0)
    for artist in range(artists):
        for label, hertz in (("low", 300), ("high", 3_000)):
            samples = tone(hertz * rng.uniform(0.9, 1.1)) + rng.normal(0, 0.01, 9_600)
            write(root / label / f"band {'abcdefghijkl'[artist]} - {label}.wav", samples)
    return root


def stem_folders(root, singers=6):
    """High voices over low accompaniments."""
    rng = np.random.default_rng(0)
    for singer in "abcdefgh"[:singers]:
        for stem, hertz in (("vocals", 2_000), ("accompaniment", 200)):
            samples = tone(hertz * rng.uniform(0.8, 1.2), 1) + rng.normal(0, 0.003, 16_000)
            write(root / f"{singer}_1" / f"{stem}.wav", samples)
    return root
