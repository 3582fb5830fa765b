"""What a process says of its devices, and how it sets XLA up."""

import ast
import logging
import os
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import jax
import pytest

import jaxmer
from jaxmer import backend, log
from jaxmer.errors import JaxmerError
from jaxmer.training import devices, hosts

DETERMINISTIC = "--xla_gpu_deterministic_ops=true"


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    """The machine seems to have NVIDIA's driver."""
    monkeypatch.setattr(backend, "_NVIDIA_FILES", (tmp_path,))
    log.warn_once.cache_clear()


def test_no_module_imports_a_private_part_of_jax_as_it_loads():
    for path in Path(jaxmer.__file__).parent.rglob("*.py"):
        if "jax._src" in (source := path.read_text()):
            imports = [
                n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)
            ]
            assert "jax._src" not in "".join(map(ast.unparse, imports)), path


@pytest.mark.skipif(jax.config.values["jax_platforms"] != "cpu", reason="needs JAX on the CPU")
def test_a_job_names_its_devices_and_an_idle_gpu(gpu, caplog, monkeypatch):
    for module in (log, devices):
        monkeypatch.setattr(module, "logger", logging.getLogger("test"))
    with caplog.at_level(logging.INFO, "test"):
        devices.announce()
    assert caplog.messages == [
        "Devices: 4 x cpu.",
        "warning: This machine has an NVIDIA GPU, but the job runs on the CPU: JAX_PLATFORMS is cpu.",
    ]


@pytest.mark.parametrize(
    ("switch", "before", "after"),
    [
        ("", "", DETERMINISTIC),
        ("1", "--xla_dump_to=x", f"--xla_dump_to=x {DETERMINISTIC}"),
        ("0", "", ""),
        ("", "--xla_gpu_deterministic_ops=false", "--xla_gpu_deterministic_ops=false"),
        ("", "flags.txt", "flags.txt"),
    ],
)
def test_a_gpu_is_deterministic_unless_told_otherwise(gpu, monkeypatch, switch, before, after):
    monkeypatch.setenv("JAXMER_DETERMINISTIC", switch)
    monkeypatch.setenv("XLA_FLAGS", before)
    backend.prefer_determinism()
    assert os.environ["XLA_FLAGS"] == after


@pytest.mark.parametrize(("platforms", "kept"), [("cpu", True), ("cuda,cpu", False), (None, False)])
def test_only_a_cpu_job_shares_one_pool_of_memory(gpu, monkeypatch, platforms, kept):
    calls = []
    monkeypatch.setattr(backend, "keep_freed_memory", lambda: calls.append("kept"))
    monkeypatch.setattr(backend, "cache_compiled_code", lambda: None)
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setattr(
        backend, "jax", mock.Mock(config=mock.Mock(values={"jax_platforms": platforms}))
    )
    devices.set_up_process()
    assert bool(calls) == kept


@pytest.mark.parametrize(
    ("address", "count", "index", "message"),
    [
        ("127.0.0.1", "2", "0", "must be host:port"),
        ("127.0.0.1:1", "", "0", "JAXMER_PROCESSES must be set to a whole number"),
        ("127.0.0.1:1", "2", "2", "must be under 2"),
    ],
)
def test_a_job_that_is_described_wrongly_is_refused(monkeypatch, address, count, index, message):
    for name, value in {"COORDINATOR": address, "PROCESSES": count, "PROCESS": index}.items():
        monkeypatch.setenv(f"JAXMER_{name}", value)
    with pytest.raises(JaxmerError, match=message):
        hosts.join()


@pytest.mark.slow
def test_damaged_compiled_code_is_replaced_without_a_word(tmp_path):
    """XLA also gets the flag for determinism here. It aborts on one that it does not know."""
    program = (
        "import jax; from jaxmer import backend; from jaxmer.training import devices\n"
        "backend._NVIDIA_FILES = ['/']; devices.set_up_process()\n"
        "def a(x): return x + 1\ndef b(x): return x * 3\ndef c(x): return x - 5\n"
        "print(*(jax.jit(f)(2) for f in (a, b, c)))"
    )
    env = os.environ | {"JAXMER_CACHE": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    env.pop("JAX_COMPILATION_CACHE_DIR", None)

    def run():
        done = subprocess.run(
            [sys.executable, "-c", program], env=env, capture_output=True, text=True
        )
        assert (done.stdout, done.stderr) == ("3 6 -3\n", "")
        return {path: path.read_bytes() for path in sorted(tmp_path.glob("compiled/jit_?-*"))}

    whole = run()
    _, b, c = whole.values()
    damaged = [b"", b[: len(b) // 2], c[:99] + bytes([c[99] ^ 1]) + c[100:]]
    for path, content in zip(whole, damaged, strict=True):
        path.write_bytes(content)
    mended = run()
    assert mended.keys() == whole.keys()
    assert not set(mended.values()) & set(damaged)


def test_accelerators_that_a_batch_leaves_idle_get_a_warning(caplog, monkeypatch):
    cards = [types.SimpleNamespace(platform="gpu")] * 4
    monkeypatch.setattr(jax, "devices", lambda: cards)
    monkeypatch.setattr(log, "logger", logging.getLogger("test"))
    assert len(devices.sharing(6)) == 2
    assert "Only 2 of 4 devices train" in caplog.text
