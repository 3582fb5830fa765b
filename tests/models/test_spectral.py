"""The audio front end, against SciPy and librosa."""

import jax.numpy as jnp
import librosa
import numpy as np
import pytest
import scipy.signal

from jaxmer.models import spectral

NOISE = np.random.default_rng(0).standard_normal((2, 1_000), np.float32)


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize(
    ("mode", "boundary"), [(None, None), ("constant", "zeros"), ("reflect", "even")]
)
def test_the_stft_is_scipys(xp, mode, boundary):
    expected = scipy.signal.stft(NOISE, nperseg=64, noverlap=48, boundary=boundary, padded=False)[2]
    found = spectral.stft(xp.asarray(NOISE), 64, 16, pad_mode=mode)
    assert isinstance(found, xp.ndarray)
    np.testing.assert_allclose(found, 32 * expected.swapaxes(1, 2), atol=1e-4)


@pytest.mark.parametrize("hop", [8, 16])
def test_overlap_add_restores_the_signal(hop):
    found = spectral.istft(spectral.stft(jnp.asarray(NOISE[:, :960]), 64, hop), hop)
    np.testing.assert_allclose(found, NOISE[:, 64 - hop : 960 - 64 + hop], atol=1e-5)


@pytest.mark.parametrize(("rate", "bands"), [(12_000, 8), (12_000, 128), (16_000, 96)])
def test_the_mel_filters_are_librosas(rate, bands):
    expected = librosa.filters.mel(sr=rate, n_fft=512, n_mels=bands).T
    np.testing.assert_allclose(spectral.mel_filters(rate, 512, bands), expected, atol=1e-8)


def test_an_empty_mel_band_is_refused():
    with pytest.raises(ValueError, match="too many"):
        spectral.mel_filters(12_000, 64, 128)


@pytest.mark.parametrize(("hertz", "pitch_class"), [(261.63, 0), (440, 9), (987.77, 11)])
def test_a_tone_falls_in_its_pitch_class(hertz, pitch_class):
    tone, pitches = np.sin(2 * np.pi * hertz * np.arange(4_096) / 12_000), np.arange(40, 96)
    notes = np.abs(spectral.stft(tone, 4_096, 1))[0, :700] @ spectral.pitch_filters(
        12_000, 4_096, 700, pitches
    )
    chroma = notes @ spectral.chroma_filters(pitches, (40, 50, 90, 96))
    assert chroma[pitch_class] > 0.99 * chroma.sum()


@pytest.mark.slow
@pytest.mark.parametrize("size", [9_001, 70_000])
def test_the_constant_q_transform_is_librosas(size):
    import librosa

    samples = np.random.default_rng(0).normal(0, 0.1, size).astype("f")
    options = {"hop_length": 64, "fmin": 523.0, "n_bins": 108, "bins_per_octave": 36}
    expected = np.abs(librosa.cqt(samples, sr=11_025, **options)).T
    found = spectral.cqt(samples, 11_025, 64, 523.0, 3, 36)
    np.testing.assert_allclose(found, expected, atol=0.03 * expected.max())
