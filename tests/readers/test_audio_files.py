"""Decoding, damage, tags, and songs in memory."""

import concurrent.futures
import dataclasses
import re
import struct
import subprocess
import sys

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import soundfile
import soxr

import jaxmer
from jaxmer.datasets import songs as song_loader
from jaxmer.errors import FileError, JaxmerError
from jaxmer.inference import separators
from jaxmer.music.songs import Song
from jaxmer.readers import artists, audio, discovery
from jaxmer.readers.audio import decoding, tags
from tests import sounds
from tests.readers.test_folders import LIBRARY

TONE = sounds.tone(440, 4)
LRC = "[00:01.00]Lamps along the wall\n[00:02.00]Carry me home\n"
ID3V1 = b"TAG" + b"Harbour".ljust(125, b"\0")


def decoded(path):
    warnings = []
    return audio.joined(audio.open_sound(path).blocks(16_000, 1, warnings.append)), warnings


def read(song, **options):
    (entry,) = discovery.find([song])
    (piece,) = song_loader.load(entry, **options)
    return piece


def id3(**frames):
    """An ID3v2.3 tag."""
    body = b"".join(n.encode() + struct.pack(">IH", len(v), 0) + v for n, v in frames.items())
    return b"ID3\3\0\0" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "opus", "m4a", "aiff", "oga"])
def test_every_format_gives_the_same_sound(tmp_path, suffix):
    """Long enough for two blocks: a decoder must not click between them."""
    left = sounds.tone(440, 6, 48_000)
    path = sounds.write(tmp_path / f"a.{suffix}", np.stack([left, 0 * left], 1), 48_000)
    found = audio.open_sound(path.rename(tmp_path / "named wrongly.wav")).mono(12_000)
    assert len(found) == pytest.approx(72_000, abs=600)
    expected = sounds.tone(440, 6, 12_000) / 2
    assert np.abs(found[1_000:71_000] - expected[1_000:71_000]).max() < 0.02


@pytest.mark.parametrize("suffix", ["webm", "wma", "aac"])
def test_formats_that_do_not_keep_the_first_samples_time(tmp_path, suffix):
    found, warnings = decoded(sounds.write(tmp_path / f"a.{suffix}", TONE))
    assert (len(found), warnings) == (pytest.approx(len(TONE), abs=2_000), [])
    assert np.abs(np.fft.rfft(found[16_000:32_000])).argmax() == 440


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_samples_are_libsndfiles(tmp_path, subtype):
    noise = np.random.default_rng(0).uniform(-1, 1, (2_000, 6))
    soundfile.write(tmp_path / "a.wav", noise, 8_000, subtype)
    (found,) = audio.open_sound(tmp_path / "a.wav").blocks()
    np.testing.assert_allclose(found, soundfile.read(tmp_path / "a.wav")[0], atol=1e-7)


@pytest.mark.parametrize("form", ["RF64", "BW64", "W64"])
def test_wav_with_64_bit_sizes_is_read_and_its_loss_is_measured(tmp_path, form):
    path = tmp_path / f"a.{form.lower()}"
    soundfile.write(path, TONE, 16_000, "DOUBLE", format=form.replace("BW", "RF"))
    data = path.read_bytes().replace(b"RF64", form.encode(), 1)
    path.write_bytes(data)
    np.testing.assert_array_equal(read(path).samples_at(16_000), TONE)
    path.write_bytes(data[: -8 * 16_000])
    assert decoded(path)[1] == [f"{path} is damaged: about 1.0 s of its 4.0 s (25%) are lost"]


def test_64_bit_integer_samples(tmp_path):
    data = (np.stack([TONE, -TONE], 1).astype(float) * 2.0**63).astype("<i8").tobytes()
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 2, 16_000, 256_000, 16, 64)
    body = b"WAVE" + form + struct.pack("<4sI", b"data", len(data)) + data
    (tmp_path / "a.wav").write_bytes(struct.pack("<4sI", b"RIFF", len(body)) + body)
    (found,) = audio.open_sound(tmp_path / "a.wav").blocks()
    np.testing.assert_allclose(found, np.stack([TONE, -TONE], 1), atol=1e-7)


