"""The devices that a job runs on, and how a batch is shared among them."""

import ctypes
import math
import os
import platform
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.features.batches import WHOLE
from jaxmer.training import hosts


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


def cache_compiled_code() -> None:
    """Keeps compiled code in jaxmer's cache, unless JAX was given a folder for it."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(storage.cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def sharing(count: int, *, local: bool = False) -> list[jax.Device]:
    """The devices among which `count` examples divide evenly: of the whole job, or `local` ones."""
    available = jax.local_devices() if local else jax.devices()
    if not local and hosts.several() and count % len(available):
        raise JaxmerError(
            f"{count} examples cannot be shared among this job's {len(available)} devices; "
            "raise --config.train.batch_size to a multiple, or use the preset pod"
        )
    return available[: math.gcd(len(available), count)]


def mesh(batch_size: int, *, local: bool = False) -> Mesh:
    return Mesh(np.array(sharing(batch_size, local=local)), ("data",))


def everywhere(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Copies arrays that every process holds to every device, unless they are there."""
    sharding = everywhere(mesh)

    def place(leaf: Any) -> jax.Array:
        if getattr(leaf, "sharding", None) == sharding:
            return leaf
        return jax.make_array_from_callback(np.shape(leaf), sharding, np.asarray(leaf).__getitem__)

    return jax.tree.map(place, tree)


def shard(batch: Mapping[str, Any], mesh: Mesh) -> dict[str, jax.Array]:
    """Gives each device its examples. Of `LazyRows`, a process reads only its devices' share."""
    split = NamedSharding(mesh, PartitionSpec("data"))
    return {
        name: jax.make_array_from_callback(
            array.shape, everywhere(mesh) if name in WHOLE else split, array.__getitem__
        )
        for name, array in batch.items()
    }
