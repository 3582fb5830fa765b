"""The lyrics job, on a user's own files."""

import json
import shutil

import gensim.test.utils
import numpy as np
import pytest
from sklearn import metrics

import jaxmer
from jaxmer.datasets import loader, splits
from jaxmer.datasets.starter import SONGBOOK
from tests.conftest import read_csv, write_csv

QUICK = {
    "vectors.dim": 8,
    "vectors.buckets": 300,
    "vectors.passes": 0.2,
    "model.hidden": 8,
    "train.epochs": 2,
    "train.buckets": 1,
    "elmo.epochs": 1,
    "finetune.epochs": 1,
}
MODELS = ["bigru", "elmo_dense", "bert"]


def config_for(path, presets="", **more):
    return jaxmer.load_config(f"configs/lyrics.py:{presets}", QUICK | {"data.path": path} | more)


def songbook(**columns):
    rows = read_csv(SONGBOOK / "lines.csv")
    titles = list(dict.fromkeys(row["song"] for row in rows))
    return [
        row | {name: make(titles.index(row["song"]), row) for name, make in columns.items()}
        for row in rows
    ]


def load(tmp_path, rows, **more):
    return loader.load(config_for(write_csv(tmp_path / "t.csv", rows), **more).data, ["lyrics"])


def test_no_song_artist_or_copy_is_on_both_sides(tmp_path):
    rows = songbook(artist=lambda song, _: ("The Band", "band")[song % 2] + str(song // 2))
    copy = [
        row | {"song": "A cover", "artist": "Other"}
        for row in rows
        if row["song"] == rows[0]["song"]
    ]
    data = load(tmp_path, rows + copy)
    artist = {row["song"]: row["artist"][-2:].lstrip("d") for row in rows}
    assert splits.straddling([artist[s] for s in data.column("song")], data.folds[0]) == 0
    assert [size.songs for size in data.summary.split_sizes.values()] == [28, 4, 8]
    assert data.summary.skipped == {"duplicate song": 1}
    seconds = [float(row["end"]) - float(row["start"]) for row in rows]
    found = data.summary.durations["synch"]
    assert (found["mean"], found["p90"]) == pytest.approx(
        (np.mean(seconds), np.percentile(seconds, 90))
    )


def test_a_given_split_is_honoured_and_its_leaks_are_counted(tmp_path):
    data = load(
        tmp_path,
        songbook(
            split=lambda song, _: "Test" if song < 5 else "train",
            artist=lambda song, _: str(song // 2),
        ),
    )
    assert (data.summary.split_sizes["test"].songs, data.summary.leaking_groups) == (5, 1)
    assert data.summary.split_sizes["validation"].songs > 0


def test_unlabelled_text_leaves_out_the_songs_that_are_scored(tmp_path):
    data = load(
        tmp_path,
        songbook(),
        **{"data.unlabelled": str(SONGBOOK / "sheets"), "data.segment_words": 0},
    )
    assert len(data.unlabelled) == data.summary.split_sizes["train"].songs
    assert not [
        s
        for s, part in zip(data.examples, data.folds[0], strict=True)
        if part != "train" and any(s.text in text for text in data.unlabelled)
    ]


@pytest.mark.parametrize(
    ("change", "more", "message"),
    [
        (
            lambda rows: [*rows[:3], rows[3] | {"emotion": "sadnes"}, *rows[4:]],
            {},
            r"t\.csv:5: unknown label.*'sadnes'",
        ),
        (
            lambda rows: rows,
            {"data.classes": "joy,sadness"},
            r"t\.csv:\d+: unknown label.*is not one of joy, sadness",
        ),
        (lambda rows: [row | {"artist": "one"} for row in rows], {}, "too few songs or artists"),
        (
            lambda rows: [row | {"emotion": ""} for row in rows],
            {},
            "no lyrics have both words and a label",
        ),
        (
            lambda rows: rows,
            {"data.target": "valence_arousal"},
            "missing column: expected 'valence'",
        ),
    ],
)
def test_data_that_cannot_be_used(tmp_path, change, more, message):
    with pytest.raises(jaxmer.JaxmerError, match=message):
        load(tmp_path, change(songbook()), **more)


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_bert):
    """One model, and then two more in the same workdir."""
    folder = tmp_path_factory.mktemp("lyrics")
    table = write_csv(
        folder / "t.csv", songbook(emotion=lambda song, _: ("<b>calm</b>", "wild")[song % 2])
    )
    more = {"encoder.large": tiny_bert, "encoder.small": tiny_bert, "vectors.start": "distilled"}
    jaxmer.train(config_for(table, MODELS[0], **more), folder / "run")
    saved = {path: path.stat().st_mtime_ns for path in (folder / "run/checkpoints").rglob("*")}
    jaxmer.train(config_for(table, ",".join(MODELS), **more), folder / "run")
    assert saved == {path: path.stat().st_mtime_ns for path in saved}
    return folder / "run"


@pytest.mark.slow
def test_songs_are_scored_by_the_mean_of_their_segments(run):
    found = json.loads((run / "metrics.json").read_text())
    assert (found["headline"], list(found["results"])) == (
        "song",
        ["majority", "tfidf", *MODELS, "ensemble"],
    )
    words = {
        s["id"]: len(s["text"].split())
        for s in json.loads((run / "data.json").read_text())["examples"]
    }
    for model in MODELS:
        songs, segments = (
            [r for r in read_csv(run / name) if r["model"] == model]
            for name in ("predictions.csv", "predictions-segment.csv")
        )
        for song in songs:
            own = [row for row in segments if row["id"].startswith(song["id"] + "/")]
            assert float(song["p_wild"]) == pytest.approx(
                np.average([float(r["p_wild"]) for r in own], weights=[words[r["id"]] for r in own])
            )
        pair = [[row[column] for row in songs] for column in ("label", "predicted")]
        assert found["results"][model]["macro_f1"] == pytest.approx(
            metrics.f1_score(*pair, average="macro")
        )
    page = (run / "report.html").read_text()
    assert "The words attended to" in page
    assert "<b>calm" not in page


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_an_export_predicts_what_the_run_did(run, tmp_path, model):
    jaxmer.export(run, tmp_path / "a", stage=model)
    texts = {s["id"]: s["text"] for s in json.loads((run / "data.json").read_text())["examples"]}
    rows = [row for row in read_csv(run / "predictions-segment.csv") if row["model"] == model][:3]
    found = jaxmer.load_model((tmp_path / "a").rename(tmp_path / "b")).predict(
        [texts[row["id"]].upper() for row in rows]
    )
    assert [each["wild"] for each in found] == pytest.approx(
        [float(row["p_wild"]) for row in rows], abs=1e-4
    )
    if model == "bigru":
        assert gensim.models.KeyedVectors.load_word2vec_format(tmp_path / "b/words.vec")[
            "the"
        ].shape == (8,)


@pytest.mark.slow
def test_eval_scores_a_stage_from_a_moved_workdir(run, tmp_path):
    found = jaxmer.evaluate(shutil.copytree(run, tmp_path / "moved"), stage="bigru")
    assert (
        found["results"]["bigru"]
        == json.loads((run / "metrics.json").read_text())["results"]["bigru"]
    )


def test_several_labels_are_learned_with_some_missing_and_exported(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {
            "text": f"{('dull', 'glad')[joy]} {('calm', 'scared')[fear]} song {number}",
            "joy": joy,
            "fear": fear if number % 5 else "",
        }
        for number, (joy, fear) in enumerate(rng.integers(2, size=(200, 2)).tolist())
    ]
    more = {
        "vectors.passes": 0.0,
        "train.epochs": 6,
        "train.optimiser": "adamw(weight_decay=0.01)",
        "train.schedule": "cosine",
        "train.learning_rate": 0.1,
    }
    table = write_csv(tmp_path / "t.csv", rows)
    found = jaxmer.train(config_for(table, "multi_label,average", **more), tmp_path / "w")
    made = [row for row in read_csv(tmp_path / "w/predictions.csv") if row["model"] == "average"]
    known = [[float(row[c]) for c in ("true_fear", "p_fear")] for row in made if row["true_fear"]]
    assert len(known) < len(made)
    results = found["results"]
    assert results["average"]["auc_fear"] == pytest.approx(
        metrics.roc_auc_score(*np.transpose(known))
    )
    assert min(results[name]["auc"] for name in ("average", "tfidf")) > 0.95
    assert (results["majority"]["auc"], found["validation"]["majority"]) == (0.5, 0.5)
    assert found["validation"]["average"] == pytest.approx(found["stages"]["average"]["best_score"])
    jaxmer.export(tmp_path / "w", tmp_path / "e")
    (both,) = jaxmer.load_model(tmp_path / "e").predict("glad scared song")
    assert min(both.values()) > 0.5


@pytest.mark.slow
def test_valence_and_arousal_are_learned_on_their_own_scale(tmp_path, cli):
    rng = np.random.default_rng(0)
    rows = [
        {
            "text": f"{mood} {pace} song {number}",
            "Valence": 50 + 10 * (mood == "glad"),
            "Arousal": f"-1,{9 * (pace == 'slow')}",
        }
        for number, (mood, pace) in enumerate(
            zip(rng.choice(["glad", "grim"], 200), rng.choice(["slow", "quick"], 200), strict=True)
        )
    ]
    more = {
        "data.target": "valence_arousal",
        "vectors.passes": 0.0,
        "train.epochs": 12,
        "train.learning_rate": 0.03,
    }
    found = jaxmer.train(
        config_for(write_csv(tmp_path / "t.csv", rows), "average", **more), tmp_path / "w"
    )["results"]
    made = [row for row in read_csv(tmp_path / "w/predictions.csv") if row["model"] == "average"]
    for name in ("valence", "arousal"):
        expected = metrics.r2_score(
            *([float(row[column]) for row in made] for column in (name, f"predicted_{name}"))
        )
        assert found["average"][f"r2_{name}"] == pytest.approx(expected)
        assert expected > 0.8 > 0 >= found["majority"][f"r2_{name}"]
    assert f"{100 * expected:.1f}" in cli("compare", tmp_path / "w")[1]


@pytest.mark.slow
def test_the_other_models_and_official_files(corpus, tiny_bert, tmp_path):
    elmo = corpus("elmo_tiny") / "test_fixtures/elmo"
    more = {
        "elmo.weights": elmo / "lm_weights.hdf5",
        "elmo.options": elmo / "options.json",
        "vectors.start": gensim.test.utils.datapath("lee_fasttext_new.bin"),
        "encoder.small": tiny_bert,
    }
    found = jaxmer.train(
        config_for("", "bilstm,no_lyrics_step,elmo_lstm,contextual,finetune", **more),
        tmp_path / "w",
    )
    assert found["titles"]["elmo_lstm"] == "ELMo (lm_weights) + LSTM"
    assert "bilm" not in found["stages"]
    assert f'"{found["titles"]["no_lyrics_step"]}": ' in jaxmer.describe(found)
    assert "demonstration" in jaxmer.describe(found)
    jaxmer.export(tmp_path / "w", tmp_path / "e", stage="finetune")
    assert sum(
        jaxmer.load_model(tmp_path / "e").predict(["lamps " * 50])[0].values()
    ) == pytest.approx(1)


@pytest.mark.slow
def test_a_cased_multilingual_encoder_gets_capitals_and_its_export_reads_spanish(
    tiny_bert, tmp_path
):
    encoder = shutil.copytree(tiny_bert, tmp_path / "encoder")
    (encoder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    shape = json.loads((encoder / "config.json").read_text())
    (encoder / "config.json").write_text(json.dumps(shape | {"vocab_size": 250_000}))
    rows = [
        {
            "text": line["text"].upper() if n % 2 else line["text"].lower(),
            "label": ("soft", "loud")[n % 2],
        }
        for n, line in enumerate(songbook()[:200])
    ]
    more = {"encoder.large": encoder, "train.epochs": 8, "train.learning_rate": 0.03}
    found = jaxmer.train(
        config_for(write_csv(tmp_path / "t.csv", rows), "bert", **more), tmp_path / "w"
    )
    assert found["results"]["bert"]["accuracy"] > 0.9 > found["results"]["tfidf"]["accuracy"]
    jaxmer.export(tmp_path / "w", tmp_path / "e")
    spanish = "los barcos duermen en el puerto y yo sigo esperando tu regreso"
    songs = [jaxmer.Song(lyrics=text) for text in (spanish, spanish.upper())]
    moods = [song["song"]["mood"] for song in jaxmer.predict(songs, model=tmp_path / "e")]
    assert moods == ["soft", "loud"]
