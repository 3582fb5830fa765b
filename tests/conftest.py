import csv
import json
import os
import re
import shutil
import socket
import string
import subprocess
import sys
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest
import safetensors.numpy

import jaxmer
from jaxmer import backend, main, settings
from jaxmer.datasets.starter import SONGBOOK

backend.prefer_determinism()  # As the command line does. Some tests compare bits.
jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS", "cpu"))
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_disable_most_optimizations", True)  # Most of a test's time is compiling.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
hypothesis.settings.load_profile("seeded")

QUICK = {"model.dim": 16, "train.steps": 60, "train.log_every": 20, "eval.folds": 3}
QUICK_FLAGS = [f"--config.{key}={value}" for key, value in QUICK.items()]


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """Gives the tests a cache of their own, and fails any that looks up a host beyond loopback."""
    look_up = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        if host not in ("127.0.0.1", "localhost"):
            pytest.fail(f"a test tried to reach {host}")
        return look_up(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXMER_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setattr(socket, "getaddrinfo", loopback_only)
        yield


@pytest.fixture(scope="session")
def corpus():
    """Returns the folder of a public corpus, or skips the test."""

    def find(name):
        root = os.environ.get("JAXMER_CORPORA")
        if not root or not Path(root, name).is_dir():
            pytest.skip(f"needs the corpus {name} in $JAXMER_CORPORA")
        return Path(root, name)

    return find


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process. Returns its status, output and errors."""

    def run(*args):
        capsys.readouterr()
        status = main.main([str(arg) for arg in args])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def own_data(tmp_path_factory):
    """A dozen of the starter songs and their labels, laid out as a user's own files."""
    folder = tmp_path_factory.mktemp("own")
    (folder / "sheets").mkdir()
    for path in sorted((SONGBOOK / "sheets").iterdir())[:12]:
        shutil.copy(path, folder / "sheets")
    titles = {song.title for song in jaxmer.read(folder / "sheets")}
    with (SONGBOOK / "lines.csv").open(encoding="utf-8") as file:
        write_csv(
            folder / "labels.csv", [row for row in csv.DictReader(file) if row["song"] in titles]
        )
    return folder


def shrink_shipped_configs(monkeypatch, changes):
    """`changes` has, for the name of a config in configs/shipped, the settings to override."""
    load = settings.load_config

    def load_config(name, *args, **options):
        shipped = re.search(r"shipped/(\w+)\.py", name)
        own = changes.get(shipped and shipped[1], {})
        return settings.override(load(name, *args, **options), own)

    monkeypatch.setattr(settings, "load_config", load_config)


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A folder with a random BERT that spells words letter by letter, in 16 positions."""
    folder = tmp_path_factory.mktemp("tiny-bert")
    letters = string.ascii_lowercase
    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "the",
        "and",
        "you",
        *letters,
        *(f"##{c}" for c in letters),
    ]
    (folder / "vocab.txt").write_text("\n".join(pieces))
    config = {
        "model_type": "bert",
        "vocab_size": len(pieces),
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 24,
        "max_position_embeddings": 16,
    }
    (folder / "config.json").write_text(json.dumps(config))
    shapes = {
        f"embeddings.{name}_embeddings.weight": (rows, 16)
        for name, rows in (("word", len(pieces)), ("position", 16), ("token_type", 2))
    }
    layers = {"embeddings.LayerNorm": (16,)}
    for at in ("encoder.layer.0", "encoder.layer.1"):
        layers |= {
            f"{at}.attention.{name}": (16, 16)
            for name in ("self.query", "self.key", "self.value", "output.dense")
        }
        layers |= {f"{at}.intermediate.dense": (24, 16), f"{at}.output.dense": (16, 24)}
        layers |= {f"{at}.attention.output.LayerNorm": (16,), f"{at}.output.LayerNorm": (16,)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(name.endswith("Norm.weight"), 0.3, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


@pytest.fixture(scope="session")
def hub_model():
    """Returns the folder of a public model, or skips the test. A child process downloads it."""

    def find(name, reader="bert_checkpoints"):
        program = (
            f"import sys; from jaxmer.features.{reader} import locate; print(locate(sys.argv[1]))"
        )
        done = subprocess.run([sys.executable, "-c", program, name], capture_output=True, text=True)
        if done.returncode:
            pytest.skip(f"cannot download {name}")
        return Path(done.stdout.strip())

    return find
