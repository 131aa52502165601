"""Keras's three loops over data, in terms of the engine's."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src import callbacks as callbacks_module
from keras.src import optimizers, tree
from keras.src.backend import config
from keras.src.trainers.data_adapters import array_slicing, data_adapter_utils
from keras.src.utils import traceback_utils
from keras.src.utils.python_utils import pythonify_logs

from keras_surefit.src.trainer.data import Batches
from keras_surefit.src.trainer.passes import Logs, ResidentPass, StreamedPass
from keras_surefit.src.trainer.reporting import Reporter
from keras_surefit.src.trainer.step import StepFunction
from keras_surefit.src.trainer.steps import Steps
from surefit import TrainingError, _engine


class Trainer(Steps):
    _validation: ResidentPass | StreamedPass | None = None  # Kept from epoch to epoch of a `fit`.

    @traceback_utils.filter_traceback  # type: ignore[untyped-decorator]
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | str = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> Any:
        self._assert_compile_called("fit")
        if (most := config.max_epochs()) and most < epochs:
            warnings.warn(f"Limiting epochs to {most}", stacklevel=2)
            epochs = most
        if validation_split and validation_data is None:
            (x, y, sample_weight), validation_data = array_slicing.train_validation_split(
                (x, y, sample_weight), validation_split=validation_split
            )
        batches = Batches(x, y, sample_weight, batch_size, steps_per_epoch, shuffle, class_weight)
        self._symbolic_build(data_batch=batches.sample())
        callbacks = self._callback_list(callbacks, verbose, epochs, batches.steps, add_history=True)
        validation: dict[str, Any] = {}
        if validation_data is not None:
            parts = data_adapter_utils.unpack_x_y_sample_weight(validation_data)
            validation = dict(zip(("x", "y", "sample_weight"), parts, strict=True))
            validation.update(
                batch_size=validation_batch_size or batch_size, steps=validation_steps
            )
        last_logs: Logs = {}

        def end_epoch(epoch: int, logs: Logs) -> bool:
            nonlocal last_logs
            last_logs = self._final_logs("train_step", logs)
            if validation and self._should_eval(epoch, validation_freq):
                results = self.evaluate(
                    **validation,
                    callbacks=callbacks,
                    return_dict=True,
                    _use_cached_eval_dataset=True,
                )
                last_logs.update({f"val_{name}": value for name, value in results.items()})
            callbacks.on_epoch_end(epoch, last_logs)
            return bool(self.stop_training)

        self.stop_training = False
        try:
            callbacks.on_train_begin()
            # Callbacks may have restored a run, or changed what is to be traced.
            span = range(self._initial_epoch or initial_epoch, epochs)
            if span:
                self._train(batches, span, callbacks, end_epoch)
        finally:
            self._validation = None
        if isinstance(self.optimizer, optimizers.Optimizer) and epochs > 0:
            self.optimizer.finalize_variable_values(self.trainable_weights)
        callbacks.on_train_end(logs=last_logs)
        return self.history

    def _train(
        self, batches: Batches, epochs: range, callbacks: Any, end: Callable[[int, Logs], bool]
    ) -> None:
        way = self._plan(self.make_train_function(), batches)
        reporter = Reporter(self, callbacks, "train")
        if isinstance(way, ResidentPass) and reporter.group is None:
            observer = _Observer(way, callbacks, end)
            _engine.train(
                way.task,
                observer,
                way.device,
                way.batch_size,
                epochs.stop,
                epochs.start,
                way.shuffle_seed,
            )
            return
        # Python must act between steps: to fetch a batch, or to call a callback.
        for epoch in epochs:
            callbacks.on_epoch_begin(epoch)
            logs = way.run(reporter, epoch) if isinstance(way, ResidentPass) else way.run(reporter)
            logs = pythonify_logs(logs)
            loss = logs.get("loss")
            if isinstance(loss, float) and not math.isfinite(loss) and not self.stop_training:
                raise TrainingError(
                    f"the loss became {'NaN' if math.isnan(loss) else 'infinite'} in epoch "
                    f"{epoch + 1}, so training was stopped; lower the learning rate, scale the "
                    "inputs, and check the data for NaN and infinity"
                )
            if end(epoch, logs):
                return

    def _plan(self, function: StepFunction, batches: Batches) -> ResidentPass | StreamedPass:
        """How to go over data that will be seen many times."""
        arrays = None if function.is_eager else batches.whole_arrays()
        if arrays is not None:
            try:
                own_logs = self._has_own_logs(function.name)
                return ResidentPass(self, function, batches, arrays, own_logs)
            except Exception as error:
                if not function.gives_up_on(error):
                    raise
        return StreamedPass(self, function, batches)

    def _final_logs(self, step: str, logs: Logs) -> Logs:
        if not self._has_own_logs(step):
            return dict(pythonify_logs(logs))
        final = dict(self._get_metrics_result_or_logs(logs))
        # Keras would report its own tracker's 0 for a step that returns a loss without feeding it.
        trackers = [metric for metric in self.metrics if metric.name == "loss"]
        if "loss" in final and trackers == [self._loss_tracker] and not float(trackers[0].count):
            final["loss"] = logs["loss"]
        return dict(pythonify_logs(final))

    def _callback_list(
        self,
        callbacks: Any,
        verbose: Any,
        epochs: int,
        steps: int | None,
        add_history: bool = False,
    ) -> Any:
        if isinstance(callbacks, callbacks_module.CallbackList):
            return callbacks
        return callbacks_module.CallbackList(
            callbacks,
            add_history=add_history,
            add_progbar=verbose != 0,
            verbose=verbose,
            epochs=epochs,
            steps=steps,
            model=self,
        )

    @traceback_utils.filter_traceback  # type: ignore[untyped-decorator]
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        self._assert_compile_called("evaluate")
        validates = kwargs.pop("_use_cached_eval_dataset", False)
        if kwargs:
            raise ValueError(f"Arguments not recognized: {kwargs}")
        way = self._validation if validates else None
        if way is None:
            batches = Batches(x, y, sample_weight, batch_size, steps)
            self._symbolic_build(data_batch=batches.sample())
            callbacks = self._callback_list(callbacks, verbose, 1, batches.steps)
            function = self.make_test_function()
            if validates:
                way = self._validation = self._plan(function, batches)
            else:  # This plan serves other data too, and the data need not fit on the device.
                way = StreamedPass(self, function, batches)
        callbacks = self._callback_list(callbacks, verbose, 1, steps)
        self.stop_evaluating = False
        callbacks.on_test_begin()
        logs = self._final_logs("test_step", way.run(Reporter(self, callbacks, "test")))
        callbacks.on_test_end(logs)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    @traceback_utils.filter_traceback  # type: ignore[untyped-decorator]
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        batches = Batches(x, batch_size=batch_size, steps=steps)
        callbacks = self._callback_list(callbacks, verbose, 1, batches.steps)
        way = StreamedPass(self, self.make_predict_function(), batches)
        self.stop_predicting = False
        callbacks.on_predict_begin()
        outputs: list[Any] = []

        def keep(output: Any) -> None:
            outputs.append(tree.map_structure(np.asarray, output, none_is_leaf=False))

        way.run(Reporter(self, callbacks, "predict"), keep)
        callbacks.on_predict_end()
        if not outputs:
            raise ValueError("predict: the data has no batches")
        return tree.map_structure(lambda *rows: np.concatenate(rows), *outputs, none_is_leaf=False)


class _Observer:
    """Passes the course of the engine's training loop on to Keras's callbacks."""

    def __init__(self, way: ResidentPass, callbacks: Any, end: Callable[[int, Logs], bool]) -> None:
        self._way, self._callbacks, self._end = way, callbacks, end

    def on_epoch_begin(self, epoch: int) -> None:
        self._callbacks.on_epoch_begin(epoch)

    def on_progress(self, steps_done: int, logs: dict[str, float]) -> None:
        self._callbacks.on_train_batch_end(steps_done - 1, self._way.unpack(logs))

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> bool:
        return self._end(epoch, self._way.unpack(logs))
