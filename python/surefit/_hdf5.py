"""Reads a model's weights for the engine, with the rules and limits of src/io/hdf5.h."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from surefit._convert import tensor
from surefit._engine import InputError, Tensor
from surefit._terminal import escape_controls

_MOST_LEVELS = 128
_MOST_OBJECTS = 200_000


def read_datasets(image: bytes, name: bytes) -> dict[str, Tensor]:
    datasets = {}
    unclaimed = len(image)
    with _opened(image, name) as file:
        for path, item in _walk(file):
            if not isinstance(item, h5py.Dataset):
                continue
            if item.is_virtual or item.external or item.chunks:
                raise ValueError(f"{path}: expected a contiguous dataset, as Keras writes it")
            if item.dtype.kind not in "fiu" or item.dtype.itemsize not in (4, 8):
                raise ValueError(f"{path}: expected float32, float64, int32 or int64")
            unclaimed -= item.nbytes
            if unclaimed < 0 or item.nbytes != item.id.get_storage_size():
                raise ValueError(f"{path}: the file does not hold the values of this array")
            dtype = "float32" if item.dtype.kind == "f" else "int64"
            datasets[path] = tensor(item[...].astype(dtype), dtype, device="cpu")
    return datasets


def read_names(image: bytes, name: bytes) -> dict[str, str]:
    with _opened(image, name) as file:
        names = {path: item.attrs.get("name") for path, item in _walk(file)}
    return {path: text for path, text in names.items() if isinstance(text, str)}


@contextmanager
def _opened(image: bytes, name: bytes) -> Iterator[Any]:
    try:
        with h5py.File(io.BytesIO(image), "r") as file:
            yield file
    except (KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        message = f"{os.fsdecode(name)}: the weights cannot be read: {error}"
        raise InputError(escape_controls(message)) from None


def _walk(file: Any) -> Iterator[tuple[str, Any]]:
    """Every group and dataset. Hard links can form cycles, which the limits end."""
    waiting, objects = [("", file)], 0
    while waiting:
        prefix, group = waiting.pop()
        for key in group:
            path, objects = prefix + key, objects + 1
            if objects > _MOST_OBJECTS or path.count("/") > _MOST_LEVELS:
                raise ValueError(
                    f"expected at most {_MOST_OBJECTS} objects in {_MOST_LEVELS} levels"
                )
            if "/" in key or not isinstance(group.get(key, getlink=True), h5py.HardLink):
                raise ValueError(f"{path}: is a link, which is never followed")
            yield path, (item := group[key])
            if isinstance(item, h5py.Group):
                waiting.append((path + "/", item))
