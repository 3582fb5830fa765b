"""One vector for each song or line, made of the vectors of its sound and of its words."""

import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxmer.errors import JaxmerError
from jaxmer.library import ownership
from jaxmer.library.layout import Shard
from jaxmer.library.store import INPUTS, Store

if TYPE_CHECKING:
    from jaxmer.inference.predictor import Predictor, Record
    from jaxmer.readers.arguments import Songs


def inputs_of(by: str) -> tuple[str, ...]:
    """The inputs that a value of `--by` names."""
    if by not in (*INPUTS, "both"):
        raise JaxmerError(f"--by must be audio, lyrics or both, not {by!r}")
    return INPUTS if by == "both" else (by,)


class Space:
    """The vectors of some inputs, side by side.

    Attributes:
        widths: The length of each input's part.
        name: The models that make the parts. Only vectors of one space can be compared.

    Raises:
        JaxmerError: If the predictor has vectors for none of the inputs.
    """

    def __init__(self, predictor: "Predictor", inputs: Sequence[str]) -> None:
        model = predictor.model
        self.widths = {name: model.widths[name] for name in inputs if name in model.spaces}
        self.name = " + ".join(model.spaces[name] for name in self.widths)
        if not self.widths:
            raise JaxmerError(f"the model {model.name} has no vectors of {' or '.join(inputs)}")

    def join(self, vectors: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """A unit vector with zeros for an input that is absent, or None if all are."""
        parts = [vectors.get(name, np.zeros(width, "f")) for name, width in self.widths.items()]
        joined = np.concatenate(parts)
        return joined / np.linalg.norm(joined) if joined.any() else None

    def result(self, record: "Record", *, lines: bool) -> dict[str, Any]:
        """What `embed` gives for a record that has its vectors."""
        if "error" in record:
            return record | {"embedding": None}
        vectors = record.get("vectors", {})
        result = {name: record[name] for name in ("id", "path", "audio", "title", "artist")} | {
            "embedding": self.join(vectors),
            "space": self.name,
            "used": [name for name in self.widths if name in vectors],
            "warnings": record["warnings"],
        }
        if lines:
            result["lines"] = [
                {name: line[name] for name in ("start", "end", "text")}
                | {"embedding": self.join(line.get("vectors", {}))}
                for line in record["timeline"]
            ]
        return result


def embed(
    songs: "Songs",
    *,
    model: str | Path | None = None,
    by: str = "both",
    lines: bool = False,
    transcribe: bool = False,
    whisper: str | None = None,
) -> list[dict[str, Any]]:
    """Returns a vector for each song. The dot product of two says how alike the songs feel.

    Args:
        songs: A path or a `Song`, or several. A path may be a file, a folder or a table.
        model: `small` (the default), `large`, `open`, or the folder of an export.
        by: `audio`, `lyrics`, or `both`, which puts the two side by side.
        lines: Whether to give a vector for each line too.
        transcribe: Whether to transcribe a recording that has no lyrics.
        whisper: The name or folder of the Whisper model that transcribes it.

    Returns:
        For each song, its `id`, `path`, `audio`, `title`, `artist` and `warnings`; `embedding`, a
        unit float32 array, or None if the song has none of the inputs; `used`, the inputs in it;
        `space`, which names the models that made it; and with `lines`, a list of `start`, `end`,
        `text` and `embedding`. A file that cannot be read gives `error`.
    """
    from jaxmer.features import transcription  # These import JAX, which searches do not need.
    from jaxmer.inference.predictor import Predictor
    from jaxmer.readers import arguments, discovery

    inputs, entries = inputs_of(by), discovery.find(arguments.songs(songs))
    predictor = Predictor.load(model, transcription.choose(transcribe or bool(whisper), whisper))
    space = Space(predictor, inputs)
    found = predictor.predict(entries, "lines" if lines else "song")
    return [space.result(record, lines=lines) for _, records in found for record in records]


def refresh(store: Store, folder: Path, shard: Shard, predictor: "Predictor") -> list[Path]:
    """Keeps the arrays that `embed` has asked for in step with the tables, and returns them."""
    count = 1 + store.state.array_lines if store.state.array_inputs else 0
    wanted = list(shard.arrays(folder).items())[:count]
    files = {path: _array(store, predictor, table) for table, path in wanted}
    ownership.refresh(store, "arrays", files)
    return list(files)


def _array(store: Store, predictor: "Predictor", table: str) -> Iterator[bytes]:
    """A NumPy file, a row at a time. A row with no vector is zeros."""
    space = Space(predictor, store.state.array_inputs)
    count, rows = store.count(), store.records(vectors=True)
    if table == "lines":
        count = sum(len(record.get("timeline", ())) for record in store.records())
        rows = itertools.chain.from_iterable(record.get("timeline", ()) for record in rows)
    width, header = sum(space.widths.values()), io.BytesIO()
    form = {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
    np.lib.format.write_array_header_1_0(header, form)
    yield header.getvalue()
    for row in rows:
        vector = space.join(row.get("vectors", {}))
        yield bytes(4 * width) if vector is None else vector.astype("<f4").tobytes()
