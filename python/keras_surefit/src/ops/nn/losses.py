"""Encodings of labels, and losses.

The cross-entropies follow src/nn/losses.cpp term for term, so that they fuse into the same kernels.
After softmax or sigmoid they work on the logits, and so do not saturate. `surefit._origins` keeps
those within reach through casts, reshapes, slices and the like.
"""

from typing import Any

from keras.src.backend.config import epsilon, floatx

from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import (
    HALVES,
    Array,
    Tensor,
    axis_of,
    common_dtype,
    engine,
    floats,
    in_floats,
    is_float,
    refuse_sparse,
    tensor,
    widened,
)
from surefit._origins import origin_of, recover, restored, unrounded

_LOWEST_LOG = -1e30


def one_hot(
    x: Array, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    refuse_sparse("one_hot", sparse)
    x = unrounded(tensor(x))
    hot = engine.equal(x[..., None], engine.arange(int(num_classes)))
    return tensor(ops.moveaxis(hot, -1, axis), dtype or floatx())


def multi_hot(
    x: Array, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    refuse_sparse("multi_hot", sparse)
    x = tensor(x, "int32")
    hot = engine.any(one_hot(x, num_classes, axis, "bool"), 1 if x.ndim > 1 else 0)
    return tensor(hot, dtype or floatx())


def _logits(output: Tensor, from_logits: bool, kind: str) -> Tensor | None:
    """Like all that follows them, they have at least 32 bits: 1 - epsilon is 1 in 16."""
    if from_logits:
        return widened(output)
    origin = engine.logits_of(output)
    if origin and origin[0] == kind:
        return widened(origin[1])
    return recover(output, "logit") if kind == "sigmoid" else None


def _log_probabilities(output: Tensor, from_logits: bool, axis: int) -> Tensor:
    logits = _logits(output, from_logits, "softmax")
    if logits is not None and (from_logits or axis == output.ndim - 1):
        return engine.log_softmax(logits, axis)
    if (logs := recover(output, "log")) is not None:
        origin = origin_of(output)
        sums_to_one = origin is not None and origin.axis == axis - output.ndim
        return logs if sums_to_one else engine.log_softmax(logs, axis)
    output = restored(output)
    shares = output / engine.sum(output, axis, True)
    return engine.log(engine.clip(shares, epsilon(), 1 - epsilon()))


def _finite(logs: Tensor) -> Tensor:
    """A masked logit of -1e9 is -infinity in float16, and its label of 0 must not make that NaN."""
    return engine.where(logs < _LOWEST_LOG, _LOWEST_LOG, logs)


def _require_same_shape(target: Tensor, output: Tensor) -> None:
    if target.shape != output.shape:
        raise ValueError(
            "Arguments `target` and `output` must have the same shape. "
            f"Received: target.shape={target.shape}, output.shape={output.shape}"
        )


def _class_axis(output: Tensor, axis: int) -> int:
    if not output.ndim:
        raise ValueError("Argument `output` must be at least rank 1, with an axis for the classes")
    return axis_of("crossentropy", axis, output.ndim)


def categorical_crossentropy(
    target: Array, output: Array, from_logits: bool = False, axis: int = -1
) -> Tensor:
    target, output = tensor(target), floats(output)
    _require_same_shape(target, output)
    axis = _class_axis(output, axis)
    if axis == output.ndim - 1:
        engine.note_loss("categorical", target, output, bool(from_logits))
    logs = _log_probabilities(output, from_logits, axis)
    if origin_of(output) and (output.dtype in HALVES or not engine.logits_of(output)):
        logs = _finite(logs)
    loss = -engine.sum(target * logs, axis)
    return tensor(loss, common_dtype(target, output))


def focal_crossentropy(
    target: Array,
    output: Array,
    alpha: Array,
    gamma: float,
    from_logits: bool,
    smoothing: float,
    axis: int,
) -> Tensor:
    output = floats(output)
    logs = _finite(_log_probabilities(output, from_logits, _class_axis(output, axis)))
    y = tensor(target, logs.dtype)
    if smoothing:
        y = y * (1 - smoothing) + smoothing / y.shape[axis]
    weights = ops.multiply(ops.power(engine.relu(-engine.expm1(logs)), gamma), alpha)
    return tensor(-engine.sum(weights * y * logs, axis), output.dtype)


def sparse_categorical_crossentropy(
    target: Array, output: Array, from_logits: bool = False, axis: int = -1
) -> Tensor:
    target, output = unrounded(tensor(target)), floats(output)
    axis = _class_axis(output, axis)
    before, classes, after = output.shape[:axis], output.shape[axis], output.shape[axis + 1 :]
    if target.shape not in (before + after, (*before, 1, *after), (*before, *after, 1)):
        raise ValueError(
            "Arguments `target` and `output` must have the same shape up until the last dimension: "
            f"target.shape={target.shape}, output.shape={output.shape}"
        )
    if not after:
        engine.note_loss("sparse", target, output, bool(from_logits))
    target = engine.reshape(target, before + after)
    numbers = engine.cast(target, "int32")
    if is_float(target) or target.dtype in ("int64", "uint32"):
        # The cast truncates fractions and wraps large integers, perhaps into the valid range.
        numbers = engine.where(engine.equal(numbers, target), numbers, -1)
    # A mask, unlike a gather, has an element-wise gradient: the whole loss stays one row kernel.
    chosen = engine.one_hot(engine.checked_index(numbers, classes), classes, "bool")
    logs = _log_probabilities(output, from_logits, axis)
    loss = -engine.sum(engine.where(ops.moveaxis(chosen, -1, axis), logs, 0.0), axis)
    return tensor(loss, output.dtype)


def binary_crossentropy(target: Array, output: Array, from_logits: bool = False) -> Tensor:
    target, output = tensor(target), floats(output)
    _require_same_shape(target, output)
    engine.note_loss("binary", target, output, bool(from_logits))
    y, logits = widened(target), _logits(output, from_logits, "sigmoid")
    if logits is not None:
        loss = y * engine.softplus(-logits) + (1 - y) * engine.softplus(logits)
    else:
        p = engine.clip(restored(output), epsilon(), 1 - epsilon())
        loss = -(y * engine.log(p) + (1 - y) * engine.log1p(-p))
    return tensor(loss, common_dtype(target, output))


@in_floats(2)
def psnr(x1: Array, x2: Array, max_val: float) -> Tensor:
    a, b = floats(x1), floats(x2)
    if a.shape != b.shape:
        raise ValueError(f"Input shapes {a.shape} and {b.shape} must match for PSNR calculation")
    return 20 * ops.log10(tensor(max_val, a.dtype)) - 10 * ops.log10(
        engine.mean(engine.square(a - b))
    )
