import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import sounds
import soxr

import jaxmer
from jaxmer.datasets import audio as audio_data
from jaxmer.datasets import crops, stretches
from jaxmer.errors import FileError
from jaxmer.experiments import audio_forms
from jaxmer.readers import audio


def load(path, **settings):
    changes = {"data.path": path, "data.forms": "mixture"} | {
        f"data.{k}": v for k, v in settings.items()
    }
    data = jaxmer.load_config("configs/audio.py", changes).data
    return audio_data.load(data, audio_forms.forms(data))


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "opus", "m4a"])
def test_every_format_gives_the_same_sound(tmp_path, suffix):
    """Long enough for two blocks: a decoder must not click between them."""
    left = sounds.tone(440, 6, 48_000)
    path = sounds.write(tmp_path / f"a.{suffix}", np.stack([left, 0 * left], 1), 48_000)
    found = audio.open_sound(path.rename(tmp_path / "named wrongly.wav")).mono(12_000)
    assert len(found) == pytest.approx(72_000, abs=600)
    expected = sounds.tone(440, 6, 12_000) / 2
    assert np.abs(found[1_000:71_000] - expected[1_000:71_000]).max() < 0.02


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "empty audio file"), (b"words", "corrupt audio"), (b"\0\0\0 ftypM4A ", "corrupt audio")],
)
def test_a_bad_file_is_named(tmp_path, content, reason):
    (tmp_path / "a.mp3").write_bytes(content)
    with pytest.raises(FileError, match=f"a.mp3: {reason}"):
        audio.open_sound(tmp_path / "a.mp3").mono(8_000)


@hypothesis.given(st.lists(st.integers(0, 40), max_size=6), st.integers(1, 30))
def test_windows_lose_nothing_however_the_blocks_fall(sizes, size):
    whole = np.arange(sum(sizes))
    found = list(audio.windows(np.split(whole, np.cumsum(sizes, dtype=int)), size))
    assert [w.tolist() for w in found] == [
        whole[i : i + size].tolist() for i in range(0, len(whole), size)
    ]


def test_class_folders_keep_artists_whole_and_skip_bad_files(tmp_path, caplog):
    sounds.class_folders(tmp_path)
    sounds.write(tmp_path / "low/silent.wav", np.zeros(9_000))
    (tmp_path / "low/broken.flac").write_bytes(b"fLaC and no more")
    data = load(tmp_path, folds=5)
    assert data.summary["skipped"] == {"corrupt audio": 1, "silent audio": 1}
    assert data.summary["label_counts"] == {"high": 10, "low": 10}
    assert all(list(clip.parts).count("test") == 1 for clip in data.clips)
    assert len({(clip.artist, tuple(clip.parts)) for clip in data.clips}) == 10
    original = audio.open_sound(tmp_path / data.clips[3].path).mono(16_000)
    stored = data.forms["mixture"].read(3, 100, 7_000)[:, 0]
    np.testing.assert_allclose(
        stored, soxr.resample(original, 16_000, 12_000)[100:7_000], atol=1e-4
    )


def test_a_table_cuts_segments_and_names_one_past_the_end(tmp_path):
    rows = ["My clips", "", "ID;Start;End;Emotion;Artist"]
    for n in range(6):
        sounds.write(
            tmp_path / f"s{n}.flac", np.append(sounds.tone(300 + n, 1), sounds.tone(900, 1))
        )
        rows += [f"s{n};0;1;Calm;a{n}", f"S{n}.flac;0:01.00;2;tense;a{n}"]
    (tmp_path / "t.csv").write_text("\r\n".join([*rows, "s0;5;6;calm;a0"]), "utf-16")
    data = load(tmp_path / "t.csv")
    assert data.summary["skipped"] == {"segment past the end": 1}
    for number, clip in enumerate(data.clips):
        peak = np.abs(np.fft.rfft(data.forms["mixture"].read(number, 0, 12_000)[:, 0])).argmax()
        assert (peak == 900) == (clip.label == "tense") == (clip.start == 1)


def test_audio_beside_synced_lyrics_is_cut_as_the_text_is(tmp_path):
    for n in range(8):
        song = sounds.write(tmp_path / "ab"[n % 2] / f"s{n}.wav", sounds.tone(300 + n, 4))
        song.with_suffix(".lrc").write_text(
            "[00:00.50]one\n[00:01.50]two\n[00:02.50]three\n[00:03.50]\n"
        )
    clips = [clip for clip in load(tmp_path, segment_seconds=2.0).clips if clip.song == "a/s0"]
    text = jaxmer.read(tmp_path / "a/s0.lrc")[0].segments(2)
    assert [(c.start, c.end, c.text) for c in clips] == [(s.start, s.end, s.text) for s in text]


def test_another_separators_stems_stand_in(tmp_path):
    for file in sounds.class_folders(tmp_path / "songs", 4).rglob("*.wav"):
        sounds.write(tmp_path / "htdemucs" / file.stem / "vocals.wav", sounds.tone(1_000))
    data = load(tmp_path / "songs", forms="vocals", stems=str(tmp_path / "htdemucs"))
    assert np.abs(np.fft.rfft(data.forms["vocals"].read(0, 0, 6_000)[:, 0])).argmax() == 500


def test_an_epoch_of_crops_has_each_clip_once_and_tiles_cover_a_clip():
    sound = stretches.InMemory([np.full((n, 1), n, "f") for n in (3, 10, 25, 10, 40, 12)])
    feed = crops.Crops(sound, np.arange(6), 10, 4)
    drawn = np.concatenate([feed.draw(0, step)["examples"] for step in range(3)])
    assert sorted(drawn[:6]) == sorted(drawn[6:]) == list(range(6))
    tiles = crops.Tiles(sound, np.array([0, 2, 4]), 10, 3)
    values = np.concatenate([b["audio"][(slice(None),)][b["real"]] for b in tiles])
    assert values[:, 0].tolist() == [3, 25, 25, 25, 40, 40, 40, 40]
    assert tiles.pooled(values)[:, 0].tolist() == [3, 25, 40]
