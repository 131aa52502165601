"""The orders that Keras's releases give to the layers of a functional model.

The releases differ in which of the masks that Keras adds to calls are a part of the graph. A
layer's place follows from its distance to the outputs, so it can differ too.
"""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any

from keras.src import tree
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.common.masking import get_keras_mask
from keras.src.layers import Layer
from keras.src.layers.layer import CallSpec
from keras.src.models import Functional


class Edges(enum.Enum):
    """What counts as an edge of the graph, beside the tensors that the layers compute on."""

    ALL = enum.auto()  # As in Keras's early releases, and in Surefit's C++.
    PLAIN = (
        enum.auto()
    )  # As in 3.15: those given, and that of a call with one tensor and no keyword.
    OWN = enum.auto()  # Whatever this model's graph holds.
    GIVEN = enum.auto()  # Only the masks that a call was given, as from Keras 3.16 on.
    NONE = enum.auto()  # The same, for a model that was loaded with all its masks spelt out.


def is_mask(keyword: str) -> bool:
    return keyword == "mask" or (keyword.endswith("_mask") and keyword != "attention_mask")


def _symbols(value: Any) -> list[Any]:
    return [x for x in tree.flatten(value) if isinstance(x, KerasTensor)]


def _node_of(tensor: Any) -> Any:
    operation, call, _ = tensor._keras_history
    return operation._inbound_nodes[call]


def _riding_masks(layer: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The masks that Keras takes from the arguments of a call, by the keywords that get them."""
    call = CallSpec(layer._call_signature, layer._call_context_args, args, dict(kwargs))
    tensors = call.tensor_arguments_dict
    masks = {
        "mask" if len(tensors) == 1 else f"{name}_mask": tree.map_structure(get_keras_mask, x)
        for name, x in tensors.items()
    }
    return {name: mask for name, mask in masks.items() if name in call.argument_names}


def _is_plain(layer: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Keras 3.15 records a call's masks only if it has had no argument to convert."""
    is_ready = len(args) == 1 and getattr(args[0], "dtype", None) == layer.input_dtype
    return not layer._convert_input_args or (is_ready and not kwargs)


def _keywords(node: Any, edges: Edges) -> dict[str, Any]:
    layer, given = node.operation, node.arguments.kwargs
    if edges is Edges.OWN or node.is_input or not isinstance(layer, Layer):
        return dict(given)
    bare = {name: x for name, x in given.items() if not is_mask(name)}
    if edges is Edges.NONE:
        return bare
    riding = _riding_masks(layer, node.arguments.args, bare)
    masks = {name: x for name, x in given.items() if is_mask(name) and _symbols(x)}
    if edges is Edges.ALL or (edges is Edges.PLAIN and _is_plain(layer, node.arguments.args, bare)):
        return bare | riding | masks
    return bare | {
        name: x for name, x in masks.items() if _symbols(x) != _symbols(riding.get(name))
    }


def _places(model: Any, edges: Edges) -> dict[int, tuple[int, int]]:
    """By each operation's id: the farthest from the outputs come first, and then the first met."""
    ends = {_node_of(x) for x in model.inputs}
    met: dict[int, int] = {}
    parents: dict[Any, list[Any]] = {}  # Each call comes after its parents.

    def visit(node: Any) -> None:
        if node not in parents:
            met.setdefault(id(node.operation), len(met))
            operands = [] if node in ends else (node.arguments.args, _keywords(node, edges))
            found = [_node_of(x) for x in _symbols(operands)]
            for parent in found:
                visit(parent)
            parents[node] = found

    for output in model.outputs:
        visit(_node_of(output))
    depths = dict.fromkeys(met, 0)
    call_depths = dict.fromkeys(parents, 0)
    for node in reversed(parents):
        depth = depths[id(node.operation)] = max(depths[id(node.operation)], call_depths[node])
        for parent in parents[node]:
            call_depths[parent] = max(call_depths[parent], depth + 1)
    return {key: (-depths[key], met[key]) for key in met}


def _graphs(model: Any) -> list[Any]:
    return [layer for layer in model._flatten_layers() if isinstance(layer, Functional)]


def _ordered(layers: list[Any], places: dict[int, tuple[int, int]]) -> list[Any]:
    return sorted(layers, key=lambda layer: places.get(id(layer), (0, -1)))


def is_in_doubt(model: Any) -> bool:
    for graph in _graphs(model):
        layers = [layer for layer in graph.layers if layer.weights]
        if any(_ordered(layers, _places(graph, edges)) != layers for edges in Edges):
            return True
    return False


def count_mask_edges(model: Any, edges: Edges) -> int:
    return sum(
        len(_symbols(x))
        for graph in _graphs(model)
        for nodes in graph._nodes_by_depth.values()
        for node in nodes
        for name, x in _keywords(node, edges).items()
        if is_mask(name)
    )


def _state_in_order(optimizer: Any, weights: list[Any]) -> list[Any]:
    """Its variables as they would lie if it had been built for `weights`, in that order.

    An optimizer makes its slots in one or more passes over the weights, and keeps each kind in a
    list that runs beside them.
    """
    own, places = optimizer._trainable_variables, {id(x): i for i, x in enumerate(weights)}
    owners = {
        id(slot): owner
        for slots in vars(optimizer).values()
        if isinstance(slots, list) and len(slots) == len(own) and slots is not optimizer._variables
        for owner, slot in enumerate(slots)
    }
    keys, run, last = {}, 0, None
    for variable in optimizer._variables:
        owner = owners.get(id(variable))
        run += owner is None or last is None or owner < last
        keys[id(variable)] = run, 0 if owner is None else places.get(id(own[owner]), 0)
        last = owner
    return sorted(optimizer._variables, key=lambda variable: keys[id(variable)])


@contextlib.contextmanager
def reordered(model: Any, edges: Edges) -> Iterator[None]:
    """For that while, the layers and the optimizer's state are in the order that `edges` give."""
    with contextlib.ExitStack() as undo:

        def replace(items: list[Any], ordered: list[Any]) -> None:
            undo.callback(items.__setitem__, slice(None), list(items))
            items[:] = ordered

        for graph in _graphs(model) if edges is not Edges.OWN else []:
            places = _places(graph, edges)
            for items in graph._operations, graph._layers:
                replace(items, _ordered(items, places))
        optimizer = getattr(model, "optimizer", None)
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        if optimizer is not None and optimizer.built and edges is not Edges.OWN:
            replace(optimizer._variables, _state_in_order(optimizer, model.trainable_variables))
        yield
