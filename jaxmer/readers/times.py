"""Reads a time as lyric files and tables write it."""

import re

MAX_SECONDS = 24 * 3600
STAMP = r"\d{1,4}:\d{1,2}(?:[.,:]\d{1,3}){0,2}"
"""A pattern for the times of LRC and subtitles."""


def parse_time(text: str) -> float | None:
    """Seconds from `12.5`, `12,5`, `01:12.50` or `0:01:12,500`. None if it is no time."""
    match = re.fullmatch(
        r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?"
        r"(\d{1,9}(?:[.,]\d*)?(?:e[+-]?\d{1,2})?|\.\d+) ?(?:s|secs?)?",
        text.strip().lower(),
    )
    if not match:
        return None
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    total = round(3600 * hours + 60 * minutes + seconds, 6)
    return total if total <= MAX_SECONDS else None
