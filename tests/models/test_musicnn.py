"""musicnn against its authors' TensorFlow code, and its cached features."""

import functools
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest

from jaxmer.errors import FileError
from jaxmer.models import musicnn
from jaxmer.zoo.musicnn import frozen_features, read_variables

# What the authors' `define_model` gave in TensorFlow 2.15 for librosa's mels of `patches()`.
TENSORFLOW = Path(__file__).with_name("musicnn_tensorflow.npz")


def patches():
    """Plucked notes over a drum, a sweep, and quiet noise."""
    time = np.arange(musicnn.PATCH_SAMPLES) / musicnn.RATE
    noise = np.random.RandomState(0).randn(len(time))
    pitch = 220 * 2 ** (np.array([0, 4, 7, 12, 7, 3])[(2 * time).astype(int)] / 12)
    notes = sum(np.sin(2 * np.pi * n * pitch * time) / n for n in range(1, 7))
    tune = 0.2 * notes * np.exp(-5 * (time % 0.5)) + 0.2 * noise * np.exp(-40 * (time % 0.25))
    return np.float32([tune, 0.3 * np.sin(2 * np.pi * 1_000 * time**2), 0.01 * noise])


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["MSD", "MTT"])
def test_outputs_are_tensorflows(corpus, weights):
    variables = read_variables(corpus("musicnn"), weights)
    found = jax.jit(musicnn.Musicnn(weights).apply)(variables, patches())
    with np.load(TENSORFLOW) as expected:
        np.testing.assert_allclose(found.hidden, expected[f"{weights}_hidden"], atol=2e-3)
        np.testing.assert_allclose(found.tags, expected[f"{weights}_tags"], atol=2e-3)


@pytest.mark.parametrize("train", [False, True])
@pytest.mark.parametrize("size", [(7, 5), (32, 1)])
def test_pooled_convolutions_are_flaxs(size, train):
    class Block(nn.Module):
        plain: bool

        @nn.compact
        def __call__(self, x):
            norm = nn.BatchNorm(not train, name="norm")
            if not self.plain:
                return musicnn.PooledConv(4, size, name="conv")(x, norm)
            padding = ((size[0] - 1) // 2, size[0] // 2), (0, 0)
            return norm(nn.relu(nn.Conv(4, size, padding=padding, name="conv")(x[..., None]))).max(
                2
            )

    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 37, 12)).astype(np.float32)
    shapes = jax.eval_shape(Block(plain=True).init, jax.random.key(0), x)
    variables = jax.tree.map(lambda a: rng.normal(size=a.shape).astype(np.float32), shapes)
    variables["batch_stats"]["norm"]["var"] **= 2
    variables["params"]["norm"]["scale"] = np.float32([1.5, -0.7, 0, -2])
    expected, found = (
        jax.jit(functools.partial(Block(plain).apply, mutable="batch_stats"))(variables, x)
        for plain in (True, False)
    )
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-3), found, expected)


@pytest.mark.slow
def test_mel_spectrogram_is_librosas():
    import librosa

    power = librosa.feature.melspectrogram(
        y=patches(), sr=16_000, n_fft=512, hop_length=256, n_mels=96, pad_mode="reflect"
    )
    expected = np.log10(1 + 10_000 * power).swapaxes(1, 2)
    np.testing.assert_allclose(jax.jit(musicnn.log_mel)(patches()), expected, atol=1e-3)


@pytest.mark.parametrize("index", [None, b"", bytes(100), bytes(range(256))])
def test_a_damaged_checkpoint_is_named(tmp_path, index):
    folder = tmp_path / "musicnn" / "MSD_musicnn"
    folder.mkdir(parents=True)
    (folder / ".data-00000-of-00001").write_bytes(bytes(100))
    if index is not None:
        (folder / ".index").write_bytes(index)
    with pytest.raises(FileError, match=r"MSD_musicnn.*not a checkpoint"):
        read_variables(tmp_path, "MSD")


def test_patches_ignore_silence_and_level():
    sound = np.tile(patches()[0], 4)
    silence = np.zeros(123_456, np.float32)
    plain = musicnn.cut(sound)
    moved = musicnn.cut(np.concatenate([silence, sound / 50, silence]))
    assert len(plain) == 4
    np.testing.assert_allclose(moved.starts - len(silence), plain.starts, atol=2)
    np.testing.assert_allclose(moved[:].std(1), musicnn.LEVEL, rtol=0.03)

    paused = musicnn.cut(np.concatenate([sound, silence, silence, sound]))
    assert paused[:].any(1).all()
    assert len(musicnn.cut(sound, hop=1.0)) == 10


@pytest.mark.parametrize("samples", [[], [0.0] * 9, [0.5], [1e-30] * 9, [1e30, -1e30] * 9])
def test_any_sound_has_a_finite_patch(samples):
    found = musicnn.cut(np.float32(samples))[:]
    assert found.shape == (1, musicnn.PATCH_SAMPLES)
    assert np.isfinite(found).all()


@pytest.mark.slow
def test_cached_features_need_no_sound(corpus):
    variables = read_variables(corpus("musicnn"), "MSD")
    features, sound = frozen_features(["MSD"], described=False), patches().ravel()
    features("a song", lambda: sound, 3.0)
    starts, again = features("a song", pytest.fail, 3.0)
    expected = musicnn.encode("MSD", variables, musicnn.cut(sound, 3.0))
    np.testing.assert_array_equal(again, np.hstack(expected[:2]))
    assert len(features("a song", lambda: sound, 1.0)[0]) > len(starts)
