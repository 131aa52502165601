"""Batches from Python, on their way to the engine."""

import sys
import threading
from collections.abc import Generator
from contextlib import closing
from typing import Any

from keras_surefit.src.trainer.data import Batches, as_tensors
from keras_surefit.src.trainer.nests import Nests
from keras_surefit.src.trainer.threads import start_thread
from surefit import _engine

# How long a fetch that is no longer wanted is waited for. If it ends in time, its generator can be
# used again at once. After Ctrl-C it is likely to be stuck.
_PARTING_SECONDS = 5.0
_PARTING_SECONDS_IF_INTERRUPTED = 0.1


class Feed:
    """Gives a task its batches. `data` is for the engine; close this when that is done with it."""

    def __init__(self, batches: Batches, nests: Nests, rewinds: bool) -> None:
        """With `rewinds`, every epoch starts from the first batch."""
        self._batches, self._nests, self._rewinds = batches, nests, rewinds
        self.steps = batches.limit or batches.steps
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None
        self._count = 0
        self._rows = batches.rows(nests) if batches.is_native else None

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
