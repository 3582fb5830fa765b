"""Files on a disk or in a bucket: written so that a crash leaves the old one or the new one."""

import contextlib
import functools
import hashlib
import io
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

import filelock
import platformdirs
from etils import epath
from etils.epath import gpath

from jaxmer.errors import FileError

Place: TypeAlias = Path | epath.Path
"""A path that may lie in a bucket, such as `gs://name/folder`."""

# What Windows forbids in a name: these characters, and a device's name such as AUX.
_UNPORTABLE = re.compile(r'[\0-\x1f<>:"/\\|?*]|^(?=(?i:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$))')


def _naming_failures(method: Callable[..., Any]) -> Callable[..., Any]:
    """gcsfs reports a refused or failed request with errors of its own, which are no `OSError`."""

    @functools.wraps(method)
    def call(path: epath.Path, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(path, *args, **kwargs)
        except (FileNotFoundError, FileError):
            raise
        except Exception as error:
            raise FileError(path, "the request to the bucket failed", str(error)) from error

    return call


class _BucketPath(gpath.PosixGPath):
    """A path in Google Cloud Storage. The paths that are made from it are of this class too."""

    exists = _naming_failures(gpath.PosixGPath.exists)
    is_dir = _naming_failures(gpath.PosixGPath.is_dir)
    read_bytes = _naming_failures(gpath.PosixGPath.read_bytes)
    write_bytes = _naming_failures(gpath.PosixGPath.write_bytes)

    @_naming_failures
    def iterdir(self) -> Iterator[Self]:
        """Leaves out the folder's marker, an empty object that the console and gcsfuse make.

        gcsfs lists it as a child with the folder's own name.
        """
        names = {child.name for child in super().iterdir() if child != self} - {".."}
        if self.name in names and not (self / self.name).exists():
            names.remove(self.name)
        return (self / name for name in sorted(names))

    # etils would pass these three a pattern, so that `run[1]` would mean `run1`.

    @_naming_failures
    def unlink(self, missing_ok: bool = False) -> None:
        with contextlib.suppress(*([FileNotFoundError] if missing_ok else [])):
            _file_system().rm_file(str(self))

    @_naming_failures
    def rmtree(self, missing_ok: bool = False) -> None:
        if not (objects := _file_system().find(str(self))) and not missing_ok:
            raise FileNotFoundError(self)
        for name in objects:
            _file_system().rm_file(name)

    @_naming_failures
    def rename(self, target: str | os.PathLike[str]) -> Self:
        old, new = (str(path).removeprefix("gs://") for path in (self, target))
        for name in _file_system().find(old):
            if not name.endswith("/"):
                _file_system().cp_file(name, new + name.removeprefix(old))
        self.rmtree()
        return type(self)(target)


def _file_system(protocol: str = "gs") -> Any:
    import fsspec  # Slow to import, and only buckets need it.

    return fsspec.filesystem(protocol)


def place(name: str | os.PathLike[str]) -> epath.Path:
    """The path of a local file or folder, with `~` expanded, or of one in a bucket."""
    try:
        path = epath.Path(name)
    except KeyError as error:
        raise FileError(name, "unknown kind of address", "give a folder, or gs://...") from error
    if not is_remote(path):
        return path.expanduser()
    import fsspec.config  # Slow to import, and only buckets need it.

    # Other jobs write to the same bucket, so no listing of it may be remembered.
    fsspec.config.conf.setdefault("gs", {})["use_listings_cache"] = False
    return _BucketPath(path) if str(path).startswith("gs://") else path


def is_remote(path: str | Place) -> bool:
    return "://" in str(path)


def portable_name(text: str) -> str:
    """A title as the name of a file on any system. It may be empty."""
    return _UNPORTABLE.sub("_", text[:60].strip(". "))


def require_local_folder(path: Path) -> None:
    """Refuses a file or a bucket as the folder to write into."""
    if path.parts[:1] == ("gs:",) or path.is_file():
        raise FileError(path, "not a local folder")


def native_name(path: Path) -> str | bytes:
    """A path as a C library takes it without loss: Unicode on Windows, and bytes elsewhere."""
    return str(path) if os.name == "nt" else bytes(path)


def relative(path: str | Path, start: str | Path) -> str:
    """The path from `start` to `path`, or the absolute path on another of Windows' drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)


def cache_folder() -> Path:
    """Holds downloads, prepared datasets, features and compiled code. All can be deleted."""
    named = os.environ.get("JAXMER_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("jaxmer")


def local(name: str | Place) -> Path:
    """A local path as it is. A file or folder in a bucket is mirrored in the cache."""
    if not is_remote(name):
        return Path(name).expanduser()
    source = place(name)
    if not source.exists():
        raise FileError(source, "no such file or directory")
    mirror = cache_folder() / "mirrors" / digest(str(source))
    with locked(mirror / ".lock"):
        try:
            before = dict(read_json(index := mirror / ".index.json"))
        except (FileError, TypeError, ValueError):  # Without an index, no copy can be trusted.
            before = {}
        now = {name: _version(file) for name, file in files_under(source)}
        copies = dict(files_under(mirror / source.name)) if (mirror / source.name).exists() else {}
        for stale in copies.keys() - now.keys():
            copies[stale].unlink()
        for name, version in now.items():
            copy = mirror / name
            if copy.is_dir():  # A folder became a file.
                shutil.rmtree(copy)
            is_whole = copy.exists() and copy.stat().st_size == version[0]
            if before.get(name) != version or not is_whole:
                write_bytes(copy, (source.parent / name).read_bytes())
        write_json(index, now)
    return mirror / source.name


def _version(file: epath.Path) -> list[Any]:
    """A remote file's size, and a key that changes even if it is rewritten within a second."""
    return [file.stat().length, _file_system(str(file).partition("://")[0]).ukey(str(file))]


def files_under(path: Place, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each file at or below `path`, with its name from `path`'s own on, in a fixed order."""
    if path.is_dir():
        for child in sorted(path.iterdir(), key=lambda child: child.name):
            yield from files_under(child, f"{prefix}{path.name}/")
    else:
        yield prefix + path.name, path


@contextlib.contextmanager
def staging(path: Path) -> Iterator[Path]:
    """A hidden path beside `path`. The file written there takes its place once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:100]}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Place, data: bytes) -> None:
    if is_remote(path):
        path.write_bytes(data)  # An object appears whole or not at all.
        return
    with staging(Path(path)) as partial:
        partial.write_bytes(data)


@contextlib.contextmanager
def replacing(path: Place) -> Iterator[IO[str]]:
    """Opens a text file that takes the place of `path` once it is whole."""
    text = io.StringIO(newline="")
    yield text
    write_bytes(path, text.getvalue().encode(errors="replace"))


class InUseError(FileError):
    """Another process holds a folder's lock."""


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Holds a lock that ends with the process. Without `wait`, raises `InUseError` if held."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path, thread_local=False)
    try:
        held = lock.acquire(blocking=wait)
    except filelock.Timeout as error:
        raise InUseError(path.parent, "in use by another job") from error
    with held:
        yield


def digest(value: Any) -> str:
    """A short fingerprint of a JSON value."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def file_digest(path: Place) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Place, value: Any) -> None:
    with replacing(path) as file:
        json.dump(value, file, indent=1, ensure_ascii=False, allow_nan=False)
        file.write("\n")


def read_json(path: Place) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise FileError(path, (error.strerror or "cannot be read").lower()) from error
    except ValueError as error:
        raise FileError(path, "damaged JSON", line=getattr(error, "lineno", None)) from error


def read_versioned(path: Place, kind: str, newest: int) -> dict[str, Any]:
    """Reads the JSON file that marks a folder as a workdir or an export."""
    if not path.exists():
        raise FileError(path.parent, f"not a jaxmer {kind}", f"it has no {path.name}")
    record = read_json(path)
    if (
        not isinstance(record, dict)
        or record.get("kind") != kind
        or not isinstance(record.get("format"), int)
    ):
        raise FileError(path.parent, f"not a jaxmer {kind}", f"its {path.name} is something else's")
    if record["format"] > newest:
        detail = f"its format is {record['format']}, and this jaxmer reads up to {newest}"
        raise FileError(path.parent, f"{kind} from a newer jaxmer", detail)
    return record


def require_unused(folder: Place, advice: str) -> None:
    """Refuses a folder with anything visible in it, so that nothing is overwritten."""
    if folder.exists() and (
        not folder.is_dir() or any(not p.name.startswith(".") for p in folder.iterdir())
    ):
        raise FileError(folder, "already holds other files", advice)


class OutputFiles:
    """The files that a command will write or delete, whatever names or links lead to them.

    Args:
        paths: The command's outputs. One that does not exist yet can harm no input.
    """

    def __init__(self, paths: Iterable[str | Path]) -> None:
        self._existing = set(filter(None, map(identity, paths)))

    def refuse(self, inputs: Iterable[str | Path]) -> None:
        """Raises `FileError` if one of `inputs` is also an output."""
        for path in inputs if self._existing else ():
            if identity(path) in self._existing:
                detail = "this command would write over it; give --out another place"
                raise FileError(path, "an input is also an output", detail)


def identity(path: str | Path) -> tuple[int, int] | None:
    """What all the names of one file or folder share, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
