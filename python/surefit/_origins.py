"""What a tensor was before it lost digits, for the operations that need them.

A 16-bit float cannot tell token 2049 from 2048, nor a probability of 0.999 from 1. So a tensor may
carry an origin, which gives its elements again in an exact form. Operations that only move elements
pass the origin on. Nothing is computed until a form is asked for, and then they are repeated on it.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, cast

from surefit import _engine
from surefit._engine import Tensor

# The value before it was rounded, and the logarithm and the logit of a probability.
Form = Literal["unrounded", "log", "logit"]
Forms = frozenset[Form]
Function = TypeVar("Function", bound=Callable[..., Any])
_Computed = dict[int, Any]  # By the id of a tensor or a function, so that shared parts run once.

HALVES = ("float16", "bfloat16")
UNROUNDED: Forms = frozenset({"unrounded"})
_ALL: Forms = frozenset({"unrounded", "log", "logit"})
_MOST_STEPS = 48  # An origin keeps its inputs alive, so a loop must not extend one for ever.
_EPSILON = 1e-7  # Keras's cross-entropies clip probabilities by this.
_EXACT_IN_HALVES = 256


class Origin(NamedTuple):
    forms: Forms
    compute: Callable[[Form, _Computed], Any]
    steps: int = 0
    axis: int | None = None  # Counted from the end: the one along which probabilities sum to 1.


def origin_of(x: Any) -> Origin | None:
    return x.__dict__.get("_origin") if type(x) is Tensor else None


def remember(
    x: Tensor, forms: Iterable[Form], compute: Callable[[Form], Tensor], axis: int | None = None
) -> Tensor:
    x.__dict__["_origin"] = Origin(frozenset(forms), lambda form, _: compute(form), axis=axis)
    return x


def recover(x: Any, form: Form) -> Tensor | None:
    origin = origin_of(x)
    return origin.compute(form, {}) if origin and form in origin.forms else None


def unrounded(x: Any) -> Any:
    exact = recover(x, "unrounded")
    return x if exact is None else exact


def widened(x: Any) -> Any:
    return _engine.cast(x, "float32") if type(x) is Tensor and x.dtype in HALVES else x


def restored(x: Any) -> Any:
    """A 16-bit float in float32, with the digits that its origin has. Anything else as it is."""
    if type(x) is not Tensor or x.dtype not in HALVES:
        return x
    return pass_on(_engine.cast(unrounded(x), "float32"), [x], lambda same: same, in_order=True)


def from_probabilities(p: Any, form: Form) -> Tensor:
    """The logarithm or the logit, where nothing better than the probabilities is known."""
    if form == "log":
        return _engine.log(_engine.maximum(widened(p), _EPSILON))
    p = _engine.clip(widened(p), _EPSILON, 1 - _EPSILON)
    return _engine.log(p) - _engine.log1p(-p)


def _in_form(x: Any, form: Form, computed: _Computed) -> Any:
    if (origin := origin_of(x)) is None or form not in origin.forms:
        return widened(x) if form == "unrounded" else from_probabilities(unrounded(x), form)
    if id(x) not in computed:
        computed[id(x)] = origin.compute(form, computed)
    return computed[id(x)]


def pass_on(
    result: Any,
    parts: Sequence[Any],
    repeat: Callable[..., Any],
    forms: Forms = _ALL,
    in_order: bool = False,
) -> Any:
    """Gives an origin to `result`, the tensor or list of tensors that `repeat(*parts)` gives.

    `in_order` says that the elements keep their order, as in a reshape or a cast.
    """
    origins = [origin for origin in map(origin_of, parts) if origin]
    if not origins:
        return result
    forms &= frozenset().union(*(origin.forms for origin in origins))
    steps = 1 + max(origin.steps for origin in origins)
    if not forms or steps > _MOST_STEPS:
        return result

    def compute(index: int | None, form: Form, computed: _Computed) -> Any:
        if id(repeat) not in computed:
            computed[id(repeat)] = repeat(*(_in_form(x, form, computed) for x in parts))
        return computed[id(repeat)] if index is None else computed[id(repeat)][index]

    for index, x in enumerate(result) if isinstance(result, list) else [(None, result)]:
        if "float" in x.dtype and not any(x is part for part in parts):
            axis = origins[0].axis if in_order else None
            if axis is not None and x.shape[axis:] != parts[0].shape[axis:]:
                axis = None
            x.__dict__["_origin"] = Origin(forms, functools.partial(compute, index), steps, axis)
    return result


def moving(
    *names: str, forms: Forms = _ALL, in_order: bool = False
) -> Callable[[Function], Function]:
    """For a function that only moves the elements of the named arguments, or of lists of them."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            if not _has_origin(args) and not _has_origin(kwargs.values()):
                return result
            arguments = signature.bind(*args, **kwargs).arguments
            moved = {name: arguments.pop(name) for name in names if name in arguments}
            counts = {name: len(x) for name, x in moved.items() if _is_tensor_list(x)}
            order = list(moved)

            def repeat(*parts: Any) -> Any:
                rest = iter(parts)
                for_names = {
                    name: [next(rest) for _ in range(counts[name])]
                    if name in counts
                    else next(rest)
                    for name in order
                }
                return function(**arguments, **for_names)

            parts = [x for given in moved.values() for x in _parts(given)]
            return pass_on(result, parts, repeat, forms, in_order)

        return cast(Function, call)

    return decorate


def _has_origin(values: Iterable[Any]) -> bool:
    """Every eager operation that moves elements pays for this, so it makes few calls."""
    for x in values:
        if type(x) is Tensor:
            if "_origin" in x.__dict__:
                return True
        elif isinstance(x, list | tuple) and Tensor in map(type, x) and _has_origin(x):
            return True
    return False


def _is_tensor_list(x: Any) -> bool:
    return isinstance(x, list | tuple) and Tensor in map(type, x)


def _parts(x: Any) -> Sequence[Any]:
    return x if _is_tensor_list(x) else (x,)


def computing(function: Function) -> Function:
    """For arithmetic that is done on ids, such as adding an offset."""

    @functools.wraps(function)
    def call(*operands: Any, **options: Any) -> Any:
        result = function(*operands, **options)
        if not _has_origin(operands) or any(map(_is_rounded, operands)):
            return result

        def repeat(*exact: Any) -> Any:
            wide = [_engine.cast(x, "int64") if _is_integer(x) else x for x in exact]
            return function(*wide, **options)

        return pass_on(result, operands, repeat, UNROUNDED)

    return cast(Function, call)


def comparing(function: Function) -> Function:
    """For a comparison, which takes ids exactly if they meet integers that 16 bits may not hold."""

    def is_id(x: Any) -> bool:
        return _is_integer(x) or (
            type(x) in (int, float) and abs(x) >= _EXACT_IN_HALVES and x % 1 == 0
        )

    @functools.wraps(function)
    def call(x1: Any, x2: Any) -> Any:
        if origin_of(x1) and is_id(x2):
            x1 = unrounded(x1)
        elif origin_of(x2) and is_id(x1):
            x2 = unrounded(x2)
        return function(x1, x2)

    return cast(Function, call)


def _is_integer(x: Any) -> bool:
    return type(x) is Tensor and "int" in x.dtype


def _is_rounded(x: Any) -> bool:
    """Whether it is a 16-bit float whose lost digits cannot be had."""
    origin = origin_of(x)
    is_half = type(x) is Tensor and x.dtype in HALVES
    return is_half and x.ndim > 0 and not (origin and "unrounded" in origin.forms)
