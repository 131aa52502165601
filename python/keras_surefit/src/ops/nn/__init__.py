"""`keras.ops.nn`, composed from the engine's operations."""

from keras_surefit.src.ops._support import missing
from keras_surefit.src.ops.nn.activations import *  # noqa: F403
from keras_surefit.src.ops.nn.blocks import *  # noqa: F403
from keras_surefit.src.ops.nn.ctc import *  # noqa: F403
from keras_surefit.src.ops.nn.losses import *  # noqa: F403
from keras_surefit.src.ops.nn.windows import *  # noqa: F403

__getattr__ = missing("nn")
