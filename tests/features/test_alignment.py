"""Forced alignment, on songs whose letters are tones at known times."""

import dataclasses
import itertools
import string

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxmer.datasets import synchronization
from jaxmer.errors import FileError, JaxmerError
from jaxmer.features import alignment, emissions
from jaxmer.music.songs import Segment, Song
from jaxmer.readers.audio import Waveform
from tests import singing

VERSE = ["Down by the river we wandered", "Under a sky full of rain"]
CHORUS = ["Carry me home through the valley", "Carry me over the hill again"]
BRIDGE = ["Nobody knows what the morning will bring", "Quietly folding its paper wings"]
OTHER = ["Sixteen jackdaws upon a telephone wire", "Bickering loudly about my lunch"]


@pytest.fixture
def batches(tmp_path, monkeypatch):
    return singing.install(tmp_path / "model", monkeypatch)


@pytest.fixture
def aligner(batches, tmp_path):
    return alignment.Aligner(str(tmp_path / "model"))


def song_of(samples, texts):
    waveform = Waveform(Song(audio=samples, rate=singing.RATE))
    return Song("song", tuple(map(Segment, texts)), waveform=waveform)


def starts_of(found):
    return [line.start for line in found.lines]


def test_lines_and_words_are_timed_around_an_intro_and_a_solo(aligner):
    samples, starts = singing.sing(25, *VERSE, 18, *CHORUS, 7)
    found = aligner.align(song_of(samples, VERSE + CHORUS))
    assert (found.status, found.reason, starts_of(found)) == ("ok", "", starts)
    assert found.lines[0].words[:2] == (("Down", 25.0, 25.26), ("by", 25.4, 25.5))
    assert found.lines[0].end == 25 + 28 * singing.LETTER_SECONDS + 0.02
    assert all(0.5 < line.confidence <= 1 and not line.repeats for line in found.lines)


def test_a_chorus_that_is_written_once_is_found_each_time(aligner):
    sung = [*CHORUS, *VERSE, *CHORUS, *BRIDGE, *CHORUS]
    samples, starts = singing.sing(1, *sung)
    found = aligner.align(song := song_of(samples, VERSE + CHORUS + BRIDGE))
    assert starts_of(found) == starts[2:8]
    assert [line.start for line in found.lines[2].repeats] == [starts[0], starts[8]]
    performed = [(line.text, line.start) for line in found.performed(song).lines]
    assert performed == list(zip(sung, starts, strict=True))


def test_lines_that_are_not_sung_have_no_times(aligner):
    samples, starts = singing.sing(2, *VERSE, 3, *CHORUS, 3)
    found = aligner.align(song_of(samples, [*VERSE, *OTHER, "* * *", "", *CHORUS, *BRIDGE]))
    assert starts_of(found) == [*starts[:2], *[None] * 4, *starts[2:], None, None]
    assert found.lines[4] == alignment.Line("* * *", words=(("*", None, None),) * 3)


@pytest.mark.parametrize("outro", [0, 1, 10])
def test_a_last_line_that_is_not_sung_is_not_squeezed_into_the_outro(aligner, outro):
    samples, starts = singing.sing(1, VERSE[0], 5, VERSE[1], *CHORUS, outro)
    for last in (*BRIDGE, "Oh my"):
        assert starts_of(aligner.align(song_of(samples, [*VERSE, *CHORUS, last]))) == [
            *starts,
            None,
        ]


def test_a_verse_that_is_not_written_is_not_filled_with_other_lines(aligner):
    samples, starts = singing.sing(2, *VERSE, *CHORUS, *OTHER, *OTHER[::-1], *BRIDGE)
    found = aligner.align(song_of(samples, VERSE + CHORUS + BRIDGE))
    assert [line.start for _, line in found.sung()] == [*starts[:4], *starts[8:]]


def decoded(aligner, samples, texts, change):
    """Aligns with the emissions that `change` makes of the song's own."""
    model = aligner.acoustic_model
    return alignment.decode(model, change(model.emissions(samples)), texts)


def test_slow_singing_whose_letters_last_many_frames_is_timed(aligner):
    samples, starts = singing.sing(1, *VERSE, 2, *CHORUS, 1)
    found = decoded(aligner, samples, VERSE + CHORUS, lambda x: np.repeat(x, 4, 0))
    assert starts_of(found) == pytest.approx(4 * np.array(starts), abs=0.1)
    assert not any(line.repeats for line in found.lines)


