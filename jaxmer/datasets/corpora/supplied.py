"""PMEmo, MERGE and MTG-Jamendo's moods, as their authors publish them. The user fetches each.

Files are found by name at any depth. A song whose recording is absent still names it, so that a
run counts it as skipped, or uses it with features that were made elsewhere.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jaxmer.datasets.corpora.registry import register, register_derived
from jaxmer.errors import FileError
from jaxmer.log import logger
from jaxmer.music.emotions import DIMENSIONS, QUADRANTS
from jaxmer.music.songs import CURVES, MULTI_LABEL, RATINGS, Segment, Song
from jaxmer.readers import audio, files, labelled, tables, times
from jaxmer.readers.lyrics import lyric_files, synced
from jaxmer.readers.tables import label_tables, labels, ratings
from jaxmer.readers.tables.labels import Wanted

_MERGE_SPLITS = ("70_15_15", "40_30_30")
_MERGE_PARTS = {"train": "train", "validate": "validation", "test": "test"}
_MERGE_QUADRANTS = {f"q{number}": name for number, name in enumerate(QUADRANTS, 1)}
_MERGE_COLUMNS: tables.Columns = {
    "id": ("song", "audio_song"),
    **{name: (name,) for name in ("lyric_song", "quadrant", "artist", "title", *DIMENSIONS)},
}
_MERGE_KINDS = {"audio": "Clips of 30 s", "lyrics": "Lyrics", "bimodal": "Clips with their lyrics"}
_MERGE: dict[str, Any] = {
    "homepage": "https://zenodo.org/records/13939205",
    "license": "CC BY-NC 4.0.",
    "research_only": True,
    "citation": "P. L. Louro, H. Redinho, R. Santos, R. Malheiro, R. Panda and R. P. Paiva. MERGE: "
    "A Bimodal Audio-Lyrics Dataset for Static Music Emotion Recognition. arXiv:2407.06060, 2024.",
    "folder": "merge",
    "classes": tuple(QUADRANTS),
    "scale": (0, 1),
    "splits": _MERGE_SPLITS,
}
_JAMENDO_SPLITS = tuple(f"split-{number}" for number in range(5))
_JAMENDO_TAGS = (  # The 56 of the subset's 59 that its splits keep.
    *("action", "adventure", "advertising", "background", "ballad", "calm", "children"),
    *("christmas", "commercial", "cool", "corporate", "dark", "deep", "documentary", "drama"),
    *("dramatic", "dream", "emotional", "energetic", "epic", "fast", "film", "fun", "funny"),
    *("game", "groovy", "happy", "heavy", "holiday", "hopeful", "inspiring", "love", "meditative"),
    *("melancholic", "melodic", "motivational", "movie", "nature", "party", "positive"),
    *("powerful", "relaxing", "retro", "romantic", "sad", "sexy", "slow", "soft", "soundscape"),
    *("space", "sport", "summer", "trailer", "travel", "upbeat", "uplifting"),
)


@register(
    "recordings",
    homepage="https://github.com/HuiZhangDB/PMEmo",
    license="For research only. The songs are under copyright.",
    research_only=True,
    citation="K. Zhang, H. Zhang, S. Li, C. Yang and L. Sun. The PMEmo Dataset for Music Emotion "
    "Recognition. ICMR 2018.",
    scale=(0, 1),
)
def pmemo(folder: Path) -> Iterator[Song]:
    """Choruses of pop songs with their words, and valence and arousal as a whole and over time."""
    for song in _pmemo_songs(folder):
        yield dataclasses.replace(song, lyrics=_chorus_words(song) or None, columns={})


@register_derived("pmemo", "lyrics", scale=(0, 1))
def pmemo_lyrics(folder: Path) -> Iterator[Song | FileError]:
    """The whole lyrics of PMEmo's songs, each with the valence and arousal of its chorus."""
    return _as_lyrics(song for song in _pmemo_songs(folder) if song.lyrics)


