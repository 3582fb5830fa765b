"""Scores a separator and its baselines on the test songs, a segment at a time."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import scipy.signal
import tqdm

from jaxmer.datasets import crops
from jaxmer.datasets.audio_store import AudioStore
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.stem_data import FORM
from jaxmer.errors import JaxmerError
from jaxmer.inference.separators import Separator
from jaxmer.metrics import separation
from jaxmer.readers import audio

_TAPS = 1_024
_FIT_SAMPLES = 1 << 18  # From the middle of each song.


def fit_filter(stems: AudioStore, songs: np.ndarray) -> np.ndarray:
    """The baseline, a fixed Wiener filter: the voice's share of the power at each frequency."""
    power = np.zeros((_TAPS // 2 + 1, 2))
    for song in songs:
        middle = stems.padded(song, (stems.lengths[song] - _FIT_SAMPLES) // 2, _FIT_SAMPLES)
        both = middle.reshape(len(middle), 2, -1).mean(2)
        power += scipy.signal.welch(both, nperseg=_TAPS, noverlap=0, axis=0)[1]
    return np.asarray(power[:, 0] / (power.sum(1) + 1e-30))


def _filtered(mixture: np.ndarray, gains: np.ndarray) -> np.ndarray:
    taps = np.roll(np.fft.irfft(gains), _TAPS // 2)[1:, None]
    return np.asarray(scipy.signal.oaconvolve(mixture, taps, "same", axes=0))


def filter_gain(windows: crops.Windows, margin: int, gains: np.ndarray) -> float:
    """By how many dB the filter lowers the voice's squared error, in what a separator predicts."""
    before = after = 1e-12
    middle = slice(margin, windows.length - margin)
    for batch in windows:
        for stems in batch["stems"][:, :][batch["real"]]:
            voice, rest = np.hsplit(stems, 2)
            before += np.mean(rest[middle] ** 2)
            after += np.mean((_filtered(voice + rest, gains) - voice)[middle] ** 2)
    return 10 * math.log10(before / after)


def _segments(stems: AudioStore, song: int, separator: Separator) -> Iterator[np.ndarray]:
    """The true voice and accompaniment, and the voice that was found: `[3, samples, channels]`."""
    rate, length = separator.architecture.rate, stems.lengths[song]
    size = math.ceil(length / math.ceil(length / (separation.SEGMENT_SECONDS * rate)))
    blocks = functools.partial(stems.stream, song)
    found = separator.separate((np.add(*np.hsplit(block, 2)) for block in blocks()), rate)
    voices = audio.windows((voice for voice, _ in found), size)
    for truth, voice in zip(audio.windows(blocks(), size), voices, strict=True):
        yield np.stack([*np.hsplit(truth, 2), voice])


def score(
    data: Dataset, separator: Separator, gains: np.ndarray
) -> tuple[separation.SegmentScores, dict[str, np.ndarray]]:
    """Returns each segment's SDRs, and the sounds of the first. `gains` are `fit_filter`'s."""
    rows, example = [], dict[str, np.ndarray]()
    for song in tqdm.tqdm(data.rows("test"), "Scoring", leave=False, disable=None):
        for voice, rest, found in _segments(data.forms[FORM], song, separator):
            if min(np.abs(stem.mean(1)).max() for stem in (voice, rest)) < audio.SILENCE:
                continue  # BSS Eval is not defined for a silent source.
            mixture, track = voice + rest, data.examples[song]
            voices = _filtered(mixture, gains), found
            estimates = [(mixture, mixture), *((each, mixture - each) for each in voices)]
            sdrs = [list(map(separation.sdr, (voice, rest), pair)) for pair in estimates]
            rows.append((track.id, track.artist, len(voice) / separator.architecture.rate, sdrs))
            example = example or {"Mixture": mixture, "Separated voice": found, "True voice": voice}
    if not rows:
        raise JaxmerError("no test song has both voice and accompaniment to score")
    return separation.SegmentScores(*map(np.array, zip(*rows, strict=True))), example
