"""Reading images at computed coordinates."""

import itertools
from collections.abc import Sequence
from typing import Any

from keras_surefit.src.ops import linalg
from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import Array, Tensor, engine, is_float, tensor, widened
from keras_surefit.src.ops.image.layout import as_batch, require_choice
from keras_surefit.src.ops.image.pixels import gaussian_blur

_ORDERS = {"nearest": 0, "bilinear": 1}
_FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")


def _round_away(x: Tensor) -> Tensor:
    return engine.sign(x) * engine.floor(abs(x) + 0.5)


def _inside(place: Tensor, size: int, fill_mode: str) -> Tensor:
    if fill_mode == "wrap":
        return place % size
    if fill_mode == "reflect":  # c b a | a b c
        return engine.minimum(place % (2 * size), (-1 - place) % (2 * size))
    if fill_mode == "mirror" and size > 1:  # c b | a b c
        return engine.minimum(place % (2 * size - 2), -place % (2 * size - 2))
    return engine.clip(place, 0, size - 1)


def _sample(
    x: Tensor, coordinates: Sequence[Tensor], order: int, fill_mode: str, fill_value: Array
) -> Tensor:
    """Reads [batch, axes..., channels] at one [batch or 1, points...] coordinate per axis."""
    require_choice("fill_mode", fill_mode, _FILL_MODES)
    batch, *lengths, channels = x.shape
    neighbours: list[list[tuple[Tensor, Any]]] = []
    for given in coordinates:
        coordinate = tensor(given, "float64") if x.dtype == "float64" else given
        whole = engine.floor(coordinate) if order else _round_away(coordinate)
        place, share = tensor(whole, "int32"), (coordinate - whole)[..., None]
        neighbours.append([(place, 1 - share), (place + 1, share)] if order else [(place, 1)])
    rows = ops.reshape(x, [x.size // channels, channels])
    fill = tensor(fill_value, x.dtype)
    total = tensor(0, x.dtype)
    for corner in itertools.product(*neighbours):
        row = ops.reshape(engine.arange(batch), [batch] + [1] * (coordinates[0].ndim - 1))
        weight, valid = 1, tensor(True)
        for (place, part), length in zip(corner, lengths, strict=True):
            inside = _inside(place, length, fill_mode)
            row, weight, valid = row * length + inside, weight * part, valid & (inside == place)
        values = engine.gather(rows, row)
        if fill_mode == "constant":
            values = engine.where(valid[..., None], values, fill)
        total = total + values * weight
    return tensor(_round_away(total) if is_float(total) and not is_float(x) else total, x.dtype)


def map_coordinates(
    inputs: Array,
    coordinates: Array,
    order: int,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
) -> Tensor:
    x, coordinates = tensor(inputs), widened(coordinates)
    if coordinates.shape[:1] != (x.ndim,):
        raise ValueError(
            "First dim of `coordinates` must be the same as the rank of `inputs`, "
            f"got shapes {coordinates.shape} and {x.shape}"
        )
    if coordinates.ndim < 2:
        raise ValueError(
            f"Invalid coordinates rank: expected at least rank 2, got {coordinates.shape}"
        )
    require_choice("order", order, (0, 1))
    places = engine.split(coordinates, x.ndim)
    return _sample(x[None, ..., None], places, order, fill_mode, fill_value)[0, ..., 0]


def _order(interpolation: str) -> int:
    require_choice("interpolation", interpolation, _ORDERS)
    return _ORDERS[interpolation]


def _grid(images: Tensor) -> tuple[Tensor, Tensor]:
    return engine.arange(images.shape[1])[:, None], engine.arange(images.shape[2])


def _project(images: Tensor, transform: Tensor) -> list[Tensor]:
    """The row and column that each pixel is read from, under [..., 8] projective transforms."""
    t = engine.split(ops.reshape(transform, [-1, 1, 8]), 8, -1)
    y, x = _grid(images)
    depth = t[6] * x + t[7] * y + 1
    return [(t[3] * x + t[4] * y + t[5]) / depth, (t[0] * x + t[1] * y + t[2]) / depth]


def affine_transform(
    images: Array,
    transform: Array,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    x, restore = as_batch(images, data_format)
    transform = widened(transform)
    if transform.ndim not in (1, 2):
        raise ValueError(
            "Invalid transform rank: expected rank 1 (single transform) or rank 2 (batch of "
            f"transforms). Received input with shape: transform.shape={transform.shape}"
        )
    return restore(_sample(x, _project(x, transform), _order(interpolation), fill_mode, fill_value))


def compute_homography_matrix(start_points: Array, end_points: Array) -> Tensor:
    """The [..., 8] transform that takes each of four end points to its start point."""
    start, end = widened(start_points), widened(end_points)
    plain = engine.concatenate([end, engine.ones_like(end[..., :1])], -1)
    nothing = engine.zeros_like(plain)
    for_x = engine.concatenate([plain, nothing, -start[..., :1] * end], -1)
    for_y = engine.concatenate([nothing, plain, -start[..., 1:] * end], -1)
    wanted = engine.concatenate([start[..., :1], start[..., 1:]], -2)
    return linalg.solve(engine.concatenate([for_x, for_y], -2), wanted)[..., 0]


def perspective_transform(
    images: Array,
    start_points: Array,
    end_points: Array,
    interpolation: str = "bilinear",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    x, restore = as_batch(images, data_format)
    start, end = widened(start_points), widened(end_points)
    for name, points in (("start_points", start), ("end_points", end)):
        if points.shape[-2:] != (4, 2) or points.ndim > 3:
            raise ValueError(
                f"Invalid {name} shape: expected (4,2) for a single image or (N,4,2) for a batch. "
                f"Received shape: {points.shape}"
            )
    if start.shape != end.shape:
        raise ValueError(
            f"start_points and end_points must have the same shape: {start.shape}, {end.shape}"
        )
    places = _project(x, compute_homography_matrix(start, end))
    return restore(_sample(x, places, _order(interpolation), "constant", fill_value))


def elastic_transform(
    images: Array,
    alpha: float = 20.0,
    sigma: float = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: float = 0.0,
    seed: Any = None,
    data_format: str | None = None,
) -> Tensor:
    from keras_surefit.src import random  # It is built on these operations.

    x, restore = as_batch(images, data_format)
    size = int(6 * sigma) | 1
    noise = random.normal((*x.shape[:3], 2), dtype="float32", seed=seed) * sigma
    moves = gaussian_blur(noise, (size, size), (sigma, sigma), "channels_last") * alpha
    places = [line + moves[..., axis] for axis, line in enumerate(_grid(x))]
    return restore(_sample(x, places, _order(interpolation), fill_mode, fill_value))