def test_a_line_that_is_not_heard_is_timed_between_its_neighbours(aligner):
    texts = VERSE + CHORUS + BRIDGE
    samples, starts = singing.sing(1, *texts)
    samples[round(starts[2] * singing.RATE) : round(starts[3] * singing.RATE)] = singing.sing(
        round(starts[3] - starts[2], 2)
    )[0]
    found = aligner.align(song_of(samples, texts))
    assert starts_of(found) == pytest.approx(starts, abs=0.3)


def test_a_stray_letter_before_a_line_does_not_start_it(aligner):
    samples, starts = singing.sing(1, VERSE[0], 2, "U", 1.5, "nder a sky full of rain", *CHORUS)
    found = aligner.align(song_of(samples, VERSE + CHORUS))
    assert found.lines[1].start == pytest.approx(starts[2], abs=0.2)


def test_a_letter_scores_higher_where_one_that_sounds_like_it_is_heard(aligner):
    model = aligner.acoustic_model
    scores = alignment.frame_scores(model, model.emissions(singing.sing(string.ascii_lowercase)[0]))
    t, d, m = (scores[4 * 19, alignment._OWN + model.characters[x]] for x in "tdm")
    assert t > d > m + 1


def test_times_are_the_medians_of_the_paths_and_confidence_is_their_agreement(aligner):
    """Five paths sing one of two copies of a line. One is 2 s late, and one leaves it out."""
    lines = [alignment.spell("la la", aligner.acoustic_model.characters)] * 2
    graph = alignment._graph(aligner.acoustic_model, lines, 1)
    paths = np.zeros((5, 200), int)
    for path, start, copy in zip(paths, (10, 12, 16, 112), (0, 1, 0, 0), strict=False):
        path[start:] = 11 * copy + np.minimum(np.arange(1, 201 - start), 10)
    ((at, frames, confidence),) = alignment._consensus(lines, graph, paths, 50)
    assert (at, frames.tolist(), confidence) == (0, [[14, 17], [20, 23]], 0.6)


def test_a_clip_gets_its_own_lines_of_the_whole_lyric(aligner):
    texts = VERSE + CHORUS + BRIDGE + OTHER
    samples, starts = singing.sing(*texts)
    cut = starts[2] + 8.5 * singing.LETTER_SECONDS  # Just before "home".
    clip = samples[round(cut * singing.RATE) : round((starts[5] + 0.2) * singing.RATE)]  # To "Qui".
    found = aligner.align(song_of(clip, texts))
    expected = [0.04, starts[3] - cut, starts[4] - cut]
    assert starts_of(found) == pytest.approx([None, None, *expected, None, None, None])
    assert [word.end - word.start > 0 for word in found.lines[2].words[:3]] == [False, False, True]


@pytest.mark.parametrize(
    ("written", "sung"),
    [
        ("¿Dónde está mi corazón, señor?", "donde esta mi corazon senor"),
        ("Straße — GRÜN, cœur… don’t 🎵", "strasse grun coeur dont"),
        ("Тихо падает снег на город", "tikho padaet sneg na gorod"),
        ("사랑해 그대 내 곁에", "salanghae geudae nae gyeote"),
        ("2 roads and 10 rivers", "two roads and ten rivers"),
    ],
)
def test_accents_other_scripts_and_digits_are_heard(aligner, written, sung):
    samples, starts = singing.sing(1, VERSE[0], 2, sung, 2, VERSE[1])
    found = aligner.align(song_of(samples, [VERSE[0], written, VERSE[1]]))
    assert starts_of(found) == starts
    assert [word.text for word in found.lines[1].words] == written.split()


def test_a_word_a_line_and_a_script_without_spaces_can_be_told_from_their_reverse(aligner):
    words = " ".join(VERSE + BRIDGE).split()
    assert aligner.align(song_of(singing.sing(*words)[0], words)).status == "ok"
    samples, starts = singing.sing(1, "xiao he jing jing liu guo wo de jia xiang")
    assert starts_of(aligner.align(song_of(samples, ["小河静静流过我的家乡"]))) == starts


