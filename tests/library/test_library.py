"""A catalogue follows its library, loses nothing, and opens what 0.2.0 wrote."""

import functools
import json
import os
import re
import shutil
import sqlite3
from pathlib import Path

import mediafile
import numpy as np
import pytest

from jaxmer.inference import pools, predictor
from jaxmer.library import layout, ownership, search, tables, updates
from tests import STORED, sounds
from tests.conftest import read_csv

EXPORT = f"--model={STORED / '2/lyrics-export'}"
WORDS = {
    "joy": "I am so happy, I love this wonderful day",
    "rock/sadness": "I miss you and I cry, my heart is broken",
    "rock/fear": "I am terrified, so scared of the dark",
    "pop/anger": "I hate you, shut up, you stupid liar",
}


load_once = functools.cache(pools.load)


@pytest.fixture(autouse=True)
def _models_are_loaded_once(monkeypatch):
    monkeypatch.setattr(pools, "load", load_once)


@pytest.fixture
def music(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in WORDS.items():
        write(f"music/{name}.txt", f"{text}\n{text} again\n")
    return Path("music")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture
def scored(monkeypatch):
    """The ids of the songs that have reached the model."""
    ids, score = [], predictor.Predictor.score

    def counting(self, songs, *args):
        ids.extend(song.id for song in songs)
        return score(self, songs, *args)

    monkeypatch.setattr(predictor.Predictor, "score", counting)
    return ids


@pytest.fixture
def update(cli, scored):
    """Runs `predict --out=out`, and returns all that it printed."""

    def run(*args, status=0):
        scored.clear()
        found, out, err = cli("predict", *args, "--out=out", "--notranscribe")
        assert found == status, err
        return out + err

    return run


def rows(name="songs", folder="out"):
    return [row for table in sorted(Path(folder).glob(f"{name}*.csv")) for row in read_csv(table)]


def ids():
    return sorted(row["id"] for row in rows())


def under(folder, names=WORDS):
    return sorted(f"{folder}/{name}" for name in names)


def files(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_as_if_new(cli, *args):
    """The catalogue in `out` has the rows and pages of one that is made from nothing."""
    cli("predict", *args, "--out=new", "--notranscribe", "--overwrite")
    for name in ("songs", "lines"):
        found, new = (sorted(rows(name, f), key=lambda row: row["id"]) for f in ("out", "new"))
        assert len(found) == len(new)
        for row, expected in zip(found, new, strict=True):
            assert typed(row) == pytest.approx(typed(expected), abs=1e-4)
    assert {p.name for p in Path("out").glob("pages/*")} == {
        p.name for p in Path("new").glob("pages/*")
    }


def typed(row):
    return {k: float(v) if re.fullmatch(r"-?\d[\d.e-]*", v) else v for k, v in row.items()}


def test_the_tables_keep_the_columns_of_0_2_0_and_say_what_json_says(music, cli):
    _, out, err = cli("predict", music, "--out=out", "--json")
    records = list(map(json.loads, out.splitlines()))
    for name in ("songs", "lines"):
        old = list(read_csv(STORED / f"catalogues/1/bundled/{name}.csv")[0])
        assert list(rows(name)[0])[: len(old)] == old
    assert [(r["id"], r["mood"], float(r["lyrics_valence"])) for r in rows()] == [
        (r["id"], r["song"]["mood"], r["song"]["by"]["lyrics"]["valence"]) for r in records
    ]
    assert "4 songs: 4 added" in err
    assert cli("predict", music, "--out=out", "--json")[1] == out


def test_an_unchanged_library_is_not_scored_and_nothing_is_written(music, update, scored):
    assert WORDS["joy"] not in update(music, "--html")
    before = files()
    assert "0 added, 0 changed, 0 dropped, 4 unchanged" in update(music.absolute(), music / "rock")
    assert (scored, files()) == ([], before)


def test_only_what_changed_is_scored(music, update, scored, cli):
    update(music, "--html")
    (music / "joy.txt").rename(music / "pop/glad.txt")
    (music / "rock/fear.txt").unlink()
    write(music / "rock/sadness.txt", "the sun is out and I feel fine")
    write(music / "new.txt", "we walk along the river in the rain")
    os.utime(music / "pop/anger.txt", (1, 1))
    said = update(music)
    assert sorted(scored) == ["music/new", "music/rock/sadness"]
    assert "1 added, 1 changed, 1 moved, 1 dropped, 1 unchanged" in said
    assert "Dropped: music/rock/fear" in said
    assert_as_if_new(cli, music, "--html")


def test_an_edit_that_keeps_size_and_time_is_seen(music, update, scored):
    update(music)
    status = (path := music / "joy.txt").stat()
    path.write_text(path.read_text().replace("love", "hate"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    update(music)
    assert scored == ["music/joy"]


@pytest.mark.parametrize("how", ["rename", "copy", "link"])
def test_a_library_that_moves_is_not_scored_again(music, update, scored, cli, how):
    update(music, "--html")
    if how == "copy":  # As to another disk: all the times change.
        shutil.copytree(music, "disk", copy_function=shutil.copy)
        shutil.rmtree(music)
    elif how == "link":
        Path("disk").symlink_to(music)
    else:
        music.rename("disk")
    Path("disk/rock/fear.txt").unlink()
    assert "0 added, 0 changed, 3 moved, 1 dropped" in update("disk")
    assert scored == []
    assert_as_if_new(cli, "disk", "--html")


@pytest.mark.parametrize("path", ["music", "list.csv"])
def test_a_catalogue_that_is_copied_with_its_library_follows_the_copy(
    music, update, scored, path, tmp_path_factory
):
    write("list.csv", "id,lyrics\n" + "".join(f"{name},music/{name}.txt\n" for name in WORDS))
    update(path)
    before = rows()
    os.chdir(shutil.copytree(".", tmp_path_factory.mktemp("copy"), dirs_exist_ok=True))
    assert "4 moved" in update(path)
    assert (scored, rows()) == ([], before)


def test_a_moved_library_can_be_found_a_subfolder_at_a_time(music, update, scored):
    update(music)
    music.rename("disk")
    update("disk/rock")
    assert ids() == sorted(["music/joy", "music/pop/anger", "disk/rock/fear", "disk/rock/sadness"])
    update("disk")
    assert (ids(), scored) == (under("disk"), [])


def test_a_new_tag_changes_the_row_and_not_the_scores(music, update, scored):
    path = sounds.write(music / "joy.flac", sounds.band("C G", 2))
    update(music, EXPORT)
    tags = mediafile.MediaFile(path)
    tags.update({"title": "Day", "album": "Week"})
    tags.save()
    assert "1 retagged" in update(music, EXPORT)
    row = rows()[0]
    assert (scored, row["title"], row["album"], row["audio"], row["seconds"]) == (
        [],
        "Day",
        "Week",
        "music/joy.flac",
        "4.0",
    )
    update(path, EXPORT, "--nochords")  # Naming the recording alone does not take its lyrics away.
    assert (scored, rows()[0]) == ([], row)
    sounds.write(path, sounds.band("Am F", 2))
    update(music, EXPORT)
    assert scored == ["music/joy"]


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_library_that_is_away_drops_nothing(music, update, flags):
    update(music)
    before = files()
    music.rename("away")
    update(music, *flags, status=1)
    music.mkdir()  # An empty mount point.
    assert "no songs" in update(music, *flags, status=1)
    assert files() == before


def test_a_stray_file_on_a_mount_point_drops_nothing_until_pruned(music, update):
    update(music)
    music.rename("away")
    write(music / "note.txt", "the disk is not mounted")
    for _ in range(2):
        assert "Kept 4 songs" in update(music)
    assert "4 dropped" in update(music, "--prune")
    assert ids() == ["music/note"]


@pytest.mark.parametrize("how", ["link", "mount"])
def test_a_disk_inside_the_library_that_is_away_drops_nothing(music, update, monkeypatch, how):
    if how == "link":
        (music / "rock").symlink_to((music / "rock").rename("disk").absolute())
    with monkeypatch.context() as mounted:
        mounted.setattr(os.path, "ismount", lambda path: how == "mount" and path.endswith("rock"))
        update(music)
    for file in list((music / "rock").iterdir()):
        file.unlink()
    (music / "joy.txt").unlink()
    assert "Kept 2 songs" in update(music)
    assert ids() == under("music", list(WORDS)[1:])


def test_another_path_or_a_subfolder_drops_nothing(music, update):
    update(music)
    (music / "joy.txt").unlink()
    update(music / "rock")
    update(music / "pop/anger.txt")
    assert ids() == under("music")
    write("other/copy.txt", (music / "rock/fear.txt").read_text())
    write(music / "rock/third.txt", "one more song for the road")
    update(music / "rock")
    music.rename("away")
    update("other")
    assert ids() == sorted([*under("music"), "music/rock/third", "other/copy"])


def test_files_named_by_a_pattern_are_followed(music, update):
    update(*music.glob("rock/*"))
    (music / "rock/fear.txt").unlink()
    update(*music.glob("rock/*"))
    assert ids() == ["music/rock/sadness"]


def test_a_catalogue_follows_a_manifest(music, update, scored):
    def manifest(names):
        write("list.csv", "id,lyrics\n" + "".join(f"{Path(n).name},music/{n}.txt\n" for n in names))

    manifest(WORDS)
    update("list.csv")
    manifest(list(WORDS)[1:])
    update("list.csv")
    assert (ids(), scored) == (["anger", "fear", "sadness"], [])
    (music / "rock/fear.txt").unlink()
    (music / "pop").rename("away")
    update("list.csv", status=1)
    assert {row["id"]: row["status"] for row in rows()} == {
        "anger": "ok",
        "fear": "error",
        "sadness": "ok",
    }


def test_a_bad_file_is_reported_and_tried_again(music, update):
    (music / "bad.txt").write_bytes(b"\0\1")
    for _ in range(2):
        assert update(music, status=1).count("error: ") == 1
    assert [row["status"] for row in rows()] == ["error", "ok", "ok", "ok", "ok"]
    write(music / "bad.txt", "now there are words to sing")
    update(music)
    assert [row["status"] for row in rows()] == ["ok"] * 5


@pytest.mark.parametrize("where", ["model", "append", "rewrite"])
def test_an_interrupted_run_goes_on(music, update, scored, cli, monkeypatch, where):
    def stop(*args):
        raise KeyboardInterrupt

    score, append = predictor.Predictor.score, ownership.append

    def half(database, additions):
        append(database, additions)
        for path, data in additions.items():
            os.truncate(path, path.stat().st_size - len(data) // 2)
        stop()

    if where == "rewrite":
        update(music)
        (music / "joy.txt").unlink()
    with monkeypatch.context() as patch:
        if where == "model":
            patch.setattr(predictor, "_GROUP", 2)
            patch.setattr(predictor.Predictor, "score", lambda *a: stop() if scored else score(*a))
        elif where == "append":
            patch.setattr(updates, "_COMMIT_SECONDS", float("inf"))
            patch.setattr(ownership, "append", half)
        else:
            patch.setattr(tables, "_rows", lambda _, records, labels: stop() if records else [])
        update(music, status=130)
    (music / "joy.txt").unlink(missing_ok=True)
    update(music)
    assert len(scored) == (2 if where == "model" else 0)
    assert_as_if_new(cli, music)


def test_the_users_files_are_never_destroyed(music, update):
    update(music, "--html")
    page = next(Path("out/pages").glob("joy*"))
    mine = {Path("out/songs.csv"): b"", Path("out/index.html"): b"", page: b""}
    for path in mine:
        mine[path] = b"my own note\n" + path.read_bytes()
        path.write_bytes(mine[path])
    (music / "joy.txt").unlink()
    assert "songs.csv: not as this job left it" in update(music, status=1)
    Path("out/songs.csv").rename("out/mine.txt")
    assert "index.html is not this catalogue's page" in update(music)
    assert len(rows()) == 3
    Path("out/mine.txt").rename("out/songs.csv")
    update(music, "--overwrite")
    assert len(rows()) == 3
    assert set(mine.values()) <= set(files().values())


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
@pytest.mark.parametrize("command", ["predict", "embed"])
def test_no_input_is_written_over(music, cli, command, flags):
    write("m/songs.csv", "id,lyrics\njoy,../music/joy.txt\n")
    write("m/lines.csv", "text\nwords in a table\n")
    write("list.csv", "id,lyrics\na,m/lines.csv\n")
    Path("link.csv").symlink_to("m/songs.csv")
    before = files("m")
    for path in ("m/songs.csv", "link.csv", "list.csv"):
        status, _, err = cli(command, path, "--out=m", *flags)
        assert (status, "an input is also an output" in err, "--overwrite" in err) == (
            1,
            True,
            False,
        )
    assert files("m").items() >= before.items()


def test_a_catalogue_may_lie_in_its_library(music, cli):
    for out in (music, music, music / "rock/out", music / "rock/out"):
        assert cli("predict", music, f"--out={out}", "--html")[0] == 0
        assert sorted(row["id"] for row in rows(folder=out)) == under("music")


def test_another_model_is_refused_until_overwrite(music, update):
    update(music)
    assert "holds the results of another model" in update(music, EXPORT, status=1)
    update(music, EXPORT, "--overwrite")
    assert {row["model"].split()[0] for row in rows()} == {"lyrics-export"}
    assert not list(Path("out").glob("*.bak"))


def test_a_damaged_or_newer_catalogue_gets_one_error(music, update):
    update(music)
    with sqlite3.connect("out/catalogue.sqlite") as db:
        db.execute("PRAGMA user_version = 99")
    assert "from a newer jaxmer" in update(music, status=1)
    Path("out/catalogue.sqlite").write_bytes(b"not a database" * 100)
    assert "damaged catalogue" in update(music, status=1)
    update(music, "--overwrite")
    assert ids() == under("music")


@pytest.mark.parametrize("first", [0, 1])
def test_shards_share_out_the_songs_and_follow_them(music, update, first):
    for _ in range(2):
        for part in (first, first + 1):
            update(music, f"--shard={part}/2", "--html")
        assert ids() == sorted(str(path.with_suffix("")) for path in music.rglob("*.txt"))
        assert len(list(Path("out/pages").iterdir())) == len(ids())
        assert len(search.similar("music/rock/fear", "out")) == len(ids()) - 1
        (music / "joy.txt").unlink(missing_ok=True)
    for other in (["--shard=0/3"], []):
        assert "shards of different counts" in update(music, *other, status=1)
    update(music, "--overwrite")
    assert [path.name for path in Path("out").glob("songs*")] == ["songs.csv"]


def test_no_cell_starts_a_formula_or_splits_a_row(music, update):
    for number, start in enumerate(["=1+1", "a\r=1+1", "a\n@b", "a\u2028+1+1", "\t-1+1"]):
        write(f"odd/{number}/{start}.txt", "=SUM(A1) is all that I have to say\n")
    os.chdir("odd/0")
    update(*Path().iterdir(), "..")
    assert (len(rows()), len(rows("lines"))) == (5, 5)
    cells = [
        cell
        for row in rows() + rows("lines")
        for cell in typed(row).values()
        if isinstance(cell, str)
    ]
    assert not [
        line for cell in cells for line in cell.splitlines() if line.lstrip()[:1] in list("=+-@")
    ]


def test_long_and_undecodable_names_get_pages(music, update, scored):
    names = ["𠮷" * 62, "x" * 251, os.fsdecode(b"caf\xe9")]
    for name in names:
        write(f"odd/{name}.txt", WORDS["joy"])
        update(f"odd/{name}.txt", "--html")
    update("odd", "--html")
    assert (len(list(Path("out/pages").iterdir())), scored) == (3, [])


@pytest.fixture
def old(tmp_path, monkeypatch):
    """Puts a catalogue of 0.2.0 in `out`, beside the library of which it was made."""

    def restore(name):
        monkeypatch.chdir(shutil.copytree(STORED / "catalogues/1", tmp_path / "old"))
        for path in Path().rglob("*"):
            if path.suffix == ".jsonl":
                path.write_text(path.read_text().replace("/ROOT", str(Path.cwd())))
            os.utime(path, (1_700_000_000, 1_700_000_000))
        Path(name).rename("out")
        return {row["id"]: row for row in rows() if row["status"] == "ok"}

    return restore


@pytest.mark.parametrize("name", ["bundled", "sharded"])
def test_a_catalogue_of_0_2_0_gives_playlists_as_it_is(old, cli, name):
    before, contents = old(name), files()
    (song,) = search.playlist("out", mood="joy")
    assert (song["audio"], song["valence"]) == (
        os.path.abspath("music/harbour.flac"),
        float(before["music/harbour"]["valence"]),
    )
    said = cli("similar", "music/rain.txt", "--in=out")[2]
    assert re.search("(?s)may be listed twice.*has no vectors", said)
    assert files() == contents


@pytest.mark.parametrize("moved", [False, True])
def test_a_catalogue_of_0_2_0_with_an_export_goes_on(old, update, scored, moved):
    before = old("exported")
    folder = Path("music").rename("disk" if moved else "music")
    write(folder / "new.txt", WORDS["joy"])
    (folder / "bad.txt").unlink()
    update(folder, *([] if moved else ["list.csv", "words.csv"]), EXPORT)
    assert scored == [f"{folder}/new"]
    after = {row["id"].replace("disk", "music"): row for row in rows()}
    assert (len(rows()), after.keys() - before.keys()) == (len(before) + 1, {"music/new"})
    for name, row in before.items():
        assert all(after[name][column].replace("disk", "music") == row[column] for column in row)


def test_a_catalogue_of_0_2_0_is_scored_again_and_keeps_its_old_tables(old, update, cli):
    before, table = old("bundled"), Path("out/songs.csv").read_bytes()
    (page,) = Path("out/pages").iterdir()  # Its name holds a checksum of the library's place.
    page.rename(page.with_name(layout.page_name("music/rain", os.path.abspath("music/rain.txt"))))
    said = update("music/live")
    assert "2 songs are still scored by jaxmer 0.2.0 bundled" in said
    after = {row["id"]: row for row in rows()}
    assert after["music/rain"].items() >= before["music/rain"].items()
    assert after["music/live/liar"]["model"].startswith("small")
    assert Path("out/songs.csv.bak").read_bytes() == table
    assert "still scored" not in update("music", "--html", status=1)
    assert_as_if_new(cli, "music", "--html")


def test_shards_of_0_2_0_go_on(old, update):
    before = old("sharded")
    Path("music/bad.txt").unlink()
    assert "shards of different counts" in update("music", status=1)
    for part in (1, 2):
        update("music", f"--shard={part}/2")
    assert ids() == sorted(before)
    assert {row["model"].split()[0] for row in rows()} == {"small"}


def test_embed_keeps_its_arrays_in_step_with_the_tables(music, cli, update):
    def expected():
        found = map(json.loads, cli("embed", music, "--lines")[1].splitlines())
        return {song["id"]: song for song in found}

    assert cli("embed", music, "--out=out", "--lines")[0] == 0
    (music / "joy.txt").rename(music / "rock/glad.txt")
    write(music / "pop/anger.txt", "the sun is out and I feel fine")
    update(music)
    songs = expected()
    np.testing.assert_allclose(
        np.load("out/songs.npy"), [songs[r["id"]]["embedding"] for r in rows()], atol=1e-3
    )
    lines = [songs[r["id"]]["lines"][int(r["line"]) - 1]["embedding"] for r in rows("lines")]
    np.testing.assert_allclose(np.load("out/lines.npy"), lines, atol=1e-3)
