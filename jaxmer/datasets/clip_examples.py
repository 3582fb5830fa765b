"""Examples that are clips of a recording, or parts of a song with any of its three inputs."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.datasets import grouping, partition, sources
from jaxmer.datasets import songs as song_loader
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.datasets.sounds import Form, Sounds
from jaxmer.datasets.sources import Examples, LabelledSong, LabelledSongs, Source, is_excerpt
from jaxmer.errors import FileError
from jaxmer.features import harmony, transcription
from jaxmer.music.songs import CURVES, Segment, Song
from jaxmer.progress import progress
from jaxmer.readers import artists, files, labelled
from jaxmer.readers.lyrics import synced
from jaxmer.readers.tables import labels, ratings

RATE = 12_000  # Unless a model asks for another. Fingerprints count samples at this rate.

_CLIP_OVERRUN = 0.5  # Seconds by which a clip may outlast its recording.

_SHORTEST = 0.1  # Seconds, of a clip and of a frame. Ratings that come more often are averaged.
_RATINGS_OVERRUN = 2.0  # Seconds by which ratings may outlast their recording.


class ClipExamples(Examples):
    """Audio alone. A clip is kept only if its recording has sound there."""

    only = "audio"

    def label(self, song: Song, source: Source) -> Iterator[LabelledSong]:
        """Its words are those of its rows, or else its lyrics, if they have times or get them."""
        target = source.wanted.target
        if not song.has(target):
            raise source.no_label(song.lines[0].source or song.id)
        if target == CURVES:
            yield LabelledSong(song, source)
            return
        if whole := labelled.whole_rating(song):
            song = dataclasses.replace(song, lines=(whole,))
        sung = song.lines if song.has_words else ()
        if self.synchronizer and song.recording and not _is_synced(sung):
            (loaded,) = self.synchronizer.load(dataclasses.replace(song, files=(), path=""))
            self.errors += loaded.unread
            artist = song.artist or loaded.artist
            song = dataclasses.replace(song, artist=artist, written=loaded.written)
            sung = labelled.label_lines(loaded.lines, song) if _is_synced(loaded.lines) else ()
        elif not sung and isinstance(song.lyrics, Path):
            text = files.read_text(song.lyrics)
            with contextlib.suppress(synced.NoWordsError):
                if synced.is_synced(text):
                    lyrics = synced.parse_synced(text, song.lyrics)
                    song = dataclasses.replace(song, artist=song.artist or lyrics.artist)
                    sung = labelled.label_lines(lyrics.lines, song)
        rated = tuple(line for line in sung if line.has(target))
        if sung and not rated:
            raise source.no_label(str(song.recording))
        yield LabelledSong(song, source, rated)

    def decode(self, songs: LabelledSongs, forms: Mapping[str, Form], rate: int) -> LabelledSongs:
        """Gives each song its clips as its `lines`, all with times, and drops those with none."""
        self._sounds = Sounds([each.song.recording for each in songs], forms, rate)
        self.errors += self._sounds.errors
        kept, step = [], _frame_seconds(songs)
        for number, each in enumerate(songs):
            each.number, each.seconds = number, (seconds := float(self._sounds.seconds[number]))
            try:
                clips = self._clips(each, seconds, step)
            except FileError as error:
                self.errors.append(error)
                continue
            if not clips:
                continue
            each.whole = not clips[1:] and (clips[0].start is None or clips[0].frames is not None)
            if clips[0].start is None:
                clips = [dataclasses.replace(clips[0], start=0.0, end=seconds)]
            song = each.song if seconds else dataclasses.replace(each.song, audio=None)
            artist = _artist(song, self._sounds.artists[number])
            each.song = dataclasses.replace(song, lines=tuple(clips), artist=artist)
            kept.append(each)
        if empty := {each.source for each in songs} - {each.source for each in kept}:
            place = min(source.path or source.title for source in empty)
            raise files.nothing_read(Path(place), self.errors, "no labelled audio")
        return kept

    def _cut(self, each: LabelledSong, seconds: float, step: float) -> list[Segment]:
        dropped = list(map(labels.plain, settings.split_names(self.data.get("drop", ""))))
        return [
            x for x in _labelled_clips(each, seconds, step, self.data) if x.label not in dropped
        ]

    def _clips(self, each: LabelledSong, seconds: float, step: float) -> list[Segment]:
        if not seconds:
            return self._cut(each, seconds, step) if self.audio_optional else []
        cut = self._cut(each, seconds, step)
        clips, faults = files.separate(self._audible(clip, each, seconds) for clip in cut)
        self.errors += faults
        return clips

    def _audible(self, clip: Segment, each: LabelledSong, seconds: float) -> Segment | FileError:
        """The clip with its times, if the recording has sound there."""
        start, end = (0.0, seconds) if clip.start is None else (clip.start, clip.end or 0.0)
        if start >= seconds or end > seconds + _CLIP_OVERRUN:
            fault = "segment past the end"
        elif (end := min(end, seconds)) - start < _SHORTEST:
            fault = "segment too short"
        elif clip.start is not None and self._sounds.is_silent(each.number, start, end):
            fault = "silent segment"
        else:
            return dataclasses.replace(clip, start=start, end=end)
        path = str(each.song.recording)
        detail = f"{start:.2f} to {end:.2f} s of {path}, which lasts {seconds:.2f} s"
        return FileError(clip.source or path, fault, detail)

    def deduplicate(
        self, songs: LabelledSongs, given: Collection[str]
    ) -> tuple[LabelledSongs, list[str]]:
        """Keeps all copies of a recording, which are then grouped."""
        originals = self._sounds.originals()[[each.number for each in songs]].tolist()
        for each, original in zip(songs, originals, strict=True):
            each.copy = original
        differing = [
            [songs[number].name for number in members]
            for members in grouping.sets_of([(each.head, each.copy) for each in songs])
            if len({songs[number].song.ratings for number in members}) > 1
        ]
        return songs, [
            *grouping.copies_note([each.name for each in songs], originals),
            *grouping.note("The same recording occurs under different labels", differing),
            *partition.conflicts(songs),
        ]

    def recordings(self, songs: LabelledSongs) -> dict[str, str]:
        return {each.name: self._sounds.key(each.number) for each in songs}

    def complete(self, found: Dataset, owners: LabelledSongs, cut: Sequence[Segment]) -> Dataset:
        found, content, at_any_rate = self._with_audio(found, owners), [], []
        for each, clip, label in zip(owners, found.examples, found.plain_heads(), strict=True):
            key = self._sounds.key(each.number)
            start, end = (round((time or 0) * RATE) for time in (clip.start, clip.end))
            content.append([key, start, end, label])
            # The end of a recording moves a little with the sample rate.
            is_last = clip.end == self._sounds.seconds[each.number]
            at_any_rate.append([key, start, None if is_last else end, label])
        digest = f"{len(content)}, {storage.digest([content, found.folds.tolist(), found.keys])}"
        found = found.with_summary(examples_fingerprint=storage.digest(at_any_rate))
        step = _frame_seconds(list(dict.fromkeys(owners)))
        return dataclasses.replace(found, frame_seconds=step, fingerprints={"clips": digest})

    def restore(self, found: Dataset, songs: LabelledSongs) -> Dataset:
        by_name = {each.name: each for each in songs}
        return self._with_audio(found, [by_name[example.song] for example in found.examples])

    def _with_audio(self, found: Dataset, owners: LabelledSongs) -> Dataset:
        """Adds each example's audio and its cache key, given each one's song."""
        sounds, pairs = self._sounds, zip(owners, found.examples, strict=True)
        clips = [(each.number, x.start or 0.0, x.end or 0.0) for each, x in pairs]

        def key(number: int, start: float, end: float, form: str) -> str:
            whole = (start, end) == (0, sounds.seconds[number])
            return sounds.key(number, form) + ("" if whole else f" {start:.3f} {end:.3f}")

        return dataclasses.replace(
            found,
            forms={form: sounds.excerpts(clips, form) for form in sounds.forms},
            keys={form: [key(*clip, form) for clip in clips] for form in sounds.forms},
        )


class SongExamples(ClipExamples):
    """Parts of songs that are loaded as `predict` loads them. An example needs only one input."""

    only = ""

    def label(self, song: Song, source: Source) -> Iterator[LabelledSong]:
        target = source.wanted.target
        for loaded in self._load(song):
            lines = sources.lines_with_labels(loaded, song, target)
            sung = tuple(line for line in lines if line.has(target))
            if not (sung or song.has(target)):
                raise source.no_label(song.source or song.lines[0].source or song.id)
            named = dataclasses.replace(
                song, id=loaded.id, title=loaded.title, artist=loaded.artist, audio=loaded.recording
            )
            named = dataclasses.replace(named, written=loaded.written)
            self.errors += loaded.unread
            loaded = dataclasses.replace(loaded, waveform=None)
            yield LabelledSong(named, source, sung, loaded, is_excerpt(song, source))

    def _load(self, song: Song) -> list[Song]:
        if self.audio_optional and not (song.own_files or song.has_words or song.has_chords):
            return [dataclasses.replace(song, lines=())]
        recognise = "chords" in self.inputs and self.data.get("recognise", True)
        if self.synchronizer:
            return list(self.synchronizer.load(song, recognise=recognise))
        return song_loader.load(song, recognise=recognise, decode="chords" in self.inputs)

    def _clips(self, each: LabelledSong, seconds: float, step: float) -> list[Segment]:
        """With `data.complete`, a song must have all the inputs."""
        assert each.loaded
        words = (
            each.loaded.has_words or each.loaded.written or (self.data.get("whisper") and seconds)
        )
        has = {"chords": each.loaded.chords, "lyrics": words, "audio": seconds}
        lacking = [name for name in self.inputs if not has.get(name, True)]
        if self.data.get("complete") and lacking:
            raise FileError(each.loaded.path, f"song with no {lacking[0]}")
        clips = self._cut(each, seconds, step) if self.audio_optional or any(has.values()) else []
        for clip in clips:  # One past the end still has its words and chords.
            if 0 < seconds <= (clip.start or 0):
                self.errors.append(FileError(clip.source, "no sound for a segment past the end"))
        return clips

    def complete(self, found: Dataset, owners: LabelledSongs, cut: Sequence[Segment]) -> Dataset:
        """Adds each example's chords, song and any transcript too, and says which have audio."""
        found = super().complete(found, owners, cut)
        examples, pairs = found.examples, list(zip(owners, found.examples, strict=True))
        if self.data.get("whisper") and "lyrics" in self.inputs:
            examples = _transcribed(examples, self.data.whisper)
        chords = np.array([_chord_features(each, clip) for each, clip in pairs])
        lengths = self._sounds.seconds
        seconds = [min(x.end or 0, lengths[each.number]) - (x.start or 0) for each, x in pairs]
        content = storage.digest([[x.text for x in examples], np.round(chords, 3).tolist()])
        return dataclasses.replace(
            found,
            examples=examples,
            chords=chords,
            has_audio=(np.array(seconds) >= _SHORTEST) & bool(found.forms),
            songs=[each.loaded for each in owners if each.loaded],
            fingerprints={"clips": f"{found.fingerprints['clips']}, {content}"},
        )


