"""jaxmer embed PATH... [--json] [--out=DIR] [--by=audio|lyrics|both] [--lines]

Gives a unit vector for each song. The dot product of two says how alike the songs feel.

--out keeps a catalogue, as `predict --out` does, and adds songs.npy, which has the rows of
songs.csv. Without --out, the vectors are printed as JSON, and only --transcribe hears words.
"""

import json

from absl import flags

from jaxmer.commands import console, scoring
from jaxmer.inference.predictor import Record
from jaxmer.library import embeddings


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string("by", "both", "The inputs: audio, lyrics or both.", flag_values=values)
    flags.DEFINE_bool("lines", False, "Also give a vector for each line.", flag_values=values)
    scoring.define(values)
    paths = console.parse(values, args, __doc__, paths=True)
    inputs = embeddings.inputs_of(values.by)
    if not values.out and not values.whisper:
        values.set_default("transcribe", False)
    predictor = scoring.load(values)
    space = embeddings.Space(predictor, inputs)

    def show(record: Record) -> None:
        result = space.result(record, lines=values.lines)
        print(json.dumps(result, default=lambda v: v.astype(float).round(6).tolist()), flush=True)

    return scoring.run(values, paths, predictor, show, "lines" if values.lines else "song", inputs)