def test_each_link_of_an_ogg_chain_keeps_its_length_and_pitch(tmp_path):
    stereo = np.stack([sounds.tone(500, 2, 44_100)] * 2, 1)
    parts = [
        sounds.write(tmp_path / "a.ogg", sounds.tone(300, 2)),
        sounds.write(tmp_path / "b.ogg", stereo, 44_100),
        sounds.write(tmp_path / "c.opus", sounds.tone(700, 2)),
    ]
    path, data = tmp_path / "chain.ogg", b"".join(part.read_bytes() for part in parts)
    path.write_bytes(data)
    (found, warnings), sound = decoded(path), audio.open_sound(path)
    assert (warnings, sound.seconds) == ([], pytest.approx(6, abs=0.02))
    np.testing.assert_array_equal(found, np.concatenate([decoded(part)[0] for part in parts]))
    pitches = [np.abs(np.fft.rfft(found[at:][:16_000])).argmax() for at in (0, 40_000, 72_000)]
    assert pitches == [300, 500, 700]
    middle = audio.joined(sound.blocks(16_000, 1, span=(3.5, 5)))
    assert len(middle) == pytest.approx(24_000, abs=300)
    assert [np.abs(np.fft.rfft(x, 16_000)).argmax() for x in np.split(middle, [7_500])] == [
        500,
        700,
    ]
    assert audio.fingerprint(path) != audio.fingerprint(parts[0])
    path.write_bytes(data + data[:80])
    assert decoded(path)[1] == [f"{path} is damaged: 1 of its chained streams cannot be read"]


@pytest.mark.parametrize(
    ("names", "credit"),
    [
        (["Ann Lee", "Bo Marsh", "ann lee"], "Ann Lee; Bo Marsh"),
        (["Ann Lee & Bo Marsh", "Ann Lee", "Bo Marsh"], "Ann Lee & Bo Marsh"),
        (["Ann Lee feat. Cy", "Bo Marsh"], "Ann Lee feat. Cy; Bo Marsh"),
    ],
)
def test_several_artists_are_joined_and_still_grouped_by_each(tmp_path, names, credit):
    path = sounds.write(tmp_path / "a.mp3", TONE)
    path.write_bytes(id3(TPE1=b"\0" + "\0".join(names).encode()) + path.read_bytes())
    assert tags.read_tags(path).artist == credit
    assert {"ann lee", "bo marsh"} == set(artists.members(credit))


@pytest.mark.parametrize(
    "between",
    [b"", ID3V1, id3(APIC=np.random.default_rng(0).bytes(30_000))],
    ids=["", "v1", "cover"],
)
def test_joined_mp3s_are_read_whole(tmp_path, between):
    first = sounds.write(tmp_path / "a.mp3", TONE).read_bytes()
    other = sounds.write(tmp_path / "b.mp3", np.stack([sounds.tone(880, 4, 44_100)] * 2, 1), 44_100)
    (tmp_path / "a.mp3").write_bytes(first + between + first + other.read_bytes() + bytes(50_000))
    found, warnings = decoded(tmp_path / "a.mp3")
    assert (len(found) / 16_000, warnings) == (pytest.approx(12, abs=0.4), [])
    assert np.abs(np.fft.rfft(found[-32_000:-16_000])).argmax() == 880


def test_the_length_of_an_mp3_with_no_header_is_counted():
    sound = audio.open_sound(LIBRARY / "zeros-after-the-last-frame/song.mp3")
    assert (sound.seconds, sound.stated_seconds > 13) == (pytest.approx(12, abs=0.2), True)