def _artist(song: Song, tagged: str) -> str:
    """The table's, or else the file's tag, or else the start of its name."""
    named = artists.artist_in(song.recording.stem if song.recording else Path(song.id).name)
    return next(filter(artists.artist_key, (song.artist, tagged, named)), "")


def _chord_features(each: LabelledSong, clip: Example) -> np.ndarray:
    """`harmony.in_context` of the chords that `predict` gives to the rows of this clip."""
    song = each.loaded
    assert song
    if each.whole and not each.excerpt:
        return np.asarray(harmony.in_context([], song.chords)[0])
    if each.excerpt or _is_synced(song.lines):
        lines = song.lines if each.excerpt else _within(song.lines, clip)
        cast = [chord for line in lines for chord in line.cast]
    else:
        cast = list(song_loader.under(Segment("", clip.start, clip.end), song.recognised))
    return np.asarray(harmony.in_context([cast], song.chords)[1])


def _transcribed(examples: Sequence[Example], model: str) -> list[Example]:
    """Gives the clips of each recording that has no lyrics the words of Whisper's transcript."""
    worded = {example.path for example in examples if example.text}
    paths = list(dict.fromkeys(e.path for e in examples if e.path and e.path not in worded))
    found = transcription.Transcriber(model).transcribe_files(list(map(Path, paths)))
    bar = progress(found, "Transcribing", len(paths))
    sung = dict(zip(paths, bar, strict=True))
    return [
        dataclasses.replace(each, text=_words(sung[each.path], each)) if each.path in sung else each
        for each in examples
    ]


