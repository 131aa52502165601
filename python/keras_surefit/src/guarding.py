"""What the engine's guards need to know of a model, and what they remember for it."""

import weakref
from typing import Any

from surefit import _engine

_memories: "weakref.WeakKeyDictionary[Any, _engine.TrainingMemory]" = weakref.WeakKeyDictionary()
# What each model was last trained by, or loaded with.
encodings: "weakref.WeakKeyDictionary[Any, _engine.Encoding]" = weakref.WeakKeyDictionary()


def memory_of(model: Any) -> _engine.TrainingMemory:
    return _memories.setdefault(model, _engine.TrainingMemory())


def guarding_of(model: Any, work: str, shuffles: bool) -> _engine.Guarding:
    """`shuffles` says whether batches that come from Python come in a random order."""
    layers = model._flatten_layers() if work == "train" else []
    stateful = [layer.name for layer in layers if getattr(layer, "stateful", False) is True]
    return _engine.Guarding(memory_of(model), work == "predict", "".join(stateful[:1]), shuffles)


def summary_of(model: Any) -> str | None:
    """The scale of the training inputs, as it is saved."""
    return _memories[model].summary() if model in _memories else None
