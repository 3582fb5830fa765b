"""Opens a catalogue to write to it: refuses what does not fit, migrates, or starts it again."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.inference import ensemble
from jaxmer.inference.timelines import Predictor
from jaxmer.library import embeddings, migration, ownership, pages, reading, tables
from jaxmer.library import store as stores
from jaxmer.library.store import Model, Shard, Store
from jaxmer.log import logger

_ADVICE = "give --out another folder, or add --overwrite to start again"


def describe(predictor: Predictor, option: str | None) -> Model:
    """The model that `--model=option` has loaded."""
    option = os.path.abspath(option) if option and os.path.isdir(option) else option or "small"
    spaces, terms = dict(predictor.spaces), predictor.model.research_only
    return Model(predictor.name, option, predictor.labels, spaces, terms)


def outputs(folder: Path, shard: Shard) -> list[Path]:
    """The tables and arrays of a shard."""
    return [*tables.paths(folder, shard).values(), *embeddings.paths(folder, shard).values()]


@contextlib.contextmanager
def locked(folder: Path, shard: Shard) -> Iterator[None]:
    """Makes this process the shard's one writer."""
    if folder.parts[:1] == ("gs:",) or folder.is_file():
        raise FileError(folder, "not a local folder")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(storage.locked(folder / f".lock{shard.suffix}", wait=False))
        except BlockingIOError as error:
            raise FileError(folder, "in use by another job") from error
        yield


def open_store(folder: Path, shard: Shard, model: Model, *, overwrite: bool) -> Store:
    """Returns the shard's store, ready for `model`. The caller holds the shard's lock.

    Raises:
        FileError: Without `overwrite`, if the folder holds another model's results, shards of
            another count, or a table that is not as the catalogue left it.
    """
    with storage.locked(folder / ".lock-folder"):  # The jobs of an array start together.
        if overwrite:
            for other in stores.shards_in(folder):
                if other == shard:
                    _delete(folder, shard)
                elif other.parts != shard.parts:
                    with locked(folder, other):
                        _delete(folder, other)
            for path in tables.paths(folder, shard).values():
                ownership.set_aside(path)
        else:
            _check(folder, shard, model)
        if not shard.database(folder).exists():
            _start(folder, shard, model)
    store = Store.open(shard.database(folder))
    if store.state.model.name != model.name:
        logger.info(
            "The catalogue was scored by %s. Its songs are scored again by %s as they are found.",
            store.state.model.name,
            model.name,
        )
        for path in outputs(folder, shard):
            ownership.set_aside(path)
    store.use(model)
    return store


def _check(folder: Path, shard: Shard, model: Model) -> None:
    for other in stores.shards_in(folder):
        if other.parts != shard.parts:
            needed = f"--shard=I/{other.parts}" if other.parts > 1 else "no --shard"
            detail = f"it was made with {needed}; use that, {_ADVICE}"
            raise FileError(folder, "shards of different counts", detail)
        earlier = reading.model_of(folder, other)
        is_successor = earlier.option == model.option and model.option in ensemble.SIZES
        if earlier.name != model.name and not is_successor:
            raise FileError(
                folder, "holds the results of another model", f"{earlier.name}; {_ADVICE}"
            )
    if shard.journal(folder).exists() and not shard.database(folder).exists():
        return  # The migration keeps its tables, whatever they hold.
    exists = shard.database(folder).exists()
    with Store.open(shard.database(folder)) if exists else Store.create(None, model) as store:
        for path in tables.paths(folder, shard).values():
            if ownership.is_foreign(store, path):
                detail = "move it away, and it is written again; or give --out another folder"
                raise FileError(path, "not as this job left it", detail)


def _start(folder: Path, shard: Shard, model: Model) -> None:
    """Makes the database, from the journal if there is one. The files of format 1 are kept."""
    journal = shard.journal(folder)
    with storage.staging(shard.database(folder)) as partial:
        if journal.exists():
            migration.read(folder, shard, partial).db.close()
            for path in tables.paths(folder, shard).values():
                ownership.set_aside(path)
        else:
            Store.create(partial, model).db.close()
    ownership.set_aside(journal)


def _delete(folder: Path, shard: Shard) -> None:
    """Deletes what a shard wrote. A file that cannot be shown to be its own is set aside."""
    try:
        with reading.open_shard(folder, shard) as store:
            store.drop(None)
            pages.remove_obsolete(store, folder)
            for path in outputs(folder, shard):
                ownership.remove(store, path)
        shard.database(folder).unlink(missing_ok=True)
    except FileError:
        ownership.set_aside(shard.database(folder))
    ownership.set_aside(shard.journal(folder))
