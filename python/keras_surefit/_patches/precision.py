"""Places where Keras computes with too few digits: sums in 16 bits, and float64 in float32."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from keras_surefit._patches._tools import replace_function

_HALVES = ("float16", "bfloat16")
_given_float64: ContextVar[bool] = ContextVar("given_float64", default=False)


def _keep_float64(module: Any) -> None:
    """`result_type` narrows it, so that some float64 layers would compute in float32.

    Anywhere else it must narrow, as the data does: there it comes from NumPy's constants.
    """
    narrowed = module._lattice_result_type

    def is_asked_for() -> bool:
        # These import the backend.
        from keras.src.backend.common.global_state import get_global_attribute
        from keras.src.dtype_policies.dtype_policy import dtype_policy

        callers = [scope.caller for scope in get_global_attribute("name_scope_stack") or []]
        layers = [x.compute_dtype for x in callers if hasattr(x, "compute_dtype")]
        asked = module.config.floatx(), dtype_policy().name, *layers[-1:]
        return _given_float64.get() or "float64" in asked

    def result_type(*dtypes: Any) -> Any:
        return "float64" if "float64" in dtypes and is_asked_for() else narrowed(*dtypes)

    module._lattice_result_type = result_type


def _normalize_in_float64(module: Any) -> None:
    """The same holds for a float64 tensor that is normalized outside any layer."""
    from surefit import Tensor

    def keeping_float64(by_keras: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(by_keras)
        def normalize(x: Any, *args: Any, **kwargs: Any) -> Any:
            token = _given_float64.set(isinstance(x, Tensor) and x.dtype == "float64")
            try:
                return by_keras(x, *args, **kwargs)
            finally:
                _given_float64.reset(token)

        return normalize

    module._layer_normalization = keeping_float64(module._layer_normalization)
    module._rms_normalization = keeping_float64(module._rms_normalization)


def _in_float32(function: Callable[..., Any], rounds: bool = True) -> Callable[..., Any]:
    """`function` of 16-bit arguments, computed in float32. With `rounds` its result is 16-bit."""
    from keras.src import backend, tree

    def is_half(x: Any) -> bool:
        return (backend.is_tensor(x) or isinstance(x, backend.Variable)) and x.dtype in _HALVES

    def converted(x: Any, dtype: str) -> Any:
        result = backend.cast(x, dtype)
        if (mask := backend.get_keras_mask(x)) is not None:
            backend.set_keras_mask(result, mask)
        return result

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        halves = [x.dtype for x in tree.flatten((args, kwargs)) if is_half(x)]
        if not halves:
            return function(*args, **kwargs)
        args, kwargs = tree.map_structure(
            lambda x: converted(x, "float32") if is_half(x) else x, (args, kwargs)
        )
        result = function(*args, **kwargs)
        return converted(result, halves[0]) if rounds else result

    return call


def _widening(*names: str, rounds: bool = True) -> Callable[[Any], None]:
    """The patch for a module's functions, and for its methods given as "Class.method"."""

    def patch(module: Any) -> None:
        for owner, _, name in (path.rpartition(".") for path in names):
            holder = getattr(module, owner) if owner else module
            replace_function(holder, name, _in_float32(getattr(holder, name), rounds))

    return patch


def _default_to_float32(kind: Any, position: int) -> None:
    """With a 16-bit floatx, a loss or a metric would stop counting at 256 or 2,048."""
    from keras.src.backend.config import floatx

    by_keras = kind.__init__

    @functools.wraps(by_keras)
    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        if floatx() in _HALVES and len(args) <= position and kwargs.get("dtype") is None:
            kwargs["dtype"] = "float32"
        by_keras(self, *args, **kwargs)

    kind.__init__ = initialize


def _reduce_losses_in_float32(module: Any) -> None:
    _default_to_float32(module.Loss, position=2)
    by_keras = module.reduce_weighted_values

    @functools.wraps(by_keras)
    def reduce_weighted_values(values: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        if dtype not in _HALVES:
            return by_keras(values, *args, dtype=dtype, **kwargs)
        return module.ops.cast(by_keras(values, *args, dtype="float32", **kwargs), dtype)

    module.reduce_weighted_values = reduce_weighted_values


def _clip_in_float32(module: Any) -> None:
    _widening("BaseOptimizer._clip_by_norm")(module)
    by_keras = module.clip_by_global_norm
    widely = _in_float32(by_keras, rounds=False)

    @functools.wraps(by_keras)
    def clip_by_global_norm(value_list: list[Any], clip_norm: float) -> list[Any]:
        pairs = zip(widely(value_list, clip_norm), value_list, strict=True)
        return [x if x is None else module.ops.cast(x, given.dtype) for x, given in pairs]

    module.clip_by_global_norm = clip_by_global_norm


PATCHES = {
    "keras.src.backend.common.dtypes": _keep_float64,
    "keras.src.ops.nn": _normalize_in_float64,
    "keras.src.constraints.constraints": _widening(
        "MaxNorm.__call__", "MinMaxNorm.__call__", "UnitNorm.__call__"
    ),
    "keras.src.layers.merging.average": _widening("Average._merge_function"),
    "keras.src.layers.pooling.global_average_pooling1d": _widening("GlobalAveragePooling1D.call"),
    "keras.src.losses.loss": _reduce_losses_in_float32,
    # Each of these has a sum, a square or a quotient on its way that is larger than its result.
    "keras.src.losses.losses": _widening(
        "circle",
        "dice",
        "huber",
        "kl_divergence",
        "mean_absolute_percentage_error",
        "mean_squared_error",
        "tversky",
    ),
    "keras.src.metrics.metric": lambda module: _default_to_float32(module.Metric, position=0),
    "keras.src.metrics.reduction_metrics": _widening(
        "MeanMetricWrapper.update_state", rounds=False
    ),
    "keras.src.optimizers.base_optimizer": _clip_in_float32,
    # A penalty stays in float32, since Keras divides it by the batch size only afterwards.
    "keras.src.regularizers.regularizers": _widening(
        "L1.__call__",
        "L1L2.__call__",
        "L2.__call__",
        "OrthogonalRegularizer.__call__",
        rounds=False,
    ),
}
