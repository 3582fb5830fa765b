"""PyTorch's side: the same networks, first weights and batches, on all cores or on a GPU.

It has channels-last convolutions, the fused LSTM and fused Adam, sparse updates of the table, and
our own tricks: the order of pooling, the pruning of Wave-U-Net and musicnn, and packed rows. Its
batches are on the device before the clock starts. With `compiled`, `torch.compile` is applied.
With `onednn`, large products go to oneDNN, which on an AMD CPU can be far quicker than MKL.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.rounds import Round, measured

Tensors = dict[str, Tensor]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_POOLS = ((2, 4), (3, 4), (2, 5), (2, 4), (4, 4))
torch.set_num_threads(joblib.cpu_count())
torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # As we train.


def _full_precision() -> None:
    """Our inference does without TF32, so that a GPU's scores are a CPU's."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False


def _load(path: Path) -> Tensors:
    return safetensors.torch.load_file(path, DEVICE)


def _maybe_compiled(function: Any, compiled: bool, dynamic: bool = False) -> Any:
    return torch.compile(function, dynamic=dynamic) if compiled else function


def _product(x: Tensor, kernel: Tensor, onednn: bool) -> Tensor:
    """`x @ kernel`. PyTorch gives oneDNN a convolution of size 1, and its gradients too."""
    if not onednn:
        return x @ kernel
    image = x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
    found = functional.conv2d(image, kernel.T[:, :, None, None])
    return found.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def matmul(_: Path, onednn: bool = False) -> Iterator[Round]:
    x = torch.ones((1_536 if DEVICE == "cpu" else 16_384,) * 2, device=DEVICE)
    while True:
        yield Round(measured(lambda: float(_product(x, x, onednn)[0, 0]))[0], 2 * len(x) ** 3, 0)


def learnable(stored: Tensors) -> Tensors:
    """Flax's parameters, with the kernels of convolutions in PyTorch's order, channels last."""
    found = {}
    for name, value in stored.items():
        if value.ndim > 2:
            value = (value if value.ndim == 4 else value[None]).permute(3, 2, 0, 1)
            value = value.contiguous(memory_format=torch.channels_last)
        if name.startswith("params/"):
            found[name.removeprefix("params/")] = value.clone().requires_grad_()
    return found


def _rounds(
    folder: Path,
    loss: Callable[[Tensors], Tensor],
    dense: Sequence[Tensor],
    rate: float,
    table: Tensor | None = None,
) -> Iterator[Round]:
    optimisers: list[torch.optim.Optimizer] = [torch.optim.Adam(dense, rate, fused=True)]
    optimisers += [] if table is None else [torch.optim.SparseAdam([table], rate)]

    batches = list(map(_load, sorted(folder.glob("batch*"))))

    def train() -> float:
        losses = []
        for batch in batches:
            (value := loss(batch)).backward()
            torch.nn.utils.clip_grad_norm_(dense, 5.0)
            for optimiser in optimisers:
                optimiser.step()
                optimiser.zero_grad()
            losses.append(value.detach())
        return float(torch.stack(losses).mean())

    size = max(len(batches[0].get(name, ())) for name in ("examples", "stems"))
    while True:
        span, mean = measured(train)
        yield Round(span, len(batches) * size, mean)


