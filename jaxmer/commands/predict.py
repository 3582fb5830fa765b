"""jaxmer predict PATH... [--json] [--out=DIR [--html]] [--model=NAME_OR_DIR] [--shard=I/N]

Shows the emotion of songs, line by line. A PATH is a sheet, lyrics, audio, a folder of those, or a
table of (id, audio, lyrics, sheet). Files with one stem in one folder are one song.

With --out, the results are kept as a catalogue, and the same command brings it up to date.
"""

import json

from absl import flags

from jaxmer.commands import console, scoring
from jaxmer.inference.predictor import Record
from jaxmer.reports import timeline


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    scoring.define(values)
    paths = console.parse(values, args, __doc__, paths=True)
    predictor = scoring.load(values)

    def show(record: Record) -> None:
        if values.json:
            print(json.dumps(record), flush=True)
        elif "error" not in record:
            print(timeline.text(record), flush=True)

    return scoring.run(values, paths, predictor, show)
