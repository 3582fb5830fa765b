"""The clips that the loader cuts from recordings and songs, and the copies among them."""

import json

import numpy as np
import pytest
import soxr
from ml_collections import ConfigDict

import jaxmer
from jaxmer import storage
from jaxmer.datasets import audio_duplicates, corpora, loader, stem_data
from jaxmer.datasets import songs as song_loader
from jaxmer.datasets.audio_store import AudioStore
from jaxmer.datasets.dataset import Dataset
from jaxmer.errors import FileError
from jaxmer.features import harmony
from jaxmer.music import chords, synthesiser
from jaxmer.readers import audio, discovery
from tests import sounds


def section(job, path, **changes):
    defaults = jaxmer.load_config(f"configs/{job}.py").data.to_dict()
    return ConfigDict(defaults | {"path": str(path)} | changes)


def load(path, stored=None, **changes):
    return loader.load(section("audio", path, **changes), ["audio"], stored=stored)


def fuse(path, **changes):
    data = section("fusion", path, **changes)
    return loader.load(data, data.modalities.split(","))


def sung(seed, seconds=3.0):
    """A performance of one and the same tune."""
    size, cast = int(seconds * synthesiser.RATE), chords.cast_all(("C", "G", "Am"))
    rng = np.random.default_rng(seed)
    voice = synthesiser.sing("lamps along the harbour wall", cast, size, synthesiser.Manner(), rng)
    return (0.2 * voice / np.abs(voice).max()).astype("f")


def tones(folder, count=6, seconds=2.0, name="{}.wav"):
    for n in range(count):
        sounds.write(folder / name.format(n + 1), sounds.tone(300 + 50 * n, seconds))
    return folder


def test_class_folders_keep_artists_whole_and_skip_bad_files(tmp_path):
    sounds.class_folders(tmp_path)
    sounds.write(tmp_path / "low/silent.wav", np.zeros(9_000))
    (tmp_path / "low/broken.flac").write_bytes(b"fLaC and no more")
    data = load(tmp_path, folds=5)
    found = data
    assert found.summary.skipped == {"corrupt audio": 1, "silent audio": 1}
    assert (found.summary.label_counts, found.summary.notes) == ({"high": 10, "low": 10}, [])
    assert ((found.folds == "test").sum(0) == 1).all()
    assert len(set(zip(found.column("artist"), found.tested_in, strict=True))) == 10
    original = audio.open_sound(tmp_path / found.examples[3].path).mono(16_000)
    expected = soxr.resample(original, 16_000, 12_000)[100:7_000]
    np.testing.assert_allclose(data.forms["mixture"].read(3, 100, 7_000)[:, 0], expected, atol=1e-4)
    assert Dataset.from_json(json.loads(json.dumps(found.to_json()))).to_json() == found.to_json()

    stored = list((storage.cache_folder() / "recordings").rglob("samples.pcm"))
    assert stored
    for file in stored:
        file.write_bytes(bytes(file.stat().st_size))
    again = load(tmp_path, folds=5).forms["mixture"].read(3, 100, 7_000)[:, 0]
    np.testing.assert_allclose(again, expected, atol=1e-4)


def test_models_of_two_sample_rates_have_the_same_examples(tmp_path):
    for label in ("calm", "tense"):
        tones(tmp_path / label, seconds=2.0001 + len(label) / 1_000)

    def fingerprint(rate):
        found = loader.load(section("audio", tmp_path), ["audio"], rate=rate)
        return found.summary.examples_fingerprint, found.column("end").tolist()

    (of_cnn, ends), (of_musicnn, other_ends) = fingerprint(12_000), fingerprint(16_000)
    assert (of_cnn == of_musicnn, ends == other_ends) == (True, False)
    sounds.write(tmp_path / "calm/1.wav", sounds.tone(1_234, 2.0041))
    assert fingerprint(12_000)[0] != of_cnn


def test_a_table_cuts_segments_and_names_one_past_the_end(tmp_path):
    rows = ["My clips", "", "ID;Start;End;Emotion;Artist"]
    for n in range(6):
        samples = np.append(sounds.tone(300 + n, 1), sounds.tone(900, 1))
        sounds.write(tmp_path / f"s{n}.flac", samples)
        rows += [f"s{n};0;1;Calm;a{n}", f"S{n}.flac;0:01.00;2;tense;a{n}"]
    (tmp_path / "t.csv").write_text("\r\n".join([*rows, "s0;5;6;calm;a0"]), "utf-16")
    data = load(tmp_path / "t.csv")
    assert (data.summary.skipped, data.summary.groups) == ({"segment past the end": 1}, 6)
    for number, label in enumerate(data.plain()):
        peak = np.abs(np.fft.rfft(data.forms["mixture"].read(number, 0, 12_000)[:, 0])).argmax()
        assert (peak == 900) == (label == "tense") == (data.examples[number].start == 1)