def _pmemo_songs(folder: Path) -> Iterator[Song]:
    """The rated songs, each with its whole lyric file, and its row of metadata as `columns`."""
    listed = list(files.walk(folder))
    static, dynamic = (
        {song.id: song for song in ratings.read(table, table, Wanted(target))}
        for target, name in ((RATINGS, "static"), (CURVES, "dynamic"))
        for table in [_find(folder, listed, f"{name}_annotations.csv")]
    )
    sounds = _by_id(filter(audio.is_audio, listed))
    lyrics = _by_id(file for file in listed if file.suffix.lower() == ".lrc")
    names = ("music_id", "title", "artist", "chorus_start_time", "chorus_end_time")
    metadata = _find(folder, listed, "metadata.csv")
    for _, row in tables.read_table(metadata, {name: (name,) for name in names}, names):
        name = row["music_id"]
        if rated := static.get(name) or dynamic.get(name):
            yield Song(
                name,
                rated.lines,
                row["title"],
                row["artist"],
                audio=sounds.get(name, metadata.parent / "chorus" / f"{name}.mp3"),
                lyrics=lyrics.get(name),
                curve=dynamic[name].curve if name in dynamic else None,
                columns=row,
            )


def _chorus_words(song: Song) -> str:
    """The lines that are centred in the chorus. The lyric file's times are of the whole song."""
    if not isinstance(song.lyrics, Path):
        return ""
    start, end = (times.parse_time(song.columns[f"chorus_{x}_time"]) for x in ("start", "end"))
    try:
        if start is None or end is None:
            raise FileError(song.lyrics, "unreadable times of its chorus", "see metadata.csv")
        with files.reading(song.lyrics):
            lines = lyric_files.read_lines(song.lyrics)[0].lines
    except FileError as error:
        if not isinstance(error, synced.NoWordsError):
            logger.warning("The song has no words: %s", error)
        return ""
    sung = (x for x in lines if x.end and start <= ((x.start or 0) + x.end) / 2 <= end)
    return "\n".join(line.text for line in sung if line.text)


def _merge(kind: str, size: str, folder: Path, split: str) -> Iterator[Song | FileError]:
    """One of MERGE's six archives. Others may lie beside it, with files of the same names."""
    subset = f"{kind}_{size}"
    metadata = _find(folder, files.walk(folder), f"merge_{subset}_metadata.csv")
    root = metadata.parent
    listed = list(files.walk(root))
    values = _merge_ratings(_find(root, listed, f"merge_{subset}_av_values.csv"))
    parts = {
        row["id"].casefold(): part
        for name, part in _MERGE_PARTS.items()
        for table in [_find(root, listed, f"tvt_{split}_{name}_{subset}.csv")]
        for _, row in tables.read_table(table, _MERGE_COLUMNS, ("id",))
    }
    sounds = _by_id(filter(audio.is_audio, listed))
    lyrics = _by_id(file for file in listed if file.suffix.lower() == ".txt")
    for line, row in tables.read_table(metadata, _MERGE_COLUMNS, ("id", "quadrant", "artist")):
        name, key = row["id"], row["id"].casefold()
        if not (label := _MERGE_QUADRANTS.get(row["quadrant"].casefold())):
            raise FileError(metadata, "unknown quadrant", repr(row["quadrant"]), line=line)
        rating = Segment(label=label, values=values.get(key, ()), source=f"{metadata}:{line}")
        song = Song(name, (rating,), row["title"], row["artist"], split=parts.get(key, ""))
        place = root / ("audio" if kind == "bimodal" else "") / row["quadrant"]
        if kind == "lyrics":
            file = lyrics.get(key, place / f"{name}.txt")
            yield from _as_lyrics([dataclasses.replace(song, lyrics=file)])
        else:
            file, text = sounds.get(key, place / f"{name}.mp3"), row["lyric_song"].casefold()
            yield dataclasses.replace(song, audio=file, lyrics=lyrics.get(text))


