"""jaxmer playlist CATALOGUE (--mood=MOOD | --near=V,A | --from=MOOD --to=MOOD) [--out=FILE]

Makes an M3U8 playlist of a catalogue's songs: the strongest of a mood, those near a valence and an
arousal, or a path from one mood or point to another. A MOOD is sadness, joy, fear, anger, disgust
or neutral, which come from the words, or happy, angry, sad or relaxed, which come from all inputs.
"""

import json

from absl import flags

from jaxmer.commands import console
from jaxmer.errors import JaxmerError
from jaxmer.library import playlists
from jaxmer.log import logger


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    texts = {
        "mood": "The songs of this mood, the strongest first.",
        "near": "The songs nearest to this valence and arousal, as in 0.5,-0.2.",
        "from": "The mood or point at which a path starts.",
        "to": "The mood or point at which it ends.",
        "out": "The .m3u8 file to write. By default, the playlist is printed.",
    }
    for name, text in texts.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    flags.DEFINE_integer("count", 25, "How many songs, at most.", flag_values=values)
    flags.DEFINE_bool("json", False, "Print one JSON object for each song.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace the file if it exists.", flag_values=values)
    catalogue, *more = console.parse(values, args, __doc__, paths=True)
    if more:
        raise JaxmerError(f"unexpected argument {more[0]!r}; give one catalogue")
    starts = [str(values[name].value) for name in ("mood", "near", "from") if values[name].value]
    if len(starts) != 1 or (values["from"].value and not values.to):
        raise JaxmerError("give one of --mood=MOOD, --near=V,A, or --from=MOOD with --to=MOOD")
    if values.near and isinstance(_mood(values.near), str):
        raise JaxmerError(
            f"--near takes a valence and an arousal, as in 0.5,-0.2, not {values.near!r}"
        )
    songs = playlists.playlist(
        catalogue,
        mood=_mood(starts[0]),
        to=_mood(values.to) if values.to else None,
        count=values.count,
        out=values.out,
        overwrite=values.overwrite,
    )
    if values.json:
        print("\n".join(map(json.dumps, songs)))
    elif values.out:
        logger.info("Wrote %s, with %d of the catalogue's songs.", values.out, len(songs))
    else:
        print(playlists.m3u8(songs), end="")
    return 0


def _mood(text: str) -> playlists.Mood:
    """A point if the text is numbers, or else a name."""
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        return text
