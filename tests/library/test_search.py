"""`embed`, `similar` and `playlist`, against plain NumPy and real players."""

import collections
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxmer
from jaxmer.inference import pools, predictor
from jaxmer.library import embeddings, playlists, search
from jaxmer.library.duplicates import Fingerprint
from jaxmer.music.songs import Song
from tests import catalogues, sounds
from tests.catalogues import made_up

WORDS = {
    "glad": "I am so happy, I love this wonderful day\nwe laugh and dance in the sun",
    "gladder": "what a wonderful happy day, I love you\nwe dance and we laugh all night",
    "sad": "I miss you and I cry, my heart is broken\nalone in the cold and lonely rain",
}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    return folder, made_up(folder, 300, shards=2)


@pytest.mark.parametrize("by", ["audio", "lyrics", "both"])
def test_similar_ranks_by_the_mean_cosine(large, by):
    folder, records = large
    query = next(r for r in records if len(r["vectors"]) == 2)
    inputs = embeddings.inputs_of(by)
    cosines = np.array(
        [
            [r["vectors"][n] @ query["vectors"][n] if n in r["vectors"] else np.nan for n in inputs]
            for r in records
        ]
    )
    scores = np.where(np.isnan(cosines), np.nanmean(cosines, 0), cosines).mean(1)
    expected = {
        r["id"]: s
        for r, s, c in zip(records, scores, cosines, strict=True)
        if r is not query and not np.isnan(c).all()
    }
    found = search.similar(query["audio"], folder, count=1_000, by=by)
    assert {song["id"]: song["similarity"] for song in found} == pytest.approx(expected, abs=1e-3)
    assert [s["similarity"] for s in found] == sorted(
        (s["similarity"] for s in found), reverse=True
    )


@pytest.mark.parametrize(("mood", "group"), [("fear", "emotions"), ("Relaxed", "quadrants")])
def test_a_playlist_has_the_strongest_recordings_of_a_mood(large, mood, group):
    folder, records = large
    strengths = {
        r["id"]: max(shares.values()) * (1 - r["song"]["neutral"] if group == "emotions" else 1)
        for r in records
        if r["audio"]
        and (shares := r["song"][group])
        and max(shares, key=shares.get) == mood.lower()
        and (group == "emotions" or r["song"]["mood"] != "neutral")
    }
    found = [song["id"] for song in search.playlist(folder, mood=mood, count=1_000)]
    assert found == sorted(strengths, key=strengths.get, reverse=True)
    assert found


def listed(cli, *args):
    status, out, err = cli(*args, "--json")
    assert (status, err) == (0, "")
    return list(map(json.loads, out.splitlines()))


@pytest.mark.parametrize(
    ("flags", "tags"),
    [
        (["--mood=CALM"], ["calm"]),
        (["--mood=party"], ["party"]),  # No song reaches 0.5.
        (["--mood=tag:Happy"], ["happy"]),
        (["--mood=happy, Dreamy"], ["happy", "dreamy"]),
        (["--mood=calm", "--mood=party"], ["calm", "party"]),
    ],
)
def test_a_playlist_of_tags_has_the_likely_songs_or_the_top_fifth(large, cli, flags, tags):
    folder, records = large
    means = {
        r["id"]: statistics.geometric_mean(r["song"]["tags"][tag] or 1e-99 for tag in tags)
        for r in records
        if r["audio"]
    }
    size = max(48, sum(mean >= 0.5 for mean in means.values()))
    found = listed(cli, "playlist", folder, *flags, "--count=999")
    assert [means[song["id"]] for song in found] == sorted(means.values(), reverse=True)[:size]
    assert search.playlist(folder, mood=[f"tag:{tag}" for tag in tags], count=999) == found


def test_a_mood_narrows_a_tag_and_happy_alone_is_the_mood(large):
    assert {song["mood"] for song in search.playlist(large[0], mood="happy")} == {"happy"}
    songs = search.playlist(large[0], mood="relaxed,calm")
    assert {(song["mood"], song["tags"]["calm"] >= 0.5) for song in songs} == {("relaxed", True)}


