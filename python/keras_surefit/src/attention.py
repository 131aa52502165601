"""Keras's MultiHeadAttention with dropout, which Keras itself composes from products."""

from typing import Any

from keras_surefit.src.ops.core import convert_to_tensor
from keras_surefit.src.random import draw_seed
from surefit import Tensor, _engine


def attend(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, training: Any, causal: bool
) -> Tensor:
    """What the layer's `_compute_attention` gives first, as one operation of the engine's."""
    if mask is not None:
        mask = convert_to_tensor(mask, "bool")
        while mask.ndim < 4:
            mask = _engine.expand_dims(mask, max(mask.ndim - 2, 0))
    dropout = layer._dropout_layer
    rate = dropout.rate if training else 0.0
    seed = convert_to_tensor(draw_seed(dropout.seed_generator), "int32") if rate else None
    mixed = _engine.attention(
        query, key, value, mask, causal, layer._inverse_sqrt_key_dim, rate, seed
    )
    if mask is None:
        return mixed
    # Keras's masked softmax gives zeros to a query that sees no key.
    sees = _engine.transpose(_engine.any(mask, [-1], True), [0, 2, 1, 3])
    return _engine.where(sees, mixed, 0)
