"""The terminal: readable messages on standard error, and signals that stop a command."""

import _thread
import contextlib
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator

from jaxmer.errors import Stopped
from jaxmer.log import logger, printable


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


def report(error: Exception | str) -> None:
    """Prints an error as one line, with no traceback."""
    print(f"error: {printable(str(error))}", file=sys.stderr)


@contextlib.contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Makes `kill` and a closed terminal raise, as Ctrl-C does, so that unfinished files go."""

    def stop(number: int, _: object) -> None:
        raise Stopped("Stopped.", number)

    # Windows has no SIGHUP, and only it has SIGBREAK. Under nohup a signal must stay ignored.
    known = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
    fatal = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
