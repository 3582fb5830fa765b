"""A catalogue of format 2, which release 0.3.0 made, opens whole and keeps its scores."""

import copy
import json
import shutil
import sqlite3
import zlib
from pathlib import Path

import numpy as np
import pytest

import jaxmer
from jaxmer.inference import pools
from jaxmer.inference.predictor import Predictor
from jaxmer.library import opening
from jaxmer.music.emotions import QUADRANTS
from tests import STORED, catalogues
from tests.conftest import read_csv

SCORES = ("status", "used", "valence", "arousal", "quadrant", "p_joy", "p_positive")


@pytest.fixture(autouse=True)
def _copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "catalogues/2", tmp_path / "copy"))


@pytest.fixture
def _same_weights(monkeypatch):
    """The default model has the name, and the width of vectors, that it had in 0.3.0."""
    name, load = read_csv(Path("bundled/songs.csv"))[-1]["model"], pools.load

    def renamed(option):
        model = copy.copy(load(option))
        if not option:
            model.name, model.widths = name, {**model.widths, "audio": 251}
        return model

    monkeypatch.setattr(pools, "load", renamed)


def moods(folder):
    """Every mood that a catalogue holds."""
    with opening.open_catalogue(Path(folder)) as opened:
        found = set()
        for store in opened.stores:
            found.update(store.counts("mood"))
            for song in store.songs():
                found |= {song.mood, song.scores["mood"], *(mood for mood, _ in song.outline)}
                found |= {line["mood"] for line in store.record(song.number)["timeline"]}
    return found - {None}


def scores(folder):
    rows = [row for table in sorted(folder.glob("songs*.csv")) for row in read_csv(table)]
    return {row["id"]: [row.get(name) for name in SCORES] for row in rows}


@pytest.mark.parametrize("name", ["bundled", "sharded"])
def test_it_is_searched_as_it_is(name, caplog):
    before = {path: path.read_bytes() for path in Path(name).glob("*.*")}
    (song,) = jaxmer.playlist(name, mood="joy")
    assert (song["id"], song["emotion"], song["tags"]) == ("music/harbour", "joy", None)
    assert song["audio"] == str(Path("music/harbour.flac").absolute())  # Both have moved.
    assert "may be listed twice" in caplog.text
    assert song in jaxmer.playlist(name, mood=song["mood"])
    assert {"sad"} <= moods(name) <= {*QUADRANTS, "neutral"}
    with pytest.raises(jaxmer.JaxmerError, match=r"has no tags.*jaxmer predict"):
        jaxmer.playlist(name, mood="calm")
    assert song["valence"] == float(scores(Path(name))["music/harbour"][2])
    found = jaxmer.similar("music/rain", name, by="lyrics")
    assert {song["id"] for song in found} == {"music/harbour", "music/live/liar"}
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("bundled", [["music"]]),
        ("sharded", [["music", "--shard=0/2"], ["music", "--shard=1/2"]]),
        ("exported", [["list.csv", "words.csv", "--model=model"]]),
    ],
)
@pytest.mark.usefixtures("_same_weights")
def test_the_next_run_keeps_its_scores(cli, name, runs):
    before = moods(name)
    shutil.copytree(STORED / "2/lyrics-export", "model")
    for flags in runs:
        _, out, errors = cli("predict", *flags, f"--out={name}", "--notranscribe")
        assert "This run scored 0 songs" in out + errors
    assert scores(Path(name)) == scores(STORED / "catalogues/2" / name)
    tables = [row for table in Path(name).glob("*.csv") for row in read_csv(table)]
    assert moods(name) == {row["mood"] for row in tables} - {""} == before
    for array in (STORED / "catalogues/2" / name).glob("*.npy"):
        np.testing.assert_array_equal(np.load(Path(name, array.name)), np.load(array))


def test_new_weights_score_it_again_with_tags(cli, monkeypatch):
    monkeypatch.setattr(pools, "load", lambda option: catalogues.WordModel())
    _, _, errors = cli("predict", "music/live", "--out=bundled", "--notranscribe")
    assert "2 songs are still scored by small" in errors
    rows = {row["id"]: row for row in read_csv(Path("bundled/songs.csv"))}
    assert {row["mood"] for row in rows.values()} <= {*QUADRANTS, ""}
    assert (rows["music/rain"]["emotion"], rows["music/rain"]["tags"]) == ("sadness", "")
    (page,) = Path("bundled/pages").glob("rain*")
    assert page.read_bytes() != (STORED / "catalogues/2" / page).read_bytes()
    cli("predict", "music", "--out=bundled", "--notranscribe")
    (song,) = jaxmer.playlist("bundled", mood="tag:party")
    row = next(row for row in read_csv(Path("bundled/songs.csv")) if row["id"] == song["id"])
    assert row["tags"].split() == sorted(song["tags"], key=song["tags"].get, reverse=True)
    assert float(row["tag_party"]) == song["tags"]["party"]


def test_its_records_have_the_fields_of_new_ones():
    (new,) = Predictor(catalogues.WordModel()).score(jaxmer.read(jaxmer.Song(lyrics="I cry")))
    with opening.open_catalogue(Path("bundled")) as opened:
        old = opened.stores[0].record(next(opened.stores[0].songs()).number)
    for part in (lambda r: r), (lambda r: r["song"]), (lambda r: r["timeline"][0]):
        assert part(old).keys() == part(new).keys()


def test_it_knows_exact_copies():
    with sqlite3.connect("bundled/catalogue.sqlite") as db:
        db.execute("UPDATE entries SET sound = 'the same'")
        db.execute("UPDATE songs SET audio = path, seconds = 4 WHERE status = 'ok'")
    assert len(jaxmer.playlist("bundled", mood=(0, 0))) == 1


@pytest.mark.usefixtures("_same_weights")
def test_a_recording_that_its_decoder_took_for_damaged_is_scored_again(cli):
    with sqlite3.connect("bundled/catalogue.sqlite") as db:
        query = "SELECT number, json FROM records JOIN songs USING (number) WHERE audio NOTNULL"
        ((number, data),) = db.execute(query).fetchall()
        record = json.loads(zlib.decompress(data))
        record["warnings"] = [f"{record['audio']} is damaged: about 1.0 s of its 4.0 s are lost"]
        data = zlib.compress(json.dumps(record).encode())
        db.execute("UPDATE records SET json = ? WHERE number = ?", [data, number])
    assert (
        "This run scored 1 song " in cli("predict", "music", "--out=bundled", "--notranscribe")[1]
    )
    assert "damaged" not in Path("bundled/songs.csv").read_text()


def test_a_catalogue_of_an_export_keeps_its_scores_and_gains_vectors(cli):
    shutil.copytree(STORED / "2/lyrics-export", "model")
    flags = ["list.csv", "words.csv", "--model=model", "--out=exported", "--notranscribe"]
    cli("predict", *flags)
    before = scores(Path("exported"))
    with pytest.raises(jaxmer.JaxmerError, match="jaxmer embed"):
        jaxmer.similar("night", "exported")
    assert cli("embed", *flags)[0] == 0
    assert "This run scored 0 songs" in "".join(cli("predict", *flags)[1:])
    assert scores(Path("exported")) == before
    first, second = jaxmer.embed(["list.csv", "words.csv"], model="model")
    (found,) = jaxmer.similar(first["id"], "exported")
    assert found["id"] == second["id"]
    assert found["similarity"] == pytest.approx(first["embedding"] @ second["embedding"], abs=2e-3)
