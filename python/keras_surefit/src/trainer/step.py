"""One of a model's steps, compiled if it can be."""

import traceback
import warnings
import weakref
from pathlib import Path
from typing import Any

import keras
from keras.src import tree

import surefit
from keras_surefit.src.layer import uncompilable_layers
from keras_surefit.src.ops.core.tracing import traced_read_behind
from surefit import _engine

_MANY_TRACES = 33  # One more than `surefit.compile` keeps.


class FindingWarning(RuntimeWarning, UserWarning):
    """One of the engine's findings. Keras's own warnings about a model are UserWarnings."""


def warn_of(finding: _engine.Finding) -> None:
    if _engine.rank() == 0:
        text = f"{finding.message}; {finding.fix} [{finding.id}]"
        warnings.warn(text, FindingWarning, stacklevel=2)


def choose_device(last: str | None) -> str:
    """The device that is named, or else the model's last, or else any usable GPU."""
    if last is not None and _engine.chooses_device():
        return last
    placement = _engine.place()
    for finding in placement.findings:
        warn_of(finding)
    return placement.device


class StepFunction:
    """Calls the model's method of the given name on a batch of tensors."""

    def __init__(self, model: Any, name: str, device: str) -> None:
        self.name = name
        self.device = device
        self.settings = (model.run_eagerly, model.jit_compile, model.tf32, device)
        self._tf32 = bool(model.tf32) and name == "train_step"
        self.is_eager = bool(model.run_eagerly or not model.jit_compile)
        # The engine holds this function, where Python's collector cannot see a cycle.
        model_reference = self._model = weakref.ref(model)

        def step(batch: Any) -> Any:
            owner: Any = model_reference()
            try:
                return getattr(owner, name)(batch)
            finally:
                if _engine.is_tracing():
                    owner._clear_losses()  # They would outlive their trace.

        self.uncompiled = step
        self.spare: Any = None  # What `evaluate` or `predict` keeps for its next call.
        self._compiled = self._compile()
        if not model.run_eagerly and (names := uncompilable_layers(model)):
            self._run_eagerly(f"these layers have supports_jit = False: {', '.join(names)}")

    def move_to(self, device: str) -> None:
        if device != self.device:
            self.device, self.spare = device, None
            self.settings = (*self.settings[:-1], device)
            self._compiled = self._compile()

    def _compile(self) -> surefit.CompiledFunction:
        return surefit.compile(self.uncompiled, device=self.device, tf32=self._tf32)

    def __call__(self, batch: Any) -> Any:
        if not self.is_eager:
            try:
                return self._replay(batch)
            except Exception as error:
                if not self.gives_up_on(error):
                    raise
        if self.device != "cpu":
            batch = tree.map_structure(lambda x: x.to(self.device), batch, none_is_leaf=False)
            self._move_variables()
        with surefit.device(self.device):
            return self.uncompiled(batch)

    def _replay(self, batch: Any) -> Any:
        before = self._compiled.trace_count
        result = self._compiled(batch)
        if before < self._compiled.trace_count == _MANY_TRACES:
            warnings.warn(
                f"Surefit has compiled {self.name} {_MANY_TRACES} times, since each new shape of "
                "batch needs that. Pad the batches to a few fixed shapes.",
                RuntimeWarning,
                stacklevel=2,
            )
        return result

    def gives_up_on(self, error: Exception) -> bool:
        """Turns eager if `error` means that the step cannot be traced. A trace changes no state."""
        cause = traced_read_behind(error)
        if cause is not None:
            self._run_eagerly(
                f"it needs the value of a tensor{_where(cause)}. Use keras.ops there in place of "
                "NumPy and Python's `if`"
            )
        return cause is not None

    def _run_eagerly(self, reason: str) -> None:
        self.is_eager = True
        warnings.warn(
            f"Surefit cannot compile {self.name} and runs it eagerly, which is much slower: "
            f"{reason}. Compiling the model with run_eagerly=True silences this.",
            RuntimeWarning,
            stacklevel=2,
        )

    def _move_variables(self) -> None:
        model: Any = self._model()
        optimizer = getattr(model, "optimizer", None)
        for variable in [*model.variables, *getattr(optimizer, "variables", ())]:
            variable.__surefit_variable__().move_to(self.device)


def _where(error: BaseException) -> str:
    """The innermost line that is the user's, or failing that Keras's."""
    frames = traceback.extract_tb(error.__traceback__)[::-1]
    ours = [Path(__file__).parents[2], Path(surefit.__file__).parent]
    for libraries in ([*ours, Path(keras.__file__).parent], ours):
        for frame in frames:
            if not any(Path(frame.filename).is_relative_to(folder) for folder in libraries):
                return f" at {frame.filename}:{frame.lineno}, in {frame.name}"
    return ""
