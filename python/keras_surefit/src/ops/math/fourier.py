"""Fourier transforms, as products with small matrices. A complex tensor is a pair of real ones."""

import functools
import math
from typing import Any

import numpy as np

from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import (
    Array,
    MissingOperationError,
    Tensor,
    engine,
    is_float,
    promoted,
    tensor,
    widened,
)

Complex = tuple[Tensor, Tensor]

_DIRECT_LENGTH = 64  # Up to here, one matrix product beats splitting.
_DIRECT_REAL_LENGTH = 256
_LONGEST_IN_TWO = 4096  # Beyond this, the matrices of `_real_in_two` grow too large.
_LARGEST_PRIME = 4096  # A prime length cannot be split, and needs a matrix of its square.


def _complex(x: Any) -> Complex:
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise ValueError("Input `x` should be a tuple of two tensors - real and imaginary")
    real, imag = tensor(x[0]), tensor(x[1])
    if real.shape != imag.shape:
        raise ValueError(
            "Both the real and imaginary parts should have the same shape, "
            f"got {real.shape} and {imag.shape}"
        )
    if not is_float(real) or not is_float(imag):
        raise ValueError("At least one tensor in input `x` is not of type float")
    real, imag = promoted(real, imag)
    return widened(real), widened(imag)


def _powers(rows: Any, columns: Any, length: int) -> Any:
    return np.exp(np.multiply.outer(rows, columns) % length * (-2j * np.pi / length))


def _roots(rows: int, columns: int, length: int, dtype: str) -> Complex:
    roots = _powers(np.arange(rows), np.arange(columns), length)
    return tensor(roots.real, dtype), tensor(roots.imag, dtype)


def _factor(length: int) -> int:
    return max(d for d in range(1, math.isqrt(length) + 1) if length % d == 0)


def _swapped(x: Complex) -> Complex:
    return ops.swapaxes(x[0], -1, -2), ops.swapaxes(x[1], -1, -2)


