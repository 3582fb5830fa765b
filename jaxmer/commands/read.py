"""jaxmer read PATH... [--json]

Shows each song in the given files or folders as it is understood: a sheet's lines, chords, casts
and key, or the times and segments of synchronized lyrics.
"""

import json
from pathlib import Path
from typing import Any

from absl import flags

from jaxmer.commands import console
from jaxmer.errors import FileError
from jaxmer.music import keys, tonic
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import Song
from jaxmer.readers import lyric_files
from jaxmer.reports.tables import Table, printable


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_bool("json", False, "Print one JSON object for each song.", flag_values=values)
    status = 0
    for path in console.parse(values, args, __doc__, paths=True):
        for song in lyric_files.read_any(Path(path)):
            if isinstance(song, FileError):
                status = 1
                console.report(song)
                if values.json:
                    print(json.dumps({"path": song.path, "error": str(song)}))
            elif isinstance(song, Lyrics):
                record = _synced_record(song)
                print(json.dumps(record) if values.json else _synced_text(record))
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


def _synced_record(song: Lyrics) -> dict[str, Any]:
    def fields(span: Passage) -> dict[str, Any]:
        return {"start": span.start, "end": span.end, "text": span.text} | (
            {"label": span.label} if span.label else {}
        )

    spans = [
        ("intro", song.intro),
        *(("synch", each) for each in song.segments()),
        ("outro", song.outro),
    ]
    return {
        "path": song.path,
        "kind": "synced",
        "id": song.id,
        "title": song.title or None,
        "artist": song.artist or None,
        "lines": [fields(line) for line in song.lines],
        "segments": [{"kind": kind, **fields(span)} for kind, span in spans if span],
        "warnings": [],
    }


def _synced_text(record: dict[str, Any]) -> str:
    def times(span: dict[str, Any]) -> list[str]:
        return ["" if span[edge] is None else f"{span[edge]:.2f}" for edge in ("start", "end")]

    heading = [f"{record['path']}: {record['title'] or record['id']}"]
    if record["lines"][0]["start"] is not None:
        heading.append(
            "Segments: "
            + ", ".join(f"{s['kind']} {' to '.join(times(s))}" for s in record["segments"])
        )
    rows = [[line["text"], line.get("label", ""), *times(line)] for line in record["lines"]]
    return (
        Table(
            "\n".join(map(printable, heading)), ["Text", "Label", "Start", "End"], rows, names=2
        ).text()
        + "\n"
    )