def test_a_cap_leaves_each_artist_their_best_songs(tmp_path, cli):
    songs = list(catalogues.records(tmp_path, 40))
    for song, artist in zip(songs, itertools.cycle(["Ann", "ANN", "Bo", "Ann; Bo", "Cy", None])):
        song["artist"] = artist
    catalogues.write(tmp_path, songs, shards=2)
    for command in (
        ["playlist", tmp_path, "--near=0,0"],
        ["similar", songs[0]["id"], f"--in={tmp_path}"],
    ):
        expected, counts = [], collections.Counter()
        for song in listed(cli, *command, "--count=99"):
            artists = re.findall(r"\w+", (song["artist"] or "").lower())
            if all(counts[artist] < 2 for artist in artists):
                counts.update(artists)
                expected.append(song)
        assert listed(cli, *command, "--count=99", "--per-artist=2") == expected
    path = search.playlist(tmp_path, mood="sad", to="happy", per_artist=1)
    credits = "".join(song["artist"] or "" for song in path).lower()
    assert [credits.count(name) for name in ("ann", "bo", "cy")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("credits", "size"),
    [
        (["Ann", "Ann feat. Bo", "Ann & Cy", "ANN (ft. Di)"], 1),
        (["AC/DC", "AC-DC", "ACDC"], 1),
        (["Bj\u00f6rk", "Bjo\u0308rk", "Bjork"], 1),
        (["The Cure", "Cure, The", "Cure"], 1),
        (["Ann & Her Orchestra", "Bo & Her Orchestra"], 2),
        (["Various Artists", "Various Artists", "Unknown Artist", "Unknown Artist"], 4),
    ],
)
def test_a_cap_knows_an_artist_by_any_spelling(tmp_path, credits, size):
    songs = catalogues.records(tmp_path, len(credits))
    catalogues.write(tmp_path, [s | {"artist": c} for s, c in zip(songs, credits, strict=True)])
    assert len(search.playlist(tmp_path, mood=(0, 0), per_artist=1)) == size


def test_a_copy_with_no_artist_counts_for_that_of_its_other_copy(tmp_path):
    songs = list(catalogues.records(tmp_path, 3))
    for song, artist, bits in zip(songs, ["Ann", None, "Ann"], [b"a", b"a", b"\x9e"], strict=True):
        song |= {"artist": artist, "fingerprint": Fingerprint(bits * 128, 8, 1 + (not artist))}
    catalogues.write(tmp_path, songs)
    assert [len(search.playlist(tmp_path, mood=(0, 0), per_artist=n)) for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize("how", ["move both", "copy both", "move the catalogue"])
def test_searches_follow_a_library_that_has_moved_with_its_catalogue(tmp_path, monkeypatch, how):
    old, new = tmp_path / "old", tmp_path / "new/deeper"
    songs = list(catalogues.records(old, 3))
    songs[2]["audio"] = str(tmp_path / "another disk/2.wav")
    for song in songs:
        sounds.write(Path(song["audio"]), sounds.tone(440))
    catalogues.write(old, songs)
    shutil.copytree(old, new)
    if how != "copy both":
        shutil.rmtree(old if how == "move both" else new / "music")
    monkeypatch.setenv("HOME", str(new))
    music = (old if how == "move the catalogue" else new) / "music"
    search.similar(music / "0.wav", "~", out="~/a.m3u8")
    expected = {str(music / "1.wav"), songs[2]["audio"]}
    assert set((new / "a.m3u8").read_text().splitlines()[2::2]) == expected
    found = {song["audio"] for song in search.playlist(new, mood=(0, 0), relative_to=music)}
    assert found == {"0.wav", "1.wav", os.path.relpath(songs[2]["audio"], music)}


@pytest.mark.parametrize("inputs", [1, 2])
def test_several_seeds_give_the_mean_of_their_similarities(large, cli, inputs):
    folder, records = large
    both = next(r for r in records if len(r["vectors"]) == 2)
    other = next(r for r in records if len(r["vectors"]) == inputs and r is not both)
    seeds = [both["audio"], other["id"]]
    each = [{s["id"]: s["similarity"] for s in search.similar(x, folder, count=999)} for x in seeds]
    found = listed(cli, "similar", *seeds, f"--in={folder}", "--count=999")
    expected = {name: (each[0][name] + each[1][name]) / 2 for name in each[0].keys() & each[1]}
    found = {song["id"]: song["similarity"] for song in found}
    assert found.keys() == (each[0].keys() | each[1]) - {both["id"], other["id"]}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-4)


