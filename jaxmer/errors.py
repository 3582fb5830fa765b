"""The errors that a user can mend. The command line prints them without a traceback."""

from os import PathLike


class JaxmerError(Exception):
    """A problem with the user's files or settings, worded for the user."""


class FileError(JaxmerError):
    """A problem in one file. `reason` holds no particulars, so that like faults can be counted."""

    def __init__(
        self, path: str | PathLike[str], reason: str, detail: str = "", *, line: int | None = None
    ) -> None:
        self.path = str(path)
        self.reason = reason
        place = self.path if line is None else f"{self.path}:{line}"
        super().__init__(f"{place}: {reason}" + (f": {detail}" if detail else ""))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """From another process, only the message arrives."""
        return JaxmerError, (str(self),)


class Stopped(KeyboardInterrupt):
    """Training met SIGTERM or Ctrl-C, saved, and stopped."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal
