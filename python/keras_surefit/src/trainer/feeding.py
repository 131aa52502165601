"""Keras's nested batches in the forms that the engine takes."""

import sys
import threading
from collections.abc import Generator, Hashable
from contextlib import closing
from typing import Any

import numpy as np

from keras_surefit.src.trainer.data import Batches, as_tensors
from keras_surefit.src.trainer.threads import start_thread
from surefit import Tensor, _engine, _tree

# How long a fetch that is no longer wanted is waited for. If it ends in time, its generator can be
# used again at once. After Ctrl-C it is likely to be stuck.
_PARTING_SECONDS = 5.0
_PARTING_SECONDS_IF_INTERRUPTED = 0.1


class Nests:
    """Turns nests of tensors into lists, and back.

    A list ends with an empty tensor whose shape numbers the nest. The engine compiles a step for
    each list of shapes, and so for each nest.
    """

    def __init__(self) -> None:
        self._nests: list[Any] = []
        self._marks: dict[Hashable, Tensor] = {}

    def flatten(self, nest: Any, rows: int = 0) -> list[Tensor]:
        key = _tree.freeze(nest, lambda x: x is None)
        if key not in self._marks:
            self._marks[key] = _mark(0, len(self._nests))
            self._nests.append(_tree.map_leaves(lambda x: x is not None, nest))
        mark = _mark(rows, self._marks[key].shape[-1]) if rows else self._marks[key]
        return [*(x for x in _tree.leaves(nest) if x is not None), mark]

    def restore(self, tensors: list[Tensor]) -> Any:
        rest = iter(tensors)
        nest = self._nests[tensors[-1].shape[-1]]
        return _tree.map_leaves(lambda present: next(rest) if present else None, nest)


def _mark(rows: int, number: int) -> Tensor:
    return _engine.from_array(np.empty((rows, 0, number), "uint8"), "uint8", True)


def rows_of(batches: Batches, nests: Nests) -> _engine.Rows:
    rows = next(len(x) for x in _tree.leaves(batches.arrays) if x is not None)
    # From NumPy, as on other backends, so that `keras.utils.set_random_seed` fixes it.
    seed = int(np.random.randint(2**62)) if batches.shuffle else None
    arrays = nests.flatten(batches.arrays, rows)
    return _engine.Rows(arrays, batches.batch_size, seed, batches.limit)


class Feed:
    """Gives a task its batches. `data` is for the engine; close this when that is done with it."""

    def __init__(self, batches: Batches, nests: Nests, rewinds: bool) -> None:
        """With `rewinds`, every epoch starts from the first batch."""
        self._batches, self._nests, self._rewinds = batches, nests, rewinds
        self.steps = batches.limit or batches.steps
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None
        self._count = 0
        self._rows = None if batches.arrays is None else rows_of(batches, nests)

    @property
    def data(self) -> "_engine.Rows | Feed":
        return self._rows or self

    def begin(self, inlet: _engine.Inlet) -> None:
        self._join(None)
        if self._rewinds:
            self._batches.rewind()
        epoch = self._batches.begin_epoch()
        self._count, self._error = 0, None
        self._thread = start_thread(lambda: self._pour(epoch, inlet))

    def _pour(self, epoch: Generator[Any, None, None], inlet: _engine.Inlet) -> None:
        with closing(epoch), closing(inlet):
            try:
                for batch in epoch:
                    if not inlet.put(self._nests.flatten(as_tensors(batch, copy=False))):
                        break
                    self._count += 1
            except BaseException as error:
                self._error = error

    def end(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            raise error
        self._batches.end_epoch(self._count)

    def close(self) -> None:
        interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        self._join(_PARTING_SECONDS_IF_INTERRUPTED if interrupted else _PARTING_SECONDS)

    def _join(self, seconds: float | None) -> None:
        if self._thread is not None:
            self._thread.join(seconds)
