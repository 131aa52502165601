"""Images in any of Keras's layouts, as [batch, height, width, channels]."""

from collections.abc import Callable, Collection
from typing import Any

from keras.src.backend.config import standardize_data_format

from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import Array, Tensor, tensor


def as_batch(images: Array, data_format: str | None) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The batch, and a function that gives a result the layout in which the images came."""
    x = tensor(images)
    if x.ndim not in (3, 4):
        raise ValueError(
            "Invalid images rank: expected rank 3 (single image) or rank 4 (batch of images). "
            f"Received input with shape: images.shape={x.shape}"
        )
    channels = 3 if standardize_data_format(data_format) == "channels_last" else 1

    def restore(result: Tensor) -> Tensor:
        result = ops.moveaxis(result, 3, channels)
        return result if x.ndim == 4 else result[0]

    return ops.moveaxis(x if x.ndim == 4 else x[None], channels, 3), restore


def require_choice(argument: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(
            f"Invalid value for argument `{argument}`. Expected of one {tuple(choices)}. "
            f"Received: {argument}={value}"
        )