@pytest.mark.parametrize(
    ("suffix", "fault"),
    [
        *((s, "cut") for s in ("mp3", "flac", "wav", "webm")),
        *((s, "hole") for s in ("mp3", "flac", "opus")),
    ],
)
def test_damage_is_measured(tmp_path, suffix, fault):
    noise = np.random.default_rng(0).normal(0, 0.1, 160_000).astype("f")
    data = (path := sounds.write(tmp_path / f"a.{suffix}", noise)).read_bytes()
    part = len(data) // 10
    hole = data[: 3 * part] + bytes(4 * part) + data[7 * part :]
    path.write_bytes(hole if fault == "hole" else data[: 6 * part])
    piece = read(path)
    (warning,) = piece.warnings
    lost, whole = map(float, re.search(r"damaged: about (\S+) s of its (\S+) s", warning).groups())
    assert 3.5 < lost < (6 if suffix == "opus" else 4.6)  # An Ogg page is lost whole.
    assert whole == pytest.approx(10, abs=0.3)
    assert piece.seconds == pytest.approx(10 if fault == "hole" else 6, abs=0.5)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty audio file"),
        (b"words", "corrupt audio"),
        (b"\0\0\0 ftypM4A ", "corrupt audio"),
        (np.random.default_rng(0).bytes(100_000), "corrupt audio"),
        (b"ffconcat version 1.0\nfile b.wav\n", "corrupt audio"),
    ],
    ids=["empty", "text", "header", "noise", "playlist"],
)
def test_a_bad_file_is_named(tmp_path, content, reason):
    sounds.write(tmp_path / "b.wav", TONE)
    (tmp_path / "a.mp3").write_bytes(content)
    with pytest.raises(FileError, match=f"a.mp3: {reason}"):
        audio.open_sound(tmp_path / "a.mp3").mono(8_000)


@pytest.mark.parametrize("suffix", ["mp3", "flac", "m4a", "ogg", "webm", "wav"])
def test_any_damage_reads_or_is_refused(tmp_path, suffix):
    path = sounds.write(tmp_path / f"a.{suffix}", TONE[:8_000])
    data, rng = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(8):
        changed = data.copy()
        changed[rng.integers(rng.choice([100, len(data)]), size=6)] = rng.integers(256, size=6)
        path.write_bytes(changed.tobytes())
        try:
            assert np.isfinite(read(path).samples_at(8_000)).all()
        except FileError as error:
            assert error.path == str(path)  # noqa: PT017


def test_channels_that_cancel_are_not_silence():
    other = sounds.tone(660, 4)
    np.testing.assert_allclose(audio.mix_down(np.stack([TONE, -TONE], 1))[:, 0], TONE)
    np.testing.assert_allclose(audio.mix_down(np.stack([TONE, -2 * TONE], 1))[:, 0], 1.5 * TONE)
    np.testing.assert_allclose(audio.mix_down(np.stack([TONE, other], 1))[:, 0], (TONE + other) / 2)


@hypothesis.given(st.lists(st.integers(0, 40), max_size=6), st.integers(1, 30))
def test_windows_lose_nothing_however_the_blocks_fall(sizes, size):
    whole = np.arange(sum(sizes))
    found = list(audio.windows(np.split(whole, np.cumsum(sizes, dtype=int)), size))
    assert [w.tolist() for w in found] == [
        whole[i : i + size].tolist() for i in range(0, len(whole), size)
    ]


def test_one_decoding_serves_both_rates(tmp_path, monkeypatch):
    samples = sounds.tone(440, 1.0007, 44_100) + sounds.tone(7_000, 1.0007, 44_100)
    piece = read(sounds.write(tmp_path / "a.wav", samples, 44_100))
    high = piece.samples_at(22_050)
    monkeypatch.delattr(decoding, "opened")
    for rate, found in ((22_050, high), *((r, piece.samples_at(r)) for r in (12_000, 16_000))):
        expected = soxr.resample(samples, 44_100, rate)
        assert (found.shape, found.dtype) == (expected.shape, np.float32)
        np.testing.assert_allclose(found[200:-200], expected[200:-200], atol=2e-4)


