"""What the operations share: conversion of arguments, and the errors for what cannot be done."""

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from keras_surefit.src.ops.core import convert_to_tensor
from surefit import _engine as engine
from surefit._engine import Tensor

__all__ = ["Tensor", "engine"]

Array: TypeAlias = Tensor | Any  # Whatever `convert_to_tensor` takes.
Axes: TypeAlias = int | Sequence[int] | None


class MissingOperationError(NotImplementedError):
    """The backend lacks an operation, or lacks it for these arguments."""


def missing(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`. Keras probes for optional operations with `hasattr`."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"the Surefit backend has no operation `{module}.{name}`")

    return refuse


def refuse_sparse(name: str, sparse: bool) -> None:
    if sparse:
        raise ValueError(f"{name}: Unsupported value `sparse=True`: Surefit's tensors are dense")


def tensor(x: Array, dtype: Any = None) -> Tensor:
    if type(x) is Tensor and (dtype is None or dtype == x.dtype):
        return x
    result: Tensor = convert_to_tensor(x, dtype)
    return result


def is_float(x: Array) -> bool:
    return isinstance(x, float) if type(x) in (bool, int, float) else "float" in tensor(x).dtype


def floats(x: Array) -> Tensor:
    y = tensor(x)
    return y if is_float(y) else tensor(y, "float32")


def weak(x: Array) -> Any:
    """A tensor, or else a Python number, whose dtype gives way to a tensor's."""
    return x if type(x) in (Tensor, bool, int, float) else tensor(x)


def operands(x1: Array, x2: Array) -> tuple[Any, Any]:
    """`weak` of both, of which at least one is a tensor."""
    b = weak(x2)
    return (weak(x1) if type(b) is Tensor else tensor(x1)), b


def known(name: str, x: Array) -> Any:
    """The elements of `x` in NumPy, for an operation whose shape depends on them."""
    if isinstance(x, list | tuple):
        return np.array([known(name, item) for item in x])
    if isinstance(x, numbers.Number | np.ndarray):
        return np.asarray(x)
    x = tensor(x)
    if x.is_traced:
        raise engine.TracedValueError(
            f"`{name}` needs the values of a tensor, so it runs eagerly only and cannot be traced"
        )
    return np.asarray(x)


def by_numpy(name: str, function: Callable[..., Sequence[Any]], *inputs: Array) -> list[Tensor]:
    """The float results of a NumPy function. Tracing it raises, and so does its gradient."""

    def no_gradient(_: list[Tensor]) -> NoReturn:
        raise MissingOperationError(f"the Surefit backend has no gradient for `{name}`")

    tensors = [floats(x) for x in inputs]
    results = function(*(known(name, x) for x in tensors))
    return engine.with_gradient(tensors, [tensor(x, "float32") for x in results], no_gradient)


def sizes(shape: Any) -> list[int]:
    """One integer or several, as a list."""
    if isinstance(shape, int):
        return [shape]
    if not isinstance(shape, list | tuple | range):
        shape = np.atleast_1d(shape) if np.ndim(shape) == 0 else shape
    return [operator.index(size) for size in shape]


def axis_of(name: str, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"{name}: axis {axis} is out of bounds for a tensor of {rank} dimensions")
    return int(axis) % rank


def axes_of(name: str, axis: Axes, rank: int) -> list[int]:
    """Axes counted from the front, in the order given. None is all of them."""
    if axis is None:
        return list(range(rank))
    axes = [axis_of(name, place, rank) for place in sizes(axis)]
    if len(set(axes)) != len(axes):
        raise ValueError(f"{name}: an axis is repeated in {axis}")
    return axes


def flat_or_axis(name: str, x: Array, axis: int | None) -> tuple[Tensor, int]:
    """NumPy's rule that an axis of None means the flattened tensor."""
    y = tensor(x)
    return (engine.reshape(y, [y.size]), 0) if axis is None else (y, axis_of(name, axis, y.ndim))


def cut(x: Tensor, axis: int, start: int | None, stop: int | None, step: int = 1) -> Tensor:
    """`start:stop:step` of one axis."""
    return engine.slice(x, [(None, None, 1)] * (axis % x.ndim) + [(start, stop, step)])
