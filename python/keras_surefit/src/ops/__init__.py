"""Keras's operations, composed of the engine's."""

# ruff: noqa: F401, F403

from keras_surefit.src.ops import core, image, linalg, math, nn, numpy
from keras_surefit.src.ops.core import *
