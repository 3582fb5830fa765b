"""jaxmer predict PATH... [--json] [--out=DIR [--html]] [--model=DIR] [--shard=I/N]

Shows the emotion of songs, line by line. A PATH is a sheet, lyrics, audio, a folder of those, or a
table of (id, audio, lyrics, sheet). Files with one stem in one folder are one song.
"""

import contextlib
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from absl import flags

from jaxmer.commands import console, hearing
from jaxmer.errors import FileError, JaxmerError
from jaxmer.inference import timelines
from jaxmer.inference.timelines import Predictor, Record
from jaxmer.log import logger
from jaxmer.readers import catalogue
from jaxmer.readers.catalogue import Entry
from jaxmer.reports import timeline
from jaxmer.reports.catalogue import Catalogue
from jaxmer.training import devices


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_bool("json", False, "Print one JSON object for each song.", flag_values=values)
    flags.DEFINE_string("out", None, "A folder for songs.csv and lines.csv.", flag_values=values)
    flags.DEFINE_bool("html", False, "With --out, a page for every song.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace what is in --out.", flag_values=values)
    flags.DEFINE_string("model", None, "An export of your own run.", flag_values=values)
    flags.DEFINE_string("shard", None, "Do only part I of N, as in 3/8.", flag_values=values)
    hearing.define(values)
    paths = console.parse(values, args, __doc__, paths=True)
    if values.html and not values.out:
        raise JaxmerError("--html needs --out, the folder to write into")
    index, count = _shard(values.shard or "0/1")
    out = Path(values.out) if values.out else None
    devices.cache_compiled_code()
    predictor = Predictor.load(values.model, hearing.transcriber(values))

    found = catalogue.find(list(map(Path, paths)), ignore=out)
    first = list(itertools.islice(found, 2))
    alone = len(first) == 1
    entries = (e for e in itertools.chain(first, found) if _number(e) % count == index)
    status = 0
    with contextlib.ExitStack() as stack:
        written = None
        if out:
            part = f"-{index}-of-{count}" * (count > 1)
            written = stack.enter_context(
                Catalogue(
                    out, predictor.name, predictor.labels, part=part, overwrite=values.overwrite
                )
            )
        for records in _results(predictor, entries, written):
            for record in records:
                if "error" in record:
                    status = 1
                    console.report(JaxmerError(record["error"]))
                elif written and (single := alone and len(records) == 1):
                    logger.info("Page: %s", written.write_page(record, alone=single))
                elif written and values.html:
                    written.write_page(record, alone=False)
                if values.json:
                    print(json.dumps(record), flush=True)
                elif "error" not in record:
                    print(timeline.text(record), flush=True)
    return status


def _shard(text: str) -> tuple[int, int]:
    """Part N is part 0, so that an array may count from 0 or from 1."""
    match = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", text)
    if not match or int(match[1]) > int(match[2]):
        raise JaxmerError(
            f"--shard must be I/N, with I from 0 to N - 1 or from 1 to N, not {text!r}"
        )
    return int(match[1]) % int(match[2]), int(match[2])


def _number(entry: Entry | FileError) -> int:
    """Depends on the song's name alone, so that added songs move no other to another shard."""
    name = Path(entry.id).name if isinstance(entry, Entry) else str(entry)
    return zlib.crc32(name.encode(errors="replace"))


def _results(
    predictor: Predictor, entries: Iterable[Entry | FileError], written: Catalogue | None
) -> Iterator[list[Record]]:
    """Each entry's records, in order: those that `written` has, or else new ones, which it gets."""

    def is_done(entry: Entry | FileError) -> bool:
        return bool(written and isinstance(entry, Entry) and written.has(entry))

    for done, run in itertools.groupby(entries, is_done):
        if done and written:
            for entry in run:
                assert isinstance(entry, Entry)
                try:
                    yield written.earlier(entry)
                except FileError as error:
                    yield [timelines.failure(entry, error)]
        else:
            for entry, records in predictor.predict(run):
                if written:
                    written.add(entry, records)
                yield records
