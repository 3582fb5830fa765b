"""The commands that search a catalogue. They do not import JAX."""

import json
import os
from typing import Any

from jaxmer import storage
from jaxmer.commands import flags
from jaxmer.commands.flags import Flag, Values, command, switch
from jaxmer.errors import JaxmerError
from jaxmer.library import playlists, search
from jaxmer.log import logger
from jaxmer.reports.tables import Table

_LISTING = {
    "per-artist": Flag("How many songs each artist may have, at most.", None, int),
    "relative-to": Flag("Give paths from this folder, such as the playlist's own."),
}


@command(
    {
        "in": Flag("The folder that `predict --out` wrote.", required=True),
        "count": Flag("How many songs to list.", 10, int),
        "by": Flag("Compare audio, lyrics or both.", "both"),
        "out": Flag("Also write them to this .m3u8 file."),
        "overwrite": switch("Replace that file if it exists."),
        **_LISTING,
        **flags.JSON,
    },
    paths=True,
)
def similar(values: Values, files: list[str]) -> None:
    """jaxmer similar SONG... --in=CATALOGUE [--count=N] [--by=INPUT] [--json] [--out=FILE]

    Lists the songs of a catalogue that feel like one or more songs. SONG is the id or a file of a
    catalogued song, which is then not read again, or the files of any other song.
    """
    songs = search.similar(files, str(values["in"].value), by=values.by, **_listing(values))
    if values.json:
        print("\n".join(map(json.dumps, songs)))
        return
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


@command(
    {
        "mood": Flag("The songs of this mood, or of all these, as in calm,dreamy.", [], list),
        "near": Flag("The songs nearest to this valence and arousal, as in 0.5,-0.2."),
        "from": Flag("The mood or point at which a path starts."),
        "to": Flag("The mood or point at which it ends."),
        "count": Flag("How many songs, at most.", 25, int),
        "out": Flag("The .m3u8 file to write. By default, the playlist is printed."),
        "overwrite": switch("Replace the file if it exists."),
        **_LISTING,
        **flags.JSON,
    },
    paths=True,
)
def playlist(values: Values, paths: list[str]) -> None:
    """jaxmer playlist CATALOGUE (--mood=MOOD | --near=V,A | --from=MOOD --to=MOOD) [--out=FILE]

    Makes an M3U8 playlist of a catalogue's songs: the strongest of a mood, those near a valence and
    an arousal, or a path from one mood or point to another. A MOOD is happy, angry, sad, relaxed or
    neutral; a tag, such as calm, dreamy or party; an emotion of the words, which is sadness, joy,
    fear, anger or disgust; or several with commas. An unknown one lists those of the catalogue.
    """
    catalogue, *more = paths
    if more:
        raise JaxmerError(f"unexpected argument {more[0]!r}; give one catalogue")
    starts = list(filter(None, [",".join(values.mood), values.near, values["from"].value]))
    if len(starts) != 1 or (values["from"].value and not values.to):
        raise JaxmerError("give one of --mood=MOOD, --near=V,A, or --from=MOOD with --to=MOOD")
    if values.near and isinstance(_mood(values.near), str):
        raise JaxmerError(
            f"--near takes a valence and an arousal, as in 0.5,-0.2, not {values.near!r}"
        )
    songs = search.playlist(
        catalogue,
        mood=_mood(starts[0]),
        to=_mood(values.to) if values.to else None,
        **_listing(values),
    )
    if values.json:
        print("\n".join(map(json.dumps, songs)))
    elif values.out:
        logger.info("Wrote %s, with %d of the catalogue's songs.", values.out, len(songs))
    else:
        print(playlists.m3u8(songs), end="")


def _listing(values: Values) -> dict[str, Any]:
    names = "count", "out", "overwrite", *_LISTING
    return {name.replace("-", "_"): values[name].value for name in names}


def _shortest(path: str) -> str:
    return min(path, storage.relative(path, os.curdir), key=len) if os.path.isabs(path) else path


def _mood(text: str) -> search.MoodQuery:
    """A point if the text is numbers, or else a name."""
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        return text
