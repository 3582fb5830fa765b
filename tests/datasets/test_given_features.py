"""Features from files and from functions, as the loader gives them to examples."""

import runpy

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxmer
from jaxmer.datasets import loader
from tests import sounds
from tests.conftest import write_csv

IDS = [str(n) for n in range(1, 25)]
VECTORS = np.random.default_rng(0).normal(size=(len(IDS), 5)).astype(np.float32)
BY_ID = dict(zip(IDS, VECTORS, strict=True))


def table(path, /, ids=IDS, **more):
    rows = [
        {"id": name, "artist": f"band {'abcdefghijkl'[n // 2]}", "label": "xy"[n % 2]}
        | {column: cells[n] for column, cells in more.items()}
        for n, name in enumerate(ids)
    ]
    return write_csv(path, rows)


def load(path, features, config="audio", inputs=("audio",), **options):
    changes = {"path": path, "features": str(features), **options}
    data = jaxmer.load_config(f"configs/{config}.py", {f"data.{k}": v for k, v in changes.items()})
    return loader.load(data.data, inputs, forms={}, smoothing=0.1)


def saved(folder, arrays, name="v"):
    np.savez(folder / f"{name}.npz", **arrays)
    return folder / f"{name}.npz"


@pytest.mark.parametrize(
    "arrays",
    [
        BY_ID | {"unused": np.array([np.nan])},
        {name: np.stack([x - 1, x + 1] * int(name)) for name, x in BY_ID.items()},
        {f"/data/audio/{name:0>3}.MP3": np.float64(x[None, None]) for name, x in BY_ID.items()},
        {"ids": np.array(IDS)[::-1], "X": VECTORS[::-1], "y": np.arange(24)},
        {"ids": np.arange(1.0, 25), "features": VECTORS[:, None]},
        {"song_id": np.array(IDS, "S"), "embeddings": VECTORS},
    ],
)
def test_each_form_of_file_gives_each_song_its_vector(arrays, tmp_path):
    found = load(table(tmp_path / "t.csv"), saved(tmp_path, arrays))
    assert found.column("song").tolist() == IDS
    np.testing.assert_allclose(found.features["v"], VECTORS, atol=1e-5)


@settings(max_examples=10, deadline=None)
@given(st.permutations(IDS), *[st.sampled_from(["{}", "{:0>4}", "{}.wav", "clips/{}.mp3"])] * 2)
def test_the_order_and_spelling_of_ids_do_not_matter(tmp_path_factory, order, ours, theirs):
    folder = tmp_path_factory.mktemp("ids")
    file = saved(folder, {theirs.format(name): BY_ID[name] for name in order})
    found = load(table(folder / "t.csv", map(ours.format, IDS)), file)
    np.testing.assert_array_equal(found.features["v"], VECTORS)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({name: BY_ID[name] for name in IDS if name != "7"}, r"missing id: 1 of 24 .*'7'.*t.csv:8"),
        (BY_ID | {"7": np.full(5, np.nan)}, "not finite: '7' has NaN"),
        (BY_ID | {"7": np.full(5, -np.inf)}, "not finite: '7' has a value of size inf"),
        (BY_ID | {"7": np.ones(6)}, "different widths: '7' is 6 wide, and '1' is 5"),
        (BY_ID | {"7": np.ones((2, 3, 5))}, r"wrong shape: '7' has \(2, 3, 5\)"),
        (BY_ID | {"7": np.ones((0, 5))}, "wrong shape: '7'"),
        (BY_ID | {"7": np.array(list("abcde"))}, "not numbers: '7'"),
        (BY_ID | {"7": np.array([[1], [1, 2]], object)}, "ragged or object array: '7'"),
        ({"ids": np.array(IDS, object), "x": VECTORS}, "ragged or object array: 'ids'"),
        ({"ids": IDS, "x": VECTORS[1:]}, r"'ids' has 24 ids, and the file has x \(23, 5\)"),
        ({"ids": ["2", *IDS[1:]], "x": VECTORS}, "id occurs twice: '2'"),
        ({f"{d}/{n}": x for n, x in BY_ID.items() for d in "ab"}, "'1' fits both 'a/1' of v.npz"),
        (BY_ID | {"frame_rate": 0}, "wrong frame_rate"),
        ({}, "no features"),
    ],
)
def test_a_fault_in_the_file_is_named(arrays, message, tmp_path):
    with pytest.raises(jaxmer.JaxmerError, match=f"v.npz: .*{message}"):
        load(table(tmp_path / "t.csv"), saved(tmp_path, arrays))


