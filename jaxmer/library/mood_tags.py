"""Reads and writes the mood tags of an audio file, and leaves all else in it as it is."""

import io
import os
import re
from pathlib import Path
from typing import Any

import mutagen
from mutagen import apev2, asf, id3, mp4

from jaxmer.errors import FileError

Moods = dict[str, list[str]]
"""The values of each mood tag, by mutagen's key for it."""

_KEY = re.compile(r"TMOO|(?:TXXX:|----:[^:]*:|WM/)?mood", re.IGNORECASE)
_V23_KEY = "TXXX:mood"  # ID3v2.3 has no TMOO. Picard and Kodi use this in its place.
_KEYS = {mp4.MP4Tags: "----:com.apple.iTunes:MOOD", asf.ASFTags: "WM/Mood", apev2.APEv2: "Mood"}
_ID3V1_BYTES = 128


def read(path: Path) -> Moods:
    """The file's mood tags, of every spelling.

    Raises:
        FileError: If its tags cannot be read.
    """
    return _moods(_open(path).tags)


def replace(path: Path, old: str, new: str, *, id3v23: bool, before: Moods | None = None) -> bool:
    """Puts one mood in place of another, or into a file that has none. Other moods stay.

    The file is written only if its moods change, and keeps its version of ID3.

    Args:
        path: An audio file.
        old: The mood to replace, or "".
        new: The mood to write, or "" to remove `old`.
        id3v23: Whether a new mood must suit ID3v2.3, even in a file of a later version.
        before: The moods to start from, if the file has since been saved as ID3v2.3, which
            drops or joins some.

    Returns:
        Whether `new` now stands where `old`, or no mood, stood.

    Raises:
        FileError: If the file cannot be written, or not without changing something else in it.
    """
    file = _open(path)
    found = _moods(file.tags)
    start = before if before and _is_id3v23(file.tags) else found
    moods = {key: list(values) for key, values in start.items()}
    if "TMOO" in moods.keys() - found.keys():  # Saving as ID3v2.3 deletes it.
        key = next((key for key in moods if key != "TMOO"), _V23_KEY)
        moods[key] = list(dict.fromkeys(moods.pop("TMOO") + moods.get(key, [])))
    moods = moods or {_new_key(file.tags, id3v23): [old]}
    placed = False
    if values := next((values for values in moods.values() if old in values), None):
        at = values.index(old)
        del values[at]
        taken = new != old and any(new in others for others in moods.values())
        if placed := bool(new) and not taken:
            values.insert(at, new)
    moods = {key: values for key, values in moods.items() if values}
    if moods != found:
        try:
            _overwrite(path, _edited(path, file, moods, id3v23))
        except (OSError, ValueError, mutagen.MutagenError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise FileError(path, "the mood tag was not written", cause) from error
    return placed


def _open(path: Path) -> Any:
    try:
        if (file := mutagen.File(path)) is None:
            raise FileError(path, "its tags cannot be read", "unknown format")
    except mutagen.MutagenError as error:
        raise FileError(path, "its tags cannot be read", str(error)) from error
    return _with_tags(file)


def _with_tags(file: Any) -> Any:
    if file.tags is None:
        file.add_tags()
    return file


def _moods(tags: Any) -> Moods:
    moods = {}
    for key in sorted(filter(_KEY.fullmatch, tags.keys())):
        texts = (v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in tags[key])
        if values := list(filter(None, texts)):
            moods[key] = values
    return moods


def _others(file: Any) -> list[str]:
    return sorted(repr(pair) for pair in file.tags.items() if not _KEY.fullmatch(pair[0]))


def _is_id3v23(tags: Any) -> bool:
    return isinstance(tags, id3.ID3) and tags.version[:2] == (2, 3)


def _new_key(tags: Any, id3v23: bool) -> str:
    if isinstance(tags, id3.ID3):
        return _V23_KEY if id3v23 or _is_id3v23(tags) else "TMOO"
    return next((key for kind, key in _KEYS.items() if isinstance(tags, kind)), "mood")


def _edited(path: Path, file: Any, moods: Moods, id3v23: bool) -> bytes:
    """The file's bytes with these moods. They are read back, so that no harm reaches the disk."""
    found, others, data = _moods(file.tags), _others(file), path.read_bytes()
    changes = {k: moods.get(k, []) for k in found | moods if moods.get(k) != found.get(k)}
    if isinstance(file.tags, id3.ID3):
        data = _edit_id3(file, data, changes, id3v23)
    else:
        data = _edit_mapping(file, data, changes)
    after = _with_tags(type(file)(io.BytesIO(data)))
    if (_moods(after.tags), _others(after)) != (moods, others):
        raise ValueError("saving it would change another tag")
    return data


def _edit_id3(file: Any, data: bytes, changes: Moods, id3v23: bool) -> bytes:
    """Mutagen would convert, merge or drop frames that it knows, so it is told of none."""
    if file.tags.version[:2] == (2, 2):
        raise ValueError("ID3v2.2 has no such tag; `beet write -f` converts the file")
    tags = type(file)(io.BytesIO(data), known_frames={}, translate=False, load_v1=False).tags
    if tags is None:  # Players ignore ID3v1 once there is ID3v2, so its values are carried over.
        tags, version = file.tags, 3 if id3v23 else 4
        if id3v23:
            tags.update_to_v23()
    else:
        version = tags.version[1]
    frames = tags.unknown_frames
    tags.unknown_frames = [frame for frame in frames if _frame_key(frame, version) not in changes]
    for key, values in changes.items():
        encoding = id3.Encoding.UTF8 if version == 4 else id3.Encoding.UTF16
        if values and key == "TMOO":
            tags.add(id3.TMOO(encoding, text=values))
        elif values:
            tags.add(id3.TXXX(encoding, desc=key.removeprefix("TXXX:"), text=values))
    # An MP3's tag is saved apart from the rest, or mutagen would write its ID3v1 tag anew.
    apart = isinstance(file, id3.ID3FileType)
    rest, saved = data[tags.size :] if apart else b"", io.BytesIO(b"" if apart else data)
    tags.save(saved, v2_version=version, v23_sep=None)
    return saved.getvalue() + rest


def _frame_key(frame: bytes, version: int) -> str | None:
    size = bytes((len(frame) >> shift) & 127 for shift in (21, 14, 7, 0))
    tag = io.BytesIO(b"ID3" + bytes([version, 0, 0]) + size + frame)
    return next(iter(id3.ID3(tag, translate=False, load_v1=False)), None)


def _edit_mapping(file: Any, data: bytes, changes: Moods) -> bytes:
    """For Vorbis comments, MP4, ASF and APEv2."""
    tail = data[-_ID3V1_BYTES:]  # Saving an APEv2 tag would delete the ID3v1 tag after it.
    has_id3v1 = tail.startswith(b"TAG") and not tail[-32:].startswith(b"APETAGEX")
    tail = tail if has_id3v1 and isinstance(file.tags, apev2.APEv2) else b""
    saved = io.BytesIO(data.removesuffix(tail))
    copy = _with_tags(type(file)(saved))
    texts = (v for values in copy.tags.values() if isinstance(values, list) for v in values)
    if any(isinstance(t, str) and "\ufffd" in t and t.encode() not in data for t in texts):
        raise ValueError("another tag is not UTF-8, and saving would garble it")
    for key, values in changes.items():
        if not values:
            del copy.tags[key]
        elif isinstance(copy.tags, mp4.MP4Tags):
            copy.tags[key] = [value.encode() for value in values]
        else:  # Mutagen gives the keys of Vorbis comments in lower case.
            copy.tags[key if isinstance(copy.tags, tuple(_KEYS)) else key.upper()] = values
    saved.seek(0)
    copy.save(saved)
    return saved.getvalue() + tail


def _overwrite(path: Path, data: bytes) -> None:
    """In place, to keep links and owner. It grows first, so that a full disk leaves it whole."""
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(data[size:])
    except OSError:
        os.truncate(path, size)
        raise
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