def test_synced_lyrics_cut_the_audio_and_its_chords_as_predict_does(tmp_path):
    for n in range(8):
        song = sounds.write(tmp_path / "ab"[n % 2] / f"s{n}.wav", sounds.tone(300 + n, 4))
        song.with_suffix(".lrc").write_text("[00:00.50]one\n[00:01.50]two\n[00:02.50]three\n[00:03.50]\n")  # fmt: skip
        song.with_suffix(".cho").write_text("[C]one\n[G7]two\n[Am]three\n")
    text = [(s.start, s.end, s.text) for s in jaxmer.read(tmp_path / "a/s0.lrc")[0].segments(2)]
    for data in (load(tmp_path, segment_seconds=2.0), fuse(tmp_path, segment_seconds=2.0)):
        assert [(e.start, e.end, e.text) for e in data.examples if e.song == "a/s0"] == text
    (piece,) = song_loader.load(next(discovery.find([tmp_path / "a"])))
    _, one, two, three = harmony.in_context(piece.casts, piece.chords)
    np.testing.assert_allclose(data.chords[:2], [(one + two) / 2, three])
    assert three[0] == pytest.approx((1 + 1 / 3) / 2)  # Its own share of minor, and the song's.


def test_copies_are_found_by_sound_and_performances_are_not(tmp_path):
    takes = [sung(seed) for seed in range(4)] + [sounds.tone(440, 1), sounds.tone(441, 1)]
    takes.append(np.random.default_rng(0).normal(0, 0.1, 32_000).astype("f"))
    changed = [
        ("opus", takes[0][3_217:], 16_000),
        ("mp3", soxr.resample(0.05 * takes[1], 16_000, 44_100), 44_100),
        ("m4a", np.pad(-takes[2], (11_111, 0)), 16_000),
        ("flac", soxr.resample(takes[3], 16_000, 8_000)[:-4_000], 8_000),
        ("mp3", takes[4], 16_000),
        ("flac", takes[5] / 2, 16_000),
        ("mp3", takes[6][777:], 16_000),
    ]
    files = [sounds.write(tmp_path / f"{n}.wav", take) for n, take in enumerate(takes)]
    files += [sounds.write(tmp_path / f"{n}.{c[0]}", *c[1:]) for n, c in enumerate(changed)]
    heard = AudioStore.of([audio.open_sound(file).mono(12_000)[:, None] for file in files])
    assert audio_duplicates.find(heard, 12_000, range(14)) == [(n, n + 7) for n in range(7)]


@pytest.mark.parametrize("read", [load, fuse])
def test_no_recording_lies_on_both_sides(tmp_path, read):
    for n in range(8):
        sounds.write(tmp_path / "ab"[n % 2] / f"Band {n} - x{n}.wav", take := sung(n, 1.5))
        sounds.write(tmp_path / "ab"[n % 2] / f"Various - y{n}.flac", take[500:] / 2)
    found = read(tmp_path, folds=5)
    assert len(set(zip([e.song[-1] for e in found.examples], found.tested_in, strict=True))) == 8
    assert found.summary.groups == 8
    assert "in 8 cases, such as a/Band 0 - x0 and a/Various - y0" in found.summary.notes[0]


def test_a_given_split_loses_the_copies_of_its_test_recordings(tmp_path):
    tones(tmp_path, 8, 0.5)
    sounds.write(tmp_path / "9.flac", sounds.tone(300, 0.5))
    parts = ["test"] * 2 + ["validation"] * 2 + ["train"] * 5
    rows = [f"{n + 1},{'ab'[n % 2]},{part}" for n, part in enumerate(parts)]
    (tmp_path / "t.csv").write_text("\n".join(["id,mood,split", *rows]))
    for data in (load(tmp_path), fuse(tmp_path), fuse(tmp_path / "t.csv")):
        assert data.folds[0].tolist() == [*parts[:-1], ""]


def test_stems_of_one_recording_stay_together(tmp_path):
    sounds.stem_folders(tmp_path)
    for stem in ("vocals", "accompaniment"):
        samples = audio.open_sound(tmp_path / f"a_1/{stem}.wav").mono(16_000)
        sounds.write(tmp_path / f"z_1/{stem}.flac", samples[300:] / 2)
    data = stem_data.load(section("separation", tmp_path))
    assert (data.summary.groups, data.folds[0, 0]) == (6, data.folds[0, -1])
    assert "a_1 and z_1" in data.summary.notes[0]


