"""The machine that a job runs on."""

import ctypes
import os
import platform


def limit_cpu_threads(count: int) -> None:
    """Sizes the process's XLA thread pool, if JAX has not yet computed. 0 leaves it alone."""
    if count > 0:
        os.environ.setdefault("PJRT_NPROC", str(count))


def keep_freed_memory() -> None:
    """Has glibc reuse freed memory, in this whole process.

    XLA allocates a CPU step's scratch space anew on each call. By default glibc maps and unmaps
    blocks that large, and the page faults take a third of a recurrent model's step.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # From malloc.h.
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