def _frame_seconds(found: Sequence[LabelledSong]) -> float:
    """The usual time between two ratings, or 0 if no song is read for its ratings over time."""
    rated = [x.song.curve for x in found if x.song.curve and x.source.wanted.target == CURVES]
    gaps = np.concatenate([[], *(np.diff(curve.times) for curve in rated)])
    return max(_SHORTEST, round(float(np.median(gaps)), 3)) if len(gaps) else float(bool(rated))


def _labelled_clips(
    each: LabelledSong, seconds: float, step: float, data: ConfigDict
) -> list[Segment]:
    """The segments of its timed words; or else its timed ratings; or else one with no times.

    An aligned recording that is about one segment long stays whole. An excerpt is then the same
    clip with `data.align` as without, and differs only in its words.
    """
    song, sung, target = each.song, each.sung, each.source.wanted.target
    if target == CURVES and song.curve:
        frames = _frames(song, seconds or song.curve.times[-1] + step, step, data)
        lines = each.loaded.lines if each.loaded else ()
        return [dataclasses.replace(clip, text=_words(lines, clip)) for clip in frames]
    stays_whole = song.written and not song.is_timed and len({x.rating for x in sung}) == 1
    stays_whole = stays_whole and seconds < 1.5 * data.segment_seconds
    if sung and not stays_whole and _is_synced(each.loaded.lines if each.loaded else sung):
        if not (each.loaded or song.has_words):  # A lyric file's last end is often a guess.
            sung = tuple(
                dataclasses.replace(x, end=min(x.end or 0, seconds))
                if (x.start or 0) < seconds
                else x
                for x in sung
            )
        cut = Song(song.id, sung).segments(data.segment_seconds)
    elif song.is_timed:
        cut = list(song.lines)
    elif len({line.rating for line in sung}) > 1:
        raise FileError(
            sung[0].source, "two labels for one song", "give each line a start and an end"
        )
    else:
        whole = sung[0] if sung else labelled.whole_rating(song) or Segment()
        cut = [dataclasses.replace(whole, start=None, end=None, text=_words(sung))]
    if not (cut := [clip for clip in cut if clip.has(target)]):
        raise each.source.no_label(song.lines[0].source or song.id)
    return cut


