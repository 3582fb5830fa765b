"""Writing the mood tag changes nothing else in a file."""

import pathlib
import struct

import av
import numpy as np
import pytest

from jaxmer.errors import FileError
from tests import sounds

pytest.importorskip("mutagen")
import mutagen
from mutagen import apev2, id3

from jaxmer.library import mood_tags

ID3V1 = b"TAG" + b"Old title".ljust(30, b"\0") + b"Old artist".ljust(60, b"\0") + b"1999"
ID3V1 = ID3V1.ljust(127, b"\0") + b"\x11"
KEYS = dict.fromkeys((".flac", ".ogg", ".opus", ".oga"), "mood")
KEYS |= dict.fromkeys((".mp3", ".wav", ".aiff"), "TMOO")
KEYS |= {".m4a": "----:com.apple.iTunes:MOOD", ".wma": "WM/Mood", ".wv": "Mood"}


def recording(folder, suffix):
    path = folder / f"song{suffix}"
    if suffix != ".wv":
        return sounds.write(path, sounds.tone(440))
    with av.open(str(path), "w") as box:
        stream = box.add_stream("wavpack", 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(sounds.tone(440)[None], "fltp", "mono")
        frame.rate = 16_000
        box.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def decoded(path):
    """FFmpeg's view of the tags and the samples."""
    with av.open(str(path)) as box:
        samples = np.concatenate([frame.to_ndarray().ravel() for frame in box.decode(audio=0)])
        return box.metadata | box.streams.audio[0].metadata, samples.tobytes()


def frame(name, body, version):
    size = len(body) if version == 3 else (len(body) >> 7 << 8) | (len(body) & 127)
    return name + struct.pack(">IH", size, 0) + body


def mp3(folder, version, frames, tail=b""):
    path = recording(folder, ".mp3")
    id3.delete(path)
    sound, body = path.read_bytes(), b"".join(frames)
    header = b"ID3" + bytes([version, 0, 0, 0, 0, len(body) >> 7, len(body) & 127])
    path.write_bytes((header + body if frames else b"") + sound + tail)
    return path, sound + tail


@pytest.mark.parametrize("suffix", KEYS)
def test_a_mood_is_written_replaced_and_removed_alone(tmp_path, suffix):
    path = recording(tmp_path, suffix)
    file = mutagen.File(path)
    if file.tags is None:
        file.add_tags()
    title = {"TMOO": "TIT2", KEYS[".m4a"]: "©nam"}.get(KEYS[suffix], "Title")
    file[title] = id3.TIT2(3, text="Saudade é") if title == "TIT2" else ["Saudade é"]
    file.save()
    tags, samples = decoded(path)
    for old, new in (("", "joy"), ("joy", "déçu")):
        assert mood_tags.replace(path, old, new, id3v23=False)
        assert mood_tags.read(path) == {KEYS[suffix]: [new]}
        now, sound = decoded(path)
        assert (sorted(now.values()), sound) == (sorted([*tags.values(), new]), samples)
    time = path.stat().st_mtime_ns
    assert mood_tags.replace(path, "déçu", "déçu", id3v23=False)
    assert not mood_tags.replace(path, "joy", "anger", id3v23=False)
    assert path.stat().st_mtime_ns == time
    mood_tags.replace(path, "déçu", "", id3v23=False)
    assert decoded(path) == (tags, samples)


@pytest.mark.parametrize("id3v23", [False, True])
@pytest.mark.parametrize("version", [3, 4])
def test_an_mp3_keeps_its_version_and_the_bytes_of_every_frame(tmp_path, version, id3v23):
    bodies = [(b"TPE1", b"\0A\0B"), (b"TPE1", b"\0C"), (b"TCON", b"\0(17)"), (b"TYER", b"\0'99")]
    bodies += [(b"TDRC", b"\0spring"), (b"XYZW", b"odd" * 99), (b"TXXX", b"\0empty\0")]
    bodies += [(b"APIC", b"\0JPG\0\3\0" + bytes(range(256))), (b"TSOP", b"\0Band, The")]
    frames = [frame(*pair, version) for pair in bodies]
    path, rest = mp3(tmp_path, version, frames, ID3V1)
    for old, new in (("", "joy"), ("joy", "fear")):
        mood_tags.replace(path, old, new, id3v23=id3v23)
    data = path.read_bytes()
    assert (data[3], b"".join(frames) in data, data.endswith(rest)) == (version, True, True)
    assert mood_tags.read(path) == {"TXXX:mood" if id3v23 or version == 3 else "TMOO": ["fear"]}


@pytest.mark.parametrize("id3v23", [False, True])
def test_a_new_id3v2_tag_does_not_hide_an_id3v1_tag(tmp_path, id3v23):
    path, rest = mp3(tmp_path, 4, [], ID3V1)
    tags, _ = decoded(path)
    mood_tags.replace(path, "", "joy", id3v23=id3v23)
    assert decoded(path)[0].items() > tags.items() > {("title", "Old title")}
    assert path.read_bytes().endswith(rest)
    assert id3.ID3(path).version[1] == (3 if id3v23 else 4)


def test_an_id3v1_tag_after_an_ape_tag_stays(tmp_path):
    path = recording(tmp_path, ".wv")
    path.write_bytes(path.read_bytes() + ID3V1)
    mood_tags.replace(path, "", "joy", id3v23=False)
    assert (apev2.APEv2(path)["Mood"], path.read_bytes()[-128:]) == ("joy", ID3V1)


def test_the_users_moods_stay_where_they_are(tmp_path):
    theirs = frame(b"TXXX", b"\0MOOD\0Wistful", 4)
    path, _ = mp3(tmp_path, 4, [theirs])
    data = path.read_bytes()
    assert not mood_tags.replace(path, "", "joy", id3v23=False)
    assert path.read_bytes() == data
    path, _ = mp3(tmp_path, 4, [theirs, frame(b"TMOO", b"\0joy\0Warm", 4)])
    assert mood_tags.replace(path, "joy", "fear", id3v23=False)
    assert mood_tags.read(path) == {"TMOO": ["fear", "Warm"], "TXXX:MOOD": ["Wistful"]}
    assert not mood_tags.replace(path, "fear", "Warm", id3v23=False)
    assert mood_tags.read(path) == {"TMOO": ["Warm"], "TXXX:MOOD": ["Wistful"]}


def test_a_file_that_would_be_harmed_is_left_alone(tmp_path):
    old, _ = mp3(tmp_path, 2, [b"TT2\0\0\4\0Old"])
    latin = sounds.encode(tmp_path / "latin.flac", sounds.tone(440), tags={"title": "Cafe!"})
    latin.write_bytes(latin.read_bytes().replace(b"Cafe!", b"Caf\xe9!"))
    for path, cause in ((old, "ID3v2.2"), (latin, "not UTF-8")):
        data = path.read_bytes()
        with pytest.raises(FileError, match=cause):
            mood_tags.replace(path, "", "joy", id3v23=False)
        assert path.read_bytes() == data


def test_a_full_disk_leaves_the_file_whole(tmp_path, monkeypatch):
    path, data = mp3(tmp_path, 4, [])

    def full(self, mode="r", *args, **kwargs):
        if mode == "ab":
            with open(self, mode) as file:
                file.write(b"part")
            raise OSError(28, "No space left on device")
        return open(self, mode)

    monkeypatch.setattr(pathlib.Path, "open", full)
    with pytest.raises(FileError, match="No space"):
        mood_tags.replace(path, "", "joy", id3v23=False)
    assert path.read_bytes() == data
