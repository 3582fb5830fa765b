"""The commands that make again the weights that come with jaxmer."""

import shutil
from pathlib import Path

from jaxmer import settings, storage
from jaxmer.commands.flags import Flag, Values, command
from jaxmer.errors import FileError, JaxmerError
from jaxmer.experiments import key_study, runner
from jaxmer.music import keys
from jaxmer.reports.tables import Table, percent, with_interval
from jaxmer.training import devices
from jaxmer.training.workdir import Workdir

_STEPS = {
    "lyrics": ("open", "large", "small"),
    "audio": ("audio",),
    "chords": ("chords",),
    "pooling": ("pooling/small", "pooling/large"),
    "emotions": ("emotions",),
    "separator": ("separator",),
}
"""Each step's exports. `a/b` is trained by configs/shipped/a.py with the preset b."""

_RUNS = "runs/shipped"


@command(
    {
        "out": Flag("The folder to write into.", required=True),
        "workdir": Flag("Where the runs are kept.", _RUNS),
        "only": Flag("The models.", ",".join(_STEPS)),
    }
)
def rebuild(values: Values, _: list[str]) -> None:
    """jaxmer rebuild --out=DIR [--workdir=W] [--only=NAME,...]

    Trains the models that come with jaxmer, and writes each with its card into a folder of DIR.
    They are installed as jaxmer/inference/shipped. The same command again goes on where it stopped.
    """
    chosen = settings.split_names(values.only)
    if unknown := set(chosen) - _STEPS.keys():
        raise JaxmerError(f"unknown model {min(unknown)!r}; known: {', '.join(_STEPS)}")
    devices.set_up_process()
    devices.announce()
    runs = _ShippedRuns(Path(values.workdir), Path(values.out))
    for step in filter(chosen.__contains__, _STEPS):
        written = [runs.export(name, runs.out / name) for name in _STEPS[step]]
        print(f"{step}: {'written to' if any(written) else 'already in'} {values.out}")


class _ShippedRuns:
    """The runs of configs/shipped, each in its own folder of `root`."""

    def __init__(self, root: Path, out: Path) -> None:
        self.root, self.out, self._trained = root, out, set[str]()

    def export(self, name: str, folder: Path) -> bool:
        """Trains a run, and writes its whole export or nothing. False if that is there already."""
        if (folder / "model.json").exists():
            return False
        storage.require_unused(storage.place(folder), "give --out another folder")
        self.train(name)
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        runner.export(Workdir(self.root / name), partial)
        partial.rename(folder)
        return True

    def train(self, name: str) -> None:
        """Trains or resumes a run, after those whose files or `export` its settings name."""
        if name in self._trained:
            return
        file, _, preset = name.partition("/")
        config = settings.load_config(f"{settings.CONFIGS}/shipped/{file}.py:{preset}")
        for key, value in settings.flatten(config).items():
            if str(value).startswith(f"{_RUNS}/"):
                other, _, inside = value.removeprefix(f"{_RUNS}/").partition("/")
                if inside == "export":
                    self.export(other, self.root / other / inside)
                else:
                    self.train(other)
                settings.override(config, {key: self.root / other / inside})
        if "pool" in config and (built := self.out / config.pool.lyrics).exists():
            config.pool.lyrics = str(built)  # In place of the lyrics model that ships.
        runner.train(settings.complete(config), Workdir(self.root / name))
        self._trained.add(name)


@command({"out": Flag("Also fit on all three, and write the weights to this new file.")})
def score_keys(values: Values, _: list[str]) -> None:
    """jaxmer keys [--out=FILE]

    Scores the paper's key method and our estimator on Billboard, Tuesday Ukes and the hymns.
    """
    if values.out and Path(values.out).exists():
        raise FileError(values.out, "exists already")
    corpora = {name: key_study.load(name) for name in key_study.CORPORA}
    rows = [
        [
            row["corpus"],
            row["method"],
            str(row["songs"]),
            with_interval(row, "tonic"),
            *(percent(row[name]) for name in ("tonic_held_back", "tonic_and_mode", "signature")),
        ]
        for row in key_study.study(corpora)
    ]
    header = ["Corpus", "Method", "Songs", "Tonic", "Held-back half", "Tonic and mode", "Signature"]
    print(Table("Share of declared keys found, %", header, rows, names=2).text())
    if values.out:
        weights = key_study.fit([example for examples in corpora.values() for example in examples])
        storage.write_json(
            Path(values.out), dict(zip(keys.MODES, weights.T.round(4).tolist(), strict=True))
        )
