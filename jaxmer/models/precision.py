"""The precision at which trained models score."""

import contextlib
from collections.abc import Iterator

import jax


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Has float32 products and convolutions computed in float32 on every device, as on a CPU.

    By default a TPU rounds their operands to bfloat16 and a recent GPU to TF32, which moves the
    audio model's probabilities by up to 0.17 and 0.02. The precision is fixed in each operation as
    it is traced, so as a decorator this holds under a caller's own `jax.jit` or `jax.grad`.
    """
    with jax.default_matmul_precision("highest"):
        yield
