"""jaxmer compare W1 W2... [--format=text|csv|latex]

One table of several runs: mean and spread over seeds, and paired tests against the first run.
"""

from absl import flags

from jaxmer import api
from jaxmer.commands import console


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_enum(
        "format", "text", ["text", "csv", "latex"], "The table's form.", flag_values=values
    )
    workdirs = console.parse(values, args, __doc__, paths=True)
    print(getattr(api.compare(workdirs), values.format)())
    return 0
