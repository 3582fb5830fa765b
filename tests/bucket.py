"""A stand-in object store at `bucket://`. Run as a program, it is jaxmer with that store.

Its paths mean nothing to the operating system. Its objects lie in `$STAND_IN/bucket`; each appears
whole, and a folder exists only while it holds one.
"""

import contextlib
import io
import os
import sys
from pathlib import Path

import fsspec
from etils import epath
from etils.epath import backend, gpath

PREFIX = "bucket://"


def _behind(path):
    return Path(os.environ["STAND_IN"], "bucket", str(path).removeprefix(PREFIX))


class _Store:
    @contextlib.contextmanager
    def open(self, path, mode):
        if "w" not in mode:
            with _behind(path).open(mode) as file:
                yield file
            return
        yield (data := io.BytesIO())
        _behind(path).parent.mkdir(parents=True, exist_ok=True)
        (upload := Path(os.environ["STAND_IN"], f"upload{os.getpid()}")).write_bytes(
            data.getvalue()
        )
        upload.replace(_behind(path))

    def isdir(self, path):
        return any(names for *_, names in os.walk(_behind(path)))

    def exists(self, path):
        return _behind(path).is_file() or self.isdir(path)

    def listdir(self, path):
        return [name for name in os.listdir(_behind(path)) if self.exists(f"{path}/{name}")]

    def __getattr__(self, name):
        assert name in ("remove", "rmtree", "rename", "stat")
        return lambda *paths: getattr(backend.os_backend, name)(*map(_behind, paths))


class _Versions(fsspec.AbstractFileSystem):
    def info(self, path):
        return {"generation": _behind(path).stat().st_mtime_ns}


fsspec.register_implementation("bucket", _Versions, clobber=True)


@epath.register_path_cls(PREFIX)
class BucketPath(gpath.PosixGPath):
    _backend = _Store()

    def __new__(cls, *parts):
        return super().__new__(cls, *(str(part).replace(PREFIX, "/bucket/") for part in parts))

    if sys.version_info >= (3, 12):

        def __init__(self, *parts):
            super().__init__(*(str(part).replace(PREFIX, "/bucket/") for part in parts))

    @property
    def _path_str(self):
        return PREFIX + "/".join(self.parts[2:])

    def rename(self, target):
        self._backend.rename(self, target)

    def resolve(self):
        return self


if __name__ == "__main__":
    from jaxmer.main import main

    sys.exit(main())
