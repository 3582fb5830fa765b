"""From songs' files to each one's emotion, as a whole and line by line."""

import concurrent.futures
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.datasets import pieces
from jaxmer.datasets.pieces import Piece
from jaxmer.errors import FileError
from jaxmer.features import transcription
from jaxmer.inference import experts, exports
from jaxmer.inference.experts import Expert, Opinion
from jaxmer.readers import audio
from jaxmer.readers.catalogue import Entry
from jaxmer.version import __version__

Record = dict[str, Any]
"""One song's result, as `jaxmer predict --json` prints it."""

EMOTIONS = ("sadness", "joy", "fear", "anger", "disgust")
QUADRANTS = {"happy": (1, 1), "angry": (-1, 1), "sad": (-1, -1), "relaxed": (1, -1)}
"""Each quadrant's valence and arousal."""

FOREIGN = "the lyrics are not in English, the model's language, and are not scored"
_GROUP = 32  # Songs without audio that are judged together.


@dataclasses.dataclass(frozen=True)
class Predictor:
    name: str
    judges: Mapping[str, Expert]  # Of "emotions", "quadrants" or "values".
    transcriber: transcription.Transcriber | None = None

    @classmethod
    def load(
        cls, model: str | Path | None, transcriber: transcription.Transcriber | None = None
    ) -> "Predictor":
        """An export, or by default the models that come with jaxmer. A name ends in a checksum."""
        folder = storage.local(model) if model else exports.SHIPPED
        if model:
            expert = experts.load(folder)
            values = isinstance(expert, experts.Lyricist) and expert.model.blueprint.scaling
            judges = {"values" if values else "emotions": expert}
            judges |= {"quadrants": expert} if set(expert.labels) == set(QUADRANTS) else {}
        else:
            members = {
                name: experts.load(folder / name) for name in ("chords", "quadrants", "sound")
            }
            judges = {
                "emotions": experts.load(folder / "emotions"),
                "quadrants": experts.Panel(members, {}),
            }
        weights = [
            file for file in sorted(folder.rglob("*")) if file.suffix in (".safetensors", ".json")
        ]
        checksum = storage.digest(list(map(storage.file_digest, weights)))[:8]
        name = folder.resolve().name if model else f"jaxmer {__version__} bundled"
        return cls(f"{name} ({checksum})", judges, transcriber)

    @property
    def labels(self) -> list[str]:
        """The names under `emotions`."""
        names = self.judges["emotions"].labels if "emotions" in self.judges else []
        return list(EMOTIONS if set(names) == set(EMOTIONS) else names)

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(judge.reads for judge in self.judges.values()))

    def predict(
        self, entries: Iterable[Entry | FileError]
    ) -> Iterator[tuple[Entry | FileError, list[Record]]]:
        """Each entry with its songs' records. Another thread reads ahead, a group at a time."""
        groups = self._groups(entries)
        with concurrent.futures.ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(lambda: next(groups, []))
            while group := ahead.result():
                ahead = reader.submit(lambda: next(groups, []))
                found = [p for _, read in group if isinstance(read, list) for p in read]
                records = iter(self.judge(found))
                for entry, read in group:
                    if isinstance(read, FileError):
                        yield entry, [failure(entry, read)]
                    else:
                        yield entry, list(itertools.islice(records, len(read)))

    def _groups(self, entries: Iterable[Entry | FileError]) -> Iterator[list[tuple[Any, Any]]]:
        group: list[tuple[Any, Any]] = []
        for entry in entries:
            group.append((entry, entry if isinstance(entry, FileError) else self._read(entry)))
            has_audio = isinstance(entry, Entry) and any(map(audio.is_audio, entry.files))
            if has_audio or len(group) == _GROUP:
                yield group
                group = []
        yield group

    def _read(self, entry: Entry) -> list[Piece] | FileError:
        try:
            found = pieces.read(entry)
        except FileError as error:
            return error
        transcriber = self.transcriber if "lyrics" in self.reads else None
        return [pieces.transcribed(piece, transcriber) for piece in found]

    def judge(self, songs: Sequence[Piece]) -> list[Record]:
        made = {id(expert): expert for expert in self.judges.values()}
        opinions = {key: expert.judge(songs) for key, expert in made.items()}
        return [
            self._record(piece, {role: opinions[id(e)][i] for role, e in self.judges.items()})
            for i, piece in enumerate(songs)
        ]

    def _record(self, piece: Piece, opinions: Mapping[str, Opinion]) -> Record:
        used = frozenset().union(*(opinion.used for opinion in opinions.values()))
        foreign = any(opinion.foreign for opinion in opinions.values())
        warnings = [*piece.warnings, *[FOREIGN] * foreign]
        if not used and not foreign:
            warnings.append(
                f"the model needs {' or '.join(sorted(self.reads))}; this song has none"
            )
        timeline = [
            {
                "start": line.start,
                "end": line.end,
                "text": line.text,
                "chords": list(map(str, cast)),
            }
            | self._scores({role: opinion.lines[row] for role, opinion in opinions.items()})
            for row, (line, cast) in enumerate(zip(piece.lines, piece.casts, strict=True))
        ]
        return {
            "id": piece.entry.id,
            "path": piece.path,
            "audio": str(piece.recording) if piece.recording else None,
            "title": piece.title or None,
            "artist": piece.artist or None,
            "status": "unknown language" if foreign else "ok" if used else "not scored",
            "used": [name for name in ("chords", "lyrics", "audio") if name in used],
            "heard": list(piece.heard),
            "model": self.name,
            "song": self._scores({role: opinion.song for role, opinion in opinions.items()}),
            "timeline": timeline,
            "warnings": warnings,
        }

    def _scores(self, rows: Mapping[str, np.ndarray]) -> Record:
        scores: Record = dict.fromkeys(("emotions", "quadrants", "valence", "arousal"))
        for role, row in rows.items():
            if np.isnan(row[0]):
                continue
            values = row if role == "values" else np.exp(row)
            named = dict(zip(self.judges[role].labels, values.round(6).tolist(), strict=True))
            if role == "values":
                scores |= named
            else:
                scores[role] = {
                    n: named[n] for n in (self.labels if role == "emotions" else QUADRANTS)
                }
        if scores["quadrants"]:
            place = np.array(list(scores["quadrants"].values())) @ list(QUADRANTS.values())
            scores["valence"], scores["arousal"] = place.clip(-1, 1).round(6).tolist()
        return scores


def failure(entry: Entry | FileError, error: FileError) -> Record:
    name = entry.id if isinstance(entry, Entry) else error.path
    return {"id": name, "path": error.path, "status": "error", "error": str(error)}
