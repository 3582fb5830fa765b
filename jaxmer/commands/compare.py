"""jaxmer compare W1 W2... [--against=RUN:MODEL] [--format=text|csv|latex]

One table of several runs, or of a sweep's folder. It is ranked by validation, and shows the test
scores with their spread over seeds, and paired tests.
"""

from absl import flags

from jaxmer import api
from jaxmer.commands import console


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_enum(
        "format", "text", ["text", "csv", "latex"], "The table's form.", flag_values=values
    )
    flags.DEFINE_string(
        "against",
        None,
        "The row to test every other against, as RUN:MODEL. By default each model is tested "
        "against itself in the first run.",
        flag_values=values,
    )
    workdirs = console.parse(values, args, __doc__, paths=True)
    print(getattr(api.compare(workdirs, against=values.against), values.format)())
    return 0
