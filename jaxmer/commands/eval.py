"""jaxmer eval --workdir=W [--stage=S [--step=N]]

Rebuilds a run's metrics and report from its checkpoints. The data need not be there any more.
"""

from absl import flags

from jaxmer import api
from jaxmer.commands import console


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string("workdir", None, "The run's folder.", flag_values=values)
    flags.DEFINE_string(
        "stage", None, "Score just this stage, and write under W/evaluations/.", flag_values=values
    )
    flags.DEFINE_integer(
        "step", None, "A kept step of that stage, in place of the latest.", flag_values=values
    )
    console.parse(values, args, __doc__, required=["workdir"])
    print(api.describe(api.evaluate(values.workdir, stage=values.stage, step=values.step)))
    return 0
