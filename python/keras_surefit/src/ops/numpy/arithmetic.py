"""Element-wise arithmetic, comparisons and choices."""

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keras_surefit.src.ops._support import (
    Array,
    Tensor,
    by_numpy,
    common_dtype,
    engine,
    float_dtype,
    floats,
    in_floats,
    is_float,
    limits,
    narrowed,
    operands,
    promoted,
    tensor,
    weak,
    widened,
)
from surefit._origins import comparing, computing


def _binary(function: Callable[[Any, Any], Tensor], x1: Array, x2: Array) -> Tensor:
    a, b = operands(x1, x2)
    return narrowed(function(a, b), a, b)


def _keeping_bool(function: Callable[[Any, Any], Tensor], x1: Array, x2: Array) -> Tensor:
    """The engine does arithmetic on bools in int32, where NumPy stays with bool."""
    a, b = operands(x1, x2)
    result = narrowed(function(a, b), a, b)
    bools = result.dtype == "int32" and common_dtype(a, b) == "bool"
    return tensor(result, "bool") if bools else result


@computing
def add(x1: Array, x2: Array) -> Tensor:
    return _keeping_bool(engine.add, x1, x2)


@computing
def subtract(x1: Array, x2: Array) -> Tensor:
    return _binary(engine.subtract, x1, x2)


@computing
def multiply(x1: Array, x2: Array) -> Tensor:
    return _keeping_bool(engine.multiply, x1, x2)


def _float_operands(x1: Array, x2: Array) -> tuple[Any, Any]:
    a, b = operands(x1, x2)
    return (a, b) if is_float(a) or is_float(b) else operands(floats(a), b)


@computing
def divide(x1: Array, x2: Array) -> Tensor:
    return engine.divide(*_float_operands(x1, x2))


def divide_no_nan(x1: Array, x2: Array) -> Tensor:
    a, b = _float_operands(x1, x2)
    b = tensor(b, common_dtype(a, b))
    zero = engine.equal(b, 0)
    # The quotient that is not chosen must stay finite, or its gradient would be NaN.
    return engine.where(zero, 0.0, a / engine.where(zero, 1, b))


@computing
def floor_divide(x1: Array, x2: Array) -> Tensor:
    return _binary(engine.floor_divide, x1, x2)


@computing
def mod(x1: Array, x2: Array) -> Tensor:
    return _binary(engine.mod, x1, x2)


def fmod(x1: Array, x2: Array) -> Tensor:
    a, b = promoted(x1, x2)
    if is_float(a):
        remainder = engine.mod(engine.abs(a), engine.abs(b))
        return engine.where(a < 0, -remainder, remainder)
    remainder = engine.mod(a, b)  # Not of the magnitudes: the lowest integer has none.
    return engine.where((remainder != 0) & ((a < 0) ^ (b < 0)), remainder - b, remainder)


def power(x1: Array, x2: Array) -> Tensor:
    base, exponent = operands(x1, x2)
    if type(exponent) in (int, float) and exponent == 2 and is_float(base):
        return engine.square(base)
    if is_float(base) or is_float(exponent):
        return engine.pow(base, exponent)
    # The engine's power is in float32, which holds only 24 bits: integers are squared instead.
    result = engine.ones_like(narrowed(base * exponent, base, exponent))
    base = tensor(base * result, result.dtype)
    for _ in range(exponent.bit_length() if isinstance(exponent, int) else 6):
        result = engine.where(engine.mod(exponent, 2), result * base, result)
        base, exponent = base * base, exponent // 2
    return result


def negative(x: Array) -> Tensor:
    return -tensor(x)


def reciprocal(x: Array) -> Tensor:
    return 1.0 / floats(x)


def square(x: Array) -> Tensor:
    return engine.square(tensor(x))


@computing
def absolute(x: Array) -> Tensor:
    x = tensor(x)
    return x if x.dtype == "bool" else engine.abs(x)


def fabs(x: Array) -> Tensor:
    return engine.abs(floats(x))


def sign(x: Array) -> Tensor:
    return engine.sign(tensor(x))


def signbit(x: Array) -> Tensor:
    x = floats(x)
    return engine.logical_or(x < 0, 1.0 / x < 0)


def nextafter(x1: Array, x2: Array) -> Tensor:
    dtype = float_dtype(weak(x1), weak(x2))
    pair = tensor(x1, dtype), tensor(x2, dtype)
    return by_numpy("nextafter", lambda a, b: [np.nextafter(a, b)], *pair)[0]


@in_floats(2)
def heaviside(x1: Array, x2: Array) -> Tensor:
    return engine.where(engine.equal(x1, 0), x2, engine.maximum(engine.sign(x1), 0))


@computing
def floor(x: Array) -> Tensor:
    return engine.floor(floats(x))


@computing
def ceil(x: Array) -> Tensor:
    return engine.ceil(floats(x))


