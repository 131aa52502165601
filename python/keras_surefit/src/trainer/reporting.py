"""The course of the engine's loop, passed on to Keras's callbacks."""

from collections.abc import Callable
from typing import Any, Literal

from keras.src import callbacks as callbacks_module
from keras.src.utils import io_utils
from keras.src.utils.python_utils import is_default

from keras_surefit.src.trainer.data import Batches
from keras_surefit.src.trainer.step import warn_of
from keras_surefit.src.trainer.tasks import Logs, MetricTask, OutputTask, is_from_keras
from surefit import _engine

Mode = Literal["train", "test", "predict"]

_STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}


class Reporter:
    """The observer of one kind of step."""

    def __init__(
        self,
        model: Any,
        callbacks: Any,
        mode: Mode,
        batches: Batches,
        task: MetricTask | OutputTask,
        end_epoch: Callable[[int, Logs], None] | None = None,
    ) -> None:
        self._model, self._callbacks, self._mode, self._batches = model, callbacks, mode, batches
        self._task, self._end_epoch = task, end_epoch
        self.on_group_begin = getattr(callbacks, f"on_{mode}_batch_begin")
        self._end_batch = getattr(callbacks, f"on_{mode}_batch_end")
        self.findings: list[_engine.Finding] = []
        # The data and the loss of a validation that the engine has yet to judge.
        self.validated: tuple[Any, float] | None = None
        # 0 means that only the progress bar listens, which needs a call now and then.
        self.group_size: int = model.steps_per_execution if _is_watched(callbacks, mode) else 0
        self.steps_done = 0  # In the last epoch.
        self.logs: Logs = {}  # Of its last step.
        self._shown = 0

    @property
    def stopped(self) -> bool:
        return bool(getattr(self._model, _STOP_FLAGS[self._mode]))

    def on_epoch_begin(self, epoch: int) -> None:
        if self._task.reset is None:
            self._model.reset_metrics()
        self._callbacks.on_epoch_begin(epoch)

    def on_finding(self, finding: _engine.Finding) -> None:
        self.findings.append(finding)
        if finding.id == "device-mismatch":  # The loop has left the GPU, and all else follows it.
            self._model._last_device, self._model._validation = "cpu", None
        if finding.id != "overfitting":
            warn_of(finding)
        elif (getattr(self._callbacks, "params", None) or {}).get("verbose"):
            io_utils.print_msg(f"info [{finding.id}]: {finding.message}; {finding.fix}")

    def on_group_end(self, progress: _engine.Progress) -> None:
        """As on other backends, a last group that is short is numbered as if it were whole."""
        done = progress.steps_done
        self._end_batch(done + -done % self.group_size - 1, self._task.logs(progress))

    def on_progress(self, progress: _engine.Progress) -> None:
        if not self.group_size and progress.steps_done > self._shown:
            self._shown = progress.steps_done
            self._end_batch(self._shown - 1, self._logs_for_bar(progress))

    def on_epoch_end(self, progress: _engine.Progress) -> None:
        batches, done = self._batches, progress.steps_done
        if done != batches.steps:
            self.on_progress(progress)  # The bar learns how many there were.
        if batches.is_native and not self.stopped:
            batches.warn_if_short(done)
        self._shown, self.steps_done, self.logs = 0, done, self._logs_for_bar(progress)
        if self._end_epoch is not None:
            self._end_epoch(progress.epoch, self.logs)

    def _logs_for_bar(self, progress: _engine.Progress) -> Logs:
        return {} if self._mode == "predict" else self._task.logs(progress)


def sees_start_of_epoch(callbacks: Any) -> bool:
    """Whether a callback could look at the metrics before an epoch's first step."""
    return _is_watched(callbacks, "train") or not all(
        is_from_keras(each.on_epoch_begin) for each in callbacks.callbacks
    )


def _is_watched(callbacks: Any, mode: Mode) -> bool:
    is_plain_list = type(callbacks) is callbacks_module.CallbackList
    return not is_plain_list or any(_watches(each, mode) for each in callbacks.callbacks)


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
