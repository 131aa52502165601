"""Tells the engine's guards what Keras's losses and metrics are, while a step is traced."""

from typing import Any

from keras.src import tree

from surefit import Tensor, _engine


def note_loss(loss: Any, labels: Any, predictions: Any, value: Any) -> None:
    if all(isinstance(x, Tensor) for x in (labels, predictions, value)):
        _engine.note_term(_formula_of(loss), labels, predictions, value)


def note_metric(metric: Any, labels: Any, predictions: Any) -> None:
    """A metric of the user's own may do anything with what it is given, and leaves no note."""
    if not (_is_from_keras(type(metric)) and isinstance(labels, Tensor)):
        return
    kind = type(metric).__name__
    if kind == "MeanMetricWrapper" and _is_from_keras(metric._fn):
        kind = getattr(metric._fn, "__name__", kind).title().replace("_", "")
    settings = getattr(metric, "_fn_kwargs", {})
    cuts = tree.flatten([getattr(metric, name, None) for name in ("thresholds", "threshold")])
    threshold = next((cut for cut in cuts if isinstance(cut, int | float)), 0.5)
    top = settings.get("k") or getattr(metric, "top_k", None)
    if isinstance(predictions, Tensor):
        _engine.note_metric(
            kind,
            metric.name,
            labels,
            predictions,
            threshold=float(threshold),
            top=top if isinstance(top, int) else 0,
            from_logits=bool(settings.get("from_logits") or getattr(metric, "_from_logits", False)),
        )


def _formula_of(loss: Any) -> str:
    """The name of Keras's function, or nothing for a loss of the user's own."""
    function = getattr(loss, "fn", None)
    is_stock = _is_from_keras(type(loss)) and _is_from_keras(function)
    return str(getattr(function, "__name__", "")) if is_stock else ""


def _is_from_keras(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("keras.src.")
