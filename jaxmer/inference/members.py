"""The models that score a song's chords, lyrics or audio, each alone or as a member of a pool.

The network of each is imported only with its export, so that text never waits for audio models.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # It imports `special` on first use, which a sheet or a lyric never makes.

from jaxmer import backend, storage
from jaxmer.datasets import spelling, tokens
from jaxmer.errors import FileError
from jaxmer.features import harmony
from jaxmer.inference import exports, moods, vectors
from jaxmer.inference.calibration import Calibration
from jaxmer.inference.moods import FOREIGN_LINE, Mood, SongModel
from jaxmer.metrics.predictions import Target
from jaxmer.migrations import exports as migrations
from jaxmer.music import keys
from jaxmer.music.emotions import EMOTIONS
from jaxmer.music.songs import Segment, Song

if TYPE_CHECKING:
    from jaxmer.inference.audio_models import AudioModel
    from jaxmer.inference.separators import Separator
    from jaxmer.inference.text_models import TrainedTextModel

_Tokens = Mapping[Segment, Sequence[str]]  # Of the lines that have any, as written and as sung.

_FOREIGN = "the lyrics are not in English, the model's language, and are not scored"
# In words. A shorter song, or any song for a model of shorter texts, is read line by line.
_SHORTEST_SEGMENT = 25
_CONTEXT = 10.0  # Seconds. A line is scored on at least this much of the sound around it.
_AUDIBLE = 0.02  # A window counts if it has this share of the loudest one's level.
_NO_SOUND = "there is no sound here"
_BLOCK_SECONDS = 0.04  # A whole number of samples at every usual rate.
_SILENT = 3e-3  # A block is silent at this share of the loudest one's level, about -50 dB.


class ChordMember(SongModel):
    """A linear model of `harmony.in_context`. `save_chords` describes its record."""

    reads = ("chords",)

    def __init__(self, folder: Path, record: Mapping[str, Any]) -> None:
        super().__init__(folder, record)
        self._weights = np.array(record["weights"], float)
        self.target = None if record["valence"] else Target(record["target"], record["labels"])

    def score(self, songs: Sequence[Song]) -> list[Mood]:
        return list(map(self._mood, songs))

    def _mood(self, song: Song) -> Mood:
        if not song.chords or (self.record["written_only"] and "chords" in song.heard):
            return Mood()
        rows = _affine(harmony.in_context(song.casts, song.chords), self._weights)
        if not self.target:
            valence = moods.from_log_odds(rows @ (-1, 1))
            return Mood(valence_arousal=np.column_stack([valence, np.full_like(valence, np.nan)]))
        if self.target.kind == "classes":
            rows = scipy.special.softmax(rows, axis=1)
        return Mood.of(self.target, rows)


def save_chords(
    folder: storage.Place,
    target: Target,
    weights: np.ndarray,
    about: Mapping[str, Any],
    card: str,
    *,
    valence: bool = False,
) -> None:
    """Writes the export of a linear model of chords.

    Args:
        folder: A new or empty folder.
        target: Classes or ratings.
        weights: `[features + 1, outputs]`, of which the last row is the bias.
        about: What else model.json is to hold.
        card: Its README.md.
        valence: Whether the classes are negative and positive, and are to be given as a valence,
            by `moods.from_log_odds`. Such a model passes over chords that were recognised in audio.
    """
    exports.begin(folder)
    record = {"model": "chords", "target": target.kind, "labels": target.names}
    options = {"written_only": valence, "valence": valence}
    exports.finish(folder, {**about, **record, **options, "weights": weights.tolist()}, card)


class LyricsMember(SongModel):
    """A `LyricsModel`, on its pool's scale. Its weights are read when a song first has words."""

    reads = embeds = ("lyrics",)

    def __init__(self, folder: Path, record: Mapping[str, Any]) -> None:
        super().__init__(folder, record)
        self.languages = record.get("languages")
        self._calibration = Calibration(**record.get("calibration", {}))

    @property
    def labels(self) -> Sequence[str]:
        return EMOTIONS

    @functools.cached_property
    def network(self) -> Any:
        return exports.load_network(self.folder, dtype=backend.product_dtype())

    def score(self, songs: Sequence[Song]) -> list[Mood]:
        if not any(song.has_words for song in songs):
            return [Mood()] * len(songs)
        return list(map(self._calibration.apply, self.network.score(songs)))


