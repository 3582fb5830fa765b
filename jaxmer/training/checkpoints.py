"""Checkpoints of one stage. All use of Orbax is in this module."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxmer.errors import FileError

History = list[dict[str, float]]
"""The metrics logged so far, each entry with its `step`."""


class Checkpoints:
    """Each checkpoint holds the state, its history, and a checksum, which Orbax does not keep."""

    def __init__(self, folder: Path, *, keep: int | None = None) -> None:
        """Without `keep`, the number of checkpoints to keep, this only reads."""
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep,
            read_only=keep is None,
            create=keep is not None,
            cleanup_tmp_directories=keep is not None,
            enable_async_checkpointing=False,
        )
        self._manager = (
            ocp.CheckpointManager(folder.resolve(), options=options)
            if keep or folder.is_dir()
            else None
        )

    @property
    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps()) if self._manager else []

    def save(self, step: int, state: Any, history: History) -> None:
        assert self._manager
        state = jax.device_get(state)
        record = {"sha256": _checksum(state), "history": history}
        saved = self._manager.save(
            step,
            args=ocp.args.Composite(
                state=ocp.args.StandardSave({"state": state}), record=ocp.args.JsonSave(record)
            ),
        )
        if not saved:
            raise FileError(self._folder / str(step), "checkpoint exists already")

    def restore(self, step: int | None = None) -> tuple[int, Any, History]:
        """Returns the step (by default the latest), the state as NumPy arrays, and the history."""
        if not self._manager or not self.steps:
            raise FileError(self._folder, "no checkpoint", "run the training command first")
        step = self.steps[-1] if step is None else step
        if step not in self.steps:
            raise FileError(
                self._folder,
                f"no checkpoint of step {step}",
                f"kept: {', '.join(map(str, self.steps))}",
            )
        advice = "delete that folder to go back to the checkpoint before it"
        try:
            found = self._manager.restore(
                step,
                args=ocp.args.Composite(
                    state=ocp.args.StandardRestore(), record=ocp.args.JsonRestore()
                ),
            )
            state, checksum, history = (
                found["state"]["state"],
                found["record"]["sha256"],
                found["record"]["history"],
            )
        except Exception as error:  # Orbax and TensorStore raise all kinds for a broken file.
            raise FileError(self._folder / str(step), "damaged checkpoint", advice) from error
        if _checksum(state) != checksum:
            raise FileError(self._folder / str(step), "damaged checkpoint", advice)
        return step, state, history


def _checksum(state: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(state):
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()
