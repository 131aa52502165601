"""Tells when a trace has gone stale.

A trace holds as constants the Python values that the step read: a dropout rate, a regularizer's
factor, a global. They are compared between steps. Comparing values, and not counting assignments,
means that a flag which is switched off and on again costs nothing.
"""

import operator
import pickle
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from types import CellType, FunctionType
from typing import Any

import numpy as np

from keras_surefit.src.trainer.reach import Cell, Reach
from surefit import _engine

_LENGTH = "the length"
_MISSING = object()
_MOST_BYTES = 1 << 18  # Of a larger array, this much is sampled.
_COMPARED_BY_VALUE = (bool, int, float, str, np.generic)
_UNUSED = {
    "train_step": frozenset(),
    "test_step": frozenset({"optimizer", "train_step"}),
    "predict_step": frozenset(
        """optimizer train_step test_step loss _compile_loss _compile_metrics _loss_tracker
        _metrics""".split()
    ),
}

Place = tuple[int, Hashable]  # The id of what holds a value, and its key there.

# What each model's steps write while they are traced, such as a list of calls or a layer's last
# scores. Those are outputs, and watching them would let one step's trace outdate another's.
_outputs: "weakref.WeakKeyDictionary[Any, set[Place]]" = weakref.WeakKeyDictionary()


class NeedsPythonError(Exception):
    """The step keeps state in Python, which a trace would freeze."""


class _Snapshot:
    def __init__(self, model: Any, step: str) -> None:
        self.reach = reach = Reach([model], _UNUSED[step])
        outputs = _outputs.get(model, ())
        slots = reach.slots
        if outputs:
            slots = [
                x
                for x in slots
                if {_place(x[1], x[2], x[0]), (id(x[0]), _LENGTH)}.isdisjoint(outputs)
            ]
        self._slots = slots
        _, holders, keys = zip(*slots, strict=True)
        self._values = tuple(map(operator.getitem, holders, keys))
        self._containers = tuple(x for _, x in reach.containers if (id(x), _LENGTH) not in outputs)
        self._lengths = list(map(len, self._containers))
        self._objects = _engine.Slots(holders, keys, self._values, self._containers)
        self._arrays = [x for x in reach.arrays if isinstance(x, np.ndarray)]
        self._contents = list(map(_contents_of, self._arrays))

    def is_untouched(self) -> bool:
        """The quick test, by identity. If it fails, a new snapshot tells whether values differ."""
        untouched = self._objects.are_untouched()
        return untouched and list(map(_contents_of, self._arrays)) == self._contents

    def differences(self, later: "_Snapshot") -> Iterator[tuple[Place, Any, Any]]:
        """Each place that differs, with its owner and the value that it had."""
        before, after = self._entries(), later._entries()
        for place, (owner, value) in after.items():
            old = before.pop(place, (owner, _MISSING))[1]
            if not _is_same(old, value):
                yield place, owner, old
        for place, (owner, old) in before.items():
            yield place, owner, old

    def _entries(self) -> dict[Place, tuple[Any, Any]]:
        entries: dict[Place, tuple[Any, Any]] = {
            _place(holder, key, owner): (owner, value)
            for (owner, holder, key), value in zip(self._slots, self._values, strict=True)
        }
        # A namespace that gains a name which no code reads has not changed.
        whole = {id(x) for owner, x in self.reach.containers if owner is x}
        for container, length in zip(self._containers, self._lengths, strict=True):
            if id(container) in whole:
                entries[id(container), _LENGTH] = container, length
        for array, contents in zip(self._arrays, self._contents, strict=True):
            entries[id(array), "the contents"] = array, contents
        return entries


class Watch:
    """Watches what one of a model's steps has read in its traces."""

    def __init__(self, step: str) -> None:
        self._step = step
        self._snapshot: _Snapshot | None = None
        self._change: str | None = None

    def change(self, model: Any) -> str | None:
        """What has changed since the first trace, if anything has."""
        old = self._snapshot
        if self._change is None and old is not None and not old.is_untouched():
            self._snapshot = _Snapshot(model, self._step)
            outputs = _outputs.get(model, ())
            for place, owner, _ in old.differences(self._snapshot):
                if place not in outputs and (place[0], _LENGTH) not in outputs:
                    self._change = _describe(place, owner)
                    break
        return self._change

    @contextmanager
    def tracing(self, model: Any) -> Iterator[None]:
        """Raises NeedsPythonError if the step must run eagerly to be right."""
        self.change(model)
        before = self._snapshot or _Snapshot(model, self._step)
        drawn = _states_of(before.reach.generators)
        yield
        self._snapshot = before
        written = []
        if not before.is_untouched():
            self._snapshot = _Snapshot(model, self._step)
            written = list(before.differences(self._snapshot))
        if any(key == "built" for (_, key), _, _ in written):
            return  # A `build` runs once, and may do what it likes.
        if _states_of(before.reach.generators) != drawn:
            raise NeedsPythonError(
                "it draws random numbers in Python, which a trace would draw only once. Use "
                "keras.random there"
            )
        for place, owner, old in written:
            if old is None or old is _MISSING:
                continue
            if place[1] in before.reach.updated:
                raise NeedsPythonError(
                    f"it updates and uses {_describe(place, owner)}, which a trace would do only "
                    "once. Keep that value in a keras.Variable"
                )
            _outputs.setdefault(model, set()).add(place)


def _place(holder: Any, key: Hashable, owner: Any) -> Place:
    if isinstance(holder, Cell):
        return id(holder.cell), key
    return id(holder if isinstance(owner, FunctionType) else owner), key


def _contents_of(array: Any) -> bytes:
    stride = array.nbytes // _MOST_BYTES
    return bytes((array.flat[:: stride | 1] if stride else array).tobytes())


def _states_of(generators: list[Any]) -> list[bytes]:
    return [pickle.dumps(x) for x in generators if type(x).__name__ != "SystemRandom"]


def _is_same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    return isinstance(old, (*_COMPARED_BY_VALUE, bytes)) and bool(old == new)


def _describe(place: Place, owner: Any) -> str:
    key = place[1]
    if isinstance(owner, list | set | np.ndarray):
        return f"a {'NumPy array' if isinstance(owner, np.ndarray) else 'list'}"
    if isinstance(owner, dict):
        return f"the entry {key!r} of a dict"
    if isinstance(owner, FunctionType | CellType):
        return f"the variable `{key}`"
    name = owner.__name__ if isinstance(owner, type) else type(owner).__name__
    return f"`{name}.{str(key).lstrip('_')}`"