class SoundMember(SongModel):
    """A `SoundModel`. Its weights are read when a song first has a recording."""

    reads = embeds = ("audio",)

    @functools.cached_property
    def network(self) -> Any:
        return exports.load_network(self.folder)

    def prepare(self, song: Song) -> None:
        if song.waveform:
            self.network.prepare(song.waveform)

    def is_music(self, song: Song) -> bool:
        return bool(self.network.is_music(song))

    def score(self, songs: Sequence[Song]) -> list[Mood]:
        if not any(song.waveform for song in songs):
            return [Mood()] * len(songs)
        return list(map(_without_silence, self.network.score(songs), songs))


class TextMember(SongModel):
    """A text network. A song is the mean of its segments' logits, or of its lines' outputs.

    Its record has `segment_words`, the length of the texts that it learned from.
    """

    reads = embeds = ("lyrics",)
    target: Target

    def __init__(self, folder: Path, record: Mapping[str, Any]) -> None:
        super().__init__(folder, record)
        self._network: TrainedTextModel = exports.load_network(folder)
        self.target, self.languages = self._network.target, self._network.languages
        self.signed = moods.is_signed(self._network.objective)
        self._counts = migrations.tfidf_model(folder, record)

    def score(self, songs: Sequence[Song]) -> list[Mood]:
        words = [_readable(song, self.languages) for song in songs]
        segments = list(map(self._segments, songs, words))
        lines = [line.text for each in words for line in each or ()]
        distinct = list(dict.fromkeys(text for texts in (lines, *segments) for text in texts))
        rows = self._network.logits(distinct, embedding=True).astype(np.float64)
        known = dict(zip(distinct, rows, strict=True))
        found = (self._mood(known, *song) for song in zip(songs, words, segments, strict=True))
        return list(map(_noting_foreign, found, songs, words))

    def _mood(
        self,
        known: Mapping[str, np.ndarray],
        song: Song,
        words: _Tokens | None,
        segments: Sequence[str],
    ) -> Mood:
        """`known` has the logits of each text, followed by its embedding."""
        if not words:
            return Mood(reason=_FOREIGN if words is None else "")
        count = len(self.target.names)
        found = np.array([known[line.text] for line in words])
        found[:, :count] = self._outputs(found[:, :count], "line")
        rows = _song_and_lines(song, words, found)
        if segments:
            rows[0] = np.mean([known[text] for text in segments], 0)
            if self._counts:
                counted = tokens.words(tokens.clean(" ".join(segments)))
                rows[0, :count] += migrations.tfidf_logits(self._counts, counted)
            rows[0, :count] = self._outputs(rows[0, :count], "song")
        return Mood.of(self.target, rows[:, :count], rows[:, count:])

    def _segments(self, song: Song, words: _Tokens | None) -> list[str]:
        text = " ".join(x.text for x in song.written or song.lines if words and x in words)
        length = self.record.get("segment_words", 0)
        if min(length, len(text.split())) < _SHORTEST_SEGMENT:
            return []
        return [part.text for part in Song("", (Segment(text),)).segments(words=length)]

    def _outputs(self, logits: np.ndarray, level: str) -> np.ndarray:
        scale, *bias = migrations.calibration(self.record, level)
        return self._network.objective.interpret(scale * logits + bias)

    def _width(self, name: str) -> int:
        return self._network.logits(["a"], embedding=True).shape[1] - len(self.target.names)


