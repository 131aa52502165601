"""`keras.ops`' NumPy functions, composed from the engine's operations."""

from keras_surefit.src.ops._support import missing
from keras_surefit.src.ops.numpy._elimination import slogdet as slogdet
from keras_surefit.src.ops.numpy.arithmetic import *  # noqa: F403
from keras_surefit.src.ops.numpy.creation import *  # noqa: F403
from keras_surefit.src.ops.numpy.elementary import *  # noqa: F403
from keras_surefit.src.ops.numpy.indexing import *  # noqa: F403
from keras_surefit.src.ops.numpy.integers import *  # noqa: F403
from keras_surefit.src.ops.numpy.layout import *  # noqa: F403
from keras_surefit.src.ops.numpy.products import *  # noqa: F403
from keras_surefit.src.ops.numpy.reductions import *  # noqa: F403
from keras_surefit.src.ops.numpy.sorting import *  # noqa: F403

__getattr__ = missing("numpy")
