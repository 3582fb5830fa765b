"""The commands that run a trained model on songs."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from jaxmer import backend
from jaxmer.commands import console, flags
from jaxmer.commands.flags import Flag, Values, command, switch
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import transcription
from jaxmer.inference.predictor import Embed, Predictor, Record
from jaxmer.library import embeddings, scanning, updates
from jaxmer.library.layout import Shard
from jaxmer.log import printable
from jaxmer.music.songs import Song
from jaxmer.readers import discovery
from jaxmer.reports import timeline

_SCORING = {
    "out": Flag("The folder of a catalogue, with songs.csv, lines.csv and index.html."),
    "model": Flag("small (the default), large, open, or the folder of an export."),
    "html": switch("With --out, also write a page for every song."),
    "overwrite": switch("Start the catalogue in --out again."),
    "prune": switch("With --out, drop every song whose files are missing, even on an absent disk."),
    **(flags.JSON | flags.SHARD | flags.IMPORT | flags.TRANSCRIPTION),
}


_CHORDS = switch(
    "Recognise and show the chords of recordings that have no sheet. On for songs that are named "
    "or aligned; otherwise off, which is quicker. A model that scores them always gets them.",
    None,
)


_ALIGN = switch(
    "Time plain lyrics and sheets in their recordings, so that each line gets its sound and "
    "chords. On for --model=large; --noalign turns it off. It downloads 380 MB once.",
    None,
)


@command(_SCORING | {"chords": _CHORDS, "align": _ALIGN} | flags.ALIGNER, paths=True)
def predict(values: Values, paths: list[str]) -> int:
    """jaxmer predict PATH... [--json] [--out=DIR [--html]] [--model=NAME_OR_DIR] [--shard=I/N]

    Shows the emotion of songs, line by line. A PATH is a sheet, lyrics, audio, a folder of those,
    or a table of (id, audio, lyrics, sheet). Files with one stem in one folder are one song.

    With --out, the results are kept as a catalogue, and the same command brings it up to date.
    """

    def show(record: Record) -> None:
        if values.json:
            print(json.dumps(record), flush=True)
        elif "error" not in record:
            print(timeline.text(record), flush=True)

    songs: Sequence[Path | Song] = list(map(Path, paths))
    predictor = _load(values).showing_chords(values.chords, songs)
    if values.align:
        songs = discovery.with_lyrics(songs)
    return _score(values, songs, predictor.aligning(values.align, values.aligner), show)


@command(
    {
        "by": Flag("The inputs: audio, lyrics or both.", "both"),
        "lines": switch("Also give a vector for each line."),
        **_SCORING,
    },
    paths=True,
)
def embed(values: Values, paths: list[str]) -> int:
    """jaxmer embed PATH... [--json] [--out=DIR] [--by=audio|lyrics|both] [--lines]

    Gives a unit vector for each song. The dot product of two says how alike the songs feel.

    --out keeps a catalogue, as `predict --out` does, and adds songs.npy, which has the rows of
    songs.csv. Without --out, the vectors are printed as JSON, and only --transcribe transcribes.
    """
    inputs = embeddings.inputs_of(values.by)
    if not values.out and not values.whisper:
        values.set_default("transcribe", False)
    predictor = _load(values)
    space = embeddings.Space(predictor, inputs)

    def show(record: Record) -> None:
        result = space.result(record, lines=values.lines)
        print(json.dumps(result, default=lambda v: v.astype(float).round(6).tolist()), flush=True)

    songs = list(map(Path, paths))
    return _score(values, songs, predictor, show, "lines" if values.lines else "song", inputs)


@command(
    {
        "out": Flag("The folder to write into.", required=True),
        "model": Flag("An export of configs/separation.py."),
        "overwrite": switch("Replace stems that exist."),
    },
    paths=True,
)
def separate(values: Values, paths: list[str]) -> int:
    """jaxmer separate AUDIO... --out=DIR [--model=DIR]

    Writes DIR/<name>/vocals.wav and accompaniment.wav for each audio file, or each under a folder.
    They have the input's rate, channels and length, and add up to it.
    """
    from jaxmer.inference import separators  # `predict` does not wait for it.

    backend.cache_compiled_code()
    backend.warn_of_idle_gpu()
    status = 0
    separator, out = separators.load(values.model), Path(values.out)
    with console.stopping_cleanly():
        for done in separators.write_stems(
            map(Path, paths), out, separator.separate, overwrite=values.overwrite
        ):
            if isinstance(done, FileError):
                status = 1
                console.report(done)
            else:
                print(printable(str(done)), flush=True)
    return status


def _load(values: Values) -> Predictor:
    """Checks the flags, and loads the model that they name."""
    for name in ("html", "prune"):
        if values[name].value and not values.out:
            raise JaxmerError(f"--{name} needs --out, the folder to write into")
    flags.shard(values.shard)
    for name in getattr(values, "import"):
        from jaxmer.experiments import own_models  # It imports the training code.

        own_models.import_module(name)
    backend.keep_freed_memory()
    backend.cache_compiled_code()
    return Predictor.load(values.model, transcription.choose(values.transcribe, values.whisper))


def _score(
    values: Values,
    songs: Sequence[Path | Song],
    predictor: Predictor,
    show: Callable[[Record], None],
    embed: Embed = False,
    inputs: Sequence[str] = (),
) -> int:
    """Scores songs, and returns the exit status.

    Args:
        values: The flags.
        songs: Their files, folders and tables.
        predictor: The model.
        show: Prints a record. With --out, it is called only under --json.
        embed: The vectors that the records are to have.
        inputs: The inputs of those vectors.
    """
    shard, status = Shard(*flags.shard(values.shard)), 0

    def report(record: Record) -> None:
        nonlocal status
        status = 1
        console.report(record["error"])

    if not values.out:
        entries = discovery.find(songs)
        if shard.parts > 1:
            entries = (entry for entry in entries if scanning.in_shard(entry, shard))
        for _, records in predictor.predict(entries, embed):
            for record in records:
                if "error" in record:
                    report(record)
                show(record)
        return status
    request = updates.UpdateRequest(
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