class JointMember(SongModel):
    """The model of Greer et al. (2019): a linear classifier of the sum of a line's vectors.

    That sum, of words and chords alike, is its vector of the lyrics.
    """

    reads, embeds = ("chords", "lyrics"), ("lyrics",)
    target: Target

    def __init__(self, folder: Path, record: Mapping[str, Any]) -> None:
        super().__init__(folder, record)
        if not (classifier := record.get("classifier")):
            detail = "export a run that had labels, with this release"
            raise FileError(folder, "vectors with no classifier", detail)
        self._space = vectors.load(folder, classifier["space"])
        self._weights = np.array(classifier["weights"])
        self.target = Target("classes", classifier["labels"])
        self.languages = ["en"] if classifier["english"] else None

    def score(self, songs: Sequence[Song]) -> list[Mood]:
        return list(map(self._mood, songs))

    def _mood(self, song: Song) -> Mood:
        words = _readable(song, self.languages)
        unread = Mood(reason=_FOREIGN if words is None else "")
        key = keys.signature(song.chords) if song.chords else keys.Key(0, "maj")
        lines = {}
        for line in (*song.written, *song.lines):
            given = *(words or {}).get(line, ()), *tokens.chords(line.cast, key)
            if known := [token for token in given if token in self._space]:
                lines[line] = known
        if not lines:
            return Mood(by={"lyrics": unread})
        sums = np.array([self._space.embed(line) for line in lines.values()])
        outputs = scipy.special.softmax(_affine(sums, self._weights), axis=1)
        means = sums / [[len(line)] for line in lines.values()]  # Weighted, they add up to the sum.
        mood = Mood.of(self.target, *(_song_and_lines(song, lines, x) for x in (outputs, means)))
        used = {"chords" if tokens.is_chord(t) else "lyrics" for x in lines.values() for t in x}
        by = {"lyrics": dataclasses.replace(unread, embedding=mood.embedding)}
        by |= dict.fromkeys(used, mood)
        by["lyrics"] = _noting_foreign(by["lyrics"], song, words)
        return dataclasses.replace(mood, by=by)

    def _width(self, name: str) -> int:
        return int(self._space.matrix.shape[1])


class AudioMember(SongModel):
    """An audio network. A song, or a line, gets the mean logits of the windows that it overlaps."""

    reads = embeds = ("audio",)
    target: Target

    def __init__(self, folder: Path, record: Mapping[str, Any]) -> None:
        super().__init__(folder, record)
        self._network: AudioModel = exports.load_network(folder)
        self.target, self.signed = self._network.target, moods.is_signed(self._network.objective)

    @functools.cached_property
    def _separator(self) -> "Separator":
        from jaxmer.inference import separators

        return separators.load()

    def score(self, songs: Sequence[Song]) -> list[Mood]:
        return list(map(self._mood, songs))

    def _mood(self, song: Song) -> Mood:
        network, samples = self._network, song.samples_at(self._network.rate)
        if samples is None:
            return Mood()
        if network.form != "mixture":
            parts = self._separator.separate([samples[:, None]], network.rate)
            samples = np.concatenate([voice[:, 0] for voice, _ in parts])
        windows = network.embed_over_time(samples)
        edges = windows.starts, windows.ends
        # A network that ignores loudness would take a fading hiss for music.
        bounds = np.rint(network.rate * np.stack(edges, 1)).astype(int).clip(0, len(samples) - 1)
        levels = np.array([samples[start : end + 1].std() for start, end in bounds])
        audible = levels >= _AUDIBLE * levels.max()

        over_time = self.target.kind == "frame_regression"
        context = 2 * network.setup.options.smoothing_seconds if over_time else _CONTEXT
        rows = np.full((1 + len(song.lines), windows.values.shape[1]), np.nan)
        rows[0] = windows.values[audible].mean(0)
        for row, (start, end) in zip(rows[1:], moods.spans_of(song), strict=True):
            if (audible & (windows.ends > start) & (windows.starts < end)).any():
                margin = max(context - (end - start), 0) / 2
                (shared,) = moods.overlaps(np.array([(start - margin, end + margin)]), *edges)
                row[:] = np.average(windows.values, 0, shared * audible)
        logits, embedding = np.hsplit(rows, [len(self.target.names)])
        mood = Mood.of(self.target, network.outputs(logits, embedding), embedding)
        return _without_silence(mood, song)

    def _width(self, name: str) -> int:
        tone = np.sin(np.arange(self._network.window, dtype=np.float32))
        return self._network.embed_over_time(tone).values.shape[1] - len(self.target.names)


