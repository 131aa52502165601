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
    before = _engine.scope_device()
    placement = _engine.place(name)
    _engine.set_scope_device("gpu:all" if placement.every_gpu else placement.device)
    try:
        yield
    finally:
        _engine.set_scope_device(before)
