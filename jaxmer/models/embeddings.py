"""The embedding of any network: the activations that its output layer reads."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array


@dataclasses.dataclass(frozen=True)
class WithEmbedding:
    """Stands in for a module in inference, and appends an embedding to each row of its `logits`.

    The embedding is the input of the last `nn.Dense` that has a row for each row of the logits.
    A network with no such layer is embedded by its logits.
    """

    module: nn.Module

    def apply(self, variables: Any, batch: Mapping[str, Array], *, train: bool) -> dict[str, Array]:
        """Returns `logits` of the shape `[..., outputs + width]`."""
        inputs: list[Array] = []

        def record(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
            if isinstance(context.module, nn.Dense) and context.method_name == "__call__":
                inputs.extend(args[:1])
            return call(*args, **kwargs)

        with nn.intercept_methods(record):
            outputs: Any = self.module.apply(variables, batch, train=train)
        logits = outputs["logits"]
        embedding = next((x for x in inputs[::-1] if x.shape[:-1] == logits.shape[:-1]), logits)
        return {"logits": jnp.concatenate([logits, embedding], -1, dtype=jnp.float32)}
