"""Finds songs whose voice and accompaniment are recorded apart."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.readers import audio, files
from jaxmer.readers.tables import labels

STEMS = ("vocals", "accompaniment")
VOICE = ("vocals", "vocal", "voice")
_ACCOMPANIMENT = ("accompaniment", "no_vocals", "instrumental")
_MIXTURE = ("mixture", "mix", "linear_mixture")


@dataclasses.dataclass(frozen=True)
class Track:
    """With no `rest`, `voice` is a MIR-1K clip: the accompaniment left, and the voice right."""

    name: str
    singer: str
    split: str
    voice: Path
    rest: tuple[Path, ...]


def singer_of(name: str) -> str:
    """From `Artist - Title`, as in MUSDB18, or `singer_3`, as in MIR-1K."""
    return re.sub(r"(?:_\d+)+$", "", re.split(r" [-–] ", name)[0])


def by_folder(root: Path) -> dict[Path, dict[str, Path]]:
    """Each folder's audio files, by their lower-case names without suffix."""
    folders: dict[Path, dict[str, Path]] = collections.defaultdict(dict)
    for file in filter(audio.is_audio, files.walk(root)):
        folders[file.parent].setdefault(file.stem.casefold(), file)
    return folders


def read_stem_folders(root: Path) -> Iterator[Track | FileError]:
    """A folder for each song, with `vocals` and either `accompaniment` or the other stems."""
    for folder, stems in by_folder(root).items():
        voice = [stems[name] for name in VOICE if name in stems]
        rest = [stems[name] for name in _ACCOMPANIMENT if name in stems][:1] or [
            file for name, file in stems.items() if name not in (*VOICE, *_MIXTURE)
        ]
        if not voice or not rest:
            yield FileError(folder, "no accompaniment stem" if voice else "no vocals stem")
            continue
        parts = folder.relative_to(root).parts or (root.resolve().name,)
        split = labels.split_among(parts)
        yield Track("/".join(parts), singer_of(parts[-1]), split, voice[0], tuple(rest))


def read_mir1k(root: Path) -> Iterator[Track | FileError]:
    """Stem folders, or the stereo clips as published. Those also come as whole songs; not both."""
    folders = by_folder(root)
    if any(name in stems for stems in folders.values() for name in VOICE):
        yield from read_stem_folders(root)
        return
    clips = [folder for folder in folders if folder.name.lower() == "wavfile"]
    for folder in clips or folders:
        for file in folders[folder].values():
            yield Track(file.stem, singer_of(file.stem), "", file, ())
