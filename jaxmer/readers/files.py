"""Finds a user's files, reads them as text, and reports those that cannot be used."""

import codecs
import collections
import contextlib
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from jaxmer.errors import FileError, JaxmerError
from jaxmer.log import logger
from jaxmer.music.songs import Song

MAX_BYTES = 10_000_000
MAX_TABLE_BYTES = 64_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx")
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aif", ".aiff", ".aifc"),
    *(".aac", ".webm", ".weba", ".mka", ".wma", ".m4b", ".mp2", ".mpc", ".ac3", ".spx", ".amr"),
    *(".ape", ".wv", ".tta", ".tak", ".dsf", ".dff", ".caf", ".w64", ".au"),
    *(".rf64", ".bw64", ".bwf", ".wave"),
)
LYRIC_SUFFIXES = (
    *(".lrc", ".elrc", ".srt", ".vtt", ".sbv", ".ass", ".ssa", ".ttml", ".dfxp"),
    *(".txt", ".text", ".lyric", ".lyrics"),
)
SHEET_SUFFIXES = (
    *(".cho", ".chopro", ".chordpro", ".chpro", ".cpro", ".pro", ".onsong"),
    *(".crd", ".chord", ".chords", ".tab"),
)
SONG_SUFFIXES = (*AUDIO_SUFFIXES, *LYRIC_SUFFIXES, *SHEET_SUFFIXES)

# Titles start with dots too, as `...and then home` and `.38 Special` do. These are tools' names.
_HIDDEN_NAME = re.compile(r"\.[A-Za-z_]\S*(?<!\.)")
_SYSTEM_FILE = re.compile(r"\._|\.~|~\$|\.#|\.(?:trashed|pending)-\d")
_SYSTEM_FOLDER = re.compile(
    r"@eaDir|\.@__thumb|__MACOSX|\$RECYCLE\.BIN|[#@](?:recycle|snapshot)|lost\+found"
    r"|System Volume Information",
    re.IGNORECASE,
)

_T = TypeVar("_T")

_PUNCTUATION = "\xa0\xad‘’“”„«»‹›´–—…•·©®™°×€"
_LETTERS = re.compile(rf"(?:[a-zA-Z]|[^\x00-\x7f{_PUNCTUATION}])+")
_GARBLED = re.compile(
    r"([^\x00-\x7f])(?!\1)([^\x00-\x7f])(?!\2)[^\x00-\x7f]"  # Other scripts give runs of these.
    r"|[a-z][À-ÞŽ]"  # A capital within a word.
    r"|[‚ƒ†‡ˆ‰˜¢¤¦¨¬¯±¶¸÷\x80-\x9f][^\W\d]|[^\W\d][¡-¨¬¯±¶¸¹¼-¿÷\x80-\x9f]"  # A sign glued to one.
)
# UTF-8's quotes, accents and emoji, in a damaged file.
_UTF_8 = re.compile("â€|Ã[\xa1-\xaa\xb1-\xba¼]|ðŸ")
# The letters beyond ASCII of each language, by the encodings in which it is saved.
_WESTERN = (
    *("àâçéèêëîïôùûüœ", "äöüßé", "áéíóúüñ¿¡", "áàâãçéêíóôõúü", "àèéìíòóù", "åäöéü", "æøåéèóòô"),
    *("áðéíóúýþæöø", "àçèéíïòóúü", "äöõüšž", "áäéèëíïóöúü"),
)
_EASTERN = {
    ("cp1250", "iso8859_2"): (
        *("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž"),
        *("čćđšž", "áéíóöőúüű", "ăâîşţ"),
    ),
    ("cp1254",): ("âçğıîöşûü",),
    ("cp1257",): ("ąčęėįšųūž", "āčēģīķļņšūž"),
}
_LEAST_ACCENTED = 0.02  # Of an Eastern text's letters. A few foreign names make a smaller share.

_MOST_NAMED = 10


class Listing(NamedTuple):
    """What one folder holds."""

    folder: Path
    names: list[str]  # Of its files, in order.
    hidden: int  # How many of its files and folders were left out.
    error: OSError | None = None  # Why it cannot be listed.


def listings(root: Path) -> Iterator[Listing]:
    """Each folder at or under `root`, once and in a fixed order."""
    seen, waiting = set(), [root]
    while waiting:
        folder = waiting.pop()
        try:
            if (identity := _identity(folder)) in seen:  # A link leads back to it.
                continue
            seen.add(identity)
            with os.scandir(folder) as found:
                is_folder = {
                    entry.name: os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    for entry in found
                }
        except OSError as error:
            yield Listing(folder, [], 0, error)
            continue
        shown = sorted(name for name in is_folder if not _is_hidden(name, is_folder[name]))
        waiting += [folder / name for name in reversed(shown) if is_folder[name]]
        yield Listing(
            folder, [name for name in shown if not is_folder[name]], len(is_folder) - len(shown)
        )


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def _is_hidden(name: str, is_folder: bool) -> bool:
    if is_folder:
        return bool(_SYSTEM_FOLDER.fullmatch(name) or _HIDDEN_NAME.fullmatch(name))
    dotted = name.startswith(".") and not name.lower().endswith(SONG_SUFFIXES)
    return dotted or bool(_SYSTEM_FILE.match(name))


