"""The processes of one job, on JAX's distributed runtime. Process 0 leads.

All processes train. The leader alone prepares data, saves and reports. The others wait for it at
the runtime's key-value store, which unlike a collective has no time-out.
"""

import contextlib
import functools
import itertools
import json
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxmer.errors import JaxmerError

_T = TypeVar("_T")
_POLL_MS = 60_000
_turns = itertools.count()


def join() -> None:
    """Joins the job that the environment describes, if any. Call it before JAX first computes.

    `JAXMER_COORDINATOR` (host:port), `JAXMER_PROCESSES` and `JAXMER_PROCESS` describe a job
    outright. Only `JAXMER_CLUSTER=tpu` lets JAX ask its surroundings.
    """
    address, cluster = os.environ.get("JAXMER_COORDINATOR"), os.environ.get("JAXMER_CLUSTER")
    if not (address or cluster) or jax.distributed.is_initialized():
        return
    heartbeat = _whole_number("JAXMER_HEARTBEAT", default="100")
    # XLA's service would catch SIGTERM and do nothing about it. The loop has a handler of its own.
    jax.config.update("jax_enable_preemption_service", False)
    if address:
        _join_at(address, heartbeat)
    elif cluster == "tpu":
        jax.distributed.initialize(heartbeat_timeout_seconds=heartbeat)
    else:
        raise JaxmerError(f"JAXMER_CLUSTER must be tpu, not {cluster!r}")


def _whole_number(variable: str, default: str = "") -> int:
    text = os.environ.get(variable, default)
    if not text.isdecimal():
        raise JaxmerError(f"{variable} must be set to a whole number, not {text!r}")
    return int(text)


def _join_at(address: str, heartbeat: int) -> None:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal():
        raise JaxmerError(f"JAXMER_COORDINATOR must be host:port, not {address!r}")
    count, index = _whole_number("JAXMER_PROCESSES"), _whole_number("JAXMER_PROCESS")
    if index >= count:
        raise JaxmerError(f"JAXMER_PROCESS counts from 0, so it must be under {count}, not {index}")
    private = host in ("localhost", "[::1]") or host.startswith("127.")
    jax.distributed.initialize(
        address,
        count,
        index,
        cluster_detection_method="deactivate",
        # To a node, its own name is often 127.0.1.1. So for a name, JAX listens on all addresses.
        coordinator_bind_address=address if private else None,
        heartbeat_timeout_seconds=heartbeat,
    )
    if not private:
        _route_cpu_collectives(host, is_last=index == count - 1)


def _route_cpu_collectives(coordinator: str, *, is_last: bool) -> None:
    """Has Gloo listen where other nodes reach this one, if this node's name leads to loopback.

    The leader's own node cannot look up its outer address, so the last process tells it.
    """
    if is_last:
        _store().key_value_set("jaxmer/coordinator", _ipv4(coordinator))
    leader = _store().blocking_key_value_get("jaxmer/coordinator", _POLL_MS)
    if not leader or not _ipv4(socket.gethostname()).startswith("127."):
        return
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((leader, 1))  # This chooses a route, and sends nothing.
        own = probe.getsockname()[0]

    from jax._src import lib, xla_bridge  # JAX has no setting for Gloo's address.

    gloo = lib._jax.make_gloo_tcp_collectives(_store(), hostname=own)
    client = functools.partial(xla_bridge.make_cpu_client, gloo)
    xla_bridge.register_backend_factory("cpu", client, fail_quietly=False)


def _ipv4(host: str) -> str:
    """The host's IPv4 address, or nothing if it has none."""
    try:
        return socket.gethostbyname(host)
    except socket.gaierror:
        return ""


def _store() -> Any:
    """The runtime's key-value store. It has no public name, so only a joined job imports it."""
    from jax._src.distributed import global_state

    return global_state.client


def several() -> bool:
    return jax.distributed.is_initialized() and jax.process_count() > 1


def is_leader() -> bool:
    return not several() or jax.process_index() == 0


def on_leader(work: Callable[[], _T]) -> _T:
    """Runs `work` on the leader. Every process gets its result, a JSON value, or its error."""
    if not several():
        return work()
    store, key = _store(), f"jaxmer/{next(_turns)}"
    if is_leader():
        try:
            result = work()
        except (JaxmerError, OSError) as error:
            store.key_value_set(key, json.dumps({"error": str(error)}))
            any_host([False])  # The store ends with this process, so all must have read it.
            raise
        store.key_value_set(key, json.dumps({"result": result}))
        return result
    while True:
        try:
            answer = json.loads(store.blocking_key_value_get(key, _POLL_MS))
            break
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise
    if "error" in answer:
        any_host([False])
        raise JaxmerError(answer["error"])
    return answer["result"]


def leader_first(load: Callable[[], _T]) -> _T:
    """Runs `load` on the leader, and then on the others, which find a shared cache filled."""
    loaded: list[_T] = []
    on_leader(lambda: loaded.append(load()))
    if several():
        loaded = loaded or [load()]
        _store().wait_at_barrier(f"jaxmer/{next(_turns)}", 2**31 - 1)
    return loaded[0]


def any_host(flags: Sequence[bool]) -> list[bool]:
    """For each flag, whether some process raised it."""
    if not several():
        return list(flags)
    return list(multihost_utils.process_allgather(np.array(flags)).any(0))


@contextlib.contextmanager
def naming_lost_contact() -> Iterator[None]:
    """Words the failure of a collective, which is how the death of another process shows."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if several() and any(sign in str(error) for sign in ("Gloo", "NCCL", "UNAVAILABLE")):
            raise JaxmerError(
                "lost contact with another process of this job; the same command resumes it"
            ) from error
        raise
