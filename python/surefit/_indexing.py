"""NumPy's indexing, composed of slices, reshapes and one gather."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from surefit import _engine
from surefit._convert import tensor
from surefit._engine import Tensor
from surefit._origins import moving


class _Mask(NamedTuple):
    """One axis of a mask."""

    positions: Tensor
    size: int


@moving("array")
def index(array: Any, key: Any) -> Tensor:
    x = tensor(array)
    given = [item for part in (key if isinstance(key, tuple) else (key,)) for item in _items(part)]
    items = _without_ellipsis(given, x.ndim)
    # Beside an array, an integer counts as one when NumPy decides where their axes go.
    advanced = [i for i, item in enumerate(given) if isinstance(item, Tensor | _Mask | int)]
    together = not advanced or advanced[-1] - advanced[0] == len(advanced) - 1

    slices: list[tuple[int | None, int | None, int]] = []
    shape: list[int] = []
    arrays: dict[int, Tensor] = {}
    for item in items:
        if item is None:
            shape.append(1)
            continue
        axis, size = len(slices), x.shape[len(slices)]
        if isinstance(item, int):
            if not -size <= item < size:
                raise IndexError(f"index {item} is out of bounds for axis {axis} with size {size}")
            slices.append((item % size, item % size + 1, 1))
        elif isinstance(item, slice):
            kept = range(size)[item]
            stop = kept.stop if kept.stop >= 0 else None
            slices.append((kept.start, stop, kept.step) if kept else (0, 0, 1))
            shape.append(len(kept))
        else:
            if isinstance(item, _Mask) and item.size != size:
                raise IndexError(f"axis {axis} has size {size}, but its mask has size {item.size}")
            slices.append((0, size, 1))
            arrays[len(shape)] = item.positions if isinstance(item, _Mask) else item
            shape.append(size)
    if any(part != (0, size, 1) for part, size in zip(slices, x.shape, strict=True)):
        x = _engine.slice(x, slices)
    x = _engine.reshape(x, shape)
    return _gather(x, arrays, together) if arrays else x


def _items(part: Any) -> list[Any]:
    """None, Ellipsis, a slice, an int or an integer tensor; or a _Mask for each axis."""
    if part is None or part is Ellipsis or isinstance(part, slice):
        return [part]
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return [operator.index(part)]
    indices = tensor(part, "int32" if isinstance(part, list) and not part else None)
    if indices.dtype == "bool" and indices.ndim > 0:
        places = np.nonzero(np.asarray(indices))
        return [_Mask(tensor(x), size) for x, size in zip(places, indices.shape, strict=True)]
    if "int" not in indices.dtype:
        raise IndexError(f"an index is an integer or a mask, got {indices.dtype}{indices.shape}")
    return [indices]


def _without_ellipsis(items: list[Any], rank: int) -> list[Any]:
    """One item for each axis, and one for each new axis."""
    used = sum(item is not None and item is not Ellipsis for item in items)
    if used > rank:
        raise IndexError(f"too many indices: the tensor has {rank} axes, but {used} were indexed")
    places = [i for i, item in enumerate(items) if item is Ellipsis]
    if len(places) > 1:
        raise IndexError("an index can have only one ellipsis")
    at = places[0] if places else len(items)
    return items[:at] + [slice(None)] * (rank - used) + items[at + 1 :]


def _gather(x: Tensor, arrays: dict[int, Tensor], together: bool) -> Tensor:
    axes = list(arrays)
    others = [axis for axis in range(x.ndim) if axis not in arrays]
    at = axes[0] if together else 0
    order = others[:at] + axes + others[at:]
    sizes = [x.shape[axis] for axis in order]
    if order != sorted(order):
        x = _engine.transpose(x, order)
    if len(axes) == 1:
        return _engine.gather(x, arrays[axes[0]], at)
    end = at + len(axes)
    flat: Any = 0
    for indices, size in zip(arrays.values(), sizes[at:end], strict=True):
        wide = indices if indices.dtype == "int32" else _engine.cast(indices, "int64")
        flat = flat * size + _engine.checked_index(_engine.where(wide < 0, wide + size, wide), size)
    x = _engine.reshape(x, [*sizes[:at], math.prod(sizes[at:end]), *sizes[end:]])
    return _engine.gather(x, flat, at)
