"""jaxmer similar SONG --in=CATALOGUE [--count=N] [--by=audio|lyrics|both] [--json] [--out=FILE]

Lists the songs of a catalogue that feel like one song. SONG is the id or a file of a catalogued
song, which is then not read again, or the files of any other song.
"""

import json
import os
from pathlib import Path

from absl import flags

from jaxmer.commands import console
from jaxmer.library import playlists, search
from jaxmer.reports.tables import Table


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string("in", None, "The folder that `predict --out` wrote.", flag_values=values)
    flags.DEFINE_integer("count", 10, "How many songs to list.", flag_values=values)
    flags.DEFINE_string("by", "both", "Compare audio, lyrics or both.", flag_values=values)
    flags.DEFINE_bool("json", False, "Print one JSON object for each song.", flag_values=values)
    flags.DEFINE_string("out", None, "Also write them to this .m3u8 file.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace that file if it exists.", flag_values=values)
    files = console.parse(values, args, __doc__, required=["in"], paths=True)
    songs = search.similar(files, str(values["in"].value), count=values.count, by=values.by)
    if values.out:
        playable = [song for song in songs if song["audio"]] or songs
        playlists.write(playable, Path(values.out), overwrite=values.overwrite)
    if values.json:
        print("\n".join(map(json.dumps, songs)))
        return 0
    rows = [
        [
            song["title"] or os.path.basename(song["id"]),
            song["artist"] or "",
            song["mood"] or "",
            _shortest(song["audio"] or song["path"]),
            f"{song['similarity']:.3f}",
        ]
        for song in songs
    ]
    header = ["Song", "Artist", "Mood", "File", "Similarity"]
    print(Table("", header, rows, names=4).text().lstrip("\n"))
    return 0


def _shortest(path: str) -> str:
    is_on_this_drive = Path(path).drive == Path.cwd().drive
    return min(path, os.path.relpath(path), key=len) if is_on_this_drive else path
