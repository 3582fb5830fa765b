"""Gives each labelled clip a key, a song and an artist, with the help of the sheets."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxmer.datasets import tokens
from jaxmer.datasets.dataset import Example
from jaxmer.datasets.grouping import name_key
from jaxmer.music import keys
from jaxmer.music.chords import Chord
from jaxmer.music.songs import Song
from jaxmer.readers.artists import artist_key


@dataclasses.dataclass(frozen=True, kw_only=True)
class Clip(Example):
    """An example in the tokens of the training lines, with its label and any given fold or split.

    Its `group` is its artist, or else its song.
    """

    words: list[str]
    chords: list[str]
    label: str
    fold: str = ""
    split: str = ""


@dataclasses.dataclass(frozen=True)
class _Sheet:
    name: str  # Shared by the copies of a song, and by no other.
    artist: str
    key: keys.Key
    chords: frozenset[Chord]


class Linker:
    """Watches the songs go by, and remembers those that a clip names or quotes."""

    def __init__(self, clips: Sequence[Song]) -> None:
        self._clips = [clip for clip in clips if clip.lines[0].label]
        self._titled: dict[str, list[_Sheet]] = {
            name_key(c.title): [] for c in self._clips if c.title
        }
        self._quoted: dict[str, list[tuple[_Sheet, tuple[Chord, ...]]]] = {
            words: [] for clip in self._clips if (words := _words(clip.lines[0].text))
        }
        self._names: dict[int, str] = {}
        self._spellings = {"": ""}

    def see(self, song: Song, number: int) -> None:
        if not self._clips:
            return
        stem = Path(song.path).stem
        name = self._names.setdefault(number, f"{song.title or stem} #{number + 1}")
        played = frozenset(chord for line in song.progression for chord in line)
        sheet = _Sheet(name, self._artist(song.artist), keys.signature(song.progression), played)
        titles = set(map(name_key, (song.title, stem, Path(song.path).name)))
        for title in titles & self._titled.keys():
            self._titled[title].append(sheet)
        for line in dict.fromkeys(song.lines):
            if (words := _words(line.text)) in self._quoted:
                self._quoted[words].append((sheet, line.cast))

    def finish(self) -> tuple[list[Clip], dict[str, Any]]:
        """Returns the examples, and counts of how they were linked."""
        artists_of: dict[str, set[str]] = collections.defaultdict(set)
        for clip in self._clips:
            artists_of[name_key(clip.title)] |= {self._artist(clip.artist)} - {""}
        groups = [self._group(clip, artists_of[name_key(clip.title)]) for clip in self._clips]
        played: dict[str, list[tuple[Chord, ...]]] = collections.defaultdict(list)
        artists: dict[str, str] = {}
        for clip, (song, artist) in zip(self._clips, groups, strict=True):
            played[song] += [clip.lines[0].cast] if clip.lines[0].cast else []
            artists[song] = artists.get(song) or artist

        examples = []
        sources: collections.Counter[str] = collections.Counter()
        for clip, (song, _) in zip(self._clips, groups, strict=True):
            line, chords = clip.lines[0], []
            if line.cast:
                key, source = self._key(clip, played[song])
                sources[source] += 1
                chords = tokens.chords(line.cast, key)
            names = clip.id, song, artists[song] or song, artists[song], line.text
            words, fold = tokens.words(line.text), clip.columns.get("fold", "")
            examples.append(
                Clip(
                    *names,
                    words=words,
                    chords=chords,
                    label=line.label,
                    fold=fold,
                    split=clip.split,
                )
            )
        return examples, {
            "key_from": dict(sources.most_common()),
            "found_in_sheets": sum(bool(self._same_line(clip)) for clip in self._clips),
            "without_song": sum(not clip.title and not self._quotes(clip) for clip in self._clips),
        }

    def _artist(self, name: str | None) -> str:
        """The artist's name as it was first spelled."""
        return self._spellings.setdefault(artist_key(name), name_key(name))

    def _named(self, clip: Song) -> list[_Sheet]:
        artist = self._artist(clip.artist)
        sheets = self._titled.get(name_key(clip.title), [])
        return [sheet for sheet in sheets if not artist or sheet.artist in (artist, "")]

    def _quotes(self, clip: Song) -> list[tuple[_Sheet, tuple[Chord, ...]]]:
        return self._quoted.get(_words(clip.lines[0].text), [])

    def _same_line(self, clip: Song) -> list[tuple[_Sheet, int]]:
        """The sheets with the clip's words and chords at any pitch, each with the clip's shift."""
        cast = clip.lines[0].cast
        found = [
            (sheet, shift)
            for sheet, line in self._quotes(clip)
            if cast and line
            for shift in [(cast[0].root - line[0].root) % 12]
            if tuple(chord.transpose(shift) for chord in line) == cast
        ]
        named = self._named(clip)
        return sorted(
            (pair for pair in found if not named or pair[0] in named), key=lambda pair: pair[1] != 0
        )

    def _group(self, clip: Song, artists: set[str]) -> tuple[str, str]:
        """The clip's song and artist. `artists` are all those given with its song's title."""
        if not clip.title:
            sheets = [sheet for sheet, _ in self._same_line(clip) or self._quotes(clip)]
            if not sheets:
                return f"line: {_words(clip.lines[0].text) or clip.id}", self._artist(clip.artist)
            return sheets[0].name, self._artist(clip.artist) or sheets[0].artist
        artist = self._artist(clip.artist) or min(artists, default="")
        if sheets := self._named(dataclasses.replace(clip, artist=artist)):
            return sheets[0].name, artist or sheets[0].artist
        return " - ".join(filter(None, (artist, name_key(clip.title)))), artist

    def _key(self, clip: Song, played: keys.Progression) -> tuple[keys.Key, str]:
        """The clip's key, and its source. `played` has the chords of all its song's clips."""
        if clip.declared_key:
            return clip.declared_key, "the labelled data"
        for sheet, shift in self._same_line(clip):
            return keys.Key((sheet.key.tonic + shift) % 12, "maj"), "the song's sheet"
        for sheet in self._named(clip):
            if sheet.chords.issuperset(clip.lines[0].cast):
                return sheet.key, "the song's sheet"
        return keys.signature(played), "the song's labelled clips"


def _words(text: str) -> str:
    return " ".join(tokens.words(text))
