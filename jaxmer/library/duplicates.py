"""Finds the recordings that a library has twice, by fingerprints of 128 bytes. JAX is not imported.

A fingerprint is the signs of two statistics of the whole recording. Neither depends on its level,
its equalisation or the silence around it, so two fingerprints are compared with no alignment:

- The fine structure of its mean power spectrum, at 0.25 Hz. No two takes share that.
- For each two frequency bands, whether changes in the first lead changes in the second, from the
  lagged covariance of the energy differences of Haitsma and Kalker (2002). This tells apart songs
  that are made of the same samples.

Names and models play no part. `datasets.audio_duplicates` also finds excerpts, but it needs the
waveforms, which a search does not have.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jaxmer.readers.audio import Waveform

BYTES = 128
ROW = np.dtype([("key", int), ("bits", f"V{BYTES}"), ("seconds", float), ("bit_rate", float)])
"""A song's key with its `Fingerprint`."""

_DECODED_RATE, _RATE = 16_000, 4_000
_MOST_SECONDS = 600  # Of a recording, that the statistics cover.
_LONG_FRAME, _SHORT_FRAME = 16_000, 2_048
_BINS = 600 + 6 * np.arange(4 * BYTES)  # Of a long frame: from 150 to 917 Hz.
_EDGES = (np.geomspace(150, 1_800, 34) * _SHORT_FRAME / _RATE).round().astype(int)
_STEP, _LAG = 2, 12  # In hops of short frames: 0.26 and 1.5 s.

_MOST_ERRORS = 0.27  # The bit error rate of two copies in either statistic. Chance gives 0.5.
_MOST_MEAN_ERRORS = 0.22
_LENGTH_RATIO = 1.1  # A fade may be cut, but an edit or an extended mix is another song.
_FEW = 2_048  # Songs, up to which the hash tables' keys have 8 bits and not 16.
_NEIGHBOURS = 32  # In a bucket, a song is compared with this many others at most.


class Fingerprint(NamedTuple):
    """What tells a recording's copies, and the best of them.

    Attributes:
        bits: `BYTES` bytes, of which each statistic has half.
        seconds: The length without silence.
        bit_rate: Of the file, in bits a second, or 0 if it is damaged.
    """

    bits: bytes
    seconds: float
    bit_rate: float


def fingerprint(waveform: "Waveform | None") -> Fingerprint | None:
    """Returns the fingerprint of a recording, or None if there is none or it is silent."""
    import soxr  # Searches need neither these nor SciPy.

    from jaxmer.models import spectral

    if waveform is None or waveform.is_silent:
        return None
    whole = soxr.resample(waveform.at(_DECODED_RATE), _DECODED_RATE, _RATE, "LQ")
    samples = np.pad(whole[: _MOST_SECONDS * _RATE], _LONG_FRAME)

    def spectrogram(size: int) -> np.ndarray:
        """Squared Hann windows at this hop have a constant sum, so a shift changes no total."""
        return spectral.power(spectral.stft(samples, size, size // 4))

    spectrum = np.log(spectrogram(_LONG_FRAME).sum(0) + 1e-20)
    peaks = 2 * spectrum[_BINS] > spectrum[_BINS - 2] + spectrum[_BINS + 2]

    bands = np.add.reduceat(spectrogram(_SHORT_FRAME), _EDGES, 1)[:, :-1]
    if not (sounding := bands.sum(1) > 1e-4 * bands.sum(1).max()).any():
        return None
    levels = np.log(bands + 0.03 * bands[sounding].mean(0) + 1e-20)
    changes = np.diff(levels[_STEP:] - levels[:-_STEP], axis=1)
    lagged = changes[:-_LAG].T @ changes[_LAG:]
    leads = np.resize((lagged > lagged.T)[np.triu_indices_from(lagged, 1)], len(peaks))

    seconds = sounding.sum() * _SHORT_FRAME / 4 / _RATE + max(0, waveform.seconds - _MOST_SECONDS)
    bit_rate = 0 if waveform.warnings else waveform.bit_rate
    return Fingerprint(np.packbits([peaks, leads]).tobytes(), float(seconds), bit_rate)


def groups(rows: np.ndarray) -> np.ndarray:
    """Groups the copies of each recording, in time that grows linearly with their number.

    Args:
        rows: The songs, as an array of `ROW`.

    Returns:
        For each song, the index of the first song that is the same recording.
    """
    bits = np.ascontiguousarray(rows["bits"]).view(np.uint8).reshape(-1, BYTES)
    firsts, words, seconds = np.arange(len(rows)), bits.view(np.uint64), rows["seconds"].copy()
    for ones, others in _candidates(bits, seconds):
        apart = firsts[ones] != firsts[others]
        ones, others = ones[apart], others[apart]
        counts = np.bitwise_count(words[ones] ^ words[others]).reshape(-1, 2, BYTES // 16)
        errors = counts.sum(2) / (4 * BYTES)
        same = (errors.max(1) < _MOST_ERRORS) & (errors.mean(1) < _MOST_MEAN_ERRORS)
        ends = np.array([ones[same], others[same]])
        while (firsts[ends[0]] != firsts[ends[1]]).any():  # Union-find, for all pairs at once.
            roots = firsts[ends]
            np.minimum.at(firsts, roots.max(0), roots.min(0))
            while (firsts != firsts[firsts]).any():
                firsts = firsts[firsts]
    return firsts


def _candidates(bits: np.ndarray, seconds: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields pairs of songs of about one length that agree in a whole byte or two.

    This is locality-sensitive hashing by bit sampling (Indyk and Motwani 1998).
    """
    by_length = np.argsort(seconds, kind="stable")
    lengths = seconds[by_length]
    ends = np.searchsorted(lengths, _LENGTH_RATIO * lengths, "right")
    for column in bits[by_length].view(np.uint8 if len(bits) <= _FEW else np.uint16).T:
        order = np.argsort(keys := column.copy(), kind="stable")  # A radix sort.
        keys = keys[order]
        at = np.flatnonzero(keys[1:] == keys[:-1])
        for step in range(1, _NEIGHBOURS + 1):
            at = at[at + step < len(order)]
            at = at[(keys[at] == keys[at + step]) & (order[at + step] < ends[order[at]])]
            if not len(at):
                break
            yield by_length[order[at]], by_length[order[at + step]]