def bilstm(folder: Path, compiled: bool = False) -> Iterator[Round]:
    """Sequences are not packed, which is quicker, though the backward pass then reads padding.

    `torch.compile` takes neither the fused LSTM nor sparse gradients, so it gets the attention.
    """
    stored = _load(folder / "weights")
    table, weights = stored["table"].clone().requires_grad_(), learnable(stored)
    lstm = torch.nn.LSTM(300, 128, bidirectional=True, batch_first=True, device=DEVICE)
    for direction, suffix in (("forward", "l0"), ("backward", "l0_reverse")):
        ours = f"head/AttentiveRnn_0/{direction}"
        getattr(lstm, f"weight_ih_{suffix}").data.copy_(weights.pop(f"{ours}/input/kernel").T)
        getattr(lstm, f"weight_hh_{suffix}").data.copy_(weights.pop(f"{ours}/kernel").T)
        for bias in ("ih", "hh"):
            getattr(lstm, f"bias_{bias}_{suffix}").data.zero_()
        del weights[f"{ours}/input/bias"]

    def classify(states: Tensor, mask: Tensor) -> Tensor:
        scores = states.tanh() @ weights["head/AttentiveRnn_0/attention/kernel"]
        attention = scores.masked_fill(~mask[..., None], -1e9).softmax(1)
        summary = functional.dropout((attention.mT @ states)[:, 0], 0.2)
        return summary @ weights["head/Dense_0/kernel"] + weights["head/Dense_0/bias"]

    head = _maybe_compiled(classify, compiled, dynamic=True)

    def loss(batch: Tensors) -> Tensor:
        sizes, rows = batch["sizes"].long(), batch["rows"].long()
        vectors = functional.embedding(rows[rows < len(table)], table, sparse=True)
        members = batch["members"][: int(sizes.sum())].long()
        x = functional.embedding_bag(members, vectors, sizes.cumsum(0) - sizes)
        x = functional.embedding(batch["words"], x)
        states = lstm(x * functional.dropout(torch.ones_like(x[:, :1]), 0.2))[0]
        logits, real = head(states, batch["mask"]), batch["real"]
        return functional.cross_entropy(logits[real], stored["targets"][batch["examples"]][real])

    return _rounds(folder, loss, [*weights.values(), *lstm.parameters()], 1e-3, table)


_BASIS = torch.fft.rfft(torch.diag(torch.hann_window(512, device=DEVICE)))
_FOURIER = torch.cat([_BASIS.real, _BASIS.imag], 1)


def _block_pooling_first(
    x: Tensor, kernel: Tensor, scale: Tensor, bias: Tensor, pool: tuple[int, int]
) -> Tensor:
    """The order of `models.cpu.conv_block`. The first block's moments come from its patches'."""
    kernel = kernel * torch.where(scale < 0, -1.0, 1.0)[:, None, None, None]
    y = functional.conv2d(x, kernel, padding=1)
    if x.shape[1] == 1:
        padded, (high, wide) = functional.pad(x, (1, 1, 1, 1)), x.shape[2:]
        shifts = [padded[..., i : i + high, j : j + wide] for i, j in np.ndindex(3, 3)]
        patches, taps = torch.stack(shifts).flatten(1), kernel.flatten(1)
        mean = taps @ patches.mean(1)
        square = (taps @ (patches @ patches.T) * taps).sum(1) / x.numel()
    else:
        rows = y.permute(0, 2, 3, 1).flatten(0, 2)
        mean, square = rows.mean(0), rows.square().mean(0)
    gain = scale.abs() * (square - mean**2 + 1e-5).rsqrt()
    pooled = functional.max_pool2d(y, pool, ceil_mode=True)
    return functional.elu(pooled * gain[:, None, None] + (bias - mean * gain)[:, None, None])


def mel_cnn_logits(
    weights: Tensors, filters: Tensor, audio: Tensor, onednn: bool = False, pool_first: bool = False
) -> Tensor:
    """The compact CNN in training; by default, in the order in which it is defined."""
    kernel = _FOURIER.to(audio.device) + 1e-3 * weights["Mel_0/kernel_change"]
    frames = functional.pad(audio, (256, 256)).unfold(1, 512, 256).contiguous()
    real, imaginary = _product(frames, kernel, onednn).chunk(2, 2)
    power = _product(real**2 + imaginary**2, filters * weights["Mel_0/log_gains"].exp(), onednn)
    x = 10 * power.clamp(1e-10).log10()
    x = (x - x.amax((1, 2), keepdim=True).detach()).clamp(-80).mT

    def norm(x: Tensor, name: str) -> Tensor:
        scale, bias = weights[f"{name}/scale"], weights[f"{name}/bias"]
        return functional.batch_norm(x, None, None, scale, bias, training=True)

    x = functional.pad(norm(x, "BatchNorm_0"), (0, -x.shape[2] % 4), "replicate")[:, None]
    for number, pool in enumerate(_POOLS):
        name, x = f"blocks/Block_{number}", x.contiguous(memory_format=torch.channels_last)
        kernel, scale, bias = (weights[f"{name}/{part}"] for part in ("kernel", "scale", "bias"))
        if pool_first:
            x = _block_pooling_first(x, kernel, scale, bias, pool)
        else:
            x = norm(functional.conv2d(x, kernel, padding=1), name)
            x = functional.elu(functional.max_pool2d(x, pool, ceil_mode=True))  # ELU only rises.
    return x.permute(0, 2, 3, 1).flatten(1) @ weights["Dense_0/kernel"] + weights["Dense_0/bias"]


