"""Values that leave a tape for the host, and come back without their gradient.

Reading a taped tensor is no fault: it may be logged, or decide an `if`. So a read is only noted.
Floating-point data that later comes from the host, at a place that the read value can reach, is
recorded as depending on the tensor through an operation whose gradient raises an error. The tape
then decides, as for any operation, whether that lies between the target and a source.
"""

import ast
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from surefit import _engine
from surefit._engine import InputError, Tensor
from surefit._flow import Flow, flow_from
from surefit._source import Source, locate

# Their code is not analysed. It is taken to return whatever it is given.
_LIBRARIES = sys.stdlib_module_names | set(
    "jax jaxlib keras keras_surefit numpy pandas scipy sklearn surefit tensorflow torch".split()
)
_OPERATIONS = ("surefit.", "keras_surefit.src.ops.", "keras.src.ops.", "keras.src.backend.")
_NO_SYMBOLS: frozenset[tuple[str, str]] = frozenset()


class _Read:
    """The tensors that were read with the user's code at one place."""

    def __init__(self, stack: list[FrameType]) -> None:
        self.tensors: list[Tensor] = []
        self.stack: dict[FrameType, int] = {}  # The user's frames at the last read, and where.
        self._flows: list[tuple[Source, Flow]] = []
        self._blind = False  # Whether the value went into code whose source cannot be had.
        self._receivers = 0  # How many frames the value is returned to, the reader's included.
        for frame in stack:
            self._receivers += 1
            if (place := locate(frame)) is None:
                self._blind = True
                break
            flow = flow_from(*place, _NO_SYMBOLS)
            self._flows.append((place[0], flow))
            # A library may hand a value that it holds to native code, which fills the result.
            if not (flow.returns or (flow.symbols and _is_installed(frame))):
                break
        self._exports = _NO_SYMBOLS.union(*(flow.exports for _, flow in self._flows))
        own = [frame for frame in stack if not _is_installed(frame)]
        self._place = "".join(
            f" at {frame.f_code.co_filename}:{frame.f_lineno}, in {frame.f_code.co_name}"
            for frame in (own or stack)[:1]
        )

    def reaches(self, stack: list[FrameType]) -> bool:
        """Whether the value can be among what these frames are computing with."""
        if self._blind:
            return True
        for frame in stack:
            if self.stack.get(frame) == frame.f_lasti:  # It is still in the call that read.
                return list(self.stack).index(frame) < self._receivers
            if (place := locate(frame)) and self._reaches_node(*place):
                return True
            if frame in self.stack:  # The frames outside it have done nothing since the read.
                return False
        return False

    def _reaches_node(self, source: Source, node: ast.AST) -> bool:
        flows = [flow for home, flow in self._flows if home is source]
        return any(node in x.nodes for x in flows or [flow_from(source, None, self._exports)])

    def message(self) -> str:
        came_back = "may have come back" if self._blind else "came back"
        return (
            f"the gradient is cut{self._place}: a value that needs one went to NumPy, TensorFlow, "
            f"PyTorch, JAX or a Python number there, and {came_back} without it. Compute it with "
            "keras.ops or surefit.ops. If it is meant as a constant, pass the tensor through "
            "stop_gradient before reading it"
        )


class _State(threading.local):
    def __init__(self) -> None:
        self.tapes = 0
        self.ignoring = False
        self.reads: dict[object, _Read] = {}


_state = _State()


def begin_tape() -> None:
    _state.tapes += 1


def end_tape() -> str | None:
    """What to say if the tape's target turns out to be host data, or None if nothing was read."""
    messages = [read.message() for read in _state.reads.values()]
    _state.tapes -= 1
    if not _state.tapes:
        _state.reads.clear()
        _engine.screen_floats(False)
    return messages[-1] if messages else None


@contextmanager
def ignored() -> Iterator[None]:
    """For code whose gradient is given in another way."""
    before, _state.ignoring = _state.ignoring, True
    try:
        yield
    finally:
        _state.ignoring = before


def note_read(x: Tensor) -> None:
    if not _state.tapes or _state.ignoring or not _engine.is_taped(x):
        return
    stack = _user_frames()
    key = tuple((id(frame.f_code), frame.f_lasti) for frame in stack)
    if key not in _state.reads:
        _state.reads[key] = _Read(stack)
    read = _state.reads[key]
    read.tensors.append(x)
    read.stack = {frame: frame.f_lasti for frame in stack}
    _engine.screen_floats(True)


def screen(x: Tensor, data: object) -> Tensor:
    """`x`, which was just made of host data, tied to the taped tensors that it may come from."""
    if not _state.reads or "float" not in x.dtype or _is_literal(data):
        return x
    return _tied(x, _reads_in_reach())


def screen_float(number: float) -> Tensor | None:
    """The same for an operand. None leaves it a number, whose dtype gives way to a tensor's."""
    caller = next(
        (name for name in map(_module, _frames()) if not name.startswith(_OPERATIONS)), ""
    )
    # The numbers that Keras's layers and losses compute with are their own settings.
    if type(number) is float and (caller.startswith("keras") or _is_literal(number)):
        return None
    if not (reads := _reads_in_reach()):
        return None
    _engine.screen_floats(False)
    try:
        x = _engine.cast(number, "float64" if reads[0].tensors[0].dtype == "float64" else "float32")
    finally:
        _engine.screen_floats(True)
    return _tied(x, reads)


def _reads_in_reach() -> list[_Read]:
    stack = _user_frames()
    return [read for read in _state.reads.values() if read.reaches(stack)]


def _tied(x: Tensor, reads: list[_Read]) -> Tensor:
    for read in reads:
        # The message is made now, so that the tape does not keep the read's frames alive.
        def refuse(_: list[Tensor], message: str = read.message()) -> NoReturn:
            raise InputError(message)

        x = _engine.with_gradient([x, *read.tensors], [x], refuse)[0]
    return x


def _is_literal(data: object) -> bool:
    return type(data) is float and any(
        constant is data for frame in _frames() for constant in frame.f_code.co_consts
    )


def _frames() -> Iterator[FrameType]:
    frame = sys._getframe().f_back
    while frame is not None:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _is_installed(frame: FrameType) -> bool:
    return any(name in frame.f_code.co_filename for name in ("/site-packages/", "/dist-packages/"))


def _user_frames() -> list[FrameType]:
    return [frame for frame in _frames() if _module(frame).partition(".")[0] not in _LIBRARIES]
