"""jaxmer separate AUDIO... --out=DIR [--model=DIR]

Writes DIR/<name>/vocals.wav and accompaniment.wav for each audio file, or each under a folder.
They have the input's rate, channels and length, and add up to it.
"""

from pathlib import Path

from absl import flags

from jaxmer.commands import console
from jaxmer.errors import FileError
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
    status = 0
    separator, out = separators.load(values.model), Path(values.out)
    for done in separator.separate_files(map(Path, paths), out, overwrite=values.overwrite):
        if isinstance(done, FileError):
            status = 1
            console.report(done)
        else:
            print(printable(str(done)), flush=True)
    return status
