"""Bit operations and divisors. The engine has no bit operations, so bits come from division."""

import re

import numpy as np

from keras_surefit.src.ops._support import (
    Array,
    Tensor,
    engine,
    is_float,
    promoted,
    tensor,
)


def _integers(name: str, x: Array, y: Array) -> tuple[Tensor, Tensor]:
    """Both operands, in the dtype that they promote to."""
    a, b = promoted(x, y)
    if is_float(a):
        raise TypeError(f"{name}: expected integers or bools, got floating-point values")
    return a, b


def _bit_values(dtype: str) -> Tensor:
    """What each bit is worth. The highest is negative in a signed dtype."""
    return tensor(np.left_shift(np.ones((), dtype), np.arange(np.iinfo(dtype).bits, dtype=dtype)))


def _common_bits(a: Tensor, b: Tensor) -> Tensor:
    """`a & b`."""
    if a.dtype == "bool":
        return engine.logical_and(a, b)
    width = np.iinfo(a.dtype).bits
    if not b.ndim and not b.is_traced and 0 <= int(b) < 1 << (width - 2):
        # A constant mask, as in unpacking int4: each run of ones is the gap between two remainders.
        runs = re.finditer("1+", f"{int(b):b}"[::-1])
        return sum((a % (1 << run.end()) - a % (1 << run.start()) for run in runs), a * 0)
    values = _bit_values(a.dtype)

    def bits(number: Tensor) -> Tensor:
        number = number[..., None]
        return engine.where(values < 0, number < 0, tensor(number // values % 2, "bool"))

    return tensor(engine.sum(engine.where(bits(a) & bits(b), values, 0), -1), a.dtype)


def bitwise_and(x: Array, y: Array) -> Tensor:
    return _common_bits(*_integers("bitwise_and", x, y))


def bitwise_or(x: Array, y: Array) -> Tensor:
    a, b = _integers("bitwise_or", x, y)
    return tensor(a + b - _common_bits(a, b), a.dtype)


def bitwise_xor(x: Array, y: Array) -> Tensor:
    a, b = _integers("bitwise_xor", x, y)
    return tensor(a + b - 2 * _common_bits(a, b), a.dtype)


def bitwise_invert(x: Array) -> Tensor:
    x, _ = _integers("bitwise_invert", x, False)
    return engine.logical_not(x) if x.dtype == "bool" else tensor(-x - 1, x.dtype)


def left_shift(x: Array, y: Array) -> Tensor:
    a, b = _integers("left_shift", x, y)
    values = _bit_values((a + b).dtype)
    width = values.shape[0]
    return engine.where(b < width, a * engine.gather(values, engine.minimum(b, width - 1)), 0)


def right_shift(x: Array, y: Array) -> Tensor:
    a, b = _integers("right_shift", x, y)
    values = _bit_values((a + b).dtype)
    width = values.shape[0]
    # In two steps, so that neither divisor is the sign bit.
    b = engine.minimum(b, width)
    return a // engine.gather(values, b // 2) // engine.gather(values, b - b // 2)


def gcd(x1: Array, x2: Array) -> Tensor:
    a, b = (engine.abs(x) for x in _integers("gcd", x1, x2))
    # Euclid's algorithm is slowest on Fibonacci numbers, which gain a bit every 1.44 steps.
    for _ in range(np.iinfo(a.dtype).bits * 3 // 2 + 1):
        a, b = engine.where(b, b, a), a % b
    return a


def lcm(x1: Array, x2: Array) -> Tensor:
    a, b = _integers("lcm", x1, x2)
    return engine.abs(a // gcd(a, b) * b)


bitwise_not = bitwise_invert
bitwise_left_shift = left_shift
bitwise_right_shift = right_shift
