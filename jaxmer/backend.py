"""How JAX computes in this process: threads, memory, precision, compiled code, and an idle GPU."""

import contextlib
import ctypes
import functools
import glob
import importlib.util
import os
import platform
import re
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import joblib
import numpy as np
import threadpoolctl

from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.log import warn_once

# The driver's files: on Linux, in a container, and under WSL.
_NVIDIA_FILES = ("/dev/nvidia0", "/dev/nvidiactl", "/usr/lib/wsl/lib/nvidia-smi")
_MOST_READERS = 12  # Reading takes 5 to 13 times as long as a GPU's step, or as storing a song.
_DETERMINISTIC = "--xla_gpu_deterministic_ops"
_CACHE_FAULT = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Has float32 products and convolutions computed in float32 on every device, as on a CPU.

    By default a TPU rounds their operands to bfloat16 and a recent GPU to TF32, which moves the
    audio model's probabilities by up to 0.17 and 0.02. The precision is fixed in each operation as
    it is traced, so as a decorator this holds under a caller's own `jax.jit` or `jax.grad`.
    """
    with jax.default_matmul_precision("highest"):
        yield


def product_dtype() -> str:
    """The type in which a frozen network's matrices are quickest to multiply, with float32 sums.

    It is bfloat16 on a CPU with AVX-512 BF16, which about doubles the rate; elsewhere a CPU would
    emulate it. A GPU or TPU rounds float32 operands by itself.
    """
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return (
        "bfloat16" if jax.default_backend() == "cpu" and features.get("AVX512BF16") else "float32"
    )


def readers() -> int:
    """How many threads should read audio: one for each core that Slurm or a container allows."""
    return min(int(joblib.cpu_count()), _MOST_READERS)


def one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    """Keeps NumPy's products in the calling thread. BLAS's idle threads spin on the other cores."""
    return _blas().limit(limits=1)


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def limit_cpu_threads(count: int) -> None:
    """Sizes the process's XLA thread pool, if JAX has not yet computed. 0 leaves it alone."""
    if count > 0:
        os.environ.setdefault("PJRT_NPROC", str(count))


def expects_accelerator() -> bool:
    """Whether the machine seems set to compute on a GPU or TPU. Asking does not start JAX."""
    present = _has_nvidia_gpu() or importlib.util.find_spec("libtpu") is not None
    return present and jax.config.values["jax_platforms"] != "cpu"


def keep_freed_memory() -> None:
    """Has glibc reuse freed memory, in this whole process.

    XLA allocates a CPU step's scratch space anew on each call. By default glibc maps and unmaps
    blocks that large, and the page faults take a third of a recurrent model's step. Blocks of
    half a gigabyte are still mapped, since the holes that they leave would double the peak.

    All threads then allocate under one lock. That makes tokenising in parallel slower than in one
    thread, so it is turned off.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mmap_max, arena_max = -1, -3, -4, -8  # From malloc.h.
        set_option = ctypes.CDLL(None).mallopt
        set_option(trim_threshold, 2**31 - 1)
        set_option(arena_max, 1)
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        if not set_option(mmap_threshold, 2**29):  # glibc before 2.35 allows at most 32 MB.
            set_option(mmap_max, 0)


def cache_compiled_code() -> None:
    """Keeps compiled code in jaxmer's cache, unless JAX was given a folder for it.

    JAX meets a damaged entry with a warning, and compiles again, but never replaces the entry. So
    that warning deletes it, just before JAX would store the new one.
    """
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder, show = storage.cache_folder() / "compiled", warnings.showwarning
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

    def mend_or_show(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        if not (fault := _CACHE_FAULT.match(str(message))):
            show(message, *args, **kwargs)
        elif fault[1] == "writing":
            warn_once(f"Compiled code cannot be kept in {folder}, so each run compiles again.")
        else:
            with contextlib.suppress(OSError):
                for entry in folder.glob(f"{glob.escape(fault[2])}-*"):
                    entry.unlink()

    warnings.filterwarnings("always", _CACHE_FAULT.pattern)
    warnings.showwarning = mend_or_show


def prefer_determinism() -> None:
    """Has a GPU give the same bits in every run, if JAX has not yet computed.

    `JAXMER_DETERMINISTIC=0` lets XLA use its quicker kernels, whose sums come in any order.
    """
    wanted, flags = os.environ.get("JAXMER_DETERMINISTIC") or "1", os.environ.get("XLA_FLAGS", "")
    if wanted not in ("0", "1"):
        raise JaxmerError(f"JAXMER_DETERMINISTIC must be 0 or 1, not {wanted!r}")
    # XLA takes a value that does not start with a dash for the name of a file of flags.
    extensible = flags.lstrip()[:1] in ("", "-") and _DETERMINISTIC not in flags
    if wanted == "1" and extensible and _has_nvidia_gpu():
        os.environ["XLA_FLAGS"] = f"{flags} {_DETERMINISTIC}=true".strip()


def warn_of_idle_gpu() -> None:
    """Says so if this machine has an NVIDIA GPU and JAX runs on the CPU."""
    if not _has_nvidia_gpu() or jax.default_backend() != "cpu":
        return
    if platforms := jax.config.values["jax_platforms"]:
        cause = f"JAX_PLATFORMS is {platforms}"
    elif importlib.util.find_spec("jax_plugins"):
        cause = "JAX's CUDA build could not use it; check nvidia-smi and CUDA_VISIBLE_DEVICES"
    else:
        cause = (
            "JAX's CUDA build is missing; run launch/local.sh, or install jaxmer's extra cuda "
            "(cuda12 for a driver before 580, or a card before Turing)"
        )
    warn_once(f"This machine has an NVIDIA GPU, but the job runs on the CPU: {cause}.")


def _has_nvidia_gpu() -> bool:
    return any(map(os.path.exists, _NVIDIA_FILES))
