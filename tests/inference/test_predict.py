import json
import shutil

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import soundfile

import jaxmer
from jaxmer.inference import exports, pools, predictor
from jaxmer.music.emotions import EMOTIONS
from jaxmer.readers import discovery
from tests import ROOT, sounds

LINES = {
    "joy": "I am so happy, I love this wonderful day",
    "sadness": "I miss you and I cry, my heart is broken",
    "fear": "I am terrified, so scared of the dark",
    "anger": "I hate you, shut up, you stupid liar",
}
LRC = "".join(f"[00:0{2 * i}.00]{text}\n" for i, text in enumerate(LINES.values())) + "[00:08.00]\n"
SPANISH = "La luna se va con el sol\ny no me das tu amor\n"
RECORDING = ROOT / "examples/open-water.opus"


def predict(cli, *args):
    status, out, err = cli("predict", *args, "--json", "--notranscribe")
    return status, [json.loads(line) for line in out.splitlines()], err


def leading(shares):
    return max(shares, key=shares.get)


def test_each_line_gets_its_emotion_and_a_valence_that_agrees():
    (record,) = jaxmer.predict(jaxmer.Song(lyrics=LRC))
    lines, song = record["timeline"], record["song"]
    assert [line["emotion"] for line in lines] == list(LINES)
    assert [lines[at]["mood"] for at in (0, 1, 3)] == ["happy", "sad", "angry"]
    assert [line["valence"] > 0 for line in lines] == [True, False, False, False]
    assert [(line["start"], line["end"]) for line in lines] == [(0, 2), (2, 4), (4, 6), (6, 8)]
    assert (record["used"], tuple(song["emotions"])) == (["lyrics"], EMOTIONS)
    assert [sum(song[name].values()) for name in ("emotions", "quadrants")] == pytest.approx(
        [1, 1], abs=1e-5
    )
    assert song["by"] == {"lyrics": {"valence": song["valence"], "arousal": song["arousal"]}}


def test_a_line_with_no_feeling_is_neutral():
    (record,) = jaxmer.predict(jaxmer.Song(lyrics="The bus stops at the corner of the street"))
    song = record["song"]
    assert (song["mood"], song["emotion"], song["neutral"] > 0.5) == ("neutral", "neutral", True)


def test_what_a_song_cannot_support_is_null(tmp_path, cli):
    shutil.copy(RECORDING, tmp_path / "band.opus")
    (tmp_path / "chords.cho").write_text("[Am] [Dm] [E7]\n")
    noise = np.random.default_rng(0).normal(0, 0.1, 160_000)
    soundfile.write(tmp_path / "noise.wav", noise, 16_000)
    (tmp_path / "spanish.txt").write_text(SPANISH)
    status, (band, chords, noise, spanish), _ = predict(cli, tmp_path)
    assert (status, band["used"], chords["used"]) == (0, ["audio"], ["chords"])
    assert band["song"]["emotions"] is band["song"]["neutral"] is chords["song"]["emotions"] is None
    assert chords["song"]["arousal"] is chords["song"]["quadrants"] is None
    assert None not in (band["song"]["arousal"], chords["song"]["valence"])
    assert (noise["status"], spanish["status"]) == ("not scored", "unknown language")
    assert {*noise["song"].values(), *spanish["song"].values()} == {None}
    assert not any(row["chords"] for row in noise["timeline"])
    assert "music" in noise["warnings"][0]
    assert "--model=large" in spanish["warnings"][0]


def test_words_and_sound_give_one_answer_and_each_its_own_view():
    samples, rate = soundfile.read(RECORDING, frames=15 * 48_000)
    words, sound, both, foreign = jaxmer.predict(
        [
            jaxmer.Song(lyrics=LINES["sadness"]),
            jaxmer.Song(audio=samples, rate=rate),
            jaxmer.Song(lyrics=LINES["sadness"], audio=samples, rate=rate),
            jaxmer.Song(lyrics=SPANISH, audio=samples, rate=rate),
        ],
        transcribe=False,
    )
    for axis in ("valence", "arousal"):
        alone = [words["song"][axis], sound["song"][axis]]
        views = [both["song"]["by"][name][axis] for name in ("lyrics", "audio")]
        assert views == pytest.approx(alone, abs=1e-4)
        assert min(alone) < both["song"][axis] < max(alone)
    assert (foreign["status"], foreign["song"]) == ("ok", sound["song"])


def test_a_loop_of_calls_reads_the_weights_once(monkeypatch):
    jaxmer.predict(jaxmer.Song(lyrics=LRC))
    monkeypatch.setattr(exports, "read_weights", None)
    (record,) = jaxmer.predict(jaxmer.Song(lyrics=LINES["fear"]))
    assert record["song"]["emotion"] == "fear"


def test_only_the_open_model_is_not_for_research_alone():
    song = jaxmer.Song(sheet=f"[C]{LINES['joy']}")
    (small,), (public,) = jaxmer.predict(song), jaxmer.predict(song, model="open")
    assert (small["research_only"], small["used"]) == (True, ["chords", "lyrics"])
    assert (public["research_only"], public["used"]) == (False, ["lyrics"])


def test_what_is_no_music_is_not_transcribed():
    class Unwanted:
        def transcribe(self, samples):
            pytest.fail("what is no music was transcribed")

    noise = np.random.default_rng(0).normal(0, 0.1, 160_000)
    loaded = predictor.Predictor(pools.load("small"), Unwanted())
    ((_, (record,)),) = loaded.predict(discovery.find([jaxmer.Song(audio=noise, rate=16_000)]))
    assert record["status"] == "not scored"