def walk(path: Path) -> Iterator[Path]:
    """Yields a file, or every file under a folder in a fixed order. Hidden names are left out."""
    if not path.is_dir():
        yield path
        return
    for listing in listings(path):
        if listing.error:
            yield listing.folder  # Reading it reports the cause.
        yield from (listing.folder / name for name in listing.names)


def read_each(path: Path, read: Callable[[Path], Iterable[_T]]) -> Iterator[_T | FileError]:
    """What `read` finds in each file under `path`, and an error in place of each that it cannot."""
    empty = True
    for file in walk(path):
        empty = False
        try:
            with reading(file):
                yield from read(file)
        except FileError as error:
            yield error
    if empty:
        yield FileError(path, "empty folder", "it holds no files")


@contextlib.contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Makes whatever a parser raises on a file that file's `FileError`, so that others go on."""
    try:
        yield
    except JaxmerError:
        raise
    except Exception as error:
        raise FileError(path, "unreadable file", f"{error!r:.200}") from error


def exists(path: Path) -> bool:
    """Whether this is a file. A cell of a table may be too long, or too odd, to be a path."""
    return os.path.isfile(path)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def read_bytes(path: Path) -> bytes:
    limit = MAX_TABLE_BYTES if is_table(path) else MAX_BYTES
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError(path, "not a readable file")
        if status.st_size > limit:
            detail = f"{status.st_size / 1e6:.1f} MB, and the limit is {limit / 1e6:.0f} MB"
            raise FileError(path, "file too large", detail)
        return path.read_bytes()
    except OSError as error:
        raise FileError(path, (error.strerror or "cannot be read").lower()) from error


def read_text(path: Path) -> str:
    """Reads a UTF-8, UTF-16 or Windows-1252 file as `plain_text`, and refuses other encodings."""
    data, western = read_bytes(path), False
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "ignore")
    else:
        try:
            text = data.decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            text, western = data.decode("cp1252", "replace"), True
    if re.search("[\x00-\x08]", text):
        raise FileError(path, "binary file", "expected text in UTF-8, UTF-16 or Windows-1252")
    # ISO-2022 is all ASCII, with escapes.
    if "\x1b$" in text or (western and ("\ufffd" in text or is_garbled(text))):
        detail = "it is not UTF-8, UTF-16 or Windows-1252; save it as UTF-8"
        raise FileError(path, "unsupported text encoding", detail)
    return plain_text(text)


def without_surrogates(text: str) -> str:
    """Drops half of an emoji, which JSON can hold but no file or tokenizer takes."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "ignore")


def plain_text(text: str) -> str:
    """Composes accents, drops byte order marks and lone surrogates, and ends lines with a feed."""
    text = unicodedata.normalize("NFC", without_surrogates(text).replace("\ufeff", ""))
    return re.sub("\r+\n|[\r\x0b\x85\u2028\u2029]", "\n", text)


def is_garbled(text: str) -> bool:
    """Whether text that was decoded as Windows-1252 or Latin-1 was saved in another encoding.

    Nearly any bytes decode as Windows-1252, and on a few lines of lyrics the detectors of encodings
    garble Western text too often to be trusted. So another encoding is noticed, but not guessed at.
    """
    if _UTF_8.search(text):
        return True
    words = _LETTERS.findall(text)
    accented = [word for word in words if len(word) > 1 and not word.isascii()]
    if 2 * sum(len(w) for w in accented if _GARBLED.search(w)) > sum(map(len, accented)):
        return True
    letters = re.sub("[a-zA-Z]", "", "".join(accented))
    if len(letters) < _LEAST_ACCENTED * sum(map(len, words)) or _fits(letters, _WESTERN):
        return False
    data = letters.encode("cp1252", "ignore")
    return any(
        _fits(data.decode(encoding, "replace").replace("İ", "ı"), alphabets)
        for encodings, alphabets in _EASTERN.items()
        for encoding in encodings
    )


def _fits(letters: str, alphabets: tuple[str, ...]) -> bool:
    return any(map(set(letters.lower()).issubset, alphabets))


class NoInput(FileError):
    """A song that is listed, but has no file. Features that were made elsewhere can stand in."""

    def __init__(self, song: Song, reason: str, detail: str = "") -> None:
        super().__init__(song.lines[0].source or song.id, reason, detail)
        self.song = song


def separate(found: Iterable[_T | FileError]) -> tuple[list[_T], list[FileError]]:
    """What was read, and the errors."""
    items: list[_T] = []
    errors: list[FileError] = []
    for each in found:
        if isinstance(each, FileError):
            errors.append(each)
        else:
            items.append(each)
    return items, errors


def report_skipped(errors: Sequence[FileError]) -> collections.Counter[str]:
    """Logs the first few, and counts all by their reason."""
    for error in errors[:_MOST_NAMED]:
        logger.warning("Skipped %s", error)
    if len(errors) > _MOST_NAMED:
        more = len(errors) - _MOST_NAMED
        logger.warning("Skipped %d more files; `jaxmer read` names them all.", more)
    return collections.Counter(error.reason for error in errors)


def nothing_read(folder: Path, errors: Sequence[FileError], if_none: str = "") -> JaxmerError:
    """The error for a folder that gave nothing. With no `errors`, its reason is `if_none`."""
    if len(errors) < 2:
        return errors[0] if errors else FileError(folder, if_none)
    return FileError(
        folder, f"none of its {len(errors):,} files can be read", f"the first: {errors[0]}"
    )
