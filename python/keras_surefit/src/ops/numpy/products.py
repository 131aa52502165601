"""Matrix and tensor products, all by way of the engine's matmul."""

import functools
import math
import string
from typing import Any

from keras_surefit.src.ops._support import (
    Array,
    Tensor,
    axes_of,
    common_dtype,
    cut,
    engine,
    in_floats,
    promoted,
    tensor,
)
from keras_surefit.src.ops.numpy.arithmetic import multiply
from keras_surefit.src.ops.numpy.indexing import diagonal
from keras_surefit.src.ops.numpy.layout import moveaxis, ravel, reshape, squeeze

Term = tuple[Tensor, str]  # An operand of einsum, and a letter for each of its axes.


def _product(a: Tensor, b: Tensor) -> Tensor:
    """The engine's product, in which small integers give int32."""
    inner = a.shape[-1] if a.ndim and b.ndim else 0
    if a.dtype != "int8" or b.dtype != "int8" or not inner or inner != b.shape[-min(b.ndim, 2)]:
        return engine.matmul(a, b)
    # Quantized layers: float32 products are many times faster, and exact for this many terms.
    a, b, run = tensor(a, "float32"), tensor(b, "float32"), 2**24 // 128**2
    parts = [
        tensor(cut(a, -1, k, k + run) @ cut(b, -min(b.ndim, 2), k, k + run), "int32")
        for k in range(0, inner, run)
    ]
    return functools.reduce(engine.add, parts)


def _accumulated(result: Tensor, given: list[Tensor]) -> Tensor:
    """Keras's `matmul` and `einsum` give int32 for int8, and otherwise the promoted dtype."""
    quantized = all(x.dtype == "int8" for x in given)
    return tensor(result, "int32" if quantized else common_dtype(*given))


def matmul(x1: Array, x2: Array) -> Tensor:
    a, b = tensor(x1), tensor(x2)
    return _accumulated(_product(*promoted(a, b)), [a, b])


