"""The downloader of corpora and published weights, with checksums and exponential backoff.

It is not built on `pooch`, whose retries heed no `Retry-After`, repeat a request that cannot
succeed, and cannot tell that a file without a published checksum is damaged.
"""

import concurrent.futures
import functools
import hashlib
import itertools
import shutil
import time
import urllib.parse
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import requests
import urllib3

from jaxmer import storage
from jaxmer.errors import JaxmerError
from jaxmer.features import caches
from jaxmer.log import logger
from jaxmer.progress import progress

ATTEMPTS = 7
ATTEMPTS_TO_CONNECT = 3  # Fewer, so that a machine with no network is told soon.
FIRST_WAIT = 1.0  # Seconds. Each wait is twice the one before.
LONGEST_WAIT = 900
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_TIMEOUTS = (10, 60)  # To connect, and between bytes.


class DownloadError(JaxmerError):
    """A download that failed for good. Its message is the cause, in a few words."""


def fetch(url: str, target: Path, sha256: str | None = None) -> None:
    """Downloads `url` to `target`, which appears whole or not at all.

    A busy server or a broken connection is tried again, after waits that double, or as long as the
    server's `Retry-After` asks.
    """
    for attempt in itertools.count(1):
        wait, most = FIRST_WAIT * 2 ** (attempt - 1), ATTEMPTS
        try:
            with requests.get(url, stream=True, timeout=_TIMEOUTS) as response:
                if response.ok:
                    _save(response, target, sha256)
                    return
                cause = f"HTTP {response.status_code}"
                if response.status_code not in _TRANSIENT:
                    raise DownloadError(cause)
                wait = max(wait, _retry_after(response))
        except requests.exceptions.ChunkedEncodingError:
            cause = "the connection broke"
        except requests.RequestException as error:
            cause, most = type(error).__name__, ATTEMPTS_TO_CONNECT
        if wait > LONGEST_WAIT:
            raise DownloadError(f"{cause}; the server asks for a wait of {wait / 60:.0f} minutes")
        if attempt >= most:
            raise DownloadError(f"{cause}, in {attempt} attempts")
        logger.info("%s: %s. Trying again in %.0f s.", url, cause, wait)
        time.sleep(wait)


def fetch_all(url: str, checksums: Mapping[str, str | None], folder: Path) -> None:
    """Downloads, several at a time, the files below `url` that are missing or damaged in `folder`.

    Args:
        url: The address of the folder.
        checksums: Each file's SHA-256, by its path. With None, the first download is trusted.
        folder: Where they go.
    """

    def one(path: str) -> None:
        download = functools.partial(fetch, address(url, path), sha256=checksums[path])
        if checksums[path]:
            download(folder / path)
        else:
            caches.ensure(folder / path, download)

    needed = [path for path in checksums if not checksums[path]] + mismatches(checksums, folder)
    if not needed:
        return
    first, *rest = needed
    one(first)  # Alone, so that a machine with no network fails once.
    with concurrent.futures.ThreadPoolExecutor(8) as pool:  # A failure cancels what is queued.
        title = f"Downloading {folder.name}"
        list(progress(pool.map(one, rest), title, len(rest), delay=1))


def address(url: str, path: str) -> str:
    """Returns the address of a file below `url`."""
    return f"{url}/{urllib.parse.quote(path)}"


def mismatches(checksums: Mapping[str, str | None], folder: Path) -> list[str]:
    """Returns the paths whose file in `folder` is missing or lacks the SHA-256 given for it."""
    return [
        path
        for path, digest in checksums.items()
        if digest
        and not ((folder / path).is_file() and storage.file_digest(folder / path) == digest)
    ]


def locate(place: str) -> Path:
    """A local path as it is, or the download of an address; for `a.zip#b`, the file `b` in it."""
    if not place.startswith(("https://", "http://")):
        return storage.local(place)
    url, _, member = place.partition("#")
    folder = storage.cache_folder() / "weights" / hashlib.sha256(url.encode()).hexdigest()[:12]
    file = folder / url.rpartition("/")[2]

    def download() -> Path:
        return caches.ensure(file, lambda target: fetch(url, target), adopt=True)

    def unzip(target: Path) -> None:
        try:
            _extract(download(), member, target)
        except DownloadError:
            if not file.exists():
                raise
            caches.discard(file)  # It is no whole archive.
            _extract(download(), member, target)

    try:
        if member:
            return caches.ensure(folder / "unzipped" / member.rpartition("/")[2], unzip)
        return download()
    except DownloadError as error:
        caches.discard(file)
        raise JaxmerError(f"cannot download {url} ({error}). Put a copy at {file}") from error


def _retry_after(response: requests.Response) -> float:
    try:
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader:
        return 0


def _save(response: requests.Response, target: Path, sha256: str | None) -> None:
    size = int(response.headers.get("Content-Length", 0))
    bar = progress(None, target.name, size, unit="B", unit_scale=True, delay=2)
    with bar, storage.staging(target) as partial:
        with partial.open("wb") as file:
            for block in response.iter_content(1 << 20):
                bar.update(file.write(block))
        if sha256 and storage.file_digest(partial) != sha256:
            raise DownloadError("a checksum differs")


def _extract(archive: Path, member: str, target: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            if member not in opened.namelist():
                raise JaxmerError(f"{archive} holds no file {member!r}")
            with storage.staging(target) as partial, partial.open("wb") as file:
                shutil.copyfileobj(opened.open(member), file)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DownloadError("not a whole zip archive") from error
