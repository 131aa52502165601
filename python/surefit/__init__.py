"""Surefit's tensors, gradients and compiler.

An object of another library takes part through two methods. `__surefit_tensor__()` gives its value
as a Tensor, which makes it an operand. `__surefit_variable__()` gives the Variable behind it, which
makes it a source of gradients.
"""

from surefit import _methods, data, ops
from surefit._compile import CompiledFunction, compile
from surefit._convert import dtype_name, tensor
from surefit._devices import device
from surefit._dlpack import from_dlpack
from surefit._engine import (
    DeviceError,
    Error,
    InputError,
    OutOfMemoryError,
    Tensor,
    TracedValueError,
    TrainingError,
    Variable,
    __version__,
    gpu_memory_in_use,
    list_devices,
    set_gpu_memory_limit,
    synchronize,
)
from surefit._predictor import TrainedModel, load
from surefit._tape import GradientTape

_methods.install()

__all__ = [
    "CompiledFunction",
    "DeviceError",
    "Error",
    "GradientTape",
    "InputError",
    "OutOfMemoryError",
    "Tensor",
    "TracedValueError",
    "TrainedModel",
    "TrainingError",
    "Variable",
    "__version__",
    "compile",
    "data",
    "device",
    "dtype_name",
    "from_dlpack",
    "gpu_memory_in_use",
    "list_devices",
    "load",
    "ops",
    "set_gpu_memory_limit",
    "synchronize",
    "tensor",
]
