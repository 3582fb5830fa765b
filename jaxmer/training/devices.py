"""The devices that a job runs on, and how a batch is shared among them."""

import collections
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxmer import backend
from jaxmer.errors import JaxmerError
from jaxmer.features.batches import WHOLE
from jaxmer.log import logger, warn_once
from jaxmer.training import hosts


def set_up_process(cpu_threads: int = 0) -> None:
    """Readies a process of the command line for training. Call it before JAX first computes."""
    backend.limit_cpu_threads(cpu_threads)
    if not backend.expects_accelerator():
        backend.keep_freed_memory()
    backend.cache_compiled_code()
    backend.prefer_determinism()
    hosts.join()


def announce() -> None:
    """Logs the devices of the whole job, and any GPU that it leaves idle."""
    kinds = collections.Counter(device.device_kind for device in jax.devices())
    listed = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    processes = f", in {jax.process_count()} processes" if hosts.several() else ""
    logger.info("Devices: %s%s.", listed, processes)
    backend.warn_of_idle_gpu()


def sharing(count: int, *, local: bool = False) -> list[jax.Device]:
    """The devices among which `count` examples divide evenly: of the whole job, or `local` ones."""
    available = jax.local_devices() if local else jax.devices()
    if not local and hosts.several() and count % len(available):
        raise JaxmerError(
            f"{count} examples cannot be shared among this job's {len(available)} devices; "
            "raise --config.train.batch_size to a multiple, or use the preset pod"
        )
    used = math.gcd(len(available), count)
    if used < len(available) and not local and available[0].platform != "cpu":
        warn_once(
            f"Only {used} of {len(available)} devices train, since {count} examples must divide "
            "evenly among them; change --config.train.batch_size to use all."
        )
    return available[:used]


def mesh(batch_size: int, *, local: bool = False) -> Mesh:
    """The devices that share a batch, along one axis, `data`."""
    return Mesh(np.array(sharing(batch_size, local=local)), ("data",))


def everywhere(mesh: Mesh) -> NamedSharding:
    """The sharding of an array that each device holds whole."""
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