def mel_cnn(folder: Path, compiled: bool = False, **form: bool) -> Iterator[Round]:
    weights = learnable(stored := _load(folder / "weights"))

    def loss(batch: Tensors) -> Tensor:
        logits = mel_cnn_logits(weights, stored["constants/Mel_0/filters"], batch["audio"], **form)
        return functional.cross_entropy(logits, stored["targets"][batch["examples"]])

    return _rounds(folder, _maybe_compiled(loss, compiled), list(weights.values()), 1e-4)


def _centre(x: Tensor, length: int) -> Tensor:
    return x.narrow(3, (x.shape[3] - length) // 2, length)


def wave_u_net(folder: Path, compiled: bool = False) -> Iterator[Round]:
    weights = learnable(_load(folder / "weights"))

    def conv(number: int, x: Tensor, stride: int = 1) -> Tensor:
        kernel, bias = (weights[f"separator/net/Conv_{number}/{n}"] for n in ("kernel", "bias"))
        x = x.contiguous(memory_format=torch.channels_last)
        return functional.leaky_relu_(functional.conv2d(x, kernel, bias, (1, stride)), 0.2)

    def loss(batch: Tensors) -> Tensor:
        voice, rest = batch["stems"].mT[:, :, None].chunk(2, 1)
        inputs = [voice + rest]
        for level in range(12):
            inputs.append(conv(level, inputs[-1], 2))
        x = conv(12, inputs.pop())
        for level in reversed(range(12)):
            x = functional.interpolate(
                x, (1, 2 * x.shape[3] - 1), mode="bilinear", align_corners=True
            )
            across = conv(level, _centre(inputs[level], x.shape[3] + 14))
            x = conv(24 - level, torch.cat([across, x], 1))
        x = torch.cat([_centre(inputs[0], x.shape[3]), x], 1).permute(0, 2, 3, 1)
        found = (x @ weights["separator/Dense_0/kernel"] + weights["separator/Dense_0/bias"]).tanh()
        return functional.mse_loss(found[:, 0, :, 0], _centre(voice, found.shape[2])[:, 0, 0])

    return _rounds(folder, _maybe_compiled(loss, compiled), list(weights.values()), 1e-4)


def _use_onednn(layer: torch.nn.Linear) -> None:
    """The layer's kernel is laid out for oneDNN once. `torch.compile` cannot lower this."""
    kernel = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 512)
    bias, layer.weight = layer.bias, None
    layer.forward = torch.compiler.disable(
        lambda x: torch.ops.mkldnn._linear_pointwise(x, kernel, bias, "none", [], "")
    )


def bert(folder: Path, compiled: bool = False, onednn: bool = False) -> Iterator[Round]:
    import transformers

    _full_precision()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = {"num_hidden_layers": 11, "add_pooling_layer": False, "attn_implementation": "sdpa"}
    record = json.loads((folder / "pieces.json").read_text())
    model = transformers.AutoModel.from_pretrained(folder / "encoder", **options)
    model.to(DEVICE, getattr(torch, record["dtype"]))
    for layer in model.requires_grad_(False).modules():
        if onednn and isinstance(layer, torch.nn.Linear):
            _use_onednn(layer)
    if compiled:  # The layers are alike, so one compilation serves them all.
        for layer in model.encoder.layer:
            layer.compile(dynamic=False)

    count = (512 if DEVICE == "cpu" else 16_384) // record["length"]
    rows = len(record["rows"]) + -len(record["rows"]) % count
    packed = torch.full((3, rows, record["length"]), len(record["pieces"]))
    packed[:2] = 0  # The pieces and their positions. The third has their lines' numbers.
    for row, lines in enumerate(record["rows"]):
        places = [(p, at, line) for line in lines for at, p in enumerate(record["pieces"][line])]
        packed[:, row, : len(places)] = torch.tensor(places).T
    packed = packed.to(DEVICE)

    @torch.no_grad()
    def encode() -> Tensor:
        sums = torch.zeros(len(record["pieces"]) + 1, model.config.hidden_size, device=DEVICE)
        for pieces, positions, lines in packed.split(count, 1):
            same_line = lines[:, None, :, None] == lines[:, None, None, :]
            states = model(pieces, same_line, position_ids=positions).last_hidden_state
            sums.index_add_(0, lines.flatten(), states.flatten(0, 1).float())
        return (sums / packed[2].flatten().bincount(minlength=len(sums))[:, None])[:-1].cpu()

    while True:
        span, found = measured(encode)
        yield Round(span, len(found), float(found.abs().mean()))


