"""The audio networks, and each tuned kernel against its plain form."""

import flax.linen as nn
import flax.traverse_util
import jax
import jax.numpy as jnp
import librosa
import numpy as np
import pytest

from jaxmer.models import cnn, conv_blocks, cpu, wave_u_net
from jaxmer.models.cpu import conv_block, convolutions, lstm

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def filled(shapes, scale=0.3):
    return jax.tree.map(lambda leaf: scale * normal(*leaf.shape), shapes)


def assert_same_with_gradients(ours, plain, *args):
    weights = normal(*jax.eval_shape(plain, *args).shape)
    found, expected = (
        jax.jit(jax.value_and_grad(lambda args, f=f: jnp.sum(weights * f(*args))))(args)
        for f in (ours, plain)
    )
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-4 * np.abs(b).max(), rtol=1e-3)


@pytest.mark.parametrize("trained", ["all", "none"])
def test_the_mel_layer_starts_as_librosas(trained):
    audio = normal(1, 3_000) + 30 * np.sin(np.arange(3_000, dtype="f"))
    found, _ = jax.jit(cnn.Mel(128, trained).init_with_output)(jax.random.key(0), audio)
    power = librosa.feature.melspectrogram(y=audio[0], sr=12_000, n_fft=512, hop_length=256)
    np.testing.assert_allclose(found[0], librosa.power_to_db(power, ref=np.max), atol=0.02)


def test_the_mel_layer_has_the_same_gradients_in_chunks(monkeypatch):
    monkeypatch.setattr(cpu, "_HELD_VALUES", 1)
    audio = normal(8, 600)
    variables = jax.jit(cnn.Mel(16).init)(jax.random.key(0), audio)
    fast, plain = (
        lambda params, choice=choice: cnn.Mel(16, "all", choice).apply(variables | params, audio)
        for choice in cpu.CHOICES
    )
    assert_same_with_gradients(fast, plain, {"params": variables["params"]})


def test_the_mel_layer_learns_and_silence_gives_no_nan():
    layer, audio = cnn.Mel(), np.stack([normal(1_000), np.zeros(1_000, "f")])
    variables = jax.jit(layer.init)(jax.random.key(0), audio)
    gradient = jax.jit(jax.grad(lambda p: layer.apply(variables | {"params": p}, audio).sum()))
    for leaf in jax.tree.leaves(gradient(variables["params"])):
        assert np.isfinite(leaf).all()
        assert np.any(leaf)


