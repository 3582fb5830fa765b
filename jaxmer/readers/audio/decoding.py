"""Decodes any audio file with PyAV, going on past damage and measuring what it cost.

FFmpeg's errors are no measure of damage. It raises for a tag between two joined MP3s and for
padding after the last frame, where no sound is lost, and it is silent about a file that was cut
short. So loss is measured from the sound itself: by gaps between the frames that did decode, and by
the length that the file's header states.
"""

import contextlib
import dataclasses
import io
import itertools
import math
import mmap
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from jaxmer.errors import FileError

BLOCK = 1 << 18  # Samples.
# FFmpeg also opens playlists, which could name other files or an address.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,eac3,flac,flv,iff,matroska,mov,mp3,mpc,mpc8,mpegts,"
    "nistsphere,ogg,tak,tta,w64,wav,wv"
)
_BARE = ("mp3", "aac")  # Frames with no container, and so with no times.
_MAX_MP3_FRAME = 2_881  # Bytes.
_MIN_GAP, _MAX_GAP = 0.1, 600  # Seconds. Times are rounded, and a larger jump is a wrong time.
_MIN_LOSS = 0.2  # Seconds. Encoders pad by nearly as much.
_PREROLL = 1.0  # Seconds. After a seek, the first frames of a lossy codec are wrong.
_FIRST_OGG_PAGE = re.compile(rb"OggS\0\x02\0{8}.{4}\0{4}.{4}(.)", re.DOTALL)
# PyAV 19 escapes a tag's bytes that are not UTF-8. PyAV 18, the last for Python 3.11, must be told.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__ < "19" else {}


class Block(NamedTuple):
    samples: np.ndarray  # float32, `[samples, channels]`.
    rate: int


@dataclasses.dataclass(frozen=True)
class Damage:
    """Seconds of sound that a file has lost, and those that it should have had."""

    lost: float
    whole: float

    def __add__(self, other: "Damage") -> "Damage":
        return Damage(self.lost + other.lost, self.whole + other.whole)

    def __str__(self) -> str:
        share = f"{self.lost / self.whole:.0%}"
        return f"about {self.lost:.1f} s of its {self.whole:.1f} s ({share}) are lost"


def links(path: Path) -> Sequence[slice | None]:
    """The bytes of each stream of a chained Ogg file, or `[None]` for any other file.

    FFmpeg stops where a chain's rate, channels or codec change, so each link is opened alone.
    """
    starts, end = [], -1
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.read(4) == b"OggS":
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                for at, table, size in [
                    (*page.span(), page[1][0]) for page in _FIRST_OGG_PAGE.finditer(data)
                ]:
                    # The first pages of streams that play together follow one another.
                    starts += [at] if at != end else []
                    end = table + size + sum(data[table : table + size])
    if len(starts) < 2:
        return [None]
    return list(itertools.starmap(slice, itertools.pairwise([*starts, path.stat().st_size])))


def _open(path: Path, link: slice | None) -> BinaryIO:
    if link is None:
        return path.open("rb")
    with path.open("rb") as file:
        file.seek(link.start)
        return io.BytesIO(file.read(link.stop - link.start))


@contextlib.contextmanager
def opened(path: Path, link: slice | None = None) -> Iterator["Decoder"]:
    """Opens a file or one of its `links`, whose format is told by its content.

    Any fault becomes a `FileError`.
    """
    try:
        if not path.is_file():
            raise FileError(path, "not a readable file" if path.exists() else "no such file")
        if not path.stat().st_size:
            raise FileError(path, "empty audio file")
        # Without a limit, FFmpeg searches the first megabyte of a WAV file for another codec.
        options = {"format_whitelist": _FORMATS, "max_probe_packets": "1"}
        with (
            _open(path, link) as file,
            av.open(file, "r", container_options=options, **ANY_TAGS) as container,
        ):
            if not container.streams.audio or not container.streams.audio[0].codec_context:
                raise FileError(path, "corrupt audio", "it has no sound track that can be decoded")
            if not container.streams.audio[0].codec_context.channels:
                raise _not_audio(path)  # Only its suffix suggested a format.
            yield Decoder(path, file, container)
    except (av.FFmpegError, OSError) as error:
        if isinstance(error, PermissionError):
            raise FileError(path, "permission denied") from error
        raise _not_audio(path) from error


def _not_audio(path: Path) -> FileError:
    return FileError(path, "corrupt audio", "none of it decodes as MP3, M4A, FLAC or the like")


