"""Keras's three loops over data, in terms of the engine's."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from keras.src import callbacks as callbacks_module
from keras.src.backend import config
from keras.src.trainers.data_adapters import data_adapter_utils
from keras.src.utils import traceback_utils
from keras.src.utils.python_utils import pythonify_logs

from keras_surefit.src.trainer import arrays, ranks
from keras_surefit.src.trainer.class_weights import ClassWeights
from keras_surefit.src.trainer.conversion import with_arrays_of_strings
from keras_surefit.src.trainer.data import Batches, NoBatchesError
from keras_surefit.src.trainer.datasets import (
    batches_of,
    blank_unreadable,
    remember_encoding,
    scaled_to_continue,
    scaled_to_match,
)
from keras_surefit.src.trainer.feeding import Feed
from keras_surefit.src.trainer.fitting import FitRun
from keras_surefit.src.trainer.hooks import Hooks
from keras_surefit.src.trainer.placing import place_pass
from keras_surefit.src.trainer.recording import Folder, Recording
from keras_surefit.src.trainer.reporting import Reporter
from keras_surefit.src.trainer.step_functions import (
    KeptSteps,
    Logs,
    MetricStepFunction,
    OutputStepFunction,
    RowPredictor,
)
from keras_surefit.src.trainer.steps import Steps
from keras_surefit.src.trainer.turns import Turn, take_turn
from surefit import _engine
from surefit.data import Dataset


class _Validation:
    """What a `fit` keeps of its validation from epoch to epoch."""

    def __init__(self, model: Any, batches: Batches, hooks: Hooks) -> None:
        function = model.make_test_function()
        batches.prepare_for(function)
        self.batches = batches
        self.kept = KeptSteps(model, function)
        self.step_function = self.kept.step_function
        self.feed = Feed(model, batches, self.step_function.nests, hooks)
        self.run = _engine.Validator(
            self.step_function, self.feed.data, function.device, bool(model.tf32), self.kept.cache
        )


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
        x = scaled_to_continue(self, x)
        if validation_split and validation_data is not None:
            warnings.warn(
                "`validation_data` overrides `validation_split`, so no rows are held out; leave "
                "out one of the two",
                stacklevel=2,
            )
        elif validation_split and isinstance(x, Dataset):
            x, validation_data = x.split(validation_split)
        elif validation_split:
            (x, y, sample_weight), validation_data = arrays.split(
                (*map(with_arrays_of_strings, (x, y)), sample_weight), validation_split
            )
        validation: dict[str, Any] = {}
        if validation_data is not None:
            parts = data_adapter_utils.unpack_x_y_sample_weight(validation_data)
            validation = dict(zip(("x", "y", "sample_weight"), parts, strict=True))
            validation.update(
                batch_size=validation_batch_size or batch_size, steps=validation_steps
            )
        for data in (x, validation.get("x")) if epochs - initial_epoch > 1 else ():
            if expect_repeats := getattr(data, "__surefit_expect_repeats__", None):
                expect_repeats()
        weights = None
        if class_weight is not None:
            weights = ClassWeights(
                class_weight, self, x.class_names if isinstance(x, Dataset) else ()
            )
        with take_turn(self, "train") as pause:
            batches = batches_of(
                self,
                x,
                y,
                sample_weight,
                batch_size,
                steps_per_epoch,
                shuffle,
                weights,
                self.steps_per_execution,
                trains=True,
            )
            batches.order = ranks.shared_random()
            warns = ranks.is_first() and "encoding-replaced" not in disabled_checks
            remember_encoding(self, x, warns)
            if validation:
                validation["x"] = scaled_to_match(self, validation["x"])
            self._symbolic_build(iterator=batches.samples())
            if weights is not None:
                weights.check(
                    batches.labels, lambda: self._count_outputs(next(batches.samples())[2][0][0])
                )
            callbacks = self._callback_list(
                callbacks, verbose, epochs, batches.steps, add_history=True
            )
            recording = Recording(self, run_dir if ranks.is_first() else None)
            recording.add_findings_of(x, validation.get("x"))
            training = {"x": x, "y": y, "batch_size": batch_size, "steps": steps_per_epoch}
            recording.add_settings(training, validation)
            run = FitRun(self, batches, callbacks, pause, recording, validation, validation_freq)
            run.train(initial_epoch, epochs, verbose, disabled_checks, bool(profile))
            recording.finish(training, validation)
        return self.history

    def _end_validation(self) -> None:
        if self._validation is not None:
            self._validation.kept.close()
        self._validation = None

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
        with take_turn(self, "test") as pause:
            kept = self._validation if validates else None
            if kept is not None:
                batches = kept.batches
            else:
                x = scaled_to_match(self, x)
                batches = batches_of(
                    self, x, y, sample_weight, batch_size, steps, group=self.steps_per_execution
                )
                self._symbolic_build(iterator=batches.samples())
            callbacks = self._callback_list(callbacks, verbose, 1, batches.steps)
            hooks = Hooks(callbacks, "test")
            if kept is None:
                batches.follow(hooks)
                if validates:
                    kept = self._validation = _Validation(self, batches, hooks)
            self.stop_evaluating = False
            with pause:
                callbacks.on_test_begin()
            batches.catch_up()
            self.reset_metrics()
            if kept is None:
                reporter = self._evaluate_once(batches, hooks, pause)
            else:
                reporter = Reporter(self, hooks, pause, batches, kept.step_function)
                with closing(kept.feed):
                    kept.run(reporter)
            if not reporter.steps_done:
                raise NoBatchesError
            logs = self._final_logs("test_step", reporter.logs)
            with pause:
                callbacks.on_test_end(logs)
            return logs if return_dict else self._flatten_metrics_in_order(logs)

    def _evaluate_once(self, batches: Batches, hooks: Hooks, pause: Turn) -> Reporter:
        function = place_pass(self, self.make_test_function, batches)
        if function.spare is None:
            step_function = MetricStepFunction(self, function)
            function.spare = step_function, _engine.Evaluator(step_function, function.device)
        (step_function, evaluator), function.spare = (
            function.spare,
            None,
        )  # A callback may evaluate too.
        reporter = Reporter(self, hooks, pause, batches, step_function)
        with closing(Feed(self, batches, step_function.nests, hooks)) as feed:
            evaluator(feed.data, reporter)
        function.spare = step_function, evaluator
        return reporter

    @traceback_utils.filter_traceback  # type: ignore[untyped-decorator]
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        x = scaled_to_match(self, x, labelled=False)
        with take_turn(self, "predict") as pause:
            batches = batches_of(
                self, x, batch_size=batch_size, steps=steps, group=self.steps_per_execution
            )
            callbacks = self._callback_list(callbacks, verbose, 1, batches.steps)
            hooks = Hooks(callbacks, "predict")
            batches.follow(hooks)
            self.stop_predicting = False
            with pause:
                callbacks.on_predict_begin()
            batches.catch_up()
            function = place_pass(self, self.make_predict_function, batches)
            step_function = OutputStepFunction(self, function)
            reporter = Reporter(self, hooks, pause, batches, step_function)
            outputs = None
            if batches.is_native and not reporter.group_size:
                predictor = function.spare = function.spare or RowPredictor(function)
                outputs = predictor(batches.rows(predictor.nests), reporter)
                function.steps_taken += batches.steps or 0
            if outputs is None:
                with closing(Feed(self, batches, step_function.nests, hooks)) as feed:
                    _engine.Evaluator(step_function, function.device)(feed.data, reporter)
                outputs = step_function.result()
            with pause:
                callbacks.on_predict_end()
            return blank_unreadable(x, outputs)
