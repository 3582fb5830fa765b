"""PyTorch's side: the same networks, first weights and batches, on all cores or on a GPU.

It has channels-last convolutions, the fused LSTM and fused Adam, sparse updates of the table, and
our pruning of Wave-U-Net. Its batches are on the device before the clock starts.
"""

import functools
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.rounds import Round, timed

Tensors = dict[str, Tensor]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_POOLS = ((2, 4), (3, 4), (2, 5), (2, 4), (4, 4))
torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # As in JAX.


def _load(path: Path) -> Tensors:
    return safetensors.torch.load_file(path, DEVICE)


def _batches(folder: Path, first: int) -> list[Tensors]:
    paths = (folder / f"batch{step}" for step in itertools.count(first))
    return list(map(_load, itertools.takewhile(Path.exists, paths)))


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

    def train(batches: list[Tensors]) -> float:
        losses = []
        for batch in batches:
            (value := loss(batch)).backward()
            torch.nn.utils.clip_grad_norm_(dense, 5.0)
            for optimiser in optimisers:
                optimiser.step()
                optimiser.zero_grad()
            losses.append(value.detach())
        return float(torch.stack(losses).mean())

    done = 0
    while batches := _batches(folder, done):
        seconds, mean = timed(functools.partial(train, batches))
        size = max(len(batches[0].get(name, ())) for name in ("examples", "stems"))
        yield Round(seconds, len(batches) * size, mean)
        done += len(batches)


def bilstm(folder: Path) -> Iterator[Round]:
    """Sequences are not packed, which is quicker, though the backward pass then reads padding."""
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

    def loss(batch: Tensors) -> Tensor:
        sizes, rows = batch["sizes"].long(), batch["rows"].long()
        vectors = functional.embedding(rows[rows < len(table)], table, sparse=True)
        members = batch["members"][: int(sizes.sum())].long()
        x = functional.embedding_bag(members, vectors, sizes.cumsum(0) - sizes)
        x = functional.embedding(batch["words"], x)
        states = lstm(x * functional.dropout(torch.ones_like(x[:, :1]), 0.2))[0]
        scores = states.tanh() @ weights["head/AttentiveRnn_0/attention/kernel"]
        attention = scores.masked_fill(~batch["mask"][..., None], -1e9).softmax(1)
        summary = functional.dropout((attention.mT @ states)[:, 0], 0.2)
        logits = summary @ weights["head/Dense_0/kernel"] + weights["head/Dense_0/bias"]
        real = batch["real"]
        return functional.cross_entropy(logits[real], stored["targets"][batch["examples"]][real])

    return _rounds(folder, loss, [*weights.values(), *lstm.parameters()], 1e-3, table)


def mel_cnn_logits(weights: Tensors, filters: Tensor, audio: Tensor) -> Tensor:
    """The compact CNN in training, in the order in which it is defined."""
    basis = torch.fft.rfft(torch.diag(torch.hann_window(512, device=audio.device)))
    kernel = torch.cat([basis.real, basis.imag], 1) + 1e-3 * weights["Mel_0/kernel_change"]
    frames = functional.pad(audio, (256, 256)).unfold(1, 512, 256).contiguous()
    real, imaginary = (frames @ kernel).chunk(2, 2)
    power = (real**2 + imaginary**2) @ (filters * weights["Mel_0/log_gains"].exp())
    x = 10 * power.clamp(1e-10).log10()
    x = (x - x.amax((1, 2), keepdim=True).detach()).clamp(-80).mT

    def norm(x: Tensor, name: str) -> Tensor:
        scale, bias = weights[f"{name}/scale"], weights[f"{name}/bias"]
        return functional.batch_norm(x, None, None, scale, bias, training=True)

    x = functional.pad(norm(x, "BatchNorm_0"), (0, -x.shape[2] % 4), "replicate")[:, None]
    for number, pool in enumerate(_POOLS):
        name, x = f"blocks/Block_{number}", x.contiguous(memory_format=torch.channels_last)
        x = norm(functional.conv2d(x, weights[f"{name}/kernel"], padding=1), name)
        x = functional.elu(functional.max_pool2d(x, pool, ceil_mode=True))  # As ELU, then pooling.
    return x.permute(0, 2, 3, 1).flatten(1) @ weights["Dense_0/kernel"] + weights["Dense_0/bias"]


def mel_cnn(folder: Path) -> Iterator[Round]:
    weights = learnable(stored := _load(folder / "weights"))

    def loss(batch: Tensors) -> Tensor:
        logits = mel_cnn_logits(weights, stored["constants/Mel_0/filters"], batch["audio"])
        return functional.cross_entropy(logits, stored["targets"][batch["examples"]])

    return _rounds(folder, loss, list(weights.values()), 1e-4)


def _centre(x: Tensor, length: int) -> Tensor:
    return x.narrow(3, (x.shape[3] - length) // 2, length)


def wave_u_net(folder: Path) -> Iterator[Round]:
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

    return _rounds(folder, loss, list(weights.values()), 1e-4)


def bert(folder: Path) -> Iterator[Round]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = {"num_hidden_layers": 11, "add_pooling_layer": False, "attn_implementation": "sdpa"}
    model = transformers.AutoModel.from_pretrained(folder / "encoder", **options).to(DEVICE)
    texts = sorted(map(torch.tensor, json.loads((folder / "pieces.json").read_text())), key=len)
    size = 32 if DEVICE == "cpu" else 1_024  # Sorted by length, and padded only to its own longest.
    batches = [
        torch.nn.utils.rnn.pad_sequence(texts[first : first + size], batch_first=True).to(DEVICE)
        for first in range(0, len(texts), size)
    ]

    @torch.inference_mode()
    def encode(ids: Tensor) -> Tensor:
        states = model(ids, attention_mask=(mask := ids > 0)).last_hidden_state
        return ((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).cpu()

    while True:
        seconds, found = timed(lambda: torch.cat(list(map(encode, batches))))
        yield Round(seconds, len(found), float(found.abs().mean()))
