"""Evaluation beside a running job."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.training.checkpoints import CheckpointError
from jaxmer.training.workdir import NotValidatedError, Workdir

POLL_SECONDS = 1.0
_BUCKET_POLL_SECONDS = 15.0
_UNSCORED = ("lyrics2vec", "bilm", "recurrent")  # Stages that have no scores of their own.


def _pause(workdir: Workdir) -> None:
    time.sleep(_BUCKET_POLL_SECONDS if storage.is_remote(workdir.path) else POLL_SECONDS)


def wait_for_start(workdir: Workdir) -> None:
    if not (workdir.path / "config.json").exists():
        storage.require_unused(workdir.path, "it is no jaxmer workdir")
        logger.info("Waiting for a job to start in %s.", workdir.path)
    while not (workdir.path / "config.json").exists():
        _pause(workdir)


def follow(
    workdir: Workdir, evaluate: Callable[[str, int], dict[str, Any]], only: str | None
) -> Iterator[dict[str, Any]]:
    """Scores each stage's latest checkpoint whenever it changes, and once more after the job."""
    wait_for_start(workdir)
    scored: set[tuple[str, int]] = set()
    running = True
    while running:
        running = workdir.is_running()  # Asked first, so that the last save is not missed.
        for stage, steps in workdir.stages().items():
            passed = stage.startswith(_UNSCORED) or stage.endswith("_refit")
            passed = passed or only not in (None, stage)
            if passed or (stage, steps[-1]) in scored:
                continue
            scored.add((stage, steps[-1]))
            logger.info("Evaluating %s at step %s.", stage, f"{steps[-1]:,}")
            try:
                yield evaluate(stage, steps[-1])
            except (CheckpointError, NotValidatedError):  # The job may have deleted it meanwhile.
                if not running:
                    raise
        if running:
            _pause(workdir)
    if not scored:
        raise FileError(workdir.path, f"no checkpoint of {only!r}" if only else "no checkpoint")
