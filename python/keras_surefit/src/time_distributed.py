"""TimeDistributed as one call on a batch of all time steps, where that gives the same result."""

import inspect
from typing import Any

from keras.src import tree

from keras_surefit.src.ops.core import convert_to_tensor
from surefit import Tensor

# Keras's own layers in these modules treat each sample by itself. A user's layer may not.
_BY_SAMPLE = tuple(
    f"keras.src.{module}"
    for module in (
        "layers.activations.",
        "layers.convolutional.",
        "layers.core.dense",
        "layers.core.embedding",
        "layers.core.identity",
        "layers.core.input_layer",
        "layers.core.masking",
        "layers.merging.",
        "layers.normalization.layer_normalization",
        "layers.pooling.",
        "layers.preprocessing.rescaling",
        "layers.reshaping.",
        "layers.rnn.bidirectional",
        "layers.rnn.gru",
        "layers.rnn.lstm",
        "layers.rnn.simple_rnn",
        "layers.rnn.time_distributed",
        "models.sequential",
    )
)


def _has_plain_options(layer: Any) -> bool:
    """An axis could be the batch's, and a user's activation could do anything."""
    axes = tree.flatten(getattr(layer, "axis", -1))
    functions = [getattr(layer, name, None) for name in ("activation", "recurrent_activation")]
    extras = ("activity_regularizer", "stateful", "return_state")
    return (
        all(axis == -1 or (isinstance(axis, int) and axis > 0) for axis in axes)
        and all(inspect.isfunction(f) and f.__module__.startswith("keras.") for f in functions if f)
        and not any(getattr(layer, name, None) for name in extras)
    )


def takes_samples_apart(layer: Any, training: Any) -> bool:
    """Whether no sample's output depends on the others, and a call leaves nothing behind."""
    module = type(layer).__module__
    if not _has_plain_options(layer):
        return False
    if module == "keras.src.layers.normalization.batch_normalization":
        return not (training and layer.trainable)
    if module == "keras.src.layers.regularization.dropout":
        return layer.noise_shape is None
    if module == "keras.src.models.functional":
        # Its bare operations, such as a mean over the batch, are not among its layers.
        inner = layer.operations
        nodes = [node for level in layer._nodes_by_depth.values() for node in level]
        training = training or any(node.arguments.kwargs.get("training") for node in nodes)
        is_plain = inner == layer.layers and len(layer.outputs) == 1
        return is_plain and all(takes_samples_apart(x, training) for x in inner)
    inner = layer._flatten_layers(include_self=False, recursive=False)
    return module.startswith(_BY_SAMPLE) and all(takes_samples_apart(x, training) for x in inner)


def all_steps_at_once(layer: Any, inputs: Any, training: Any, mask: Any) -> Tensor:
    batch, steps = inputs.shape[:2]

    def folded(x: Any) -> Tensor:
        return convert_to_tensor(x).reshape(batch * steps, *x.shape[2:])

    options = {"training": training} if layer._call_has_training_arg else {}
    if layer._call_has_mask_arg and mask is not None:
        options["mask"] = folded(mask)
    outputs = convert_to_tensor(layer.call(folded(inputs), **options))
    return outputs.reshape(batch, steps, *outputs.shape[1:])
