"""Resizing, as a product with one matrix of weights for each axis."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import (
    Array,
    Tensor,
    cut,
    engine,
    floats,
    in_floats,
    sizes,
    tensor,
    widened,
)
from keras_surefit.src.ops.image.layout import as_batch, require_choice
from surefit._methods import elements


def _triangle(d: Tensor) -> Tensor:
    return engine.relu(1 - d)


def _cubic(d: Tensor) -> Tensor:
    """Keys's kernel, with a = -1/2."""
    outer = engine.where(d < 2, -0.5 * (d - 1) * engine.square(d - 2), 0.0)
    return engine.where(d < 1, 1 + d * d * (1.5 * d - 2.5), outer)


def _lanczos(radius: int) -> Callable[[Tensor], Tensor]:
    return lambda d: engine.where(d < radius, ops.sinc(d) * ops.sinc(d / radius), 0.0)


_KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(("linear", "bilinear", "trilinear"), _triangle),
    **dict.fromkeys(("cubic", "bicubic", "tricubic"), _cubic),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
}


def _resample(
    x: Tensor, axis: int, count: int, scale: Array, shift: Array, method: str, antialias: bool
) -> Tensor:
    length = x.shape[axis]
    centres = (engine.arange(count, x.dtype) + 0.5 - shift) / scale - 0.5
    distances = abs(centres - engine.arange(length)[:, None])
    weights = _KERNELS[method](distances * engine.minimum(scale, 1.0) if antialias else distances)
    weights = ops.divide_no_nan(weights, engine.sum(weights, 0))
    weights = engine.where((centres >= -0.5) & (centres <= length - 0.5), weights, 0.0)
    return ops.moveaxis(ops.moveaxis(x, axis, -1) @ weights, -1, axis)


@in_floats(1)
def scale_and_translate(
    images: Array,
    output_shape: Sequence[int],
    scale: Array,
    translation: Array,
    spatial_dims: Sequence[int],
    method: str,
    antialias: bool = True,
) -> Tensor:
    require_choice("method", method, _KERNELS)
    x, scale, translation = (
        tensor(images),
        tensor(scale, images.dtype),
        tensor(translation, images.dtype),
    )
    for i, axis in enumerate(spatial_dims):
        x = _resample(x, axis, output_shape[axis], scale[i], translation[i], method, antialias)
    return x


def resized_by_readers(image: Tensor, size: Sequence[int]) -> Tensor | None:
    """A bilinear resize of one eager image, which compiles nothing. None for any other input.

    A pipeline's images may each have a size of their own.
    """
    is_followed = engine.is_tracing() or engine.is_taped(image)
    is_plain = image.dtype in ("uint8", "float32") and image.device == "cpu" and image.size
    if is_followed or not is_plain or image.shape[:-3] not in ((), (1,)):
        return None
    result = np.empty((1, *size, image.shape[-1]), "float32")
    engine.ReaderPool().resize([elements(image).reshape(image.shape[-3:])], False, result)
    return engine.from_array(result.reshape(image.shape[:-3] + result.shape[1:]), "float32", False)


def resize(
    images: Array,
    size: Sequence[int],
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    methods = ("bilinear", "nearest", "lanczos3", "lanczos5", "bicubic")
    require_choice("interpolation", interpolation, methods)
    require_choice("fill_mode", fill_mode, ("constant",))
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError(
            "Only one of `pad_to_aspect_ratio` & `crop_to_aspect_ratio` can be `True`."
        )
    if len(size) != 2:
        raise ValueError(f"Argument `size` must be a tuple of two elements, got {size}")
    x, restore = as_batch(images, data_format)
    (height, width), size = x.shape[1:3], sizes(size)
    dtype = x.dtype if interpolation == "nearest" else floats(x).dtype
    has_options = antialias or crop_to_aspect_ratio or pad_to_aspect_ratio
    is_bilinear = interpolation == "bilinear" and not has_options
    if is_bilinear and (resized := resized_by_readers(x, size)) is not None:
        return restore(tensor(resized, dtype))
    if is_bilinear and engine.stays_whole(x):
        shape = (len(x), *size, x.shape[3])
        resized = engine.whole(engine.Whole.BILINEAR_RESIZE, [tensor(x, "float32")], shape)
        return restore(tensor(resized, dtype))
    in_proportion = width * size[0] // size[1], height * size[1] // size[0]
    for axis, count, fitting in zip((1, 2), size, in_proportion, strict=True):
        excess = x.shape[axis] - max(fitting, 1)
        if crop_to_aspect_ratio and excess > 0:
            x = cut(x, axis, excess // 2, -math.ceil(excess / 2))
        if pad_to_aspect_ratio and excess < 0:
            widths = [(-excess // 2 if place == axis else 0,) * 2 for place in range(4)]
            x = ops.pad(x, widths, constant_values=fill_value)
        length = x.shape[axis]
        if length != count and interpolation == "nearest":
            sources = (2 * np.arange(count) + 1) * length // (2 * count)
            x = engine.gather(x, tensor(sources, "int32"), axis)
        elif length != count:
            x = _resample(widened(x), axis, count, count / length, 0.0, interpolation, antialias)
    return restore(tensor(x, dtype))
