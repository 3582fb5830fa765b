"""Whole runs on features that were made elsewhere, and `compare` of other programs' predictions."""

import numpy as np
import pytest
import safetensors.numpy
from sklearn import linear_model, metrics

import jaxmer
from tests import ROOT, sounds
from tests.conftest import read_csv, write_csv

RNG = np.random.default_rng(0)
IDS = [f"s{n}" for n in range(80)]
VECTORS = RNG.normal(size=(80, 4))
ROWS = [
    {"id": name, "artist": f"band {n // 2}", "emotion": "glad" if x[0] + x[1] > 0 else "sad"}
    | {"valence": round(5 + x[0], 3), "arousal": round(5 - x[1], 3), "tags": "ab"[int(x[2] > 0)]}
    for n, (name, x) in enumerate(zip(IDS, VECTORS, strict=True))
]


def train(folder, config="audio.py", rows=ROWS, learners="", **data):
    np.savez(folder / "good.npz", ids=IDS, x=VECTORS)
    np.savez(folder / "noise.npz", ids=IDS, x=np.random.default_rng(1).normal(size=(80, 3)))
    data = {"path": write_csv(folder / "t.csv", rows), "features": folder / "good.npz"} | data
    changes = {f"data.{name}": value for name, value in data.items()}
    changes |= {"learners": learners} if learners else {}
    return jaxmer.train(jaxmer.load_config(f"configs/{config}", changes), folder / "w")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    return folder, train(folder, folds=2)


@pytest.fixture
def theirs(run):
    """What scikit-learn predicts, after training on the run's folds."""
    examples, found = read_csv(run[0] / "w/folds.csv"), []
    x = VECTORS[[IDS.index(each["song"]) for each in examples], :1]
    y = np.array([each["label"] for each in examples])
    for fold in "12":
        test = np.array([each[f"fold_{fold}"] == "test" for each in examples])
        model = linear_model.LogisticRegression().fit(x[~test], y[~test])
        for row, (glad, sad) in zip(
            np.flatnonzero(test), model.predict_proba(x[test]), strict=True
        ):
            keys = {"id": examples[row]["song"], "fold": fold, "label": y[row]}
            found.append(keys | {"p_sad": sad, "p_glad": glad})
    return found


def test_a_table_and_vectors_are_enough(run):
    assert list(run[1]["results"]) == ["majority", "good"]
    assert run[1]["results"]["good"]["auc"] > 0.97


def test_the_export_is_the_dense_layer_and_predict_refuses_it(run, tmp_path):
    jaxmer.export(run[0] / "w", tmp_path / "m")
    layer = safetensors.numpy.load_file(tmp_path / "m/model.safetensors")
    row = next(x for x in read_csv(run[0] / "w/predictions.csv")[::-1] if x["fold"] == "1")
    odds = np.exp(VECTORS[IDS.index(row["id"][:-2])] @ layer["kernel"] + layer["bias"])
    assert odds[0] / odds.sum() == pytest.approx(float(row["p_glad"]), abs=1e-4)
    with pytest.raises(jaxmer.JaxmerError, match="features that were made elsewhere"):
        list(jaxmer.predict(jaxmer.Song(lyrics="la la"), model=tmp_path / "m"))


def test_compare_scores_and_tests_another_programs_predictions(run, theirs, tmp_path):
    table = jaxmer.compare([write_csv(tmp_path / "svm.csv", theirs[::-1]), run[0] / "w"])
    row = dict(zip(table.header, table.rows[-1], strict=True))
    guesses = ["glad" if each["p_glad"] > 0.5 else "sad" for each in theirs]
    f1 = metrics.f1_score([each["label"] for each in theirs], guesses, average="macro")
    assert (row["Model"], row["Macro-F1"]) == ("svm", f"{100 * f1:.1f}")
    assert row["Macro-F1 gain"] == f"{100 * (f1 - run[1]['results']['good']['macro_f1']):+.1f}"
    hard = [
        {"id": x["id"], "fold": x["fold"], "predicted": y}
        for x, y in zip(theirs, guesses, strict=True)
    ]
    same = jaxmer.compare([run[0] / "w", write_csv(tmp_path / "svm.csv", hard)])
    assert same.rows[-1] == table.rows[-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1:], "missing id: p lacks 1 of the run's"),
        (lambda rows: [*rows, rows[0]], "id occurs twice: .* is also on line 2"),
        (lambda rows: [rows[0] | {"id": "zz"}, *rows[1:]], ":2: other examples: .*'zz'"),
        (lambda rows: [rows[0] | {"fold": 2}, *rows[1:]], ":2: other folds: .* tests it in 1"),
        (lambda rows: [rows[0] | {"fold": ""}, *rows[1:]], ":2: no fold"),
        (lambda rows: [x | {"label": "sad"} for x in rows], "other labels: .* the run has glad"),
        (lambda rows: [rows[0] | {"p_sad": "nan"}, *rows[1:]], ":2: missing or NaN: p_sad"),
        (lambda rows: [rows[0] | {"p_sad": -2}, *rows[1:]], ":2: not a probability"),
        (lambda rows: [{"id": x["id"], "fold": 1} for x in rows], "expected p_glad, p_sad"),
    ],
)
def test_compare_refuses_other_examples_folds_and_labels(run, theirs, change, message, tmp_path):
    with pytest.raises(jaxmer.JaxmerError, match=message):
        jaxmer.compare([run[0] / "w", write_csv(tmp_path / "p.csv", change(theirs))])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "truth", "output"),
    [("multi_label", "true_", "p_"), ("regression", "", "predicted_")],
)
def test_compare_takes_the_shares_and_ratings_of_folds_csv(target, truth, output, tmp_path):
    rows = [row | {"calm": (n % 8 + 1) / 10, "tense": n % 2} for n, row in enumerate(ROWS)]
    train(tmp_path, rows=rows, target=target, label_column="calm,tense")
    tested = [
        row | {output + name: row[truth + name] for name in ("calm", "tense")}
        for row in read_csv(tmp_path / "w/folds.csv")
        if row["fold"]
    ]
    assert jaxmer.compare([tmp_path / "w", write_csv(tmp_path / "p.csv", tested)]).rows[-1][3] == "100.0"  # fmt: skip
    tested[0][truth + "tense"] = 1 - float(tested[0][truth + "tense"])
    with pytest.raises(jaxmer.JaxmerError, match=":2: other labels"):
        jaxmer.compare([tmp_path / "w", write_csv(tmp_path / "p.csv", tested)])


