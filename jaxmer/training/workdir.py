"""A run's folder: its settings, the fingerprint of its data, its checkpoints, and its owner."""

import contextlib
import dataclasses
import os
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from etils import epath
from ml_collections import ConfigDict

from jaxmer import provenance, settings, storage
from jaxmer.errors import FileError, Stopped
from jaxmer.training import hosts, loop
from jaxmer.training.checkpoints import Checkpoints, History
from jaxmer.version import __version__

FORMAT = 2
_OWNER, _RUNNING = ".owner", ".running"


class NotValidatedError(FileError):
    """A stage has a checkpoint, but has not yet been scored on validation data."""


class Stage(NamedTuple):
    """One thing that a job trains, with checkpoints of its own."""

    name: str
    task: loop.Task
    schedule: loop.Schedule


@dataclasses.dataclass(frozen=True)
class Best:
    """Of a Flax model's checkpoint, the variables that had done best on validation."""

    variables: dict[str, Any]
    step: int
    best_score: float
    best_step: float
    history: History

    def validation(self, metric: str) -> float | None:
        """The validation score that was logged for these variables."""
        entries = (entry for entry in self.history if entry["step"] == self.best_step)
        return next(entries, {}).get(f"validation/{metric}")

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "variables"}


class Workdir:
    """The folder of one run, on a disk or in a bucket."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = storage.place(path)
        self._record = self.path / "config.json"
        self._job = uuid.uuid4().hex.encode()

    def record(self) -> dict[str, Any]:
        return storage.read_versioned(self._record, "workdir", FORMAT)

    def config(self) -> ConfigDict:
        return settings.complete(self.record()["config"])

    def environments(self) -> list[dict[str, Any]]:
        """The `provenance.environment` of the first start, and of each resumption that changed it.

        Of a start before 0.4.0, only jaxmer's version is known.
        """
        record = self.record()
        return list(record.get("environments", [{"jaxmer": record["jaxmer"]}]))

    def used(self) -> set[str]:
        """The names of the corpora and pretrained weights that the run has used."""
        return set(self.record().get("used", ()))

    def note_used(self, names: Collection[str]) -> None:
        """Adds to `used`, so that a later start still cites what only a finished stage needed."""

        def write() -> None:
            if not (known := self.used()).issuperset(names):
                self._require_ownership()
                storage.write_json(self._record, self.record() | {"used": sorted({*known, *names})})

        hosts.on_leader(write)

    def checkpoints(self, stage: str) -> Checkpoints:
        return Checkpoints(self.path / "checkpoints" / stage)

    def stages(self) -> dict[str, list[int]]:
        """The kept steps of each stage that has any."""
        folder = self.path / "checkpoints"
        names = sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []
        return {name: steps for name in names if (steps := self.checkpoints(name).steps)}

    def trained(self, known: Sequence[str], only: str | None = None) -> list[str]:
        """Those of the `known` stages that have a checkpoint, or `only` that one."""
        names = [name for name in known if self.checkpoints(name).steps]
        if not names or (only and only not in names):
            reason = f"no trained model {only!r}" if only else "no trained model"
            raise FileError(self.path, reason, f"it has: {', '.join(names) or 'none yet'}")
        return [only] if only else names

    def best(self, stage: str, step: int | None = None) -> Best:
        found, state, history = self.checkpoints(stage).restore(step)
        if not history:
            raise NotValidatedError(
                self.path / "checkpoints" / stage, "not validated yet", "let it train on"
            )
        scores = (float(state["progress"][key]) for key in ("best_score", "best_step"))
        return Best(state["best"], found, next(scores), next(scores), history)

    def results(self, stage: str | None, step: int | None, data: ConfigDict | None) -> epath.Path:
        """Where an evaluation goes. Only that of the whole run on its own data is the run's."""
        parts = [stage, str(step or self.checkpoints(stage).steps[-1])] if stage else []
        if data is not None:
            parts += ["data", storage.digest(data.to_dict())[:8]]
        return self.path / "evaluations" / "-".join(parts) if parts else self.path

    def write_json(self, name: str, value: Any) -> None:
        hosts.on_leader(lambda: storage.write_json(self.path / name, value))

    def write_arrays(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Writes `<name>.safetensors`, unless an earlier start of the run has."""
        if not (path := self.path / f"{name}.safetensors").exists():
            storage.write_bytes(path, safetensors.numpy.save(dict(arrays)))

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        path = self.path / f"{name}.safetensors"
        try:
            return safetensors.numpy.load(path.read_bytes())
        except (OSError, safetensors.SafetensorError) as error:
            raise FileError(path, "missing or damaged") from error

    def train(self, stage: str, task: loop.Task, schedule: loop.Schedule) -> None:
        loop.train(
            task,
            schedule,
            name=stage,
            checkpoints=self.path / "checkpoints" / stage,
            events=self.path / "tensorboard" / stage,
            before_saving=self._require_ownership,
        )

    def check(self, config: ConfigDict, data: Mapping[str, str] | None = None) -> None:
        """Refuses a folder that holds something else, or a run with other settings or data.

        The data may have moved: it is known by its fingerprints, not by its paths.
        """
        if not self._record.exists():
            storage.require_unused(self.path, "give --workdir a new or empty folder")
            return
        record = self.record()
        before, now = settings.defining(self.config()), settings.defining(config)
        differences = [
            f"{key} was {before[key]!r} and is now {now[key]!r}"
            for key in before
            if key in now and before[key] != now[key]
        ]
        differences += [
            f"the {name} were ({record['data'][name]}) and are now ({fingerprint})"
            for name, fingerprint in (data or {}).items()
            if record["data"].get(name, fingerprint) != fingerprint
        ]
        if differences:
            detail = "; ".join(differences) + ". Give --workdir a new folder"
            raise FileError(self.path, "holds another run", detail)

    @contextlib.contextmanager
    def claim(self, config: ConfigDict, data: Mapping[str, str]) -> Iterator[None]:
        """Starts or continues this run.

        A local folder is locked against other jobs. In a bucket a lock would outlive a preempted
        job, so the newest job takes over, and an older one stops before it next saves.
        """

        def begin() -> None:
            self.check(config, data)
            if storage.is_remote(self.path):
                storage.write_bytes(self.path / _OWNER, self._job)
                stack.callback(self._sign_off)
            else:
                stack.enter_context(storage.locked(Path(self.path, ".lock"), wait=False))
                stack.enter_context(storage.locked(Path(self.path, _RUNNING)))
            self.check(config, data)  # Another job may have come and gone since the first look.
            earlier = self.record() if self._record.exists() else {"data": {}}
            environments = self.environments() if self._record.exists() else []
            if environments[-1:] != [provenance.environment()]:
                environments.append(provenance.environment())
            record: dict[str, Any] = {"kind": "workdir", "format": FORMAT, "jaxmer": __version__}
            record |= {"environments": environments, "used": earlier.get("used", [])}
            record |= {"data": earlier["data"] | dict(data), "config": config.to_dict()}
            storage.write_json(self._record, record)

        with contextlib.ExitStack() as stack:
            hosts.on_leader(begin)
            if not self._record.exists():
                raise FileError(self.path, "not shared", "every host must see the same workdir")
            self.check(config, data)  # Each host has read the data for itself.
            try:
                yield
            except Stopped:
                if storage.is_remote(self.path):
                    stack.pop_all()  # Preempted: a follower should wait for the next job.
                raise

    def _owned(self) -> bool:
        owner = self.path / _OWNER
        return not storage.is_remote(owner) or (owner.exists() and owner.read_bytes() == self._job)

    def _require_ownership(self) -> None:
        if not self._owned():
            raise FileError(self.path, "taken over by a newer job", "this one stops")

    def _sign_off(self) -> None:
        if self._owned():
            (self.path / _OWNER).unlink()

    def is_running(self) -> bool:
        """Whether a job holds this run. Asking keeps no job out."""
        if storage.is_remote(self.path):
            return (self.path / _OWNER).exists()
        try:
            with storage.locked(Path(self.path, _RUNNING), wait=False):
                return False
        except storage.InUseError:
            return True
