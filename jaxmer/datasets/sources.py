"""The loader's first two steps: it finds the songs of each source, and labels what is sung."""

import collections
import contextlib
import dataclasses
import enum
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import tqdm
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import corpora, skipping, songs, starter, tokens
from jaxmer.errors import FileError, JaxmerError
from jaxmer.log import logger
from jaxmer.music.songs import CLASSES, CURVES, MULTI_LABEL, TARGETS, LabelledClip, Segment, Song
from jaxmer.readers import catalogue, files, labelled_audio, labelled_lyrics, tables
from jaxmer.readers.lyrics import lyric_files, synced
from jaxmer.readers.tables import labels, lyric_tables
from jaxmer.readers.tables.labels import Wanted

_WRITTEN: tuple[corpora.Kind, ...] = ("lyrics", "clips")
_Found = tuple[Song, Song | None] | FileError
"""A song's files, and its ratings if they come from elsewhere than its own rows."""


class Unit(enum.Enum):
    """What a run takes for an example."""

    TEXT = enum.auto()
    AUDIO = enum.auto()
    SONG = enum.auto()  # A part of one, with any of chords, lyrics and audio.

    @classmethod
    def of(cls, data: ConfigDict, inputs: Collection[str]) -> "Unit":
        lone = {("lyrics",): cls.TEXT, ("audio",): cls.AUDIO}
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
    labelled: list[LabelledSong] = []
    for song, ratings in tqdm.tqdm(listed, "Reading", leave=False, disable=None):
        try:
            if unit is Unit.TEXT:
                labelled += _label_text(song, source, skipped)
            elif unit is Unit.AUDIO:
                labelled.append(_label_recording(song, source))
            else:
                for loaded in songs.load(song, decode=chords):
                    labelled.append(_label_song(song, loaded, ratings, source))
                    errors += loaded.unread
        except FileError as error:
            errors.append(error)
    if labelled:
        return labelled, errors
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
    """The lyrics of a corpus of sheets, or of the user's file or folder."""
    if name in corpora.CORPORA and corpora.CORPORA[name].kind == "sheets":
        return [lyric_files.words_of(song, name) for song in corpora.read(name)]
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


def _find(source: Source, data: ConfigDict, unit: Unit) -> tuple[Path, Iterable[_Found]]:
    """Where the source lies, and its songs."""
    wanted = source.wanted
    if source.corpus:
        root = corpora.locate(source.corpus, data.path)
        found = (_as_song(item, wanted) for item in source.corpus.read(root))
    else:
        book = starter.SONGBOOK if unit is Unit.TEXT or data.path else starter.rendered()
        root = corpora.existing(data.path) if data.path else book / starter.TABLE
        table = corpora.existing(data.labels) if data.get("labels") else None
        if unit is Unit.SONG and (root.is_dir() or table or wanted.target != CURVES):
            entries = list(_whole_recordings(catalogue.find([root])))
            if not any(isinstance(entry, tables.MissingColumn) for entry in entries):
                return root, _with_ratings(entries, root, table, wanted)
        found = (labelled_lyrics if unit is Unit.TEXT else labelled_audio).read(root, table, wanted)
    return root, (each if isinstance(each, FileError) else (each, each) for each in found)


def _as_song(item: Song | LabelledClip | FileError, wanted: Wanted) -> Song | FileError:
    if isinstance(item, LabelledClip):
        line = dataclasses.replace(item.line, label=item.label)
        return Song(item.id, (line,), item.song, item.artist, split=item.split)
    return item.labelled_by(wanted.column) if isinstance(item, Song) and item.recording else item


def _whole_recordings(found: Iterable[Song | FileError]) -> Iterator[Song | FileError]:
    """Labels name files, so an album in one file is one song here, as it is in the audio job."""
    for _, run in itertools.groupby(found, lambda e: isinstance(e, Song) and e.span and e.files):
        first, *others = run
        if isinstance(first, Song) and first.span:
            logger.warning("%s: its cue sheet is not used; it is read as one song.", first.source)
            name = first.id.rpartition(" #")[0]
            yield dataclasses.replace(first, id=name, title=first.album, span=None)
        else:
            yield from (first, *others)


