"""Reads an .npz of features by song id, and never unpickles. docs/features.md has the forms."""

import collections
import contextlib
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxmer.errors import FileError
from jaxmer.readers import files, folders
from jaxmer.readers.tables import labels

_IDS = (
    *("ids", "id", "song_ids", "song_id", "track_ids", "track_id", "clip_ids", "clip_id"),
    *("names", "keys", "files", "filenames", "paths", "songs"),
)
_FRAME_RATE = "frame_rate"
_SUFFIXES = (*files.SONG_SUFFIXES, ".npy", ".pt")
_LARGEST = 1e15  # The sum of the squares of larger values could overflow float32.
_PICKLED = (
    "only a pickle can hold it, and none is loaded. Save ids as `ids.astype(str)`, and arrays of "
    "different lengths as `np.savez(path, **{id: array})`"
)

_Parts = tuple[str, ...]


def as_frames(array: np.ndarray, source: str | Path, name: str) -> np.ndarray:
    """Checks one song's `[width]` or `[frames, width]`, and returns float32 `[frames, width]`.

    Leading axes of length 1, such as a batch of one, are dropped.

    Raises:
        FileError: It is anything else, or is not finite. This names `source`, and the song `name`.
    """
    if array.dtype.kind not in "biuf":
        raise FileError(source, "not numbers", f"{name!r} has the type {array.dtype}")
    if not (array.ndim and array.size) or any(size != 1 for size in array.shape[:-2]):
        detail = f"{name!r} has {array.shape}; expected [width] or [frames, width]"
        raise FileError(source, "wrong shape", detail)
    if not (largest := float(np.abs(array).max())) < _LARGEST:
        held = "NaN" if np.isnan(largest) else f"a value of size {largest:g}"
        raise FileError(source, "not finite", f"{name!r} has {held}")
    return array.astype(np.float32, copy=False).reshape(-1, array.shape[-1])


class FeatureFile:
    """An .npz with an array for each song id, or with `ids` and one matrix.

    Attributes:
        ids: As the file writes them.
        frame_rate: The frames a second, or 0 if the file does not say.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._matrix = path, None
        with self._reading():
            self._archive = zipfile.ZipFile(path)  # It closes its file when it is collected.
        names = [name.removesuffix(".npy") for name in self._archive.namelist()]
        self.frame_rate = self._frame_rate() if _FRAME_RATE in names else 0.0
        self.ids = [name for name in names if name != _FRAME_RATE]
        if listing := next((name for name in _IDS if name in self.ids), None):
            self.ids, self._matrix = self._listed(listing, self.ids)
        if not self.ids:
            raise FileError(path, "no features", "it holds no array")
        if repeated := [name for name, uses in collections.Counter(self.ids).items() if uses > 1]:
            raise FileError(path, "id occurs twice", repr(repeated[0]))
        self._rows = {name: row for row, name in enumerate(self.ids)}
        self._whole: dict[_Parts, list[str]] = collections.defaultdict(list)
        self._endings: dict[_Parts, list[str]] = collections.defaultdict(list)
        for name in self.ids:
            self._whole[parts := id_parts(name)].append(name)
            for start in range(1, len(parts)):
                self._endings[parts[start:]].append(name)

    @contextlib.contextmanager
    def _reading(self, name: str = "") -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, MemoryError) as e:
            if "allow_pickle" in str(e):
                raise FileError(self.path, "ragged or object array", f"{name!r}: {_PICKLED}") from e
            detail = f"{name!r}: {e}" if name else "save it with `np.savez(path, **{id: array})`"
            raise FileError(self.path, "not a readable .npz file", detail) from e

    def _array(self, name: str) -> np.ndarray:
        with self._reading(name), self._archive.open(f"{name}.npy") as member:
            return np.asarray(np.lib.format.read_array(member, allow_pickle=False))

    def _frame_rate(self) -> float:
        rate = self._array(_FRAME_RATE)
        if rate.size != 1 or rate.dtype.kind not in "iuf" or not 0 < rate.item() < np.inf:
            raise FileError(self.path, f"wrong {_FRAME_RATE}", "expected one number above 0")
        return float(rate.item())

    def _listed(self, listing: str, names: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """The ids in the array `listing`, and the one other array that has a vector for each."""
        ids = self._array(listing)
        ids = np.char.decode(ids, errors="replace") if ids.dtype.kind == "S" else ids
        arrays = {name: self._array(name) for name in names if name != listing}
        fitting = [each for each in arrays.values() if each.ndim > 1 and len(each) == ids.size]
        if len(fitting) != 1:
            shapes = ", ".join(f"{name} {each.shape}" for name, each in list(arrays.items())[:8])
            detail = f"{listing!r} has {ids.size:,} ids, and the file has {shapes or 'no more'}"
            raise FileError(self.path, "expected one matrix with a row for each id", detail)
        return [str(name) for name in ids.ravel().tolist()], fitting[0]

    def read(self, name: str) -> np.ndarray:
        """`[frames, width]`: the features of one of `ids`."""
        array = self._array(name) if self._matrix is None else self._matrix[self._rows[name]]
        return as_frames(array, self.path, name)

    def find(self, names: Sequence[str], foreign: Collection[str] = ()) -> list[str]:
        """Those of `ids` that the most exact way finds for a song.

        Args:
            names: What the song may be called, the most specific first.
            foreign: The names of other corpora. An id under such a folder is not this song's.
        """

        def matches() -> Iterator[Iterable[str]]:
            for name in names:
                yield [name] if name in self._rows else []
                yield self._whole.get(id_parts(name), ())
            for parts in map(id_parts, names):
                yield self._endings.get(parts, ())
                yield from (self._whole.get(parts[start:], ()) for start in range(1, len(parts)))

        for found in matches():
            if own := [x for x in found if not any(p in foreign for p in id_parts(x)[:-1])]:
                return own
        return []


def id_parts(name: str) -> _Parts:
    """An id's folders and stem, without its case, its suffix, or what spreadsheets do to 007."""
    *above, last = folders.plain_name(name.strip()).replace("\\", "/").split("/")
    last = labels.plain(last.rpartition(".")[0] if last.endswith(_SUFFIXES) else last)
    stem = last.lstrip("0") or "0" if last.isdecimal() else last
    return (*(part for part in above if part not in ("", ".")), stem)
