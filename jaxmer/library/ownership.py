"""Tells the files that a catalogue wrote from the user's own, which are never destroyed.

A file is the catalogue's while it has the CRC-32 with which it was written. The store keeps that of
a table or an array. A page ends in its own, since any shard may write `index.html`.
"""

import itertools
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from jaxmer import storage
from jaxmer.library import layout
from jaxmer.library.store import Store, Written
from jaxmer.log import logger

_FOOTER = re.compile(rb"<!-- (?:jaxmer (?P<checksum>[0-9a-f]{8})|[0-9a-f]{16}) -->\r?\n\Z")
"""The end of a page. The second form is that of format 1, which has no checksum of the page."""


def set_aside(*paths: Path) -> None:
    """Renames the files that exist, so that their names are free."""
    for path in filter(os.path.lexists, paths):
        endings = (f".{number}.bak" if number > 1 else ".bak" for number in itertools.count(1))
        names = (path.with_name(path.name + ending) for ending in endings)
        backup = path.rename(next(name for name in names if not os.path.lexists(name)))
        logger.info("Kept %s as %s.", path, backup.name)


def is_foreign(store: Store, path: Path) -> bool:
    """Whether there is a file here that the catalogue did not write, or that has been edited."""
    if not path.is_file():
        return os.path.lexists(path)
    written = _footer(path) if path.suffix == ".html" else store.written(path.name)
    if not written:
        return True
    with path.open("rb") as file:
        chunks = iter(lambda: file.read(min(written.size - file.tell(), 1 << 20)), b"")
        if _summed(chunks)[:2] != written[:2]:
            return True
        return not written.tail.startswith(file.read(len(written.tail) + 1))


def remove(store: Store, path: Path) -> None:
    """Frees a file's name: deletes the catalogue's own file, and sets aside any other."""
    if is_foreign(store, path):
        set_aside(path)
    path.unlink(missing_ok=True)


def remove_page(store: Store, folder: Path, name: str) -> None:
    """Deletes a page, unless the user has edited it."""
    if not is_foreign(store, path := layout.page_path(folder, name)):
        path.unlink(missing_ok=True)
    store.forget_page(name)


def replace(store: Store, path: Path, chunks: Iterable[bytes]) -> None:
    """Writes a file anew. Unless it is a page, this commits."""
    with storage.staging(path) as partial:
        with partial.open("wb") as file:
            written = _summed(chunk for chunk in chunks if file.write(chunk))
            if path.suffix == ".html":
                file.write(b"<!-- jaxmer %08x -->\n" % written.checksum)
        remove(store, path)  # First, so that an interruption leaves no file that seems edited.
        if path.suffix != ".html":
            store.set_written(path.name, written)
            store.commit()


def refresh(store: Store, output: str, files: Mapping[Path, Iterable[bytes]]) -> None:
    """Writes the "tables" or "arrays" anew that are stale, missing, or not at their length."""
    for path, chunks in files.items():
        written = store.written(path.name)
        size = written and written.size + len(written.tail)
        if output in store.state.stale or not path.is_file() or path.stat().st_size != size:
            replace(store, path, chunks)
    store.mark_written(output)


def append(store: Store, additions: dict[Path, bytes]) -> None:
    """Commits, and then adds to the ends of files that `replace` wrote."""
    for path, data in additions.items():
        before = store.written(path.name)
        assert before
        store.set_written(path.name, _summed([before.tail], *before[:2])._replace(tail=data))
    store.commit()
    for path, data in additions.items():
        with path.open("ab") as file:
            file.write(data)


def _summed(chunks: Iterable[bytes], size: int = 0, checksum: int = 0) -> Written:
    for chunk in chunks:
        size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    return Written(size, checksum)


def _footer(path: Path) -> Written | None:
    with path.open("rb") as file:
        start = file.seek(max(0, path.stat().st_size - 40))
        if not (match := _FOOTER.search(file.read())):
            return None
    if not match["checksum"]:
        return _summed([path.read_bytes()])
    return Written(start + match.start(), int(match["checksum"], 16), match[0])
