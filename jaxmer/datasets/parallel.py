"""Songs as two parallel streams of token ids, words and chords, with a held-out part."""

import array
import collections
import dataclasses
import hashlib
from typing import TypedDict

import numpy as np

from jaxmer.datasets import splits, tokens
from jaxmer.datasets.grouping import SongIndex, name_key
from jaxmer.errors import JaxmerError
from jaxmer.models.pairs import Stream
from jaxmer.music import chords, keys
from jaxmer.music.songs import Song

MIN_GROUPS_TO_HOLD_OUT = 10
_MAX_LISTED = 200


@dataclasses.dataclass(frozen=True)
class Lines:
    """Lines of words, and their chords."""

    words: Stream
    chords: Stream
    songs: np.ndarray  # Each clip's song number.


class CorpusSummary(TypedDict):
    """The figures of the sheets, as a workdir stores them."""

    clips: int
    songs: int
    artists: int
    chords_per_clip: float
    words_per_clip: float
    recast_share: float  # Of the chords, those that had to be simplified.
    vocabulary: int
    held_out_songs: int
    held_out_by: str | None  # "artist" or "song".
    skipped: dict[str, int]  # By reason.
    skipped_files: list[str]


@dataclasses.dataclass(frozen=True)
class ParallelCorpus:
    vocabulary: dict[str, int]  # Counts in training. Chords come first; each kind is by count.
    train: Lines
    held_out: Lines
    summary: CorpusSummary

    @property
    def num_chords(self) -> int:
        return sum(map(tokens.is_chord, self.vocabulary))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(" ".join(self.vocabulary).encode())
        for part in (self.train, self.held_out):
            for values in (*part.words, *part.chords, part.songs):
                digest.update(values.astype("<i4").tobytes())
        return digest.hexdigest()


class Collector:
    """Takes songs one at a time, and keeps only their token ids."""

    def __init__(self, *, english_only: bool) -> None:
        self._english_only = english_only
        self._index = SongIndex()
        self._ids: dict[str, int] = {}
        self._streams = {
            kind: (array.array("i"), array.array("i", [0])) for kind in ("words", "chords")
        }
        self._songs = array.array("i")
        self._names: list[tuple[str, str]] = []  # The artist and the identity of each song kept.
        self._recast = 0
        self._skipped: collections.Counter[str] = collections.Counter()
        self._messages: list[str] = []

    def skip(self, reason: str, message: str = "") -> None:
        self._skipped[reason] += 1
        if message and len(self._messages) < _MAX_LISTED:
            self._messages.append(message)

    def add(self, song: Song) -> int | None:
        """Keeps the song's clips, or counts why not. Returns a number that its copies share."""
        lines = [(tokens.words(line.text), line) for line in song.lines]
        clips = [(words, line) for words, line in lines if words and line.cast]
        if not clips:
            self.skip("no line has both chords and lyrics")
            return None
        sung = [word for words, _ in lines for word in words]
        number, new = self._index.find_or_add(sung, song.title)
        if not new:
            self.skip("duplicate song")
        elif self._english_only and tokens.english_share(sung) < 0.5:
            self.skip("under half English")
        else:
            key = keys.signature(song.progression)
            for words, line in clips:
                self._append("words", words)
                self._append("chords", tokens.chords(line.cast, key))
                self._songs.append(len(self._names))
                self._recast += sum(not chords.is_plain(symbol) for symbol in line.chords)
            self._names.append((name_key(song.artist), " ".join(sung[:20])))
        return number

    def _append(self, kind: str, line: list[str]) -> None:
        ids, offsets = self._streams[kind]
        ids.extend(self._ids.setdefault(token, len(self._ids)) for token in line)
        offsets.append(len(ids))

    def _hold_out(self, sizes: np.ndarray, share: float) -> tuple[np.ndarray, str | None]:
        """The mask of the held-out songs, and the unit that is kept whole."""
        artists, songs = zip(*self._names, strict=True)
        units = {"artist": [a or song for a, song in self._names]} if any(artists) else {}
        for unit, groups in (units | {"song": list(songs)}).items():
            if share and len(set(groups)) >= MIN_GROUPS_TO_HOLD_OUT:
                return splits.hold_out(groups, sizes, share), unit
        return np.zeros(len(songs), bool), None

    def finish(self, *, held_out: float, min_count: int) -> ParallelCorpus:
        """Holds out whole artists, or else whole songs, and numbers the tokens of the rest."""
        if not self._names:
            causes = ", ".join(f"{reason} ({count})" for reason, count in self._skipped.items())
            hint = "; see --config.data.english_only" if self._skipped["under half English"] else ""
            raise JaxmerError(f"no song is left to train on. Skipped: {causes}{hint}")
        words, played = (
            Stream(*map(np.asarray, self._streams[kind])) for kind in ("words", "chords")
        )
        songs = np.asarray(self._songs)
        held_songs, held_by = self._hold_out(np.bincount(songs), held_out)
        held = held_songs[songs]

        counts = sum(
            np.bincount(stream.ids[np.repeat(~held, stream.lengths)], minlength=len(self._ids))
            for stream in (words, played)
        )
        found = dict(zip(self._ids, np.asarray(counts).tolist(), strict=True))
        kept = [
            t for t, count in found.items() if count >= (1 if tokens.is_chord(t) else min_count)
        ]
        kept.sort(key=lambda token: (not tokens.is_chord(token), -found[token], token))
        if tokens.is_chord(kept[-1]):
            raise JaxmerError(f"no word occurs {min_count} times: lower --config.data.min_count")
        renumber = np.full(len(self._ids), -1, np.int32)
        renumber[[self._ids[token] for token in kept]] = np.arange(len(kept))
        train, rest = (
            Lines(_select(words, rows, renumber), _select(played, rows, renumber), songs[rows])
            for rows in (~held, held)
        )
        summary: CorpusSummary = {
            "clips": len(songs),
            "songs": len(self._names),
            "artists": len({artist for artist, _ in self._names} - {""}),
            "chords_per_clip": len(played.ids) / len(songs),
            "words_per_clip": len(words.ids) / len(songs),
            "recast_share": self._recast / len(played.ids),
            "vocabulary": len(kept),
            "held_out_songs": int(held_songs.sum()),
            "held_out_by": held_by,
            "skipped": dict(self._skipped.most_common()),
            "skipped_files": self._messages,
        }
        return ParallelCorpus({token: found[token] for token in kept}, train, rest, summary)


def _select(stream: Stream, rows: np.ndarray, renumber: np.ndarray) -> Stream:
    """The chosen clips in the new numbering. Tokens that have no number are left out."""
    ids = renumber[stream.ids]
    keep = np.repeat(rows, stream.lengths) & (ids >= 0)
    kept_before = np.concatenate([[0], np.cumsum(keep, dtype=np.int32)])
    return Stream(ids[keep], np.append(0, kept_before[stream.offsets[1:][rows]]))
