"""Checkpoints of one stage. All use of Orbax is in this module.

A checkpoint is `<step>/state/`, which Orbax writes, and then `<step>/record/metadata`, with the
history and the checksums that Orbax does not keep. It exists once its record does, so a save needs
no renaming of folders, which a bucket lacks.
"""

import hashlib
import itertools
import json
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.migrations import workdirs as migrations

History = list[dict[str, float]]
"""The metrics logged so far, each entry with its `step`."""

Checkpoint = tuple[int, Any, History]
"""The step, the state as NumPy arrays, and the history."""

_RECORD = "record/metadata"


class CheckpointError(FileError):
    """The checkpoint that was asked for is missing or damaged."""


class Checkpoints:
    """The checkpoints in one stage's folder, on a disk or in a bucket."""

    def __init__(self, folder: storage.Place) -> None:
        self._folder = storage.place(folder)

    @property
    def steps(self) -> list[int]:
        """Those that have a checkpoint, in rising order."""
        return sorted(int(path.name) for path in self._numbered() if (path / _RECORD).exists())

    def _numbered(self) -> list[Any]:
        found = self._folder.iterdir() if self._folder.is_dir() else ()
        return [path for path in found if path.name.isdecimal()]

    def save(self, step: int, state: Any, history: History, *, keep: int) -> None:
        """Saves, and only then deletes all but the latest `keep`."""
        target = self._folder / str(step)
        if step in self.steps:
            raise FileError(target, "checkpoint exists already")
        for path in self._numbered():
            if not (path / _RECORD).exists():  # A save or a deletion that was cut short.
                path.rmtree()
        state = jax.device_get(state)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch) if storage.is_remote(target) else Path(target).resolve()
                _checkpointer().save(folder / "state", args=ocp.args.StandardSave({"state": state}))
                arrays, files = _arrays_checksum(state), _files_checksum(folder, history)
                if storage.is_remote(target):
                    _copy(folder / "state", target)
            record = {"sha256": arrays, "seal": files, "history": history}
            storage.write_json(target / _RECORD, record)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as ValueError.
            if target.exists():
                target.rmtree()
            cause = getattr(error, "strerror", None) or str(error).partition(" [")[0]
            raise FileError(
                target, "cannot save", f"{cause}. Earlier checkpoints are whole"
            ) from error
        for old in self.steps[:-keep]:
            (self._folder / str(old) / _RECORD).unlink()
            (self._folder / str(old)).rmtree()

    def restore(self, step: int | None = None) -> Checkpoint:
        """The given step, or else the latest that is whole."""
        steps = self.steps
        if not steps:
            raise CheckpointError(self._folder, "no checkpoint", "run the training command first")
        if step is None:
            for newer in steps[:0:-1]:
                try:
                    return self._read(newer)
                except CheckpointError as error:
                    logger.warning("%s. Using the one before it.", error)
            step = steps[0]
        if step not in steps:
            kept = ", ".join(map(str, steps))
            raise CheckpointError(self._folder, f"no checkpoint of step {step}", f"kept: {kept}")
        return self._read(step)

    def recover(self) -> Checkpoint | None:
        """The latest whole checkpoint, if any. Damaged ones after it are set aside."""
        for step in reversed(self.steps):
            try:
                return self._read(step)
            except CheckpointError as error:
                names = (f"{step}.damaged{count or ''}" for count in itertools.count())
                aside = next(self._folder / n for n in names if not (self._folder / n).exists())
                (self._folder / str(step)).rename(aside)
                logger.warning("%s. It is set aside as %s.", error, aside.name)
        return None

    def _read(self, step: int) -> Checkpoint:
        source = self._folder / str(step)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, str(step))
            if storage.is_remote(source):
                _copy(source, Path(scratch))  # A failed download is no damage.
            else:
                folder = Path(source).resolve()
            try:
                record = json.loads((folder / _RECORD).read_bytes())
                history, checksum = record["history"], record["sha256"]
                checks_files = migrations.has_file_checksums(record)
                if checks_files and record["seal"] != _files_checksum(folder, history):
                    raise ValueError("The files have changed.")
                found = _checkpointer().restore(folder / "state", args=ocp.args.StandardRestore())
                if _arrays_checksum(found["state"]) != checksum:
                    raise ValueError("The arrays have changed.")
            except (MemoryError, PermissionError):
                raise
            except Exception as error:  # Orbax and TensorStore raise all kinds for a broken file.
                raise CheckpointError(source, "damaged checkpoint") from error
        return step, found["state"], history


def _checkpointer() -> ocp.Checkpointer:
    """Every process holds the whole state, so each reads, and the leader writes, on its own."""
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    return ocp.Checkpointer(
        ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )


def _copy(source: storage.Place, into: storage.Place) -> None:
    for name, file in storage.files_under(source):
        storage.write_bytes(into / name, file.read_bytes())


def _files_checksum(folder: Path, history: History) -> str:
    """Covers the history and every file, but for the hidden ones that file browsers leave."""
    files = {
        name: storage.file_digest(file)
        for name, file in storage.files_under(folder / "state")
        if not file.name.startswith(".")
    }
    return storage.digest([files, history])


def _arrays_checksum(state: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(state):
        digest.update(np.ascontiguousarray(leaf).view(np.uint8).data)  # bfloat16 has no buffer.
    return digest.hexdigest()
