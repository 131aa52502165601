"""Takes `StringLookup` layers out of a model that is exported, since ONNX can look strings up."""

from dataclasses import dataclass
from typing import Any

from surefit import Tensor


@dataclass
class Lookup:
    """Of an input of strings. ONNX gives i + 1 for category i, and 0 for any other string."""

    layer: Any
    result: Any  # The KerasTensor that the layer gives.

    @property
    def categories(self) -> list[str]:
        mask = [] if self.layer.mask_token is None else [self.layer.mask_token]
        return [*map(str, self.layer.get_vocabulary(include_special_tokens=False)), *mask]

    def finish(self, numbers: Tensor) -> Any:
        """What the layer makes of the strings that got these numbers."""
        from keras import ops
        from keras.src.utils.numerical_utils import encode_categorical_inputs

        layer, size = self.layer, self.layer.vocabulary_size()
        if layer.output_mode == "int":
            # A mask token comes first among the layer's own numbers, and last among ours.
            return numbers if layer.mask_token is None else (numbers + 1) % size
        depth = layer.max_tokens if layer.pad_to_max_tokens else size
        is_one_hot = layer.output_mode == "one_hot"
        numbers = ops.where(numbers < size, numbers, -1)
        if is_one_hot:
            return encode_categorical_inputs(numbers, "one_hot", depth, "int64")
        counts = ops.sum(ops.one_hot(numbers, depth, dtype="int64"), -2)
        return ops.minimum(counts, 1) if layer.output_mode == "multi_hot" else counts


def _lookup_of(x: Any, nodes: list[Any]) -> Lookup | None:
    """If the input goes only to a `StringLookup`, and ONNX can do what that does."""
    from keras.layers import StringLookup

    users = [node for node in nodes if any(x is each for each in node.input_tensors)]
    layer: Any = users[0].operation if len(users) == 1 else None
    if type(layer) is not StringLookup or len(x.shape) < (1 if layer.output_mode == "int" else 2):
        return None
    if layer.invert or layer.sparse or layer.num_oov_indices != 1 or layer.output_mode == "tf_idf":
        return None
    return Lookup(layer, users[0].output_tensors[0])


def cut_at_lookups(model: Any) -> tuple[Any, dict[int, Lookup]]:
    """The model that starts after the lookups, and those by the ids of their inputs."""
    from keras import Model

    graph = getattr(model, "_functional", None) or model
    if not hasattr(graph, "_inputs_struct"):
        return model, {}
    nodes = [node for level in graph._nodes_by_depth.values() for node in level]
    found = {id(x): each for x in graph.inputs if (each := _lookup_of(x, nodes))}
    if not found:
        return model, {}
    inputs = [found[id(x)].result if id(x) in found else x for x in graph.inputs]
    return Model(inputs, graph._outputs_struct), found
