"""What is asked of the Hugging Face Hub, and what never is."""

import re
from pathlib import Path

import pytest

from jaxmer.errors import FileError
from jaxmer.features import hub
from tests import ROOT

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """Each model and revision that is downloaded. The cache starts empty."""
    calls = []

    def download(model, revision, allow_patterns):
        calls.append((model, revision))
        return tmp_path

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    return calls


def locate(name):
    return hub.locate(name, [hub.WEIGHTS], [])


def cache_as_main(model, commit):
    folder = Path.cwd() / "cache" / f"models--{model.replace('/', '--')}"
    (snapshot := folder / "snapshots" / commit).mkdir(parents=True)
    (snapshot / hub.WEIGHTS).touch()
    (folder / "refs").mkdir(exist_ok=True)
    (folder / "refs/main").write_text(commit)
    return snapshot


@pytest.mark.parametrize(
    "name",
    [
        "my-bert",
        "models/my-bert",
        "modles/my-bert",
        "google/my-bert",
        "a--b",
        "me@work",
        "./openai/whisper-base",
        "openai/whisper-base/",
        "runs/1/encoder",
        "~/encoder",
        r"C:\models\bert",
    ],
)
def test_a_mistyped_folder_is_not_sent(asked, name):
    Path("models").mkdir()
    Path("google").mkdir()
    with pytest.raises(FileError, match="no such folder"):
        locate(name)
    assert asked == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (MINILM, (MINILM, hub.MODELS[MINILM].revision)),
        (f"hf://{MINILM}", (MINILM, hub.MODELS[MINILM].revision)),
        (f"{MINILM}@main", (MINILM, "main")),
        ("FacebookAI/roberta-base", ("FacebookAI/roberta-base", None)),
        ("hf://someone/model@v1.0", ("someone/model", "v1.0")),
        ("hf://roberta-base", ("roberta-base", None)),
    ],
)
def test_a_models_name_is_sent_with_its_revision(asked, name, expected):
    locate(name)
    assert asked == [expected]


def test_a_cached_model_needs_no_scheme(asked):
    snapshot = cache_as_main("someone/model", "a" * 40)
    assert (locate("someone/model"), asked) == (snapshot, [])


def test_only_the_pinned_revision_is_taken_from_the_cache(asked):
    assert cache_as_main(MINILM, "a" * 40) != locate(MINILM)
    snapshot = cache_as_main(MINILM, hub.MODELS[MINILM].revision)
    assert (locate(MINILM), len(asked)) == (snapshot, 1)


def test_each_model_that_jaxmer_names_is_pinned():
    files = [*ROOT.glob("jaxmer/**/*.py"), *ROOT.glob("jaxmer/**/model.json")]
    files = [path for path in (*files, *ROOT.glob("configs/**/*.py")) if path.name != "hub.py"]
    pattern = re.compile(rf'"((?:{"|".join(hub.PUBLISHERS)})/[\w.-]+)')
    named = {name for path in files for name in pattern.findall(path.read_text("utf-8"))}
    assert named == set(hub.MODELS)
    assert all(re.fullmatch("[0-9a-f]{40}", each.revision) for each in hub.MODELS.values())
