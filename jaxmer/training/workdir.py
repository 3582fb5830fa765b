"""A run's folder: its settings, the fingerprint of its data, and its stages' checkpoints."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.training import loop
from jaxmer.version import __version__

FORMAT = 1


class Workdir:
    def __init__(self, path: str | Path) -> None:
        if "://" in str(path):
            raise JaxmerError(f"{path}: a workdir must be a local folder")
        self.path = Path(path).expanduser()

    def record(self) -> dict[str, Any]:
        return storage.read_versioned(self.path / "config.json", "workdir", FORMAT)

    def config(self) -> ConfigDict:
        return ConfigDict(self.record()["config"])

    def checkpoints(self, stage: str) -> Path:
        return self.path / "checkpoints" / stage

    def train(self, stage: str, task: loop.Task, schedule: loop.Schedule) -> None:
        events = self.path / "tensorboard" / stage
        loop.train(task, schedule, name=stage, checkpoints=self.checkpoints(stage), events=events)

    def check(self, config: ConfigDict, data: Mapping[str, str] | None = None) -> None:
        """Refuses a folder that holds something else, or a run with other settings or data.

        The data may have moved: it is known by its fingerprints, not by its paths.
        """
        if not (self.path / "config.json").exists():
            storage.require_unused(self.path, "give --workdir a new or empty folder")
            return
        record = self.record()
        before, now = settings.flatten(record["config"]), settings.flatten(config)
        differences = [
            f"{key} was {before[key]!r} and is now {now[key]!r}"
            for key in before
            if key in now
            and before[key] != now[key]
            and key not in (*settings.RESUMABLE, *settings.PATHS)
        ]
        differences += [
            f"the {name} were ({record['data'].get(name)}) and are now ({fingerprint})"
            for name, fingerprint in (data or {}).items()
            if record["data"].get(name) != fingerprint
        ]
        if differences:
            raise FileError(
                self.path,
                "holds another run",
                "; ".join(differences) + ". Give --workdir a new folder",
            )

    @contextlib.contextmanager
    def claim(self, config: ConfigDict, data: Mapping[str, str]) -> Iterator[None]:
        """Starts or continues this run, and keeps other jobs out meanwhile."""
        self.check(config, data)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(storage.locked(self.path / ".lock", wait=False))
            except BlockingIOError as error:
                raise FileError(self.path, "in use by another job") from error
            self.check(config, data)  # Another job may have come and gone since the first look.
            record = {
                "kind": "workdir",
                "format": FORMAT,
                "jaxmer": __version__,
                "data": dict(data),
            }
            storage.write_json(self.path / "config.json", record | {"config": config.to_dict()})
            yield
