"""tf.Variable: a Keras variable, so that optimizers update it and layers track it."""

import enum
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_surefit.src.ops import core
from keras_surefit.src.ops.core.variable import Tally
from keras_surefit.src.watching.snapshot import NeedsPythonError
from surefit import Tensor, _engine
from surefit._types import DType, TensorShape
from surefit.tensorflow import _seeds, _tensor
from surefit.tensorflow._convert import convert_to_tensor, dense
from surefit.tensorflow._dispatch import is_host_value
from surefit.tensorflow._ops.indexing import gather, gather_nd
from surefit.tensorflow.math import divide


class VariableAggregation(enum.Enum):
    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


class VariableSynchronization(enum.Enum):
    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class IndexedSlices:
    """Rows for a variable's `scatter_` methods. A gradient is never one: it is always dense."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices, self.dense_shape = dense(values), dense(indices), dense_shape


made = Tally()  # Of these alone, and not of Keras's.


def _first_value(initial_value: Any, dtype: Any) -> Tensor:
    if initial_value is None:
        raise ValueError("a Variable needs an initial_value")
    if callable(initial_value):
        with _engine.EagerScope():
            initial_value = initial_value()
    value = convert_to_tensor(initial_value, dtype)
    if is_host_value(value):
        raise TypeError("a Variable holds a dense tensor of numbers; keep text in a tf.constant")
    if (known := _engine.evaluate(value, reads_variables=True)) is None:
        raise NeedsPythonError("it makes a Variable of one of its arguments")
    if _engine.evaluate(value) is None:
        _seeds.step_past_traced_draws()
    return known


def _scattering(reduction: str | None, prepare: Any = lambda x: x) -> tuple[Any, Any]:
    """A variable's two methods for one way to combine: by places, and by whole rows."""

    def by_places(self: Any, indices: Any, updates: Any, name: Any = None) -> Any:
        updates = prepare(dense(updates, self._dtype))
        return self.assign(core.scatter_update(self.value, dense(indices), updates, reduction))

    def by_rows(self: Any, sparse_delta: Any, use_locking: Any = None, name: Any = None) -> Any:
        return by_places(self, sparse_delta.indices[..., None], sparse_delta.values)

    return by_places, by_rows


class Variable(keras.Variable):  # type: ignore[misc]
    __array_priority__ = 100  # Makes `array * variable` a tensor, which has a gradient.

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        *,
        dtype: Any = None,
        constraint: Callable[..., Any] | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        """A step sees one copy of a variable, so caching and aggregating have nothing to do."""
        value = _first_value(initial_value, dtype)
        TensorShape(shape).assert_is_compatible_with(value.shape)
        if trainable is None:
            trainable = synchronization is not VariableSynchronization.ON_READ
        # Keras takes only an initializer while it infers shapes.
        super().__init__(
            lambda *_, **__: value,
            value.shape,
            value.dtype,
            trainable,
            autocast=False,
            name=(name or "Variable").replace("/", "_"),
        )
        self._full_name = f"{self.path.removesuffix(self._name)}{name or 'Variable'}:0"
        self.constraint = constraint
        made.count += 1

    @property
    def name(self) -> str:
        return self._full_name

    @property
    def dtype(self) -> DType:
        return DType(self._dtype)

    @property
    def device(self) -> str:
        return _tensor.device_name(self.__surefit_variable__().device)

    def read_value(self) -> Tensor:
        return dense(self)

    # It is a method to TensorFlow's scripts, and a tensor to Keras.
    value = property(_tensor.for_scripts(lambda self: self.read_value, keras.Variable.stored_value))
    __surefit_tensor__ = keras.Variable.stored_value

    def is_initialized(self, name: Any = None) -> Tensor:
        return dense(True)

    def sparse_read(self, indices: Any, name: Any = None) -> Tensor:
        return gather(self, indices)

    def gather_nd(self, indices: Any, name: Any = None) -> Tensor:
        return gather_nd(self, indices)

    # One thread at a time changes a variable, so `use_locking` has nothing to do.
    def assign(
        self, value: Any, use_locking: Any = None, name: Any = None, read_value: bool = True
    ) -> Any:
        value = dense(value, self._dtype)
        if value.shape != self.shape:
            raise ValueError(
                f"the variable {self.name!r} has the shape {self.shape}, which never changes in "
                f"Surefit, and cannot take a value of the shape {value.shape}"
            )
        super().assign(value)
        return self if read_value else None

    def assign_add(self, delta: Any, *args: Any, **options: Any) -> Any:
        return self.assign(self.value + dense(delta, self._dtype), *args, **options)

    def assign_sub(self, delta: Any, *args: Any, **options: Any) -> Any:
        return self.assign(self.value - dense(delta, self._dtype), *args, **options)

    scatter_nd_update, scatter_update = _scattering(None)
    scatter_nd_add, scatter_add = _scattering("add")
    scatter_nd_sub, scatter_sub = _scattering("add", operator.neg)
    scatter_nd_max, scatter_max = _scattering("max")
    scatter_nd_min, scatter_min = _scattering("min")
    scatter_mul = _scattering("mul")[1]

    def scatter_div(self, sparse_delta: Any, use_locking: Any = None, name: Any = None) -> Any:
        rows, factors = sparse_delta.indices[..., None], dense(sparse_delta.values, self._dtype)
        divisors = core.scatter_update(_engine.ones_like(self.value), rows, factors, "mul")
        return self.assign(self / divisors)

    def __getitem__(self, key: Any) -> Tensor:
        """The part has a method `assign`, which writes to the variable."""
        part: Tensor = self.value[key]

        def assign(value: Any) -> Any:
            places = _engine.arange(math.prod(self.shape)).reshape(self.shape)[key]
            updates = _engine.broadcast_to(dense(value, self._dtype), places.shape).reshape(-1)
            flat = core.scatter_update(self.value.reshape(-1), places.reshape(-1, 1), updates)
            return self.assign(flat.reshape(self.shape))

        vars(part)["assign"] = assign
        return part

    def __truediv__(self, other: Any) -> Tensor:
        return divide(self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return divide(other, self)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return int(self.value.__index__())

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable, (self.value, self.trainable, True, None, self._name)

    def __repr__(self) -> str:
        with _engine.EagerScope():
            elements = _tensor.numpy_text(self.value, repr if self.ndim else format)
        return (
            f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype}, numpy={elements}>"
        )

    def get_shape(self) -> Any:
        return self.shape

    def ref(self) -> _tensor.Reference:
        return _tensor.Reference(self)

    set_shape = _tensor.set_shape
