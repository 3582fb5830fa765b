"""The skip-gram with negative sampling (Mikolov et al. 2013), as pure functions of one table.

For a centre u, its context v and negatives z, the loss is

    -log sigmoid(u . v) - noise * sum over z of log sigmoid(-u . z),

leaving out any negative that happens to be the context. The table holds the vectors proper, which
centres use, and then a context vector for each token. A centre is its token's own row, or with
`Bags`, the mean of a bag of rows, as in fastText (Bojanowski et al. 2017).
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxmer.models.pairs import Batch

Table = Float[Array, "rows dim"]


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

    A block's bags are laid end to end in `room` places a pair; any that overflow are cut short.
    """

    rows: Int[Array, " members"]
    offsets: Int[Array, " vocabulary_and_one"]
    room: int = dataclasses.field(metadata={"static": True})

    def members(self, centres: Int[Array, " pairs"]) -> tuple[Array, Array]:
        """The row in each place, and the pair that owns it: `len(centres)` for a spare place."""
        sizes = self.offsets[centres + 1] - self.offsets[centres]
        ends, places = jnp.cumsum(sizes), jnp.arange(self.room * len(centres))
        owners = jnp.sum(places[:, None] >= ends, 1)
        return self.rows.at[(self.offsets[centres] + sizes - ends)[owners] + places].get(
            mode="clip"
        ), owners


def losses(
    table: Table, batch: Batch, bags: Bags | None = None, noise: float = 1.0
) -> Float[Array, "blocks pairs"]:
    """The loss of each pair."""
    u, v, z = _gather(table, batch, bags)
    u = u.repeat(v.shape[1] // u.shape[1], 1)
    positive = optax.sigmoid_binary_cross_entropy(jnp.sum(u * v, -1), 1.0)
    negative = optax.sigmoid_binary_cross_entropy(jnp.einsum("bpd,bnd->bpn", u, z), 0.0)
    return positive + noise * jnp.sum(negative, -1, where=_is_miss(batch))


def row_weights(
    samples: Batch, size: int, limit: float, bags: Bags | None = None
) -> Float[Array, " rows"]:
    """Scales down each of `size` rows that occurs more than `limit` times in an average batch.

    Summed over a batch, the gradient of a common chord counts a hundred times over, and SGD
    overshoots. These weights leave the loss, and the step of every other row, as they are.
    `samples` holds several batches along a leading axis.
    """
    rows = jax.lax.map(lambda batch: _rows(size, batch, bags), samples)
    centres, contexts, negatives = (jnp.bincount(each.ravel(), length=size) for each in rows)
    each = samples.contexts.shape[-1] // samples.centres.shape[-1]
    load = (each * centres + contexts + negatives) / len(samples.centres)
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

    def by_centre(x: Array) -> Array:
        return functools.reduce(jnp.add, (x[:, i::each] for i in range(each)))

    paired = u.repeat(each, 1)
    pull = rate * jax.nn.sigmoid(-jnp.sum(paired * v, -1, keepdims=True))
    misses = by_centre(_is_miss(share).astype(u.dtype))  # A centre's pairs share these scores.
    push = -rate * noise * jax.nn.sigmoid(jnp.einsum("bpd,bnd->bpn", u, z)) * misses
    du = by_centre(pull * v) + jnp.einsum("bpn,bnd->bpd", push, z)
    dv = pull * paired
    dz = jnp.einsum("bpn,bpd->bnd", push, u)

    if axis is not None:
        du, dv = jax.lax.all_gather((du, dv), axis, axis=1, tiled=True)
        dz = jax.lax.psum(dz, axis)
    if bags:
        du = jax.vmap(lambda change, centres: change[bags.members(centres)[1]])(du, batch.centres)
    for rows, change in zip(_rows(len(table), batch, bags), (du, dv, dz), strict=True):
        table = table.at[rows].add(change * weights[rows, None], mode="drop")
    return table


def _rows(size: int, batch: Batch, bags: Bags | None) -> tuple[Int[Array, "blocks _"], ...]:
    """The rows of the centres, contexts and negatives. A bag's spare places lie past the table."""
    centres, first_context = batch.centres, size // 2
    if bags:
        rows, owners = jax.vmap(bags.members)(centres)
        centres = jnp.where(owners < centres.shape[1], rows, size)
        first_context = size - (len(bags.offsets) - 1)
    return centres, batch.contexts + first_context, batch.negatives + first_context


def _gather(table: Table, batch: Batch, bags: Bags | None) -> tuple[Array, Array, Array]:
    u, v, z = (table.at[rows].get(mode="clip") for rows in _rows(len(table), batch, bags))
    if bags:

        def means(members: Array, centres: Array) -> Array:
            sums = jax.ops.segment_sum(members, bags.members(centres)[1], len(centres))
            return sums / (bags.offsets[centres + 1] - bags.offsets[centres])[:, None]

        u = jax.vmap(means)(u, batch.centres)
    return u, v, z


def _is_miss(batch: Batch) -> Array:
    return batch.contexts[:, :, None] != batch.negatives[:, None, :]
