"""The commands that make again the weights that come with jaxmer."""

from pathlib import Path

from jaxmer import settings, storage
from jaxmer.commands.flags import Flag, Values, command
from jaxmer.errors import FileError
from jaxmer.experiments import key_study
from jaxmer.music import keys
from jaxmer.reports.tables import Table, percent, with_interval
from jaxmer.shipping import steps
from jaxmer.training import devices


@command(
    {
        "out": Flag("The folder to write into.", required=True),
        "workdir": Flag("Where the runs are kept.", "runs/shipped"),
        "only": Flag("The models.", ",".join(steps.STEPS)),
    }
)
def rebuild(values: Values, _: list[str]) -> None:
    """jaxmer rebuild --out=DIR [--workdir=W] [--only=NAME,...]

    Trains the models that come with jaxmer, and writes each with its card into a folder of DIR.
    They are installed as jaxmer/inference/shipped. The same command again goes on where it stopped.
    """
    chosen = steps.choose(settings.split_names(values.only))
    devices.set_up_process()
    devices.announce()
    for name in chosen:
        built = steps.build(name, Path(values.out), Path(values.workdir))
        print(f"{name}: written to {values.out}" if built else f"{name}: already in {values.out}")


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
