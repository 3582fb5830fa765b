"""The steps of `jaxmer rebuild`, in their order. Each writes whole exports, or nothing."""

import dataclasses
import importlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

from jaxmer import settings, storage
from jaxmer.errors import JaxmerError
from jaxmer.experiments import runner
from jaxmer.inference import exports
from jaxmer.training.workdir import Workdir


@dataclasses.dataclass(frozen=True)
class Step:
    """The exports that a step writes, and the call `run(module, out, workdir)` that writes them."""

    folders: Sequence[str]
    module: str
    run: Callable[[ModuleType, Path, Path], object] = lambda module, out, _: module.build(out)


def _with_workdir(module: ModuleType, out: Path, workdir: Path) -> None:
    module.build(out, workdir)


def _lyrics(_: ModuleType, out: Path, workdir: Path) -> None:
    for size in ("open", "large", "small"):
        config = settings.load_config(f"configs/shipped/{size}.py")
        config.distillation.teacher = config.distillation.teacher and str(out / "large")
        runner.train(config, Workdir(workdir / size))
        runner.export(Workdir(workdir / size), out / size)


def _pool(module: ModuleType, out: Path, _: Path) -> None:
    """It weighs the lyrics models that this command has built, or else those that ship."""
    built = out.parent if (out.parent / "small").exists() else exports.SHIPPED
    module.build(out, built, importlib.import_module("jaxmer.shipping.sound").held_out_mirex())


STEPS = {
    "lyrics": Step(("open", "small", "large"), "steps", _lyrics),
    "audio": Step(("audio",), "sound"),
    "chords": Step(("chords",), "chords"),
    "pooling": Step(("pooling",), "pooling", _pool),
    "emotions": Step(("emotions",), "emotions", _with_workdir),
    "separator": Step(("separator",), "separator", _with_workdir),
}


def choose(names: Sequence[str]) -> list[str]:
    """Returns the named steps in the order in which they must run."""
    if unknown := set(names) - STEPS.keys():
        raise JaxmerError(f"unknown model {min(unknown)!r}; known: {', '.join(STEPS)}")
    return [name for name in STEPS if name in names]


def build(name: str, out: Path, workdir: Path) -> bool:
    """Runs one step. Returns False if its exports are in `out` already."""
    step = STEPS[name]
    missing = [folder for folder in step.folders if not (out / folder / "model.json").exists()]
    if not missing:
        return False
    for folder in missing:
        storage.require_unused(storage.place(out / folder), "give --out another folder")
    partial = out / f".{name}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    step.run(importlib.import_module(f"jaxmer.shipping.{step.module}"), partial, workdir / name)
    for folder in missing:
        (partial / folder).rename(out / folder)
    shutil.rmtree(partial)
    return True
