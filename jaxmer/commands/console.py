"""What the commands share: parsing flags, and keeping standard error readable."""

import io
import logging
import sys
from collections.abc import Sequence

from absl import flags

from jaxmer.errors import JaxmerError
from jaxmer.log import logger
from jaxmer.reports.tables import printable


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def set_up() -> None:
    """Sends jaxmer's messages to standard error, and silences its libraries' chatter."""
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
    logging.getLogger("absl").disabled = True  # Orbax and TFDS log through it.
    for library in ("jax", "matplotlib"):
        logging.getLogger(library).setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def report(error: Exception) -> None:
    print(f"error: {printable(str(error))}", file=sys.stderr)


def parse(
    values: flags.FlagValues,
    args: Sequence[str],
    usage: str | None,
    *,
    required: Sequence[str] = (),
    paths: bool = False,
) -> list[str]:
    """Parses a command's flags, or prints its help and exits. Returns its `paths`, if any."""
    if "--help" in args or "-h" in args:
        print(usage)
        for name in values:
            default = f" (default: {values[name].default})" if values[name].default else ""
            print(f"  --{name}: {values[name].help}{default}")
        raise SystemExit(0)
    try:
        rest = values(["jaxmer", *args])[1:]
    except flags.Error as error:
        raise JaxmerError(str(error)) from error
    if rest and not paths:
        raise JaxmerError(f"unexpected argument {rest[0]!r}; see --help")
    if paths and not rest:
        raise JaxmerError("give at least one path; see --help")
    for name in required:
        if not values[name].value:
            raise JaxmerError(f"--{name} is required; see --help")
    return rest
