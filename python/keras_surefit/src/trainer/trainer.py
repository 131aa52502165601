"""Keras's three loops over data, in terms of the engine's."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from keras.src import callbacks as callbacks_module
from keras.src import optimizers
from keras.src.backend import config
from keras.src.trainers.data_adapters import array_slicing, data_adapter_utils
from keras.src.utils import traceback_utils
from keras.src.utils.python_utils import pythonify_logs

from keras_surefit.src.trainer import ranks
from keras_surefit.src.trainer.data import Batches
from keras_surefit.src.trainer.datasets import batches_of, check_encoding, remember_encoding
from keras_surefit.src.trainer.feeding import Feed
from keras_surefit.src.trainer.placing import FitPlacer, place_pass
from keras_surefit.src.trainer.recording import Folder, Recording
from keras_surefit.src.trainer.reporting import Reporter, sees_start_of_epoch
from keras_surefit.src.trainer.steps import Steps
from keras_surefit.src.trainer.tasks import Logs, MetricTask, OutputTask, RowPredictor
from surefit import _engine
from surefit.data import Dataset


class _Validation:
    """What a `fit` keeps of its validation from epoch to epoch."""

    def __init__(self, model: Any, batches: Batches) -> None:
        function = model.make_test_function()
        self.batches = batches
        self.task = MetricTask(model, function)
        self.feed = Feed(batches, self.task.nests, rewinds=True)
        self.run = _engine.Validator(self.task, self.feed.data, function.device, bool(model.tf32))


class Trainer(Steps):
    _validation: _Validation | None = None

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
        *,
        disabled_checks: Sequence[str] = (),
        run_dir: Folder | None = None,
        profile: bool = False,
    ) -> Any:
        self._assert_compile_called("fit")
        if (most := config.max_epochs()) and most < epochs:
            warnings.warn(f"Limiting epochs to {most}", stacklevel=2)
            epochs = most
        if validation_split and validation_data is None and isinstance(x, Dataset):
            x, validation_data = x.split(validation_split)
        elif validation_split and validation_data is None:
            (x, y, sample_weight), validation_data = array_slicing.train_validation_split(
                (x, y, sample_weight), validation_split=validation_split
            )
        batches = batches_of(
            x,
            y,
            sample_weight,
            batch_size,
            steps_per_epoch,
            shuffle,
            class_weight,
            self.steps_per_execution,
            trains=True,
        )
        batches.order = ranks.shared_random()
        remember_encoding(self, x)
        check_encoding(self, validation_data)
        self._symbolic_build(iterator=batches.samples())
        callbacks = self._callback_list(callbacks, verbose, epochs, batches.steps, add_history=True)
        validation: dict[str, Any] = {}
        if validation_data is not None:
            parts = data_adapter_utils.unpack_x_y_sample_weight(validation_data)
            validation = dict(zip(("x", "y", "sample_weight"), parts, strict=True))
            validation.update(
                batch_size=validation_batch_size or batch_size, steps=validation_steps
            )
        last_logs: Logs = {}
        recording = Recording(self, run_dir if ranks.is_first() else None)

        def end_epoch(epoch: int, logs: Logs) -> None:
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
                if self._validation is not None and isinstance(results.get("loss"), float):
                    reporter.validated = self._validation.feed.data, results["loss"]
            callbacks.on_epoch_end(epoch, last_logs)
            recording.end_epoch(last_logs, callbacks)

        self.stop_training = False
        findings: list[_engine.Finding] = []
        if (history := getattr(callbacks, "_history", None)) is not None:
            history.findings = findings
        try:
            callbacks.on_train_begin()
            # Callbacks may have restored a run, or changed what is to be traced.
            first = _engine.from_first_rank(self._initial_epoch or initial_epoch)
            if first < epochs:
                # If the device is still to be chosen, making the function must not open a GPU.
                self._last_device = self._last_device or "cpu"
                function = self.make_train_function()
                task = MetricTask(self, function, may_reset=not sees_start_of_epoch(callbacks))
                placer = FitPlacer(self, function, batches, task.nests, validation, verbose)
                device = placer if _engine.chooses_device() else function.device
                reporter = Reporter(self, callbacks, "train", batches, task, end_epoch)
                reporter.findings = findings
                with closing(Feed(batches, task.nests, rewinds=False)) as feed:
                    _engine.train(
                        task,
                        feed.data,
                        reporter,
                        device,
                        epochs,
                        first,
                        disabled_checks,
                        recorder=recording.recorder,
                        profile=bool(profile),
                        tf32=bool(self.tf32),
                    )
            self._validation = None
            if isinstance(self.optimizer, optimizers.Optimizer) and epochs > 0:
                self.optimizer.finalize_variable_values(self.trainable_weights)
            callbacks.on_train_end(logs=last_logs)
        except BaseException as error:
            if isinstance(error, _engine.Error):
                findings += error.findings[-1:]
                error.findings = findings
            recording.fail(error)
            raise
        finally:
            self._validation = None
        recording.finish(
            {"x": x, "y": y, "batch_size": batch_size, "steps": steps_per_epoch}, validation
        )
        return self.history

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
        if not ranks.is_first():
            callbacks, verbose = ranks.without_writers(callbacks), 0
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
        kept = self._validation if validates else None
        if kept is not None:
            batches = kept.batches
        else:
            check_encoding(self, x)
            batches = batches_of(
                x, y, sample_weight, batch_size, steps, group=self.steps_per_execution
            )
            self._symbolic_build(iterator=batches.samples())
            if validates:
                kept = self._validation = _Validation(self, batches)
        callbacks = self._callback_list(callbacks, verbose, 1, batches.steps)
        self.stop_evaluating = False
        callbacks.on_test_begin()
        self.reset_metrics()
        if kept is None:
            logs = self._evaluate_once(batches, callbacks)
        else:
            reporter = Reporter(self, callbacks, "test", batches, kept.task)
            with closing(kept.feed):
                kept.run(reporter)
            logs = reporter.logs
        logs = self._final_logs("test_step", logs)
        callbacks.on_test_end(logs)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    def _evaluate_once(self, batches: Batches, callbacks: Any) -> Logs:
        function = place_pass(self, self.make_test_function, batches)
        if function.spare is None:
            task = MetricTask(self, function)
            function.spare = task, _engine.Evaluator(task, function.device)
        (task, evaluator), function.spare = function.spare, None  # A callback may evaluate too.
        reporter = Reporter(self, callbacks, "test", batches, task)
        with closing(Feed(batches, task.nests, rewinds=True)) as feed:
            evaluator(feed.data, reporter)
        function.spare = task, evaluator
        if not reporter.steps_done:
            raise ValueError("evaluate: the data has no batches")
        return reporter.logs

    @traceback_utils.filter_traceback  # type: ignore[untyped-decorator]
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        check_encoding(self, x, labelled=False)
        batches = batches_of(x, batch_size=batch_size, steps=steps, group=self.steps_per_execution)
        callbacks = self._callback_list(callbacks, verbose, 1, batches.steps)
        function = place_pass(self, self.make_predict_function, batches)
        task = OutputTask(function)
        reporter = Reporter(self, callbacks, "predict", batches, task)
        self.stop_predicting = False
        callbacks.on_predict_begin()
        outputs = None
        if batches.is_native and not reporter.group_size:
            predictor = function.spare = function.spare or RowPredictor(function)
            outputs = predictor(batches.rows(predictor.nests), reporter)
        if outputs is None:
            with closing(Feed(batches, task.nests, rewinds=True)) as feed:
                _engine.Evaluator(task, function.device)(feed.data, reporter)
            outputs = task.result()
        callbacks.on_predict_end()
        return outputs