def _with_ratings(
    found: Sequence[Song | FileError], root: Path, table: Path | None, wanted: Wanted
) -> Iterator[_Found]:
    """A manifest's own labels; or a table's, whose rows name songs or files; or the folders'."""
    entries, errors = skipping.separate(found)
    yield from errors
    own = not (table or root.is_dir() or wanted.column) and wanted.target == CLASSES
    own = own and (not entries or any(entry.has(CLASSES) for entry in entries))
    rated = [] if own else labelled_audio.read_tables(table or root, wanted, also=root)
    if not (rated or wanted.target == CLASSES):
        raise labelled_audio.no_table(table or root, wanted)
    owners = {file: number for number, entry in enumerate(entries) for file in entry.files}
    names = labelled_audio.Names(root if root.is_dir() else root.parent, owners)
    places = {key: n for n, entry in enumerate(entries) for key in (entry.id, entry.source)}
    ratings = {}
    for song in rated:
        exact = [places[key] for key in (song.lines[0].source, song.id) if key in places]
        matches = exact[:1] or list({owners[f] for f in names.find(song.id) if f in owners})
        if len(matches) == 1:
            ratings[matches[0]] = song
        else:
            reason = "several songs have this name" if matches else "no song for this label"
            yield FileError(song.lines[0].source, reason, repr(song.id))
    for number, entry in enumerate(entries):
        if root.is_dir():
            place = entry.files[0].relative_to(root)
            label, split = ("", "") if rated else labelled_lyrics.label_and_split(place)
            name = place.with_suffix("").as_posix()
            lines = (Segment(label=label, source=entry.source),)
            entry = dataclasses.replace(entry, id=name, lines=lines, split=split)
        elif rated and not entry.in_table:
            entry = dataclasses.replace(entry, lines=())
        yield entry, ratings.get(number)


def _label_text(
    song: Song, source: Source, skipped: collections.Counter[str]
) -> Iterator[LabelledSong]:
    """Keeps the lines that have words and a label, cleaned."""
    target, texts = source.wanted.target, [song]
    if song.recording:  # Of a corpus of recordings, which may hold their lyrics.
        texts = [
            Song(song.id, lines, song.title, song.artist, text.duration, song.split)
            for text in (_lyrics_in(song.lyrics) if isinstance(song.lyrics, Path) else ())
            if (lines := lyric_tables.label_lines(text.lines, song))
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
    if whole := lyric_tables.whole_span(song):
        song = dataclasses.replace(song, lines=(whole,))
    sung = song.lines if song.has_words else ()
    if not sung and isinstance(song.lyrics, Path):
        text = files.read_text(song.lyrics)
        with contextlib.suppress(synced.NoWordsError):
            if synced.is_synced(text):
                lyrics = synced.parse_synced(text, song.lyrics)
                song = dataclasses.replace(song, artist=song.artist or lyrics.artist)
                sung = lyric_tables.label_lines(lyrics.lines, song)
    labelled = tuple(line for line in sung if line.has(target))
    if sung and not labelled:
        raise no_label(str(song.recording), source)
    return LabelledSong(song, source, labelled)


def _label_song(found: Song, loaded: Song, ratings: Song | None, source: Source) -> LabelledSong:
    """Without `ratings`, a line keeps its own label, or else takes that of the song's one row."""
    label = found.lines[0].label if len(found.lines) == 1 and not found.is_timed else ""
    given = ratings or Song(found.id, (Segment(label=label, source=found.source),))
    lines = zip(loaded.lines, lyric_tables.label_lines(loaded.lines, given), strict=True)
    labelled = (rated if ratings or not line.label else line for line, rated in lines)
    sung = tuple(line for line in labelled if line.has(source.wanted.target))
    if not (sung or given.has(source.wanted.target)):
        raise no_label(found.source or given.lines[0].source or found.id, source)
    rows_are_clips = sung and found.in_table and found.is_timed and not given.is_timed
    song = dataclasses.replace(
        given,
        id=loaded.id,
        lines=sung if rows_are_clips else given.lines,
        title=loaded.title,
        artist=given.artist or loaded.artist,
        split=given.split or found.split,
        audio=loaded.recording,
    )
    loaded = dataclasses.replace(loaded, waveform=None)
    return LabelledSong(song, source, sung, loaded, _is_excerpt(found, source))


def _is_excerpt(song: Song, source: Source) -> bool:
    """A corpus's clip is one, and so is a line that comes with the chords of all its song."""
    return bool(source.corpus and (source.corpus.kind == "clips" or song.chords))
