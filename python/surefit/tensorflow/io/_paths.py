"""Paths of local files, and TensorFlow's errors for them."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from surefit import InputError
from surefit.tensorflow import errors
from surefit.tensorflow._text import string_tensor


class DiskFullError(errors.ResourceExhaustedError): ...


_ERRORS: dict[int | None, type[Exception]] = {
    errno.EACCES: errors.PermissionDeniedError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EISDIR: errors.FailedPreconditionError,
    errno.ENOENT: errors.NotFoundError,
    errno.ENOSPC: DiskFullError,
    errno.ENOTDIR: errors.FailedPreconditionError,
    errno.ENOTEMPTY: errors.FailedPreconditionError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
}


def one_string(value: Any, what: str) -> bytes:
    array = string_tensor(os.fspath(value) if isinstance(value, os.PathLike) else value).array
    if array.ndim:
        raise InputError(f"{what} is one string, got a tensor of shape {list(array.shape)}")
    return bytes(array.item())


def local_name(path: Any) -> str:
    name = os.fsdecode(one_string(path, "a path")).removeprefix("file://")
    if re.match(r"[a-z][a-z0-9]*://", name):
        raise errors.UnimplementedError(f"Surefit reads only local files; download {name!r} first")
    if not name:  # Path would take it for the present folder.
        raise errors.NotFoundError("the path is empty")
    return name


@contextmanager
def local(path: Any) -> Iterator[Path]:
    """The system's errors within it become TensorFlow's."""
    name = local_name(path)
    try:
        yield Path(name)
    except OSError as error:
        kind = _ERRORS.get(error.errno, errors.UnknownError)
        raise kind(f"{os.fsdecode(error.filename or name)!r}: {error.strerror or error}") from error
