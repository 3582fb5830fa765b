"""jaxmer rebuild --out=DIR [--workdir=W] [--only=NAME,...]

Trains the models that come with jaxmer, and writes each with its card into DIR/<name>. They are
installed as jaxmer/inference/shipped. The same command again goes on where it stopped.
"""

from pathlib import Path

from absl import flags

from jaxmer import api, settings
from jaxmer.commands import console
from jaxmer.errors import JaxmerError
from jaxmer.experiments import shipping
from jaxmer.training import devices
from jaxmer.training.workdir import Workdir


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string("out", None, "The folder to write into.", flag_values=values)
    flags.DEFINE_string("workdir", "runs/shipped", "Where the runs are kept.", flag_values=values)
    flags.DEFINE_string("only", ",".join(shipping.RECIPES), "The models.", flag_values=values)
    console.parse(values, args, __doc__, required=["out"])
    names = settings.split_names(values.only)
    if unknown := set(names) - shipping.RECIPES.keys():
        raise JaxmerError(f"unknown model {min(unknown)!r}; known: {', '.join(shipping.RECIPES)}")
    devices.keep_freed_memory()
    devices.cache_compiled_code()
    for name in names:
        out, workdir = Path(values.out, name), Path(values.workdir, name)
        if (out / "model.json").exists():
            print(f"{out} is there already.")
            continue
        if shipping.RECIPES[name]:
            api.train(api.load_config(shipping.RECIPES[name]), workdir)
        shipping.ship(name, Workdir(workdir), out)
        print(f"Wrote {out}.")
    return 0
