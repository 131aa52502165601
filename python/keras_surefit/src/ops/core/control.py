"""Control flow. A compiled step has none, so loops unroll and a traced condition selects."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree

from keras_surefit.src.ops.core.indexing import unstack
from keras_surefit.src.ops.core.tensors import convert_to_tensor
from keras_surefit.src.ops.core.variable import tentatively
from surefit import Tensor, _engine
from surefit._origins import moving

Function = Callable[..., Any]


def cond(pred: Any, true_fn: Function, false_fn: Function) -> Any:
    """If `pred` is traced, both branches run, and it selects among results and assignments."""
    pred = convert_to_tensor(pred, "bool")
    if not pred.is_traced:
        return true_fn() if pred else false_fn()
    pred = pred.reshape(())
    # A result that is a variable is read before the branch's assignments are undone.
    with tentatively() as if_true:
        true_result = _tensors(true_fn())
    with tentatively() as if_false:
        false_result = _tensors(false_fn())
    for key, (variable, _) in (if_true | if_false).items():
        unchanged = variable, variable.stored_value()
        values = [branch.get(key, unchanged)[1] for branch in (if_true, if_false)]
        variable.assign(_engine.where(pred, *values))

    def select(a: Tensor | None, b: Tensor | None) -> Tensor | None:
        if a is None and b is None:
            return None
        if a is None or b is None or a.shape != b.shape:
            # The result's shape depends on the condition, which this then fails to read.
            return a if pred else b
        return _engine.where(pred, a, b)

    return tree.map_structure(select, true_result, false_result)


def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Any:
    index = convert_to_tensor(index, "int32")
    if not index.is_traced:
        return branches[max(0, min(int(index), len(branches) - 1))](*operands)

    def starting_at(first: int) -> Any:
        branch = functools.partial(branches[first], *operands)
        if first == len(branches) - 1:
            return branch()
        return cond(index <= first, branch, lambda: starting_at(first + 1))

    return starting_at(0)


def while_loop(
    cond: Function, body: Function, loop_vars: Any, maximum_iterations: int | None = None
) -> Any:
    """Reads the condition's value, so a step that has such a loop runs eagerly."""
    several = isinstance(loop_vars, tuple | list)
    state = _tensors(tuple(loop_vars) if several else (loop_vars,))
    done = 0
    while (maximum_iterations is None or done < maximum_iterations) and cond(*state):
        result = body(*state)
        state = tuple(result) if isinstance(result, tuple | list) else (result,)
        done += 1
    return state if several else state[0]


def fori_loop(lower: Any, upper: Any, body_fun: Function, init_val: Any) -> Any:
    value = init_val
    for i in range(int(lower), int(upper)):
        value = body_fun(i, value)
    return value


def scan(
    f: Function,
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    if not isinstance(unroll, bool) and (not isinstance(unroll, int) or unroll < 1):
        raise ValueError(f"`unroll` must be an positive integer or boolean. Received: {unroll}")
    if xs is None and length is None:
        raise ValueError("Got no `xs` to scan over and `length` not provided.")
    steps = [None] * int(length or 0) if xs is None else rows_of(xs)
    if length is not None and len(steps) != length:
        raise ValueError(f"scan: `length` is {length}, but `xs` has {len(steps)} rows")
    carry, outputs = _tensors(init), []
    for step in reversed(steps) if reverse else steps:
        carry, output = f(carry, step)
        outputs.append(output)
    return carry, stacked(outputs[::-1] if reverse else outputs)


def map(f: Function, xs: Any) -> Any:
    return stacked([f(row) for row in rows_of(xs)])


def vectorized_map(function: Function, elements: Any) -> Any:
    return map(function, elements)


def associative_scan(f: Function, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """Each round combines every element with the one twice as far back as in the last round."""
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    elems = _tensors(elems)
    sizes = [x.shape[axis] for x in tree.flatten(elems)]
    if len(set(sizes)) > 1:
        raise ValueError(
            f"Array inputs to associative_scan must have the same first dimension. (saw: {sizes})"
        )

    def part(nest: Any, start: int | None, stop: int | None, step: int = 1) -> Any:
        return tree.map_structure(
            lambda x: _engine.slice(x, [(None, None, 1)] * (axis % x.ndim) + [(start, stop, step)]),
            nest,
        )

    if reverse:
        elems = part(elems, None, None, -1)
    reach = 1
    while reach < sizes[0]:
        joined = tree.flatten(f(part(elems, None, -reach), part(elems, reach, None)))
        pairs = zip(tree.flatten(part(elems, None, reach)), joined, strict=True)
        elems = tree.pack_sequence_as(elems, [_engine.concatenate(pair, axis) for pair in pairs])
        reach *= 2
    return part(elems, None, None, -1) if reverse else elems


def rows_of(nest: Any, axis: int = 0) -> list[Any]:
    """A nest like this one for each position along an axis that its tensors share."""
    columns = [unstack(x, axis=axis) for x in tree.flatten(nest)]
    if len({len(column) for column in columns}) > 1:
        raise ValueError(
            f"tensors that are looped over together must have one size along axis {axis}, "
            f"got {[len(column) for column in columns]}"
        )
    return [tree.pack_sequence_as(nest, list(row)) for row in zip(*columns, strict=True)]


def stacked(nests: Sequence[Any], axis: int = 0) -> Any:
    """The reverse of `rows_of`. None stays None."""
    if not nests:
        raise ValueError("a loop over no rows has no output whose shape could be known")
    return tree.map_structure(
        lambda *parts: None if parts[0] is None else _stack(_tensors(parts), axis), *nests
    )


@moving("parts")
def _stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return _engine.stack(parts, axis)


def _tensors(nest: Any) -> Any:
    return tree.map_structure(lambda x: None if x is None else convert_to_tensor(x), nest)
