"""Finds the recordings that occur twice, whatever their codec, rate, level or start.

Each recording is reduced to hashes of triples of spectral peaks, after the landmarks of Wang 2003.
Sorting all the hashes brings together the recordings that share some, so that no pair is looked at
without cause. Each such pair is then confirmed by correlating the two waveforms, which two
performances of one tune never pass.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
import soxr

from jaxmer.datasets.audio_store import AudioStore
from jaxmer.models import spectral
from jaxmer.progress import progress

VERSION = 3  # Of the method, for the cache of its results.

_RATE, _FRAME, _HOP = 8_000, 512, 160
_LOWEST, _HIGHEST = 120, 3_600  # Hz. Most codecs and rates keep this band.
_HASHED_SECONDS = 600
_MOST_HASHES = 1_000  # Of a recording. Each keeps its lowest, so that copies keep the same ones.
_NEIGHBOURS = 6  # In the sorted order, a hash is paired with this many of its equals at most.
_LEAST_VOTES, _MOST_CANDIDATES = 2, 4
_COMPARED_SECONDS = 10
_LEAST_IN_TIME, _LEAST_OVER_BANDS, _LEAST_OF_TONES = 0.5, 0.25, 0.98  # Correlations.


@dataclasses.dataclass(frozen=True)
class _Fingerprint:
    hashes: np.ndarray
    times: np.ndarray  # Of each hash, in frames.
    pitch: float  # The strongest frequency, and
    spectrum: np.ndarray  # the mean spectrum: a steady sound has no peaks in time.


@dataclasses.dataclass(frozen=True)
class _Match:
    """A guess that what `first` holds at `time`, `second` holds `shift` later, in seconds."""

    first: int
    second: int
    time: float
    shift: float
    slack: float


def find(sound: AudioStore, rate: int, numbers: Sequence[int]) -> list[tuple[int, int]]:
    """Pairs of the `numbers` that are one recording. The copies of one form a chain of pairs.

    Only the first channel is compared.
    """
    if len(numbers) < 2:
        return []
    prints = [
        _fingerprint(_read(sound, rate, number, 0, _HASHED_SECONDS))
        for number in progress(numbers, "Looking for copies")
    ]
    pairs = set()
    for match in itertools.chain(_shared_landmarks(prints), _like_tones(prints)):
        pair = (int(numbers[match.first]), int(numbers[match.second]))
        if pair not in pairs and _confirmed(sound, rate, pair, match):
            pairs.add(pair)
    return sorted(pairs)


def _read(sound: AudioStore, rate: int, number: int, start: float, end: float) -> np.ndarray:
    stop = min(round(end * rate), int(sound.lengths[number]))
    samples = sound.read(number, max(0, min(round(start * rate), stop - 1)), stop)[:, 0]
    return np.asarray(soxr.resample(samples, rate, _RATE, "MQ"))


def _fingerprint(samples: np.ndarray) -> _Fingerprint:
    spectra = np.abs(spectral.stft(np.pad(samples, _FRAME), _FRAME, _HOP))
    spectra = spectra[:, _LOWEST * _FRAME // _RATE : _HIGHEST * _FRAME // _RATE]
    is_peak = spectra == scipy.ndimage.maximum_filter(spectra, (15, 13))
    times, bins = np.nonzero(is_peak & (spectra > 1e-3 * spectra.max()))
    # Codecs keep the peaks that are strong for their pitch.
    strengths = spectra[times, bins] * np.sqrt(bins + 8)
    strong = strengths >= (np.median(strengths) if len(strengths) else 0)
    times, bins = times[strong], bins[strong]

    starts = np.arange(max(0, len(times) - 5))
    triples = []
    for second, third in itertools.combinations(range(1, 6), 2):
        code = bins[starts].astype(np.uint64)
        for other in (starts + second, starts + third):
            gap = ((times[other] - times[starts] + 1) // 4).clip(0, 63)
            code = code << 14 | (bins[other] << 6 | gap).astype(np.uint64)
        triples.append(code * np.uint64(0x9E3779B97F4A7C15))  # Mixed, so that low is at random.
    hashes, firsts = np.unique(np.concatenate(triples), return_index=True)
    times = np.tile(times[starts], len(triples))[firsts[:_MOST_HASHES]].astype(np.int32)

    size = 1 << 16
    fine = np.abs(scipy.fft.rfft(samples[:size] - samples[:size].mean(), size))
    mean = spectra.mean(0)
    spectrum = mean / (np.linalg.norm(mean) + 1e-12)
    return _Fingerprint(hashes[:_MOST_HASHES].copy(), times, fine.argmax() * _RATE / size, spectrum)


def _shared_landmarks(prints: Sequence[_Fingerprint]) -> Iterator[_Match]:
    """For each recording, the few earlier ones that share the most hashes at one shift."""
    hashes = np.concatenate([each.hashes for each in prints])
    order = np.argsort(hashes, kind="stable")
    owners = np.repeat(np.arange(len(prints), dtype=np.int32), [len(p.hashes) for p in prints])
    hashes, owners = hashes[order], owners[order]
    times = np.concatenate([each.times for each in prints])[order]
    votes = []
    for step in range(1, _NEIGHBOURS + 1):
        one = np.flatnonzero(hashes[:-step] == hashes[step:])
        shifts = (times[one + step] - times[one]) // 4
        votes.append(np.stack([owners[one + step], owners[one], shifts, times[one]], 1))
    cast = np.concatenate(votes)
    guesses, firsts, counts = np.unique(cast[:, :3], axis=0, return_index=True, return_counts=True)
    tried = np.zeros(len(prints), int)
    seen = set()
    for row in np.argsort(-counts, kind="stable")[: np.sum(counts >= _LEAST_VOTES)]:
        second, first, shift = guesses[row].tolist()
        if tried[second] < _MOST_CANDIDATES and (first, second, shift // 2) not in seen:
            tried[second] += 1
            seen.add((first, second, shift // 2))
            time = cast[firsts[row], 3] * _HOP / _RATE
            yield _Match(first, second, time, (4 * shift + 2) * _HOP / _RATE, slack=0.12)


def _like_tones(prints: Sequence[_Fingerprint]) -> Iterator[_Match]:
    """Recordings that are neighbours by their strongest frequency, and have one spectrum."""
    order = sorted(range(len(prints)), key=lambda number: prints[number].pitch)
    for place, one in enumerate(order):
        for other in order[place + 1 : place + 1 + _MOST_CANDIDATES]:
            close = prints[other].pitch - prints[one].pitch < 0.5
            if close and prints[one].spectrum @ prints[other].spectrum > 0.98:
                yield _Match(min(one, other), max(one, other), 0.0, 0.0, slack=2.0)


def _confirmed(sound: AudioStore, rate: int, pair: tuple[int, int], match: _Match) -> bool:
    """Whether the waveforms agree, in up to ten seconds of the time that both recordings cover."""
    lengths = [sound.lengths[number] / rate for number in pair]
    start, end = max(0, -match.shift), min(lengths[0], lengths[1] - match.shift)
    if end - start < min(min(lengths) / 2, _COMPARED_SECONDS / 2):
        return False
    start = max(start, min(match.time - _COMPARED_SECONDS / 2, end - _COMPARED_SECONDS))
    end = min(end, start + _COMPARED_SECONDS)
    one = _read(sound, rate, pair[0], start, end)
    lead = min(match.slack, start + match.shift)
    other = _read(sound, rate, pair[1], start + match.shift - lead, end + match.shift + match.slack)

    lag = _best_lag(one, other, round(lead * _RATE), round(match.slack * _RATE))
    one, other = one[max(0, -lag) :], other[max(0, lag) :]
    size = min(len(one), len(other))
    return size >= (end - start) * _RATE / 2 and _agree(one[:size], other[:size])


def _best_lag(one: np.ndarray, other: np.ndarray, guess: int, slack: int) -> int:
    """The sample of `other` at which `one` starts, by their whitened cross-correlation."""
    size = scipy.fft.next_fast_len(len(one) + len(other) + slack, real=True)
    cross = scipy.fft.rfft(other, size) * scipy.fft.rfft(one, size).conj()
    correlation = scipy.fft.irfft(
        cross / (np.abs(cross) + 1e-6 * np.abs(cross).max() + 1e-20), size
    )
    lags = np.arange(guess - slack, guess + slack + 1)
    return int(lags[np.abs(correlation[lags % size]).argmax()])


def _agree(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two aligned waveforms correlate all the time, and in all the bands that both have.

    Songs that share a loop fail the first test, and songs that share a loud note the second.
    """
    size = scipy.fft.next_fast_len(max(len(one), _FRAME), real=True)
    taper = scipy.signal.windows.tukey(len(one), 0.3)
    spectra = np.array([scipy.fft.rfft(each * taper, size) for each in (one, other)])
    edges = np.arange(_LOWEST, _HIGHEST, 20) * size // _RATE
    spectra[:, : edges[0]] = spectra[:, edges[-1] :] = 0
    powers = np.add.reduceat(np.abs(spectra) ** 2, edges[:-1], axis=1)
    cross = np.add.reduceat(spectra[0] * spectra[1].conj(), edges[:-1])
    shared = (powers > 1e-7 * powers.max(1, keepdims=True)).all(0)
    if not shared.any():
        return False
    if shared.sum() < 30:  # Little more than a tone.
        return bool(np.abs(cross).sum() / np.sqrt(powers.sum(1).prod()) > _LEAST_OF_TONES)
    delays = np.linspace(-0.6, 0.6, 13)  # What is left of the lag, in samples.
    turns = np.exp(-2j * np.pi * np.outer(delays, edges[:-1][shared]) / size)
    whitened = np.abs(turns @ (cross[shared] / np.sqrt(powers[:, shared].prod(0)))) / shared.sum()

    spectra[0] *= np.exp(-2j * np.pi * delays[whitened.argmax()] * np.arange(size // 2 + 1) / size)
    waves, starts = scipy.fft.irfft(spectra, size), np.arange(0, len(one), _RATE // 4)
    energies = np.sqrt(np.add.reduceat(waves**2, starts, axis=1).prod(0))
    products = np.add.reduceat(waves.prod(0), starts)
    loud = energies > 0.01 * energies.mean()
    agreeing = np.sign(products.sum()) * products[loud] / energies[loud] > _LEAST_IN_TIME
    return bool(whitened.max() > _LEAST_OVER_BANDS and agreeing.mean() >= 0.9)
