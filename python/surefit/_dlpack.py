"""The DLPack protocol, as producer and as consumer."""

from typing import Any

from surefit import _engine, _host_reads
from surefit._convert import tensor
from surefit._engine import Arithmetic, InputError, Tensor

_CPU, _CUDA, _CUDA_HOST = 1, 2, 3
_NO_WAIT, _LEGACY_DEFAULT_STREAM = -1, 1
_VERSION = (1, 0)


def device_of(self: Arithmetic) -> tuple[int, int]:
    kind, _, ordinal = self.device.partition(":")
    return (_CPU, 0) if kind == "cpu" else (_CUDA, int(ordinal))


def export(
    self: Arithmetic,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule whose elements are ready for every stream, unless `stream` is -1."""
    x = tensor(self)
    _host_reads.note_read(x)
    kind, ordinal = dl_device or device_of(x)
    if kind not in (_CPU, _CUDA):
        raise BufferError(f"__dlpack__: DLPack device type {int(kind)} is not a CPU or CUDA")
    device = "cpu" if kind == _CPU else f"gpu:{ordinal}"
    if device != x.device and copy is False:
        raise BufferError(f"__dlpack__: going from {x.device} to {device} needs a copy")
    versioned = (max_version or (0, 0))[0] >= _VERSION[0]
    if copy is None:
        # Only DLPack 1.0 can mark memory as read-only, so on the CPU an older consumer gets a copy.
        copy = device != x.device or (device == "cpu" and not versioned)
    return _engine.to_capsule(x, device if copy else None, versioned, stream != _NO_WAIT)


def from_dlpack(array: Any, copy: bool = True) -> Tensor:
    """A tensor with the dtype and the elements of another library's array, on the CPU or a GPU.

    With `copy=False` the memory is shared if its layout allows, and must not change while the
    tensor lives. An array on the CPU goes to the enclosing scope's device.
    """
    if isinstance(array, Arithmetic):
        return tensor(array)
    if not hasattr(array, "__dlpack__") or not hasattr(array, "__dlpack_device__"):
        raise InputError(f"from_dlpack: {type(array).__name__} does not have DLPack's methods")
    kind, _ = array.__dlpack_device__()
    if kind not in (_CPU, _CUDA, _CUDA_HOST):
        raise InputError(f"from_dlpack: DLPack device type {int(kind)} is not a CPU or CUDA")
    # The engine's own stream is never handed out: another thread may be capturing a graph on it.
    options = {"stream": _LEGACY_DEFAULT_STREAM} if kind == _CUDA else {}
    try:
        capsule = array.__dlpack__(**options, max_version=_VERSION)
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = array.__dlpack__(**options)
    result = _host_reads.screen(_engine.from_capsule(capsule, copy), array)
    return result if kind == _CUDA else tensor(result, device=_engine.scope_device())
