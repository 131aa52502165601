"""Nests of lists, tuples and dicts."""

from collections.abc import Callable, Hashable
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nest, with each leaf replaced."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if not isinstance(tree, list | tuple):
        return function(tree)
    parts = [map_leaves(function, part) for part in tree]
    if isinstance(tree, list):
        return parts
    return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def freeze(tree: Any, leaf: Callable[[Any], Hashable]) -> Hashable:
    """A key that is equal for nests of one structure whose leaves have equal keys."""
    if isinstance(tree, dict):
        return dict, tuple((key, freeze(value, leaf)) for key, value in tree.items())
    if isinstance(tree, list | tuple):
        return type(tree), tuple(freeze(part, leaf) for part in tree)
    return leaf(tree)
