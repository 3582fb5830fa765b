"""TRANSITIONAL: old names, until their callers have moved to `corpora.read`."""

import types
from typing import Any

from jaxmer.datasets import corpora, skipping


def _source(name: str, method: str) -> Any:
    return types.SimpleNamespace(**{method: lambda: iter(corpora.read(name))})


def public_songs(name: str) -> Any:
    return _source(name, "songs")


def greer_clips() -> Any:
    return _source("greer_clips", "clips")


def public_texts(name: str) -> Any:
    songs = [song for song in corpora.read(name) if song.lines[0].label or song.lines[0].values]
    return types.SimpleNamespace(lyrics=lambda: iter(songs))


nothing_read, log_skipped = skipping.nothing_read, skipping.report


def problem(error: Any) -> Any:
    return error
