"""Brings back a researcher's own models when a finished run is evaluated or exported.

A workdir names the config that defined them. That file is run again only if this user has trained
with it, which jaxmer's cache notes, so a workdir from someone else runs no code.
"""

import importlib
import runpy
from pathlib import Path

from ml_collections import ConfigDict

from jaxmer import settings, storage
from jaxmer.errors import FileError, JaxmerError
from jaxmer.models import registry
from jaxmer.training.workdir import Workdir

_RECORD = "own_models.json"


def import_module(name: str) -> None:
    """Runs a Python file, or imports a module, so that it registers its models."""
    if name.endswith(".py") and not Path(name).is_file():
        raise FileError(name, "no such file")
    try:
        runpy.run_path(name) if name.endswith(".py") else importlib.import_module(name)
    except JaxmerError:
        raise
    except Exception as error:  # It is the user's own code.
        raise FileError(name, "cannot be imported", repr(error)) from error


def _trust_mark(config_file: str) -> Path:
    return storage.cache_folder() / "own_configs" / storage.digest(config_file)


def record(config: ConfigDict, workdir: Workdir) -> None:
    """Notes where the own models that this config names are defined."""
    values = [str(value) for value in settings.flatten(config).values()]
    named = settings.split_names(",".join(values))
    used = [spec for spec in registry.own_models() if spec.name in named]
    if not used:
        return
    path = workdir.path / _RECORD
    known = storage.read_json(path) if path.exists() else {}
    for spec in used:
        known[spec.name] = [spec.modality, spec.defined_in, spec.config_file]
        if spec.config_file:
            storage.write_bytes(_trust_mark(spec.config_file), spec.config_file.encode())
    storage.write_json(path, known)


def restore(workdir: Workdir) -> None:
    """Registers the run's own models, or raises an error that says what to import."""
    path = workdir.path / _RECORD
    known = storage.read_json(path) if path.exists() else {}
    for name, (modality, module, config_file) in known.items():
        trusted = _trust_mark(config_file).exists() and Path(config_file).is_file()
        if trusted and name not in registry.names(modality):
            import_module(config_file)
        registry.get(name, modality, module)
