"""Choosing elements by position or condition, and counting them."""

import math
from typing import Any

import numpy as np

from keras_surefit.src.ops._support import (
    Array,
    Tensor,
    engine,
    flat_or_axis,
    known,
    narrowed,
    operands,
    refuse_sparse,
    sizes,
    tensor,
)
from keras_surefit.src.ops.numpy import reductions
from keras_surefit.src.ops.numpy.creation import eye, zeros
from keras_surefit.src.ops.numpy.layout import moveaxis, ravel, reshape
from surefit._origins import moving


@moving("x")
def take(x: Array, indices: Array, axis: int | None = None) -> Tensor:
    x, axis = flat_or_axis("take", x, axis)
    return engine.gather(x, tensor(indices), axis)


@moving("x")
def take_along_axis(x: Array, indices: Array, axis: int | None = None) -> Tensor:
    x, axis = flat_or_axis("take_along_axis", x, axis)
    return engine.take_along_axis(x, tensor(indices), axis)


@moving("x1", "x2")
def where(condition: Array, x1: Array = None, x2: Array = None) -> Any:
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where: give both `x1` and `x2`, or neither")
    a, b = operands(x1, x2)
    return narrowed(engine.where(tensor(condition), a, b), a, b)


def nonzero(x: Array) -> tuple[Tensor, ...]:
    return tuple(tensor(places, "int32") for places in np.nonzero(known("nonzero", x)))


def diagonal(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    *batch, rows, columns = x.shape
    count = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    first = offset if offset >= 0 else -offset * columns
    return reshape(x, [*batch, rows * columns])[..., first :: columns + 1][..., :count]


def diagflat(x: Array, k: int = 0) -> Tensor:
    x = engine.pad(ravel(x), [(max(k, 0), max(-k, 0))])
    return engine.where(eye(x.shape[0], k=k, dtype="bool"), x, False)


def diag(x: Array, k: int = 0) -> Tensor:
    x = tensor(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag: expected a vector or a matrix, got shape {x.shape}")
    return diagflat(x, k) if x.ndim == 1 else diagonal(x, k)


def trace(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1)


def unravel_index(indices: Array, shape: Any) -> tuple[Tensor, ...]:
    x, lengths = tensor(indices), sizes(shape)
    return tuple(
        tensor(tensor(x, "int64") // math.prod(lengths[axis + 1 :]) % length, x.dtype)
        for axis, length in enumerate(lengths)
    )


def bincount(x: Array, weights: Array = None, minlength: int = 0, sparse: bool = False) -> Tensor:
    refuse_sparse("bincount", sparse)
    x = tensor(x)
    values = known("bincount", x)
    if x.ndim not in (1, 2) or values.min(initial=0) < 0:
        raise ValueError("bincount: expected a vector or a matrix of integers, none negative")
    length = max(int(values.max(initial=-1 if values.dtype.kind == "i" else 0)) + 1, minlength)
    rows = math.prod(x.shape[:-1])
    places = tensor(x, "int32") + reshape(engine.arange(rows) * length, [*x.shape[:-1], 1])
    amounts = tensor(1) if weights is None else tensor(weights)
    if amounts.dtype == "bool":
        amounts = tensor(amounts, "int32")
    counts = engine.scatter_add(zeros([rows * length], amounts.dtype), places, amounts, 0)
    return reshape(counts, [*x.shape[:-1], length])