def test_a_run_of_an_older_release_keeps_its_split_unless_its_data_changed(tmp_path):
    sounds.class_folders(tmp_path, 6)
    data = load(tmp_path)
    record = data.to_json() | {"grouping": 1}
    clips = zip(data.keys["mixture"], data.plain(), strict=True)
    record["summary"]["examples_fingerprint"] = storage.digest(  # As 0.2.0 made it.
        [[key, 0, 7_200, label] for key, label in clips]
    )
    for row, other in zip(record["examples"], [r["parts"] for r in record["examples"]][::-1], strict=True):  # fmt: skip
        row["parts"] = other
    resumed = load(tmp_path, record)
    assert (resumed.to_json(), resumed.fingerprints) == (record, {})
    sounds.write(tmp_path / "low/band a - low.wav", sounds.tone(200))
    assert "clips" in load(tmp_path, record).fingerprints  # Which the workdir then refuses.


RATINGS = [[n / 10, -n / 10] for n in range(1, 7)]
MOMENTS = [(n, t / 2, n + t, n - t) for n in range(1, 7) for t in range(2, 6)]


def write_deam(folder):
    """In the layout in which DEAM is published."""
    tones(folder / "MEMD_audio", seconds=3.0)
    (folder / "annotations/dynamic").mkdir(parents=True)
    rows = [f"{n},{v},0.1,{a},0.2" for n, (v, a) in enumerate(RATINGS, 1)]
    header = "song_id, valence_mean, valence_std, arousal_mean, arousal_std"
    static = folder / "annotations/static_annotations_averaged_songs_1_2000.csv"
    static.write_text("\n".join([header, *rows]))
    for name, column in (("valence", 2), ("arousal", 3)):
        rows = [[n, *(m[column] for m in MOMENTS if m[0] == n), ""] for n in range(1, 7)]
        header = ["song_id", *(f"sample_{ms}ms" for ms in range(1_000, 3_001, 500))]
        text = "\n".join(",".join(map(str, row)) for row in [header, *rows])
        (folder / f"annotations/dynamic/{name}.csv").write_text(text)
    rows = [f"{n},\tBand {min(n, 5)}\t,An album,A title,rock,tag,another tag" for n in range(1, 7)]
    (folder / "annotations/metadata_2014.csv").write_text("\n".join(["Id,Artist,Album,Track,Genre", *rows]))  # fmt: skip


def write_long(folder):
    tones(folder, seconds=3.0, name="00{}.wav")
    rows = [f"{n};Band {min(n, 5)};{v};{a}" for n, (v, a) in enumerate(RATINGS, 1)]
    text = "\n".join(["ID;Artist;Valence;Arousal", *rows])
    (folder / "songs.csv").write_text(text.replace(".", ","))
    rows = [f"{n},{t},{v + d},{a},{d}" for n, t, v, a in MOMENTS[::-1] for d in (-1, 1)]
    (folder / "dynamic.csv").write_text("\n".join(["id,time,valence,arousal,rater", *rows]))


@pytest.mark.parametrize(
    ("write", "read", "corpus"),
    [(write_deam, load, "deam"), (write_deam, fuse, ""), (write_long, load, ""), (write_long, fuse, "deam")],
)  # fmt: skip
def test_ratings_of_clips_and_of_moments(tmp_path, write, read, corpus):
    write(tmp_path)
    options = {"corpus": corpus} | ({"modalities": "audio"} if read is fuse else {})
    whole = read(tmp_path, target="valence_arousal", **options)
    assert (whole.plain(), whole.summary.groups) == (RATINGS, 5)

    options |= {"target": "valence_arousal_over_time", "lag_seconds": 0.5, "segment_seconds": 1.0}
    moving = read(tmp_path, **options)
    first = np.argsort([int(e.song.rpartition("/")[2]) for e in moving.examples], kind="stable")[:2]
    assert [(moving.examples[n].start, moving.examples[n].end) for n in first] == [(0.5, 1.5), (1.5, 2.5)]  # fmt: skip
    assert moving.labels[first].tolist() == [[[3, -1], [4, -2]], [[5, -3], [6, -4]]]
    assert (moving.frame_seconds, moving.summary.groups) == (0.5, 5)