def test_a_recording_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "MAX_SECONDS", 2)
    for song in (sounds.write(tmp_path / "a.mp3", TONE), jaxmer.Song(audio=TONE, rate=16_000)):
        with pytest.raises(FileError, match="recording too long"):
            read(song)


@pytest.mark.parametrize("suffix", ["flac", "m4a", "webm"])
def test_a_tag_that_is_not_utf8_does_not_stop_a_file_from_opening(tmp_path, suffix):
    path = sounds.encode(tmp_path / f"a.{suffix}", TONE, tags={"title": "Cafe noir"})
    path.write_bytes(path.read_bytes().replace(b"Cafe noir", b"Caf\xe9 noir"))
    with decoding.opened(path) as decoder:
        assert decoder.tags["title"] == "Caf\ufffd noir"
        assert decoder.count_seconds() == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize("suffix", ["mp3", "flac", "m4a", "opus", "webm", "wma"])
def test_tags_count_and_leave_the_fingerprint(tmp_path, suffix):
    given = {"title": "Häfen", "artist": "Nobody", "album": "Tide", "lyrics": LRC}
    path = sounds.encode(tmp_path / f"a.{suffix}", TONE, tags=given)
    piece = read(path, decode=False)
    assert (piece.title, piece.artist, piece.album, piece.waveform) == (
        "Häfen",
        "Nobody",
        "Tide",
        None,
    )
    assert [(x.start, x.text) for x in piece.lines] == [
        (1, "Lamps along the wall"),
        (2, "Carry me home"),
    ]
    bare = sounds.encode(tmp_path / f"b.{suffix}", TONE)
    if suffix in ("mp3", "flac"):
        bare.write_bytes(bare.read_bytes() + ID3V1)
    edited = sounds.encode(tmp_path / f"c.{suffix}", TONE * (np.arange(len(TONE)) // 1_000 != 40))
    assert audio.fingerprint(bare) == audio.fingerprint(path) != audio.fingerprint(edited)


@pytest.mark.parametrize(
    "parts",
    [
        ["Lamps", " a", "long", "\nCar", "ry", " me"],
        ["Lamps ", "a", "long\n", "Car", "ry ", "me"],
        ["Lamps", "along", "", "Carry", "me", ""],
    ],
)
def test_syllables_in_sylt_are_joined_and_come_before_uslt(tmp_path, parts):
    entries = (p.encode() + struct.pack(">xI", 500 * n) for n, p in enumerate(parts, 1) if p)
    tag = id3(USLT=b"\0eng\0Other words", SYLT=b"\0eng\2\1\0" + b"".join(entries))
    path = sounds.write(tmp_path / "a.mp3", TONE)
    path.write_bytes(tag + path.read_bytes())
    lines = read(path, decode=False).lines
    assert [(line.start, line.text) for line in lines] == [(0.5, "Lamps along"), (2, "Carry me")]


def test_a_lyric_file_comes_before_the_callers_text_and_that_before_the_tags(tmp_path):
    path = sounds.encode(tmp_path / "a.flac", TONE, tags={"title": "Tagged", "lyrics": LRC})
    (tmp_path / "a.txt").write_text("From the file")
    entry = Song("a", files=(path,), title="Given", lyrics="From the caller")
    both = dataclasses.replace(entry, files=(path, tmp_path / "a.txt"))
    instrumental = dataclasses.replace(entry, lyrics="[Instrumental]")
    assert [read(each, decode=False).lines[0].text for each in (both, entry, instrumental)] == [
        "From the file",
        "From the caller",
        "Lamps along the wall",
    ]
    assert (read(entry).title, tags.read_tags(path).title) == ("Given", "Tagged")


def test_a_song_in_memory_reads_as_its_files_do(tmp_path):
    stereo = (np.stack([sounds.band("C Am"), sounds.band("C F")], 1) * 2**15).astype(np.int16)
    sounds.write(tmp_path / "a.wav", stereo, 22_050)
    (tmp_path / "a.lrc").write_text(LRC)
    forms = [stereo, stereo.T, stereo / 2**15, stereo.astype(np.int32) << 16, stereo.tolist()]
    songs = [
        jaxmer.Song(lyrics=f"\ufeff{LRC}".replace("\n", "\r"), audio=x, rate=22_050) for x in forms
    ]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        filed, *held = pool.map(lambda song: read(song, recognise=True), [tmp_path, *songs])
    assert filed.recognised
    for piece in held:
        assert (piece.lines, piece.casts, piece.recognised) == (
            filed.lines,
            filed.casts,
            filed.recognised,
        )
        np.testing.assert_allclose(piece.samples_at(16_000), filed.samples_at(16_000), atol=1e-7)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"title": "Harbour", "lyrics": " "}, "needs lyrics, a sheet or audio"),
        ({"lyrics": b"la"}, "lyrics must be text, not bytes"),
        ({"lyrics": "la", "rate": 8_000}, "a rate but no audio"),
        ({"audio": TONE}, "needs its rate"),
        ({"audio": TONE, "rate": 44.1}, "needs its rate"),
        ({"audio": "a.wav", "rate": 8_000}, "not str"),
        ({"audio": [[0.1], [0.1, 0.2]], "rate": 8_000}, "must be an array"),
        ({"audio": [], "rate": 8_000}, "no samples"),
        ({"audio": np.zeros((96, 500)), "rate": 8_000}, "its shape is"),
        ({"audio": [0.1, np.nan], "rate": 8_000}, "NaN"),
    ],
)
def test_a_wrong_song_is_refused(fields, message):
    with pytest.raises(JaxmerError, match=message):
        jaxmer.Song(**fields)


