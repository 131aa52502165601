"""What a tensor gains once this package is imported: TensorFlow's methods, dtypes and printing."""

import operator
import sys
from typing import Any

import numpy as np

from keras_surefit import _tensorflow
from surefit import Tensor, _methods
from surefit._types import DType, TensorShape

_ARRAYS = (np.ndarray, np.generic, list, tuple)
_OPERATORS = {
    "add": "math.add",
    "and": "bitwise.bitwise_and",
    "floordiv": "math.floordiv",
    "invert": "bitwise.invert",
    "mod": "math.mod",
    "mul": "math.multiply",
    "or": "bitwise.bitwise_or",
    "pow": "math.pow",
    "sub": "math.subtract",
    "truediv": "math.divide",
    "xor": "bitwise.bitwise_xor",
}
_OF_INTEGERS = {"math.divide", "math.pow", *(x for x in _OPERATORS.values() if "bitwise" in x)}


class Reference:
    """A tensor or a variable as the key of a dict."""

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def deref(self) -> Any:
        return self._wrapped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._wrapped is other._wrapped

    def __hash__(self) -> int:
        return id(self._wrapped)


def set_shape(x: Any, shape: Any) -> None:
    """Every size is known already, so this only checks them."""
    TensorShape(shape).assert_is_compatible_with(x.shape)


def numpy_text(x: Tensor, form: Any) -> str:
    text: str = form(_methods.elements(x)[()])
    return "\n" + text if "\n" in text else text


def _repr(x: Tensor) -> str:
    elements = "" if x.is_traced else f", numpy={numpy_text(x, repr if x.ndim else format)}"
    return f"<tf.Tensor: shape={x.shape}, dtype={x.dtype}{elements}>"


def _str(x: Tensor) -> str:
    if x.is_traced:
        return f"Tensor(shape={x.shape}, dtype={x.dtype})"
    return f"tf.Tensor({numpy_text(x, str)}, shape={x.shape}, dtype={x.dtype})"


def _format(x: Tensor, spec: str) -> str:
    if x.is_traced:
        return _str(x)
    return (
        format(_methods.elements(x)[()], spec)
        if x.size != 1 or not spec
        else format(x.item(), spec)
    )


def _is_for_script() -> bool:
    """Whether the caller's caller is the user's code, and that is written for TensorFlow."""
    # Keras loads this package for its string layers too, which must change nothing else.
    if not _tensorflow.was_asked_for():
        return False
    from keras_surefit.src.watching.bytecode import is_users_file

    return is_users_file(sys._getframe(2).f_code.co_filename)


def _if_asked_for(method: Any, own: Any) -> Any:
    return lambda *args: (method if _tensorflow.was_asked_for() else own)(*args)


def for_scripts(method: Any, own: Any) -> Any:
    """For what libraries rely on, such as a dtype's being its own name."""
    return lambda *args: (method if _is_for_script() else own)(*args)


def _operator(own: Any, operation: str, is_reflected: bool) -> Any:
    """In a script an array takes the tensor's dtype, and integers follow tf.math and tf.bitwise."""
    of_integers, of_arrays = operation in _OF_INTEGERS, operation.startswith("math.")

    def method(x: Tensor, *other: Any) -> Any:
        if (of_integers and "int" in x.dtype) or (of_arrays and isinstance(other[0], _ARRAYS)):
            is_known = all(isinstance(y, (*_ARRAYS, int, Tensor)) for y in other)
            if is_known and _is_for_script():
                function = operator.attrgetter(operation)(_tensorflow.module())
                return function(*other, x) if is_reflected else function(x, *other)
        return own(x, *other)

    return method


def device_name(device: str) -> str:
    kind, _, number = device.upper().partition(":")
    return f"/job:localhost/replica:0/task:0/device:{kind}:{number or 0}"


def _dtype_text(dtype: DType, spec: str = "") -> str:
    return format(f"<dtype: '{dtype.name}'>", spec)


def _shape_repr(shape: TensorShape) -> str:
    return f"TensorShape({list(shape)})"


def install() -> None:
    for name, method in {"__format__": _format, "__repr__": _repr, "__str__": _str}.items():
        setattr(Tensor, name, _if_asked_for(method, getattr(Tensor, name)))
    for name, operation in _OPERATORS.items():
        for special in (f"__{name}__", f"__r{name}__"):
            if own := getattr(Tensor, special, None):
                setattr(Tensor, special, _operator(own, operation, special != f"__{name}__"))
    device = vars(Tensor)["device"].fget
    members = {
        (Tensor, "device"): property(for_scripts(lambda x: device_name(device(x)), device)),
        (Tensor, "get_shape"): lambda x: x.shape,
        (Tensor, "ref"): lambda x: Reference(x),
        (Tensor, "set_shape"): set_shape,
        (DType, "__format__"): for_scripts(_dtype_text, str.__format__),
        (DType, "__repr__"): for_scripts(lambda dtype: f"tf.{dtype.name}", str.__repr__),
        (DType, "__str__"): for_scripts(_dtype_text, str.__str__),
        (TensorShape, "__repr__"): for_scripts(_shape_repr, tuple.__repr__),
        (TensorShape, "__str__"): lambda x: repr(x) if x.rank is None else tuple.__repr__(x),
    }
    for (kind, name), member in members.items():
        setattr(kind, name, member)
