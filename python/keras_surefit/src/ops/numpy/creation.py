"""Tensors made from sizes and ranges."""

import math
from typing import Any

import numpy as np
from keras.src.backend.config import floatx

from keras_surefit.src.ops._support import (
    Array,
    Tensor,
    common_dtype,
    engine,
    float_dtype,
    is_float,
    known,
    sizes,
    tensor,
    weak,
)
from keras_surefit.src.ops.core import engine_dtype
from keras_surefit.src.ops.numpy.layout import moveaxis


def array(x: Array, dtype: Any = None) -> Tensor:
    return tensor(x, dtype)


def copy(x: Array) -> Tensor:
    return tensor(x)  # Tensors never change.


def view(x: Array, dtype: Any = None) -> Tensor:
    x = tensor(x)
    name = x.dtype if dtype is None else engine_dtype(dtype)
    return x if name == x.dtype else tensor(known("view", x).view(name), name)


def full(shape: Any, fill_value: Array, dtype: Any = None) -> Tensor:
    return engine.broadcast_to(tensor(fill_value, dtype or floatx()), sizes(shape))


def zeros(shape: Any, dtype: Any = None) -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = None) -> Tensor:
    return full(shape, 1, dtype)


def full_like(x: Array, fill_value: Array, dtype: Any = None) -> Tensor:
    x = tensor(x)
    return full(x.shape, fill_value, dtype or x.dtype)


def zeros_like(x: Array, dtype: Any = None) -> Tensor:
    return tensor(engine.zeros_like(tensor(x)), dtype)


def ones_like(x: Array, dtype: Any = None) -> Tensor:
    return tensor(engine.ones_like(tensor(x)), dtype)


def arange(start: Array, stop: Array = None, step: Array = None, dtype: Any = None) -> Tensor:
    start, stop = (0, start) if stop is None else (start, stop)
    bounds = [
        x if isinstance(x, int | float) else known("arange", x).item()
        for x in (start, stop, 1 if step is None else step)
    ]
    inferred = common_dtype(*(weak(x) for x in (start, stop, step) if x is not None))
    return tensor(np.arange(*bounds), dtype or inferred)


def _diagonal_numbers(rows: int, columns: int | None) -> Tensor:
    """For each cell of a matrix, how far above the main diagonal it is."""
    columns = rows if columns is None else columns
    if any(is_float(size) for size in (rows, columns)):
        raise TypeError(f"the sizes of a matrix must be integers, got {rows} and {columns}")
    return engine.arange(int(columns)) - engine.arange(int(rows))[:, None]


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:  # noqa: N803
    return tensor(engine.equal(_diagonal_numbers(N, M), k), dtype or floatx())


def identity(n: int, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:  # noqa: N803
    return tensor(_diagonal_numbers(N, M) <= k, dtype or floatx())


def tril(x: Array, k: int = 0) -> Tensor:
    x = tensor(x)
    return engine.where(_diagonal_numbers(x.shape[-2], x.shape[-1]) <= k, x, False)


def triu(x: Array, k: int = 0) -> Tensor:
    x = tensor(x)
    return engine.where(_diagonal_numbers(x.shape[-2], x.shape[-1]) >= k, x, False)


def _bound(x: Array, dtype: str) -> Tensor:
    """An end of a range, in the dtype in which values of `dtype` are computed."""
    return tensor(x, "float64" if "float64" in (dtype, floatx()) else "float32")


def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    dtype = engine_dtype(dtype or float_dtype(weak(start), weak(stop)))
    start, stop, num = _bound(start, dtype), _bound(stop, dtype), int(num)
    if num < 0:
        raise ValueError(f"linspace: num must not be negative, got {num}")
    intervals = num - 1 if endpoint else num
    step = (stop - start) / intervals if intervals > 0 else (stop - start) * math.nan
    place = engine.arange(num)
    values = start[..., None] + place * ((stop - start) / max(intervals, 1))[..., None]
    if endpoint and num > 1:
        values = engine.where(place < intervals, values, stop[..., None])
    if "float" not in dtype:
        values = engine.floor(values)
    values = tensor(moveaxis(values, -1, axis), dtype)
    return (values, step) if retstep else values


def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Array = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    dtype = engine_dtype(dtype or float_dtype(weak(start), weak(stop)))
    base = _bound(base, dtype)
    powers = linspace(start, stop, num, endpoint, dtype=base.dtype, axis=axis)
    return tensor(engine.pow(base, powers), dtype)


def geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    dtype = engine_dtype(dtype or float_dtype(weak(start), weak(stop)))
    start, stop = _bound(start, dtype), _bound(stop, dtype)
    ratios = engine.pow((stop / start)[..., None], linspace(0, 1, num, endpoint, dtype=start.dtype))
    return tensor(moveaxis(start[..., None] * ratios, -1, axis), dtype)


def meshgrid(*x: Array, indexing: str = "xy") -> list[Tensor]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f'meshgrid: indexing must be "xy" or "ij", got {indexing!r}')
    vectors = [engine.reshape(tensor(v), [-1]) for v in x]
    places = list(range(len(x)))
    if indexing == "xy" and len(x) > 1:
        places[:2] = 1, 0
    shape = [vectors[place].shape[0] for place in places]
    return [
        engine.broadcast_to(engine.reshape(v, [v.shape[0]] + [1] * (len(x) - 1 - place)), shape)
        for v, place in zip(vectors, places, strict=True)
    ]


def vander(x: Array, N: int | None = None, increasing: bool = False) -> Tensor:  # noqa: N803
    x = tensor(x)
    columns = [engine.ones_like(x)]
    count = x.shape[0] if N is None else N
    while len(columns) < count:
        columns.append(columns[-1] * x)
    return engine.stack(columns if increasing else columns[::-1], -1)[:, :count]


# Windows depend on a length alone, so they are constants.


def bartlett(x: Array) -> Tensor:
    return tensor(np.bartlett(int(x)), floatx())


def blackman(x: Array) -> Tensor:
    return tensor(np.blackman(int(x)), floatx())


def hamming(x: Array) -> Tensor:
    return tensor(np.hamming(int(x)), floatx())


def hanning(x: Array) -> Tensor:
    return tensor(np.hanning(int(x)), floatx())


def kaiser(x: Array, beta: float) -> Tensor:
    return tensor(np.kaiser(int(x), float(beta)), floatx())


empty = zeros
empty_like = zeros_like
