"""Device scopes."""

from collections.abc import Iterator
from contextlib import contextmanager

from surefit import _engine


@contextmanager
def device(name: str) -> Iterator[None]:
    """New tensors, compiled functions and training on this thread go to the device in this scope.

    `name` is "cpu", "gpu", "gpu:N", "gpu:all" or "auto". Raises DeviceError, with the cause, for a
    GPU that is not usable.
    """
    before = _engine.scope_device(), _engine.scope_has_every_gpu()
    placement = _engine.place(name)
    _engine.set_scope_device(placement.device, placement.every_gpu)
    try:
        yield
    finally:
        _engine.set_scope_device(*before)
