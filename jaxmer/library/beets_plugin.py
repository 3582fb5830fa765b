"""A plugin that gives the tracks of a beets library a mood, mood tags, a valence and an arousal.

The wheel holds this file as `beetsplug/jaxmer.py`. Every `beet` command imports it, so jaxmer's
models are imported only when there is a track to score.
"""

import functools
import hashlib
import json
import optparse
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import beets
from beets import plugins, ui
from beets.dbcore import types
from beets.library import Item, Library
from beets.ui.commands import default_commands

from jaxmer.errors import FileError, JaxmerError
from jaxmer.library import mood_tags
from jaxmer.music.emotions import DIMENSIONS, leading_tags
from jaxmer.music.songs import Song

if TYPE_CHECKING:
    from jaxmer.inference.predictor import Predictor, Record

_MAX_LYRIC_BYTES = 2**20
_SCORES = ("mood", "emotion", "quadrant", "tags", *DIMENSIONS)
_OWN_FIELDS = {f"jaxmer_{name}" for name in (*_SCORES, "model", "used", "lyrics", "files", "tag")}

_LyricFiles = dict[str, str]
"""The content of each file by its name, as UTF-8 with other bytes escaped."""


class JaxmerPlugin(plugins.BeetsPlugin):
    """Adds `beet jaxmer`, and with `auto: yes`, scores each import.

    `mood` is no media field, as beets would then replace the user's mood tags at every write.
    """

    def __init__(self) -> None:
        super().__init__()
        self.config.add({"auto": False, "model": "small", "transcribe": False})
        self._moods_before_write: dict[bytes, mood_tags.Moods] = {}
        self._beside = functools.cache(_beside)
        self._tag_fields: list[str] = []
        self.register_listener("library_opened", self._find_tag_fields)
        self.import_stages = [self._on_import]
        self.register_listener("import_task_files", self._after_import)
        self.register_listener("write", self._before_write)
        self.register_listener("after_write", self._after_write)

    @property
    def item_types(self) -> dict[str, Any]:
        """Leaves out the fields that have a type already, as beets stops at a second one."""
        others = (getattr(p, "item_types", {}) for p in plugins.find_plugins() if p is not self)
        typed = set(Item._fields).union(*others)
        names = [prefix + name for prefix in ("", "jaxmer_") for name in DIMENSIONS]
        return {name: types.Float(2) for name in [*names, *self._tag_fields] if name not in typed}

    def _find_tag_fields(self, lib: Library) -> None:
        """Ranges need typed fields. The track last tagged names them, with no model loaded."""
        with lib.transaction() as transaction:
            rows = transaction.query(
                "SELECT key FROM item_attributes WHERE entity_id = (SELECT entity_id FROM "
                "item_attributes WHERE key = 'jaxmer_tags' ORDER BY id DESC LIMIT 1)"
            )
        self._tag_fields = [key for (key,) in rows if _is_tag_field(key)]

    def commands(self) -> list[ui.Subcommand]:
        command = ui.Subcommand("jaxmer", help="estimate the mood, valence and arousal of tracks")
        add = functools.partial(command.parser.add_option, action="store_true")
        add("-f", "--force", help="score tracks again")
        add("-p", "--pretend", help="show the results, and keep nothing")
        add("-w", "--write", help="write the mood tag (default: as import.write says)")
        add("-W", "--nowrite", action="store_false", dest="write", help="do not write it")
        command.func = self._run
        # `beet write` passes over a track whose media fields are unchanged, and sends no event.
        write = next(each for each in default_commands if each.name == "write")
        write.func = functools.partial(self._run_write, write.func)
        return [command]

    @functools.cached_property
    def _predictor(self) -> "Predictor":
        from jaxmer import backend
        from jaxmer.features import transcription
        from jaxmer.inference.predictor import Predictor

        backend.cache_compiled_code()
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
            self._tag_all(items)
        if failures:
            raise ui.UserError(f"jaxmer could not read {failures} of {len(due)} tracks")

    def _run_write(
        self, run: Callable[..., None], library: Library, options: optparse.Values, query: list[str]
    ) -> None:
        run(library, options, query)
        if not options.pretend:
            self._tag_all(list(library.items(query)))

    def _tag_all(self, items: Sequence[Item]) -> None:
        if failures := sum(not self._tag(item) for item in items if _path(item).exists()):
            raise ui.UserError(f"jaxmer could not tag {failures} of {len(items)} tracks")

    def _on_import(self, session: object, task: Any) -> None:
        """Comes before files are moved, so that paths can hold `$mood`. A failure stops nothing."""
        items = task.imported_items()
        for item in items:
            self._keep_lyric_files(item)
            item.store()
        if self.config["auto"].get(bool):
            try:
                self._score(list(filter(self._is_due, items)), store=True)
            except ui.UserError as error:
                self._log.error("{}", error)

    def _after_import(self, session: object, task: Any) -> None:
        """Comes after files are copied, so that no original is tagged."""
        if ui.should_write():
            for item in task.imported_items():
                self._tag(item)

    def _before_write(self, item: Item, path: bytes, tags: dict[str, Any]) -> None:
        """Notes the file's moods, as beets deletes `TMOO` when it saves ID3v2.3."""
        if "mood" in tags:  # Another plugin has made it a media field, and means to change it.
            return
        try:
            self._moods_before_write[path] = mood_tags.read(Path(os.fsdecode(path)))
        except FileError as error:  # Beets is about to report it.
            self._log.debug("{}", error)

    def _after_write(self, item: Item, path: bytes) -> None:
        self._tag(item, path, self._moods_before_write.pop(path, None))

    def _tag(
        self, item: Item, path: bytes | None = None, before: mood_tags.Moods | None = None
    ) -> bool:
        """Brings a scored track's mood to its file, or to a copy at `path`. Returns success."""
        scored = _own(item, "jaxmer_model")
        if not (scored or before):
            return True
        file = Path(os.fsdecode(path or item.path))
        new = item.formatted().get("mood", "") if scored else ""
        old, modelled = _own(item, "jaxmer_tag"), _own(item, "jaxmer_mood")
        if not old and new != modelled:  # A correction also replaces the same mood from elsewhere.
            old = modelled
        is_own_file = file == _path(item)
        was_current = is_own_file and item.current_mtime() <= item.mtime
        id3v23 = beets.config["id3v23"].get(bool)
        try:
            placed = mood_tags.replace(file, old, new, id3v23=id3v23, before=before)
        except FileError as error:
            self._log.error("{}", error)
            return False
        fields: dict[str, Any] = {}
        if is_own_file and (tag := new if placed else "") != _own(item, "jaxmer_tag"):
            fields["jaxmer_tag"] = tag
        # After an edit from outside, the old time stays, so that `beet update` still reads it.
        if was_current and item.current_mtime() > item.mtime:
            fields["mtime"] = item.current_mtime()
        _store_only(item, fields)
        return True

    def _lyric_files(self, item: Item) -> _LyricFiles:
        """The files beside the track, or else those that lay beside it before beets moved it."""
        path, found = _path(item), {}
        for file in self._beside(path.parent).get(path, ()):
            try:
                if file.stat().st_size > _MAX_LYRIC_BYTES:
                    raise OSError("too large for a lyric file")
                found[file.name] = file.read_bytes().decode(errors="surrogateescape")
            except OSError as error:
                self._log.warning("{} is not used: {}", file, error.strerror or error)
        kept = json.loads(_own(item, "jaxmer_files") or "{}")
        return found if found or kept.get("track") == str(path) else kept.get("files", {})

    def _keep_lyric_files(self, item: Item) -> None:
        """Copies them into the database, as beets leaves them behind when it moves a track."""
        path, files = _path(item), self._lyric_files(item)
        if not files:
            _set(item, "jaxmer_files", None)
        elif self._beside(path.parent).get(path):
            item["jaxmer_files"] = json.dumps({"track": str(path), "files": files})

    def _checksum(self, item: Item) -> str:
        words = _words(item) or "".join(self._lyric_files(item).values())
        return hashlib.sha256(words.encode(errors="backslashreplace")).hexdigest()[:16]

    def _is_due(self, item: Item) -> bool:
        scored = _own(item, "jaxmer_model"), _own(item, "jaxmer_lyrics")
        is_from_0_3 = not _own(item, "jaxmer_used")  # Its `mood` may be an emotion.
        return is_from_0_3 or scored != (self._predictor.model.name, self._checksum(item))

    def _entry(self, item: Item, scratch: Path) -> Song:
        """Lyric files that only the database holds are written under `scratch`, to be read."""
        path, words = _path(item), _words(item)
        files = {} if words else self._lyric_files(item)
        folder = path.parent
        if files and not self._beside(folder).get(path):
            (folder := scratch / str(item.id)).mkdir()
            for name, text in files.items():
                (folder / Path(name).name).write_bytes(text.encode(errors="surrogateescape"))
        texts = (folder / Path(name).name for name in files)
        return Song(str(path), files=(path, *texts), source=str(path), lyrics=words)

    def _score(self, items: Sequence[Item], *, store: bool) -> int:
        """Sets the items' fields, and returns how many could not be read."""
        failures = 0
        try:
            with tempfile.TemporaryDirectory() as scratch:
                results = self._predictor.predict(self._entry(i, Path(scratch)) for i in items)
                for item, (_, records) in zip(items, results, strict=True):
                    if "error" in (record := records[0]):
                        failures += 1
                        self._log.error("{}", record["error"])
                        continue
                    self._log.info("{}: {}", item, _describe(record))
                    if store:
                        _set_scores(item, record)
                        item["jaxmer_lyrics"] = self._checksum(item)
                        self._keep_lyric_files(item)
                        item.store()
        except JaxmerError as error:  # A model that is loaded late, or downloaded, may fail.
            raise ui.UserError(f"jaxmer: {error}") from error
        return failures


