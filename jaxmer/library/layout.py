"""The names of the files in a catalogue's folder."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from jaxmer import storage


class Shard(NamedTuple):
    """Part `part` of `parts`. A catalogue that is not sharded is part 0 of 1."""

    part: int = 0
    parts: int = 1

    @property
    def suffix(self) -> str:
        """What tells apart the files of the jobs that share a folder."""
        return f"-{self.part}-of-{self.parts}" if self.parts > 1 else ""

    def database(self, folder: Path) -> Path:
        return folder / f"catalogue{self.suffix}.sqlite"

    def tables(self, folder: Path) -> dict[str, Path]:
        return {name: folder / f"{name}{self.suffix}.csv" for name in ("songs", "lines")}

    def arrays(self, folder: Path) -> dict[str, Path]:
        """The arrays whose rows are those of the tables."""
        return {name: path.with_suffix(".npy") for name, path in self.tables(folder).items()}

    def outputs(self, folder: Path) -> list[Path]:
        return [*self.tables(folder).values(), *self.arrays(folder).values()]

    def journal(self, folder: Path) -> Path:
        """What a catalogue of format 1 has in place of a database."""
        return folder / f".journal{self.suffix}.jsonl"

    def files(self, folder: Path) -> list[Path]:
        return [self.database(folder), self.journal(folder), *self.outputs(folder)]


def shards_in(folder: Path) -> list[Shard]:
    """The shards that have a database or a journal in a folder."""
    pattern = re.compile(r"(?:catalogue|\.journal)(?:-(\d+)-of-(\d+))?\.\w+")
    matches = filter(None, map(pattern.fullmatch, os.listdir(folder) if folder.is_dir() else ()))
    shards = sorted({Shard(int(match[1] or 0), int(match[2] or 1)) for match in matches})
    return [s for s in shards if s.database(folder).exists() or s.journal(folder).exists()]


def page_name(song: str, path: str) -> str:
    """The name of a song's page in `pages/`, from its id and its absolute path."""
    return f"{_stem(song)}-{storage.digest([song, path])[:8]}.html"


def single_page_name(song: str) -> str:
    """The path from `pages/` to the page that a run of one song writes."""
    return "../index song.html" if _stem(song).lower() == "index" else f"../{_stem(song)}.html"


def page_path(folder: Path, name: str) -> Path:
    return folder / name.removeprefix("../") if name.startswith("../") else folder / "pages" / name


def _stem(song: str) -> str:
    """A song's id as a file's name, well within the 255 bytes that file systems allow."""
    name = re.sub(r"[^\w .-]", "_", Path(song).name)[:60]
    return name.encode()[:150].decode(errors="ignore").strip(". ") or "song"


def carried(path: str, old: str, new: str) -> str:
    """Where a file is if it went with a catalogue from one folder to another, if both are known."""
    if not (old and new) or old == new:
        return path
    return os.path.normpath(os.path.join(new, storage.relative(path, old)))
