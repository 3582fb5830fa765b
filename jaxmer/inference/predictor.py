"""From songs' files to each one's emotion, as a whole and line by line."""

import collections
import concurrent.futures
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxmer import backend
from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import transcription
from jaxmer.inference import exports, pools
from jaxmer.inference.moods import INPUTS, PLACES, Mood, SongModel
from jaxmer.log import logger
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS, mood_at
from jaxmer.music.songs import Song
from jaxmer.readers import files
from jaxmer.readers.audio import workers

if TYPE_CHECKING:
    from jaxmer.features.alignment import Aligner, Alignment

Record = dict[str, Any]
"""One song's result, as `jaxmer predict --json` prints it."""

Embed = Literal[False, "song", "lines"]
"""Which vectors a record carries: none, the song's, or also each line's."""

Reader = Callable[[Song], list[Song]]

_Read = tuple[Song | FileError, list[Song] | FileError]
_GROUP = 32  # Songs without audio that are scored together.
_SPARE = 2  # Entries that may be read while an earlier, longer one is waited for.


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Reads songs, and scores them with a model.

    Attributes:
        model: What scores them.
        transcriber: What gives words to a recording that has none.
        chords: Whether to show recognised chords even if the model does not score them. With None,
            only aligned songs get them.
        aligner: Is called once a song needs one, and gives None if lyrics are not to be aligned.
        aligns_by_default: Whether `aligning` sets an aligner unless it is told not to.
    """

    model: SongModel
    transcriber: transcription.Transcriber | None = None
    chords: bool | None = None
    aligner: Callable[[], "Aligner | None"] = lambda: None
    aligns_by_default: bool = False

    @classmethod
    def load(
        cls, model: str | Path | None, transcriber: transcription.Transcriber | None = None
    ) -> "Predictor":
        """Takes `small` (the default), `large`, `open`, or the folder of an export."""
        loaded = pools.load(model)
        backend.warn_of_idle_gpu()
        if transcriber:  # It then spends no time on a language that the model will not score.
            transcriber = dataclasses.replace(transcriber, languages=loaded.languages)
        is_large = model == "large" and loaded.folder.is_relative_to(exports.SHIPPED)
        return cls(loaded, transcriber, aligns_by_default=is_large)

    def showing_chords(self, wanted: bool | None, songs: Iterable[Song | Path]) -> "Predictor":
        """Sets `chords`. By default it is on for songs that are named, not a folder or a table."""
        paths = (song for song in songs if isinstance(song, Path))
        if wanted is None and not any(os.path.isdir(x) or files.is_table(x) for x in paths):
            wanted = True
        return dataclasses.replace(self, chords=wanted)

    def aligning(self, wanted: bool | None, name: str | None = None) -> "Predictor":
        """Sets `aligner`. By default `large` aligns, if the model for that can be downloaded.

        Raises:
            JaxmerError: If alignment is asked for, or a model is named, and it cannot be had.
        """
        if wanted is False or not (wanted or name or self.aligns_by_default):
            return self
        from jaxmer.datasets import synchronization  # Scoring alone does not wait for it.

        @functools.cache
        def aligner() -> "Aligner | None":
            try:
                return synchronization.load_aligner(name)
            except JaxmerError as error:
                if wanted or name:
                    raise
                logger.warning("Lyrics are not aligned: %s.", error)
                return None

        if wanted or name:
            aligner()  # It then fails before anything is scored or written.
        return dataclasses.replace(self, aligner=aligner)

    @property
    def recognises(self) -> bool:
        """Whether it recognises chords, which it does only if they are shown or scored."""
        return self.chords or self.model.reads_recognised_chords

    def read(self, entry: Song) -> list[Song]:
        """Returns the loaded songs of an entry."""
        return song_loader.load(entry, recognise=self.recognises)

    def predict(
        self, entries: Iterable[Song | FileError], embed: Embed = False, read: Reader | None = None
    ) -> Iterator[tuple[Song | FileError, list[Record]]]:
        """Yields each entry, in order, with its songs' records. A bad entry's has an `error`.

        Args:
            entries: The songs.
            embed: The vectors that the records are to have.
            read: Takes the place of the method `read`. Several threads call it at once.
        """
        start = functools.partial(self._start, read or self.read)
        with backend.one_blas_thread():
            for group in _groups(_read_ahead(entries, start)):
                songs = [song for _, found in group if isinstance(found, list) for song in found]
                records = iter(self.score(list(map(self._transcribed, songs)), embed))
                for entry, found in group:
                    if isinstance(found, FileError):
                        yield entry, [_failure(entry, found)]
                    else:
                        yield entry, list(itertools.islice(records, len(found)))

    def score(self, songs: Sequence[Song], embed: Embed = False) -> list[Record]:
        """Returns a record for each song that has been read. Lyrics are aligned first."""
        alignments = list(map(self._alignment, songs))
        timed = list(map(self._performed, songs, alignments))
        return [
            self.record(song, mood, embed) | {"alignment": self._notice(song, found)}
            for song, mood, found in zip(timed, self.model.score(timed), alignments, strict=True)
        ]

    def _alignment(self, song: Song) -> "Alignment | None":
        if not (song.can_be_aligned and (aligner := self.aligner())):
            return None
        from jaxmer.datasets import synchronization

        return synchronization.align(aligner, song)

    def _performed(self, song: Song, found: "Alignment | None") -> Song:
        if not found or found.status != "ok":
            return song
        if self.chords is None and not self.recognises:  # That costs little beside aligning.
            song = song_loader.with_recognised(song)
        return song_loader.performed(song, found)

    def _notice(self, song: Song, found: "Alignment | None") -> Record | None:
        """A record's `alignment`: what its lines were scored from, and why."""
        if found and found.status == "ok":
            unsung = [line.text for line in found.lines if line.text and line.start is None]
            reason = "the lines are timed by alignment"
            if unsung:
                reason += f"; those not heard ({len(unsung):,}, such as {unsung[0][:60]!r}) count "
                reason += "for the song, and are not in the timeline"
            return {"status": "ok", "reason": reason, "unsung": unsung}
        if not song.can_be_aligned:
            return None
        reason = found.reason if found else "the lyrics have no times"
        if "audio" in self.model.reads:
            inputs = "words and chords" if song.chords and "chords" not in song.heard else "words"
            reason += f", so each line is scored from its {inputs} alone, without the sound"
            reason += "" if found else "; predict --align times them"
        return {"status": found.status if found else "off", "reason": reason, "unsung": []}

    def _start(self, read: Reader, entry: Song | FileError) -> _Read:
        """Reads an entry and prepares its songs. Each core does so for an entry of its own."""
        try:
            found = entry if isinstance(entry, FileError) else read(entry)
        except FileError as error:
            found = error
        for song in found if isinstance(found, list) else ():
            self.model.prepare(song)
        return entry, found

    def _transcribed(self, song: Song) -> Song:
        """Speech has words too, but they are not lyrics."""
        wanted = self.transcriber and "lyrics" in self.model.reads and song.waveform
        if wanted and not song.has_words and self.model.is_music(song):
            return song_loader.transcribed(song, self.transcriber)
        return song

    def record(self, song: Song, mood: Mood, embed: Embed = False) -> Record:
        """The record of what the model gave for a song."""
        by = mood.by or {self.model.reads[0]: mood}
        used = [name for name in INPUTS if name in by and by[name].answered]
        reasons = {name: view.reason for name, view in by.items() if view.reason}
        warnings = [*song.warnings, *reasons.values()]
        if song.untranscribed:
            warnings.append(
                f"the singing is in a language ({song.untranscribed}) that this model does "
                "not score, so it is not transcribed; --model=large reads it"
            )
        if not used and not reasons:
            needed = " or ".join(sorted(self.model.reads))
            warnings.append(f"the model needs {needed}; this song has none")
        unscored = "unknown language" if "lyrics" in reasons else "not scored"
        # The recogniser can find chords in speech or a tone, and those are not shown.
        no_chords = "audio" in reasons and "chords" in song.heard
        casts = [()] * len(song.lines) if no_chords else song.casts
        whole, *lines = rows(mood, by, self.model.labels, 1 + len(song.lines), self.model.signed)
        whole["tags"] = {name: round(share, PLACES) for name, share in mood.tags.items()} or None
        timeline: list[Record] = [
            {
                "start": line.start,
                "end": line.end,
                "text": line.text,
                "chords": list(map(str, cast)),
                "written_chords": list(line.chords),
                **scores,
                "reason": _reason(scores, by, row),
            }
            for row, (line, cast, scores) in enumerate(
                zip(song.lines, casts, lines, strict=True), 1
            )
        ]
        record: Record = {
            **names(song),
            "seconds": song.seconds,
            "status": "ok" if used else unscored,
            "used": used,
            "heard": [] if no_chords else list(song.heard),
            "model": self.model.name,
            "research_only": self.model.research_only,
            "song": whole,
            "timeline": timeline,
            "warnings": warnings,
        }
        if embed:
            for at, row in enumerate([record, *timeline] if embed == "lines" else [record]):
                row["vectors"] = {
                    name: vectors[at].astype(np.float32)
                    for name, view in by.items()
                    if name in self.model.embeds
                    and (vectors := view.embedding) is not None
                    and not np.isnan(vectors[at, 0])
                }
        return record


