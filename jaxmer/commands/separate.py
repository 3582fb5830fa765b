"""jaxmer separate AUDIO... --out=DIR [--model=DIR]

Writes DIR/<name>/vocals.wav and accompaniment.wav for each audio file, or each under a folder.
They have the input's rate, channels and length, and add up to it.
"""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path

from absl import flags

from jaxmer.commands import console
from jaxmer.errors import FileError, Stopped
from jaxmer.inference import separators
from jaxmer.reports.tables import printable
from jaxmer.training import devices


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string("out", None, "The folder to write into.", flag_values=values)
    flags.DEFINE_string("model", None, "An export of configs/separation.py.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace stems that exist.", flag_values=values)
    paths = console.parse(values, args, __doc__, required=["out"], paths=True)
    devices.cache_compiled_code()
    devices.warn_of_idle_gpu()
    status = 0
    separator, out = separators.load(values.model), Path(values.out)
    with _stopping_cleanly():
        for done in separator.separate_files(map(Path, paths), out, overwrite=values.overwrite):
            if isinstance(done, FileError):
                status = 1
                console.report(done)
            else:
                print(printable(str(done)), flush=True)
    return status


@contextlib.contextmanager
def _stopping_cleanly() -> Iterator[None]:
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
