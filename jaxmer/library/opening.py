"""Opens a catalogue's folder, to search it or to write to it. JAX is not imported."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from jaxmer import storage
from jaxmer.errors import FileError
from jaxmer.library import ownership
from jaxmer.library.catalogue import Catalogue
from jaxmer.library.layout import Shard, shards_in
from jaxmer.library.store import FORMAT, Model, Store
from jaxmer.log import logger
from jaxmer.migrations import catalogues as migrations

_ADVICE = "give --out another folder, or add --overwrite to start again"
_OLD = (
    "Warning: %s is an earlier release's, so a recording may be listed twice. "
    "Run `jaxmer predict` on its library again."
)


@contextlib.contextmanager
def open_shards(folder: Path) -> Iterator[list[Store]]:
    """Yields the store of each shard, for reading."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(migrations.open_shard(folder, s)) for s in shards_in(folder)]


@contextlib.contextmanager
def open_catalogue(folder: Path) -> Iterator[Catalogue]:
    """Yields a catalogue to search.

    Raises:
        FileError: If the folder is no catalogue, or its shards do not belong together.
    """
    shards = shards_in(folder)
    if not shards:
        raise FileError(folder, "not a catalogue", "make one with `jaxmer predict MUSIC --out=DIR`")
    if len(counts := sorted({shard.parts for shard in shards})) > 1:
        found = " and of ".join(map(str, counts))
        detail = f"of {found}; `jaxmer predict --overwrite` starts again"
        raise FileError(folder, "holds shards of different counts", detail)
    with open_shards(folder) as opened:
        if len(names := sorted({store.state.model.name for store in opened})) > 1:
            detail = f"{' and '.join(names)}; run `jaxmer predict` on every shard with one of them"
            raise FileError(folder, "holds shards of different models", detail)
        if len(shards) < counts[0]:
            message = "Warning: %s has only %d of its %d shards."
            logger.warning(message, folder, len(shards), counts[0])
        for store in opened:
            warn_of_other_models(store)
        catalogue = Catalogue(folder, opened)
        if any(store.format < FORMAT for store in opened) and catalogue.has_audio:
            logger.warning(_OLD, folder)
        yield catalogue


def warn_of_other_models(store: Store) -> None:
    """Says so if some songs have not yet been scored again by the catalogue's present model."""
    for name, count in store.counts("model").items():
        if name != store.state.model.name:
            logger.warning(
                "Warning: %s still scored by %s, not by %s. Run `jaxmer predict` on their files.",
                f"{count:,} songs are" if count > 1 else "1 song is",
                name,
                store.state.model.name,
            )


def locked(folder: Path, shard: Shard) -> contextlib.AbstractContextManager[None]:
    """Makes this process the shard's one writer."""
    storage.require_local_folder(folder)
    return storage.locked(folder / f".lock{shard.suffix}", wait=False)


@contextlib.contextmanager
def open_store(folder: Path, shard: Shard, model: Model, *, overwrite: bool) -> Iterator[Store]:
    """Yields the shard's store, for writing with `model`. The caller holds the shard's lock.

    Raises:
        FileError: Without `overwrite`, if the folder holds another model's results, shards of
            another count, or a table that is not as the catalogue left it.
    """
    with storage.locked(folder / ".lock-folder"):  # The jobs of an array start together.
        for other in shards_in(folder):
            if not overwrite:
                _check_shard(folder, shard, other, model)
            elif other == shard or other.parts != shard.parts:
                with contextlib.nullcontext() if other == shard else locked(folder, other):
                    _delete(folder, other)
        migrations.upgrade(folder, shard)
        if not overwrite:
            _check_tables(folder, shard, model)
        if not shard.database(folder).exists():
            with storage.staging(shard.database(folder)) as partial, Store.create(partial, model):
                ownership.set_aside(*shard.outputs(folder))
    with Store.open(shard.database(folder)) as store:
        if store.state.model.name != model.name:
            message = "The catalogue was scored by %s. %s scores its songs again as they are found."
            logger.info(message, store.state.model.name, model.name)
            ownership.set_aside(*shard.outputs(folder))
        store.use(model)
        yield store


def _check_shard(folder: Path, shard: Shard, other: Shard, model: Model) -> None:
    if other.parts != shard.parts:
        needed = f"--shard=I/{other.parts}" if other.parts > 1 else "no --shard"
        detail = f"it was made with {needed}; use that, {_ADVICE}"
        raise FileError(folder, "shards of different counts", detail)
    with migrations.open_shard(folder, other) as store:
        earlier = store.state.model
    is_successor = earlier.option == model.option and not os.path.isabs(model.option)
    if earlier.name != model.name and not is_successor:
        raise FileError(folder, "holds the results of another model", f"{earlier.name}; {_ADVICE}")


def _check_tables(folder: Path, shard: Shard, model: Model) -> None:
    exists = shard.database(folder).exists()
    with Store.open(shard.database(folder)) if exists else Store.create(None, model) as store:
        for path in shard.tables(folder).values():
            if ownership.is_foreign(store, path):
                detail = "move it away, and it is written again; or give --out another folder"
                raise FileError(path, "not as this job left it", detail)


def _delete(folder: Path, shard: Shard) -> None:
    """Deletes what a shard wrote. A file that cannot be shown to be its own is set aside."""
    with contextlib.suppress(FileError):
        migrations.upgrade(folder, shard)
        with Store.open(shard.database(folder)) as store:
            for name, _ in store.pages():
                ownership.remove_page(store, folder, name)
            for path in shard.outputs(folder):
                ownership.remove(store, path)
        shard.database(folder).unlink(missing_ok=True)
    ownership.set_aside(*shard.files(folder))