def rows(
    mood: Mood, by: Mapping[str, Mood], labels: Sequence[str], count: int, signed: bool = False
) -> list[Record]:
    """Returns the `count` rows of a mood as `predict` prints them, with None for what is absent.

    Args:
        mood: The predictions for a song and its lines.
        by: The predictions from each input alone.
        labels: The names of `mood.emotions`.
        count: One for the song, and one for each line.
        signed: Whether the signs of valence and arousal name a mood even with no `quadrants`.
    """

    def named(names: Sequence[str], array: np.ndarray | None) -> list[Record | None]:
        """A row of NaN is None."""
        table = np.full((count, len(names)), np.nan) if array is None else array.astype(float)
        table = table.round(PLACES).reshape(count, len(names))
        cells = np.where(np.isnan(table), None, table).tolist()  # type: ignore[call-overload]
        pairs = zip(cells, np.isnan(table).all(1), strict=True)
        return [None if is_nan else dict(zip(names, row, strict=True)) for row, is_nan in pairs]

    mood = mood.rounded()
    views = {name: named(DIMENSIONS, view.rounded().valence_arousal) for name, view in by.items()}
    columns = (
        named(labels, mood.emotions),
        named(["neutral"], mood.neutral),
        named(list(QUADRANTS), mood.quadrants),
        named(DIMENSIONS, mood.valence_arousal),
    )
    ratings = np.column_stack(list(mood.values.values())) if mood.values else None
    found, rated = [], named(list(mood.values), ratings)
    for at, (emotions, neutral, quadrants, values) in enumerate(zip(*columns, strict=True)):
        emotion = max(emotions, key=emotions.__getitem__) if emotions else None
        if emotion and neutral and neutral["neutral"] > 0.5:
            emotion = "neutral"
        found.append(
            {
                "mood": mood_at(**values) if values and (quadrants or signed) else emotion,
                "emotion": emotion,
                "emotions": emotions,
                **(neutral or {"neutral": None}),
                "quadrants": quadrants,
                **(values or dict.fromkeys(DIMENSIONS)),
                "values": rated[at],
                "by": {name: view[at] for name, view in views.items() if view[at]} or None,
            }
        )
    return found


