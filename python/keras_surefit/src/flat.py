"""The backend as Keras 3.15 looks for it: everything in one namespace."""

# ruff: noqa: F401, F403

from keras_surefit.src import *
from keras_surefit.src.ops import core, image, linalg, math, nn, numpy
from keras_surefit.src.ops.core import (
    cast,
    cond,
    convert_to_numpy,
    convert_to_tensor,
    is_tensor,
    random_seed_dtype,
    shape,
    stop_gradient,
    vectorized_map,
)
from keras_surefit.src.rnn import (  # type: ignore[no-redef]
    bidirectional_gru,
    bidirectional_lstm,
    cudnn_ok,
    gru,
    lstm,
    rnn,
)
