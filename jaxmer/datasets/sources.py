"""The loader's first two steps: it finds the songs of each source, and labels what is sung."""

import collections
import contextlib
import dataclasses
import enum
from collections.abc import Collection, Iterator
from pathlib import Path

import tqdm
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import corpora, skipping, songs, starter, tokens
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music.songs import CLASSES, CURVES, MULTI_LABEL, TARGETS, Segment, Song
from jaxmer.readers import files, labelled
from jaxmer.readers.lyrics import lyric_files, synced
from jaxmer.readers.tables import labels
from jaxmer.readers.tables.labels import Wanted

_WRITTEN: tuple[corpora.Kind, ...] = ("lyrics", "clips")


class Unit(enum.Enum):
    """What a run takes for an example."""

    TEXT = "lyrics"
    AUDIO = "audio"
    SONG = ""  # A part of one, with any of chords, lyrics and audio.

    @classmethod
    def of(cls, data: ConfigDict, inputs: Collection[str]) -> "Unit":
        lone: dict[tuple[str, ...], Unit] = {("lyrics",): cls.TEXT, ("audio",): cls.AUDIO}
        return cls.SONG if "modalities" in data else lone.get(tuple(inputs), cls.SONG)


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A public corpus, or with none, the user's data; and the labels to read from it.

    Sources of one `name` have one head and one split. It is empty for the user's data.
    """

    corpus: corpora.Corpus | None
    wanted: Wanted
    name: str = ""
    held_out: bool = False  # Whether all of it is for testing.


@dataclasses.dataclass(eq=False, slots=True)
class LabelledSong:
    """A song on its way through the loader, whose later steps fill in the last fields.

    Attributes:
        song: Its `lines` are its rated segments. Those of a recording are then cut into its clips.
        source: Where it was found.
        sung: The lines of its lyrics or sheet that have a label.
        loaded: All that `songs.load` read of it, if it may lack audio or its chords are needed.
        excerpt: Whether it is only a line of a longer song.
        number: That of its recording, among the dataset's `Sounds`.
        whole: Whether its one clip stands for all of it.
        head: The name of the head that learns its labels.
        name: Its id, made distinct from those of other corpora and artists.
        copy: Equal for the copies of one text or recording.
        group: Equal for the songs that must lie on one side of a split.
    """

    song: Song
    source: Source
    sung: tuple[Segment, ...] = ()
    loaded: Song | None = None
    excerpt: bool = False
    number: int = 0
    whole: bool = False
    head: str = ""
    name: str = ""
    copy: int = 0
    group: str = ""


def named(data: ConfigDict, unit: Unit, *, merged: bool) -> list[Source]:
    """The sources that `config.data` names.

    Each of several corpora is read for `data.target` if it has such labels, or else for its own
    kind of label; unless they are to be `merged` as one.
    """
    if (target := data.get("target", CLASSES)) not in TARGETS:
        known = ", ".join(TARGETS)
        raise JaxmerError(f"--config.data.target must be one of {known}, not {target!r}")
    classes = tuple(map(labels.plain, settings.split_names(data.get("classes", ""))))
    wanted = Wanted(target, data.get("label_column", ""), classes)
    held_out = settings.split_names(data.get("test_corpora", ""))
    names = settings.split_names(",".join([data.corpus, *held_out]))
    if held_out and held_out == names:
        raise JaxmerError("--config.data.test_corpora needs another corpus to learn from")
    if unit is Unit.TEXT and wanted.target == CURVES:
        raise JaxmerError(f"--config.data.target={CURVES} is for the audio and fusion jobs")
    if data.path and len(names) > (unit is not Unit.TEXT):
        hint = "; more text can go in --config.data.unlabelled" if unit is Unit.TEXT else ""
        what = "several corpora" if names[1:] else "a corpus"
        raise JaxmerError(f"give {what} or --config.data.path, not both{hint}")
    if data.get("labels") and not data.path:
        what = "lyrics" if unit is Unit.TEXT else "audio"
        raise JaxmerError(
            f"--config.data.labels needs --config.data.path, the {what} that it labels"
        )
    found = []
    for name in names:
        corpus = corpora.get(name, "recordings", *(() if unit is Unit.AUDIO else _WRITTEN))
        own = corpus.targets if names[1:] and not merged else ()
        target = wanted.target if wanted.target in own or not own else own[0]
        asked = dataclasses.replace(wanted, target=target)
        found.append(Source(corpus, asked, "" if merged else name, name in held_out))
    return found or [Source(None, wanted)]


def read(
    source: Source, data: ConfigDict, unit: Unit, *, chords: bool, skipped: collections.Counter[str]
) -> tuple[list[LabelledSong], list[FileError]]:
    """The songs of a source that have labels, and an error for each of the others.

    Args:
        source: What to read.
        data: The config's section.
        unit: What an example is.
        chords: Whether to recognise the chords of recordings.
        skipped: Counts the lines of text that are left out, by reason.
    """
    root, found = _find(source, data, unit)
    listed, errors = skipping.separate(found)
    kept: list[LabelledSong] = []
    for song in tqdm.tqdm(listed, "Reading", leave=False, disable=None):
        try:
            if unit is Unit.TEXT:
                kept += _label_text(song, source, skipped)
            elif unit is Unit.AUDIO:
                kept.append(_label_recording(song, source))
            else:
                for loaded in songs.load(song, decode=chords):
                    kept.append(_label_song(song, loaded, source))
                    errors += loaded.unread
        except FileError as error:
            errors.append(error)
    if kept:
        return kept, errors
    if unit is Unit.TEXT and (skipped or not errors):
        lacking = {
            CLASSES: "a label; give --config.data.labels, or a folder for each class",
            MULTI_LABEL: "labels; give a table of them",
        }.get(source.wanted.target, "valence and arousal")
        whose = f" of {source.name}" if source.name else ""
        raise JaxmerError(f"no lyrics{whose} have both words and {lacking}")
    raise skipping.nothing_read(
        root, errors, "no audio files" if unit is Unit.AUDIO else "no songs"
    )


def unlabelled(name: str) -> list[Song]:
    """The lyrics of a corpus of sheets or lyrics, or of the user's file or folder."""
    kind = corpora.CORPORA[name].kind if name in corpora.CORPORA else ""
    if kind == "sheets":
        return [lyric_files.words_of(song, name) for song in corpora.read(name)]
    if kind == "lyrics":
        return corpora.read(name)
    path = storage.local(name)
    found, errors = skipping.separate(files.read_each(path, lyric_files.read_lyrics))
    if not found:
        raise skipping.nothing_read(path, errors)
    return found


