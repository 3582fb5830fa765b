"""What `predict` and `embed` share: their flags, and a run with or without a catalogue."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from absl import flags

from jaxmer.commands import console, hearing, imports
from jaxmer.errors import JaxmerError
from jaxmer.inference.predictor import Embed, Predictor, Record
from jaxmer.library import scanning, updates
from jaxmer.library.store import Shard
from jaxmer.readers import catalogue
from jaxmer.reports import timeline
from jaxmer.training import devices


def define(values: flags.FlagValues) -> None:
    switches = {
        "json": "Print one JSON object for each song.",
        "html": "With --out, also write a page for every song.",
        "overwrite": "Start the catalogue in --out again.",
        "prune": "With --out, drop every song whose files are missing, even on an absent disk.",
    }
    texts = {
        "out": "The folder of a catalogue, with songs.csv, lines.csv and index.html.",
        "model": "small (the default), large, open, or the folder of an export.",
        "shard": "Do only part I of N, as in 3/8.",
    }
    for name, text in texts.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    for name, text in switches.items():
        flags.DEFINE_bool(name, False, text, flag_values=values)
    imports.define(values)
    hearing.define(values)


def load(values: flags.FlagValues) -> Predictor:
    """Checks the flags, and loads the model that they name."""
    for name in ("html", "prune"):
        if values[name].value and not values.out:
            raise JaxmerError(f"--{name} needs --out, the folder to write into")
    console.shard(values.shard)
    imports.run(values)
    devices.cache_compiled_code()
    return Predictor.load(values.model, hearing.transcriber(values))


def run(
    values: flags.FlagValues,
    paths: Sequence[str],
    predictor: Predictor,
    show: Callable[[Record], None],
    embed: Embed = False,
    inputs: Sequence[str] = (),
) -> int:
    """Scores songs, and returns the exit status.

    Args:
        values: The flags.
        paths: The songs.
        predictor: The model.
        show: Prints a record. With --out, it is called only under --json.
        embed: The vectors that the records are to have.
        inputs: The inputs of those vectors.
    """
    songs, shard = list(map(Path, paths)), Shard(*console.shard(values.shard))
    status = 0

    def report(record: Record) -> None:
        nonlocal status
        status = 1
        console.report(JaxmerError(record["error"]))

    if not values.out:
        entries = (entry for entry in catalogue.find(songs) if scanning.in_shard(entry, shard))
        for _, records in predictor.predict(entries, embed):
            for record in records:
                if "error" in record:
                    report(record)
                show(record)
        return status
    request = updates.Request(
        songs,
        Path(values.out),
        values.model,
        shard,
        pages=values.html,
        array_inputs=inputs,
        array_lines=embed == "lines",
        overwrite=values.overwrite,
        prune=values.prune,
    )
    if summary := updates.update(request, predictor, show if values.json else None, report):
        if summary.single and not values.json and not embed:
            print(timeline.text(summary.single))
        print(summary.text(), file=sys.stderr if values.json else sys.stdout)
    return status
