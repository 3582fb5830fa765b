"""jaxmer keys [--out=FILE]

Scores the paper's key method and our estimator on Billboard, Tuesday Ukes and the hymns.
"""

from pathlib import Path

from absl import flags

from jaxmer import storage
from jaxmer.commands import console
from jaxmer.errors import FileError
from jaxmer.experiments import key_study
from jaxmer.music import keys
from jaxmer.reports.tables import Table, percent, with_interval


def run(args: list[str]) -> int:
    values = flags.FlagValues()
    flags.DEFINE_string(
        "out",
        None,
        "Also fit on all three, and write the weights to this new file.",
        flag_values=values,
    )
    console.parse(values, args, __doc__)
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
    return 0