@pytest.mark.parametrize(
    ("table", "target", "message"),
    [
        ("id,time,valence,arousal\n1,0,1,1\n1,1,1,1", "valence_arousal", "it rates moments"),
        ("id,valence,arousal\n1,0,high", "valence_arousal", "t.csv:2: unreadable arousal"),
        ("id,valence,arousal\n1,0,1\n1,1,1", "valence_arousal", "t.csv:3: two labels"),
        ("id,valence,arousal\n1,0,1", "valence_arousal_over_time", "t.csv:1: missing column"),
        ("id,time,valence,arousal\n1,soon,1,1", "valence_arousal_over_time", "t.csv:2: unreadable time"),
        ("id,time,valence,arousal\n1,500,1,1\n1,501,1,1", "valence_arousal_over_time", "past the end"),
        ("id,sample_0ms\n1,0", "valence_arousal_over_time", "no table of valence"),
    ],
)  # fmt: skip
def test_faults_in_ratings_are_named(tmp_path, table, target, message):
    (tones(tmp_path, 1) / "t.csv").write_text(table)
    with pytest.raises(FileError, match=message):
        load(tmp_path / "t.csv", target=target)


def test_mirex_like_as_published_and_a_manifest_with_a_bad_file(tmp_path):
    root = tmp_path / "dataset"
    tones(root / "Audio", 7, 0.5, "00{}.mp3")
    (root / "Audio/007.mp3").write_text("no sound")
    (root / "Lyrics").mkdir()
    (root / "Lyrics/002.txt").write_text("Lamps along\r\nthe wall\r\n")
    (root / "clusters.txt").write_text("Cluster 1\r\nCluster 2\r\n" * 3 + "Cluster 1\r\n")
    (root / "categories.txt").write_text("Rowdy\nFun\n" * 3 + "Rowdy\n")
    rows = [f"Song {n};Brown, Ruth {n};Album;00{n}.mp3;" for n in range(1, 8)]
    (root / "dataset info.csv").write_text("\n".join(["Title;Artist;Album;Filename;", *rows]), "utf-16")  # fmt: skip
    data = fuse(tmp_path, corpus="mirex_like", modalities="lyrics,audio", label_column="adjective")
    assert data.plain() == ["rowdy", "fun"] * 3
    assert data.examples[1].text == "Lamps along\nthe wall"
    assert data.summary.skipped == {"corrupt audio": 1}
    assert corpora.read("mirex_like", str(tmp_path))[1].lines[0].label == "cluster 2"

    rows = [f"s{n},Audio/00{n}.mp3,,{n},{-n}" for n in range(1, 7)] + ["s7,,Lyrics/002.txt,7,-7"]
    (root / "list.csv").write_text("\n".join(["id,audio,lyrics,valence,arousal", *rows]))
    data = fuse(root / "list.csv", modalities="lyrics,audio", target="valence_arousal")
    assert data.plain() == [[n, -n] for n in range(1, 8)]
    assert data.has_audio.tolist() == [True] * 6 + [False]


@pytest.mark.slow
def test_real_originals_meet_their_copies_and_singers_of_one_tune_do_not(corpus):
    originals = sorted(corpus("panda4q_originals").glob("*/*.mp3"))[::4]
    copies = [next(corpus("panda4q").glob(f"*/{file.stem}.*")) for file in originals]
    tunes = sorted(corpus("ravdess_song").rglob("03-02-03-01-01-*"))
    heard = [audio.open_sound(f).mono(12_000)[:, None] for f in (*originals, *copies, *tunes)]
    found = audio_duplicates.find(AudioStore.of(heard), 12_000, range(len(heard)))
    assert found == [(n, n + len(copies)) for n in range(len(copies))]
    assert len(tunes) > 40


def test_fusion_keeps_a_row_with_no_lyrics_and_counts_a_missing_recording(tmp_path):
    cells = ["", "No lyrics found", "[00:00.50]we sail {}", "we row {}"] * 3
    rows = ["audio,lyrics,mood", "gone.wav,we wait,calm"]
    for n, cell in enumerate(cells):
        sounds.write(tmp_path / f"{n}.wav", sung(n), synthesiser.RATE)
        rows.append(f"{n}.wav,{cell.format(n)},{'calm' if n < 6 else 'wild'}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    found = fuse(tmp_path / "t.csv")
    words = ["", "", "we sail {}", "we row {}"] * 3
    assert [x.text for x in found.examples] == [text.format(n) for n, text in enumerate(words)]
    assert found.plain() == ["calm"] * 6 + ["wild"] * 6
    assert found.summary.skipped["no such file or directory"] == 1
