"""The methods of Tensor and Variable that are written in Python."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from surefit import _dlpack, _engine, _host_reads
from surefit._convert import numpy_dtype, operand_for, tensor
from surefit._engine import Arithmetic, InputError, Tensor, Variable
from surefit._indexing import index
from surefit._origins import comparing, computing, moving

_OPERANDS = (Arithmetic, int, float, np.ndarray, np.generic, list, tuple)


def _operator(function: Callable[..., Tensor], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Arithmetic, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        other = operand_for(self, other)
        return function(other, self) if reflected else function(self, other)

    return method


def _on_bools(symbol: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def checked(*operands: Any) -> Tensor:
        tensors = [tensor(operand) for operand in operands]
        for x in tensors:
            if x.dtype != "bool":
                raise InputError(f"the operator {symbol} takes bool tensors, got {x.dtype}")
        return function(*tensors)

    return checked


def elements(x: Arithmetic) -> Any:
    """A read-only array, for uses that need no gradient. No tape hears of the read."""
    return _engine.host_view(tensor(x)).view(numpy_dtype(x.dtype))


def _to_array(self: Arithmetic, dtype: Any = None, copy: bool | None = None) -> Any:
    x = tensor(self)
    view = elements(x)
    _host_reads.note_read(x)
    return np.array(view, dtype) if copy else np.asarray(view, dtype)


def _item(self: Arithmetic, read: Callable[[Arithmetic], Any] = elements) -> Any:
    if self.size != 1:
        raise InputError(f"expected a tensor of one element, got one of shape {self.shape}")
    return read(self).item()


def _length(self: Arithmetic) -> int:
    if self.ndim == 0:
        raise TypeError("a scalar tensor has no length")
    return self.shape[0]


def _rows(self: Arithmetic) -> Iterator[Tensor]:
    x = tensor(self)
    return (index(x, row) for row in range(len(x)))


def _as_index(self: Arithmetic) -> int:
    if self.ndim != 0 or "int" not in self.dtype:
        raise TypeError(f"only an integer scalar is an index, got {self.dtype}{list(self.shape)}")
    return operator.index(_item(self))


@moving("x", in_order=True)
def _reshaped(x: Arithmetic, shape: Any) -> Tensor:
    return _engine.reshape(x, shape)


def _reshape(self: Arithmetic, *shape: Any) -> Tensor:
    return _reshaped(self, shape[0] if shape and np.ndim(shape[0]) else shape)


@moving("x")
def _transposed(x: Arithmetic) -> Tensor:
    return _engine.transpose(x)


def _describe(self: Arithmetic) -> str:
    with _engine.EagerScope():
        x = tensor(self)
    values = "traced" if x.is_traced else np.array2string(elements(x), separator=", ")
    return f"{type(self).__name__}({values}, shape={x.shape}, dtype={x.dtype}, device={x.device})"


def _format(self: Arithmetic, spec: str) -> str:
    return format(_item(self), spec) if spec else str(self)


def _restore_variable(value: Any, name: str, trainable: bool) -> Variable:
    return Variable(value, name, trainable)


def _reduce(self: Arithmetic) -> tuple[Any, ...]:
    if isinstance(self, Variable):
        return _restore_variable, (self.numpy(), self.name, self.trainable)
    return tensor, (self.numpy(),)


def install() -> None:
    methods: dict[str, Any] = {
        "T": property(_transposed),
        "astype": lambda self, dtype: tensor(self, dtype),
        "reshape": _reshape,
        "numpy": lambda self: _to_array(self, copy=True),
        "item": lambda self: _item(self, _to_array),
        "tolist": lambda self: _to_array(self).tolist(),
        "__array__": _to_array,
        "__array_priority__": 100,  # Makes `array + tensor` a tensor.
        "__dlpack__": _dlpack.export,
        "__dlpack_device__": _dlpack.device_of,
        "__getitem__": index,
        "__len__": _length,
        "__iter__": _rows,
        "__bool__": lambda self: bool(_item(self)),
        "__int__": lambda self: int(_item(self)),
        "__float__": lambda self: float(_item(self, _to_array)),
        "__index__": _as_index,
        "__hash__": object.__hash__,
        "__repr__": _describe,
        "__format__": _format,
        "__reduce__": _reduce,
        "__neg__": lambda self: _engine.negative(self),
        "__pos__": tensor,
        "__abs__": lambda self: _engine.abs(self),
        "__invert__": _on_bools("~", _engine.logical_not),
        "__eq__": _operator(comparing(_engine.equal)),
        "__ne__": _operator(comparing(_engine.not_equal)),
        "__lt__": _operator(comparing(_engine.less)),
        "__le__": _operator(comparing(_engine.less_equal)),
        "__gt__": _operator(comparing(_engine.greater)),
        "__ge__": _operator(comparing(_engine.greater_equal)),
    }
    reflecting: dict[str, Callable[..., Tensor]] = {
        "add": computing(_engine.add),
        "sub": computing(_engine.subtract),
        "mul": computing(_engine.multiply),
        "truediv": computing(_engine.divide),
        "floordiv": computing(_engine.floor_divide),
        "mod": computing(_engine.mod),
        "pow": _engine.pow,
        "matmul": _engine.matmul,
        "and": _on_bools("&", _engine.logical_and),
        "or": _on_bools("|", _engine.logical_or),
        "xor": _on_bools("^", _engine.not_equal),
    }
    for name, function in reflecting.items():
        methods[f"__{name}__"] = _operator(function)
        methods[f"__r{name}__"] = _operator(function, reflected=True)
    for name, method in methods.items():
        setattr(Arithmetic, name, method)
