"""Generators and other iterators, whose batches come only once."""

import sys
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from keras.src.trainers.data_adapters import data_adapter_utils

from surefit import _tree

# The batches that were taken from each iterator and not used, for whichever call reads it next.
_unused: "weakref.WeakKeyDictionary[Any, deque[Any]]" = weakref.WeakKeyDictionary()
# The same, by id, for iterators such as `zip` that allow no weak reference.
_unused_of_builtins: dict[int, tuple[Any, deque[Any]]] = {}


class Cursor:
    """One pass over an iterable, which can look ahead and take batches back."""

    def __init__(self, iterable: Iterable[Any]) -> None:
        self._iterator = iter(iterable)
        self._ahead = _unused_of(iterable) if is_one_shot(iterable) else deque()

    def __iter__(self) -> "Cursor":
        return self

    def __next__(self) -> Any:
        if self._ahead:
            return self._ahead.popleft()
        return next(data_adapter_utils.get_numpy_iterator([next(self._iterator)]))

    def peek(self) -> list[Any]:
        """The next batch, or none. It is still to come."""
        for batch in self:
            self.put_back([batch])
            return [batch]
        return []

    def put_back(self, batches: list[Any], first: bool = True) -> None:
        """They come before those that are waiting already, or else after them."""
        if first:
            self._ahead.extendleft(map(_copied, reversed(batches)))
        else:
            self._ahead.extend(map(_copied, batches))


def is_one_shot(x: Any) -> bool:
    """Whether iterating over `x` again goes on where it was. Some iterators start anew."""
    code = getattr(type(x).__iter__, "__code__", None)
    return isinstance(x, Iterator) and (code is None or not code.co_names)


def _unused_of(iterator: Any) -> deque[Any]:
    try:
        return _unused.setdefault(iterator, deque())
    except TypeError:
        for key in list(_unused_of_builtins):
            if sys.getrefcount(_unused_of_builtins[key][0]) <= 2:  # Only this table has it.
                del _unused_of_builtins[key]
        return _unused_of_builtins.setdefault(id(iterator), (iterator, deque()))[1]


def _copied(batch: Any) -> Any:
    """A generator may fill the same array again."""
    return _tree.map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, batch)