def no_label(place: str | Path, source: Source) -> FileError:
    """The error for a song that has no label, which says how to give it one."""
    if source.corpus:
        detail = f"it has none for --config.data.target={source.wanted.target}"
    elif source.wanted.target == CLASSES:
        detail = "give it one in a table, or put it in a folder named for its class"
    else:
        detail = "give it a row in the table"
    return FileError(place, "no label", detail)


def _find(source: Source, data: ConfigDict, unit: Unit) -> tuple[Path, labelled.Found]:
    """Where the source lies, and its songs."""
    wanted = source.wanted
    if source.corpus:
        root = corpora.locate(source.corpus, data.path)
        return root, (
            item.labelled_by(wanted.column) if isinstance(item, Song) and item.recording else item
            for item in source.corpus.read(root)
        )
    if data.path:
        root = corpora.existing(data.path)
    else:
        root = (starter.SONGBOOK if unit is Unit.TEXT else starter.rendered()) / starter.TABLE
    table = corpora.existing(data.labels) if data.get("labels") else None
    return root, labelled.read(root, table, wanted, unit.value)


def _label_text(
    song: Song, source: Source, skipped: collections.Counter[str]
) -> Iterator[LabelledSong]:
    """Keeps the lines that have words and a label, cleaned."""
    target, texts = source.wanted.target, [song]
    if song.recording:  # Of a corpus of recordings, which may hold their lyrics.
        texts = [
            Song(song.id, rated, song.title, song.artist, text.duration, song.split)
            for text in (_lyrics_in(song.lyrics) if isinstance(song.lyrics, Path) else ())
            if (rated := labelled.label_lines(text.lines, song))
        ]
    for text in texts:
        lines = []
        for line in text.lines:
            if not line.has(target):
                skipped[f"line with {'several labels or none' if line.labels else 'no label'}"] += 1
            elif not (words := tokens.tidy(line.text)):
                skipped["line with no words"] += 1
            else:
                marks = line.labels if target == MULTI_LABEL else ()
                lines.append(dataclasses.replace(line, text=words, labels=marks))
        if lines:
            kept = dataclasses.replace(text, lines=tuple(lines))
            yield LabelledSong(kept, source, excerpt=_is_excerpt(song, source))


def _lyrics_in(file: Path) -> list[Song]:
    with files.reading(file):
        return lyric_files.read_lyrics(file)


def _label_recording(song: Song, source: Source) -> LabelledSong:
    """Its words are those of its rows, or else of synced lyrics beside it."""
    target = source.wanted.target
    if not song.has(target):
        raise no_label(song.lines[0].source or song.id, source)
    if target == CURVES:
        return LabelledSong(song, source)
    if whole := labelled.whole_rating(song):
        song = dataclasses.replace(song, lines=(whole,))
    sung = song.lines if song.has_words else ()
    if not sung and isinstance(song.lyrics, Path):
        text = files.read_text(song.lyrics)
        with contextlib.suppress(synced.NoWordsError):
            if synced.is_synced(text):
                lyrics = synced.parse_synced(text, song.lyrics)
                song = dataclasses.replace(song, artist=song.artist or lyrics.artist)
                sung = labelled.label_lines(lyrics.lines, song)
    rated = tuple(line for line in sung if line.has(target))
    if sung and not rated:
        raise no_label(str(song.recording), source)
    return LabelledSong(song, source, rated)


def _label_song(found: Song, loaded: Song, source: Source) -> LabelledSong:
    """Lines that were rows of its table have their labels. Others take those of its segments."""
    target, lines = source.wanted.target, loaded.lines
    if not (found.in_table and loaded.has(target)):
        lines = labelled.label_lines(lines, found)
    sung = tuple(line for line in lines if line.has(target))
    if not (sung or found.has(target)):
        raise no_label(found.source or found.lines[0].source or found.id, source)
    names = {"id": loaded.id, "title": loaded.title, "artist": loaded.artist}
    song = dataclasses.replace(found, audio=loaded.recording, **names)  # type: ignore[arg-type]
    loaded = dataclasses.replace(loaded, waveform=None)
    return LabelledSong(song, source, sung, loaded, _is_excerpt(found, source))


def _is_excerpt(song: Song, source: Source) -> bool:
    """A corpus's clip is one, and so is a line that comes with the chords of all its song."""
    return bool(source.corpus and (source.corpus.kind == "clips" or song.chords))
