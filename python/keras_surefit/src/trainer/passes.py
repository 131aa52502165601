"""The two ways to take a step over all the data once."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from keras.src import tree

from keras_surefit.src.ops.core import cast
from keras_surefit.src.trainer.data import Batches
from keras_surefit.src.trainer.reporting import Reporter
from keras_surefit.src.trainer.step import StepFunction
from surefit import Tensor, _engine

Logs = dict[str, Any]

_PROGRESS_SECONDS = 0.1


class StreamedPass:
    """One call for each batch."""

    def __init__(self, model: Any, function: StepFunction, batches: Batches) -> None:
        self._model, self._function, self._batches = model, function, batches

    def run(self, reporter: Reporter, keep: Callable[[Any], None] | None = None) -> Any:
        """The last step's result. `keep` is given every step's, and means that they are outputs."""
        if keep is None:
            self._model.reset_metrics()
        if self._function.name != "train_step":
            self._batches.rewind()
        result: Any = {}
        done = reported = 0
        due = 0.0

        def report() -> None:
            reporter.end(done, result if keep is None else {"outputs": result})

        with closing(self._batches.epoch()) as epoch:
            for batch in epoch:
                if reporter.group and done == reported:
                    reporter.begin(done)
                result = self._function(batch)
                done += 1
                if keep is not None:
                    keep(result)
                if done - reported == reporter.group if reporter.group else time.monotonic() > due:
                    report()
                    reported, due = done, time.monotonic() + _PROGRESS_SECONDS
                    if reporter.stopped:
                        break
        if reported < done:
            report()
        return result


class ResidentPass:
    """The arrays lie on the device, and the engine runs many steps to a call."""

    def __init__(
        self, model: Any, function: StepFunction, batches: Batches, arrays: Any, own_logs: bool
    ) -> None:
        """`own_logs` says that a step may return something else than the metrics' results."""
        self.device, self.batch_size = function.device, batches.batch_size
        # From NumPy, as on other backends, so that `keras.utils.set_random_seed` fixes it.
        self.shuffle_seed = int(np.random.randint(2**62)) if batches.shuffle else None
        self._sweep: _engine.Sweep | None = None
        self._chunk = 1
        leaves = tree.flatten(arrays)
        present = [x for x in leaves if x is not None]
        shapes: dict[str, tuple[int, ...]] = {}
        stored: dict[str, _engine.Variable] = {}

        def step(rows: list[Tensor]) -> dict[str, Tensor]:
            rest = iter(rows)
            batch = tree.pack_sequence_as(arrays, [x if x is None else next(rest) for x in leaves])
            logs = _flat_logs(function.uncompiled(batch))
            for name, variable in stored.items():
                variable.assign(logs[name])
            return logs

        def rehearse(rows: list[Tensor]) -> list[Tensor]:
            model.reset_metrics()
            shapes.update({name: value.shape for name, value in step(rows).items()})
            return []

        def read() -> list[Tensor]:
            logs = stored if own_logs else _flat_logs(model.get_metrics_result())
            return [x for name in shapes for x in logs[name].reshape(-1)]

        size = min(self.batch_size, len(present[0]))
        _engine.infer_types(rehearse, [((size, *x.shape[1:]), x.dtype) for x in present])
        if own_logs:
            for name, shape in shapes.items():
                stored[name] = _engine.Variable(_engine.zeros(shape), name, trainable=False)
        self._shapes = shapes
        names = [key for name, shape in shapes.items() for key in _element_names(name, shape)]
        self.task = _engine.Task(step, model.reset_metrics, read, names, present)

    def unpack(self, scalars: dict[str, float]) -> Logs:
        """Keras's logs from the engine's, which has only scalars."""
        logs: Logs = {}
        for name, shape in self._shapes.items():
            values = [scalars[key] for key in _element_names(name, shape)]
            logs[name] = np.array(values, "float32").reshape(shape) if shape else values[0]
        return logs

    def run(self, reporter: Reporter, skipped_epochs: int = 0) -> Logs:
        """The last step's logs. The first run shuffles as if that many had come before it."""
        if self._sweep is None:
            self._sweep = _engine.Sweep(self.task, self.device, self.batch_size, self.shuffle_seed)
            self._sweep.skip_epochs(skipped_epochs)
        sweep = self._sweep
        sweep.begin()
        while True:
            started, first = time.monotonic(), sweep.steps_done
            if reporter.group:
                reporter.begin(first)
            sweep.run(reporter.group or self._chunk)
            logs = self.unpack(sweep.read())
            # Short calls keep Ctrl-C prompt.
            quick = time.monotonic() - started < _PROGRESS_SECONDS / 4
            if quick and sweep.steps_done - first == self._chunk:
                self._chunk *= 4
            reporter.end(sweep.steps_done, logs)
            if sweep.steps_done == sweep.steps or reporter.stopped:
                return logs


def _flat_logs(logs: Any) -> dict[str, Tensor]:
    if logs is not None and not isinstance(logs, dict):
        raise TypeError(f"a step returns a dict of metrics by name, got {type(logs).__name__}")
    flat: dict[str, Tensor] = {}
    for name, value in (logs or {}).items():
        flat |= _flat_logs(value) if isinstance(value, dict) else {name: cast(value, "float32")}
    return flat


def _element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}[{i}]" for i in range(math.prod(shape))] if shape else [name]
