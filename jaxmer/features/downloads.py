"""Published weights that are not on the Hugging Face Hub, each fetched once."""

import hashlib
import sys
import zipfile
from pathlib import Path

import pooch

from jaxmer import storage
from jaxmer.errors import JaxmerError


def locate(place: str) -> Path:
    """A local path as it is, or the download of an address; for `a.zip#b`, the file `b` in it."""
    if not place.startswith(("https://", "http://")):
        return storage.local(place)
    url, _, member = place.partition("#")
    folder = storage.cache_folder() / "weights" / hashlib.sha256(url.encode()).hexdigest()[:12]
    name = url.rpartition("/")[2]
    unzip = pooch.Unzip([member], extract_dir="unzipped") if member else None
    pooch.get_logger().setLevel("WARNING")
    try:
        found = pooch.retrieve(
            url, None, fname=name, path=folder, processor=unzip, progressbar=sys.stderr.isatty()
        )
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise JaxmerError(
            f"cannot download {url} ({type(error).__name__}). Put a copy at {folder / name}"
        ) from error
    return Path(found[0] if member else found)
