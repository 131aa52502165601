"""What Keras 3.16 takes from a backend plug-in. `flat` gives the same under 3.15's names."""

from keras_surefit.src import exiting, ops, random, rnn
from keras_surefit.src.ops.core import Variable, compute_output_spec, device_scope
from keras_surefit.src.scopes import name_scope

exiting.install()

IS_THREAD_SAFE = False  # Otherwise batch callbacks would read weights while a step changes them.
SUPPORTS_COMPLEX_DTYPES = False
SUPPORTS_GRADIENT = True
SUPPORTS_RAGGED_TENSORS = False
SUPPORTS_SPARSE_TENSORS = False
distribution_lib = None

__all__ = [
    "IS_THREAD_SAFE",
    "SUPPORTS_COMPLEX_DTYPES",
    "SUPPORTS_GRADIENT",
    "SUPPORTS_RAGGED_TENSORS",
    "SUPPORTS_SPARSE_TENSORS",
    "Variable",
    "compute_output_spec",
    "device_scope",
    "distribution_lib",
    "name_scope",
    "ops",
    "random",
    "rnn",
]