def test_a_changed_file_is_noticed_and_the_workdir_needs_none(tmp_path):
    first = train(tmp_path, target="valence_arousal")
    assert first["results"]["good"]["r2"] > 0.99
    assert "has changed" not in first["text"]
    table = jaxmer.compare([tmp_path / "w", tmp_path / "w/predictions.csv"])
    assert table.rows[0][1:6] == table.rows[-1][1:6]

    np.savez(tmp_path / "good.npz", ids=IDS, x=-VECTORS)
    config = jaxmer.load_config(
        "configs/audio.py:valence_arousal", {"data.path": tmp_path / "t.csv"}
    )
    with pytest.raises(jaxmer.JaxmerError, match=r"data\.features was 'given'"):
        jaxmer.train(config, tmp_path / "w")
    config.data.features = str(tmp_path / "good.npz")
    with pytest.raises(jaxmer.JaxmerError, match="holds another run: the features were"):
        jaxmer.train(config, tmp_path / "w")
    again = jaxmer.evaluate(tmp_path / "w")
    assert again["results"] == first["results"]
    assert "good.npz has changed" in again["text"]

    (tmp_path / "good.npz").rename(tmp_path / "flipped.npz")
    assert jaxmer.evaluate(tmp_path / "w")["results"] == first["results"]
    other = {"data.path": tmp_path / "t.csv", "data.features": tmp_path / "flipped.npz"}
    assert jaxmer.evaluate(tmp_path / "w", overrides=other)["results"]["good"]["pearson"] < -0.99
    with pytest.raises(jaxmer.JaxmerError, match="good is 4 wide"):
        jaxmer.evaluate(tmp_path / "w", overrides=other | {"data.features": tmp_path / "noise.npz"})


@pytest.mark.slow
@pytest.mark.parametrize("target", ["emotion", "multi_label"])
def test_files_stand_side_by_side_and_are_fused(target, tmp_path):
    features = f"{tmp_path}/noise.npz,mert={tmp_path}/good.npz"
    found = train(tmp_path, "fusion.py", features=features, target=target)
    assert list(found["results"]) == ["majority", "noise", "mert", "noise+mert"]
    assert found["results"]["noise+mert"]["auc"] > 0.95 > found["results"]["noise"]["auc"]
    jaxmer.export(tmp_path / "w", tmp_path / "m")
    assert "Linear probe of mert" in (tmp_path / "m/README.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("with_text", [False, True])
def test_the_lyrics_config_takes_features_with_or_without_the_words(with_text, tmp_path):
    rows = [row | ({"text": f"la la {row['id']}"} if with_text else {}) for row in ROWS]
    options = {"learners": "majority,tfidf"} if with_text else {}
    found = train(tmp_path, "lyrics.py", rows, target="multi_label", label_column="tags", **options)
    assert list(found["results"]) == ["majority", *["tfidf"] * with_text, "good"]
    assert found["results"]["good"]["auc"] > 0.95


@pytest.mark.slow
def test_the_hugging_face_example(tmp_path, cli):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "conv_dim": [8] * 7, "feat_extract_norm": "layer"}
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**sizes)).eval()
    weights = {k: v for k, v in model.state_dict().items() if k != "masked_spec_embed"}
    model.save_pretrained(tmp_path / "tiny", state_dict=weights)  # As wav2vec2-base-960h is.
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path / "tiny")
    source = (ROOT / "examples/hugging_face_features.py").read_text()
    assert len(source.splitlines()) < 30
    config = tmp_path / "config.py"
    config.write_text(source.replace("facebook/wav2vec2-base-960h", (tmp_path / "tiny").as_posix()))
    songs, workdir = sounds.class_folders(tmp_path / "songs"), f"--workdir={tmp_path / 'w'}"

    for _ in range(2):  # The second time, it resumes.
        status, out, _ = cli(f"--config={config}", f"--config.data.path={songs}", workdir)
        assert status == 0
        assert "Linear probe of encoder" in out
    samples = sounds.soundfile.read(read_csv(tmp_path / "w/folds.csv")[0]["path"])[0]
    inputs = torch.tensor((samples - samples.mean()) / samples.std()).float()[None]
    expected = torch.cat(model(inputs, output_hidden_states=True).hidden_states).mean((0, 1))
    stored = safetensors.numpy.load_file(tmp_path / "w/given.safetensors")["encoder"]
    np.testing.assert_allclose(stored[0], expected.detach(), atol=1e-3)
    config.unlink()
    assert cli("eval", workdir)[:2] == (0, out)
