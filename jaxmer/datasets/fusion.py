"""The data of the fusion job: labelled clips, each with any of chords, words and sound."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tqdm
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import audio as audio_data
from jaxmer.datasets import builders, corpora, pieces, recordings, starter, stretches, tokens
from jaxmer.datasets.audio import AudioData, Take
from jaxmer.datasets.pieces import Piece
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import harmony, transcription
from jaxmer.models.mel import RATE
from jaxmer.music.lyrics import Lyrics, Passage
from jaxmer.readers import audio_labels, catalogue, lyric_files
from jaxmer.readers.catalogue import Entry

MODALITIES = ("chords", "lyrics", "audio")


@dataclasses.dataclass(frozen=True)
class FusionData:
    base: AudioData  # A clip with no sound has no samples in its one form, "mixture".
    chords: np.ndarray  # A row of `harmony.NAMES` for each clip; NaN for one with no chords.
    has_audio: np.ndarray

    @functools.cached_property
    def words(self) -> list[list[str]]:
        return [tokens.words(tokens.clean(clip.text)) for clip in self.base.clips]

    @functools.cached_property
    def present(self) -> dict[str, np.ndarray]:
        """For each modality, which clips have it."""
        words = np.array(list(map(bool, self.words)))
        return {"chords": ~np.isnan(self.chords[:, 0]), "lyrics": words, "audio": self.has_audio}

    def having(self, modality: str) -> AudioData:
        """The same clips, but those that lack the modality are in no part of any fold."""
        clips = [
            clip if has else dataclasses.replace(clip, parts=[""] * len(clip.parts))
            for clip, has in zip(self.base.clips, self.present[modality], strict=True)
        ]
        return dataclasses.replace(self.base, clips=clips)

    @property
    def fingerprint(self) -> str:
        content = storage.digest([self.words, self.chords.round(3).tolist()])
        return f"{self.base.fingerprint}, {content}"


def load(data: ConfigDict, classes: Sequence[str] = ()) -> FusionData:
    """Reads what `config.data` names. With the `classes` of a trained model, all is for testing."""
    wanted = settings.split_names(data.modalities)
    root, entries = _find(data)
    problems: list[FileError] = []
    songs: list[Lyrics] = []
    facts: list[np.ndarray] = []
    takes: list[Take | None] = []
    for entry in tqdm.tqdm(entries, "Reading", leave=False, disable=None):
        try:
            if isinstance(entry, FileError):
                raise entry
            for piece in pieces.read(entry, recognise="chords" in wanted):
                sound = piece.recording and recordings.open_limited(piece.recording)
                song, rows = _segments(piece, data.segment_seconds)
                takes.append(Take.of(sound) if sound else None)
                songs.append(song)
                facts.append(rows)
        except FileError as error:
            problems.append(error)
    if not songs:
        raise builders.nothing_read(root, problems, "no songs")
    builders.log_skipped([builders.problem(error) for error in problems])
    if data.whisper and "lyrics" in wanted:
        songs = _transcribed(songs, takes, transcription.Transcriber(data.whisper))

    copies = [
        take.key if take else " ".join(tokens.words(" ".join(line.text for line in song.lines)))
        for song, take in zip(songs, takes, strict=True)
    ]
    clips, classes = audio_data.deal(songs, copies, data, classes)
    heard = [take for take in takes if take and "audio" in wanted]
    numbers = np.cumsum([take is not None for take in takes]) - 1
    sizes = [len(song.lines) for song in songs]
    has_audio = np.repeat([bool(take and heard) for take in takes], sizes)
    spans = np.array([[0, round(c.start * RATE), round(c.end * RATE)] for c in clips])
    spans[:, 0] = np.repeat(numbers.clip(0), sizes)
    forms = {}
    if heard:
        decoded = recordings.Recordings(list(map(audio_data.source, heard)))
        spans[:, 2] = np.minimum(spans[:, 2], decoded.lengths[spans[:, 0]])
        has_audio &= spans[:, 2] - spans[:, 1] >= audio_data.SHORTEST * RATE
        forms["mixture"] = stretches.Excerpts(decoded, spans * has_audio[:, None])
    content = [
        [copy, c.start, c.end, c.label]
        for copy, c in zip(np.repeat(copies, sizes), clips, strict=True)
    ]
    summary = audio_data.summarise(data, root, songs, clips, classes, problems, content)
    base = AudioData(clips, forms, summary, {"mixture": storage.digest(content)})
    return FusionData(base, np.concatenate(facts), has_audio)


def _find(data: ConfigDict) -> tuple[Path, list[Entry | FileError]]:
    if data.corpus:
        if data.corpus not in audio_labels.CORPORA:
            known = ", ".join(audio_labels.CORPORA)
            raise JaxmerError(f"unknown corpus {data.corpus!r}; known: {known}")
        root = corpora.audio_folder(data.corpus, data.path)
        return root, [
            Entry(s.id, (Path(s.path),), label=s.lines[0].label, artist=s.artist, source=s.path)
            for s in audio_labels.CORPORA[data.corpus](root)
            if isinstance(s, Lyrics)
        ]
    root = corpora.audio_folder("", data.path) if data.path else starter.rendered() / starter.TABLE
    return root, [
        _labelled_by_folder(entry, root) if isinstance(entry, Entry) and root.is_dir() else entry
        for entry in catalogue.find([root])
    ]


def _labelled_by_folder(entry: Entry, root: Path) -> Entry:
    stand_in = Lyrics(entry.files[0].stem, (Passage(""),), path=str(entry.files[0]))
    song = lyric_files.label_by_folder(stand_in, root)
    return dataclasses.replace(entry, id=song.id, label=song.lines[0].label, split=song.split)


def _segments(piece: Piece, seconds: float) -> tuple[Lyrics, np.ndarray]:
    """The labelled clips, and their chords' facts. A song with no times is one clip."""
    entry = piece.entry
    kept = [
        (dataclasses.replace(line, label=label, source=line.source or entry.source), cast)
        for line, cast in zip(piece.lines, piece.casts, strict=True)
        if (label := line.label or entry.label)
    ]
    if not kept:
        detail = "give it one in the manifest, or put it in a folder named for its class"
        raise FileError(entry.source, "no label", detail)
    lines = tuple(line for line, _ in kept)
    song = Lyrics(entry.id, lines, piece.title, piece.artist, split=entry.split, path=piece.path)
    worded = any(line.text for line in lines)
    if lines[0].start is not None and (worded or entry.lyrics):
        segments = song.segments(seconds) if worded else list(lines)
        parts = [
            [chord for line, cast in kept if _within(line, segment) for chord in cast]
            for segment in segments
        ]
    elif len({line.label for line in lines}) > 1:
        raise FileError(
            entry.source, "two labels for one song", "give each line a start and an end"
        )
    else:
        length = 0 if piece.samples is None else len(piece.samples) / RATE
        words = " ".join(line.text for line in lines if line.text)
        segments = [dataclasses.replace(lines[0], text=words, start=0.0, end=length)]
        parts = [[chord for line in piece.chords for chord in line]]
    artist = piece.artist or audio_labels.artist_in(Path(piece.path).stem)
    song = dataclasses.replace(song, lines=tuple(segments), artist=artist)
    return song, harmony.describe(parts, piece.chords)


def _within(line: Passage, segment: Passage) -> bool:
    return (segment.start or 0) <= (line.start or 0) < (segment.end or 0)


def _transcribed(
    songs: Sequence[Lyrics], takes: Sequence[Take | None], transcriber: transcription.Transcriber
) -> list[Lyrics]:
    wordless = {
        number: take.path
        for number, (song, take) in enumerate(zip(songs, takes, strict=True))
        if take and not any(line.text for line in song.lines)
    }
    heard = transcriber.transcribe_files(list(wordless.values()))
    songs = list(songs)
    bar = tqdm.tqdm(heard, "Transcribing", len(wordless), leave=False, disable=None)
    for number, lines in zip(wordless, bar, strict=True):
        clips = tuple(
            dataclasses.replace(clip, text=" ".join(x.text for x in lines if _within(x, clip)))
            for clip in songs[number].lines
        )
        songs[number] = dataclasses.replace(songs[number], lines=clips)
    return songs
