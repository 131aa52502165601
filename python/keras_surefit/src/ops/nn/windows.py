"""Convolution, pooling and other operations on windows. The engine keeps channels last."""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src.backend.common import backend_utils
from keras.src.backend.config import standardize_data_format

from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import Array, Tensor, engine, floats, sizes, tensor, widened


def _channels_last(x: Array, data_format: str | None, apply: Callable[[Tensor], Tensor]) -> Tensor:
    if standardize_data_format(data_format) == "channels_last":
        return apply(tensor(x))
    return ops.moveaxis(apply(ops.moveaxis(x, 1, -1)), -1, 1)


def _pool(
    pool: Callable[..., Tensor], x: Array, size: Any, strides: Any, padding: str, layout: str | None
) -> Tensor:
    steps = [] if strides is None else sizes(strides)
    return _channels_last(x, layout, lambda y: pool(y, sizes(size), steps, padding.lower()))


def max_pool(
    inputs: Array,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    return _pool(engine.max_pool, inputs, pool_size, strides, padding, data_format)


def average_pool(
    inputs: Array,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    return _pool(engine.average_pool, inputs, pool_size, strides, padding, data_format)


def _adaptive_pool(x: Tensor, output_size: Any, largest: bool) -> Tensor:
    """One axis at a time. Windows differ in length, so short ones repeat their last element."""
    if x.ndim not in (3, 4, 5):
        raise ValueError(f"adaptive pooling supports only 1D, 2D or 3D inputs, got {x.shape}")
    for axis, count in enumerate(np.broadcast_to(sizes(output_size), x.ndim - 2), 1):
        bounds = np.arange(count + 1) * x.shape[axis]
        starts, stops = bounds[:-1, None] // count, -(-bounds[1:, None] // count)
        places = starts + np.arange((stops - starts).max())
        windows = engine.gather(x, tensor(np.minimum(places, stops - 1), "int32"), axis)
        if largest:
            x = engine.max(windows, axis + 1)
            continue
        spread = places.shape + (1,) * (x.ndim - axis - 1)
        shares = tensor(((places < stops) / (stops - starts)).reshape(spread), x.dtype)
        x = engine.sum(engine.where(shares, windows * shares, 0.0), axis + 1)
    return x


def adaptive_max_pool(inputs: Array, output_size: Any, data_format: str | None = None) -> Tensor:
    return _channels_last(inputs, data_format, lambda x: _adaptive_pool(x, output_size, True))


def adaptive_average_pool(
    inputs: Array, output_size: Any, data_format: str | None = None
) -> Tensor:
    pooled = _channels_last(
        widened(inputs), data_format, lambda x: _adaptive_pool(x, output_size, False)
    )
    return tensor(pooled, floats(inputs).dtype)


def conv(
    inputs: Array,
    kernel: Array,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    kernel = floats(kernel)

    def apply(x: Tensor) -> Tensor:
        groups, rest = divmod(x.shape[-1], kernel.shape[-2])
        if rest:
            raise ValueError(
                "conv: The number of input channels must be evenly divisible by the kernel's input "
                f"channels, got {x.shape[-1]} and {kernel.shape[-2]}"
            )
        return engine.conv(x, kernel, sizes(strides), padding.lower(), sizes(dilation_rate), groups)

    return _channels_last(floats(inputs), data_format, apply)


def depthwise_conv(
    inputs: Array,
    kernel: Array,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    kernel = floats(kernel)

    def apply(x: Tensor) -> Tensor:
        backend_utils.check_conv_input_channels(x, kernel, "channels_last")
        return engine.depthwise_conv(
            x, kernel, sizes(strides), padding.lower(), sizes(dilation_rate)
        )

    return _channels_last(floats(inputs), data_format, apply)


def separable_conv(
    inputs: Array,
    depthwise_kernel: Array,
    pointwise_kernel: Array,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    spread = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(spread, pointwise_kernel, data_format=data_format)


def conv_transpose(
    inputs: Array,
    kernel: Array,
    strides: Any = 1,
    padding: Any = "valid",
    output_padding: Any = None,
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    kernel = floats(kernel)
    extra = [] if output_padding is None else sizes(output_padding)

    def apply(x: Tensor) -> Tensor:
        backend_utils.check_conv_transpose_input_channels(x, kernel, "channels_last")
        return engine.conv_transpose(
            x, kernel, sizes(strides), padding.lower(), sizes(dilation_rate), extra
        )

    return _channels_last(floats(inputs), data_format, apply)


def _patch_places(image: Any, kernel_size: Any, dilation: Any, padding: Any, stride: Any) -> Tensor:
    """[cells of a window, windows]: places in the flattened image, or its size for padding."""
    settings = (np.broadcast_to(v, 2) for v in (image, kernel_size, dilation, padding, stride))
    lines = []
    for size, window, gap, margin, step in zip(*settings, strict=True):
        starts = np.arange(-margin, size + margin - gap * (window - 1), step)
        places = np.arange(window)[:, None] * gap + starts
        lines.append((places, (places >= 0) & (places < size), size))
    (rows, rows_inside, height), (columns, columns_inside, width) = lines
    inside = rows_inside[:, None, :, None] & columns_inside[:, None]
    places = np.where(inside, rows[:, None, :, None] * width + columns[:, None], height * width)
    return tensor(places.reshape(len(rows) * len(columns), -1), "int32")


def unfold(
    input: Array, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    x = tensor(input)
    batch, channels, height, width = x.shape
    places = _patch_places((height, width), kernel_size, dilation, padding, stride)
    flat = engine.pad(ops.reshape(x, [batch * channels, height * width]), [(0, 0), (0, 1)])
    cells, windows = places.shape
    return ops.reshape(engine.gather(flat, places, 1), [batch, channels * cells, windows])


def fold(
    x: Array,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Tensor:
    x = tensor(x)
    height, width = sizes(np.broadcast_to(output_size, 2))
    places = _patch_places(output_size, kernel_size, dilation, padding, stride)
    batch, channels = x.shape[0], x.shape[1] // places.shape[0]
    flat = engine.zeros([batch, channels, height * width + 1], x.dtype)
    flat = engine.scatter_add(flat, places, ops.reshape(x, [batch, channels, *places.shape]), 2)
    return ops.reshape(flat[..., :-1], [batch, channels, height, width])


def depth_to_space(x: Array, block_size: int, data_format: str = "channels_last") -> Tensor:
    x, k = tensor(x), block_size
    if data_format == "channels_last":
        n, h, w, c = x.shape
        x = ops.transpose(ops.reshape(x, [n, h, w, k, k, c // k**2]), [0, 1, 3, 2, 4, 5])
        return ops.reshape(x, [n, h * k, w * k, c // k**2])
    n, c, h, w = x.shape
    x = ops.transpose(ops.reshape(x, [n, c // k**2, k, k, h, w]), [0, 1, 4, 2, 5, 3])
    return ops.reshape(x, [n, c // k**2, h * k, w * k])


def space_to_depth(x: Array, block_size: int, data_format: str = "channels_last") -> Tensor:
    x, k = tensor(x), block_size
    if data_format == "channels_last":
        n, h, w, c = x.shape
        x = ops.transpose(ops.reshape(x, [n, h // k, k, w // k, k, c]), [0, 1, 3, 2, 4, 5])
        return ops.reshape(x, [n, h // k, w // k, c * k**2])
    n, c, h, w = x.shape
    x = ops.transpose(ops.reshape(x, [n, c, h // k, k, w // k, k]), [0, 1, 3, 5, 2, 4])
    return ops.reshape(x, [n, c * k**2, h // k, w // k])
