"""From a trained separator to metrics.json and the report."""

import csv
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.signal
import tqdm
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import stretches
from jaxmer.datasets.stems import StemData
from jaxmer.errors import JaxmerError
from jaxmer.inference.separators import STEMS, Separator
from jaxmer.log import logger
from jaxmer.metrics import separation
from jaxmer.readers import audio
from jaxmer.reports import separation as separation_report
from jaxmer.reports import tables
from jaxmer.version import __version__

_TAPS = 1_024
_FIT_SAMPLES = 1 << 18  # From the middle of each song.


def fit_filter(stems: stretches.Audio, songs: np.ndarray) -> np.ndarray:
    """The baseline, a fixed Wiener filter: the voice's share of the power at each frequency."""
    power = np.zeros((_TAPS // 2 + 1, 2))
    for song in songs:
        piece = stretches.padded(
            stems, song, (stems.lengths[song] - _FIT_SAMPLES) // 2, _FIT_SAMPLES
        )
        both = piece.reshape(len(piece), 2, -1).mean(2)
        power += scipy.signal.welch(both, nperseg=_TAPS, noverlap=0, axis=0)[1]
    return np.asarray(power[:, 0] / (power.sum(1) + 1e-30))


def _pieces(data: StemData, song: int, separator: Separator) -> Iterator[tuple[np.ndarray, ...]]:
    """The true voice and accompaniment, and the voice that was found, in even pieces."""
    rate, length = separator.blueprint.rate, data.audio.lengths[song]
    size = math.ceil(length / math.ceil(length / (separation.PIECE_SECONDS * rate)))
    stems = functools.partial(stretches.stream, data.audio, song)
    found = separator.separate((np.add(*np.hsplit(block, 2)) for block in stems()), rate)
    voices = audio.windows((voice for voice, _ in found), size)
    for truth, voice in zip(audio.windows(stems(), size), voices, strict=True):
        yield *np.hsplit(truth, 2), voice


def write(
    config: ConfigDict,
    data: StemData,
    separator: Separator,
    gains: np.ndarray,
    stages: dict[str, Any],
    out: storage.Place,
) -> dict[str, Any]:
    """Scores the test songs, writes into `out`, and returns the metrics."""
    rate = separator.blueprint.rate
    taps = np.roll(np.fft.irfft(gains), _TAPS // 2)[1:, None]
    rows: list[dict[str, Any]] = []
    pictured: dict[str, np.ndarray] = {}
    for song in tqdm.tqdm(data.rows("test"), "Scoring", leave=False, disable=None):
        for voice, rest, found in _pieces(data, song, separator):
            if min(np.abs(stem.mean(1)).max() for stem in (voice, rest)) < audio.SILENCE:
                continue  # BSS Eval is not defined for a silent source.
            mixture = voice + rest
            filtered = scipy.signal.oaconvolve(mixture, taps, "same", axes=0)
            estimates = {
                "mixture": (mixture, mixture),
                "filter": (filtered, mixture - filtered),
                "model": (found, mixture - found),
            }
            track = data.tracks[song]
            rows.append(
                {"song": track["name"], "singer": track["singer"], "seconds": len(voice) / rate}
            )
            for name, pair in estimates.items():
                for stem, truth, estimate in zip(STEMS, (voice, rest), pair, strict=True):
                    rows[-1][f"{name}_{stem}_sdr"] = separation.sdr(truth, estimate)
            pictured = pictured or {
                "Mixture": mixture,
                "Separated voice": found,
                "True voice": voice,
            }
    if not rows:
        raise JaxmerError("no test song has both voice and accompaniment to score")
    with storage.replacing(out / "pieces.csv") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(rows[0])
        writer.writerows([tables.inert(str(cell)) for cell in row.values()] for row in rows)
    metrics = {
        "experiment": "separation",
        "jaxmer": __version__,
        "data": data.summary,
        "results": {name: _summary(rows, name) for name in ("mixture", "filter", "model")},
        "singers": {
            singer: _summary([row for row in rows if row["singer"] == singer], "model")
            for singer in sorted({row["singer"] for row in rows})
        },
        "title": separation_report.title(config),
        "stages": stages,
    }
    storage.write_json(out / "metrics.json", metrics)
    with storage.replacing(out / "report.html") as file:
        file.write(separation_report.page(metrics, config, pictured))
    logger.info("Report: %s", out / "report.html")
    return metrics


def _summary(rows: list[dict[str, Any]], name: str) -> dict[str, Any]:
    """For each stem, the SDR, and its gain over the unseparated mixture's: the GNSDR."""
    column = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    summary: dict[str, Any] = {}
    for stem in STEMS:
        sdr = column[f"{name}_{stem}_sdr"]
        for score, values in (("sdr", sdr), ("gnsdr", sdr - column[f"mixture_{stem}_sdr"])):
            mean, interval = separation.global_mean(
                values, column["seconds"], column["song"].tolist()
            )
            summary |= {f"{stem}_{score}": mean, f"{stem}_{score}_ci95": interval}
    return summary
