"""Colour spaces and filters."""

from collections.abc import Sequence
from typing import Any

from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import (
    Array,
    Tensor,
    engine,
    in_floats,
    is_float,
    tensor,
    widened,
)
from keras_surefit.src.ops.image.layout import as_batch


def rgb_to_grayscale(images: Array, data_format: str | None = None) -> Tensor:
    x, restore = as_batch(images, data_format)
    if x.shape[-1] not in (1, 3):
        raise ValueError(
            f"Invalid channel size: expected 3 (RGB) or 1 (Grayscale). Received: {x.shape[-1]}"
        )
    if x.shape[-1] == 1:
        return restore(x)
    return restore(tensor(engine.sum(widened(x) * [0.2989, 0.587, 0.114], -1, True), x.dtype))


def _planes(x: Tensor) -> list[Tensor]:
    if not is_float(x):
        raise ValueError(f"Invalid images dtype: expected float dtype. Received: {x.dtype}")
    if x.shape[-1] != 3:
        raise ValueError(f"Invalid channel size: expected 3, got {x.shape[-1]}")
    return engine.split(widened(x), 3, -1)


def rgb_to_hsv(images: Array, data_format: str | None = None) -> Tensor:
    x, restore = as_batch(images, data_format)
    red, green, blue = _planes(x)
    value = engine.maximum(engine.maximum(red, green), blue)
    chroma = value - engine.minimum(engine.minimum(red, green), blue)
    sixths = engine.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = ops.divide_no_nan(engine.where(value == red, green - blue, sixths), 6 * chroma)
    saturation = ops.divide_no_nan(chroma, engine.relu(value))
    return restore(tensor(engine.concatenate([hue + (hue < 0), saturation, value], -1), x.dtype))


def hsv_to_rgb(images: Array, data_format: str | None = None) -> Tensor:
    x, restore = as_batch(images, data_format)
    hue, saturation, value = _planes(x)
    sector = (hue * 6 + [5.0, 3.0, 1.0]) % 6
    rgb = value * (1 - saturation * engine.clip(2 - abs(sector - 2), 0.0, 1.0))
    return restore(tensor(rgb, x.dtype))


def _filter(x: Tensor, kernel: Tensor) -> Tensor:
    """Applies [height, width, count] filters to every channel, with zeros beyond the border."""
    height, width, count = kernel.shape
    kernels = engine.broadcast_to(kernel[:, :, None], [height, width, x.shape[-1], count])
    return engine.depthwise_conv(x, tensor(kernels, x.dtype), [1], "same")


@in_floats(1)
def gaussian_blur(
    images: Array,
    kernel_size: Sequence[int] = (3, 3),
    sigma: Any = (1.0, 1.0),
    data_format: str | None = None,
) -> Tensor:
    x, restore = as_batch(images, data_format)

    def bell(axis: int) -> Tensor:
        size = int(kernel_size[axis])
        distances = (engine.arange(size, x.dtype) - (size - 1) / 2) / tensor(sigma[axis], x.dtype)
        return engine.softmax(-0.5 * engine.square(distances))

    return restore(_filter(_filter(x, bell(0)[None, :, None]), bell(1)[:, None, None]))


@in_floats(1)
def sobel_edges(images: Array, data_format: str | None = None) -> Tensor:
    x, restore = as_batch(images, data_format)
    down = ops.outer([-1.0, 0.0, 1.0], [1.0, 2.0, 1.0])
    return restore(ops.reshape(_filter(x, engine.stack([down, down.T], -1)), [*x.shape, 2]))
