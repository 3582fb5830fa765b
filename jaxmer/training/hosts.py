"""The processes of one job, on JAX's distributed runtime. Process 0 leads.

All processes train. The leader alone prepares data, saves and reports. The others wait for it at
the runtime's key-value store, which unlike a collective has no time-out.
"""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src.distributed import global_state  # The store has no public name.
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
    env = os.environ
    try:
        heartbeat = int(env.get("JAXMER_HEARTBEAT", 100))
        if address := env.get("JAXMER_COORDINATOR"):
            count, index = int(env["JAXMER_PROCESSES"]), int(env["JAXMER_PROCESS"])
    except (KeyError, ValueError) as error:
        raise JaxmerError(
            "JAXMER_PROCESSES and JAXMER_PROCESS must be set with JAXMER_COORDINATOR, "
            "and they and JAXMER_HEARTBEAT must be whole numbers"
        ) from error
    if address:
        jax.distributed.initialize(
            address,
            count,
            index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
            heartbeat_timeout_seconds=heartbeat,
        )
    elif env.get("JAXMER_CLUSTER") == "tpu":
        jax.distributed.initialize(heartbeat_timeout_seconds=heartbeat)
    elif env.get("JAXMER_CLUSTER"):
        raise JaxmerError(f"JAXMER_CLUSTER must be tpu, not {env['JAXMER_CLUSTER']!r}")


def several() -> bool:
    return jax.distributed.is_initialized() and jax.process_count() > 1


def is_leader() -> bool:
    return not several() or jax.process_index() == 0


def on_leader(work: Callable[[], _T]) -> _T:
    """Runs `work` on the leader. Every process gets its result, a JSON value, or its error."""
    if not several():
        return work()
    store: Any = global_state.client
    key = f"jaxmer/{next(_turns)}"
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
        store: Any = global_state.client
        store.wait_at_barrier(f"jaxmer/{next(_turns)}", 2**31 - 1)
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
