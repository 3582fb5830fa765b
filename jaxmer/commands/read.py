"""jaxmer read PATH... [--json]

Shows each song in the given files or folders as it is understood: a sheet's lines, chords, casts
and key, or the times and segments of synchronized lyrics, or the chords and words heard in audio.
"""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from jaxmer.commands import console, hearing
from jaxmer.errors import FileError
from jaxmer.music import keys, tonic
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.music.songs import Song
from jaxmer.readers import audio, files, lyric_files
from jaxmer.readers.catalogue import Entry
from jaxmer.reports.tables import Table, printable


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_bool("json", False, "Print one JSON object for each song.", flag_values=values)
    hearing.define(values)
    transcriber = functools.cache(lambda: hearing.transcriber(values))

    def read(file: Path) -> Sequence[Song | Lyrics | dict[str, Any]]:
        return [_hear(file, transcriber())] if audio.is_audio(file) else lyric_files.read_any(file)

    status = 0
    for path in console.parse(values, args, __doc__, paths=True):
        for song in files.read_each(Path(path), read):
            if isinstance(song, FileError):
                status = 1
                console.report(song)
                if values.json:
                    print(json.dumps({"path": song.path, "error": str(song)}))
            elif isinstance(song, dict):
                print(json.dumps(song) if values.json else _heard_text(song))
            elif isinstance(song, Lyrics):
                record = _synced_record(song)
                print(json.dumps(record) if values.json else _synced_text(record))
            else:
                print(json.dumps(_record(song)) if values.json else _text(_record(song)))
    return status


def _hear(file: Path, transcriber: Any) -> dict[str, Any]:
    from jaxmer.datasets import pieces  # Reading text alone must start quickly.

    (piece,) = pieces.read(Entry(file.stem, (file,)))
    lines = pieces.transcribed(piece, transcriber).lines
    return {
        "path": str(file),
        "kind": "audio",
        "chords": [span._asdict() | {"chord": str(span.chord)} for span in piece.spans],
        "lines": [{"start": s.start, "end": s.end, "text": s.text} for s in lines if s.text],
        "warnings": [] if transcriber else ["words are not transcribed; see --help"],
    }


def _heard_text(record: dict[str, Any]) -> str:
    rows = [
        [span.get("chord", ""), span.get("text", ""), f"{span['start']:.2f}", f"{span['end']:.2f}"]
        for span in sorted(record["chords"] + record["lines"], key=lambda span: span["start"])
    ]
    heading = [printable(record["path"]), *(f"Warning: {text}" for text in record["warnings"])]
    return Table("\n".join(heading), ["Chord", "Text", "Start", "End"], rows, names=2).text() + "\n"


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
