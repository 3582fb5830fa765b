"""Scores the reading of unsung text: `python -m benchmarks.notices [--part=validation]`.

It uses only `lyric_files`, so that a release without the classifier can be scored too.
"""

import argparse
import csv
import tomllib
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxmer.datasets import corpora
from jaxmer.readers import artists, files
from jaxmer.readers.lyrics import lyric_files, synced

WRITTEN = Path(__file__).parents[1] / "jaxmer/datasets/notices"
LYRIC = ["Lamps along the harbour wall", "Every boat has gone to sleep", "Carry me home"]


def sung(text: str) -> list[str]:
    try:
        return [line.text for line in lyric_files.parse_lines(text, Path("song"))[0].lines]
    except synced.NoWordsError:
        return []


def songs(part: str) -> Iterator[list[str]]:
    """The lines of each song by half of the artists of `nju_musicmood` and `mirex_like`."""
    found = [(song.artist, Path(song.path)) for song in corpora.read("nju_musicmood")]
    folder = corpora.locate(corpora.get("mirex_like"))
    rows = csv.DictReader(files.read_text(folder / "songs.csv").splitlines())
    found += [(row["artist"], folder / row["lyrics"]) for row in rows if row["lyrics"]]
    for artist, path in found:
        if ("test", "validation")[zlib.crc32(artists.artist_key(artist).encode()) % 2] == part:
            yield sung(files.read_text(path))


def show(name: str, outcomes: Sequence[bool]) -> None:
    print(f"{name}: {sum(outcomes):,} of {len(outcomes):,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["validation", "test"], default="test")
    part = parser.parse_args().part
    written = tomllib.loads((WRITTEN / f"{part}.toml").read_text("utf-8"))
    show("Notices refused", [not sung(text) for text in written["notices"]])
    footed = [sung("\n".join([*LYRIC, line])) for line in written["furniture"]]
    show("Furniture dropped", [lines == LYRIC for lines in footed])
    show("Short lyrics that lose a line", [sung(x) != x.split("\n") for x in written["sung"]])
    real = list(songs(part))
    show("Songs with words", list(map(bool, real)))
    print(f"Their lines: {sum(map(len, real)):,}")
    distinct = sorted({line for lines in real for line in lines})
    show("Lines refused if each is a whole text", [not sung(line) for line in distinct])


if __name__ == "__main__":
    main()