KINDS: dict[str, type[SongModel]] = {
    "chords": ChordMember,
    "lyrics": LyricsMember,
    "sound": SoundMember,
    "text": TextMember,
    "vectors": JointMember,
    "audio": AudioMember,
}
"""The class that opens each kind of export."""


def _affine(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The last row of `weights` is the bias."""
    return np.asarray(features @ weights[:-1] + weights[-1])


def _readable(song: Song, languages: Sequence[str] | None) -> _Tokens | None:
    """The words of each line but the foreign ones; or None for a song in another language.

    Only English can be told from other languages, so any other model reads all that it is given.
    """
    texts = {line: tokens.clean(line.text) for line in (*song.written, *song.lines)}
    if list(languages or ()) != ["en"]:
        return {line: words for line, text in texts.items() if (words := tokens.words(text))}
    found = {
        line: tokens.words(spelling.without_censored(spelling.restored(text)))
        for line, text in texts.items()
    }
    if not tokens.is_english([word for line in song.written or song.lines for word in found[line]]):
        return None
    return {
        line: words for line, words in found.items() if words and tokens.english_share(words) > 0.4
    }


def _noting_foreign(mood: Mood, song: Song, words: _Tokens | None) -> Mood:
    """Gives a reason to each line whose words `_readable` left out."""
    if words is None:
        return mood
    lines = enumerate(song.lines, 1)
    left_out = [n for n, x in lines if x not in words and tokens.words(tokens.clean(x.text))]
    return dataclasses.replace(mood, unscored=dict.fromkeys(left_out, FOREIGN_LINE))


def _without_silence(mood: Mood, song: Song) -> Mood:
    """Takes an audio model's answer from silent lines, as it is that of the sound beside them.

    A line needs sound for half a second, or for half of its length.
    """
    scores = mood.valence_arousal if mood.outputs is None else mood.outputs
    if scores is None or not (song.waveform and song.is_timed):
        return mood
    levels = song.waveform.levels(_BLOCK_SECONDS)
    sounding = np.r_[0, np.cumsum(levels > _SILENT * levels.max())] * _BLOCK_SECONDS
    spans = moods.spans_of(song)
    spans[:, 1] = np.maximum(spans[:, 1], spans[:, 0] + _BLOCK_SECONDS)
    heard = np.diff(np.interp(spans, np.arange(len(sounding)) * _BLOCK_SECONDS, sounding))
    silent = (heard < np.minimum(0.5, np.diff(spans) / 2))[:, 0] | np.isnan(scores[1:]).all(1)
    return mood.without(1 + np.flatnonzero(silent), _NO_SOUND)


def _song_and_lines(song: Song, lines: _Tokens, found: np.ndarray) -> np.ndarray:
    """Rows for a `Mood`, from a row for each of `lines`. Any other line gets NaN.

    The song is the mean of its written lines, weighted by their tokens.
    """
    rows, missing = dict(zip(lines, found, strict=True)), np.full(found.shape[1], np.nan)
    written = [line for line in song.written or song.lines if line in lines]
    weights = [len(lines[line]) for line in written]
    whole = np.average([rows[line] for line in written], 0, weights) if written else missing
    return np.array([whole, *(rows.get(line, missing) for line in song.lines)])
