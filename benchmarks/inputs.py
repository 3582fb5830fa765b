"""Prepares each benchmark's work from real data, in a process of its own.

Every side then starts from the same files, so none has the corpus in its time or its memory. A
function that returns a span has drawn one round's batches in it, as a real run's reader would.
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.traverse_util
import jax
import numpy as np
import safetensors.numpy
import soundfile

from benchmarks import networks
from benchmarks.rounds import Span, measured
from jaxmer import backend, settings
from jaxmer.datasets import (
    audio_store,
    corpora,
    crops,
    joint_data,
    loader,
    remixes,
    stem_data,
    tokens,
)
from jaxmer.datasets.audio_store import Signal
from jaxmer.datasets.corpora.audio import QUADRANTS
from jaxmer.experiments import joint
from jaxmer.features import encoders, subwords
from jaxmer.features.batches import Batches, Feed
from jaxmer.models import cnn, pairs
from jaxmer.models import musicnn as musicnn_model
from jaxmer.readers import audio
from jaxmer.readers.audio import Waveform
from jaxmer.training import supervised
from jaxmer.zoo.musicnn import published

_ON_CPU = {"segments": 640, "clips": 8, "windows": 2, "lines": 250, "steps": 2}
_ON_ACCELERATOR = {"segments": 6_400, "clips": 64, "windows": 16, "lines": 20_000, "steps": 10}


def _size(name: str) -> int:
    return (_ON_CPU if jax.default_backend() == "cpu" else _ON_ACCELERATOR)[name]


def _leave(path: Path, tree: dict[str, Any]) -> None:
    flat = flax.traverse_util.flatten_dict(tree, sep="/")
    safetensors.numpy.save_file({k: np.array(v, order="C") for k, v in flat.items()}, path)


def _lines(folder: Path, presets: str, changes: dict[str, float] | None = None) -> None:
    """greer's lines of words, the held-out pairs that score every side, and our settings."""
    config = settings.load_config(f"configs/joint.py:{presets}", changes)
    corpus = joint_data.load(config.data).corpus
    train, held_out = (
        pairs.index_pairs(part.words, part.chords, word_window=5, chord_window=1)
        for part in (corpus.train, corpus.held_out)
    )
    noise = pairs.index_noise(np.array(list(corpus.vocabulary.values())), corpus.num_chords)
    draw = jax.jit(functools.partial(pairs.draw, size=64, negatives=64))
    probe = draw(jax.random.key(0), held_out, noise, np.zeros(512, int))
    names, words = list(corpus.vocabulary), corpus.train.words
    lines = [[names[i] for i in ids] for ids in np.split(words.ids, words.offsets[1:-1])]
    np.random.default_rng(0).shuffle(lines)
    (folder / "lines.txt").write_text("".join(" ".join(line) + "\n" for line in lines), "utf-8")
    options, steps = joint.plan(config, int(train.bounds[1]))
    record = {
        "words": names[corpus.num_chords :],
        "probe": [(np.asarray(ids) - corpus.num_chords).tolist() for ids in probe],
        "pairs": int(train.bounds[1]),
        "settings": dataclasses.asdict(options),
        "steps": steps,
        "cpu_threads": config.cpu_threads,
    }
    (folder / "lines.json").write_text(json.dumps(record))


def skipgram(folder: Path) -> None:
    _lines(folder, "greer")


def skipgram_to_loss(folder: Path) -> None:
    """Like gensim's, our settings are the quickest found that reach the paper's held-out loss."""
    changes = {"train.steps": 1_500, "train.learning_rate": 0.65, "train.decay": 0.55}
    changes |= {"train.row_limit": 0.65, "model.negative_weight": 0.55 / 16}
    _lines(folder, "greer,fast", changes)


def skipgram_pod(folder: Path) -> None:
    _lines(folder, "greer,pod")


subword = skipgram


