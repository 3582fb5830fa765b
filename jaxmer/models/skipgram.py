"""The skip-gram with negative sampling (Mikolov et al. 2013), as pure functions of one table.

For a centre u, its context v and negatives z, the loss is

    -log sigmoid(u . v) - sum over z of log sigmoid(-u . z),

leaving out any negative that happens to be the context. The table's first half holds the vectors
proper, which centres use, and its second half the context vectors.
"""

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


def losses(table: Table, batch: Batch) -> Float[Array, "blocks pairs"]:
    """The loss of each pair."""
    u, v, z = (table[rows] for rows in _rows(len(table) // 2, batch))
    positive = optax.sigmoid_binary_cross_entropy(jnp.sum(u * v, -1), 1.0)
    negative = optax.sigmoid_binary_cross_entropy(jnp.einsum("bpd,bnd->bpn", u, z), 0.0)
    return positive + jnp.sum(negative, -1, where=_is_miss(batch))


def row_weights(samples: Batch, vocabulary: int, limit: float) -> Float[Array, " rows"]:
    """Scales down each row that occurs more than `limit` times in an average batch.

    Summed over a batch, the gradient of a common chord counts a hundred times over, and SGD
    overshoots. These weights leave the loss, and the step of every other row, as they are.
    `samples` holds several batches along a leading axis.
    """
    rows = jnp.concatenate(_rows(vocabulary, samples), axis=-1)
    load = jnp.bincount(rows.ravel(), length=2 * vocabulary) / len(rows)
    return limit / jnp.maximum(load, limit)


def sgd_step(
    table: Table,
    batch: Batch,
    rate: Float[Array, ""],
    weights: Float[Array, " rows"],
    axis: str | None = None,
) -> Table:
    """Subtracts `rate * weights` times the gradient of the summed `losses`.

    Only the batch's rows are read or written, so a step costs the same for any vocabulary.
    Under `pmap`, name its `axis` and give every replica the whole batch. Each works on its share
    of the pairs, and they exchange the changes to those rows, never the table.
    """
    share = batch
    if axis is not None:
        size = batch.centres.shape[1] // jax.lax.axis_size(axis)
        centres, contexts = (
            jax.lax.dynamic_slice_in_dim(ids, jax.lax.axis_index(axis) * size, size, axis=1)
            for ids in batch[:2]
        )
        share = Batch(centres, contexts, batch.negatives)

    u, v, z = (
        table.at[rows].get(mode="promise_in_bounds") for rows in _rows(len(table) // 2, share)
    )
    pull = rate * jax.nn.sigmoid(-jnp.sum(u * v, -1, keepdims=True))
    push = -rate * jax.nn.sigmoid(jnp.einsum("bpd,bnd->bpn", u, z)) * _is_miss(share)
    du = pull * v + jnp.einsum("bpn,bnd->bpd", push, z)
    dv = pull * u
    dz = jnp.einsum("bpn,bpd->bnd", push, u)

    if axis is not None:
        du, dv = jax.lax.all_gather((du, dv), axis, axis=1, tiled=True)
        dz = jax.lax.psum(dz, axis)
    for rows, change in zip(_rows(len(table) // 2, batch), (du, dv, dz), strict=True):
        table = table.at[rows].add(change * weights[rows, None], mode="promise_in_bounds")
    return table


def _rows(vocabulary: int, batch: Batch) -> tuple[Int[Array, "..."], ...]:
    return batch.centres, batch.contexts + vocabulary, batch.negatives + vocabulary


def _is_miss(batch: Batch) -> Array:
    return batch.contexts[:, :, None] != batch.negatives[:, None, :]
