"""The command `read`, which shows how files are understood."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxmer.commands import console, flags
from jaxmer.commands.flags import Values, command
from jaxmer.errors import FileError
from jaxmer.log import printable
from jaxmer.music import keys
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import audio, discovery, files
from jaxmer.readers.audio import cues
from jaxmer.readers.lyrics import lyric_files
from jaxmer.reports.tables import Table

if TYPE_CHECKING:
    from jaxmer.features.transcription import Transcriber

Record = dict[str, Any]
"""One song, as `--json` prints it."""


@command(flags.JSON | flags.TRANSCRIPTION, paths=True)
def read(values: Values, paths: list[str]) -> int:
    """jaxmer read PATH... [--json]

    Shows each song in the given files or folders as it is understood: a sheet's lines, chords,
    casts and key, or the times and segments of synchronized lyrics, or a recording's tags, chords
    and words.
    """

    @functools.cache
    def transcriber() -> "Transcriber | None":
        from jaxmer.features import transcription  # Reading text alone must start quickly.

        return transcription.choose(values.transcribe, values.whisper)

    def records(file: Path) -> list[Record]:
        if audio.is_audio(file):
            return [_audio_record(_read_audio(Song(file.stem, files=(file,)), transcriber()))]
        if cues.is_sheet(file):
            return [_audio_record(_read_audio(e, transcriber())) for e in discovery.find([file])]
        songs = lyric_files.read_any(file)
        is_songbook = len(songs) > 1 and not files.is_table(file)
        return [
            _sheet_record(s) if s.has_chords or is_songbook else _synced_record(s) for s in songs
        ]

    as_text = {"audio": _audio_text, "sheet": _sheet_text, "synced": _synced_text}
    status = 0
    for path in paths:
        for record in files.read_each(Path(path), records):
            if isinstance(record, FileError):
                status = 1
                console.report(record)
                if values.json:
                    print(json.dumps({"path": record.path, "error": str(record)}))
            else:
                print(json.dumps(record) if values.json else as_text[record["kind"]](record))
    return status


def _read_audio(entry: Song | FileError, transcriber: "Transcriber | None") -> Song:
    from jaxmer import backend  # Reading text alone must start quickly.
    from jaxmer.datasets import songs as song_loader

    if isinstance(entry, FileError):
        raise entry
    backend.cache_compiled_code()
    (song,) = song_loader.load(entry, recognise=True)
    if transcriber or song.has_words:
        return song_loader.transcribed(song, transcriber)
    warnings = (*song.warnings, "words are not transcribed; see --help")
    return dataclasses.replace(song, warnings=warnings)


def _audio_record(song: Song) -> Record:
    return {
        "path": song.path,
        "kind": "audio",
        "title": song.title or None,
        "artist": song.artist or None,
        "album": song.album or None,
        "offset": song.span[0] if song.span else None,
        "seconds": song.seconds,
        "chords": [span._asdict() | {"chord": str(span.chord)} for span in song.recognised],
        "lines": [{"start": s.start, "end": s.end, "text": s.text} for s in song.lines if s.text],
        "warnings": song.warnings,
    }


def _audio_text(record: Record) -> str:
    spans = sorted(record["lines"] + record["chords"], key=lambda span: span["start"] or 0)
    rows = [[span.get("chord", ""), span.get("text", ""), *_times(span)] for span in spans]
    return _table(record, [], ["Chord", "Text", "Start", "End"], rows, names=2)


def _times(span: Record) -> list[str]:
    return ["" if span[edge] is None else f"{span[edge]:.2f}" for edge in ("start", "end")]


def _table(
    record: Record, notes: list[str], header: list[str], rows: list[list[str]], names: int
) -> str:
    """A song's rows, under its path, its name, any notes and its warnings."""
    name = " by ".join(filter(None, (record["title"] or record.get("id"), record["artist"])))
    heading = [
        f"{record['path']}: {name}" if name else record["path"],
        *notes,
        *(f"Warning: {warning}" for warning in record["warnings"]),
    ]
    return Table("\n".join(map(printable, heading)), header, rows, names=names).text() + "\n"


def _sheet_record(song: Song) -> Record:
    played = song.progression
    found = {
        "declared": song.declared_key,
        "signature": keys.signature(played) if played else None,
        "estimated": keys.estimate(played) if played else None,
    }
    return {
        "path": song.path,
        "kind": "sheet",
        "title": song.title or None,
        "artist": song.artist or None,
        "key": {name: str(key) if key else None for name, key in found.items()},
        "lines": [
            {"text": line.text, "chords": line.chords, "cast": list(map(str, line.cast))}
            for line in song.lines
        ],
        "warnings": song.warnings,
    }


def _sheet_text(record: Record) -> str:
    found = ", ".join(f"{name} {key or 'none'}" for name, key in record["key"].items())
    rows = [
        [line["text"], " ".join(line["chords"]), " ".join(line["cast"])] for line in record["lines"]
    ]
    return _table(record, [f"Key: {found}"], ["Text", "Chords", "Cast"], rows, names=3)


def _synced_record(song: Song) -> Record:
    def fields(span: Segment) -> Record:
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


def _synced_text(record: Record) -> str:
    segments = ", ".join(f"{s['kind']} {' to '.join(_times(s))}" for s in record["segments"])
    notes = [] if record["lines"][0]["start"] is None else [f"Segments: {segments}"]
    rows = [[line["text"], line.get("label", ""), *_times(line)] for line in record["lines"]]
    return _table(record, notes, ["Text", "Label", "Start", "End"], rows, names=2)
