"""Exponentials, logarithms and trigonometry.

Where a function has two branches, each gets an argument at which it is finite: the gradient of the
branch not taken is 0 times its derivative, and that must not be NaN.
"""

import math

from keras_surefit.src.ops._support import (
    Array,
    Tensor,
    engine,
    floats,
    in_floats,
    is_float,
    tensor,
)
from keras_surefit.src.ops.numpy.arithmetic import isinf, signbit


def sqrt(x: Array) -> Tensor:
    return engine.sqrt(floats(x))


@in_floats(1)
def cbrt(x: Array) -> Tensor:
    return engine.sign(x) * engine.pow(engine.abs(x), 1 / 3)


@in_floats(2)
def hypot(x1: Array, x2: Array) -> Tensor:
    a, b = tensor(x1), tensor(x2)
    scale = engine.stop_gradient(engine.maximum(engine.abs(a), engine.abs(b)))
    scale = engine.where(engine.logical_and(scale > 0, engine.is_finite(scale)), scale, 1.0)
    return scale * engine.sqrt(engine.square(a / scale) + engine.square(b / scale))


def exp(x: Array) -> Tensor:
    return engine.exp(floats(x))


def exp2(x: Array) -> Tensor:
    return engine.pow(2.0, floats(x))


def expm1(x: Array) -> Tensor:
    return engine.expm1(floats(x))


@in_floats(1)
def ldexp(x1: Array, x2: Array) -> Tensor:
    exponent = tensor(x2)
    if is_float(exponent):
        raise TypeError(f"ldexp exponent must be an integer type, got {exponent.dtype}")
    half = exponent // 2  # The whole power may overflow where the product does not.
    return tensor(x1) * exp2(tensor(half, x1.dtype)) * exp2(tensor(exponent - half, x1.dtype))


def log(x: Array) -> Tensor:
    return engine.log(floats(x))


@in_floats(1)
def log2(x: Array) -> Tensor:
    return log(x) / math.log(2)


@in_floats(1)
def log10(x: Array) -> Tensor:
    return log(x) / math.log(10)


def log1p(x: Array) -> Tensor:
    return engine.log1p(floats(x))


@in_floats(2)
def logaddexp(x1: Array, x2: Array) -> Tensor:
    a, b = tensor(x1), tensor(x2)
    gap = engine.where(engine.equal(a, b), 0.0, engine.abs(a - b))  # Equal infinities too.
    return engine.maximum(a, b) + engine.log1p(engine.exp(-gap))


@in_floats(2)
def logaddexp2(x1: Array, x2: Array) -> Tensor:
    return logaddexp(x1 * math.log(2), x2 * math.log(2)) / math.log(2)


def deg2rad(x: Array) -> Tensor:
    return floats(x) * (math.pi / 180)


def rad2deg(x: Array) -> Tensor:
    return floats(x) * (180 / math.pi)


def sin(x: Array) -> Tensor:
    return engine.sin(floats(x))


def cos(x: Array) -> Tensor:
    return engine.cos(floats(x))


@in_floats(1)
def tan(x: Array) -> Tensor:
    return sin(x) / cos(x)


@in_floats(1)
def sinc(x: Array) -> Tensor:
    zero = engine.equal(x, 0)
    turned = engine.where(zero, 1.0, x) * math.pi
    return engine.where(zero, 1.0, engine.sin(turned) / turned)


@in_floats(2)
def arctan2(x1: Array, x2: Array) -> Tensor:
    y, x = tensor(x1), tensor(x2)
    below, behind = signbit(y), signbit(x)
    # Scale the point onto the unit square, which changes neither its angle nor the gradient.
    scale = engine.stop_gradient(engine.maximum(engine.abs(y), engine.abs(x)))
    origin = engine.equal(scale, 0)
    scale = engine.where(origin, 1.0, scale)
    y, x = (engine.where(isinf(v), engine.sign(v), v / scale) for v in (y, x))
    y, x = engine.where(below, -y, y), engine.where(origin, 1.0, engine.where(behind, -x, x))
    # Adding the tangent of what a guess leaves over cubes its error, from 0.07 at first. The last
    # round alone carries the gradient, which is exact when nothing is left over.
    guess = engine.where(y <= x, y, 2 - x) * (math.pi / 4)
    for _ in range(4 if x.dtype == "float64" else 3):
        guess = engine.stop_gradient(guess)
        sine, cosine = engine.sin(guess), engine.cos(guess)
        guess = guess + (y * cosine - x * sine) / (x * cosine + y * sine)
    guess = engine.where(behind, math.pi - guess, guess)
    return engine.where(below, -guess, guess)


def arctan(x: Array) -> Tensor:
    return arctan2(x, 1.0)


@in_floats(1)
def arcsin(x: Array) -> Tensor:
    return arctan2(x, engine.sqrt((1 - x) * (1 + x)))


@in_floats(1)
def arccos(x: Array) -> Tensor:
    return arctan2(engine.sqrt((1 - x) * (1 + x)), x)


@in_floats(1)
def sinh(x: Array) -> Tensor:
    return (engine.expm1(x) - engine.expm1(-x)) * 0.5


@in_floats(1)
def cosh(x: Array) -> Tensor:
    return (engine.exp(x) + engine.exp(-x)) * 0.5


def tanh(x: Array) -> Tensor:
    return engine.tanh(floats(x))


_HUGE = 1e8  # From here on, sqrt(x * x + 1) is x to 16 digits, long before the square overflows.


@in_floats(1)
def arcsinh(x: Array) -> Tensor:
    side = engine.where(x < 0, -1.0, 1.0)
    size = x * side
    small, large = engine.minimum(size, _HUGE), engine.maximum(size, _HUGE)
    near = engine.log1p(small + small * small / (1 + engine.sqrt(1 + small * small)))
    return side * engine.where(size > _HUGE, engine.log(large) + math.log(2), near)


@in_floats(1)
def arccosh(x: Array) -> Tensor:
    excess = engine.minimum(x, _HUGE) - 1
    near = engine.log1p(excess + engine.sqrt(excess) * engine.sqrt(excess + 2))
    return engine.where(x > _HUGE, engine.log(engine.maximum(x, _HUGE)) + math.log(2), near)


@in_floats(1)
def arctanh(x: Array) -> Tensor:
    return (engine.log1p(x) - engine.log1p(-x)) * 0.5


@in_floats(1)
def i0(x: Array) -> Tensor:
    """The power series for small arguments, and the asymptotic series beyond."""
    size = engine.abs(x)
    border, near_terms, far_terms = (20, 40, 24) if size.dtype == "float64" else (10, 20, 9)
    quarter_square = engine.square(engine.minimum(size, border + 1)) / 4
    large = engine.maximum(size, border - 1)
    near = far = engine.ones_like(size)
    for k in range(near_terms, 0, -1):
        near = 1 + near * quarter_square / (k * k)
    for k in range(far_terms, 0, -1):
        far = 1 + far * ((2 * k - 1) ** 2 / (8 * k)) / large
    return engine.where(size > border, far * engine.exp(large) / sqrt(2 * math.pi * large), near)