@pytest.mark.parametrize("parts", [(2, *VERSE, *CHORUS, *BRIDGE), (20,), (0.02,)])
def test_another_songs_lyrics_and_an_instrumental_get_no_times(aligner, parts):
    found = aligner.align(song := song_of(singing.sing(*parts)[0], OTHER))
    assert (found.status, starts_of(found)) == ("no_match", [None, None])
    assert "not heard" in found.reason
    assert found.performed(song) is song


def test_what_cannot_be_aligned_is_refused_before_the_network_runs(aligner, batches):
    song = song_of(singing.sing(*VERSE)[0], VERSE)
    changes = {
        "no_audio": {"waveform": None},
        "no_words": {"lines": (Segment("..."), Segment(""))},
        "too_long": {"lines": (Segment("la " * 20),) * 1_200},
    }
    for status, change in changes.items():
        assert aligner.align(dataclasses.replace(song, **change)).status == status
    assert not batches


def test_emissions_and_alignments_are_cached(aligner, batches, monkeypatch):
    samples, starts = singing.sing(*VERSE, 20, *CHORUS)
    told = []
    first = aligner.align(song_of(samples, VERSE + CHORUS), lambda *x: told.append(x))
    seconds = len(samples) / singing.RATE
    assert (len(told), told[-1], sorted(told)) == (len(batches), (seconds, seconds), told)
    batches.clear()
    assert starts_of(aligner.align(song_of(samples, ["", *VERSE, *CHORUS]))) == [None, *starts]
    monkeypatch.delattr(alignment, "decode")
    assert aligner.align(song_of(samples, VERSE + CHORUS)) == first
    assert not batches


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize("frames", [3, 550, 551, 1_051, 5_000])
def test_windows_join_frame_for_frame(aligner, batches, monkeypatch, backend, frames):
    monkeypatch.setattr(emissions.jax, "default_backend", lambda: backend)
    letters = np.random.default_rng(frames).integers(2, len(singing.TOKENS), frames // 4 + 1)
    samples, _ = singing.sing("".join(singing.TOKENS[at] for at in letters))
    found = aligner.acoustic_model.emissions(samples[: frames * singing.HOP + 80])
    np.testing.assert_array_equal(found.argmax(1), np.kron(letters, [1, 0, 0, 0])[:frames])
    assert set(batches) == {1 if backend == "cpu" else 8}


def test_silence_is_not_run_through_the_network(aligner, batches):
    samples, starts = singing.sing(*VERSE)
    found = aligner.align(song_of(np.pad(samples, (60 * singing.RATE, 0)), VERSE))
    assert (starts_of(found), len(batches)) == ([60 + start for start in starts], 1)


@settings(max_examples=50)
@given(st.text(max_size=30))
def test_any_text_is_spelled_word_by_word_in_known_tokens(text):
    characters = {token.lower(): at for at, token in enumerate(singing.TOKENS)}
    words = alignment.spell(text, characters)
    assert len(words) == len(text.split())
    known = {alignment._WILDCARD, *(alignment._OWN + characters[x] for x in string.ascii_lowercase)}
    assert set(itertools.chain(*words)) <= known


def test_a_failed_download_is_one_error(tmp_path, monkeypatch):
    def fail(*args, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", fail)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(JaxmerError, match=r"wav2vec2-base-960h .* Hugging Face did not supply"):
        alignment.Aligner().align(song_of(singing.sing(*VERSE)[0], VERSE))


def test_weights_that_are_cut_short_are_refused_before_any_song(aligner, tmp_path):
    path = tmp_path / "model" / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(FileError, match=r"model.safetensors: damaged.*delete"):
        synchronization.load_aligner(aligner.model)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("config.json", '{"model_type": "hubert"}', "its model_type is hubert"),
        ("config.json", "[]", "not a wav2vec 2.0 model"),
        ("preprocessor_config.json", '{"sampling_rate": 8000}', "its sampling_rate is 8000"),
        ("vocab.json", '{"eng": {"a": 1}}', "not a vocabulary of characters"),
        ("model.safetensors", None, "never loaded"),
    ],
)
def test_another_kind_of_model_is_refused(aligner, tmp_path, file, text, message):
    path = tmp_path / "model" / file
    path.write_text(text) if text else path.unlink()
    with pytest.raises(FileError, match=message):
        aligner.align(song_of(singing.sing(*VERSE)[0], VERSE))