def _merge_ratings(table: Path) -> dict[str, tuple[float, ...]]:
    """Valence and arousal from 0 to 1, by id. A table with a negative one is from -1 to 1."""
    rated = label_tables.read_songs(
        table, ("id",), Wanted(RATINGS), columns={**label_tables.COLUMNS, **_MERGE_COLUMNS}
    )
    pairs = {song.id.casefold(): song.lines[0].values for song in rated}
    values = {name: tuple(x for x in pair if x is not None) for name, pair in pairs.items()}
    values = {name: pair for name, pair in values.items() if len(pair) == len(DIMENSIONS)}
    if any(value < 0 for pair in values.values() for value in pair):
        return {name: tuple((value + 1) / 2 for value in pair) for name, pair in values.items()}
    return values


def _register_merge(kind: str, size: str) -> None:
    @register(
        "lyrics" if kind == "lyrics" else "recordings",
        name=f"merge_{kind}_{size}".removesuffix("_complete"),
        description=f"{_MERGE_KINDS[kind]} in four quadrants, with valence and arousal: {size}.",
        **_MERGE,
    )
    def read(folder: Path, split: str = _MERGE_SPLITS[0]) -> Iterator[Song | FileError]:
        return _merge(kind, size, folder, split)


for _subset in itertools.product(_MERGE_KINDS, ("complete", "balanced")):
    _register_merge(*_subset)


@register(
    "recordings",
    homepage="https://github.com/MTG/mtg-jamendo-dataset",
    license="CC BY-NC-SA 4.0 for the tags, and Creative Commons audio, track by track.",
    research_only=True,
    citation="D. Bogdanov, M. Won, P. Tovstogan, A. Porter and X. Serra. The MTG-Jamendo Dataset "
    "for Automatic Music Tagging. Machine Learning for Music Discovery Workshop, ICML 2019.",
    labels=_JAMENDO_TAGS,
    splits=_JAMENDO_SPLITS,
)
def mtg_jamendo(folder: Path, split: str = _JAMENDO_SPLITS[0]) -> Iterator[Song]:
    """Whole tracks, with the tags of mood and theme that their uploaders gave them."""
    listed = list(files.walk(folder))
    sounds = _by_id(filter(audio.is_audio, listed))
    columns = {name: (name,) for name in ("track_id", "artist_id", "path")} | {"label": ("tags",)}
    for part in ("train", "validation", "test"):
        table = _find(folder, listed, f"{split}/autotagging_moodtheme-{part}.tsv")
        cells = tables.open_table(table, columns, list(columns))
        marks = labels.read_multi_label(table, cells, Wanted(MULTI_LABEL, "tags"))
        for (line, row), tags in zip(cells.records, marks, strict=True):
            tagged = Segment(labels=tuple(sorted(tags.items())), source=f"{table}:{line}")
            file = sounds.get(Path(row["path"]).stem, folder / row["path"])
            yield Song(row["track_id"], (tagged,), artist=row["artist_id"], split=part, audio=file)


def _find(folder: Path, listed: Iterable[Path], name: str) -> Path:
    """The first of a folder's files whose path ends in `name`."""
    ending = tuple(name.split("/"))
    if found := next((file for file in listed if file.parts[-len(ending) :] == ending), None):
        return found
    raise FileError(folder, f"no {name}", "it should hold the corpus as its authors publish it")


def _by_id(listed: Iterable[Path]) -> dict[str, Path]:
    """Files by their lower-case name up to its first dot. `7.mp3` is preferred to `7.low.mp3`."""
    ordered = sorted(listed, key=lambda file: -len(file.suffixes))
    return {file.name.partition(".")[0].casefold(): file for file in ordered}


def _as_lyrics(songs: Iterable[Song]) -> Iterator[Song | FileError]:
    for song in songs:
        try:
            yield from labelled.lyrics_of(song)
        except FileError as error:
            yield error
