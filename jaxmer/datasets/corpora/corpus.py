"""What a corpus is: where it comes from, its terms, and how it reaches this machine."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from jaxmer import provenance, storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import downloads
from jaxmer.music.songs import CLASSES, CURVES, MULTI_LABEL, RATINGS

Kind = Literal["lyrics", "recordings", "sheets", "clips", "stems", "files"]
NO_TERMS: dict[str, Any] = {
    "license": "None stated. The songs are under copyright: use them for research only.",
    "research_only": True,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Corpus:
    """A published set of files, and how to read them.

    Attributes:
        name: As `config.data.corpus` gives it.
        kind: What `read` yields: a `Song` with lyrics, with a recording, from a sheet or of one
            labelled line, or a `Track` of stems. Mere "files", such as weights, are not read.
        read: Reads its folder. In place of an item that is faulty, it may yield a `FileError`.
        research_only: Whether its terms forbid other use.
        url: The address below which its files lie. With none, the user fetches them.
        files: The SHA-256 of each file to download, by its path; None for a file that has no fixed
            content. By default, those in the package's `checksums/<folder>.sha256`.
        folder: Its folder's name in `$JAXMER_CORPORA`, if that is not `name`.
        built_in: Its folder, if it comes with jaxmer.
        classes: The values of `label`.
        labels: The emotions in `labels`.
        scale: The lowest and highest valence and arousal, if it has them.
        splits: The names of its official splits, if it has several. `read` then also takes one,
            and by default reads the first.
        model_labelled: Whether a model gave its labels. No run then tests on it.
    """

    name: str
    kind: Kind
    read: Callable[..., Iterable[Any]] = lambda _: ()
    description: str = ""
    license: str = ""
    citation: str = ""
    homepage: str = ""
    research_only: bool = False
    url: str = ""
    files: Mapping[str, str | None] | None = None
    folder: str = ""
    built_in: Path | None = None
    classes: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    scale: tuple[float, float] | None = None
    splits: tuple[str, ...] = ()
    model_labelled: bool = False

    @property
    def targets(self) -> list[str]:
        """The kinds of label that it states, of `songs.TARGETS`. The first is its usual one."""
        over_time = self.scale and self.kind == "recordings"
        has = {
            CLASSES: self.classes,
            MULTI_LABEL: self.labels,
            RATINGS: self.scale,
            CURVES: over_time,
        }
        return [target for target, stated in has.items() if stated]

    @property
    def credit(self) -> dict[str, str]:
        return {"name": self.name, "license": self.license, "citation": self.citation}

    def checksums(self) -> Mapping[str, str | None]:
        if self.files is not None or not self.url:
            return self.files or {}
        return listed_files(self.folder or self.name)


def github(repository: str, commit: str) -> dict[str, Any]:
    """The `homepage` and `url` of a corpus in a GitHub repository, at one commit."""
    return {
        "homepage": f"https://github.com/{repository}/tree/{commit}",
        "url": f"https://raw.githubusercontent.com/{repository}/{commit}",
    }


def listed_files(name: str) -> dict[str, str]:
    """The paths and digests in the package's `checksums/<name>.sha256`."""
    listing = resources.files("jaxmer.datasets").joinpath("checksums", f"{name}.sha256")
    rows = (row.split("  ", 1) for row in listing.read_text("utf-8").splitlines())
    return {path: digest for digest, path in rows}


def locate(corpus: Corpus, path: str = "") -> Path:
    """The corpus's folder: `path`, or the one in `$JAXMER_CORPORA`, or else its download.

    Files that have a checksum are verified.
    """
    provenance.use(corpus.name)
    name = corpus.folder or corpus.name
    if folder := existing(path) if path else corpus.built_in or _mirrored(name):
        for file in downloads.mismatches(corpus.checksums(), folder):
            reason = "checksum differs" if (folder / file).exists() else "missing"
            original = downloads.address(corpus.url, file)
            raise FileError(folder / file, reason, f"it should be a copy of {original}")
        return folder
    if not corpus.url:
        raise JaxmerError(
            f"jaxmer does not download the corpus {corpus.name}. Get it from "
            f"{corpus.homepage or 'its makers'}, and unpack it into $JAXMER_CORPORA/{name}/"
        )
    folder = storage.cache_folder() / "corpora" / name
    try:
        downloads.fetch_all(corpus.url, corpus.checksums(), folder)
    except downloads.DownloadError as error:
        files = list(corpus.checksums())
        raise JaxmerError(
            f"cannot download the corpus {corpus.name} ({error}). Run this again to go on, or put "
            f"the files of {corpus.homepage or corpus.url} into $JAXMER_CORPORA/{name}/, keeping "
            f"their paths. {len(files):,} are needed, such as {files[0]}"
        ) from error
    return folder


def existing(path: str) -> Path:
    """A user's file or folder, which must be there."""
    if not (found := storage.local(path)).exists():
        raise FileError(path, "no such file or directory")
    return found


def _mirrored(name: str) -> Path | None:
    mirror = os.environ.get("JAXMER_CORPORA")
    if mirror and (folder := storage.place(mirror) / name).is_dir():
        return storage.local(folder)
    return None