def _forward(x: Complex) -> Complex:
    """Cooley and Tukey: a length of a * b is b transforms of a, a twist, and a transforms of b."""
    re, im = x
    *batch, length = shape = re.shape
    a = _factor(length)
    if length <= _DIRECT_LENGTH or a == 1:
        if length > _LARGEST_PRIME:
            raise MissingOperationError(
                f"fft: the length has the prime factor {length}, and the most is {_LARGEST_PRIME}"
            )
        cos, sin = _roots(length, length, length, re.dtype)
        return re @ cos - im @ sin, re @ sin + im @ cos
    grid = [*batch, a, length // a]
    re, im = _forward(_swapped((ops.reshape(re, grid), ops.reshape(im, grid))))
    cos, sin = _roots(length // a, a, length, re.dtype)
    re, im = _swapped(_forward(_swapped((re * cos - im * sin, re * sin + im * cos))))
    return ops.reshape(re, shape), ops.reshape(im, shape)


@functools.lru_cache(maxsize=8)
def _real_matrices(a: int, b: int, dtype: str) -> tuple[Any, Any]:
    """The first is [2a, a], with a real and an imaginary row for each frequency.

    The second is [a, 2b, 2h]. For each of those frequencies it holds the twist and the lower half
    of a transform of b, from real and imaginary parts side by side to the same.
    """
    first = _powers(np.arange(a), np.arange(a), a)
    frequencies = np.arange(a)[:, None] + a * np.arange(b // 2 + 1)
    second = _powers(np.arange(b), frequencies, a * b).swapaxes(0, 1)
    return (
        np.stack([first.real, first.imag], 1).reshape(2 * a, a).astype(dtype),
        np.block([[second.real, second.imag], [-second.imag, second.real]]).astype(dtype),
    )


def _real_in_two(x: Tensor, a: int) -> Complex:
    """`_forward` of a real signal in two matrix products, up to a little past the middle."""
    *batch, length = x.shape
    count, b = math.prod(batch), length // a
    first, second = _real_matrices(a, b, str(x.dtype))
    half = b // 2 + 1
    if a == 1:
        both = x @ tensor(second[0, :b], x.dtype)
        return both[..., :half], both[..., half:]
    parts = ops.reshape(tensor(first, x.dtype) @ ops.reshape(x, [count, a, b]), [count, a, 2 * b])
    both = ops.reshape(ops.swapaxes(parts, 0, 1) @ tensor(second, x.dtype), [a, count, 2, half])
    both = ops.reshape(ops.transpose(both, [2, 1, 3, 0]), [2, *batch, half * a])
    return both[0], both[1]


def _inverse(x: Complex) -> Complex:
    im, re = _forward((x[1], x[0]))
    return re / re.shape[-1], im / re.shape[-1]


def _with_length(x: Tensor, length: int) -> Tensor:
    widths = [(0, 0)] * (x.ndim - 1) + [(0, max(length - x.shape[-1], 0))]
    return engine.pad(x[..., :length], widths)


def fft(x: Any) -> Complex:
    return _forward(_complex(x))


def fft2(x: Any) -> Complex:
    return _swapped(_forward(_swapped(fft(x))))


def ifft2(x: Any) -> Complex:
    return _swapped(_inverse(_swapped(_inverse(_complex(x)))))


def rfft(x: Array, fft_length: int | None = None) -> Complex:
    x = widened(x)
    length = fft_length or x.shape[-1]
    x = _with_length(x, length)
    a = 1 if length <= _DIRECT_REAL_LENGTH else _factor(length)
    if length <= _LONGEST_IN_TWO and length // a <= _DIRECT_REAL_LENGTH:
        re, im = _real_in_two(x, a)
    else:
        re, im = _forward((x, engine.zeros_like(x)))
    return re[..., : length // 2 + 1], im[..., : length // 2 + 1]


def irfft(x: Any, fft_length: int | None = None) -> Tensor:
    re, im = _complex(x)
    length = fft_length or 2 * (re.shape[-1] - 1)
    # A frequency stands for its mirror image too, unless it is its own.
    twice = 2 * np.arange(length)
    counts = tensor((twice <= length) * np.where(twice % length, 2, 1), re.dtype)
    return _inverse((_with_length(re, length) * counts, _with_length(im, length) * counts))[0]


def _frames(count: int, length: int, stride: int) -> Tensor:
    return engine.arange(count)[:, None] * stride + engine.arange(length)


def extract_sequences(x: Array, sequence_length: int, sequence_stride: int) -> Tensor:
    x = tensor(x)
    count = max((x.shape[-1] - sequence_length) // sequence_stride + 1, 0)
    return engine.gather(x, _frames(count, sequence_length, sequence_stride), -1)


def _window(window: Any, length: int, fft_length: int, dtype: str) -> Tensor:
    if fft_length < length:
        raise ValueError(
            f"`fft_length` must equal or larger than `sequence_length`: {fft_length} < {length}"
        )
    if window is None:
        return engine.ones([fft_length], dtype)
    if isinstance(window, str):
        if window not in ("hann", "hamming"):
            raise ValueError(
                f'If a string is passed to `window`, it must be "hann" or "hamming", got {window!r}'
            )
        window = (np.hanning if window == "hann" else np.hamming)(length + 1)[:-1]
    values = tensor(window, dtype)
    if values.shape != (length,):
        raise ValueError(f"The shape of `window` must be equal to [{length}], got {values.shape}")
    spare = fft_length - length
    return engine.pad(values, [(spare // 2, spare - spare // 2)])


def stft(
    x: Array,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> Complex:
    x = tensor(x)
    if not is_float(x):
        raise TypeError(f"stft: Invalid input type. Expected `float32` or `float64`, got {x.dtype}")
    x = widened(x)
    weights = _window(window, sequence_length, fft_length, x.dtype)
    if center:
        x = ops.pad(x, [(0, 0)] * (x.ndim - 1) + [(fft_length // 2,) * 2], "reflect")
    return rfft(extract_sequences(x, fft_length, sequence_stride) * weights)


def istft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = "hann",
    center: bool = True,
) -> Tensor:
    frames = irfft(x, fft_length)
    if frames.ndim < 2:
        raise ValueError("istft: Input `x` must have at least 2 dimensions, frames and frequencies")
    weights = _window(window, sequence_length, fft_length, frames.dtype)
    *batch, count, _ = frames.shape
    places = _frames(count, fft_length, sequence_stride)
    total = fft_length + sequence_stride * (count - 1)
    signal = engine.scatter_add(
        engine.zeros([*batch, total], frames.dtype), places, frames * weights, -1
    )
    if window is not None:
        overlap = engine.scatter_add(engine.zeros([total], frames.dtype), places, weights * weights)
        signal = signal / engine.where(overlap > 1e-10, overlap, 1.0)
    start = fft_length // 2 if center else 0
    return signal[..., start : total - start if length is None else start + length]