def _frames(song: Song, seconds: float, step: float, data: ConfigDict) -> list[Segment]:
    """The rated part of a recording that lasts `seconds`, cut evenly into segments.

    A rating belongs to the sound `data.lag_seconds` before it. A frame with no rating is NaN.
    """
    assert song.curve
    source = song.lines[0].source
    times = song.curve.times - data.get("lag_seconds", 0.0)
    if times[-1] > seconds + step + _RATINGS_OVERRUN:
        detail = f"{song.id!r} is rated until {song.curve.times[-1]:g} s, and lasts {seconds:.2f} s"
        raise FileError(source, "ratings past the end", detail)
    inside = (times >= 0) & (times < seconds - _SHORTEST) & ~np.isnan(song.curve.values).all(1)
    if not inside.any():
        raise FileError(source, "no ratings", f"{song.id!r} has none after the raters' lag")
    times, values = times[inside], song.curve.values[inside]
    places = np.round((times - times[0]) / step).astype(int)
    grid = ratings.means_by(places, values)

    count = round(len(grid) * step / max(data.segment_seconds, step))
    found = []
    for rows in np.array_split(np.arange(len(grid)), max(1, count)):
        start, end = (round(float(times[0] + row * step), 3) for row in (rows[0], rows[-1] + 1))
        if not np.isnan(grid[rows]).all():
            found.append(Segment("", start, min(end, seconds), frames=grid[rows], source=source))
    return found


def _is_synced(lines: Sequence[Segment]) -> bool:
    """Whether they have both words and times."""
    return any(line.text for line in lines) and lines[0].start is not None


def _within(lines: Sequence[Segment], clip: Segment | Example) -> list[Segment]:
    """The lines that start in the clip."""
    return [line for line in lines if (clip.start or 0) <= (line.start or 0) < (clip.end or 0)]


def _words(lines: Sequence[Segment], clip: Segment | Example | None = None) -> str:
    """The text of all the lines, or if they are timed, of those that start in the clip."""
    lines = _within(lines, clip) if clip and _is_synced(lines) else lines
    return "\n".join(line.text for line in lines if line.text)