def test_minor_chords_lower_valence(tmp_path):
    for name, played in {"major": "[C] [F] [G] [C]", "minor": "[Am] [Dm] [Em] [Am]"}.items():
        (tmp_path / f"{name}.cho").write_text(played)
    major, minor = (song["song"]["valence"] for song in jaxmer.predict(tmp_path))
    assert minor < 0 < major


def test_files_of_one_stem_are_one_song_as_in_a_manifest(tmp_path, cli):
    sounds.write(tmp_path / "a.mp3", sounds.band("C G Am F"))
    (tmp_path / "A.lrc").write_text(LRC)
    (tmp_path / "a.cho").write_text("[Dm]I miss you and I [A7]cry my heart is broken\n")
    (tmp_path / "cover.jpg").write_bytes(b"\xff\xd8\0")
    (tmp_path / "list.csv").write_text(
        "My songs\n\nID;Audio;Lyrics;Sheet\nx;a.mp3;A.lrc;a.cho\n", "utf-16"
    )
    (_, (joined,), _), (_, (listed,), _) = (
        predict(cli, tmp_path),
        predict(cli, tmp_path / "list.csv"),
    )
    assert joined["used"] == ["chords", "lyrics", "audio"]
    assert [line["chords"] for line in joined["timeline"]] == [[], ["D:min", "A:7"], [], []]
    assert joined | {"id": "x"} == listed


def test_a_table_of_spans_gives_the_timeline_of_its_audio(tmp_path, cli):
    sounds.write(tmp_path / "a.wav", sounds.band("C Am"))
    (tmp_path / "t.csv").write_text("path,start,end\na.wav,0,2\na.wav,2,4\n")
    _, (song,), _ = predict(cli, tmp_path / "t.csv", "--chords")
    assert [(row["end"], row["chords"]) for row in song["timeline"]] == [
        (2, ["C:maj"]),
        (4, ["A:min"]),
    ]


def test_a_column_named_lyrics_may_hold_the_words(tmp_path):
    (tmp_path / "t.csv").write_text(f'title,lyrics\nOne,"{LINES["joy"]}"\nTwo,"{LINES["fear"]}"\n')
    found = {
        song["id"]: leading(song["song"]["emotions"]) for song in jaxmer.predict(tmp_path / "t.csv")
    }
    assert found == {"One": "joy", "Two": "fear"}


@hypothesis.settings(max_examples=40, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(
    st.sampled_from(",;\t"),
    st.permutations(["id", "audio", "sheet"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.booleans(),
)
def test_a_manifest_reads_the_same_however_it_is_saved(tmp_path, separator, columns, end, shouted):
    row = {"id": "x", "audio": "sub\\a b.mp3", "sheet": "a.cho"}
    header = separator.join(columns)
    (tmp_path / "m.csv").write_text(
        end.join([header.upper() if shouted else header, separator.join(map(row.get, columns))]),
        newline="",
    )
    (entry,) = discovery.find([tmp_path / "m.csv"])
    assert (entry.id, entry.files) == ("x", (tmp_path / "sub/a b.mp3", tmp_path / "a.cho"))


def test_the_models_that_ship_are_small_and_have_cards():
    assert sum(file.stat().st_size for file in exports.SHIPPED.rglob("*")) < 40e6
    for folder in (file.parent for file in exports.SHIPPED.rglob("model.json")):
        assert all(
            part in (folder / "README.md").read_text()
            for part in ("Terms:", "## Scores", "## Limits")
        )


def test_small_weights_are_near_the_originals(tmp_path):
    rng = np.random.default_rng(0)
    table = (rng.standard_normal((1_000, 64)) * rng.lognormal(0, 3, (1_000, 1))).astype("f")
    exports.write_weights(tmp_path, {"table": table}, small=True)
    assert (tmp_path / exports.WEIGHTS).stat().st_size < table.nbytes / 3
    assert (
        np.abs(exports.read_weights(tmp_path)["table"] - table).max(1) < np.abs(table).max(1) / 250
    ).all()


def test_pooling_finds_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 5_000, 3))
    labels = (2 * a + 0.5 * b + rng.gumbel(size=a.shape)).argmax(1)
    rule = pools.LogOpinionPool.fit({"a": a, "b": b}, labels)
    weights = rule.weights
    assert weights["a+b"] == pytest.approx([2, 0.5], abs=0.1)
    b[0], a[1], b[1] = np.nan, np.nan, np.nan
    pooled = np.exp(rule.pool({"a": a, "b": b}))
    alone = np.exp(weights["a"][0] * a[0])
    np.testing.assert_allclose(pooled[0], alone / alone.sum())
    assert np.isnan(pooled[1]).all()


def test_a_song_gets_the_same_answer_alone_and_among_others():
    rng = np.random.default_rng(0)
    samples, rate = soundfile.read(RECORDING, frames=1_500_000)
    songs = [
        jaxmer.Song(audio=samples[start : start + rate * seconds], rate=rate)
        for start, seconds in zip(rng.integers(0, 200_000, 4), (8, 4, 13, 7), strict=True)
    ]
    together = jaxmer.predict(songs, transcribe=False, chords=False)
    assert len({record["song"]["valence"] for record in together}) == len(songs)
    for song, record in zip(songs, together, strict=True):
        (alone,) = jaxmer.predict(song, transcribe=False, chords=False)
        assert (alone["song"], alone["timeline"]) == (record["song"], record["timeline"])
