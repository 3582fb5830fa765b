"""The machine that a job runs on."""

import os


def limit_cpu_threads(count: int) -> None:
    """Sizes the process's XLA thread pool, if JAX has not yet computed. 0 leaves it alone."""
    if count > 0:
        os.environ.setdefault("PJRT_NPROC", str(count))
