"""The command that times lyrics."""

import json
from pathlib import Path

from jaxmer import backend
from jaxmer.commands import console, flags
from jaxmer.commands.flags import Flag, Values, command
from jaxmer.library import aligning
from jaxmer.log import logger, printable
from jaxmer.readers import audio


@command(
    {
        "out": Flag("The folder to write into; or for one song, a file such as a.lrc or a.cho."),
        "format": Flag("lrc, with a time for each word (the default); or chordpro, with chords."),
        **(flags.JSON | flags.ALIGNER),
    },
    paths=True,
)
def align(values: Values, paths: list[str]) -> int:
    """jaxmer align AUDIO [LYRICS] | FOLDER [--json] [--out=DIR] [--format=lrc|chordpro]

    Times each line and word of plain lyrics or a sheet. With no LYRICS, those beside the recording
    or in its tags are used. The model, of 380 MB, is downloaded once.

    With no --out or --json, one song is printed, and a folder's songs get a file beside them.
    No file is ever replaced.
    """
    backend.cache_compiled_code()
    backend.warn_of_idle_gpu()
    songs = list(map(Path, paths))
    is_one = not any(map(Path.is_dir, songs)) and sum(map(audio.is_audio, songs)) == 1
    records = aligning.align(
        songs,
        format=values.format or (None if values.json or values.out else "lrc"),
        out=Path(values.out) if values.out else None,
        beside=not (is_one or values.json),
        aligner=values.aligner,
    )
    statuses = set()
    with console.stopping_cleanly():
        for record in records:
            statuses.add(record["status"])
            if "error" in record:
                console.report(record["error"])
            if values.json:
                print(json.dumps(record), flush=True)
            elif "error" not in record:
                _show(record)
    answers = {"ok", "kept", "no_match"} if values.json else {"ok", "kept"}
    return int("error" in statuses or not statuses & answers)


def _show(record: aligning.Record) -> None:
    for warning in record["warnings"]:
        logger.warning("Warning, of %s: %s", record["path"], warning)
    if record["status"] != "ok":
        outcome = "left as it is" if record["status"] == "kept" else "no times"
        logger.warning("%s: %s: %s.", record["path"], outcome, record["reason"])
        return
    if unsung := sum(line["start"] is None for line in record["lines"]):
        said = "%s: lines that were not heard have no times: %d of %d, which --json names."
        logger.warning(said, record["path"], unsung, len(record["lines"]))
    shown = record["text"].splitlines() if "text" in record else [record["file"]]
    print(*map(printable, shown), sep="\n", flush=True)
