"""When batch-level callbacks are called."""

from typing import Any, Literal

from keras.src import callbacks as callbacks_module
from keras.src.utils.python_utils import is_default

Mode = Literal["train", "test", "predict"]

_STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}


class Reporter:
    """A model's callbacks, for one kind of step."""

    def __init__(self, model: Any, callbacks: Any, mode: Mode) -> None:
        self._model, self._mode = model, mode
        self.begin = getattr(callbacks, f"on_{mode}_batch_begin")
        self._end = getattr(callbacks, f"on_{mode}_batch_end")
        is_plain_list = type(callbacks) is callbacks_module.CallbackList
        watched = not is_plain_list or any(_watches(each, mode) for each in callbacks.callbacks)
        # The steps from `begin` to `end`. None means that only the progress bar listens, which
        # needs `end` now and then.
        self.group: int | None = model.steps_per_execution if watched else None

    def end(self, steps_done: int, logs: Any) -> None:
        """As on other backends, a last group that is short is numbered as if it were whole."""
        self._end(steps_done + -steps_done % (self.group or 1) - 1, logs)

    @property
    def stopped(self) -> bool:
        return bool(getattr(self._model, _STOP_FLAGS[self._mode]))


def _watches(callback: Any, mode: Mode) -> bool:
    idle: list[Any] = [callbacks_module.ProgbarLogger]
    if getattr(callback, "save_freq", None) == "epoch":
        idle += [callbacks_module.ModelCheckpoint, callbacks_module.BackupAndRestore]
    names = [f"on_{mode}_batch_begin", f"on_{mode}_batch_end"]
    if mode == "train":
        names += ["on_batch_begin", "on_batch_end"]
    for name in names:
        method = getattr(callback, name, None)
        if method is None or is_default(method):
            continue
        if not any(getattr(method, "__func__", None) is getattr(kind, name) for kind in idle):
            return True
    return False
