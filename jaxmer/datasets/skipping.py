"""How the files and rows that cannot be used are reported."""

import collections
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from jaxmer.errors import FileError, JaxmerError
from jaxmer.log import logger

_MOST_NAMED = 10
_T = TypeVar("_T")


def separate(found: Iterable[_T | FileError]) -> tuple[list[_T], list[FileError]]:
    """What was read, and the errors."""
    items: list[_T] = []
    errors: list[FileError] = []
    for each in found:
        if isinstance(each, FileError):
            errors.append(each)
        else:
            items.append(each)
    return items, errors


def report(errors: Sequence[FileError]) -> collections.Counter[str]:
    """Logs the first few, and counts all by their reason."""
    for error in errors[:_MOST_NAMED]:
        logger.warning("Skipped %s", error)
    if len(errors) > _MOST_NAMED:
        more = len(errors) - _MOST_NAMED
        logger.warning("Skipped %d more files; `jaxmer read` names them all.", more)
    return collections.Counter(error.reason for error in errors)


def nothing_read(folder: Path, errors: Sequence[FileError], if_none: str = "") -> JaxmerError:
    """The error for a folder that gave nothing. With no `errors`, its reason is `if_none`."""
    if len(errors) < 2:
        return errors[0] if errors else FileError(folder, if_none)
    return FileError(
        folder, f"none of its {len(errors):,} files can be read", f"the first: {errors[0]}"
    )
