"""Text models (Parisi et al. 2019, section 4.1): an embedder of tokens under a head.

An embedder maps a batch to vectors and a mask. A head maps those to `logits`, and may add
`attention`.
"""

from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxmer.models.rnn import AttentiveRnn, Mask, Recurrent, Sequences, masked_mean

Batch = Mapping[str, Array]


class TextModel(nn.Module):
    embedder: nn.Module
    head: nn.Module

    def __call__(self, batch: Batch, *, train: bool) -> dict[str, Array]:
        return self.head(*self.embedder(batch, train=train), train=train)


class Subwords(nn.Module):
    """Each word is the mean of its own row and its n-grams' rows.

    The batch holds `vectors`, the rows that it uses; `members` and `owners`, which assign them to
    its distinct words; `sizes`, the rows of each word; and `words`, which index those.
    With `whole_text`, the text is one token: the mean over all of its subwords (their Equation 1).
    """

    whole_text: bool = False

    def __call__(self, batch: Batch, *, train: bool) -> tuple[Sequences, Mask]:
        sizes, words, mask = batch["sizes"], batch["words"], batch["mask"]
        sums = jax.ops.segment_sum(batch["vectors"][batch["members"]], batch["owners"], len(sizes))
        x = (sums / jnp.maximum(sizes, 1)[:, None])[words]
        if self.whole_text:
            return masked_mean(x, sizes[words] * mask)[:, None], mask[:, :1]
        return x, mask


class Given(nn.Module):
    """Vectors that a frozen encoder has computed already."""

    def __call__(self, batch: Batch, *, train: bool) -> tuple[Sequences, Mask]:
        return batch["features"].astype(jnp.float32), batch["mask"]


class AttentionHead(nn.Module):
    outputs: int
    cell: str
    bidirectional: bool
    hidden: int
    dropout: float

    @nn.compact
    def __call__(self, x: Sequences, mask: Mask, *, train: bool) -> dict[str, Array]:
        # The same features are dropped at every step (Gal and Ghahramani 2016).
        x = nn.Dropout(self.dropout, broadcast_dims=(1,), deterministic=not train)(x)
        summary, attention = AttentiveRnn(self.cell, self.bidirectional, self.hidden)(x, mask)
        summary = nn.Dropout(self.dropout, deterministic=not train)(summary)
        return {"logits": nn.Dense(self.outputs)(summary), "attention": attention}


class DenseHead(nn.Module):
    """The mean over tokens, then a hidden layer unless `hidden` is 0.

    With `sigmoid`, each class gets a sigmoid, and the probabilities are their shares.
    """

    outputs: int
    hidden: int
    dropout: float
    sigmoid: bool = False

    @nn.compact
    def __call__(self, x: Sequences, mask: Mask, *, train: bool) -> dict[str, Array]:
        x = nn.Dropout(self.dropout, deterministic=not train)(masked_mean(x, mask))
        if self.hidden:
            x = nn.relu(nn.Dense(self.hidden)(x))
        logits = nn.Dense(self.outputs)(x)
        return {"logits": nn.log_sigmoid(logits) if self.sigmoid else logits}


class LstmHead(nn.Module):
    """Batch normalisation, an LSTM's last state, and two dense layers."""

    outputs: int
    hidden: int
    dropout: float

    @nn.compact
    def __call__(self, x: Sequences, mask: Mask, *, train: bool) -> dict[str, Array]:
        counted = mask | ~mask.any()  # A batch of empty texts would have no statistics.
        x = nn.BatchNorm(not train, momentum=0.9)(x, mask=counted[..., None])
        x = nn.Dropout(self.dropout, broadcast_dims=(1,), deterministic=not train)(x)
        last = jnp.arange(mask.shape[1]) == mask.sum(1, keepdims=True) - 1
        state = masked_mean(Recurrent("lstm", self.hidden)(x), last)
        return {"logits": nn.Dense(self.outputs)(nn.relu(nn.Dense(self.hidden)(state)))}
