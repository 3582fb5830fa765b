"""The manual's commands and code work, its links lead somewhere, and its references are current."""

import contextlib
import pkgutil
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import jaxmer
from jaxmer import main, settings
from jaxmer.datasets import corpora
from jaxmer.datasets.starter import SONGBOOK
from tests import ROOT, sounds

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAPERS = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(sh|python)\n(.*?)^```$", re.M | re.S)
LYRICS = {
    "glad": "I am so happy, I love this wonderful day",
    "sad": "I miss you and I cry, my heart is broken",
    "angry": "I hate you, shut up, you stupid liar",
}


def name(page):
    return str(page.relative_to(ROOT))


def commands(block):
    """The arguments of each line that calls jaxmer, with the file that takes its output."""
    for line in block.replace("\\\n", " ").splitlines():
        call = re.match(r"(?:jaxmer|launch/local\.sh|python -m jaxmer\.main) (.*)", line)
        if call:
            words = shlex.split(call[1], comments=True)
            yield (words[:-2], words[-1]) if ">" in words else (words, None)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_command_has_real_flags_presets_and_settings(page, cli, monkeypatch):
    monkeypatch.chdir(ROOT / "examples" if page.name == "extending.md" else ROOT)
    for _, language, block in BLOCK.findall(page.read_text()):
        for args, _ in commands(block) if language == "sh" else ():
            with pytest.raises(SystemExit, match="0"):  # --help parses all the rest first.
                print(cli(*args, "--help"))


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings}

    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", page.read_text()):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name(page)}: {link}")
    assert not broken


@pytest.mark.parametrize("dotted", sorted(set(re.findall(r"`(jaxmer\.[\w.]+)`", PAPERS))))
def test_every_name_that_the_papers_are_mapped_to_exists(dotted):
    assert callable(pkgutil.resolve_name(dotted))


@pytest.mark.parametrize("config", sorted(set(re.findall(r"`(\w+\.py:[\w,]+)`", PAPERS))))
def test_every_config_that_the_papers_are_mapped_to_loads(config):
    assert jaxmer.load_config(f"configs/{config}").experiment == config.partition(".")[0]


def test_the_reference_gives_every_setting_its_default():
    """Reads settings.md as a person would, following "As in" to the config that it names."""
    listed = {}
    for section in (ROOT / "docs/settings.md").read_text().split("\n## `configs/")[1:]:
        own = dict(re.findall(r"^\| `(\S+)` \| `(.*?)` \|", section, re.M))
        for base in re.findall(r"settings of \[(\w+)\]", section):
            own = listed[base] | own
        for home, names in re.findall(r"^As in \[(\w+)\](.*)", section, re.M):
            for setting, value in re.findall(r"`([\w.]+)=?(.*?)`", names):
                own[setting] = value or listed[home][setting]
        listed[section.partition(".")[0]] = own
    assert listed.keys() >= set(settings.EXPERIMENTS)
    for config, own in listed.items():
        values = settings.flatten(jaxmer.load_config(f"configs/{config}.py"))
        assert own == {key: repr(value) for key, value in values.items() if key != "experiment"}


def test_the_references_are_what_the_code_gives():
    for path, text in runpy.run_path(str(ROOT / "docs/make_reference.py"))["pages"]().items():
        assert path.read_text() == text, "run docs/make_reference.py"
        assert "|  |" not in text, "a setting has no comment"


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The files that the manual supposes its reader to have."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "tests/cases", tmp_path / "tests/cases")
    shutil.copy(SONGBOOK / "lines.csv", tmp_path)
    shutil.copy(ROOT / "tests/cases/chordpro.cho", tmp_path / "song.cho")
    played = ["C G Am F", "C F G C", "Am Dm Em Am", "Em C D B7"]
    for (title, words), chords in zip(
        {"song": LYRICS["sad"], **LYRICS}.items(), played, strict=True
    ):
        sounds.write(tmp_path / f"music/{title}.mp3", sounds.band(chords))
        (tmp_path / f"music/{title}.lrc").write_text(f"[00:01.00]{words}\n[00:06.00]\n")
    for file in (tmp_path / "music").glob("song.*"):
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    known = dict(corpora.CORPORA)
    yield
    corpora.CORPORA.clear()  # A page may register a corpus of its own.
    corpora.CORPORA.update(known)


def needs_more(args):
    """Whether a command needs a corpus or a download."""
    return bool(set(re.split(r"[:,= ]", " ".join(args))) & {*corpora.CORPORA, "large"})


@pytest.mark.slow
@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=name)
def test_the_examples_run(page):
    names = {"__name__": "__main__"}
    for marked, language, block in BLOCK.findall(page.read_text()):
        if marked:
            continue
        if language == "python":
            exec(block, names)
        for args, output in commands(block) if language == "sh" else ():
            if needs_more(args):
                continue
            args = [
                str(f) for arg in args for f in (sorted(Path().glob(arg)) if "*" in arg else [arg])
            ]
            with open(output or "output.txt", "w") as file, contextlib.redirect_stdout(file):
                assert main.main(args) == 0, args