@pytest.mark.parametrize(
    ("kind", "shape", "pool"),
    [
        (conv_blocks.ConvBlock, (3, 7, 9, 2), (3, 5)),
        (conv_block.CpuConvBlock, (48, 6, 8, 1), (2, 4)),
        (conv_block.CpuConvBlock, (24, 7, 9, 2), (3, 5)),
        (conv_block.CpuConvBlock, (8, 8, 12, 64), (2, 4)),
    ],
)
def test_a_block_is_convolution_normalisation_elu_and_pooling(kind, shape, pool, monkeypatch):
    monkeypatch.setattr(cpu, "_HELD_VALUES", 1_000)  # The larger batches go in chunks.
    block, x = kind(4, pool), normal(*shape) + 2
    params = {
        "kernel": normal(3, 3, shape[3], 4),
        "scale": np.float32([1, -2, 0.5, -1]),
        "bias": normal(4),
    }

    def plain(params, x):
        y = jax.lax.conv_general_dilated(
            x, params["kernel"], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        y = (y - y.mean((0, 1, 2))) / jnp.sqrt(y.var((0, 1, 2)) + 1e-5)
        edges = [(0, -size % step) for size, step in zip(shape[1:3], pool, strict=True)]
        return nn.max_pool(nn.elu(y * params["scale"] + params["bias"]), pool, pool, edges)

    def ours(params, x):
        return block.apply({"params": params}, x, train=True, mutable="batch_stats")[0]

    assert_same_with_gradients(ours, plain, params, x)

    # In evaluation, one example alone meets the statistics of the batch that was learned from.
    @jax.jit
    def alone(params, x):
        learned = block.apply({"params": params}, x, train=True, mutable="batch_stats")[1]
        return block.apply({"params": params, **learned}, x[:1], train=False)

    np.testing.assert_allclose(alone(params, x), jax.jit(plain)(params, x)[:1], atol=1e-4)


@pytest.mark.parametrize(("size", "stride"), [(15, 2), (5, 1), (15, 1), (16, 1)])
def test_a_long_convolution_by_dft_is_the_plain_one(size, stride):
    x, kernel = normal(2, 1_051, 48), normal(size, 48, 50)
    ours, plain = (
        lambda x, kernel, f=f: f(x, kernel, stride)
        for f in (convolutions.conv1d, wave_u_net.convolve)
    )
    assert "conv_general_dilated" not in str(jax.make_jaxpr(ours)(x, kernel))
    assert_same_with_gradients(ours, plain, x, kernel)


@pytest.mark.parametrize(("backend", "tuned"), [("cpu", True), ("gpu", False), ("tpu", False)])
def test_only_a_cpu_gets_the_cpus_kernels(backend, tuned, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)

    def traced(model, x, **options):
        return str(jax.make_jaxpr(lambda x: model.init(jax.random.key(0), x, **options))(x))

    blocks = traced(cnn.Blocks("compact", "float32", "fast"), normal(1, 8, 8), train=True)
    assert ("custom_vjp" in blocks) == tuned
    net = wave_u_net.UNet(1, 2, 0, 3, 3)
    assert ("window_strides=(2,)" not in traced(net, normal(1, net.window(4)[0], 1))) == tuned


@pytest.mark.slow
def test_the_papers_batch_needs_under_2_gb_of_scratch_space():
    model, batch = cnn.MelCnn(4), {"audio": jax.ShapeDtypeStruct((64, 30 * cnn.RATE), "float32")}
    variables = jax.eval_shape(lambda x: model.init(jax.random.key(0), x, train=False), batch)

    def loss(variables, batch):
        return model.apply(variables, batch, train=True, mutable="batch_stats")[0]["logits"].sum()

    compiled = jax.jit(jax.grad(loss)).lower(variables, batch).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2e9


@pytest.mark.parametrize("reverse", [False, True])
def test_the_lstm_has_the_gradients_of_its_plain_scan(reverse):
    def plain(projected, kernel):
        def step(state, inputs):
            i, f, g, o = jnp.split(inputs + state[0] @ kernel, 4, -1)
            c = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * jnp.tanh(g)
            return (nn.sigmoid(o) * jnp.tanh(c), c), nn.sigmoid(o) * jnp.tanh(c)

        return jax.lax.scan(step, (jnp.zeros((2, 3)),) * 2, projected, reverse=reverse)[1]

    assert_same_with_gradients(
        lambda *args: lstm.lstm_states(*args, reverse), plain, normal(5, 2, 12), normal(3, 12)
    )


def test_the_published_wave_u_net_has_the_published_size():
    model = wave_u_net.WaveUNet(wave_u_net.UNet())
    assert model.window(16_384) == (147_443, 16_389)
    out, variables = jax.eval_shape(
        model.init_with_output, jax.random.key(0), jnp.zeros((1, 147_443, 1))
    )
    assert out.shape == (1, 16_389, 1)
    assert round(sum(leaf.size for leaf in jax.tree.leaves(variables)) / 1e6) == 10


@pytest.mark.parametrize("choice", ["fast", "plain"])
def test_the_u_net_is_that_of_the_paper(choice):
    net = wave_u_net.UNet(levels=2, first=3, growth=2, down=5, up=3, kernels=choice)
    x = normal(2, net.window(10)[0], 1)
    params = filled(jax.eval_shape(net.init, jax.random.key(0), x))

    def plain(params, x):
        def conv(number, x):
            layer = params["params"][f"Conv_{number}"]
            y = nn.Conv(len(layer["bias"]), len(layer["kernel"]), padding="VALID").apply(
                {"params": layer}, x
            )
            return nn.leaky_relu(y, 0.2)

        skips = []
        for level in range(2):
            skips.append(conv(level, x))
            x = skips[-1][:, ::2]
        x = conv(2, x)
        for number in (3, 4):
            n, skip = x.shape[1], skips.pop()
            spread = np.array(
                [np.interp(np.arange(2 * n - 1) / 2, range(n), row) for row in np.eye(n)]
            )
            cut = (skip.shape[1] - (2 * n - 1)) // 2
            x = conv(
                number,
                jnp.concatenate([skip[:, cut:-cut], jnp.einsum("bnc,nm->bmc", x, spread)], 2),
            )
        return x

    assert_same_with_gradients(net.apply, plain, params, x)


def test_an_open_mask_gives_the_mixture_back():
    model = wave_u_net.FrameUNet(wave_u_net.UNet(1, 4, 0, 3, 3), frame=32)
    x = normal(1, model.window(50)[0], 2)
    variables = filled(jax.eval_shape(model.init, jax.random.key(0), x), 0)
    variables["params"]["Dense_1"]["bias"] += 30
    found = jax.jit(model.apply)(variables, x)
    np.testing.assert_allclose(found, wave_u_net.centre(x, found.shape[1]), atol=1e-5)


@pytest.mark.slow
def test_the_whole_cnn_equals_pytorchs():
    torch = pytest.importorskip("torch")
    from benchmarks import torch_peers

    model, batch = (
        cnn.MelCnn(4, "compact"),
        {"audio": normal(6, 120_000) * np.linspace(0, 1, 120_000, dtype="f")},
    )
    variables = jax.jit(lambda: model.init(jax.random.key(0), batch, train=False))()
    found = jax.jit(lambda: model.apply(variables, batch, train=True, mutable="batch_stats"))()[0]
    flat = flax.traverse_util.flatten_dict(variables, sep="/")
    stored = {name: torch.tensor(np.array(value)) for name, value in flat.items()}
    expected = torch_peers.mel_cnn_logits(
        torch_peers.learnable(stored),
        stored["constants/Mel_0/filters"],
        torch.tensor(batch["audio"]),
    )
    np.testing.assert_allclose(found["logits"], expected.detach(), atol=5e-3)