def _training(
    folder: Path, name: str, feed: Feed, steps: int, targets: Sequence[int] = (), **first: Any
) -> Span:
    variables = supervised.initialise(
        networks.MODELS[name](), jax.random.key(0), feed.draw(0, 0), first
    )
    _leave(folder / "weights", variables | {"targets": np.array(targets, int)})
    span, batches = measured(
        lambda: [
            {key: array[(slice(None),)] for key, array in feed.draw(0, step).items()}
            for step in range(steps)
        ]
    )
    for step, batch in enumerate(batches):
        _leave(folder / f"batch{step:04}", batch)
    return span


def bilstm(folder: Path) -> Span:
    """An epoch over some of moody4q's segments, with the subword table learning too."""
    config = settings.load_config("configs/lyrics.py:moody4q")
    dataset = loader.load(config.data, ["lyrics"])
    words = [tokens.words(example.text) for example in dataset.examples]
    chosen = np.random.default_rng(0).permutation(len(words))[: _size("segments")]
    lexicon = subwords.Lexicon.covering(
        sorted(set(itertools.chain(*words))), config.vectors.buckets
    )
    feed = Batches(subwords.SubwordInputs(lexicon, words), chosen, 32, buckets=config.train.buckets)
    table = np.random.default_rng(0).normal(0, 0.5, (len(lexicon), 300)).astype(np.float32)
    return _training(folder, "bilstm", feed, len(feed), list(dataset.labels), table=table)


def _clips(count: int) -> list[Any]:
    songs = corpora.read("panda4q")
    return songs[:: len(songs) // count][:count]


def mel_cnn(folder: Path) -> Span:
    """Whole clips of panda4q."""
    songs = _clips(2 * _size("clips"))
    signals = [Signal.of(audio.open_sound(song.audio)) for song in songs]
    sound = audio_store.decode(signals, cnn.RATE).store
    feed = crops.Crops(sound, np.arange(len(songs)), 30 * cnn.RATE, _size("clips"))
    targets = [QUADRANTS.index(song.lines[0].label) for song in songs]
    return _training(folder, "mel_cnn", feed, _size("steps"), targets)


def wave_u_net(folder: Path) -> Span:
    """Remixes of mir1k, in the published network's windows."""
    config = settings.load_config("configs/separation.py:mir1k,paper", {"data.rate": 16_000})
    data = stem_data.load(config.data)
    length, outputs = networks.MODELS["wave_u_net"]().separator.window(config.train.outputs)
    shape = (length, (length - outputs) // 2, _size("windows"))
    feed = remixes.Remixes(
        data.forms[stem_data.FORM],
        data.rows("train"),
        16_000,
        *shape,
        remixes.Augmentation(**config.augment),
    )
    return _training(folder, "wave_u_net", feed, _size("steps"))


def bert(folder: Path, dtype: str = "float32") -> None:
    """The word pieces of greer's lines. The peer also gets them packed into rows, as ours are."""
    lines = (line.text for song in corpora.read("greer") for line in song.lines)
    texts = list(itertools.islice(filter(None, lines), _size("lines")))
    encoder = encoders.TextEncoder("google-bert/bert-base-uncased")
    windows = encoder.tokenize(texts)
    (folder / "encoder").symlink_to(encoder.folder)
    length = max(32, *map(len, windows))
    record = {
        "pieces": [window.tolist() for window in windows],
        "dtype": dtype,
        "length": length,
        "rows": encoders.pack(list(map(len, windows)), length),
    }
    (folder / "pieces.json").write_text(json.dumps(record))


def bert_predict(folder: Path) -> None:
    """In the type that `predict` multiplies in, which is bfloat16 where the CPU has it."""
    bert(folder, backend.product_dtype())


def musicnn(folder: Path) -> None:
    """Clips of panda4q as MP3 files. The peer is told their patches and gains; ours finds them."""
    _leave(folder / "weights", published(["MSD"])["MSD"])
    files = []
    for number, song in enumerate(_clips(_size("clips"))):
        soundfile.write(path := folder / f"{number}.mp3", Waveform(song.audio).at(44_100), 44_100)
        patches = musicnn_model.cut(Waveform(path).at(musicnn_model.RATE))
        starts = patches.starts.tolist()
        files.append({"path": str(path), "starts": starts, "gain": patches.gain})
    (folder / "files.json").write_text(json.dumps(files))
