"""jaxmer export --workdir=W --out=DIR [--stage=S]

Writes a run's model, with its card, into a folder that needs nothing else.
"""

from absl import flags

from jaxmer import api
from jaxmer.commands import console, imports


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string("workdir", None, "The run's folder.", flag_values=values)
    flags.DEFINE_string("out", None, "A new or empty folder.", flag_values=values)
    flags.DEFINE_string(
        "stage", None, "The model to write, if the run has several.", flag_values=values
    )
    imports.define(values)
    console.parse(values, args, __doc__, required=["workdir", "out"])
    imports.run(values)
    api.export(values.workdir, values.out, stage=values.stage)
    print(f"Wrote {values.out}; its README.md describes the files.")
    return 0