def test_a_relative_playlist_plays_wherever_its_library_is(tmp_path, cli):
    songs = list(catalogues.records(tmp_path / "home", 3))
    songs[1]["audio"] = str(tmp_path / "home/music/#1 hit.wav")
    for song in songs:
        sounds.write(Path(song["audio"]), sounds.tone(440))
    catalogues.write(tmp_path, songs)
    (tmp_path / "link").symlink_to(tmp_path / "home/music")
    commands = {
        "home/music/lists": ["similar", songs[0]["id"], f"--in={tmp_path}"],
        "link": ["playlist", tmp_path, "--near=0,0"],
    }
    for place, command in commands.items():
        flags = f"--out={tmp_path / place}/a.m3u8", f"--relative-to={tmp_path / place}"
        assert cli(*command, *flags)[0] == 0
    moved = (tmp_path / "home/music").rename(tmp_path / "server")
    assert set((moved / "a.m3u8").read_text().splitlines()[2::2]) == {
        "0.wav",
        "./#1 hit.wav",
        "2.wav",
    }
    entries = (moved / "lists/a.m3u8").read_text().splitlines()[2::2]
    assert [(moved / "lists" / entry).is_file() for entry in entries] == [True, True]


def test_a_playlist_near_a_point(large, cli):
    folder, records = large
    distances = {
        r["id"]: np.hypot(r["song"]["valence"] + 0.3, r["song"]["arousal"] - 0.2)
        for r in records
        if r["audio"]
    }
    out = cli("playlist", folder, "--near=-0.3,0.2", "--count=7", "--json")[1]
    assert [json.loads(line)["id"] for line in out.splitlines()] == sorted(
        distances, key=distances.get
    )[:7]


def test_a_path_leads_from_one_mood_to_another_by_small_steps(large):
    songs = search.playlist(large[0], mood="sad", to="happy", count=12)
    places = np.array([(song["valence"], song["arousal"]) for song in songs])
    assert len({song["id"] for song in songs}) == 12
    assert places[0].max() < -0.3 < 0.3 < places[-1].min()
    assert (
        np.linalg.norm(np.diff(places, axis=0), axis=1).max()
        < np.linalg.norm(places[-1] - places[0]) / 4
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (
            ["--mood=groovy"],
            "unknown mood 'groovy'; known moods: happy, angry, sad, relaxed, neutral; emotions: sadness",
        ),
        (["--mood=calm,groovy"], "tags: calm, dreamy, happy, party"),
        (["--mood=,"], "unknown mood ','"),
        (["--mood=sad,relaxed"], "has the mood sad and the mood relaxed"),
        (["--mood=sad", "--per-artist=0"], "--per-artist must be at least 1"),
        (["--near=1"], "a valence and an arousal"),
        (["--near=nan,0"], "a valence and an arousal"),
        (["--near=sad"], "a valence and an arousal"),
        (["--from=sad"], "give one of"),
        (["--mood=sad", "--out=~nobody at all.txt"], "must end in .m3u8"),
        (["--mood=sad", "--count=0"], "at least 1"),
        (
            ["--mood=sad", "--out=CATALOGUE/catalogue-0-of-2.sqlite", "--overwrite"],
            "must end in .m3u8",
        ),
    ],
)
def test_a_bad_request_gets_one_error(large, cli, args, message):
    status, out, err = cli(
        "playlist", large[0], *(a.replace("CATALOGUE", str(large[0])) for a in args)
    )
    assert (status, out, err.count("\n"), message in err) == (1, "", 1, True)