def test_what_is_no_npz_is_refused(tmp_path):
    np.save(tmp_path / "v.npy", VECTORS)
    for name, message in [("v.npy", "not a readable .npz"), ("w.npz", "no such file")]:
        with pytest.raises(jaxmer.JaxmerError, match=message):
            load(table(tmp_path / "t.csv"), tmp_path / name)
    with pytest.raises(jaxmer.JaxmerError, match="no function of that name"):
        load(tmp_path / "t.csv", "mert")


def test_ids_that_differ_by_a_zero_are_told_apart_or_refused(tmp_path):
    ids = ["012", *IDS[1:]]
    found = load(table(tmp_path / "t.csv", ids), saved(tmp_path, {"ids": ids, "x": VECTORS}))
    np.testing.assert_array_equal(found.features["v"], VECTORS)
    with pytest.raises(jaxmer.JaxmerError, match="'12' fits both '012' and '12'"):
        load(tmp_path / "t.csv", saved(tmp_path, BY_ID))


def test_a_table_that_names_files_may_have_features_by_its_ids(tmp_path):
    paths = [f"audio/{'x' * n}.mp3" for n in range(1, 25)]
    found = load(table(tmp_path / "t.csv", path=paths), saved(tmp_path, BY_ID))
    np.testing.assert_array_equal(found.features["v"], VECTORS)
    with pytest.raises(jaxmer.JaxmerError, match=r"fits both '24' of v\.npz and '1' of"):
        load(table(tmp_path / "t.csv", path=[f"{n}.mp3" for n in IDS[::-1]]), tmp_path / "v.npz")


def test_songs_with_the_same_features_share_a_group_unless_most_do(tmp_path):
    found = load(table(tmp_path / "t.csv"), saved(tmp_path, BY_ID | {"24": BY_ID["1"]}))
    assert found.examples[0].group == found.examples[-1].group
    assert found.summary.groups == 11
    codes = {"ids": IDS, "x": np.eye(3)[np.arange(24) % 3]}
    assert load(tmp_path / "t.csv", saved(tmp_path, codes)).summary.groups == 12


def test_with_the_audio_the_examples_and_folds_are_those_of_a_run_without_features(tmp_path):
    folder = sounds.class_folders(tmp_path / "songs")
    file = saved(tmp_path, {x.name: [len(x.stem), 1.0] for x in folder.glob("*/*.wav")})
    ours, plain = load(folder, file), load(folder, "")
    assert ours.examples == plain.examples
    assert (ours.folds == plain.folds).all()
    assert ours.summary.examples_fingerprint == plain.summary.examples_fingerprint


def test_two_tables_that_share_ids_take_their_own_files_or_prefixed_ids(tmp_path):
    both = f"{table(tmp_path / 'a.csv')},{table(tmp_path / 'b.csv', IDS[::-1])}"
    own = {"a": BY_ID, "b": {name: -x for name, x in BY_ID.items()}}
    joined = {f"{corpus}/{name}": x for corpus in own for name, x in own[corpus].items()}
    (folder := tmp_path / "a_against_b").mkdir()
    apart = ",".join(str(saved(folder, own[corpus], corpus)) for corpus in own)
    for features in (apart, saved(tmp_path, joined, "features")):
        found = load(both, features).features["features"]
        np.testing.assert_array_equal(found, np.vstack([VECTORS, -VECTORS[::-1]]))
    with pytest.raises(jaxmer.JaxmerError, match="'24' fits both 'a/24' and 'b/24'"):
        load(both, saved(tmp_path, BY_ID))


def test_a_corpus_needs_no_audio(tmp_path):
    rows = [{"Song": n, "Artist": f"band {n}", "Quadrant": f"Q{int(n) % 4 + 1}"} for n in IDS]
    write_csv(tmp_path / "panda_dataset_taffc_metadata.csv", rows)
    found = load(tmp_path, saved(tmp_path, BY_ID), corpus="panda4q")
    np.testing.assert_array_equal(found.features["v"], VECTORS)
    with pytest.raises(jaxmer.JaxmerError, match="no audio for this label"):
        load(tmp_path, "", corpus="panda4q")