bert_predict = bert


def _toeplitz(kernel: Tensor, frames: int) -> Tensor:
    """A filter over time as a matrix, `[frames, frames * filters]`, as ours has it."""
    time = torch.arange(frames, device=DEVICE)
    taps = time[:, None] - time + (len(kernel) - 1) // 2
    inside = (taps >= 0) & (taps < len(kernel))
    return (kernel[taps.clamp(0, len(kernel) - 1), 0, 0] * inside[..., None]).flatten(1)


def musicnn(folder: Path, compiled: bool = False, onednn: bool = False) -> Iterator[Round]:
    """librosa reads the files and makes the spectrograms, as in the authors' own package."""
    import librosa

    _full_precision()
    stored, frames = _load(folder / "weights"), 187
    weights = {name: value.detach() for name, value in learnable(stored).items()}
    temporal = [f"front_end/temporal_{size}" for size in (128, 64, 32)]
    matrices = [_toeplitz(stored[f"params/{name}/kernel"], frames) for name in temporal]

    def norm(x: Tensor, name: str) -> Tensor:
        mean, variance = (stored[f"batch_stats/{name}_norm/{part}"] for part in ("mean", "var"))
        scale, bias = (weights[f"{name}_norm/{part}"] for part in ("scale", "bias"))
        return functional.batch_norm(x, mean, variance, scale, bias, eps=1e-3)

    def conv(x: Tensor, name: str, padding: tuple[int, int]) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        y = functional.conv2d(x, weights[f"{name}/kernel"], weights[f"{name}/bias"], 1, padding)
        return norm(y.relu_(), name)

    def network(mel: Tensor) -> Tensor:
        x = norm(mel[:, None], "front_end/input")
        front = [conv(x, f"front_end/timbral_{bands}", (3, 0)).amax(3) for bands in (38, 67)]
        for name, matrix in zip(temporal, matrices, strict=True):
            y = _product(x[:, 0].mT, matrix, onednn).unflatten(2, (frames, -1))
            y = (y + weights[f"{name}/bias"]).relu_().permute(0, 3, 1, 2)
            front.append(norm(y, name).amax(2))
        layers = [torch.cat(front, 1)[:, :, None]]
        for number in range(3):
            y = conv(layers[-1], f"mid_end/layer_{number}", (0, 3))
            layers.append(layers[-1] + y if number else y)
        x = torch.cat(layers, 1)[:, :, 0]
        return torch.stack([x.amax(2), x.mean(2)], 2).flatten(1)

    apply = _maybe_compiled(network, compiled)
    files = json.loads((folder / "files.json").read_text())

    @torch.no_grad()
    def encode(file: dict[str, Any]) -> Tensor:
        samples, size = librosa.load(file["path"], sr=16_000)[0], (frames - 1) * 256
        patches = file["gain"] * np.array([np.resize(samples[s:], size) for s in file["starts"]])
        power = librosa.feature.melspectrogram(
            y=patches, sr=16_000, n_fft=512, hop_length=256, n_mels=96, pad_mode="reflect"
        )
        mel = torch.log10(1 + 10_000 * torch.from_numpy(power).to(DEVICE)).mT.contiguous()
        return torch.cat(list(map(apply, mel.split(1 if DEVICE == "cpu" else 16)))).cpu()

    while True:
        span, found = measured(lambda: torch.cat(list(map(encode, files))))
        yield Round(span, len(found) * (frames - 1) * 256 / 16_000, float(found.abs().mean()))
