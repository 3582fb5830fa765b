"""A small synthesiser: a band that plays chords, and a voice that sings vowels over them."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from jaxmer.music.chords import Chord

RATE = 16_000
INTERVALS = {"maj": (0, 4, 7), "min": (0, 3, 7), "7": (0, 4, 7, 10), "dim": (0, 3, 6)}
_FORMANTS = {"a": (730, 1090), "e": (530, 1840), "i": (290, 2250), "o": (570, 840), "u": (320, 870)}
_TABLE = 512


@dataclasses.dataclass(frozen=True)
class Manner:
    beats: float = 2.0  # Strums a second.
    rolloff: float = 1.4  # Harmonic k has the amplitude 1 / k ** rolloff.
    drums: float = 0.3
    vibrato: float = 0.2  # In semitones.
    breath: float = 0.03
    register: int = 57  # The voice's lowest note, as a MIDI number.


def _hertz(note: np.ndarray | float) -> np.ndarray:
    return np.asarray(440 * 2 ** ((note - 69) / 12))


def _tone(cycles: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
    """Looks a wave with these harmonics up at each phase."""
    wave = np.fft.irfft(np.concatenate([[0], harmonics]) * -1j, _TABLE)
    return np.asarray(wave[(cycles * _TABLE).astype(int) % _TABLE] / wave.std())


def _harmonics(note: float) -> np.ndarray:
    return np.arange(1, min(40, int(0.45 * RATE / _hertz(note))) + 1)


def play(
    notes: Sequence[int], bass: int, samples: int, manner: Manner, rng: np.random.Generator
) -> np.ndarray:
    """Strums the pitch classes `notes` over a `bass` pitch class, with a drum on each beat."""
    time = np.arange(samples) / RATE
    since = time % (1 / manner.beats)
    strings = sum(
        _tone(time * _hertz(note) + rng.random(), _harmonics(note) ** -manner.rolloff)
        for note in (36 + bass % 12, *(52 + (note - 52) % 12 for note in notes))
    )
    drum = rng.standard_normal(samples) * np.exp(-40 * since)
    fade = np.minimum(1, 200 * np.minimum(since, time[::-1]))
    return np.asarray((strings * np.exp(-2.5 * since) / 2 + 3 * manner.drums * drum) * fade)


def sing(
    text: str, chords: Sequence[Chord], samples: int, manner: Manner, rng: np.random.Generator
) -> np.ndarray:
    """A note for each run of vowels in the text, on a tone of the chord that sounds under it."""
    vowels = re.findall("([aeiou])[aeiouy]*", text.lower()) or ["a"]
    notes = []
    for index, vowel in enumerate(vowels):
        chord = chords[index * len(chords) // len(vowels)]
        tone = chord.root + rng.choice(INTERVALS[chord.quality])
        note = manner.register + (tone - manner.register) % 12
        time = np.arange(samples // len(vowels)) / RATE
        pitch = note + manner.vibrato * np.sin(2 * np.pi * 5.5 * time) - np.exp(-30 * time)
        numbers = _harmonics(note + 1)
        hertz = numbers * _hertz(note)
        mouth = sum(1 / (1 + ((hertz - peak) / 150) ** 2) for peak in (*_FORMANTS[vowel], 2800))
        voiced = _tone(np.cumsum(_hertz(pitch)) / RATE, mouth * numbers ** (0.7 - manner.rolloff))
        fade = np.minimum(1, 30 * np.minimum(time, time[::-1]))
        notes.append((voiced + 3 * manner.breath * rng.standard_normal(len(time))) * fade)
    sung = np.concatenate(notes)
    return np.pad(sung, (0, samples - len(sung)))
