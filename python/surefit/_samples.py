"""Turns what Python holds, such as a DataFrame or a PIL image, into what the engine's readers take.

Other libraries' objects are told by their methods, so that none of those libraries is imported.
"""

import datetime
import decimal
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from surefit._convert import tensor
from surefit._engine import InputError, Tensor

Column = tuple[str, list[str], bool]
Image = Tensor | tuple[bytes, bool]

_NUMBERS = (int, float, np.integer, np.floating, decimal.Decimal)


def is_table(samples: Any) -> bool:
    """Whether it is a DataFrame or the like, one row, or a list of rows."""
    if isinstance(samples, list | tuple) and samples:
        return isinstance(samples[0], Mapping)
    return isinstance(samples, Mapping) or hasattr(samples, "columns")


def columns_of(rows: Any, inputs: Sequence[str]) -> list[Column]:
    """Each column's name, its cells as a CSV file would hold them, and whether any is a number.
    Values without names are taken for the model's `inputs`, in order."""
    named = _named_columns(rows, inputs)
    if len(lengths := {len(values) for _, values in named}) > 1:
        raise InputError(f"the columns must have one length, got {min(lengths)} and {max(lengths)}")
    return [
        (
            _column_name(name, inputs),
            [_cell(value) for value in values],
            any(_is_number(value) for value in values),
        )
        for name, values in named
    ]


def images_of(images: Any) -> list[Image]:
    """One image counts as a list of one."""
    shape = tuple(getattr(images, "shape", ()))
    is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    is_one = is_one_array or not _is_list(images) or hasattr(images, "read")
    return [_image(image) for image in ([images] if is_one else images)]


def array_of(samples: Any) -> Any:
    """For a model without an Encoding, which could not tell one named column from another."""
    array = None if is_table(samples) else np.asarray(samples)
    if array is None or array.dtype.kind in "OSU":
        raise InputError(
            "the model does not say how rows, texts or images become its inputs, so it takes only "
            "arrays. If another Keras backend has saved it since Surefit trained it, put its "
            "Encoding back with surefit.data.Encoding.load(ORIGINAL).save(PATH)"
        )
    return array


def _is_list(value: Any) -> bool:
    is_text = isinstance(value, str | bytes | bytearray | memoryview)
    return isinstance(value, Iterable) and not is_text and getattr(value, "ndim", 1) > 0


def _values(column: Any) -> list[Any]:
    if hasattr(column, "to_pylist"):  # Arrow
        return list(column.to_pylist())
    return list(np.asarray(column) if hasattr(column, "__dlpack__") else column)


def _named_columns(rows: Any, inputs: Sequence[str]) -> list[tuple[Any, list[Any]]]:
    if hasattr(rows, "columns"):
        return _frame_columns(rows)
    # pandas gives one row of a DataFrame as a Series, whose index holds the names.
    if hasattr(rows, "iloc") and (
        inputs[0] in rows.index or (len(inputs) > 1 and all(isinstance(k, str) for k in rows.index))
    ):
        rows = rows.to_dict()
    if isinstance(rows, Mapping):
        if rows and all(_is_list(values) for values in rows.values()):
            return [(name, _values(values)) for name, values in rows.items()]
        if lists := [name for name in inputs if _is_list(rows.get(name))]:
            raise InputError(f"{lists[0]!r} holds several values, so every column must be a list")
        rows = [rows]
    if not _is_list(rows):
        rows = [rows]
    if names := getattr(getattr(rows, "dtype", None), "names", None):
        return [(name, _values(np.atleast_1d(rows[name]))) for name in names]
    rows = _values(rows)
    if len(inputs) > 1 and rows and not any(_is_list(row) for row in rows):
        rows = [rows]
    records = [_record(row, inputs) for row in rows]
    names = dict.fromkeys(name for record in records for name in record)
    return [(name, [record.get(name) for record in records]) for name in names]


def _frame_columns(frame: Any) -> list[tuple[Any, list[Any]]]:
    if not hasattr(frame, "iloc"):  # Polars or Arrow
        names = getattr(frame, "column_names", frame.columns)
        return [(name, _values(frame[name])) for name in names]
    columns = [(name, values.tolist()) for name, values in frame.items()]
    # An index with a name was a column of the file.
    return columns + [
        (name, frame.index.get_level_values(name).tolist())
        for name in frame.index.names
        if name is not None and name not in frame.columns
    ]


def _record(row: Any, inputs: Sequence[str]) -> Mapping[Any, Any]:
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if hasattr(row, "iloc"):
        return dict(row.items())
    values = _values(row) if _is_list(row) else [row]
    if len(values) != len(inputs):
        raise InputError(
            f"a row without names needs the model's {len(inputs)} inputs in order, got "
            f"{len(values)} values; the inputs are {', '.join(map(repr, inputs[:20]))}"
        )
    return dict(zip(inputs, values, strict=True))


def _column_name(name: Any, inputs: Sequence[str]) -> str:
    """Where a file has no header, pandas numbers the columns from 0."""
    is_unnamed = isinstance(name, int) and inputs[0].startswith("column")
    return f"column{name + 1}" if is_unnamed else _cell(name)


def _is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, bool) and value == value


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float | np.floating):
        is_whole = float(value).is_integer() and abs(float(value)) < 1e15
        return "" if value != value else str(int(value)) if is_whole else str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    text = str(value)
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else text


def _image(image: Any) -> Image:
    if isinstance(image, str | os.PathLike):
        return os.fsencode(image), True
    if hasattr(image, "getbands"):
        return _pillow_image(image)
    if hasattr(image, "read"):
        image = image.read()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image), False
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8:
        # Floats of 0 and 1 alone could be on either scale.
        is_plain = pixels.dtype.kind in "iu" or (pixels.dtype.kind == "f" and np.any(pixels > 1))
        if not is_plain or not np.all((pixels >= 0) & (pixels <= 255)):
            raise InputError(
                f"expected an image as a path, bytes, a PIL image or pixels from 0 to 255, got "
                f"{type(image).__name__} of {pixels.dtype}; if its values run from 0 to 1, pass "
                '(255 * image).round().astype("uint8")'
            )
        pixels = pixels.round().astype(np.uint8)
    return tensor(np.ascontiguousarray(pixels), device="cpu")


def _pillow_image(image: Any) -> Image:
    from PIL import ImageOps

    # A JPEG that is not decoded yet is read from its file, and so shrinks as the training set did.
    is_untouched = image.format in ("JPEG", "MPO") and image.tile and not image.decoderconfig
    if is_untouched and image.fp is not None and image.tell() == 0:
        position = image.fp.tell()
        image.fp.seek(0)
        contents = image.fp.read()
        image.fp.seek(position)
        return contents, False
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        image.save(file := io.BytesIO(), "PNG")
        return file.getvalue(), False
    if "transparency" in image.info or image.mode in ("LA", "PA"):
        image = image.convert("RGBA")
    elif image.mode not in ("L", "RGB", "RGBA", "I", "F"):
        image = image.convert("RGB")
    return _image(np.asarray(image))
