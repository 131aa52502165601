"""Arrays that are given whole, and that a callback may write to while the model trains on them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.trainers.data_adapters import array_slicing

import surefit
from keras_surefit.src.ops.core.tensors import from_data
from keras_surefit.src.trainer.hooks import Hooks
from keras_surefit.src.watching.reach import Reach
from surefit import Tensor

_FEW_ELEMENTS = 1 << 18  # Comparing them once an epoch costs next to nothing.
# A larger array is compared only every few steps, until it is first seen to change.
_MOST_PER_STEP = 1 << 20


@dataclass
class _Copy:
    """The memory that the engine reads in place of an array that may change."""

    read: Callable[[], Any]
    held: Any
    steps_apart: int  # How often it is compared within an epoch. 0 is never.

    def update(self) -> bool:
        source, changed = self.read(), False
        if source.shape != self.held.shape:
            raise ValueError(
                f"a callback changed the shape of an array from {self.held.shape} to "
                f"{source.shape} during fit; call fit again for data of another size"
            )
        rows = max(1, _FEW_ELEMENTS * len(source) // source.size)
        for first in range(0, len(source), rows):
            held = self.held[first : first + rows]
            fresh = np.asarray(source[first : first + rows], held.dtype)
            if fresh.tobytes() != held.tobytes():
                held[...], changed = fresh, True
        return changed


class Arrays:
    def __init__(self, nest: Any, keeps_float64: bool) -> None:
        self._given = tree.flatten(nest)
        self._derived: tuple[Callable[[], Any], Any] | None = None
        self._copies: list[_Copy] = []
        self._steps = 0
        with surefit.device("cpu"):  # The engine decides what goes to a GPU.
            self.tensors = tree.map_structure(
                lambda x: from_data(_host_array(x), False, keeps_float64), nest, none_is_leaf=False
            )

    def derive_last(self, read: Callable[[], Any], table: Any) -> None:
        """Says that `read` computes the last array from the one before it and from `table`."""
        self._derived = read, table

    def follow(self, hooks: Hooks) -> None:
        """Prepares for `update`, which looks only at arrays that are small or that a hook names.

        The engine gets its own copy of those whatever their dtype, so a change counts at the same
        step on every device.
        """
        if (anywhere := hooks.reach_of_all) is None:
            return
        tensors = tree.flatten(self.tensors)
        for i, (given, tensor) in enumerate(zip(self._given, tensors, strict=True)):
            size = 0 if given is None or isinstance(given, Tensor) else math.prod(tensor.shape)
            read: Callable[[], Any] = functools.partial(_host_array, given)
            origins = [given]
            if self._derived and i == len(tensors) - 1:
                read, origins = self._derived[0], [self._given[i - 1], self._derived[1]]
            if size == 0 or (size > _FEW_ELEMENTS and not _reaches(anywhere, origins)):
                continue
            held = np.array(tensor)
            tensors[i] = surefit.tensor(held, tensor.dtype, "cpu", copy=False)
            in_epoch = _reaches(hooks.reach_of_batches, origins)
            self._copies.append(_Copy(read, held, math.ceil(size / _MOST_PER_STEP) * in_epoch))
        self.tensors = tree.pack_sequence_as(self.tensors, tensors)

    def update(self, in_epoch: bool) -> bool:
        """Brings the copies up to date. True if any has changed."""
        self._steps += in_epoch
        changed = False
        for copy in self._copies:
            is_due = not in_epoch or (copy.steps_apart and self._steps % copy.steps_apart == 0)
            if is_due and copy.update():
                changed, copy.steps_apart = True, min(copy.steps_apart, 1)
        return changed


def split(arrays: Any, fraction: float) -> tuple[Any, Any]:
    """Keras's split, but into views of NumPy arrays of any dtype."""
    leaves = [x for x in tree.flatten(arrays) if x is not None]
    if not leaves or not all(isinstance(x, np.ndarray) and x.ndim for x in leaves):
        return array_slicing.train_validation_split(arrays, fraction)  # type: ignore[no-any-return]
    kept = len(array_slicing.train_validation_split(np.empty((len(leaves[0]), 0)), fraction)[0])
    first, rest = (
        tree.map_structure(lambda x, part=part: x[part], arrays, none_is_leaf=False)
        for part in (slice(kept), slice(kept, None))
    )
    return first, rest


def _reaches(reach: Reach, origins: list[Any]) -> bool:
    def is_same(x: Any, y: Any) -> bool:
        are_arrays = isinstance(x, np.ndarray) and isinstance(y, np.ndarray)
        return x is y or (are_arrays and np.may_share_memory(x, y))

    found = [*reach.arrays, *(container for _, container in reach.containers)]
    return any(is_same(x, origin) for x in found for origin in origins)


def _host_array(x: Any) -> Any:
    if isinstance(x, Tensor) or (isinstance(x, np.ndarray) and x.dtype != object):
        return x
    sliceable = array_slicing.convert_to_sliceable(x, target_backend="numpy")
    return sliceable.convert_to_numpy(sliceable.array)