def _parse(subscripts: str, operands: list[Tensor]) -> tuple[list[Term], str]:
    """The terms and the output, with every ellipsis spelled out in unused letters."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = left.split(",")
    if len(inputs) != len(operands):
        raise ValueError(
            f"einsum: {subscripts!r} names {len(inputs)} operands, got {len(operands)}"
        )
    if not arrow:
        once = sorted(c for c in left if c.isalpha() and left.count(c) == 1)
        output = "..." + "".join(once)
    spare = "".join(c for c in string.ascii_letters if c not in subscripts)
    terms, widest = [], 0
    for x, letters in zip(operands, inputs, strict=True):
        hidden = max(x.ndim - len(letters) + 3, 0) if "..." in letters else 0
        widest = max(widest, hidden)
        spelled = letters.replace("...", spare[:hidden][::-1], 1)
        if len(spelled) != x.ndim or not set(spelled) <= set(string.ascii_letters):
            raise ValueError(f"einsum: {letters!r} does not describe an operand of shape {x.shape}")
        terms.append((x, spelled))
    output = output.replace("...", spare[:widest][::-1], 1)
    if len(set(output)) != len(output) or set(output) - {c for _, axes in terms for c in axes}:
        raise ValueError(f"einsum: the output of {subscripts!r} repeats or invents a letter")
    return terms, output


def _reduced(term: Term, needed: str) -> Term:
    """The term with each letter once, and summed over the letters that are not needed."""
    x, letters = term
    for letter in dict.fromkeys(letters):
        while letters.count(letter) > 1:
            x = diagonal(x, 0, letters.index(letter), letters.rindex(letter))
            letters = "".join(letters.replace(letter, "", 1).rsplit(letter, 1)) + letter
    summed = [axis for axis, letter in enumerate(letters) if letter not in needed]
    if summed:
        x = engine.sum(x, summed)
    return x, "".join(letter for letter in letters if letter in needed)


def _grouped(term: Term, groups: list[str]) -> Tensor:
    """The term with one axis for each group of letters."""
    x, letters = term
    order = [letters.index(letter) for group in groups for letter in group]
    shape = [math.prod(x.shape[letters.index(letter)] for letter in group) for group in groups]
    return reshape(x if order == sorted(order) else engine.transpose(x, order), shape)


def _contract(first: Term, second: Term, needed: str) -> Term:
    first = _reduced(first, needed + second[1])
    second = _reduced(second, needed + first[1])
    (a, left), (b, right) = first, second
    lengths = dict(zip(left + right, [*a.shape, *b.shape], strict=True))
    batch = "".join(c for c in left if c in right and c in needed)
    inner = "".join(c for c in left if c in right and c not in needed)
    rows = "".join(c for c in left if c not in right)
    columns = "".join(c for c in right if c not in left)
    if rows and columns and needed.index(rows[-1]) > needed.index(columns[-1]):
        # The other way round, the product is laid out as it is wanted, and is read along its rows.
        first, second, rows, columns = second, first, columns, rows
    a, b = _grouped(first, [*batch, rows, inner]), _grouped(second, [*batch, inner, columns])
    product = _product(a, b) if inner or a.dtype == "int8" else multiply(a, b)
    letters = batch + rows + columns
    return reshape(product, [lengths[letter] for letter in letters]), letters


def einsum(subscripts: str, *operands: Array, **kwargs: Any) -> Tensor:
    """Contracts from left to right. Hints such as `optimize` change no result, and are ignored."""
    given = [tensor(x) for x in operands]
    terms, output = _parse(subscripts, promoted(*given))
    lengths: dict[str, int] = {}
    for x, letters in terms:
        for letter, length in zip(letters, x.shape, strict=True):
            if length != 1 and lengths.setdefault(letter, length) != length:
                shapes = ", ".join(str(x.shape) for x, _ in terms)
                raise ValueError(f"einsum: the shapes {shapes} do not fit {subscripts!r}")
    # An axis of size 1 broadcasts against a longer one, which is the same as not having it.
    for i, (x, letters) in enumerate(terms):
        spread = [axis for axis, c in enumerate(letters) if x.shape[axis] != lengths.get(c, 1)]
        if spread:
            terms[i] = (
                squeeze(x, spread),
                "".join(c for k, c in enumerate(letters) if k not in spread),
            )
    result = terms[0]
    for i in range(1, len(terms)):
        result = _contract(result, terms[i], output + "".join(axes for _, axes in terms[i + 1 :]))
    return _accumulated(_grouped(_reduced(result, output), list(output)), given)


def tensordot(x1: Array, x2: Array, axes: Any = 2) -> Tensor:
    a, b = promoted(x1, x2)
    if isinstance(axes, int):
        axes = list(range(-axes, 0)), list(range(axes))
    left, right = axes_of("tensordot", axes[0], a.ndim), axes_of("tensordot", axes[1], b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(f"tensordot: axes {left} of {a.shape} and {right} of {b.shape} differ")
    first, second = string.ascii_letters[: a.ndim], list(string.ascii_letters[a.ndim :][: b.ndim])
    for i, j in zip(left, right, strict=True):
        second[j] = first[i]
    kept = "".join(c for c in [*first, *second] if (c in first) != (c in second))
    return tensor(_contract((a, first), (b, "".join(second)), kept)[0], a.dtype)


def dot(x1: Array, x2: Array) -> Tensor:
    a, b = tensor(x1), tensor(x2)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else multiply(a, b)


def inner(x1: Array, x2: Array) -> Tensor:
    a, b = tensor(x1), tensor(x2)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else multiply(a, b)


def vdot(x1: Array, x2: Array) -> Tensor:
    return dot(ravel(x1), ravel(x2))


def outer(x1: Array, x2: Array) -> Tensor:
    return multiply(ravel(x1)[:, None], ravel(x2))


def kron(x1: Array, x2: Array) -> Tensor:
    a, b = tensor(x1), tensor(x2)
    left, right = ([1] * (max(a.ndim, b.ndim) - x.ndim) + list(x.shape) for x in (a, b))
    blocks = multiply(
        reshape(a, [n for length in left for n in (length, 1)]),
        reshape(b, [n for length in right for n in (1, length)]),
    )
    return reshape(blocks, [m * n for m, n in zip(left, right, strict=True)])


def cross(
    x1: Array, x2: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = promoted(moveaxis(x1, axisa, 0), moveaxis(x2, axisb, 0))
    if not {a.shape[0], b.shape[0]} <= {2, 3}:
        raise ValueError(f"cross: vectors have 2 or 3 elements, got {a.shape[0]} and {b.shape[0]}")
    if a.shape[0] == b.shape[0] == 2:
        return a[0] * b[1] - a[1] * b[0]
    u, v = ([x[0], x[1], x[2] if x.shape[0] == 3 else engine.zeros_like(x[0])] for x in (a, b))
    return engine.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


@in_floats(2)
def correlate(x1: Array, x2: Array, mode: str = "valid") -> Tensor:
    a, b = tensor(x1), tensor(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"correlate: expected two vectors, got shapes {a.shape} and {b.shape}")
    if a.shape[0] < b.shape[0]:
        return correlate(b, a, mode)[::-1]
    n = b.shape[0]
    widths = {"valid": (0, 0), "same": (n // 2, (n - 1) // 2), "full": (n - 1, n - 1)}
    if mode not in widths:
        raise ValueError(f'correlate: mode must be "valid", "same" or "full", got {mode!r}')
    return ravel(engine.conv(engine.pad(a, [widths[mode]])[None, :, None], b[:, None, None]))


@in_floats(1)
def corrcoef(x: Array) -> Tensor:
    centred = x - engine.mean(x, -1, True)
    unit = centred * engine.rsqrt(engine.sum(engine.square(centred), -1, True))
    return engine.clip(inner(unit, unit), -1.0, 1.0)
