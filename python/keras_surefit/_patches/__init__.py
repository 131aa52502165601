"""Changes to Keras's modules, by subject.

Each subject's `PATCHES` maps the name of a Keras module to a function of that module. It is called
right after the module has run, before any other module can import from it. This package is loaded
before Keras is, so a patch imports Keras and the backend only inside its function.
"""

from collections.abc import Callable
from typing import Any

from keras_surefit._patches import (
    backend,
    cropping,
    exporting,
    float64,
    generation,
    guards,
    inputs,
    masked_calls,
    masked_metrics,
    members,
    old_files,
    precision,
    randomness,
    saving,
    schedules,
    sequences,
    singularities,
    strings,
    tensorboard,
    tensorflow,
    terminal,
    tracing,
    training_flag,
    weight_order,
    wiring,
)

# `precision` wraps functions that others replace, so it comes last.
_SUBJECTS = (
    backend,
    cropping,
    exporting,
    float64,
    generation,
    guards,
    inputs,
    masked_calls,
    masked_metrics,
    members,
    old_files,
    randomness,
    saving,
    schedules,
    sequences,
    singularities,
    strings,
    tensorflow,
    tensorboard,
    terminal,
    tracing,
    training_flag,
    weight_order,
    wiring,
    precision,
)


def patched_modules() -> list[str]:
    return sorted({name for subject in _SUBJECTS for name in subject.PATCHES})


def patches_for(module_name: str) -> list[Callable[[Any], None]]:
    return [subject.PATCHES[module_name] for subject in _SUBJECTS if module_name in subject.PATCHES]