def _path(item: Item) -> Path:
    return Path(os.fsdecode(item.path))


def _beside(folder: Path) -> dict[Path, list[Path]]:
    """The lyric files and sheets of each recording in a folder."""
    from jaxmer.readers import audio, discovery

    return discovery.beside(filter(audio.is_audio, folder.glob("*")))


def _own(item: Item, field: str) -> str:
    """A field of the track itself, not of its album."""
    return str(item.get(field, "", with_album=False) or "")


def _words(item: Item) -> str:
    """The lyrics, without the source and the translations that beets' lyrics plugin adds."""
    from jaxmer.readers.lyrics import lyric_files, synced

    text = str(item.lyrics or "").partition("\n\nSource: ")[0]
    if _own(item, "lyrics_translation_language"):
        text = re.sub(" / .*", "", text)
    try:
        lyric_files.parse_lines(text, _path(item))
    except JaxmerError as error:  # A notice must not hide a lyric file. Scoring reports any fault.
        return "" if isinstance(error, synced.NoWordsError) else text
    return text


def _describe(record: "Record") -> str:
    song = record["song"]
    values = [f"{n} {song[n]:+.2f}" for n in DIMENSIONS if song[n] is not None]
    parts = [", ".join([song["mood"] or "no mood", *values]), ", ".join(leading_tags(song["tags"]))]
    return "; ".join(filter(None, [*parts, *record["warnings"]]))


