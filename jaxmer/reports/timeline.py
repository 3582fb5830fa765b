"""One song's emotion, for a terminal and as a page."""

import base64
import contextlib
import io
import itertools
import os
import re
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.inference.predictor import Record
from jaxmer.log import logger, printable
from jaxmer.music import chords
from jaxmer.music.emotions import DIMENSIONS, EMOTIONS, QUADRANTS
from jaxmer.music.songs import LEAST_GAP
from jaxmer.readers import audio
from jaxmer.reports import pages
from jaxmer.reports.tables import Table

_EMBEDDED_BYTES = 20_000_000
_MP3_RATE, _MP3_BIT_RATE = 44_100, 128_000
_PCM = ("pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le", "pcm_alaw", "pcm_mulaw")
_BROWSER_CODECS = {  # What Chromium plays, by container.
    **{name: (name,) for name in ("mp3", "aac", "flac")},
    "mov": ("aac", "mp3", "flac", "opus"),
    "ogg": ("vorbis", "opus", "flac"),
    "matroska": ("vorbis", "opus", "flac", "aac", "mp3", *_PCM),
    "wav": ("mp3", *_PCM),
}
# A warning starts with its file's path, which may hold anything. This is all before the last name.
_FOLDERS = re.compile(r"\A.*[/\\](?=[^/\\]*(?:\.\w|:| is ))", re.DOTALL)
_WIDTH, _HEIGHT = 900, 150
_BLUE, _GOLD, _PINK, _RED, _GREEN, _SKY, _GREY = _PALETTE = (  # After Okabe and Ito.
    "#1f83c4", "#eeb01f", "#cc79a7", "#d55e00", "#009e73", "#62c3dd", "#9aa3b0",
)  # fmt: skip
_COLOURS = {"sadness": _BLUE, "joy": _GOLD, "fear": _PINK, "anger": _RED, "disgust": _GREEN}
_COLOURS |= {"sad": _BLUE, "happy": _GOLD, "angry": _RED, "relaxed": _SKY, "neutral": _GREY}
_VIEWS = {"lyrics": "words", "audio": "sound", "chords": "chords"}
_DISAGREEMENT = 0.15  # How far the valences of words and sound must lie on either side of 0.
_TAGS = 6  # The likeliest ones are shown.


def clock(seconds: float | None) -> str:
    return "" if seconds is None else f"{int(seconds // 60)}:{int(seconds % 60):02}"


def colours(labels: Sequence[str]) -> dict[str, str]:
    """A colour for each mood that a model with these emotions can give."""
    if set(labels) <= {*EMOTIONS, *QUADRANTS}:
        return _COLOURS
    return _COLOURS | dict(zip(labels, itertools.cycle(_PALETTE), strict=False))


def model_and_terms(name: str, research_only: bool | None) -> str:
    return f"the model {name}" + (", which is for research only" if research_only else "")


def disagreement(row: Record) -> str:
    """Says how the valences of a song's or line's words and sound are opposed, if they are."""
    words, sound = (_view(row, source, "valence") for source in ("lyrics", "audio"))
    if words is None or sound is None or words * sound > 0:
        return ""
    if min(abs(words), abs(sound)) < _DISAGREEMENT:
        return ""
    return "dark words over bright sound" if words < 0 else "bright words over dark sound"


def _view(row: Record, source: str, name: str) -> float | None:
    value: float | None = (row["by"] or {}).get(source, {}).get(name)
    return value


def _mood(row: Record) -> str:
    """The mood, with its probability."""
    share = (row["quadrants"] or row["emotions"] or {}).get(row["mood"])
    return (row["mood"] or "") if share is None else f"{row['mood']} {share:.0%}"


def _signed(value: float | None) -> str:
    return "" if value is None else f"{value:+.2f}"


def _values(point: Mapping[str, Any]) -> dict[str, float | None]:
    """Valence, arousal, and any other ratings that a regression gives."""
    return {name: point[name] for name in DIMENSIONS} | (point.get("values") or {})


