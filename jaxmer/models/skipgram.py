"""The skip-gram with negative sampling (Mikolov et al. 2013), as pure functions of one table.

For a centre u, its context v and negatives z, the loss is

    -log sigmoid(u . v) - noise * sum over z of log sigmoid(-u . z),

leaving out any negative that happens to be the context. The table holds the vectors proper, which
centres use, and then a context vector for each token. A centre is its token's own row, or with
`Bags`, the mean of a bag of rows, as in fastText (Bojanowski et al. 2017).
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxmer.models.pairs import Batch

Table = Float[Array, "rows dim"]
_CPU_CHUNK = 64  # Rows of bags at a time: few enough to stay in the cache.


def init(key: Array, vocabulary: int, dim: int) -> Table:
    """As word2vec starts: small uniform vectors, and zero context vectors."""
    centres = jax.random.uniform(key, (vocabulary, dim), minval=-0.5, maxval=0.5) / dim
    return jnp.concatenate([centres, jnp.zeros_like(centres)])


def vectors(table: Table) -> Float[Array, "vocabulary dim"]:
    return table[: len(table) // 2]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bags:
    """Token `i` is the mean of the rows `rows[offsets[i]:offsets[i + 1]]`.

    A block's bags have `room` places a centre between them; any that overflow are cut short.
    """

    rows: Int[Array, " members"]
    offsets: Int[Array, " vocabulary_and_one"]
    room: int = dataclasses.field(metadata={"static": True})

    def sizes(self, tokens: Int[Array, "*n"]) -> Int[Array, "*n"]:
        return self.offsets[tokens + 1] - self.offsets[tokens]

    def fold(
        self,
        centres: Int[Array, "blocks centres"],
        update: Callable[[Array, Array, Array], Array],
        total: Array,
    ) -> Array:
        """Passes the rows of the centres' bags, in order, to `update(total, rows, owners)`.

        `owners` are the rows' centres, as indices into `centres.ravel()`. Spare places have a row
        and an owner past any end. About half are spare, so a CPU goes through the places in
        chunks and stops after the last row. An accelerator takes them all at once.
        """
        sizes = self.sizes(centres)
        room_left = self.room * centres.shape[1] - (jnp.cumsum(sizes, 1) - sizes)
        sizes = jnp.clip(room_left, 0, sizes).ravel()
        ends = jnp.cumsum(sizes)
        capacity = self.room * centres.size
        places = jnp.arange(capacity + -capacity % _CPU_CHUNK)
        owners = jnp.sum(places[:, None] >= ends, 1)
        members = (self.offsets[centres].ravel() + sizes - ends)[owners] + places
        rows = jnp.where(places < ends[-1], self.rows[members], jnp.iinfo(jnp.int32).max)

        def in_chunks() -> Array:
            def chunk(i: Array, total: Array) -> Array:
                return update(total, *(x.reshape(-1, _CPU_CHUNK)[i] for x in (rows, owners)))

            return jax.lax.fori_loop(0, (ends[-1] + _CPU_CHUNK - 1) // _CPU_CHUNK, chunk, total)

        return jax.lax.platform_dependent(
            cpu=in_chunks, default=lambda: update(total, rows, owners)
        )


def losses(
    table: Table, batch: Batch, bags: Bags | None = None, noise: float = 1.0
) -> Float[Array, "blocks pairs"]:
    """The loss of each pair."""
    u, v, z = _gather(table, batch, bags)
    u = u.repeat(v.shape[1] // u.shape[1], 1)
    positive = optax.sigmoid_binary_cross_entropy(jnp.sum(u * v, -1), 1.0)
    negative = optax.sigmoid_binary_cross_entropy(jnp.einsum("bpd,bnd->bpn", u, z), 0.0)
    return positive + noise * jnp.sum(negative, -1, where=_is_miss(batch.contexts, batch.negatives))


@functools.partial(jax.jit, static_argnames=("size", "limit"))
def row_weights(
    samples: Batch, size: int, limit: float, bags: Bags | None = None
) -> Float[Array, " rows"]:
    """Scales down each of `size` rows that occurs more than `limit` times in an average batch.

    Summed over a batch, the gradient of a common chord counts a hundred times over, and SGD
    overshoots. These weights leave the loss, and the step of every other row, as they are.
    `samples` holds several batches along a leading axis.
    """
    each = samples.contexts.shape[-1] // samples.centres.shape[-1]
    first = _first_context(size, bags)
    counts = jnp.zeros(size, int).at[first + samples.contexts].add(1)
    counts = counts.at[first + samples.negatives].add(1)
    if bags:

        def count(counts: Array, centres: Array) -> tuple[Array, None]:
            return bags.fold(centres, lambda n, rows, _: n.at[rows].add(each), counts), None

        counts, _ = jax.lax.scan(count, counts, samples.centres)
    else:
        counts = counts.at[samples.centres].add(each)
    load = counts / len(samples.centres)
    return limit / jnp.maximum(load, limit)


def sgd_step(
    table: Table,
    batch: Batch,
    rate: Float[Array, ""],
    weights: Float[Array, " rows"],
    axis: str | None = None,
    bags: Bags | None = None,
    noise: float = 1.0,
) -> Table:
    """Subtracts `rate * weights` times the gradient of the summed `losses`.

    Only the batch's rows are read or written, so a step costs the same for any vocabulary.
    Under `pmap`, name its `axis` and give every replica the whole batch. Each works on its share
    of the pairs, and they exchange the changes to those rows, never the table.

    As in fastText, each row of a bag takes its centre's whole change, so that their mean moves
    as a lone row would.
    """
    du, dv, dz = _changes(table, batch, rate, axis, bags, noise)

    def add(table: Table, rows: Array, change: Array) -> Table:
        return table.at[rows].add(change * weights[rows, None], mode="drop")

    if bags:
        du = du.reshape(batch.centres.size, -1)
        table = bags.fold(batch.centres, lambda t, rows, owners: add(t, rows, du[owners]), table)
    else:
        table = add(table, batch.centres, du)
    first = _first_context(len(table), bags)
    return add(add(table, first + batch.contexts, dv), first + batch.negatives, dz)


def sparse_gradient(
    table: Table,
    batch: Batch,
    weights: Float[Array, " rows"],
    axis: str | None = None,
    noise: float = 1.0,
) -> tuple[Int[Array, " used"], Float[Array, "used dim"]]:
    """The gradient that `sgd_step` follows, for any other optimiser.

    Returns:
        The batch's distinct rows, padded with `len(table)`, and `weights` times their gradient.
    """
    first = _first_context(len(table), None)
    ids = (batch.centres, first + batch.contexts, first + batch.negatives)
    used = jnp.concatenate([each.ravel() for each in ids])
    rows, places = jnp.unique(used, return_inverse=True, size=len(used), fill_value=len(table))
    parts = _changes(table, batch, -1.0, axis, None, noise)
    gradients = jnp.concatenate([part.reshape(-1, table.shape[1]) for part in parts])
    return rows, jax.ops.segment_sum(gradients * weights[used, None], places, len(rows))


def _changes(
    table: Table,
    batch: Batch,
    rate: Array | float,
    axis: str | None,
    bags: Bags | None,
    noise: float,
) -> tuple[Array, Array, Array]:
    """`-rate` times the gradient, for each of the batch's centres, contexts and negatives."""
    share = batch
    if axis is not None:

        def own(array: Array) -> Array:
            size = array.shape[1] // jax.lax.axis_size(axis)
            return jax.lax.dynamic_slice_in_dim(
                array, jax.lax.axis_index(axis) * size, size, axis=1
            )

        share = Batch(own(batch.centres), own(batch.contexts), batch.negatives)

    u, v, z = _gather(table, share, bags)
    each = v.shape[1] // u.shape[1]

    v = v.reshape(*u.shape[:2], each, -1)
    # As a product and a sum, a CPU would first copy each centre once for each of its contexts.
    scores = jnp.einsum("bcd,bced->bce", u, v, precision="highest")
    pull = rate * jax.nn.sigmoid(-scores[..., None])
    misses = sum(  # A centre's pairs share its scores against the negatives.
        _is_miss(share.contexts[:, i::each], share.negatives).astype(u.dtype) for i in range(each)
    )
    push = -rate * noise * jax.nn.sigmoid(u @ z.mT) * misses
    du = sum(pull[:, :, i] * v[:, :, i] for i in range(each)) + push @ z
    dv = (pull * u[:, :, None]).reshape(len(u), -1, u.shape[2])
    dz = jax.lax.optimization_barrier(push.mT) @ u  # A CPU is quicker to transpose first.

    if axis is not None:
        du, dv = jax.lax.all_gather((du, dv), axis, axis=1, tiled=True)
        dz = jax.lax.psum(dz, axis)
    return du, dv, dz


def _first_context(size: int, bags: Bags | None) -> int:
    """The row of the first context vector, in a table of `size` rows."""
    return size - (len(bags.offsets) - 1) if bags else size // 2


def _gather(table: Table, batch: Batch, bags: Bags | None) -> tuple[Array, Array, Array]:
    """The vectors of the centres, the contexts and the negatives."""

    def take(rows: Array) -> Array:
        return table.at[rows].get(mode="clip")

    if bags:
        sums = bags.fold(
            batch.centres,
            lambda sums, rows, owners: sums.at[owners].add(take(rows), mode="drop"),
            jnp.zeros((batch.centres.size, table.shape[1])),
        )
        u = sums.reshape(*batch.centres.shape, -1) / bags.sizes(batch.centres)[..., None]
    else:
        u = take(batch.centres)
    first = _first_context(len(table), bags)
    return u, take(first + batch.contexts), take(first + batch.negatives)


def _is_miss(contexts: Array, negatives: Array) -> Bool[Array, "blocks pairs negatives"]:
    return contexts[:, :, None] != negatives[:, None, :]
