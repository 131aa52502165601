"""Sorting, searching and order statistics.

An order has no gradient, so only positions are computed here. The values are then gathered by the
engine, and gradients flow through that.
"""

import math
from typing import Any

import numpy as np

from keras_surefit.src.ops._support import (
    Array,
    Axes,
    Tensor,
    axes_of,
    engine,
    flat_or_axis,
    floats,
    in_floats,
    is_float,
    known,
    limits,
    tensor,
    widened,
)
from keras_surefit.src.ops.numpy.arithmetic import equal, isnan, logical_and, logical_or
from keras_surefit.src.ops.numpy.creation import linspace, zeros
from keras_surefit.src.ops.numpy.layout import moveaxis, pad, ravel, reshape
from surefit._origins import unrounded


def _precedes(a: Tensor, b: Tensor) -> Tensor:
    """`a < b`, with NaN after everything else."""
    return logical_or(a < b, isnan(a) < isnan(b))


def _bitonic_order(x: Tensor) -> Tensor:
    """A stable order of the last axis, by a sorting network: n log²(n) work for any values."""
    length = x.shape[-1]
    levels = (length - 1).bit_length()
    lanes = np.arange(1 << levels, dtype="int32")
    keys = engine.stop_gradient(tensor(x, "uint8") if x.dtype == "bool" else x)
    last = math.nan if is_float(keys) else int(limits(keys.dtype).max)
    keys = pad(keys, [(0, 0)] * (x.ndim - 1) + [(0, len(lanes) - length)], constant_values=last)
    order = engine.broadcast_to(tensor(lanes), keys.shape)
    for level in range(1, levels + 1):
        for bit in reversed(range(level)):
            partners = tensor(lanes ^ (1 << bit))
            wants_first = tensor((lanes >> bit & 1) == (lanes >> level & 1))
            rivals, places = engine.gather(keys, partners, -1), engine.gather(order, partners, -1)
            wins_tie = _precedes(rivals, keys) < (order < places)
            stays = equal(logical_or(_precedes(keys, rivals), wins_tie), wants_first)
            keys, order = engine.where(stays, keys, rivals), engine.where(stays, order, places)
    return order[..., :length]


def argsort(x: Array, axis: int | None = -1) -> Tensor:
    x = tensor(x)
    x, axis = flat_or_axis("argsort", x, axis if x.ndim else None)
    if engine.stays_whole(x):
        keys = widened(x) if is_float(x) else tensor(x, "int64")
        return engine.whole(engine.Whole.ARGSORT, [keys], x.shape, axis)
    if x.is_traced:
        return moveaxis(_bitonic_order(moveaxis(x, axis, -1)), -1, axis)
    keys = widened(x) if is_float(x) else x  # NumPy misplaces NaN in bfloat16.
    return tensor(np.argsort(known("argsort", keys), axis, kind="stable"), "int32")


def sort(x: Array, axis: int | None = -1) -> Tensor:
    x, axis = flat_or_axis("sort", x, axis)
    return engine.take_along_axis(x, argsort(x, axis), axis)


def argpartition(x: Array, kth: int, axis: int | None = -1) -> Tensor:
    return argsort(x, axis)  # A full order is a partition at every place.


def searchsorted(sorted_sequence: Array, values: Array, side: str = "left") -> Tensor:
    table, values = tensor(sorted_sequence), unrounded(tensor(values))
    if table.ndim != 1:
        raise ValueError(f"`searchsorted` only supports 1-D sorted sequences, got {table.shape}")
    if side not in ("left", "right"):
        raise ValueError(f'searchsorted: side must be "left" or "right", got {side!r}')
    length = table.shape[0]
    count = zeros(values.shape, "int32")
    for bit in reversed(range(length.bit_length())):
        more = engine.minimum(count + (1 << bit), length)
        entry = engine.gather(table, more - 1, 0)
        if side == "left":
            count = engine.where(_precedes(entry, values), more, count)
        else:
            count = engine.where(_precedes(values, entry), count, more)
    return count


def digitize(x: Array, bins: Array) -> Tensor:
    bins = tensor(bins)
    rising = searchsorted(bins, x, "right")
    if bins.shape[0] < 2:
        return rising
    falling = bins.shape[0] - searchsorted(bins[::-1], x, "right")
    return engine.where(bins[0] > bins[-1], falling, rising)


