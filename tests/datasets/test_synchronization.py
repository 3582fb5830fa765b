"""`data.align`: recordings and plain lyrics become each job's examples."""

import numpy as np
import pytest

import jaxmer
from jaxmer.datasets import audio_duplicates, joint_data, loader, songs, starter
from jaxmer.music.chords import Chord, TimedChord
from jaxmer.readers.sheets import read_sheet
from tests import singing, sounds
from tests.conftest import write_csv

SHEETS = sorted((starter.SONGBOOK / "sheets").iterdir())[:11]
LYRICS = [list(dict.fromkeys(x.text for x in read_sheet(s)[0].lines if x.text)) for s in SHEETS]
LABELS = ["positive", "negative"] * 5
STRAY, WRONG = "positive/Band 0 - Song", LYRICS.pop()


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """Songs of which only four lines are sung. The first has another song's lyrics."""
    root, starts = tmp_path_factory.mktemp("raw"), {}
    with pytest.MonkeyPatch.context() as patch:
        singing.install(root / "model", patch)
        chords = [TimedChord(0, 8, Chord(0, "maj")), TimedChord(8, 60, Chord(9, "min"))]
        patch.setattr(songs, "_recognised", lambda _: chords)
        patch.setattr(audio_duplicates, "find", lambda *_: [])  # All these tones sound alike.
        for number, (lines, label) in enumerate(zip(LYRICS, LABELS, strict=True)):
            name = f"{label}/Band {number} - Song"
            samples, starts[name] = singing.sing(1, lines[0], 5, *lines[1:4], 1)
            path = root / "songs" / f"{name}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            sounds.write(path, samples)
            path.with_suffix(".txt").write_text("\n".join(lines if number else WRONG))
        yield root, starts


def options(raw, job, **changes):
    changes = {"path": str(raw[0] / "songs"), "aligner": str(raw[0] / "model")} | changes
    changes = {f"data.{name}": value for name, value in ({"align": True} | changes).items()}
    return jaxmer.load_config(f"configs/{job}.py", changes).data


@pytest.mark.parametrize(
    ("job", "inputs"),
    [("lyrics", ["lyrics"]), ("audio", ["audio"]), ("fusion", ["lyrics", "audio"])],
)
def test_segments_are_the_sung_lines_at_their_times(raw, job, inputs):
    found = loader.load(options(raw, job, segment_seconds=1.0), inputs)
    for name, lines in list(zip(raw[1], LYRICS, strict=True))[1:]:
        own = [x for x in found.examples if x.song.removesuffix(".wav").endswith(name)]
        assert [x.text for x in own] == lines[:4]
        assert [x.start for x in own] == pytest.approx(raw[1][name], abs=0.05)
    stray = [(x.text, x.start) for x in found.examples if STRAY in x.song]
    assert stray == ([] if job == "lyrics" else [("", 0.0)])
    assert found.summary.skipped == {"lyrics that do not align": 1}


def test_excerpts_are_the_same_clips_in_the_same_folds_and_differ_only_in_their_words(raw):
    whole, sung = (
        loader.load(options(raw, "fusion", align=x, complete=True, folds=5), ["lyrics", "audio"])
        for x in (False, True)
    )
    assert whole.summary.examples_fingerprint == sung.summary.examples_fingerprint
    assert whole.column("id").tolist() == sung.column("id").tolist()
    np.testing.assert_array_equal(whole.folds, sung.folds)
    assert whole.keys == sung.keys
    for before, after in zip(whole.examples, sung.examples, strict=True):
        assert after.text.splitlines() == ([] if STRAY in after.id else before.text.split("\n")[:4])


def test_a_cover_stays_with_its_song_though_its_excerpt_has_other_words(raw, tmp_path):
    rows = [
        {"id": name, "audio": f"{raw[0]}/songs/{name}.wav", "label": label}
        | {"lyrics": f"{raw[0]}/songs/{name}.txt"}
        for name, label in zip(raw[1], LABELS, strict=True)
    ]
    sounds.write(tmp_path / "cover.wav", singing.sing(2)[0])
    rows.append(rows[3] | {"id": "cover", "audio": "cover.wav"})
    table = str(write_csv(tmp_path / "songs.csv", rows))
    found = loader.load(options(raw, "fusion", path=table), ["lyrics", "audio"]).examples
    assert (found[-1].text, found[-1].group) == ("", found[3].group)


@pytest.mark.parametrize("by_table", [False, True])
def test_the_joint_jobs_clips_are_sung_lines_over_recognised_chords(raw, tmp_path, by_table):
    labels = dict(zip(raw[1], LABELS[::-1] if by_table else LABELS, strict=True))
    table = write_csv(tmp_path / "a.csv", [{"id": x, "label": labels[x]} for x in labels])
    found = joint_data.load(options(raw, "joint", labels=str(table) if by_table else ""))
    assert found.summary.skipped == {"lyrics that do not align": 1}
    assert (found.summary.corpus["clips"], found.summary.artists) == (36, 9)
    for name, lines in list(zip(raw[1], LYRICS, strict=True))[1:]:
        own = [clip for clip in found.examples if clip.id.startswith(name)]
        assert [(x.text, x.label) for x in own] == [(line, labels[name]) for line in lines[:4]]
        assert [len(x.chords) for x in own] == [1] * 4
        assert own[0].chords != own[1].chords == own[3].chords
