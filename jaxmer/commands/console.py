"""What the commands share: parsing flags, and keeping standard error readable."""

import _thread
import contextlib
import io
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence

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
        # Windows would write a file or a pipe in its legacy code page, which lacks most scripts.
        chosen = sys.stdout.isatty() or os.environ.get("PYTHONIOENCODING")
        sys.stdout.reconfigure(encoding=None if chosen else "utf-8", errors="replace")


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Repeats a Ctrl-C that came where Python only prints an exception, as in a `gc` callback."""
    previous = sys.unraisablehook

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            previous(unraisable)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = previous


@contextlib.contextmanager
def exiting_on_interrupt() -> Iterator[None]:
    """Makes Ctrl-C end the process at once. An import may swallow it, or turn it into an error."""

    def leave(*_: object) -> None:
        os.write(2, b"Interrupted.\n")
        os._exit(130)

    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_ours or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def report(error: Exception) -> None:
    print(f"error: {printable(str(error))}", file=sys.stderr)


def parse(
    values: flags.FlagValues,
    args: Sequence[str],
    usage: str | None,
    *,
    required: Sequence[str] = (),
    paths: bool = False,
    more_help: Callable[[], str] | None = None,
) -> list[str]:
    """Parses a command's flags, or prints its help and exits.

    Args:
        values: The command's flags.
        args: Its arguments.
        usage: The top of its help.
        required: The flags that must be given.
        paths: Whether it takes paths, and then at least one.
        more_help: Gives the end of its help, once the other flags are parsed.

    Returns:
        The paths.
    """
    others = [arg for arg in args if arg not in ("--help", "-h")]
    try:
        rest = values(["jaxmer", *others])[1:]
    except flags.Error as error:
        raise JaxmerError(str(error)) from error
    if len(others) < len(args):
        ending = more_help() if more_help else ""
        print(usage)
        for name in values:
            default = f" (default: {values[name].default})" if values[name].default else ""
            print(f"  --{name}: {values[name].help}{default}")
        print(ending)
        raise SystemExit(0)
    if rest and not paths:
        raise JaxmerError(f"unexpected argument {rest[0]!r}; see --help")
    if paths and not rest:
        raise JaxmerError("give at least one path; see --help")
    for name in required:
        if not values[name].value:
            raise JaxmerError(f"--{name} is required; see --help")
    return rest


def shard(text: str | None) -> tuple[int, int]:
    """Reads `--shard=I/N`. Part N is part 0, so that an array may count from 0 or from 1."""
    match = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", text or "0/1")
    if not match or int(match[1]) > int(match[2]):
        raise JaxmerError(
            f"--shard must be I/N, with I from 0 to N - 1 or from 1 to N, not {text!r}"
        )
    return int(match[1]) % int(match[2]), int(match[2])
