"""The progress of long work: a bar on a terminal, and otherwise a message each minute."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

import tqdm

from jaxmer.log import logger

_LOG_SECONDS = 60


class _Logged(tqdm.tqdm):
    """Gives each state of a bar to the logger, and never erases it."""

    external_write_mode = contextlib.nullcontext

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            logger.info(str(self))  # Formatted now: a handler may keep the record for later.
        return False


def progress(
    items: Iterable[Any] | None = None, title: str = "", total: int | None = None, **options: Any
) -> tqdm.tqdm:
    """A `tqdm` bar with the time left, which takes any of its other options.

    Args:
        items: What iterating over the bar yields. Without them, call its `update`.
        title: Of the work.
        total: The amount of work, if `items` has no length.
    """
    options |= {"leave": False, "miniters": 1, "smoothing": 0.02}
    if sys.stderr.isatty():
        return tqdm.tqdm(items, title, total, **options)
    options |= {"mininterval": _LOG_SECONDS, "delay": _LOG_SECONDS, "ncols": 0}
    return _Logged(items, title, total, **options)