def _position(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{n} {_signed(x)}" for n, x in _values(point).items() if x is not None)


def _ranked(shares: Mapping[str, float] | None) -> list[tuple[str, float]]:
    return sorted((shares or {}).items(), key=lambda item: -item[1])


def _tags(song: Record) -> list[tuple[str, float]]:
    return _ranked(song["tags"])[:_TAGS]


def _summary(song: Record) -> list[str]:
    said = [f"Mood: {song['mood']}"] if song["mood"] else []
    for role in ("emotions", "quadrants"):
        if shares := ", ".join(f"{name} {share:.0%}" for name, share in _ranked(song[role])):
            said.append(f"{role.capitalize()}: {shares}")
            if role == "emotions" and song["neutral"] is not None:
                said[-1] += f"; chance of none {song['neutral']:.0%}"
    if tags := ", ".join(f"{name} {share:.0%}" for name, share in _tags(song)):
        said.append(f"Tags: {tags}")
    if position := _position(song):
        said.append(position.capitalize())
    if len(views := song["by"] or {}) > 1:
        said += [f"  {_VIEWS[n].capitalize()}: {_position(view)}" for n, view in views.items()]
    if opposed := disagreement(song):
        said.append(f"  These disagree: {opposed}")
    return said


def _sources(record: Record) -> str:
    used = [f"{name} (as heard)" if name in record["heard"] else name for name in record["used"]]
    model = model_and_terms(record["model"], record["research_only"])
    said = f"From {', '.join(used) or 'nothing'}, by {model}"
    reason = (record.get("alignment") or {}).get("reason", "")
    return f"{said}. {reason[0].upper()}{reason[1:]}" if reason else said


def _title(record: Record) -> str:
    return " by ".join(filter(None, (record["title"], record["artist"] if record["title"] else "")))


def _cells(line: Record) -> dict[str, str]:
    symbols = (chord.symbol for name in line["chords"] if (chord := chords.cast(name)))
    return {
        "Time": clock(line["start"]),
        "Mood": _mood(line),
        "Emotion": "" if line["neutral"] is None else line["emotion"],
        **{name.capitalize(): _signed(value) for name, value in _values(line).items()},
        "Chords": " ".join(line["written_chords"] or symbols),
        "Text": line["text"],
        "Note": line["reason"] or "",
    }


def text(record: Record) -> str:
    """A song's scores, and a table of its lines."""
    heading = [
        ": ".join(filter(None, (record["path"], _title(record)))),
        *_summary(record["song"]),
        _sources(record),
        *(f"Warning: {warning}" for warning in record["warnings"]),
    ]
    rows = list(map(_cells, record["timeline"]))
    names = max([list(row) for row in rows], key=len)
    cells = [[row.get(name, "") for name in names] for row in rows]
    if "chords" in record["heard"]:
        names[names.index("Chords")] = "Recognised chords"
    table = Table("\n".join(map(printable, heading)), names, cells, len(names))
    return table.without_empty_columns().text() + "\n"


class _Shape(NamedTuple):
    name: str
    colour: str
    points: Sequence[str]  # Of each run of lines that have a value.
    style: str = ""  # A class of the page's style sheet.


class _Chart(NamedTuple):
    name: str
    element: str
    shapes: Sequence[_Shape]
    scale: Sequence[str]
    bands: Sequence[Sequence[float]] = ()  # The spans in which words and sound disagree.


def _with_gaps(lines: Sequence[Record], seconds: float) -> list[Record]:
    """Timed lines, and a line with no scores for each long time before, between or after them."""
    empty = dict.fromkeys(lines[0]) | {"text": "", "chords": [], "reason": "a gap with no line"}
    found, time = [], 0.0
    for line in (*lines, {"start": seconds, "end": seconds}):
        if line["start"] - time >= LEAST_GAP:
            found.append(empty | {"start": time, "end": line["start"]})
        found.append(line)
        time = max(time, line["end"])
    return found[:-1]


class _Axis:
    """A song's lines along a chart: by time, or if they have none, by number."""

    def __init__(self, record: Record) -> None:
        lines = record["timeline"]
        self.timed = timed = lines[0]["start"] is not None
        self.lines = lines = _with_gaps(lines, record["seconds"] or 0) if timed else lines
        spans = [(x["start"], x["end"]) if timed else (i, i + 1) for i, x in enumerate(lines)]
        self.length = float(max(np.max(spans), (timed and record["seconds"]) or 1))
        self.spans = np.array(spans) / self.length * _WIDTH  # [lines, 2].

    def curves(self, values: Sequence[Any]) -> list[tuple[np.ndarray, np.ndarray]]:
        """One for each run of lines with values: through their middles, and level to its edges."""
        runs = itertools.groupby(range(len(values)), lambda row: values[row] is not None)
        return [
            (
                np.r_[self.spans[rows[0], 0], self.spans[rows].mean(1), self.spans[rows[-1], 1]],
                np.array([values[row] for row in (rows[0], *rows, rows[-1])]),
            )
            for rows in (list(run) for has_values, run in runs if has_values)
        ]

    def ticks(self) -> list[tuple[float, str]]:
        """Labels, each with its place in per cent."""
        steps = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1_800, 3_600, 14_400)
        step = next((step for step in steps if self.length / step <= 7), steps[-1])
        return [
            (100 * t / self.length, clock(t))
            if self.timed
            else (100 * (t + 0.5) / self.length, str(t + 1))
            for t in range(0, int(np.ceil(0.95 * self.length)), step)
        ]


