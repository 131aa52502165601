"""The records that `fit` leaves in a `run_dir`. The engine writes them."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from keras.src import losses, tree
from keras.src.trainers.data_adapters import data_adapter_utils

from keras_surefit.src.trainer.data import Batches
from keras_surefit.src.trainer.step import warn_of
from keras_surefit.src.trainer.step_functions import Logs
from surefit import _engine
from surefit.data import Dataset

Folder = str | os.PathLike[str]


class Recording:
    """Without a folder it does nothing. It must live for as long as `recorder` is used."""

    def __init__(self, model: Any, folder: Folder | None) -> None:
        self.name: str = model.name
        self.recorder: _engine.RunRecorder | None = None
        self._model = model
        self._lengths: dict[str, int] = {}  # Of the history's lists.
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
            self.recorder = _engine.RunRecorder(os.fspath(folder), self)

    def weights(self) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for i, weight in enumerate(self._model.weights):
            named[f"{weight.path}_{i}" if weight.path in named else weight.path] = weight.value
        return named

    def learning_rate(self) -> float:
        return float(getattr(self._model.optimizer, "learning_rate", math.nan))

    def add_findings_of(self, *inputs: Any) -> None:
        """Those that the readers made as the data sets among `inputs` were opened."""
        for data in inputs:
            if self.recorder is not None and isinstance(data, Dataset):
                self.recorder.add_findings(data._native.findings)

    def add_settings(self, training: dict[str, Any], validation: dict[str, Any]) -> None:
        """They are as for `finish`."""
        if self.recorder is None:
            return
        optimizer = getattr(self._model.optimizer, "name", "none")
        has_size = training["y"] is not None or training["batch_size"]
        settings = {
            "Training data": _describe(training["x"]),
            "Validation data": _describe(validation["x"]) if validation else "none",
            "Loss": ", ".join(map(_name_of, _losses_of(self._model))) or "the model's own",
            "Optimizer": f"{optimizer}, starting at a learning rate of {self.learning_rate():g}",
            "Batch size": str(training["batch_size"] or 32) if has_size else "the data's",
        }
        for label, value in settings.items():
            self.recorder.note_setting(label, value)

    def end_epoch(self, logs: Logs, callbacks: Any) -> None:
        if self.recorder is None:
            return
        # Callbacks add their logs to a copy, which only the History keeps.
        history = getattr(getattr(callbacks, "_history", None), "history", {})
        logs = dict(logs)
        for name, values in history.items():
            if len(values) > self._lengths.get(name, 0):
                logs[name], self._lengths[name] = values[-1], len(values)
        self.recorder.use_logs(logs)

    def fail(self, error: BaseException) -> None:
        if self.recorder is not None:
            message = f"{type(error).__name__}: {error}"
            self.recorder.note_failure(message, isinstance(error, KeyboardInterrupt))
            self._write(self.recorder)

    def finish(self, training: dict[str, Any], validation: dict[str, Any]) -> None:
        """Each has `evaluate`'s x, y, batch_size and steps, but `validation` may be empty."""
        if self.recorder is None:
            return
        try:
            if comparison := _compare(self._model, training, validation):
                self.recorder.note_predictions(comparison)
        except Exception as error:  # It must not cost the user a trained model.
            self.recorder.note_no_confusion(str(error))
        finally:
            self._write(self.recorder)

    def _write(self, recorder: _engine.RunRecorder) -> None:
        parameters = sum(math.prod(weight.shape) for weight in self._model.weights)
        if problem := recorder.finish(parameters):
            warn_of(problem)


def _describe(x: Any) -> str:
    if isinstance(x, Dataset):
        return x._native.name
    first = tree.flatten(x)[0]
    if not (hasattr(first, "shape") and first.shape):
        return f"a {type(first).__name__}"
    return f"{first.shape[0]} samples of {getattr(first, 'dtype', '')}{list(first.shape[1:])}"


def _losses_of(model: Any) -> list[Any]:
    return [losses.get(loss) for loss in tree.flatten(model.loss) if loss is not None]


def _name_of(loss: Any) -> str:
    name = getattr(getattr(loss, "fn", loss), "__name__", None)
    return str(name or getattr(loss, "name", type(loss).__name__))


def _compare(
    model: Any, training: dict[str, Any], validation: dict[str, Any]
) -> _engine.Confusion | _engine.Regression | None:
    if len(given := _losses_of(model)) != 1:
        return None
    has_validation = validation and not isinstance(validation["x"], Iterator)
    data = validation if has_validation else training
    comparison: _engine.Confusion | _engine.Regression
    if "crossentropy" in _name_of(given[0]).lower():
        comparison = _engine.Confusion()
        comparison.threshold = 0 if getattr(given[0], "from_logits", False) else 0.5
        if isinstance(data["x"], Dataset):
            comparison.names = data["x"].class_names
    elif _engine.Regression.suits_loss(_name_of(given[0])):
        comparison = _engine.Regression()
    else:
        return None
    if isinstance(data["x"], Iterator):
        raise ValueError("batches that are taken from a generator would be lost to its owner")
    comparison.data = "the validation data" if has_validation else "the training data"
    most = _engine.Confusion.MOST_HELD_OUT if has_validation else _engine.Confusion.MOST_TRAINED
    samples = 0
    for count, batch in enumerate(_batches(data["x"], data["y"], data["batch_size"] or 32)):
        if samples >= most or comparison.full or count == data["steps"]:
            comparison.data = f"a sample of {comparison.data}"
            break
        x, y, _ = data_adapter_utils.unpack_x_y_sample_weight(batch)
        labels, scores = tree.flatten(y), tree.flatten(model.predict_on_batch(x))
        if y is None or len(scores) != 1 or not comparison.add(labels[0], scores[0]):
            return None
        samples += len(scores[0])
    return comparison


def _batches(x: Any, y: Any, size: int) -> Iterator[Any]:
    """Shuffled where the data allows it, so that the first are a fair sample."""
    if isinstance(x, Dataset):
        yield from Dataset(x._native.batch(x._native.batch_size or size).shuffle(0), x._maps)
        return
    batches = Batches(x, y, batch_size=size if y is not None else None)
    if batches.arrays is None:
        yield from batches.begin_epoch()
        return
    arrays = tree.map_structure(np.asarray, batches.arrays.tensors, none_is_leaf=False)
    order = np.random.default_rng(0).permutation(len(tree.flatten(arrays)[0]))
    for rows in np.split(order, range(size, len(order), size)):
        yield tree.map_structure(lambda array, rows=rows: array[rows], arrays, none_is_leaf=False)
