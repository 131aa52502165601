"""Reductions and running totals along axes."""

import builtins
import math
from collections.abc import Callable
from typing import Any

from keras_surefit.src.ops._support import (
    Array,
    Axes,
    Tensor,
    axes_of,
    axis_of,
    cut,
    engine,
    flat_or_axis,
    floats,
    in_floats,
    is_float,
    promoted,
    tensor,
    widened,
)
from keras_surefit.src.ops.numpy.arithmetic import isnan, maximum, minimum, not_equal
from keras_surefit.src.ops.numpy.creation import full
from keras_surefit.src.ops.numpy.layout import moveaxis, reshape

Reduction = Callable[..., Tensor]


def _reduce(reduction: Reduction, x: Array, axis: Axes, keepdims: bool) -> Tensor:
    x = tensor(x)
    return reduction(x, axes_of(reduction.__name__, axis, x.ndim), bool(keepdims))


def _total(reduction: Reduction, x: Array, axis: Axes, keepdims: bool) -> Tensor:
    """Small integers widen to 32 bits, and keep their lack of a sign."""
    x = tensor(x)
    total = _reduce(reduction, x, axis, keepdims)
    return tensor(total, "uint32") if x.dtype.startswith("uint") else total


def sum(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _total(engine.sum, x, axis, keepdims)


def prod(x: Array, axis: Axes = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    return tensor(_total(engine.prod, tensor(x, dtype), axis, keepdims), dtype)


@in_floats(1)
def mean(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce(engine.mean, x, axis, keepdims)


@in_floats(1)
def var(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce(engine.variance, x, axis, keepdims)


@in_floats(1)
def std(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return engine.sqrt(var(x, axis, keepdims))


def any(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce(engine.any, x, axis, keepdims)


def all(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce(engine.all, x, axis, keepdims)


def _extreme(
    reduction: Reduction, pair: Reduction, x: Array, axis: Axes, keepdims: bool, initial: Array
) -> Tensor:
    x = tensor(x)
    if initial is None:
        return _reduce(reduction, x, axis, keepdims)
    if 0 in x.shape:
        return full(sum(x, axis, keepdims).shape, initial, x.dtype)
    return pair(_reduce(reduction, x, axis, keepdims), tensor(initial, x.dtype))


def max(x: Array, axis: Axes = None, keepdims: bool = False, initial: Array = None) -> Tensor:
    return _extreme(engine.max, maximum, x, axis, keepdims, initial)


def min(x: Array, axis: Axes = None, keepdims: bool = False, initial: Array = None) -> Tensor:
    return _extreme(engine.min, minimum, x, axis, keepdims, initial)


def ptp(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return max(x, axis, keepdims) - min(x, axis, keepdims)


def _position(reduction: Reduction, x: Array, axis: int | None, keepdims: bool) -> Tensor:
    x = tensor(x)
    place = reduction(*flat_or_axis(reduction.__name__, x, axis), bool(keepdims))
    return reshape(place, [1] * x.ndim) if keepdims and axis is None else place


def argmax(x: Array, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return _position(engine.argmax, x, axis, keepdims)


def argmin(x: Array, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return _position(engine.argmin, x, axis, keepdims)


def count_nonzero(x: Array, axis: Axes = None) -> Tensor:
    return sum(not_equal(x, 0), axis)


def average(x: Array, axis: Axes = None, weights: Array = None) -> Tensor:
    return mean(x, axis) if weights is None else _weighted_mean(x, weights, axis)


@in_floats(2)
def _weighted_mean(x: Array, weights: Array, axis: Axes) -> Tensor:
    if weights.shape != x.shape:
        axes = axes_of("average", axis, x.ndim)
        if axis is None or list(weights.shape) != [x.shape[place] for place in axes]:
            raise ValueError(
                f"average: weights {weights.shape} fit neither {x.shape} nor its axis {axis}"
            )
        weights = reshape(weights, [*weights.shape] + [1] * (x.ndim - len(axes)))
        weights = moveaxis(weights, list(range(len(axes))), axes)
    return sum(x * weights, axis) / sum(weights, axis)


def _scan(name: str, combine: Reduction, x: Array, axis: int | None, dtype: Any) -> Tensor:
    """log2(n) rounds, each of which doubles the run that every element has absorbed."""
    x, axis = flat_or_axis(name, tensor(x, dtype), axis)
    x = tensor(x, "int32") if x.dtype == "bool" else x
    y = widened(x) if is_float(x) else x
    if combine is engine.add and engine.stays_whole(y):
        y = y if is_float(y) or y.dtype == "int32" else tensor(y, "int64")
        return tensor(engine.whole(engine.Whole.CUMULATIVE_SUM, [y], y.shape, axis), x.dtype)
    for round_number in range(builtins.max(y.shape[axis] - 1, 0).bit_length()):
        reach = 1 << round_number
        joined = combine(cut(y, axis, None, -reach), cut(y, axis, reach, None))
        y = engine.concatenate([cut(y, axis, None, reach), joined], axis)
    return tensor(y, x.dtype)


def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Tensor:
    return _scan("cumsum", engine.add, x, axis, dtype)


def cumprod(x: Array, axis: int | None = None, dtype: Any = None) -> Tensor:
    return _scan("cumprod", engine.multiply, x, axis, dtype)


def diff(a: Array, n: int = 1, axis: int = -1) -> Tensor:
    x = tensor(a)
    if n < 0:
        raise ValueError(f"diff: the order must not be negative, got {n}")
    axis = axis_of("diff", axis, x.ndim)
    change: Reduction = engine.not_equal if x.dtype == "bool" else engine.subtract
    for _ in range(n):
        x = change(cut(x, axis, 1, None), cut(x, axis, None, -1))
    return x


def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Tensor:
    if x is None:
        return _trapezoids(y, dx, axis)
    x = tensor(x)
    x, y = promoted(x if x.ndim == 1 else moveaxis(x, axis, -1), y)
    return _trapezoids(y, diff(floats(x)), axis)


@in_floats(2)
def _trapezoids(heights: Array, widths: Array, axis: int) -> Tensor:
    y = moveaxis(heights, axis, -1)
    return sum((y[..., 1:] + y[..., :-1]) * widths, -1) * 0.5


def _replace_nan(x: Array, value: float) -> Tensor:
    x = tensor(x)
    return engine.where(isnan(x), value, x) if is_float(x) else x


def _unless_all_nan(x: Array, axis: Axes, keepdims: bool, result: Tensor, other: float) -> Tensor:
    return engine.where(all(isnan(x), axis, keepdims), other, result) if is_float(x) else result


def nansum(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return sum(_replace_nan(x, 0), axis, keepdims)


def nanprod(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return prod(_replace_nan(x, 1), axis, keepdims)


def nancumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Tensor:
    return cumsum(_replace_nan(x, 0), axis, dtype)


def nancumprod(x: Array, axis: int | None = None, dtype: Any = None) -> Tensor:
    return cumprod(_replace_nan(x, 1), axis, dtype)


@in_floats(1)
def nanmean(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return nansum(x, axis, keepdims) / sum(engine.logical_not(isnan(x)), axis, keepdims)


@in_floats(1)
def nanvar(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    distances = engine.where(isnan(x), 0.0, x - nanmean(x, axis, True))
    count = sum(engine.logical_not(isnan(x)), axis, keepdims)
    return sum(engine.square(distances), axis, keepdims) / count


@in_floats(1)
def nanstd(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return engine.sqrt(nanvar(x, axis, keepdims))


def nanmax(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    largest = max(_replace_nan(x, -math.inf), axis, keepdims)
    return _unless_all_nan(x, axis, keepdims, largest, math.nan)


def nanmin(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    smallest = min(_replace_nan(x, math.inf), axis, keepdims)
    return _unless_all_nan(x, axis, keepdims, smallest, math.nan)


def nanargmax(x: Array, axis: int | None = None, keepdims: bool = False) -> Tensor:
    place = argmax(_replace_nan(x, -math.inf), axis, keepdims)
    return _unless_all_nan(x, axis, keepdims, place, -1)


def nanargmin(x: Array, axis: int | None = None, keepdims: bool = False) -> Tensor:
    place = argmin(_replace_nan(x, math.inf), axis, keepdims)
    return _unless_all_nan(x, axis, keepdims, place, -1)


amax = max
amin = min
