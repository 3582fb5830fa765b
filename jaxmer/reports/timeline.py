"""One song's emotion, for a terminal, as rows of CSV, and as a page."""

import base64
import mimetypes
import os
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmer.inference.timelines import QUADRANTS, Record
from jaxmer.music import chords
from jaxmer.reports import pages
from jaxmer.reports.tables import Table, printable

_EMBEDDED_BYTES = 20_000_000
_WIDTH, _HEIGHT = 900, 150
_NAMED = {"sadness": "#0072b2", "joy": "#f0b429", "fear": "#cc79a7", "anger": "#d55e00"}
_NAMED |= {"disgust": "#009e73", "valence": "#0072b2", "arousal": "#d55e00"}
_COLOURS = ("#0072b2", "#f0b429", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#999999")


def clock(seconds: float | None) -> str:
    return "" if seconds is None else f"{int(seconds // 60)}:{int(seconds % 60):02}"


def _likeliest(shares: Mapping[str, float] | None) -> str:
    return max(shares, key=shares.__getitem__) if shares else ""


def _leading(shares: Mapping[str, float] | None) -> str:
    return f"{_likeliest(shares)} {max(shares.values()):.0%}" if shares else ""


def _signed(value: float | None) -> str:
    return "" if value is None else f"{value:+.2f}"


def _summary(record: Record) -> list[str]:
    song = record["song"]
    said = [
        f"{role.capitalize()}: "
        + ", ".join(
            f"{n} {p:.0%}" for n, p in sorted(song[role].items(), key=lambda item: -item[1])
        )
        for role in ("emotions", "quadrants")
        if song[role]
    ]
    if song["valence"] is not None:
        said.append(f"Valence {_signed(song['valence'])}, arousal {_signed(song['arousal'])}")
    return said


def _sources(record: Record) -> str:
    used = [name + " (as heard)" * (name in record["heard"]) for name in record["used"]]
    return f"From {', '.join(used) or 'nothing'}, by the model {record['model']}"


def _title(record: Record) -> str:
    return " by ".join(filter(None, (record["title"], record["artist"] if record["title"] else "")))


def _cells(line: Record) -> dict[str, str]:
    symbols = (chord.symbol for name in line["chords"] if (chord := chords.cast(name)))
    return {
        "Time": clock(line["start"]),
        "Emotion": _leading(line["emotions"]),
        "Valence": _signed(line["valence"]),
        "Arousal": _signed(line["arousal"]),
        "Chords": " ".join(symbols),
        "Text": line["text"],
    }


def text(record: Record) -> str:
    heading = [
        ": ".join(filter(None, (record["path"], _title(record)))),
        *_summary(record),
        _sources(record),
        *(f"Warning: {warning}" for warning in record["warnings"]),
    ]
    rows = list(map(_cells, record["timeline"]))
    shown = [name for name in rows[0] if any(row[name] for row in rows)]
    cells = [[row[name] for name in shown] for row in rows]
    return Table("\n".join(map(printable, heading)), shown, cells, len(shown)).text() + "\n"


def headers(labels: Sequence[str]) -> dict[str, list[str]]:
    scores = ["emotion", "quadrant", "valence", "arousal", *(f"p_{name}" for name in labels)]
    scores += [f"quadrant_{name}" for name in QUADRANTS]
    return {
        "songs": ["id", "path", "title", "artist", "status", "model", "used", *scores, "message"],
        "lines": ["id", "line", "start", "end", "text", "chords", *scores],
    }


def rows(record: Record, labels: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    """The song's rows under `headers`, each with its table's name."""

    def scores(found: Mapping[str, Any]) -> list[Any]:
        emotions, quadrants = (found.get(role) or {} for role in ("emotions", "quadrants"))
        values = [found.get("valence"), found.get("arousal")]
        shares = [*map(emotions.get, labels), *map(quadrants.get, QUADRANTS)]
        return [_likeliest(emotions), _likeliest(quadrants), *values, *shares]

    for number, line in enumerate(record.get("timeline", ()), 1):
        place = [record["id"], number, line["start"], line["end"]]
        yield "lines", [*place, line["text"], " ".join(line["chords"]), *scores(line)]
    names = map(record.get, ("id", "path", "title", "artist", "status", "model"))
    message = record.get("error") or "; ".join(record["warnings"])
    yield (
        "songs",
        [*names, " ".join(record.get("used", ())), *scores(record.get("song", {})), message],
    )


def _source(sound: Path, page: Path, embed: bool) -> str:
    if embed and sound.stat().st_size <= _EMBEDDED_BYTES:
        kind = mimetypes.guess_type(sound)[0] or "audio/ogg"
        return f"data:{kind};base64,{base64.b64encode(sound.read_bytes()).decode()}"
    relative = os.path.relpath(sound.resolve(), page.resolve().parent)
    return urllib.parse.quote(os.fsencode(relative))


def _points(places: np.ndarray, heights: np.ndarray) -> str:
    return " ".join(
        f"{x:.1f},{_HEIGHT * (1 - y):.1f}" for x, y in zip(places, heights, strict=True)
    )


def page(record: Record, path: Path, *, embed: bool) -> str:
    """With `embed`, the audio is inside the page, if it is small. Otherwise it is linked."""
    lines = record["timeline"]
    timed = lines[0]["start"] is not None
    spans = np.array(
        [(each["start"], each["end"]) if timed else (i, i + 1) for i, each in enumerate(lines)]
    )
    length = max(spans.max(), 1)
    spans = spans / length * _WIDTH
    names = list(record["song"]["emotions"] or ())
    colours = (
        _NAMED
        if set(names) <= set(_NAMED)
        else dict(zip(names, _COLOURS * len(names), strict=False))
    )

    def curve(values: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Through the middle of each line that has a value, and level to the outer ones' edges."""
        kept = [row for row, value in enumerate(values) if value is not None]
        places = [spans[kept[0], 0], *spans[kept].mean(1), spans[kept[-1], 1]]
        return np.array(places), np.array([values[row] for row in (kept[0], *kept, kept[-1])])

    areas, curves, low, high = [], [], -1.0, 1.0
    if any(line["emotions"] for line in lines):
        x, shares = curve([line["emotions"] and list(line["emotions"].values()) for line in lines])
        tops = np.pad(shares.cumsum(1), ((0, 0), (1, 0))).T
        for name, below, above in zip(names, tops, tops[1:], strict=False):
            areas.append(
                (name, colours[name], f"{_points(x, above)} {_points(x[::-1], below[::-1])}")
            )
    if any(line["valence"] is not None for line in lines):
        drawn = {name: curve([line[name] for line in lines]) for name in ("valence", "arousal")}
        if not record["song"]["quadrants"]:  # A regression, on its labels' own scale.
            values = np.concatenate([y for _, y in drawn.values()])
            low, high = np.floor(values.min()), np.floor(values.max()) + 1
        curves = [
            (n, _NAMED[n], _points(x, (y - low) / (high - low))) for n, (x, y) in drawn.items()
        ]
    steps = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 3_600, 14_400)
    step = next((step for step in steps if length / step <= 10), steps[-1])
    ticks = [
        (100 * (t if timed else t + 0.5) / length, clock(t) if timed else t + 1)
        for t in range(0, int(np.ceil(0.97 * length)), step)
    ]
    return pages.render(
        "song.html",
        title=_title(record) or Path(record["path"]).stem,
        record=record,
        summary=_summary(record),
        sources=_sources(record),
        timed=timed,
        length=length,
        size=(_WIDTH, _HEIGHT),
        charts=[
            ("Emotions", "polygon", areas, ("100%", "50%", "0%")),
            (
                "Valence and arousal",
                "polyline",
                curves,
                [f"{v:g}" for v in (high, (low + high) / 2, low)],
            ),
        ],
        ticks=ticks,
        rows=[
            (line, _cells(line), colours.get(_likeliest(line["emotions"]), "transparent"))
            for line in lines
        ],
        audio=_source(Path(record["audio"]), path, embed) if record["audio"] else "",
        nonce=os.urandom(12).hex(),
    )