@pytest.mark.slow
def test_recognising_chords_imports_neither_librosa_nor_numba(tmp_path):
    path = sounds.write(tmp_path / "a.mp3", sounds.band("C"))
    code = (
        "import sys; from jaxmer import main; main.main(['read', sys.argv[1], '--notranscribe']); "
        "print({'librosa', 'numba'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert "C:maj" in done.stdout
    assert done.stdout.endswith("set()\n")


def halves(blocks, rate):
    return ((block / 2, block / 2) for block in blocks)


def test_stems_never_replace_an_input(tmp_path):
    song = sounds.write(tmp_path / "a.wav", TONE)
    own = sounds.write(tmp_path / "a/vocals.wav", TONE[:100])
    (tmp_path / "link.wav").symlink_to(own)
    before = own.read_bytes()
    for inputs in ([tmp_path], [song, own], [song, tmp_path / "link.wav"]):
        with pytest.raises(FileError, match="an input is also an output"):
            list(separators.write_stems(inputs, tmp_path, halves, overwrite=True))
    assert (own.read_bytes(), list(own.parent.iterdir())) == (before, [own])


def test_no_unfinished_stem_is_left(tmp_path):
    def interrupted(blocks, rate):
        yield from halves(blocks, rate)
        raise KeyboardInterrupt

    song = jaxmer.Song(audio=TONE, rate=16_000, title="A/B")
    with pytest.raises(KeyboardInterrupt):
        list(separators.write_stems([song], tmp_path, interrupted, overwrite=False))
    assert not list(tmp_path.iterdir())
    (tmp_path / "A_B").mkdir()
    (tmp_path / "A_B/.vocals.wav.7.partial").write_bytes(b"of a process that was killed")
    (folder,) = separators.write_stems([song], tmp_path, halves, overwrite=False)
    assert sorted(file.name for file in folder.iterdir()) == ["accompaniment.wav", "vocals.wav"]
    np.testing.assert_array_equal(soundfile.read(folder / "vocals.wav")[0], TONE / 2)
