"""Activations, in the forms that the C++ layers use, so that both fuse and round alike."""

import math

from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import (
    HALVES,
    Array,
    Axes,
    Tensor,
    axes_of,
    engine,
    floats,
    in_floats,
    tensor,
    weak,
    widened,
)
from surefit._origins import Form, from_probabilities, remember


def relu(x: Array) -> Tensor:
    return engine.relu(tensor(x))


def relu6(x: Array) -> Tensor:
    x = tensor(x)
    return engine.where(x >= 6, 6, engine.relu(x))


def leaky_relu(x: Array, negative_slope: float = 0.2) -> Tensor:
    x = tensor(x)
    return engine.where(x >= 0, x, x * weak(negative_slope))


def threshold(x: Array, threshold: float, default_value: float) -> Tensor:
    x = tensor(x)
    return engine.where(x > threshold, x, weak(default_value))


def elu(x: Array, alpha: float = 1.0) -> Tensor:
    x = tensor(x)
    # The branch not taken must stay finite, or its gradient of 0 times infinity would be NaN.
    positive = x > 0
    return engine.where(positive, x, engine.expm1(engine.where(positive, 0.0, x)) * weak(alpha))


@in_floats(1)
def selu(x: Array) -> Tensor:
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@in_floats(1)
def celu(x: Array, alpha: float = 1.0) -> Tensor:
    return elu(tensor(x) / alpha) * alpha


@in_floats(1)
def gelu(x: Array, approximate: bool = True) -> Tensor:
    if approximate:
        return 0.5 * x * (1 + engine.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + engine.erf(x * math.sqrt(0.5)))


def sigmoid(x: Array) -> Tensor:
    logits = floats(x)

    def exactly(form: Form) -> Tensor:
        wide = widened(logits)
        if form == "unrounded":
            return engine.sigmoid(wide)
        return wide if form == "logit" else -engine.softplus(-wide)

    return remember(engine.sigmoid(logits), _forms(logits, "logit"), exactly)


def _forms(logits: Tensor, own: Form) -> list[Form]:
    """In 16 bits, probabilities saturate too early for any other loss as well."""
    return ["unrounded", "log", "logit"] if logits.dtype in HALVES else [own]


def log_sigmoid(x: Array) -> Tensor:
    return -engine.softplus(-floats(x))


@in_floats(1)
def hard_sigmoid(x: Array) -> Tensor:
    return relu6(floats(x) + 3) / 6


def sparse_sigmoid(x: Array) -> Tensor:
    return 0.5 * engine.clip(floats(x) + 1, 0.0, 2.0)


@in_floats(1)
def silu(x: Array) -> Tensor:
    return engine.multiply(x, engine.sigmoid(x))


@in_floats(1)
def hard_silu(x: Array) -> Tensor:
    return engine.multiply(x, hard_sigmoid(x))


def glu(x: Array, axis: int = -1) -> Tensor:
    x = tensor(x)
    if x.shape[axis] % 2:
        raise ValueError(f"glu: axis size must be divisible by 2, got {x.shape} and axis={axis}")
    value, gate = engine.split(x, 2, axis)
    return value * engine.sigmoid(gate)


def tanh(x: Array) -> Tensor:
    return engine.tanh(floats(x))


def hard_tanh(x: Array) -> Tensor:
    return engine.clip(tensor(x), -1.0, 1.0)


@in_floats(1)
def tanh_shrink(x: Array) -> Tensor:
    return engine.subtract(x, engine.tanh(x))


def hard_shrink(x: Array, threshold: float = 0.5) -> Tensor:
    x = tensor(x)
    return engine.where(engine.abs(x) <= threshold, 0.0, x)


def soft_shrink(x: Array, threshold: float = 0.5) -> Tensor:
    x = tensor(x)
    return engine.where(engine.abs(x) <= threshold, 0.0, x - engine.sign(x) * threshold)


def softplus(x: Array) -> Tensor:
    return engine.softplus(floats(x))


def softsign(x: Array) -> Tensor:
    x = floats(x)
    return x / (1 + engine.abs(x))


def sparse_plus(x: Array) -> Tensor:
    x = floats(x)
    return engine.where(x <= -1, 0.0, engine.where(x >= 1, x, engine.square(x + 1) / 4))


@in_floats(1)
def squareplus(x: Array, b: float = 4) -> Tensor:
    x = floats(x)
    return 0.5 * (x + engine.sqrt(engine.square(x) + b))


def softmax(x: Array, axis: Axes = -1) -> Tensor:
    logits = floats(x)

    def exactly(form: Form) -> Tensor:
        logs = log_softmax(widened(logits), axis)
        if form == "unrounded":
            return engine.exp(logs)
        return logs if form == "log" else from_probabilities(engine.exp(logs), form)

    if isinstance(axis, int):
        result = engine.softmax(logits, axis)
        return remember(result, _forms(logits, "log"), exactly, axis % logits.ndim - logits.ndim)
    return remember(
        tensor(engine.exp(exactly("log")), logits.dtype), _forms(logits, "log"), exactly
    )


@in_floats(1)
def log_softmax(x: Array, axis: Axes = -1) -> Tensor:
    if isinstance(axis, int):
        return engine.log_softmax(x, axis)
    axes = axes_of("log_softmax", axis, x.ndim)
    x = x - engine.stop_gradient(engine.max(x, axes, True))
    return x - engine.log(engine.sum(engine.exp(x), axes, True))


@in_floats(1)
def sparsemax(x: Array, axis: int = -1) -> Tensor:
    """The projection onto the simplex: what is left above the level at which it sums to 1."""
    x = ops.moveaxis(floats(x), axis, -1)
    levels = (ops.cumsum(-ops.sort(-x), -1) - 1) / (engine.arange(x.shape[-1]) + 1)
    return ops.moveaxis(engine.relu(x - engine.max(levels, -1, True)), -1, axis)
