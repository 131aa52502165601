"""Slices and scatters, whose positions may be traced."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_surefit.src.ops.core.tensors import convert_to_tensor
from surefit import Tensor, _engine
from surefit._origins import moving

_SCATTER_MODES = {
    None: _engine.ScatterMode.ASSIGN,
    "add": _engine.ScatterMode.ADD,
    "max": _engine.ScatterMode.MAXIMUM,
    "min": _engine.ScatterMode.MINIMUM,
    "mul": _engine.ScatterMode.MULTIPLY,
}


@moving("x")
def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Tensor]:
    x = convert_to_tensor(x)
    count = x.shape[axis]
    if num is not None and num != count:
        raise ValueError(f"unstack: `num` is {num}, but axis {axis} of {x.shape} has size {count}")
    return [_engine.squeeze(part, axis) for part in _engine.split(x, count, axis)] if count else []


def _starts(name: str, starts: Any, whole: Sequence[int], part: Sequence[int]) -> list[Any]:
    """An int or a traced scalar for each axis. As on JAX, a part that overhangs is moved inside."""
    if not len(starts) == len(part) == len(whole):
        raise ValueError(
            f"{name}: `start_indices` and the slice's shape need one entry for each axis of "
            f"{tuple(whole)}, got {len(starts)} and {len(part)}"
        )
    if isinstance(starts, Tensor) and not starts.is_traced:
        starts = starts.tolist()
    found: list[Any] = []
    for start, size, length in zip(starts, whole, part, strict=True):
        if length > size:
            raise ValueError(f"{name}: a slice of {tuple(part)} does not fit in {tuple(whole)}")
        if length == size:
            found.append(0)
        elif isinstance(start, int | np.integer):
            found.append(max(0, min(int(start) + size * (int(start) < 0), size - length)))
        else:
            start = convert_to_tensor(start, "int32")
            start = _engine.where(start < 0, start + size, start)
            found.append(_engine.clip(start, 0, size - length))
    return found


@moving("inputs")
def slice(inputs: Any, start_indices: Any, shape: Any) -> Tensor:
    x = convert_to_tensor(inputs)
    lengths = [
        x.shape[axis] - int(start_indices[axis]) if int(length) == -1 else int(length)
        for axis, length in enumerate(shape)
    ]
    for axis, start in enumerate(_starts("slice", start_indices, x.shape, lengths)):
        x = _narrowed(x, axis, start, lengths[axis])
    return x


def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Tensor:
    x = convert_to_tensor(inputs)
    part = convert_to_tensor(updates, x.dtype)
    starts = _starts("slice_update", start_indices, x.shape, part.shape)
    return _updated(x, starts, part, 0)


def _updated(x: Tensor, starts: list[Any], part: Tensor, axis: int) -> Tensor:
    """The engine updates along one axis, so what it is given is filled up along the later ones."""
    if axis == x.ndim or part.size == 0:
        return part if part.size else x
    if part.shape[axis] == x.shape[axis]:
        return _updated(x, starts, part, axis + 1)
    if part.shape[axis + 1 :] != x.shape[axis + 1 :]:
        part = _updated(_narrowed(x, axis, starts[axis], part.shape[axis]), starts, part, axis + 1)
    return _engine.update_slice(x, convert_to_tensor(starts[axis], "int32").reshape(()), part, axis)


def _narrowed(x: Tensor, axis: int, start: Any, length: int) -> Tensor:
    if isinstance(start, Tensor):
        return _engine.gather_unchecked(x, start.reshape(()) + _engine.arange(length), axis)
    if length == x.shape[axis]:
        return x
    return _engine.slice(x, [(None, None, 1)] * axis + [(start, start + length, 1)])


def _as_rows(x: Tensor, indices: Any, updates: Any) -> tuple[Tensor, Tensor, Tensor]:
    """`x` as a matrix, the row that each index names, and a row of updates for each."""
    indices = convert_to_tensor(indices, "int32")
    depth = indices.shape[-1]
    if depth > x.ndim:
        raise ValueError(f"scatter: an index has {depth} entries, but the shape is {x.shape}")
    count, width = math.prod(indices.shape[:-1]), math.prod(x.shape[depth:])
    rows = _engine.zeros([count], "int32")
    for column, size in zip(unstack(indices.reshape(count, depth), axis=1), x.shape, strict=False):
        wrapped = _engine.where(column < 0, column + size, column)
        rows = rows * size + _engine.checked_index(wrapped, size)
    updates = convert_to_tensor(updates, x.dtype)
    if updates.size != count * width:
        updates = _engine.broadcast_to(updates, indices.shape[:-1] + x.shape[depth:])
    return x.reshape(math.prod(x.shape[:depth]), width), rows, updates.reshape(count, width)


def scatter(indices: Any, values: Any, shape: Any) -> Tensor:
    values = convert_to_tensor(values)
    zeros = _engine.zeros([int(size) for size in shape], values.dtype)
    return scatter_update(zeros, indices, values, "add")


def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Tensor:
    """Of several updates for one place, the last wins unless there is a reduction."""
    if reduction not in _SCATTER_MODES:
        raise ValueError(f"Unsupported reduction: {reduction}; use add, max, min, mul or None")
    x = convert_to_tensor(inputs)
    table, rows, updates = _as_rows(x, indices, updates)
    if len(rows) == 0:
        return x
    # Several devices can share a sum. The compiler scatters it in place where that pays.
    if reduction == "add" and x.dtype != "bool":
        return _engine.scatter_add(table, rows, updates).reshape(x.shape)
    mode = _SCATTER_MODES[reduction]
    return _engine.scatter_rows(table[None], updates[None], rows[None], mode).reshape(x.shape)
