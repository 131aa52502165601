"""Gaussian elimination and determinants, which `keras.ops.numpy` and `keras.ops.linalg` share."""

from keras_surefit.src.ops._support import Array, Tensor, engine, floats, in_floats
from keras_surefit.src.ops.numpy.indexing import diagonal


def square_matrices(name: str, a: Array) -> Tensor:
    x = floats(a)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"{name}: expected square matrices, got shape {x.shape}")
    return x


def eliminate(a: Tensor, columns: int) -> tuple[Tensor, Tensor]:
    """LU with row pivots over the first `columns`, and the row that each round swapped in."""
    rows, places = engine.arange(a.shape[-2])[:, None], engine.arange(a.shape[-1])
    pivots = []
    for k in range(columns):
        best = engine.argmax(engine.abs(a[..., k:, k : k + 1]), -2, True) + k
        order = engine.where(rows == k, best, engine.where(rows == best, k, rows))
        a = engine.take_along_axis(a, order, -2)
        pivot_row = a[..., k : k + 1, :]
        pivot = pivot_row[..., k : k + 1]
        factors = a[..., k : k + 1] / engine.where(pivot, pivot, 1.0)
        below = engine.where(places == k, factors, a - factors * pivot_row)
        a = engine.where((rows > k) & (places >= k), below, a)
        pivots.append(best[..., 0])
    return a, engine.concatenate(pivots, -1)


@in_floats(1)
def lu_factor(x: Array) -> tuple[Tensor, Tensor]:
    a = floats(x)
    return eliminate(a, min(a.shape[-2:]))


def _pivots_and_parity(name: str, a: Array) -> tuple[Tensor, Tensor]:
    factors, swaps = lu_factor(square_matrices(name, a))
    parity = engine.sum(swaps != engine.arange(swaps.shape[-1]), -1) % 2
    return diagonal(factors, 0, -2, -1), 1 - 2 * parity


@in_floats(1)
def det(a: Array) -> Tensor:
    pivots, sign = _pivots_and_parity("det", a)
    return sign * engine.prod(pivots, -1)


@in_floats(1)
def slogdet(a: Array) -> tuple[Tensor, Tensor]:
    pivots, sign = _pivots_and_parity("slogdet", a)
    return sign * engine.prod(engine.sign(pivots), -1), engine.sum(engine.log(abs(pivots)), -1)
