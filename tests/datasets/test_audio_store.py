"""The audio store: what is read is what was stored."""

from pathlib import Path

import numpy as np
import pytest

from jaxmer.datasets import audio_store
from jaxmer.datasets.audio_store import AudioStore, Signal
from jaxmer.errors import FileError

RAMP = np.arange(1, 7, dtype=np.float32)[:, None] * np.float32([1, -2])


def test_decoded_audio_is_read_back_from_anywhere():
    rng = np.random.default_rng(0)
    fading = rng.uniform(-1, 1, (40_000, 2)) * np.geomspace(1, 1e-3, 40_000)[:, None]
    arrays = [np.float32(rng.uniform(-1, 1, (100, 1))), np.float32(fading)]
    signals = [Signal(Path(), f"noise {len(a)}", lambda _, a=a: iter([a])) for a in arrays]
    stored = audio_store.decode(signals, 8_000).store
    assert stored.lengths.tolist() == [100, 40_000]
    for number, start, stop in [
        (0, 0, 100),
        (1, 0, 40_000),
        (1, 16_383, 16_385),
        (1, 33_000, 33_001),
    ]:
        read, expected = stored.read(number, start, stop), arrays[number][start:stop]
        assert read.dtype == np.float32
        np.testing.assert_allclose(read, expected, rtol=0, atol=2e-5 if start < 33_000 else 1e-7)


def test_a_recording_that_is_silent_or_damaged_has_a_fault_and_spoils_no_other():
    def broken(_rate):
        yield np.ones((40_000, 1), np.float32)
        raise FileError("b.mp3", "damaged audio")

    blocks = {
        "silent": lambda _: iter([0 * RAMP]),
        "broken": broken,
        "ramp": lambda _: iter([RAMP]),
    }
    store, faults, powers = audio_store.decode(
        [None, *(Signal(Path(), *b) for b in blocks.items())], 8_000
    )
    assert (store.lengths.tolist(), faults[1:]) == (
        [0, 6, 0, 6],
        ["silent audio", "damaged audio", None],
    )
    np.testing.assert_allclose(store.read(3, 0, 6), RAMP, atol=1e-3)
    np.testing.assert_allclose(powers[3], (RAMP**2).mean(0))


def test_views_cut_scale_pad_and_loop():
    view = AudioStore.of([RAMP]).excerpts(np.array([[0, 2, 5]])).scaled(np.array([[10, 1]]))
    assert view.mono(0).tolist() == [30, 40, 50]
    assert view.padded(0, -1, 5).T.tolist() == [[0, 30, 40, 50, 0], [0, -6, -8, -10, 0]]
    assert view.looped(0, 1, 5).tolist() == [40, 50, 40, 50, 40]


def test_saved_clips_keep_their_numbers_and_a_lost_one_is_named(tmp_path):
    AudioStore.of([RAMP, RAMP[:2], RAMP / 1_000]).save(tmp_path, [0, 2], 8_000)
    loaded = AudioStore.load(tmp_path)
    assert loaded.lengths.tolist() == [6, 0, 6]
    np.testing.assert_allclose(loaded.read(2, 1, 4), RAMP[1:4] / 1_000, atol=1e-6)
    (tmp_path / "0.flac").unlink()
    with pytest.raises(FileError, match=r"0\.flac: missing or damaged"):
        loaded.mono(0)
