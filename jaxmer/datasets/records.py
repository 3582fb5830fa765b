"""TFDS datasets in the cache, as ArrayRecord files. They need neither TensorFlow nor a network."""

import contextlib
import io
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from jaxmer import storage
from jaxmer.features import caches


class CachedBuilder(tfds.core.DatasetBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A builder whose files are made again if they are damaged, or if their content would differ.

    TFDS keys its cache by name and version alone, so the config is named for `content`, which must
    stand for all that the records depend on.
    """

    VERSION = tfds.core.Version("2.0.0")

    def __init__(self, content: str, data_dir: str | Path | None = None, **options: Any) -> None:
        root = Path(data_dir or storage.cache_folder() / "tfds").expanduser()
        self._entry = root / self.name / content
        caches.discard_if_damaged(self._entry)
        options |= {"config": tfds.core.BuilderConfig(name=content), "file_format": "array_record"}
        super().__init__(data_dir=root, **options)

    def download_and_prepare(self, **_: Any) -> None:
        """Writes the records, unless the cache has them. No bucket is asked for a ready copy."""
        prepare = super().download_and_prepare
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        tfds.disable_progress_bar()
        with contextlib.redirect_stdout(io.StringIO()):  # Standard output is for results.
            caches.ensure(self._entry, lambda _: prepare(download_config=offline))
        self.info.read_from_directory(self.data_dir)  # Another job may have prepared it.
