"""A trial call of a function that is to become a subgraph."""

from collections.abc import Callable
from typing import Any

from keras_surefit.src.ops.core.effects import Effects
from keras_surefit.src.watching.reach import Reach
from keras_surefit.src.watching.snapshot import Snapshot, describe
from surefit import Tensor, _engine


class Probe:
    """Calls the function in the enclosing trace, to learn its results and its effects.

    What the function builds or caches on its first call is then not lost inside a subgraph. Unless
    its results are used, the call's operations are dropped from the graph.
    """

    def __init__(self, function: Callable[[], Any], effects: Effects | None = None) -> None:
        def look() -> Snapshot:
            return Snapshot(Reach([function], frozenset(), all_closures=True))

        before = look()
        self._variables = _engine.SavedVariables()
        self.effects = effects or Effects()
        with self.effects.recording():
            self.result = function()
        changes = [] if before.is_untouched() else list(before.differences(look()))
        self.has_built = any(key == "built" for (_, key), *_ in changes)
        # A place in Python that the call has written, and one where it has left a traced tensor.
        self.written = next((describe(place, owner) for place, owner, *_ in changes), None)
        self.kept = next(
            (describe(place, owner) for place, owner, _, new in changes if _is_traced(new)), None
        )

    def undo(self) -> None:
        """Takes back its assignments and its losses. What it has written in Python stays."""
        self.effects.undo()
        self._variables.restore()


def _is_traced(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_is_traced, value))
    return isinstance(value, Tensor) and value.is_traced
