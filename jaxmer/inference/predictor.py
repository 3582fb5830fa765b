"""From songs' files to each one's emotion, as a whole and line by line."""

import collections
import concurrent.futures
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError
from jaxmer.features import transcription
from jaxmer.inference import ensemble, exports, networks
from jaxmer.inference.answers import Answer, SongModel
from jaxmer.music.songs import Song
from jaxmer.training import devices

Record = dict[str, Any]
"""One song's result, as `jaxmer predict --json` prints it."""

Embed = Literal[False, "song", "lines"]
"""Which vectors a record carries: none, the song's, or also each line's."""

Reader = Callable[[Song], list[Song]]

_Read = tuple[Song | FileError, list[Song] | FileError]
_GROUP = 32  # Songs without audio that are scored together.


def load_model(model: str | Path | None) -> SongModel:
    """Opens one of `ensemble.SIZES`, by default `small`, or the export in a folder."""
    folder = networks.find(model, ensemble.SIZES) if model else None
    if folder is None:
        return ensemble.Ensemble.shipped(str(model or "small"))
    if exports.read(folder).get("model") in ensemble.KINDS:
        return ensemble.Ensemble(folder.resolve().name, [folder])
    from jaxmer.inference import exported  # It imports every network that a job can train.

    return exported.ExportedModel(folder)


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Reads songs, and scores them with a model."""

    model: SongModel
    transcriber: transcription.Transcriber | None = None

    @classmethod
    def load(
        cls, model: str | Path | None, transcriber: transcription.Transcriber | None = None
    ) -> "Predictor":
        """Takes `small` (the default), `large`, `open`, or the folder of an export."""
        loaded = load_model(model)
        devices.warn_of_idle_gpu()
        if transcriber:  # It then spends no time on a language that the model will not score.
            transcriber = dataclasses.replace(transcriber, languages=loaded.languages)
        return cls(loaded, transcriber)

    @property
    def name(self) -> str:
        """The model's name, which ends in a checksum of its weights."""
        return self.model.name

    @property
    def labels(self) -> list[str]:
        """The names under `emotions`."""
        return list(self.model.labels)

    @property
    def spaces(self) -> Mapping[str, str]:
        """For each input that gets vectors, the name of the model that makes them."""
        return self.model.spaces

    @property
    def widths(self) -> Mapping[str, int]:
        """For each input that gets vectors, their length."""
        return self.model.widths

    def predict(
        self, entries: Iterable[Song | FileError], embed: Embed = False, read: Reader | None = None
    ) -> Iterator[tuple[Song | FileError, list[Record]]]:
        """Yields each entry, in order, with its songs' records. A bad entry gets a `failure`.

        Args:
            entries: The songs.
            embed: The vectors that the records are to have.
            read: Takes the place of `song_loader.load`. Several threads call it at once.
        """
        for group in _groups(_read_ahead(entries, read or song_loader.load)):
            songs = [piece for _, found in group if isinstance(found, list) for piece in found]
            records = iter(self.score(list(map(self._transcribed, songs)), embed))
            for entry, found in group:
                if isinstance(found, FileError):
                    yield entry, [failure(entry, found)]
                else:
                    yield entry, list(itertools.islice(records, len(found)))

    def score(self, songs: Sequence[Song], embed: Embed = False) -> list[Record]:
        """Returns a record for each song that has been read."""
        answers = self.model.answer(songs)
        return [self._record(*pair, embed) for pair in zip(songs, answers, strict=True)]

    def _transcribed(self, piece: Song) -> Song:
        """Speech has words too, but they are not lyrics."""
        wanted = self.transcriber and "lyrics" in self.model.reads and piece.waveform
        if wanted and not any(line.text for line in piece.lines) and self.model.is_music(piece):
            return song_loader.transcribed(piece, self.transcriber)
        return piece

    def _record(self, piece: Song, answer: Answer, embed: Embed) -> Record:
        warnings = [*piece.warnings, *answer.reasons.values()]
        if piece.untranscribed:
            warnings.append(
                f"the singing is in a language ({piece.untranscribed}) that this model does "
                "not score, so it is not transcribed; --model=large reads it"
            )
        if not answer.used and not answer.reasons:
            needed = " or ".join(sorted(self.model.reads))
            warnings.append(f"the model needs {needed}; this song has none")
        if answer.used:
            status = "ok"
        else:
            status = "unknown language" if "lyrics" in answer.reasons else "not scored"
        # The recogniser finds chords in anything, so those of noise or speech are not shown.
        no_chords = "audio" in answer.reasons and "chords" in piece.heard
        casts = [()] * len(piece.lines) if no_chords else piece.casts
        timeline: list[Record] = [
            {
                "start": line.start,
                "end": line.end,
                "text": line.text,
                "chords": list(map(str, cast)),
                **scores,
            }
            for line, cast, scores in zip(piece.lines, casts, answer.rows[1:], strict=True)
        ]
        record: Record = {
            **names(piece),
            "seconds": piece.seconds,
            "status": status,
            "used": [name for name in ("chords", "lyrics", "audio") if name in answer.used],
            "heard": [] if no_chords else list(piece.heard),
            "model": self.name,
            "research_only": self.model.research_only,
            "song": dict(answer.rows[0]),
            "timeline": timeline,
            "warnings": warnings,
        }
        if embed:
            for at, row in enumerate([record, *timeline] if embed == "lines" else [record]):
                row["vectors"] = {
                    source: vectors[at].astype(np.float32)
                    for source, vectors in answer.vectors.items()
                    if not np.isnan(vectors[at, 0])
                }
        return record


def names(piece: Song) -> Record:
    """The fields of a record that say which song it is, and where."""
    return {
        "id": piece.id,
        "path": piece.path,
        "audio": str(piece.recording) if piece.recording else None,
        "offset": piece.span[0] if piece.span else None,
        "title": piece.title or None,
        "artist": piece.artist or None,
        "album": piece.album or None,
    }


def failure(entry: Song | FileError, error: FileError) -> Record:
    """The record of a song that could not be read."""
    name = entry.id if isinstance(entry, Song) else error.path
    return {"id": name, "path": error.path, "status": "error", "error": str(error)}


def _read(entry: Song | FileError, read: Reader) -> _Read:
    try:
        return entry, entry if isinstance(entry, FileError) else read(entry)
    except FileError as error:
        return entry, error


def _read_ahead(entries: Iterable[Song | FileError], read: Reader) -> Iterator[_Read]:
    """Reads in order, one entry on each core. `entries` is consumed by the calling thread."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with concurrent.futures.ThreadPoolExecutor(cores) as readers:
        pending: collections.deque[concurrent.futures.Future[_Read]] = collections.deque()
        for entry in entries:
            pending.append(readers.submit(_read, entry, read))
            if len(pending) > (cores or 1):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _groups(reads: Iterable[_Read]) -> Iterator[list[_Read]]:
    """Texts are scored in batches. A recording ends its group, so that few are held at once."""
    group: list[_Read] = []
    for entry, read in reads:
        group.append((entry, read))
        has_audio = isinstance(read, list) and any(piece.waveform is not None for piece in read)
        if has_audio or len(group) == _GROUP:
            yield group
            group = []
    if group:
        yield group