def _points(places: np.ndarray, heights: np.ndarray) -> str:
    return " ".join(
        f"{x:.1f},{_HEIGHT * (1 - y):.1f}" for x, y in zip(places, heights, strict=True)
    )


def _emotion_chart(axis: _Axis, palette: Mapping[str, str]) -> _Chart | None:
    """The emotions share what the chance of none leaves."""
    first = next((line for line in axis.lines if line["emotions"]), None)
    if not first:
        return None
    names = [*first["emotions"], *([] if first["neutral"] is None else ["neutral"])]

    def shares(line: Record) -> list[float]:
        neutral, emotions = line["neutral"] or 0, line["emotions"].values()
        return [*(share / (sum(emotions) or 1) * (1 - neutral) for share in emotions), neutral]

    curves = axis.curves([shares(line) if line["emotions"] else None for line in axis.lines])
    stacks = [(np.r_[x, x[::-1]], np.pad(y.cumsum(1), ((0, 0), (1, 0))).T) for x, y in curves]
    areas = [
        _Shape(
            name,
            palette[name],
            [_points(x, np.r_[tops[at + 1], tops[at][::-1]]) for x, tops in stacks],
            "faint" if name == "neutral" else "",
        )
        for at, name in enumerate(names)
    ]
    return _Chart("Emotions", "polygon", areas, ("100%", "0%"))


def _value_chart(axis: _Axis, name: str) -> _Chart | None:
    """One of `_values`; and with several inputs, that of the words and of the sound."""
    series = {"all": [_values(line).get(name) for line in axis.lines]}
    series |= {
        _VIEWS[s]: [_view(line, s, name) for line in axis.lines] for s in ("lyrics", "audio")
    }
    curves = {key: found for key, values in series.items() if (found := axis.curves(values))}
    if "all" not in curves:
        return None
    if len(curves) < len(series):
        curves = {"all": curves["all"]}
    values = np.concatenate([y for runs in curves.values() for _, y in runs])
    low, high = -1.0, 1.0
    if np.abs(values).max() > 1:  # An export's regression, on its labels' own scale.
        low, high = np.floor(values.min()), np.floor(values.max()) + 1
    shapes = [
        _Shape(key, f"var(--{key})", [_points(x, (y - low) / (high - low)) for x, y in runs], key)
        for key, runs in reversed(curves.items())
    ]
    opposed = [name == "valence" and bool(disagreement(line)) for line in axis.lines]
    bands = axis.spans[opposed].round(1).tolist()
    return _Chart(name.capitalize(), "polyline", shapes, (f"{high:g}", f"{low:g}"), bands)


