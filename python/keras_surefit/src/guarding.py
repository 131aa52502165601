"""What the engine's guards need to know of a model, and what they remember for it."""

import os
import weakref
import zipfile
from typing import Any

from surefit import _engine

_memories: "weakref.WeakKeyDictionary[Any, _engine.TrainingMemory]" = weakref.WeakKeyDictionary()


def memory_of(model: Any) -> _engine.TrainingMemory:
    return _memories.setdefault(model, _engine.TrainingMemory())


def guarding_of(model: Any, work: str, shuffles: bool) -> _engine.Guarding:
    """`shuffles` says whether batches that come from Python come in a random order."""
    layers = model._flatten_layers() if work == "train" else []
    stateful = [layer.name for layer in layers if getattr(layer, "stateful", False) is True]
    return _engine.Guarding(memory_of(model), work == "predict", "".join(stateful[:1]), shuffles)


def save_summary(model: Any, path: Any) -> None:
    """Adds the scale of the training inputs to the archive that Keras has just written."""
    summary = _memories[model].summary() if model in _memories else None
    if summary is not None and _is_archive(path):
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(_engine.INPUT_SUMMARY_MEMBER, summary)


def load_summary(model: Any, path: Any) -> None:
    if _is_archive(path):
        memory_of(model).load(os.fspath(path))


def _is_archive(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and zipfile.is_zipfile(path)
