import json
import subprocess
import sys
from pathlib import Path

import pytest

from jaxmer import settings
from tests import CASES


def test_read_prints_an_object_a_song_and_goes_on_past_a_failure(tmp_path, cli):
    (tmp_path / "a.bin").write_bytes(b"\0\1\2")
    (tmp_path / "b.cho").write_text(
        "{title: Harbour}\n{key: Bb}\n[Em7]Lamps a[D/F#]long [C]the [B7]wall[Em]\n"
    )
    status, out, err = cli("read", tmp_path, "--json")
    failed, read = map(json.loads, out.splitlines())
    assert (status, set(failed), err.count("\n")) == (1, {"path", "error"}, 1)
    assert read == {
        "path": str(tmp_path / "b.cho"),
        "kind": "sheet",
        "title": "Harbour",
        "artist": None,
        "key": {"declared": "Bb:maj", "signature": "G:maj", "estimated": "E:min"},
        "lines": [
            {
                "text": "Lamps along the wall",
                "chords": ["Em7", "D/F#", "C", "B7", "Em"],
                "cast": ["E:min", "D:maj", "C:maj", "B:7", "E:min"],
            }
        ],
        "warnings": [],
    }


def test_read_keeps_escape_codes_from_the_terminal(tmp_path, cli):
    (tmp_path / "a").write_text("G\nLamps \x1bc along\n")
    assert "Lamps \ufffdc along  G       G:maj" in cli("read", tmp_path / "a")[1]


def test_read_does_not_import_jax():
    program = "import sys; from jaxmer.main import main; assert main(sys.argv[1:]) == 0; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, "read", CASES / "plain.txt"], check=True)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("trian", "unknown command 'trian'"),
        ("--config=configs/joint.py:grer", "unknown preset 'grer'; known: greer, more_sheets"),
        (
            "--config=configs/jont.py",
            "no such config: jaxmer has configs/audio.py, configs/fusion.py",
        ),
        ("--config.data.pth=x", "did you mean --config.data.path?"),
        ("--config.steps=5", "did you mean --config.train.steps?"),
        ("--config.seed=many", "config.seed"),
        ("--config.train.batch_size=10", "multiple of 4"),
        ("--config.model.dim=0", "--config.model.dim must be from 2"),
        ("--config.train.reduction=max", "must be one of capped, sum, mean"),
        ("--config.data.corpora=billbord", "unknown corpus 'billbord'"),
        ("--wordir=x", "Did you mean: workdir"),
        ("--workdir=remote://w", "unknown kind of address"),
        ("--config.data.path=empty", "empty: empty folder"),
        ("--config.data.path=absent", "absent: no such file"),
        ("--config.data.path=words", "none of its 2 files can be read"),
        ("--config.data.path=words/a", "no chords found"),
        ("--config.data.labels=absent.csv", "absent.csv: no such file"),
        ("--config.eval.folds=50", "40 songs, too few for 50 folds"),
        ("--config=configs/audio.py --config.data.forms=drums", "must list some of mixture"),
        ("--config=configs/audio.py --config.data.path=words", "no audio files"),
        ("--config=configs/separation.py --config.model.up=4", "must be odd"),
        ("--config=configs/fusion.py --config.data.modalities=x", "must list some of chords"),
        ("--config=configs/fusion.py --config.data.path=words", "no label"),
        ("predict absent.mp3", "absent.mp3: no such file"),
        ("predict empty", "empty: no songs"),
        ("predict words --html", "--html needs --out"),
        ("predict words --shard=5/4", "--shard must be I/N"),
        ("predict words --model=empty", "not a jaxmer export"),
        ("predict words --model=larg", "give small, large, open"),
        ("rebuild --out=x --only=y", "unknown model 'y'"),
        ("read", "at least one path"),
        ("eval", "--workdir is required"),
        ("eval --workdir=empty", "not a jaxmer workdir"),
        ("eval --workdir=future", "from a newer jaxmer"),
        ("compare empty", "not a jaxmer workdir"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(
    tmp_path, monkeypatch, cli, args, message
):
    monkeypatch.chdir(tmp_path)
    for folder in ("empty", "words", "future"):
        Path(folder).mkdir()
    for name in "ab":
        Path("words", name).write_text("Only words here\n")
    Path("future/config.json").write_text('{"kind": "workdir", "format": 99}')
    status, out, err = cli(*args.split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "overrides", "expected"),
    [
        ("configs/joint.py", {"seed": 0, "train.steps": 5}, "joint"),
        ("configs/joint.py:more_sheets,greer", {"seed": 1}, "joint-greer-more_sheets-seed=1"),
    ],
)
def test_run_names(name, overrides, expected):
    assert settings.run_name(name, settings.load_config(name, overrides)) == expected


def test_two_folders_of_one_name_are_two_runs():
    configs = (
        settings.load_config(overrides={"data.path": path})
        for path in ("a/songs", "b/songs", "./a/songs/")
    )
    a, b, again = (settings.run_name("configs/joint.py", config) for config in configs)
    assert a == again != b


def test_a_config_that_builds_on_another_keeps_its_own_names(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import jaxmer\n_PRESETS = 7\n"
        "def get_config():\n"
        "    config = jaxmer.load_config('configs/lyrics.py')\n"
        "    config.seed = _PRESETS  # My lucky number.\n"
        "    return config\n"
    )
    config = settings.load_config(str(tmp_path / "mine.py"), flags=["--config.model.hidden=5"])
    assert (config.seed, config.model.hidden) == (7, 5)
    meanings = {n: s[1] for n, s in settings.describe(str(tmp_path / "mine.py")).items()}
    assert meanings["seed"] == "My lucky number."
    assert "validation" in meanings["train.patience"]


def test_help_lists_a_configs_settings(cli, capsys):
    with pytest.raises(SystemExit):
        cli("--help", "--config=configs/lyrics.py:moody4q")
    assert "--config.data.corpus='moody4q'" in capsys.readouterr().out
