"""Examples that are segments of text."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from jaxmer import storage
from jaxmer.datasets import corpora, grouping, partition, sources, summary, tokens
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.grouping import SONG_WORDS, SongIndex
from jaxmer.datasets.sources import Examples, LabelledSong, LabelledSongs, Source, is_excerpt
from jaxmer.errors import FileError, JaxmerError
from jaxmer.music.songs import CLASSES, MULTI_LABEL, Segment, Song
from jaxmer.readers import files, labelled
from jaxmer.readers.artists import artist_key
from jaxmer.readers.lyrics import lyric_files


class TextExamples(Examples):
    """Lyrics alone. A song's lines stay whole until it has been grouped and split."""

    only = "lyrics"

    def label(self, song: Song, source: Source) -> Iterator[LabelledSong]:
        """Keeps the lines that have words and a label, cleaned."""
        for text in self._texts(song, source):
            if lines := tuple(self._usable(text.lines, source.wanted.target)):
                kept = dataclasses.replace(text, lines=lines)
                yield LabelledSong(kept, source, excerpt=is_excerpt(song, source))

    def _texts(self, song: Song, source: Source) -> Iterator[Song]:
        if not self.synchronizer or (source.corpus and not song.recording):
            yield from labelled.lyrics_of(song) if song.recording else [song]
            return
        for loaded in self.synchronizer.load(song):
            self.errors += loaded.unread
            if not loaded.has_words:
                self.errors += [] if loaded.unread else [FileError(loaded.path, "no lyrics")]
                continue
            lines = sources.lines_with_labels(loaded, song, source.wanted.target)
            if not loaded.is_timed and len({line.rating for line in lines}) == 1:
                lines = (dataclasses.replace(lines[0], text=" ".join(x.text for x in lines)),)
            about = loaded.title, loaded.artist, loaded.seconds, song.split
            yield Song(loaded.id, lines, *about, columns=song.columns, written=loaded.written)

    def _usable(self, lines: Iterable[Segment], target: str) -> Iterator[Segment]:
        for line in lines:
            if not line.has(target):
                lacking = "several labels or none" if line.labels else "no label"
                self.skipped[f"line with {lacking}"] += 1
            elif not (words := tokens.tidy(line.text)):
                self.skipped["line with no words"] += 1
            else:
                marks = line.labels if target == MULTI_LABEL else ()
                yield dataclasses.replace(line, text=words, labels=marks)

    def nothing_read(self, source: Source, root: Path, errors: Sequence[FileError]) -> JaxmerError:
        if errors and not self.skipped:
            return files.nothing_read(root, errors)
        lacking = {
            CLASSES: "a label; give --config.data.labels, or a folder for each class",
            MULTI_LABEL: "labels; give a table of them",
        }.get(source.wanted.target, " or ".join(source.wanted.numbers))
        whose = f" of {source.name}" if source.name else ""
        return JaxmerError(f"no lyrics{whose} have both words and {lacking}")

    def deduplicate(
        self, songs: LabelledSongs, given: Collection[str]
    ) -> tuple[LabelledSongs, list[str]]:
        """Keeps each head's first copy of a song, and all of a given split."""
        index, kept, differing = SongIndex(), [], []
        firsts: dict[tuple[str, int], Song] = {}
        for each in songs:
            each.copy, _ = index.find_or_add(words := _words(each.song), each.song.title)
            first = firsts.setdefault((each.head, each.copy), each.song)
            fixed = each.source.name in given or each.source.held_out or each.source.model_labelled
            if first is each.song or fixed or len(words) < SONG_WORDS:
                kept.append(each)
                continue
            self.skipped["duplicate song"] += 1
            if first.ratings != each.song.ratings:
                differing.append([partition.place(first), partition.place(each.song)])
        partition.name(kept)
        what = "A song occurs twice, under different labels,"
        notes = grouping.note(what, differing, "The first is kept.")
        return kept, partition.conflicts(songs) + notes

    def segments(self, each: LabelledSong, part: str) -> tuple[str, Sequence[Segment]]:
        cut = each.song.segments(self.data.segment_seconds, self.data.segment_words)
        return f"{each.name}/{part}", cut

    def complete(self, found: Dataset, owners: LabelledSongs, cut: Sequence[Segment]) -> Dataset:
        found = self._with_unlabelled(found, owners)
        columns = zip(found.examples, found.plain_heads(), found.folds.T.tolist(), strict=True)
        rows = [
            {field: value for field, value in vars(example).items() if field != "corpus"}
            | {"target": label, "parts": parts}
            for example, label, parts in columns
        ]
        tested = [(row["text"].lower(), row["target"]) for row in rows if "test" in row["parts"]]
        parts = {"segments": rows, "unlabelled texts": found.unlabelled}
        digests = {name: f"{len(items)}, {storage.digest(items)}" for name, items in parts.items()}
        found = found.with_summary(
            durations=summary.durations([each.song for each in dict.fromkeys(owners)], cut),
            examples_fingerprint=storage.digest(tested),
        )
        return dataclasses.replace(found, fingerprints=digests)

    def restore(self, found: Dataset, songs: LabelledSongs) -> Dataset:
        return self._with_unlabelled(found, songs)

    def _with_unlabelled(self, found: Dataset, songs: LabelledSongs) -> Dataset:
        """Adds the text of `data.unlabelled`, less the songs and artists that are held out."""
        if not self.unlabelled:
            return found
        is_held_out = (found.folds != "train").any(0) | self.data.get("cross_corpus", False)
        held_out = set(found.column("song")[is_held_out])
        apart = [each.song for each in dict.fromkeys(songs) if each.name in held_out]
        more = _unrelated(itertools.chain(*map(_unlabelled, self.unlabelled)), apart)
        cut = (line for song in more for line in song.segments(words=self.data.segment_words))
        return dataclasses.replace(found, unlabelled=[tokens.clean(line.text) for line in cut])


def _unlabelled(name: str) -> list[Song]:
    """The lyrics of a corpus of sheets or lyrics, or of the user's file or folder."""
    kind = corpora.CORPORA[name].kind if name in corpora.CORPORA else ""
    if kind == "sheets":
        return [lyric_files.words_of(song, name) for song in corpora.read(name)]
    if kind == "lyrics":
        return corpora.read(name)
    path = storage.local(name)
    found, errors = files.separate(files.read_each(path, lyric_files.read_lyrics))
    if not found:
        raise files.nothing_read(path, errors)
    return found


def _unrelated(songs: Iterable[Song], others: Sequence[Song]) -> Iterator[Song]:
    """The distinct songs that share neither their words nor their artist with one of `others`."""
    index, artists = SongIndex(), {artist_key(song.artist) for song in others} - {""}
    for song in others:
        index.find_or_add(_words(song), song.title)
    by_others = (song for song in songs if artist_key(song.artist) not in artists)
    return (song for song in by_others if index.find_or_add(_words(song), song.title)[1])


def _words(song: Song) -> list[str]:
    return tokens.words(" ".join(line.text for line in song.written or song.lines))
