"""Songs with known times, and a stand-in for wav2vec 2.0 that hears them. A letter is a tone."""

import json
import string

import numpy as np
import safetensors.numpy

from jaxmer.features import emissions

RATE, HOP = 16_000, 320
TOKENS = ["<pad>", "|", *string.ascii_uppercase]
LETTER_SECONDS = 0.08
CONFIG = {
    "model_type": "wav2vec2",
    "vocab_size": len(TOKENS),
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "num_conv_pos_embeddings": 32,
    "num_conv_pos_embedding_groups": 4,
    "layer_norm_eps": 1e-5,
    "conv_dim": [8, 8, 8],
    "conv_kernel": [10, 9, 9],
    "conv_stride": [5, 8, 8],
    "feat_extract_norm": "group",
    "do_stable_layer_norm": False,
}


def sing(*parts):
    """Returns samples, and the start of each line. A part is a line, or the seconds of a pause."""
    frames, starts = [], []
    for part in parts:
        if isinstance(part, str):
            starts.append(round(len(frames) * HOP / RATE, 2))
            for sign in part.upper().replace(" ", "|"):
                frames += [TOKENS.index(sign), 0, 0, 0] if sign in TOKENS else []
            frames += [0] * 20
        else:
            frames += [0] * round(part * RATE / HOP)
    tones = np.sin(2 * np.pi * (np.array(frames)[:, None] + 4) * np.arange(HOP) / HOP)
    return 0.1 * tones.ravel().astype(np.float32), starts


def install(folder, monkeypatch):
    """Makes `folder` a model that hears `sing`. Returns a list that grows with each batch run."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "vocab.json").write_text(json.dumps({t: at for at, t in enumerate(TOKENS)}))
    own_cache = {"folder": str(folder)}
    safetensors.numpy.save_file({"none": np.zeros(1)}, folder / "model.safetensors", own_cache)
    batches = []

    def hear(options, params, windows):
        batches.append(len(windows))
        frames = windows[:, : windows.shape[1] // HOP * HOP].reshape(len(windows), -1, HOP)
        heard = np.abs(np.fft.rfft(frames))[..., 4 : 4 + len(TOKENS)].argmax(-1)
        return np.where(heard[..., None] == np.arange(len(TOKENS)), -0.01, -8.0)

    monkeypatch.setattr(emissions, "_emissions", hear)
    monkeypatch.setattr(emissions.AcousticModel, "params", None)
    return batches
