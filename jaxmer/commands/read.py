"""jaxmer read PATH... [--json]

Shows each song in the given files or folders as it is performed: lines, chords, casts and key.
"""

import json
from pathlib import Path
from typing import Any

from absl import flags

from jaxmer.commands import console
from jaxmer.errors import FileError
from jaxmer.music import keys, tonic
from jaxmer.music.songs import Song
from jaxmer.readers import sheets
from jaxmer.reports.tables import Table, printable


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_bool("json", False, "Print one JSON object for each song.", flag_values=values)
    status = 0
    for path in console.parse(values, args, __doc__, paths=True):
        for song in sheets.read_sheets(Path(path)):
            if isinstance(song, FileError):
                status = 1
                console.report(song)
                if values.json:
                    print(json.dumps({"path": song.path, "error": str(song)}))
            else:
                print(json.dumps(_record(song)) if values.json else _text(_record(song)))
    return status


def _record(song: Song) -> dict[str, Any]:
    played = song.progression
    found = {
        "declared": song.declared_key,
        "signature": keys.signature(played) if played else None,
        "estimated": tonic.estimate(played) if played else None,
    }
    return {
        "path": song.path,
        "kind": "sheet",
        "title": song.title,
        "artist": song.artist,
        "key": {name: str(key) if key else None for name, key in found.items()},
        "lines": [
            {"text": line.text, "chords": line.chords, "cast": list(map(str, line.cast))}
            for line in song.lines
        ],
        "warnings": song.warnings,
    }


def _text(record: dict[str, Any]) -> str:
    heading = [
        ": ".join(
            filter(
                None,
                (record["path"], " by ".join(filter(None, (record["title"], record["artist"])))),
            )
        ),
        "Key: " + ", ".join(f"{name} {key or 'none'}" for name, key in record["key"].items()),
        *(f"Warning: {warning}" for warning in record["warnings"]),
    ]
    rows = [
        [line["text"], " ".join(line["chords"]), " ".join(line["cast"])] for line in record["lines"]
    ]
    return (
        Table("\n".join(map(printable, heading)), ["Text", "Chords", "Cast"], rows, names=3).text()
        + "\n"
    )
