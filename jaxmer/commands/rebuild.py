"""jaxmer rebuild --out=DIR [--workdir=W] [--only=NAME,...]

Trains the models that come with jaxmer, and writes each with its card into a folder of DIR. They
are installed as jaxmer/inference/shipped. The same command again goes on where it stopped.
"""

from pathlib import Path

from absl import flags

from jaxmer import settings
from jaxmer.commands import console
from jaxmer.shipping import steps
from jaxmer.training import devices


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string("out", None, "The folder to write into.", flag_values=values)
    flags.DEFINE_string("workdir", "runs/shipped", "Where the runs are kept.", flag_values=values)
    flags.DEFINE_string("only", ",".join(steps.STEPS), "The models.", flag_values=values)
    console.parse(values, args, __doc__, required=["out"])
    chosen = steps.choose(settings.split_names(values.only))
    devices.set_up_process()
    devices.announce()
    for name in chosen:
        built = steps.build(name, Path(values.out), Path(values.workdir))
        print(f"{name}: written to {values.out}" if built else f"{name}: already in {values.out}")
    return 0