def _reason(scores: Record, by: Mapping[str, Mood], row: int) -> str | None:
    """Why some input of a line was not scored, or why the line has no mood."""
    said = [view.unscored[row] for view in by.values() if row in view.unscored]
    if scores["mood"] is None and scores["arousal"] is None and not scores["values"]:
        if scores["valence"] is not None:
            said.append("chords alone say nothing of arousal")
        said = said or [view.reason for view in by.values() if view.reason]
        said = said or ["the line has nothing that the model reads"]
    return "; ".join(said) or None


def names(song: Song) -> Record:
    """The fields of a record that say which song it is, and where."""
    return {
        "id": song.id,
        "path": song.path,
        "audio": str(song.recording) if song.recording else None,
        "offset": song.span[0] if song.span else None,
        "title": song.title or None,
        "artist": song.artist or None,
        "album": song.album or None,
    }


def _failure(entry: Song | FileError, error: FileError) -> Record:
    """The record of a song that could not be read."""
    name = entry.id if isinstance(entry, Song) else error.path
    return {"id": name, "path": error.path, "status": "error", "error": str(error)}


def _read_ahead(
    entries: Iterable[Song | FileError], read: Callable[[Song | FileError], _Read]
) -> Iterator[_Read]:
    """Reads in order, one entry on each core. `entries` is consumed by the calling thread."""
    cores = backend.readers()
    with workers.pool(cores) as readers:
        pending: collections.deque[concurrent.futures.Future[_Read]] = collections.deque()
        for entry in entries:
            pending.append(readers.submit(read, entry))
            if len(pending) > cores + _SPARE:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _groups(reads: Iterable[_Read]) -> Iterator[list[_Read]]:
    """Texts are scored in batches. A recording ends its group, so that few are held at once."""
    group: list[_Read] = []
    for entry, read in reads:
        group.append((entry, read))
        has_audio = isinstance(read, list) and any(song.waveform is not None for song in read)
        if has_audio or len(group) == _GROUP:
            yield group
            group = []
    if group:
        yield group