def isin(x1: Array, x2: Array, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x, table = tensor(x1), sort(x2, None)
    found = zeros(x.shape, "bool")
    if table.shape[0]:
        place = engine.minimum(searchsorted(table, x), table.shape[0] - 1)
        found = equal(engine.gather(table, place, 0), x)
    return engine.logical_not(found) if invert else found


def histogram(x: Array, bins: Any = 10, range: Any = None) -> tuple[Tensor, Tensor]:
    x = ravel(floats(x))
    if np.ndim(bins):
        edges = floats(bins)
    else:
        if range is None:
            range = (engine.min(x), engine.max(x)) if x.shape[0] else (0, 1)
        low, high = floats(range[0]), floats(range[1])
        margin = equal(low, high) * 0.5
        edges = linspace(low - margin, high + margin, int(bins) + 1)
    count = edges.shape[0] - 1
    places = engine.clip(searchsorted(edges, x, "right") - 1, 0, count - 1)
    inside = tensor(logical_and(x >= edges[0], x <= edges[-1]), "int32")
    return engine.scatter_add(zeros([count], "int32"), places, inside, 0), edges


@in_floats(1)
def _quantile(
    x: Array, q: Array, axis: Axes, method: str, keepdims: bool, skip_nan: bool
) -> Tensor:
    q = tensor(q, x.dtype)
    axes = axes_of("quantile", axis, x.ndim)
    kept = [n for place, n in enumerate(x.shape) if place not in axes]
    length = math.prod(x.shape[place] for place in axes)
    rows = sort(reshape(moveaxis(x, axes, list(range(-len(axes), 0))), [*kept, length]))
    count = length - engine.sum(isnan(rows), -1, True)
    place = ravel(q) * engine.maximum(count - 1, 0)

    def at(position: Tensor) -> Tensor:
        return engine.take_along_axis(rows, tensor(position, "int32"), -1)

    low, high = at(engine.floor(place)), at(engine.ceil(place))
    between = low + (high - low) * (place - engine.floor(place))
    choices = {
        "linear": engine.where(equal(low, high), low, between),
        "lower": low,
        "higher": high,
        "midpoint": (low + high) * 0.5,
        "nearest": at(engine.round(place)),
    }
    if method not in choices:
        raise ValueError(f"quantile: method must be one of {list(choices)}, got {method!r}")
    result = (
        choices[method] if skip_nan else engine.where(count < length, math.nan, choices[method])
    )
    if keepdims:
        kept = [1 if place in axes else n for place, n in enumerate(x.shape)]
    return reshape(moveaxis(result, -1, 0), [*q.shape, *kept])


def quantile(
    x: Array, q: Array, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    return _quantile(x, q, axis, method, keepdims, skip_nan=False)


def nanquantile(
    x: Array, q: Array, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    return _quantile(x, q, axis, method, keepdims, skip_nan=True)


def percentile(
    x: Array, q: Array, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    return quantile(x, widened(q) / 100, axis, method, keepdims)


def nanpercentile(
    x: Array, q: Array, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    return nanquantile(x, widened(q) / 100, axis, method, keepdims)


def median(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return quantile(x, 0.5, axis, "midpoint", keepdims)


def nanmedian(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return nanquantile(x, 0.5, axis, "midpoint", keepdims)


def unique(
    x: Array,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Array = None,
) -> Any:
    _, first, inverse, counts = np.unique(
        known("unique", x), True, True, True, axis=axis, equal_nan=False
    )
    x, axis = flat_or_axis("unique", x, axis)
    first, counts = first[:size], counts[:size]
    lacking = 0 if size is None else size - len(first)
    widths = [(0, lacking if place == axis else 0) for place in range(x.ndim)]
    values = pad(engine.gather(x, tensor(first, "int32"), axis), widths, constant_values=fill_value)
    extras = [
        (return_index, np.pad(first, (0, lacking), constant_values=1)),
        (return_inverse, inverse),
        (return_counts, np.pad(counts, (0, lacking))),
    ]
    wanted = [tensor(extra, "int32") for asked, extra in extras if asked]
    return (values, *wanted) if wanted else values