def trunc(x: Array) -> Tensor:
    x = tensor(x)
    return engine.where(x < 0, engine.ceil(x), engine.floor(x)) if is_float(x) else x


@computing
def round(x: Array, decimals: int = 0) -> Tensor:
    x = tensor(x)
    if decimals >= 0 and not is_float(x):
        return x
    if decimals == 0:
        return engine.round(x)
    y, scale = widened(x), 10.0 ** builtins.abs(decimals)
    y = engine.round(y / scale) * scale if decimals < 0 else engine.round(y * scale) / scale
    return tensor(y, x.dtype)


@computing
def maximum(x1: Array, x2: Array) -> Tensor:
    return _keeping_bool(engine.maximum, x1, x2)


@computing
def minimum(x1: Array, x2: Array) -> Tensor:
    return _keeping_bool(engine.minimum, x1, x2)


def _skipping_nan(choose: Callable[[Array, Array], Tensor], x1: Array, x2: Array) -> Tensor:
    a, b = promoted(x1, x2)
    return engine.where(engine.is_nan(a), b, engine.where(engine.is_nan(b), a, choose(a, b)))


def fmax(x1: Array, x2: Array) -> Tensor:
    return _skipping_nan(maximum, x1, x2)


def fmin(x1: Array, x2: Array) -> Tensor:
    return _skipping_nan(minimum, x1, x2)


@computing
def clip(x: Array, x_min: Array, x_max: Array) -> Tensor:
    x = tensor(x)
    if x_min is None:
        return x if x_max is None else minimum(x, x_max)
    if x_max is None:
        return maximum(x, x_min)
    low, high = weak(x_min), weak(x_max)
    return narrowed(engine.clip(x, low, high), x, low, high)


@comparing
def equal(x1: Array, x2: Array) -> Tensor:
    return engine.equal(*operands(x1, x2))


@comparing
def not_equal(x1: Array, x2: Array) -> Tensor:
    return engine.not_equal(*operands(x1, x2))


@comparing
def less(x1: Array, x2: Array) -> Tensor:
    return engine.less(*operands(x1, x2))


@comparing
def less_equal(x1: Array, x2: Array) -> Tensor:
    return engine.less_equal(*operands(x1, x2))


@comparing
def greater(x1: Array, x2: Array) -> Tensor:
    return engine.greater(*operands(x1, x2))


@comparing
def greater_equal(x1: Array, x2: Array) -> Tensor:
    return engine.greater_equal(*operands(x1, x2))


def logical_and(x1: Array, x2: Array) -> Tensor:
    return engine.logical_and(*operands(x1, x2))


def logical_or(x1: Array, x2: Array) -> Tensor:
    return engine.logical_or(*operands(x1, x2))


def logical_not(x: Array) -> Tensor:
    return engine.logical_not(tensor(x))


def logical_xor(x1: Array, x2: Array) -> Tensor:
    return engine.not_equal(logical_not(x1), logical_not(x2))


def isnan(x: Array) -> Tensor:
    return engine.is_nan(tensor(x))


def isfinite(x: Array) -> Tensor:
    return engine.is_finite(tensor(x))


def isinf(x: Array) -> Tensor:
    return isposinf(fabs(x))


def isposinf(x: Array) -> Tensor:
    return equal(x, math.inf)


def isneginf(x: Array) -> Tensor:
    return equal(x, -math.inf)


@in_floats(2)
def isclose(
    x1: Array, x2: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    near = logical_and(engine.abs(x1 - x2) <= atol + rtol * engine.abs(x2), isfinite(x2))
    near = logical_or(near, equal(x1, x2))
    return logical_or(near, logical_and(isnan(x1), isnan(x2))) if equal_nan else near


def allclose(
    x1: Array, x2: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    return engine.all(isclose(x1, x2, rtol, atol, equal_nan))


def nan_to_num(
    x: Array, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    x = tensor(x)
    if not is_float(x):
        return x
    largest = float(limits(x.dtype).max)
    y = engine.where(isposinf(x), largest if posinf is None else weak(posinf), x)
    y = engine.where(isneginf(x), -largest if neginf is None else weak(neginf), y)
    return engine.where(isnan(x), weak(nan), y)


def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Tensor:
    result = weak(default)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = engine.where(tensor(condition), weak(choice), result)
    return tensor(result)


# There are no complex dtypes, so every number is its own real part and conjugate.


def real(x: Array) -> Tensor:
    return tensor(x)


def imag(x: Array) -> Tensor:
    return engine.zeros_like(tensor(x))


def isreal(x: Array) -> Tensor:
    return logical_not(imag(x))


def angle(x: Array) -> Tensor:
    x = floats(x)
    return engine.where(signbit(x), math.pi, engine.zeros_like(x))


abs = absolute
conj = conjugate = real
true_divide = divide
