"""What the guards must learn from Keras: its losses and metrics."""

import functools
from collections.abc import Callable
from typing import Any


def _note_losses(module: Any) -> None:
    from keras_surefit.src.notes import note_loss
    from surefit import _engine

    by_keras = module.Loss.__call__

    @functools.wraps(by_keras)
    def call(self: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        value = by_keras(self, y_true, y_pred, sample_weight)
        if _engine.takes_notes():
            note_loss(self, y_true, y_pred, value)
        return value

    module.Loss.__call__ = call


def _note_metrics(module: Any) -> None:
    from keras_surefit.src.notes import note_metric
    from surefit import _engine

    by_keras = module.MetricsList.update_state

    @functools.wraps(by_keras)
    def update_state(self: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if _engine.takes_notes():
            for metric in self.metrics:
                note_metric(metric, y_true, y_pred)
        by_keras(self, y_true, y_pred, sample_weight)

    module.MetricsList.update_state = update_state


PATCHES: dict[str, Callable[[Any], None]] = {
    "keras.src.losses.loss": _note_losses,
    "keras.src.trainers.compile_utils": _note_metrics,
}
