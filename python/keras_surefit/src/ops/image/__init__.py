"""`keras.ops.image`, composed from the engine's operations."""

from keras_surefit.src.ops._support import missing
from keras_surefit.src.ops.image.pixels import *  # noqa: F403
from keras_surefit.src.ops.image.resizing import *  # noqa: F403
from keras_surefit.src.ops.image.warping import *  # noqa: F403

__getattr__ = missing("image")
