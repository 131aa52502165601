"""Nests as the flat lists of tensors that the engine's branches and loops take."""

from collections.abc import Sequence
from typing import Any

from keras.src import tree
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

from keras_surefit.src.ops.core.tensors import convert_to_tensor
from surefit import Tensor, _engine, _origins


def as_tensors(nest: Any) -> Any:
    """None stays None."""
    return tree.map_structure(lambda x: None if x is None else convert_to_tensor(x), nest)


def types_of(nest: Any) -> list[Any]:
    """Each tensor's shape and dtype, and None for any other leaf."""
    return [(x.shape, x.dtype) if isinstance(x, Tensor) else None for x in tree.flatten(nest)]


class Packing:
    """Packs nests like the examples, with what their tensors carry in Python.

    A mask goes along if any example has one there, and an exact form if all of them have it.
    """

    def __init__(self, *examples: Any, masks: bool = True, forms: bool = True) -> None:
        self._like = examples[-1]
        self._leaves: dict[int, _Leaf] = {
            index: _Leaf(column, masks, forms)
            for index, column in enumerate(zip(*map(tree.flatten, examples), strict=True))
            if isinstance(column[-1], Tensor)
        }

    def pack(self, nest: Any) -> list[Tensor]:
        leaves = tree.flatten(nest)
        return [x for index, leaf in self._leaves.items() for x in leaf.parts_of(leaves[index])]

    def unpack(self, tensors: Sequence[Tensor]) -> Any:
        leaves, rest = tree.flatten(self._like), iter(tensors)
        for index, leaf in self._leaves.items():
            x = leaves[index] = next(rest)
            if leaf.mask is not None:
                set_keras_mask(x, next(rest))
            if exact := {form: next(rest) for form in leaf.forms}:
                _origins.remember(x, exact, exact.__getitem__, leaf.axis)
        return tree.pack_sequence_as(self._like, leaves)


class _Leaf:
    def __init__(self, examples: Sequence[Any], masks: bool, forms: bool) -> None:
        found = map(get_keras_mask, examples if masks else ())
        self.mask = next((mask for mask in found if isinstance(mask, Tensor)), None)
        origins = [origin for origin in map(_origins.origin_of, examples) if origin]
        self.forms: list[_origins.Form] = []
        if forms and len(origins) == len(examples):
            self.forms = sorted(frozenset.intersection(*(origin.forms for origin in origins)))
        axes = {origin.axis for origin in origins}
        self.axis = axes.pop() if len(axes) == 1 else None

    def parts_of(self, x: Any) -> list[Any]:
        parts = [convert_to_tensor(x)]
        if self.mask is not None:
            mask = get_keras_mask(x)
            parts.append(_engine.ones_like(self.mask) if mask is None else mask)
        return [*parts, *(_origins.recover(x, form) for form in self.forms)]
