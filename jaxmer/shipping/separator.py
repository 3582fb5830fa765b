"""The separator that ships: a run of the separation job, with its weights stored as bytes."""

import tempfile
from pathlib import Path

from jaxmer import settings
from jaxmer.experiments import runner
from jaxmer.inference import separators
from jaxmer.training.workdir import Workdir

RECIPE = "configs/separation.py:mir1k,small"


def build(out: Path, workdir: Path) -> None:
    """Trains in `workdir`, or goes on there, and writes the export `out/separator`."""
    runner.train(settings.load_config(RECIPE), Workdir(workdir))
    with tempfile.TemporaryDirectory() as folder:
        runner.export(Workdir(workdir), Path(folder))
        card = Path(folder, "README.md").read_text(encoding="utf-8")
        separators.load(folder).save(out / "separator", card, small=True)
