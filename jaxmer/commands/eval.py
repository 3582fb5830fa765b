"""jaxmer eval --workdir=W [--stage=S [--step=N]] [--follow] [--config.data.path=OTHER]
jaxmer eval --model=NAME_OR_DIR --config.data.path=LABELS --workdir=W

Rebuilds a run's metrics and report from its checkpoints. The data need not be there any more.
With any of the options, the results go under W/evaluations/, and the run's own stay as they are.

With --model, scores a finished model on your labels, into a new workdir that `compare` takes.
"""

from absl import flags

from jaxmer import api
from jaxmer.commands import console, imports, overrides
from jaxmer.errors import JaxmerError
from jaxmer.experiments import following
from jaxmer.settings import files
from jaxmer.training import devices
from jaxmer.training.workdir import Workdir

_SCORE = str(files.CONFIGS / "score.py")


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
    flags.DEFINE_string(
        "model", None, "small, large, open, or the folder of an export.", flag_values=values
    )
    imports.define(values)
    given, rest = overrides.split(args)
    console.parse(
        values,
        rest,
        __doc__,
        required=["workdir"],
        more_help=lambda: overrides.listing(_SCORE, given) if values.model else "",
    )
    if values.follow and values.step is not None:
        raise JaxmerError("give --follow or --step, not both")
    devices.cache_compiled_code()
    imports.run(values)
    if values.model:
        if values.follow:
            raise JaxmerError("give --model or --follow, not both")
        changes = overrides.parse(api.load_config(_SCORE), given)
        metrics = api.evaluate(
            values.workdir,
            model=values.model,
            overrides=changes,
            stage=values.stage,
            step=values.step,
        )
        print(api.describe(metrics))
        return 0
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
