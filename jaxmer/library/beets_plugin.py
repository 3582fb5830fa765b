"""A plugin that gives the tracks of a beets library a mood, a valence and an arousal.

The wheel holds this file as `beetsplug/jaxmer.py`. Every `beet` command imports it, so jaxmer's
models are imported only when there is a track to score.
"""

import contextlib
import functools
import hashlib
import optparse
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import mediafile
from beets import plugins, ui
from beets.dbcore import types
from beets.library import Item, Library

from jaxmer.errors import JaxmerError

if TYPE_CHECKING:
    from jaxmer.inference.timelines import Predictor, Record

_MOOD_TAG = mediafile.MediaField(
    mediafile.MP3StorageStyle("TMOO"),
    mediafile.MP4StorageStyle("----:com.apple.iTunes:MOOD"),
    mediafile.StorageStyle("MOOD"),
    mediafile.ASFStorageStyle("WM/Mood"),
)


class JaxmerPlugin(plugins.BeetsPlugin):
    """Adds `beet jaxmer`, and with `auto: yes`, scores each import."""

    item_types: ClassVar[dict[str, Any]] = {
        "mood": types.STRING,
        "quadrant": types.STRING,
        "valence": types.Float(2),
        "arousal": types.Float(2),
    }

    def __init__(self) -> None:
        super().__init__()
        self.config.add({"auto": False, "model": "small", "transcribe": False})
        # Not `add_media_field`, with which every write would replace the user's own mood tags.
        if "mood" not in mediafile.MediaFile.fields():
            mediafile.MediaFile.add_field("mood", _MOOD_TAG)
        if self.config["auto"].get(bool):
            self.import_stages = [self._on_import]
            self.register_listener("import_task_files", self._after_import)

    def commands(self) -> list[ui.Subcommand]:
        command = ui.Subcommand("jaxmer", help="estimate the mood, valence and arousal of tracks")
        add = functools.partial(command.parser.add_option, action="store_true")
        add("-f", "--force", help="score tracks again")
        add("-p", "--pretend", help="show the results, and keep nothing")
        add("-w", "--write", help="write the mood tag (default: as import.write says)")
        add("-W", "--nowrite", action="store_false", dest="write", help="do not write it")
        command.func = self._run
        return [command]

    @functools.cached_property
    def _predictor(self) -> "Predictor":
        from jaxmer.features import transcription
        from jaxmer.inference.timelines import Predictor
        from jaxmer.training import devices

        devices.cache_compiled_code()
        try:
            transcriber = transcription.choose(self.config["transcribe"].get(bool), None)
            return Predictor.load(self.config["model"].as_str(), transcriber)
        except JaxmerError as error:
            raise ui.UserError(f"jaxmer: {error}") from error

    def _run(self, library: Library, options: optparse.Values, query: list[str]) -> None:
        items = list(library.items(query))
        due = [item for item in items if options.force or self._is_due(item)]
        self._log.info("{} of {} tracks to score", len(due), len(items))
        failures = self._score(due, store=not options.pretend)
        if ui.should_write(options.write) and not options.pretend:
            _write_tags(items)
        if failures:
            raise ui.UserError(f"jaxmer could not read {failures} of {len(due)} tracks")

    def _on_import(self, session: object, task: Any) -> None:
        """Comes before files are moved, so that paths can hold `$mood`. A failure stops nothing."""
        try:
            self._score([item for item in task.imported_items() if self._is_due(item)], store=True)
        except ui.UserError as error:
            self._log.error("{}", error)

    def _after_import(self, session: object, task: Any) -> None:
        """Comes after files are copied, so that no original is tagged."""
        if ui.should_write():
            _write_tags(task.imported_items())

    def _is_due(self, item: Item) -> bool:
        scored = _own(item, "jaxmer_model"), _own(item, "jaxmer_lyrics")
        return scored != (self._predictor.name, _checksum(item))

    def _score(self, items: Sequence[Item], *, store: bool) -> int:
        """Sets the items' fields, and returns how many could not be read."""
        from jaxmer.readers import catalogue

        paths = [Path(os.fsdecode(item.path)) for item in items]
        beside = catalogue.beside(
            [p for item, p in zip(items, paths, strict=True) if not _words(item)]
        )
        entries = (
            catalogue.Entry(
                str(path), (path, *beside.get(path, ())), source=str(path), text=_words(item)
            )
            for item, path in zip(items, paths, strict=True)
        )
        failures = 0
        try:
            for item, (_, records) in zip(items, self._predictor.predict(entries), strict=True):
                if "error" in (record := records[0]):
                    failures += 1
                    self._log.error("{}", record["error"])
                    continue
                self._log.info("{}: {}", item, _describe(record))
                if store:
                    _set_fields(item, record)
                    item.store()
        except JaxmerError as error:  # A model that is loaded late, or downloaded, may fail.
            raise ui.UserError(f"jaxmer: {error}") from error
        return failures


def _own(item: Item, field: str) -> str:
    """A field of the track itself, not of its album."""
    return str(item.get(field, "", with_album=False) or "")


def _words(item: Item) -> str:
    """The lyrics, without the source and the translations that beets' lyrics plugin adds."""
    text = str(item.lyrics or "").partition("\n\nSource: ")[0]
    if _own(item, "lyrics_translation_language"):
        text = re.sub(" / .*", "", text)
    return "" if text.strip() == "[Instrumental]" else text


def _checksum(item: Item) -> str:
    return hashlib.sha256(_words(item).encode(errors="replace")).hexdigest()[:16]


def _describe(record: "Record") -> str:
    song = record["song"]
    values = [f"{n} {song[n]:+.2f}" for n in ("valence", "arousal") if song[n] is not None]
    return "; ".join([", ".join([song["mood"] or "no mood", *values]), *record["warnings"]])


def _set_fields(item: Item, record: "Record") -> None:
    """A `mood` that the user has set stays. What the track cannot support is left unset."""
    song: Mapping[str, Any] = record["song"]
    quadrants = song["quadrants"] or {}
    fields = {
        "quadrant": max(quadrants, key=quadrants.__getitem__, default=None),
        "valence": song["valence"],
        "arousal": song["arousal"],
        "jaxmer_mood": song["mood"],
        "jaxmer_model": record["model"],
        "jaxmer_lyrics": _checksum(item),
    }
    if _own(item, "mood") in ("", _own(item, "jaxmer_mood")):
        fields["mood"] = song["mood"]
    for name, value in fields.items():
        if value is not None:
            item[name] = value
        elif name in item.keys(with_album=False):
            del item[name]


def _write_tags(items: Sequence[Item]) -> None:
    for item in items:
        mood = _own(item, "mood")
        if _may_tag(item) and item.try_write(tags={"mood": mood or None}):
            item["jaxmer_tag"] = mood
            item.store()


def _may_tag(item: Item) -> bool:
    """Whether a scored track's file lacks its mood, and has no mood tag from anyone else."""
    if _own(item, "jaxmer_model"):
        with contextlib.suppress(mediafile.UnreadableFileError):
            present = mediafile.MediaFile(item.path).mood or ""
            return present in ("", _own(item, "jaxmer_tag")) and present != _own(item, "mood")
    return False
