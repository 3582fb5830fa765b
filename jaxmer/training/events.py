"""TensorBoard's event files."""

import contextlib
import tempfile
from collections.abc import Mapping
from pathlib import Path

import tensorboardX

from jaxmer import storage


class Log(contextlib.ExitStack):
    """Writes scalars into `folder`, or with None, nowhere. A bucket gets them when published."""

    def __init__(self, folder: storage.Place | None, resumed_at: int) -> None:
        super().__init__()
        self._bucket = folder if folder is not None and storage.is_remote(folder) else None
        if folder is None or self._bucket is not None:
            folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._folder = Path(folder)
        # Event files are named by the second. The suffix keeps a quick restart's apart.
        self._writer = tensorboardX.SummaryWriter(
            str(folder),
            purge_step=resumed_at + 1,
            filename_suffix=f".{resumed_at:010}",
            flush_secs=10,
        )
        self.callback(self._writer.close)

    def add(self, step: int, metrics: Mapping[str, float]) -> None:
        for key, value in metrics.items():
            self._writer.add_scalar(key, value, step)

    def publish(self) -> None:
        self._writer.flush()
        if self._bucket is not None:
            for file in self._folder.iterdir():
                storage.write_bytes(self._bucket / file.name, file.read_bytes())
