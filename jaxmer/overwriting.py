"""The check that no command writes over one of its own inputs."""

import os
from collections.abc import Iterable
from pathlib import Path

from jaxmer.errors import FileError


class Outputs:
    """The files that a command will write or delete, whatever names or links lead to them.

    Args:
        paths: The command's outputs. One that does not exist yet can harm no input.
    """

    def __init__(self, paths: Iterable[str | Path]) -> None:
        self._existing = set(filter(None, map(identity, paths)))

    def refuse(self, inputs: Iterable[str | Path]) -> None:
        """Raises `FileError` if one of `inputs` is also an output."""
        for path in inputs if self._existing else ():
            if identity(path) in self._existing:
                detail = "this command would write over it; give --out another place"
                raise FileError(path, "an input is also an output", detail)


def identity(path: str | Path) -> tuple[int, int] | None:
    """What all the names of one file or folder share, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