@pytest.mark.parametrize(
    "clock",
    [
        {"frame_rate": 10, "x": np.arange(150) / 10 + 0.05},
        {"x": np.arange(100) / 10 + 0.05},  # Spread up to the last rating.
        {"x": np.arange(4, 10.5, 0.5)},  # One for each rating.
    ],
)
def test_frames_are_taken_to_the_times_of_ratings(clock, tmp_path):
    times = np.arange(4, 10.5, 0.5)
    rows = [{"id": n, "time": t, "valence": t, "arousal": n} for n in IDS for t in times]
    arrays = clock | {"ids": IDS, "x": clock["x"][None, :, None] + np.zeros((24, 1, 1))}
    options = {"target": "valence_arousal_over_time", "lag_seconds": 1.0}
    found = load(write_csv(tmp_path / "t.csv", rows), saved(tmp_path, arrays), **options)
    np.testing.assert_allclose(found.features["v"][5, 2:, 0], times[2:] - 1, atol=0.01)


def test_a_segment_gets_the_mean_of_its_frames(tmp_path):
    spans = [(0, 2, "x"), (6, 10, "y")]
    rows = [{"id": n, "start": a, "end": b, "label": c} for n in IDS for a, b, c in spans]
    path, arrays = write_csv(tmp_path / "t.csv", rows), dict.fromkeys(IDS, np.arange(12)[:, None])
    found = load(path, saved(tmp_path, arrays | {"frame_rate": 1}))
    assert found.features["v"][:2, 0].tolist() == [0.5, 7.5]
    with pytest.raises(jaxmer.JaxmerError, match="'1' end at 6 s, and its labels at 10 s"):
        load(path, saved(tmp_path, arrays | {"frame_rate": 2}))


def test_a_manifest_keeps_its_words_where_audio_or_all_files_are_missing(tmp_path):
    words = [f"la la la {n}" * (n != "3") for n in IDS]
    path = table(tmp_path / "t.csv", lyrics=words, audio=[f"{n}.mp3" * (n != "3") for n in IDS])
    found = load(path, saved(tmp_path, BY_ID), "fusion", ("lyrics", "audio"))
    order = np.argsort([int(name.removesuffix(".mp3")) for name in found.column("song")])
    np.testing.assert_array_equal(found.features["v"][order], VECTORS)
    assert found.column("text")[order].tolist() == words


FUNCTION = """
import functools, jaxmer, numpy as np
GAIN, calls = 2, []
@functools.cache
def offset():
    return 1
@jaxmer.register_features("audio", sample_rate=8_000)
def level(audio):
    calls.append(1)
    return [GAIN * audio.std() + offset() + np.load(WEIGHTS), len(audio)]
"""


def test_a_function_is_called_again_only_if_it_or_the_audio_has_changed(tmp_path):
    folder = sounds.class_folders(tmp_path / "songs", artists=4)
    np.save(weights := tmp_path / "weights.npy", 0)

    def run(source):
        (tmp_path / "f.py").write_text(f"WEIGHTS = {str(weights)!r}\n{source}")
        calls = runpy.run_path(str(tmp_path / "f.py"))["calls"]
        return load(folder, "level"), len(calls)

    first, calls = run(FUNCTION)
    samples = soundfile.read(first.examples[0].path)[0]
    assert calls == 8
    np.testing.assert_allclose(first.features["level"][0], [2 * samples.std() + 1, 4_800], 0.01)
    assert load(folder, "level").fingerprints == first.fingerprints
    assert run(f"# A comment.\n{FUNCTION}\ndef other(): pass")[1] == 0
    for old, new in [("GAIN, calls = 2", "GAIN, calls = 3"), ("return 1", "return 2")]:
        edited, calls = run(FUNCTION.replace(old, new))
        assert calls == 8
        assert edited.fingerprints != first.fingerprints
    soundfile.write(first.examples[0].path, samples / 2, 16_000)
    assert run(FUNCTION)[1] == 1
    np.save(weights, 5)
    assert run(FUNCTION)[1] == 8
    for new, message in [("np.nan", "not finite: .*band a"), ("1 / 0", "failed: on .*ZeroDiv")]:
        with pytest.raises(jaxmer.JaxmerError, match=f"the function level: {message}"):
            run(FUNCTION.replace("return 1", f"return {new}"))


def test_a_function_of_lyrics_is_given_each_segment(tmp_path):
    @jaxmer.register_features("lyrics")
    def letters(text):
        return [len(text)]

    path = table(tmp_path / "t.csv", text=["la" * int(n) for n in IDS])
    found = load(path, "letters", "lyrics", ["lyrics"])
    assert found.features["letters"][:, 0].tolist() == [2 * int(n) for n in IDS]
    with pytest.raises(jaxmer.JaxmerError, match="sample_rate"):
        jaxmer.register_features("audio")