def _set_scores(item: Item, record: "Record") -> None:
    """Each score goes to `jaxmer_NAME`, and to `NAME` unless that holds someone else's value.

    A mood tag's probability goes only to `jaxmer_NAME`.
    """
    song = record["song"]
    quadrants = song["quadrants"] or {}
    scores = {name: song.get(name) for name in _SCORES}
    scores["tags"] = ", ".join(leading_tags(song["tags"])) or None
    scores["quadrant"] = max(quadrants, key=quadrants.__getitem__, default=None)
    for name, value in scores.items():
        if _is_ours(item, name):
            _set(item, name, value)
        _set(item, f"jaxmer_{name}", value)
    for field in filter(_is_tag_field, item.keys(with_album=False)):
        del item[field]
    for name, share in (song["tags"] or {}).items():
        _set(item, f"jaxmer_{name}", share)
    item["jaxmer_model"] = record["model"]
    item["jaxmer_used"] = ", ".join(record["used"]) or "none"


def _is_tag_field(field: str) -> bool:
    return field.startswith("jaxmer_") and field not in _OWN_FIELDS


def _is_ours(item: Item, field: str) -> bool:
    """Whether a field is unset, on the track and on its album, or holds the plugin's last value."""
    if field not in item.keys() or item[field] in ("", [], None):  # noqa: SIM118
        return True
    if f"jaxmer_{field}" in item.keys(with_album=False):
        return item[field] in (last := item[f"jaxmer_{field}"], [last])
    if field == "mood" or not _own(item, "jaxmer_model") or _own(item, "jaxmer_used"):
        return False
    # Release 0.3.0 kept no copy of what it set. Its numbers have more decimals than people type.
    value = item[field]
    return field == "quadrant" or (isinstance(value, float) and round(value, 3) != value)


def _set(item: Item, field: str, value: str | float | None) -> None:
    """Sets a field as the type that it has, or with None, unsets it."""
    if value is not None:
        item.set_parse(field, str(value))
    elif field in item.keys(with_album=False):
        del item[field]


def _store_only(item: Item, fields: dict[str, Any]) -> None:
    """Sets and stores some fields. The item's other changes are for its caller to store or drop."""
    item.update(fields)
    if fields and item._db and item.id and (stored := item._db.get_item(item.id)):
        stored.update(fields)
        stored.store()
