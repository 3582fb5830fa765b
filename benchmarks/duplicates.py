"""How many copies of a recording a catalogue finds, and how many other recordings it merges.

    python -m benchmarks.duplicates ORIGINALS [OTHERS ...] [--copies=DIR]

FFmpeg makes several copies of each recording under ORIGINALS. Those under OTHERS are further
recordings. Each merge of two that have different names is listed, since a corpus may hold copies.
"""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from absl import app, flags

from jaxmer.library import duplicates
from jaxmer.readers import audio
from jaxmer.reports.tables import Table

_COPIES = flags.DEFINE_string("copies", None, "A folder with copies of ORIGINALS, by their stems.")
_EDITS = {
    "AAC at 96 kbit/s": ("m4a", "-b:a 96k"),
    "MP3 at 64 kbit/s, 12 dB quieter, 2.3 s late": ("mp3", "-af volume=-12dB,adelay=2345:all=1"),
    "FLAC, equalised and compressed": ("flac", "-af bass=6,treble=4,acompressor=ratio=4"),
    "FLAC, the last 5% cut": ("flac", "-t {cut}"),
    "Not a copy: 3% faster, at the same pitch": ("flac", "-af atempo=1.03"),
}


def recordings(folder: str) -> list[Path]:
    return sorted(filter(audio.is_audio, Path(folder).rglob("*")))


def edited(paths: Sequence[Path], suffix: str, options: str, folder: str) -> Iterator[Path]:
    for path in paths:
        copy = Path(folder, f"{path.stem}.{suffix}")
        rate = ["-b:a", "64k"] if suffix == "mp3" else []
        given = options.format(cut=0.95 * audio.open_sound(path).seconds).split()
        subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", path, *given, *rate, copy], check=True)
        yield copy


def main(arguments: list[str]) -> None:
    originals, *others = map(recordings, arguments[1:])
    stems = [path.stem for path in originals]
    with tempfile.TemporaryDirectory() as scratch:
        kinds = {"Originals": iter(originals)}
        kinds |= {name: edited(originals, *edit, scratch) for name, edit in _EDITS.items()}
        if _COPIES.value:
            kinds["Those of --copies"] = (p for p in recordings(_COPIES.value) if p.stem in stems)
        kinds["Others"] = (path for paths in others for path in paths if path.stem not in stems)
        found = [
            (kind, path, taken)
            for kind, paths in kinds.items()
            for path in paths
            if (taken := duplicates.fingerprint(audio.Waveform(path)))
        ]
    firsts = duplicates.groups(np.array([(0, *taken) for *_, taken in found], duplicates.ROW))
    counts = {kind: np.zeros(3, int) for kind in kinds}
    for (kind, path, _), first in zip(found, firsts, strict=True):
        is_merged, is_copy = found[first][1] != path, found[first][1].stem == path.stem
        counts[kind] += 1, is_merged and is_copy, is_merged and not is_copy
        if is_merged and not is_copy:
            print(f"{path} = {found[first][1]}")
    header = ["Recordings", "Files", "Merged with its original", "With another"]
    print(Table("Copies", header, [[kind, *map(str, n)] for kind, n in counts.items()]).text())


if __name__ == "__main__":
    app.run(main)