class Decoder:
    """The first sound track of an open file, which can be read once.

    Attributes:
        damage: What was lost, which may be nothing, once `blocks` has ended.
    """

    def __init__(self, path: Path, file: BinaryIO, container: av.container.InputContainer) -> None:
        self.container, self.track = container, container.streams.audio[0]
        self.format = container.format.name.partition(",")[0]
        self.damage = Damage(0, 0)
        self._path, self._file = path, file
        self._origin = float((self.track.start_time or 0) * (self.track.time_base or 0))

    @property
    def tags(self) -> dict[str, str]:
        """Each tag by its name in lower case, with U+FFFD for bytes that are not UTF-8."""
        return {
            name.lower(): value.encode(errors="surrogateescape").decode(errors="replace")
            for name, value in (self.track.metadata | self.container.metadata).items()
        }

    @property
    def stated_seconds(self) -> float:
        """The length in the header, or FFmpeg's estimate from the file's size, or 0."""
        if self.track.duration and self.track.time_base:
            return float(self.track.duration * self.track.time_base)
        return 0 if self.container.streams.video else (self.container.duration or 0) / av.time_base

    def count_seconds(self) -> float:
        """The length, for which the frames are counted in formats whose header may be wrong."""
        stated = self.stated_seconds
        if stated and self.format not in (*_BARE, "ogg"):
            return stated
        counted = float(sum(p.duration or 0 for p in self.packets()) * (self.track.time_base or 0))
        if abs(counted - stated) < _MIN_LOSS:
            return stated  # It leaves out the encoder's padding.
        return max(counted, stated) if self.format == "ogg" else counted

    def packets(self) -> Iterator[av.Packet]:
        """The coded sound. After a fault, the demuxer is asked again as long as it moves on."""
        faults, place = 0, -1
        while faults < 100:
            try:
                yield from (packet for packet in self.container.demux(self.track) if packet.size)
                return
            except av.FFmpegError:
                faults, place = faults + 1 if self._file.tell() == place else 0, self._file.tell()

    def coded_sound(self) -> Iterator[bytes]:
        """The packets, less all that a tagger can change."""
        last = b""
        for data in map(bytes, self.packets()):
            if self.format != "mp3" or data[0] == 0xFF:
                yield last
                last = data
        # In these formats, a tag at the file's end is read as a part of the last frame.
        yield last[:8] if self.format in (*_BARE, "flac") else last

    def blocks(self, start: float = 0, end: float = math.inf) -> Iterator[Block]:
        """The sound between two times. Silence stands for what is lost, to keep later times."""
        queue, decoded, filled = av.AudioFifo(), 0.0, 0.0
        for time, gap, frame in self._frames_from(start):
            if (silent := min(time, end) - max(time - gap, start)) > 0:
                filled += silent
                yield from _drained(queue)
                yield from _silence(silent, frame)
            first = max(0, round((start - time) * frame.rate))
            last = round(min(frame.samples, (end - time) * frame.rate))
            if last <= 0:
                break
            if first >= last:
                continue
            if last - first < frame.samples:
                yield from _drained(queue)
                yield Block(_samples(frame)[first:last], frame.rate)
            else:
                frame.pts = None  # The queue refuses any jump in time.
                try:
                    queue.write(frame)
                except ValueError:  # Joined files may differ in rate and channels.
                    yield from _drained(queue)
                    queue = av.AudioFifo()
                    queue.write(frame)
            decoded += (last - first) / frame.rate
            while queue.samples >= BLOCK:
                yield from _drained(queue, BLOCK)
        yield from _drained(queue)
        whole = max(decoded + filled, min(self._promised_seconds(), end) - start)
        # Any large file holds a few runs of bytes that happen to decode as an MP3 frame.
        if decoded < filled / 20 or (not decoded and (whole or self.format in _BARE)):
            raise _not_audio(self._path)
        self.damage = Damage(whole - decoded if whole - decoded > _MIN_LOSS else 0, whole)

    def _frames_from(self, start: float) -> Iterator[tuple[float, float, av.AudioFrame]]:
        """Each frame from just before `start`, after its time and the seconds lost before it."""
        time, sought = 0.0, start > _PREROLL
        if sought and self.track.time_base:
            place = int((self._origin + start - _PREROLL) / self.track.time_base)
            with contextlib.suppress(av.FFmpegError):  # It is then read from where it is.
                self.container.seek(place, stream=self.track)
        for gap, frame in self._bare_frames() if self.format in _BARE else self._timed_frames():
            if sought:
                sought, time, gap = False, 0.0, (frame.time or 0) - self._origin
            elif not _MIN_GAP < gap < _MAX_GAP:
                gap = 0
            yield time + gap, gap, frame
            time += gap + frame.samples / frame.rate

    def _decode(self, packet: av.Packet | None) -> list[av.AudioFrame]:
        try:
            return self.track.codec_context.decode(packet)
        except av.FFmpegError:
            return []

    def _timed_frames(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """Each frame, after the seconds by which its time is later than the last one's end."""
        end = self._origin
        last = end + (self.stated_seconds or np.inf)
        for packet in self.packets():
            for frame in self._decode(packet):
                time = end if frame.time is None else frame.time
                yield time - end if time < last else 0, frame
                end = time + frame.samples / frame.rate
        yield from ((0, frame) for frame in self._decode(None))

    def _bare_frames(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """Each frame, after the seconds that the bytes skipped before it would have held."""
        end: int | None = None  # The byte after the last frame.
        seconds, size = 0.0, 0
        for packet in self.packets():
            for frame in self._decode(packet):
                start, length = packet.pos or end or 0, packet.size
                if self.format == "mp3" and length > _MAX_MP3_FRAME:  # It starts with zeros.
                    start, length = start + length, 0
                gap = 0.0
                if end is not None and start > end and size:
                    gap = max(0, start - self._after_tags(end, start)) * seconds / size
                seconds, size = seconds + frame.samples / frame.rate, size + length
                end = start + length
                yield gap, frame
        yield from ((0, frame) for frame in self._decode(None))

    def _after_tags(self, start: int, stop: int) -> int:
        """Where lost sound may begin between two bytes. Tags there mean that files were joined."""
        between = self._peek(start, min(stop - start, 1 << 24)).lstrip(b"\0")
        return stop if between.startswith((b"ID3", b"TAG", b"APETAGEX", b"LYRICS")) else start

    def _peek(self, start: int, size: int) -> bytes:
        """Reads bytes, and leaves the file where FFmpeg had it."""
        place = self._file.tell()
        self._file.seek(start)
        data = self._file.read(size)
        self._file.seek(place)
        return data

    def _promised_seconds(self) -> float:
        """The length that the header vouches for, or 0. An estimate is no promise."""
        size = self._path.stat().st_size
        bytes_a_second = (self.track.codec_context.bit_rate or 0) / 8
        if self.format == "mp3":  # Only a Xing header can state more than the file holds.
            return self.stated_seconds if self.stated_seconds * bytes_a_second > 1.01 * size else 0
        if self.format in ("wav", "w64") and bytes_a_second:  # FFmpeg states what is left of it.
            header = self._peek(0, 24)
            if header.startswith((b"RF64", b"BW64")):
                return self.stated_seconds
            is_wav = self.format == "wav"
            promised = int.from_bytes(header[4:8] if is_wav else header[16:], "little")
            unknown = 0x7FFF0000 if is_wav else 1 << 48  # As in a file written to a pipe.
            if not header.startswith(b"RIFX") and size < promised < unknown:
                left = min(self.stated_seconds, size / bytes_a_second)
                return left + (promised - size) / bytes_a_second
        exact = self.format in ("flac", "mov", "matroska", "aiff", "ape", "wv", "ogg")
        return self.stated_seconds if exact else 0


def _drained(queue: av.AudioFifo, size: int = 0) -> Iterator[Block]:
    """The first `size` samples of the queue, or all of them, if it has any."""
    if frame := queue.read(size):
        yield Block(_samples(frame), frame.rate)


def _samples(frame: av.AudioFrame) -> np.ndarray:
    """As float32, `[samples, channels]`. PyAV's own conversion refuses 64-bit integers."""
    kind = {"u": "u", "s": "i"}.get(frame.format.name[0], "f")
    count = frame.samples * (1 if frame.format.is_planar else frame.layout.nb_channels)
    dtype = f"{kind}{frame.format.bytes}"
    planes = [np.frombuffer(plane, dtype, count) for plane in frame.planes]  # type: ignore[call-overload]
    samples = np.array(planes, np.float32).T.reshape(frame.samples, -1)
    return samples if kind == "f" else samples / 2.0 ** (frame.format.bits - 1) - (kind == "u")


def _silence(seconds: float, like: av.AudioFrame) -> Iterator[Block]:
    for left in range(round(seconds * like.rate), 0, -BLOCK):
        yield Block(np.zeros((min(left, BLOCK), like.layout.nb_channels), np.float32), like.rate)
