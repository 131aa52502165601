"""Keras's nested batches as the engine's lists of tensors."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from surefit import Tensor, _engine, _tree


class Nests:
    """Turns nests of tensors into lists, and back.

    A list ends with an empty tensor whose shape numbers the nest. The engine compiles a step for
    each list of shapes, and so for each nest. The batches of a Dataset have no such mark.
    """

    def __init__(self) -> None:
        self._nests: list[Any] = []
        self._marks: dict[Hashable, Tensor] = {}
        # Makes a nest of a Dataset's inputs and labels.
        self.complete: Callable[[tuple[Tensor, ...]], Any] = lambda batch: batch
        self.settings: Callable[[], Any] = lambda: None  # What a trace of `complete` depends on.

    def flatten(self, nest: Any, rows: int = 0) -> list[Tensor]:
        key = _tree.freeze(nest, lambda x: x is None)
        if key not in self._marks:
            self._marks[key] = _mark(0, len(self._nests))
            self._nests.append(_tree.map_leaves(lambda x: x is not None, nest))
        mark = _mark(rows, self._marks[key].shape[-1]) if rows else self._marks[key]
        return [*(x for x in _tree.leaves(nest) if x is not None), mark]

    def restore(self, tensors: list[Tensor]) -> Any:
        if tensors[-1].shape[1:-1] != (0,):
            return self.complete(tuple(tensors))
        rest = iter(tensors)
        nest = self._nests[tensors[-1].shape[-1]]
        return _tree.map_leaves(lambda present: next(rest) if present else None, nest)


def _mark(rows: int, number: int) -> Tensor:
    return _engine.from_array(np.empty((rows, 0, number), "uint8"), "uint8", True)