def test_searches_import_no_jax(large):
    folder, records = large
    program = (
        "import sys; from jaxmer.main import main\n"
        f"assert not main(['similar', {records[0]['id']!r}, '--in={folder}'])\n"
        f"assert not main(['playlist', '{folder}', '--from=sad', '--to=joy'])\n"
        "assert not {'jax', 'scipy', 'av'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.skipif(not shutil.which("sox"), reason="needs sox, which reads playlists")
def test_a_player_opens_the_playlist_and_titles_stay_titles(tmp_path):
    names = ["100% hit.wav", "café 夜.wav"]
    songs = [
        {"id": name, "path": name, "audio": str(sounds.write(tmp_path / name, sounds.tone(440, 1)))}
        | {"title": "a\n/elsewhere.wav\r#EXTINF:1,b", "artist": "c\u2028d", "seconds": 1.0}
        for name in names
    ]
    playlists.finish(songs, None, tmp_path / "list.m3u", overwrite=False)
    assert len((tmp_path / "list.m3u").read_text().splitlines()) == 5
    subprocess.run(["sox", tmp_path / "list.m3u", tmp_path / "all.wav"], check=True)
    assert sounds.soundfile.info(tmp_path / "all.wav").duration == 2
    with pytest.raises(jaxmer.JaxmerError, match="exists already"):
        playlists.finish(songs, None, tmp_path / "list.m3u", overwrite=False)


def test_a_path_that_would_break_its_line_is_a_url():
    song = {
        "id": "a",
        "audio": os.fsdecode(b"/a\nb\xe9.mp3"),
        "title": None,
        "artist": None,
        "seconds": None,
    }
    assert playlists.m3u8([song]) == "#EXTM3U\n#EXTINF:-1,a\nfile:///a%0Ab%E9.mp3\n"


@pytest.fixture
def small(tmp_path, cli):
    (tmp_path / "music").mkdir()
    for name, text in WORDS.items():
        (tmp_path / f"music/{name}.txt").write_text(text)
    cli("predict", tmp_path / "music", f"--out={tmp_path / 'out'}")
    return tmp_path


def test_a_song_from_outside_finds_what_it_would_from_inside(small, monkeypatch):
    outside = search.similar(Song(lyrics=WORDS["glad"]), small / "out")
    vectors = [song["embedding"] for song in embeddings.embed(small / "music")]
    monkeypatch.setattr(predictor.Predictor, "load", None)
    (small / "music").rename(small / "away")
    inside = search.similar(small / "music/glad.txt", small / "out")
    assert [os.path.basename(song["id"]) for song in outside] == list(WORDS)
    expected = np.array(vectors) @ vectors[0]
    assert [song["similarity"] for song in outside] == pytest.approx(expected, abs=1e-3)
    assert [song["similarity"] for song in inside] == pytest.approx(expected[1:], abs=1e-3)


def test_vectors_of_different_models_or_inputs_are_never_compared(small, monkeypatch):
    with pytest.raises(jaxmer.JaxmerError, match="no audio"):
        search.similar(small / "music/glad.txt", small / "out", by="audio")
    monkeypatch.setattr(pools.Pool, "spaces", {"lyrics": "another (00000000)"})
    with pytest.raises(jaxmer.JaxmerError, match="the catalogue's vectors are of small"):
        search.similar(Song(lyrics=WORDS["glad"]), small / "out")


def test_embed_gives_unit_vectors_with_zeros_for_an_absent_input():
    song = Song(lyrics=WORDS["sad"])
    (both,), (words,), (sound,) = (
        embeddings.embed(song, by=by, lines=True) for by in ("both", "lyrics", "audio")
    )
    size = len(words["embedding"])
    assert (sound["embedding"], both["used"], both["embedding"][:-size].any()) == (
        None,
        ["lyrics"],
        False,
    )
    np.testing.assert_allclose(both["embedding"][-size:], words["embedding"], atol=1e-6)
    assert [np.linalg.norm(line["embedding"]) for line in both["lines"]] == pytest.approx([1, 1])
