"""Scores a separator and its baselines on the test songs, a piece at a time."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import scipy.signal
import tqdm

from jaxmer.datasets import crops
from jaxmer.datasets.audio_store import AudioStore
from jaxmer.datasets.stem_data import StemData
from jaxmer.errors import JaxmerError
from jaxmer.inference.separators import Separator
from jaxmer.inference.stem_files import STEMS
from jaxmer.metrics import separation
from jaxmer.readers import audio
from jaxmer.reports.separation import ScoredPiece

_TAPS = 1_024
_FIT_SAMPLES = 1 << 18  # From the middle of each song.


def fit_filter(stems: AudioStore, songs: np.ndarray) -> np.ndarray:
    """The baseline, a fixed Wiener filter: the voice's share of the power at each frequency."""
    power = np.zeros((_TAPS // 2 + 1, 2))
    for song in songs:
        piece = stems.padded(song, (stems.lengths[song] - _FIT_SAMPLES) // 2, _FIT_SAMPLES)
        both = piece.reshape(len(piece), 2, -1).mean(2)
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


def _pieces(data: StemData, song: int, separator: Separator) -> Iterator[tuple[np.ndarray, ...]]:
    """The true voice and accompaniment, and the voice that was found, in even pieces."""
    rate, length = separator.architecture.rate, data.audio.lengths[song]
    size = math.ceil(length / math.ceil(length / (separation.PIECE_SECONDS * rate)))
    stems = functools.partial(data.audio.stream, song)
    found = separator.separate((np.add(*np.hsplit(block, 2)) for block in stems()), rate)
    voices = audio.windows((voice for voice, _ in found), size)
    for truth, voice in zip(audio.windows(stems(), size), voices, strict=True):
        yield *np.hsplit(truth, 2), voice


def score(
    data: StemData, separator: Separator, gains: np.ndarray
) -> tuple[list[ScoredPiece], dict[str, np.ndarray]]:
    """Returns each piece's SDRs, and the sounds of the first piece. `gains` are `fit_filter`'s."""
    pieces, example = [], dict[str, np.ndarray]()
    for song in tqdm.tqdm(data.rows("test"), "Scoring", leave=False, disable=None):
        for voice, rest, found in _pieces(data, song, separator):
            if min(np.abs(stem.mean(1)).max() for stem in (voice, rest)) < audio.SILENCE:
                continue  # BSS Eval is not defined for a silent source.
            mixture = voice + rest
            filtered = _filtered(mixture, gains)
            estimates = {
                "mixture": (mixture, mixture),
                "filter": (filtered, mixture - filtered),
                "model": (found, mixture - found),
            }
            sdrs = {
                (name, stem): separation.sdr(truth, estimate)
                for name, pair in estimates.items()
                for stem, truth, estimate in zip(STEMS, (voice, rest), pair, strict=True)
            }
            track, seconds = data.tracks[song], len(voice) / separator.architecture.rate
            pieces.append(ScoredPiece(track.name, track.singer, seconds, sdrs))
            example = example or {"Mixture": mixture, "Separated voice": found, "True voice": voice}
    if not pieces:
        raise JaxmerError("no test song has both voice and accompaniment to score")
    return pieces, example
