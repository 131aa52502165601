"""Lets `fit`, `evaluate` and `predict` share a model, from several threads or from callbacks.

They share its weights and its metrics, so one runs at a time. A call that is under way pauses for
its callbacks and about ten times a second. Another may then run to its end, after which the first
gets its metrics back. A call that trains starts only when no other thread is using the model.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

Work = Literal["train", "test", "predict"]


class Turn:
    """One call's use of the model. As a context manager, it pauses that use."""

    def __init__(self, queue: "_Queue", work: Work) -> None:
        self.work = work
        self.thread = threading.current_thread()
        self.is_paused = False
        self.yields = False  # It is paused, and not yet waiting to go on.
        self.metrics: list[tuple[Any, Any]] | None = None  # Variables, with values to put back.
        self._queue = queue

    def __enter__(self) -> None:
        with self._queue.lock:
            self.is_paused = self.yields = True
            self._queue.admit()

    def __exit__(self, *error: object) -> None:
        with self._queue.lock:
            self.yields = False
            while self._queue.running[-1] is not self:
                self._queue.changed.wait()
            self.is_paused = False
        if self.metrics is not None:
            for variable, value in self.metrics:
                variable.assign(value)
            self.metrics = None


class _Queue:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.changed = threading.Condition(self.lock)
        self.running: list[Turn] = []  # Each has interrupted the one before it.
        self.waiting: list[Turn] = []

    def admit(self) -> None:
        for turn in self.waiting:
            if self._may_start(turn):
                self.waiting.remove(turn)
                self.running.append(turn)
                self.changed.notify_all()
                return

    def _may_start(self, turn: Turn) -> bool:
        if not self.running or self.running[-1].thread is turn.thread:
            return True
        is_nested = any(other.thread is turn.thread for other in self.running)
        return self.running[-1].yields and turn.work != "train" and not is_nested


_queues: "weakref.WeakKeyDictionary[Any, _Queue]" = weakref.WeakKeyDictionary()
_feeding = threading.local()
os.register_at_fork(after_in_child=_queues.clear)


def feeds(model: Any, await_demand: Callable[[], object]) -> None:
    """Says that this thread makes the model's batches. It may predict whenever one is awaited."""
    _feeding.model, _feeding.await_demand = model, await_demand


def is_training(model: Any) -> bool:
    return model in _queues and any(turn.work == "train" for turn in _queues[model].running)


@contextmanager
def take_turn(model: Any, work: Work) -> Iterator[Turn]:
    if work == "predict" and getattr(_feeding, "model", None) is model:
        _feeding.await_demand()
        queue = _Queue()
    else:
        queue = _queues.get(model) or _queues.setdefault(model, _Queue())
    turn = Turn(queue, work)
    try:
        with queue.lock:
            queue.waiting.append(turn)
            queue.admit()
            while turn in queue.waiting:
                queue.changed.wait()
        if work != "predict":
            below = [x for x in queue.running[:-1] if x.work != "predict"][-1:]
            if below and below[0].is_paused and below[0].metrics is None:
                below[0].metrics = [(x, x.value) for x in model.metrics_variables]
        yield turn
    finally:
        with queue.lock:
            (queue.waiting if turn in queue.waiting else queue.running).remove(turn)
            queue.admit()
            queue.changed.notify_all()
