"""jaxmer eval --workdir=W [--stage=S [--step=N]] [--follow] [--config.data.path=OTHER]

Rebuilds a run's metrics and report from its checkpoints. The data need not be there any more.
With any of the options, the results go under W/evaluations/, and the run's own stay as they are.
"""

from absl import flags

from jaxmer import api
from jaxmer.commands import console, overrides
from jaxmer.errors import JaxmerError
from jaxmer.experiments import following
from jaxmer.training import devices
from jaxmer.training.workdir import Workdir


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string("workdir", None, "The run's folder.", flag_values=values)
    flags.DEFINE_string("stage", None, "Score just this stage.", flag_values=values)
    flags.DEFINE_integer(
        "step", None, "A kept step of that stage, in place of the latest.", flag_values=values
    )
    flags.DEFINE_bool(
        "follow", False, "Score each new checkpoint until the job ends.", flag_values=values
    )
    console.define_import(values)
    given, rest = overrides.split(args)
    console.parse(values, rest, __doc__, required=["workdir"])
    if values.follow and values.step is not None:
        raise JaxmerError("give --follow or --step, not both")
    devices.cache_compiled_code()
    console.run_imports(values)
    workdir = Workdir(values.workdir)
    if values.follow:
        following.wait_for_start(workdir)
    options = {"stage": values.stage, "overrides": overrides.parse(workdir.config(), given)}
    if values.follow:
        for metrics in api.follow(values.workdir, **options):
            print(api.describe(metrics) + "\n", flush=True)
    else:
        print(api.describe(api.evaluate(values.workdir, step=values.step, **options)))
    return 0
