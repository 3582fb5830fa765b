"""Opens a whole catalogue to search it. Nothing is written, and JAX is not imported."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxmer.errors import FileError
from jaxmer.library import migration
from jaxmer.library import store as stores
from jaxmer.library.store import Model, Shard, Store
from jaxmer.log import logger


def open_shard(folder: Path, shard: Shard) -> Store:
    """A shard's store. One of format 1 is read into a temporary store."""
    if shard.database(folder).exists():
        return Store.open(shard.database(folder))
    return migration.read(folder, shard, None)


def model_of(folder: Path, shard: Shard) -> Model:
    """The model of a shard, without reading its songs."""
    if not shard.database(folder).exists():
        return migration.model_of(shard.journal(folder))
    with Store.open(shard.database(folder)) as store:
        return store.state.model


@contextlib.contextmanager
def open_catalogue(folder: Path) -> Iterator[Sequence[Store]]:
    """Yields the store of each shard.

    Raises:
        FileError: If the folder is no catalogue, or its shards do not belong together.
    """
    shards = stores.shards_in(folder)
    if not shards:
        raise FileError(folder, "not a catalogue", "make one with `jaxmer predict MUSIC --out=DIR`")
    if len(counts := sorted({shard.parts for shard in shards})) > 1:
        detail = (
            f"of {' and of '.join(map(str, counts))}; `jaxmer predict --overwrite` starts again"
        )
        raise FileError(folder, "holds shards of different counts", detail)
    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(open_shard(folder, shard)) for shard in shards]
        if len(names := sorted({store.state.model.name for store in opened})) > 1:
            detail = f"{' and '.join(names)}; run `jaxmer predict` on every shard with one of them"
            raise FileError(folder, "holds shards of different models", detail)
        if len(shards) < counts[0]:
            logger.warning(
                "Warning: %s has only %d of its %d shards.", folder, len(shards), counts[0]
            )
        for store in opened:
            warn_of_other_models(store)
        yield opened


def warn_of_other_models(store: Store) -> None:
    """Says so if some songs have not yet been scored again by the catalogue's present model."""
    query = "SELECT model, count(*) FROM songs WHERE model != ? AND status != 'error' GROUP BY 1"
    for name, count in store.db.execute(query, [store.state.model.name]).fetchall():
        logger.warning(
            "Warning: %s still scored by %s, not by %s. Run `jaxmer predict` on their files.",
            f"{count:,} songs are" if count > 1 else "1 song is",
            name,
            store.state.model.name,
        )
