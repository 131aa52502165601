"""Normalization and attention."""

import math
import warnings

from keras_surefit.src.ops import linalg
from keras_surefit.src.ops._support import (
    Array,
    Axes,
    MissingOperationError,
    Tensor,
    axes_of,
    engine,
    floats,
    in_floats,
    limits,
    promoted,
    tensor,
    weak,
    widened,
)

_MASKED = -2e38  # Finite, so that a row with every key masked gives an average and not NaN.


def moments(
    x: Array, axes: Axes, keepdims: bool = False, synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    if synchronized:
        raise MissingOperationError(
            "moments: Surefit trains on one device, so has no `synchronized`"
        )
    dtype, x = floats(x).dtype, widened(x)
    axes = axes_of("moments", axes, x.ndim)
    mean, variance = engine.mean(x, axes, keepdims), engine.variance(x, axes, keepdims)
    if dtype == "float16":  # As on Keras's other backends, it saturates rather than overflows.
        variance = engine.minimum(variance, float(limits(dtype).max))
    return tensor(mean, dtype), tensor(variance, dtype)


@in_floats(1)
def batch_normalization(
    x: Array,
    mean: Array,
    variance: Array,
    axis: int,
    offset: Array = None,
    scale: Array = None,
    epsilon: float = 1e-3,
) -> Tensor:
    spread = [1] * x.ndim
    spread[axis] = -1

    def channels(values: Array) -> Tensor:
        return engine.reshape(tensor(values, x.dtype), [-1])

    # All but one multiplication and one addition are done once for each channel.
    factor = engine.rsqrt(channels(variance) + epsilon)
    if scale is not None:
        factor = factor * channels(scale)
    shift = (
        -channels(mean) * factor if offset is None else channels(offset) - channels(mean) * factor
    )
    return x * engine.reshape(factor, spread) + engine.reshape(shift, spread)


@in_floats(1)
def unit_rows(x: Array, axis: Axes, order: int, epsilon: float) -> Tensor:
    """`keras.ops.normalize`. A row of zeros has no direction, so it gets no gradient."""
    x = x if x.ndim else engine.reshape(x, [1])
    if order == 2:
        size = engine.sum(engine.square(x), axes_of("normalize", axis, x.ndim), True)
    else:
        size = linalg.norm(x, order, axis, keepdims=True)
    is_zero = engine.equal(size, 0)
    size = engine.where(is_zero, 1.0, size)
    scale = engine.rsqrt(size) if order == 2 else 1 / size
    if epsilon:
        scale = engine.minimum(scale, 1 / epsilon)
    return engine.multiply(x, engine.where(is_zero, 0.0, scale))


def dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array = None,
    mask: Array = None,
    scale: float | None = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """Inputs are [batch, time, heads, width]. A head of keys may serve several of queries."""
    q, k, v = (floats(x) for x in promoted(query, key, value))
    if {q.ndim, k.ndim, v.ndim} != {4}:
        raise ValueError(
            "`dot_product_attention` only supports 4D inputs. "
            f"Received: query.shape={q.shape}, key.shape={k.shape}, value.shape={v.shape}"
        )
    heads, key_heads = q.shape[2], k.shape[2]
    if key_heads not in (1, heads):
        if heads % key_heads:
            raise ValueError(
                f"attention: {heads} query heads do not divide among {key_heads} of keys"
            )
        k, v = (engine.gather(x, engine.arange(heads) // (heads // key_heads), 2) for x in (k, v))
    if bias is None and attn_logits_soft_cap is None and isinstance(scale, int | float | None):
        seen = None if mask is None else tensor(mask, "bool")
        return engine.attention(q, k, v, seen, is_causal, scale)
    if flash_attention:
        warnings.warn(
            "with a bias, a cap or a scale that is a tensor, Surefit stores all attention scores",
            stacklevel=2,
        )
    return _attention_in_parts(q, k, v, bias, mask, scale, is_causal, attn_logits_soft_cap)


@in_floats(3)
def _attention_in_parts(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Array,
    mask: Array,
    scale: Array,
    is_causal: bool,
    cap: float | None,
) -> Tensor:
    scores = engine.transpose(q, [0, 2, 1, 3]) @ engine.transpose(k, [0, 2, 3, 1])
    scores = scores * (1 / math.sqrt(q.shape[-1]) if scale is None else weak(scale))
    if cap is not None:
        scores = engine.tanh(scores / cap) * cap
    if bias is not None:
        scores = scores + tensor(bias, scores.dtype)
    if mask is not None:
        scores = engine.where(tensor(mask), scores, _MASKED)
    if is_causal:
        visible = engine.arange(k.shape[1]) <= engine.arange(q.shape[1])[:, None]
        scores = engine.where(visible, scores, _MASKED)
    mixed = engine.softmax(scores) @ engine.transpose(v, [0, 2, 1, 3])
    return engine.transpose(mixed, [0, 2, 1, 3])