def unplayable(path: str | Path) -> str:
    """A recording's codec and container if browsers cannot play it, and otherwise nothing."""
    with contextlib.suppress(FileError):  # The recording has gone since it was scored.
        sound = audio.open_sound(Path(path))
        if sound.codec not in _BROWSER_CODECS.get(sound.container, ()):
            return f"{sound.codec} in {Path(path).suffix.lower()}"
    return ""


def _mp3(path: Path) -> bytes:
    """A recording's sound alone. Raises `FileError` if that is too long, or cannot be read.

    It is encoded anew: tags and pictures, which may name the buyer, can lie anywhere in a file.
    """
    sound, data = audio.open_sound(path), io.BytesIO()
    if sound.seconds > (limit := _EMBEDDED_BYTES * 8 / _MP3_BIT_RATE):
        raise FileError(path, "too large to embed", f"the limit is {clock(limit)}")
    layout = "stereo" if sound.channels == 2 else "mono"
    with av.open(data, "w", format="mp3") as file:
        stream = file.add_stream("mp3", _MP3_RATE, {"compression_level": "7"}, layout=layout)
        stream.bit_rate = _MP3_BIT_RATE
        for block in sound.blocks(_MP3_RATE, stream.layout.nb_channels, warn=lambda _: None):
            if len(block):
                frame = av.AudioFrame.from_ndarray(block.T.copy(), "fltp", layout)
                frame.sample_rate = _MP3_RATE
                file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return data.getvalue()


def _embedded(sound: Path, page: Path) -> str:
    """The recording as a data URL; or failing that its bare name, which tells of no folder."""
    try:
        return f"data:audio/mpeg;base64,{base64.b64encode(_mp3(sound)).decode()}"
    except FileError as error:
        message = "Warning: %s. %s has no sound until that file is put beside it, or chosen in it."
        logger.warning(message, error, page)
    if kind := unplayable(sound):
        logger.warning("Warning: convert it first, since most browsers cannot play %s.", kind)
    return urllib.parse.quote(os.fsencode(sound.name))


def _linked(sound: Path, page: Path) -> list[str]:
    """Addresses of the recording, to be tried in turn."""
    addresses = [Path(os.path.abspath(sound)).as_uri()]
    if not (relative := Path(storage.relative(sound, page.parent))).is_absolute():
        addresses.insert(0, urllib.parse.quote(os.fsencode(relative.as_posix())))
    return addresses


def page(record: Record, path: Path, *, embed: bool, back: str = "") -> str:
    """Returns a song's page.

    Args:
        record: The song.
        path: Where the page will lie.
        embed: Whether the page is to be sent, and so holds the sound, if that is short, and no
            path. Otherwise the sound is linked.
        back: The address of the song on its catalogue's page.
    """
    axis, song = _Axis(record), record["song"]
    palette = colours(list(song["emotions"] or ()))
    charts = [_emotion_chart(axis, palette), *(_value_chart(axis, name) for name in _values(song))]
    views = {_VIEWS[name].capitalize(): view for name, view in (song["by"] or {}).items()}
    sound = Path(record["audio"]) if record["audio"] else None
    addresses = [] if not sound else [_embedded(sound, path)] if embed else _linked(sound, path)
    return pages.render(
        "song.html",
        title=record["title"] or Path(record["id"]).name or record["id"],
        byline=" · ".join(
            filter(None, (record["artist"], record["album"], clock(record["seconds"])))
        ),
        record=record,
        shares={
            "Quadrants": _ranked(song["quadrants"]),
            "Tags": _tags(song),
            "Emotions": _ranked(song["emotions"]),
        },
        places={"Song": song, **(views if len(views) > 1 else {})},
        sources=_sources(record),
        axis=axis,
        size=(_WIDTH, _HEIGHT),
        charts=list(filter(None, charts)),
        palette=palette,
        cells=_cells,
        signed=_signed,
        disagreement=disagreement,
        warnings=[_FOLDERS.sub("", warning) for warning in record["warnings"]],
        audio=addresses,
        is_left_out=embed,
        back=back,
        nonce=os.urandom(12).hex(),
    )
