"""Segments, rankings and special functions."""

import math
from collections.abc import Callable

import numpy as np

from keras_surefit.src.ops import linalg
from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import (
    Array,
    Axes,
    Tensor,
    axes_of,
    engine,
    floats,
    in_floats,
    is_float,
    known,
    tensor,
    widened,
)

_MOST_ROUNDS = 32  # For a greater k, top_k sorts.


def _segments(name: str, data: Array, ids: Array, count: int | None) -> tuple[Tensor, Tensor, int]:
    """As in Keras, ids outside [0, count) are dropped: they become `count`, a spare segment."""
    data, ids = tensor(data), tensor(ids, "int32")
    if ids.shape != data.shape[: ids.ndim]:
        raise ValueError(f"{name}: ids of shape {ids.shape} do not fit data of shape {data.shape}")
    if count is None:
        count = int(known(f"{name} without num_segments", ids).max(initial=-1)) + 1
    data, ids = ops.reshape(data, [ids.size, *data.shape[ids.ndim :]]), ops.ravel(ids)
    return data, engine.where(engine.logical_and(ids >= 0, ids < count), ids, count), int(count)


def segment_sum(
    data: Array, segment_ids: Array, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    data, ids, count = _segments("segment_sum", data, segment_ids, num_segments)
    return engine.scatter_add(engine.zeros([count + 1, *data.shape[1:]], data.dtype), ids, data)[
        :-1
    ]


def _segment_scan(
    combine: Callable[..., Tensor], empty: float, data: Tensor, ids: Tensor, count: int
) -> Tensor:
    """Sorts by segment, runs a doubling scan inside each, and reads it off at their ends."""
    if not ids.size:
        return ops.full([count, *data.shape[1:]], empty, data.dtype)
    order = ops.argsort(ids)
    data, ids = engine.gather(data, order), engine.gather(ids, order)
    column = [-1] + [1] * (data.ndim - 1)
    for round_number in range((ids.size - 1).bit_length()):
        reach = 1 << round_number
        same = ops.reshape(engine.equal(ids[reach:], ids[:-reach]), column)
        joined = combine(data[reach:], engine.where(same, data[:-reach], empty))
        data = engine.concatenate([data[:reach], joined])
    wanted = engine.arange(count)
    ends = engine.maximum(ops.searchsorted(ids, wanted, "right") - 1, 0)
    present = ops.reshape(engine.equal(engine.gather(ids, ends), wanted), column)
    return engine.where(present, engine.gather(data, ends), empty)


def segment_max(
    data: Array, segment_ids: Array, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    data, ids, count = _segments("segment_max", data, segment_ids, num_segments)
    lowest = -math.inf if is_float(data) else int(np.iinfo(data.dtype).min)
    return _segment_scan(engine.maximum, lowest, data, ids, count)


def segment_min(
    data: Array, segment_ids: Array, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    data, ids, count = _segments("segment_min", data, segment_ids, num_segments)
    highest = math.inf if is_float(data) else int(np.iinfo(data.dtype).max)
    return _segment_scan(engine.minimum, highest, data, ids, count)


def segment_prod(
    data: Array, segment_ids: Array, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    parts = _segments("segment_prod", data, segment_ids, num_segments)
    return _segment_scan(engine.multiply, 1, *parts)


def _greatest(x: Tensor, k: int) -> Tensor:
    """The places of the k greatest, with NaN first, in a pass over `x` for each."""
    lowest = -math.inf if is_float(x) else int(np.iinfo(x.dtype).min)
    is_left, places = engine.ones(x.shape, "bool"), []
    for _ in range(k):
        best = engine.max(engine.where(is_left, x, lowest), -1, True)
        places.append(engine.argmax(is_left & ((x == best) | engine.is_nan(x)), -1, True))
        is_left = is_left & (engine.arange(x.shape[-1]) != places[-1])
    return engine.concatenate(places, -1)


def _selected(x: Tensor, k: int) -> Tensor:
    """The same places, found on the host by sorting only what reaches the k-th greatest."""
    length = x.shape[-1]
    rows = known("top_k", widened(x) if is_float(x) else x).reshape(-1, length)
    found = np.flatnonzero(~(rows < np.partition(rows, -k)[:, -k, None]))
    row = found // length
    ranked = found[np.lexsort((-found, rows.ravel()[found], -row))[::-1]] % length
    firsts = np.searchsorted(row, np.arange(len(rows)))
    return tensor(ranked[firsts[:, None] + np.arange(k)].reshape(*x.shape[:-1], k), "int32")


def top_k(x: Array, k: int, sorted: bool = True, is_stable: bool = True) -> tuple[Tensor, Tensor]:
    x = tensor(x)
    if not x.ndim or not 0 <= k <= x.shape[-1]:
        raise ValueError(f"top_k: cannot take {k} from the last axis of shape {x.shape}")
    takes_rounds = (
        0 < k <= _MOST_ROUNDS and x.dtype != "bool" and (x.is_traced or x.size > 1024 * k)
    )
    is_few = not x.is_traced and 0 < k <= x.shape[-1] // 16
    if is_few and (x.device == "cpu" or not takes_rounds):
        places = _selected(x, k)
    elif takes_rounds:
        places = _greatest(x, k)
    else:  # Reversed before and after, so that of equal elements the first comes first.
        places = x.shape[-1] - 1 - ops.argsort(x[..., ::-1])[..., ::-1][..., :k]
    return engine.take_along_axis(x, places, -1), places


def in_top_k(targets: Array, predictions: Array, k: int) -> Tensor:
    scores = tensor(predictions)
    labels = engine.checked_index(tensor(targets, "int32"), scores.shape[-1])
    own = engine.take_along_axis(scores, labels[..., None], -1)
    return engine.logical_and(engine.sum(scores > own, -1) < k, ~engine.is_nan(own[..., 0]))


@in_floats(1)
def logsumexp(x: Array, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return engine.logsumexp(x, axes_of("logsumexp", axis, x.ndim), keepdims)


@in_floats(2)
def cdist(x: Array, y: Array) -> Tensor:
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError(
            f"cdist: expected rows of equal length, got shapes {x.shape} and {y.shape}"
        )
    return engine.sqrt(engine.sum(engine.square(x[..., None, :] - y[..., None, :, :]), -1))


def logdet(x: Array) -> Tensor:
    return linalg.slogdet(x)[1]


def rsqrt(x: Array) -> Tensor:
    return engine.rsqrt(floats(x))


def erf(x: Array) -> Tensor:
    return engine.erf(floats(x))


@in_floats(1)
def erfc(x: Array) -> Tensor:
    """1 - erf(x) cancels in the tail, where Laplace's continued fraction converges quickly."""
    far = fraction = engine.maximum(x, 1.0)
    for k in range(120 if x.dtype == "float64" else 24, 0, -1):
        fraction = far + (k / 2) / fraction
    tail = engine.exp(-far * far) / (fraction * math.sqrt(math.pi))
    return engine.where(x > 1.5, tail, 1 - engine.erf(x))


@in_floats(1)
def erfinv(x: Array) -> Tensor:
    """Newton's method from Winitzki's approximation. The last round alone carries the gradient."""
    side = engine.where(x < 0, -1.0, 1.0)
    pole = engine.equal(x * side, 1)
    size = engine.where(pole, 0.0, x * side)
    log = engine.log1p(-size) + engine.log1p(size)
    middle = 2 / (math.pi * 0.147) + log / 2
    y = engine.sqrt(engine.relu(engine.sqrt(middle * middle - log / 0.147) - middle))
    for _ in range(3):
        y = engine.stop_gradient(y)
        lacking = engine.where(size > 0.9, erfc(y) - (1 - size), size - engine.erf(y))
        y = y + lacking * engine.exp(y * y) * (math.sqrt(math.pi) / 2)
    return side * engine.where(pole, math.inf, y)
