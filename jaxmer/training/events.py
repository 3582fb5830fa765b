"""TensorBoard's event files."""

import contextlib
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2

from jaxmer import storage


class Log(contextlib.ExitStack):
    """Writes scalars into `folder`, or with None, nowhere. A bucket gets them when published.

    Each scalar is in the file when `add` returns. `SummaryWriter` would not do: its `flush` leaves
    out what is still queued for its thread.
    """

    def __init__(self, folder: storage.Place | None, resumed_at: int) -> None:
        super().__init__()
        self._bucket = folder if folder is not None and storage.is_remote(folder) else None
        if folder is None or self._bucket is not None:
            folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._folder = Path(folder).absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        # Event files are named by the second. The suffix keeps a quick restart's apart.
        self._writer = EventsWriter(str(self._folder / "events"), f".{resumed_at:010}")
        self.callback(self._writer.close)
        # TensorBoard then drops what an earlier job logged after its last checkpoint.
        self._write(resumed_at + 1, session_log={"status": "START"})

    def add(self, step: int, metrics: Mapping[str, float]) -> None:
        for key, value in metrics.items():
            self._write(step, summary=summary.scalar(key, value))

    def publish(self) -> None:
        if self._bucket is not None:
            for file in self._folder.iterdir():
                storage.write_bytes(self._bucket / file.name, file.read_bytes())

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(event_pb2.Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()
