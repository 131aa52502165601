"""Recurrent layers. Keras's own cells run whole sequences in the engine, and any other is scanned.

NotImplementedError is how Keras is told to take the next more general way.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal

from keras.src import tree

from keras_surefit.src.ops.core import convert_to_tensor
from keras_surefit.src.ops.core.loops import loop
from keras_surefit.src.ops.numpy import expand_dims, flip, swapaxes
from surefit import Tensor, _engine

Cell = Literal["simple", "lstm", "gru"]
Result = tuple[Any, Any, Any]  # The last output, all outputs, and the last states.

# The calling layer's `zero_output_for_mask`, which Keras does not pass to `lstm` and `gru`.
zero_output_for_mask: ContextVar[bool | None] = ContextVar("zero_output_for_mask", default=None)


def rnn(
    step_function: Callable[..., Any],
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: int | None = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> Result:
    def swapped(x: Any) -> Any:
        return x if time_major else swapaxes(x, 0, 1)

    def in_order(x: Any) -> Any:
        x = swapped(convert_to_tensor(x))
        return flip(x, 0) if go_backwards else x

    def zeros_like(nest: Any) -> Any:
        return tree.map_structure(_engine.zeros_like, nest)

    def step(carry: Any, row: Any) -> Any:
        (states, last), (x, live) = carry, row
        output, new_states = step_function(x, [*states, *constants] if constants else states)
        if live is not None:
            idle = zeros_like(output) if last is None or zero_output_for_mask else last
            output, new_states = _select(live, output, idle), _select(live, new_states, states)
        return (new_states, output), output if return_all_outputs else None

    mask = None if mask is None else convert_to_tensor(mask, "bool")
    (states, last), outputs = loop(
        step,
        (initial_states, None),
        tree.map_structure(in_order, (inputs, mask), none_is_leaf=False),
        unroll=unroll,
        first_carry=lambda later: (initial_states, zeros_like(later[1])),
    )
    if not return_all_outputs:
        outputs = tree.map_structure(lambda x: expand_dims(x, 0), last)
    return last, tree.map_structure(swapped, outputs), states


def _select(live: Tensor, new: Any, old: Any) -> Any:
    chosen = [
        _engine.where(live.reshape(*live.shape, *[1] * (a.ndim - live.ndim)), a, b)
        for a, b in zip(tree.flatten(new), tree.flatten(old), strict=True)
    ]
    return tree.pack_sequence_as(new, chosen)


def _activation_name(function: Any) -> str | None:
    from keras.src import activations  # It imports the backend.

    return next((n for n in _engine.CELL_ACTIVATIONS if function is getattr(activations, n)), None)


def cudnn_ok(
    activation: Any, recurrent_activation: Any, unroll: bool, use_bias: bool = True
) -> bool:
    """Whether the engine has a whole-sequence kernel for these activations, on any device."""
    return None not in (_activation_name(activation), _activation_name(recurrent_activation))


def _projected(x: Tensor, kernel: Tensor, gate_dropout: Tensor | None) -> Tensor:
    """`gate_dropout` is [gates, batch, features], and scales `x` where it meets each gate."""
    if gate_dropout is None:
        return _engine.matmul(x, kernel)
    gates, (batch, steps, features) = len(gate_dropout), x.shape
    dropped = (x * gate_dropout[:, :, None]).reshape(gates, batch * steps, features)
    by_gate = _engine.transpose(kernel.reshape(features, gates, -1), [1, 0, 2])
    products = _engine.transpose(_engine.matmul(dropped, by_gate), [1, 0, 2])
    return products.reshape(batch, steps, kernel.shape[1])


def _run_whole(
    cell: Cell,
    inputs: Any,
    states: list[Any],
    mask: Any,
    kernels: tuple[Any, Any],
    biases: tuple[Any, Any],
    activations: tuple[Any, Any],
    return_sequences: bool,
    go_backwards: bool,
    state_dropout: Any = None,
    gate_dropout: Tensor | None = None,
) -> Result:
    """Each pair holds the input's part and the recurrent part. A bias that may be in either is
    quicker in the second."""
    activation, gate_activation = (_activation_name(function) for function in activations)
    zeros = zero_output_for_mask.get()
    if activation is None or gate_activation is None or (mask is not None and zeros is None):
        raise NotImplementedError
    x = convert_to_tensor(inputs)
    if "float64" in (x.dtype, convert_to_tensor(kernels[1]).dtype):
        raise NotImplementedError  # The engine's kernels compute in float32.
    if mask is not None:
        mask = _engine.broadcast_to(
            convert_to_tensor(mask, "bool").reshape(len(x), -1), x.shape[:2]
        )
    if go_backwards:
        x, mask = x[:, ::-1], None if mask is None else mask[:, ::-1]
    projected = _projected(x, convert_to_tensor(kernels[0]), gate_dropout)
    if biases[0] is not None:
        projected = _engine.add(projected, biases[0])
    sequence, last, states = _engine.run_recurrence(
        cell,
        projected,
        kernels[1],
        biases[1],
        states,
        mask,
        state_dropout,
        activation=activation,
        gate_activation=gate_activation,
        zeros_where_masked=bool(zeros),
    )
    return last, sequence if return_sequences else _engine.expand_dims(last, 1), states


def whole_layer(layer: Any, inputs: Any, states: Any, mask: Any, training: bool) -> Result:
    """`inner_loop`, where Keras would not ask the backend though the engine can run it whole."""
    cell, states, mask = layer.cell, tree.flatten(states), tree.flatten(mask)[0]
    kernels, order = (
        (cell.kernel, cell.recurrent_kernel),
        (layer.return_sequences, layer.go_backwards),
    )
    if layer.unroll:
        raise NotImplementedError
    if not hasattr(cell, "recurrent_activation"):
        if training and cell.dropout:
            inputs = inputs * cell.get_dropout_mask(inputs[:, 0])[:, None]
        dropout = cell.get_recurrent_dropout_mask(states[0]) if training else None
        activations = cell.activation, cell.activation
        return _run_whole(
            "simple", inputs, states, mask, kernels, (None, cell.bias), activations, *order, dropout
        )
    if not cell.recurrent_dropout or not layer.use_cudnn or not getattr(cell, "reset_after", True):
        raise NotImplementedError
    # These cells then have a pattern of each kind of dropout for each gate.
    of_inputs = of_state = None
    if training and 0 < cell.dropout < 1:
        of_inputs = _engine.stack(cell.get_dropout_mask(inputs[:, 0]), 0)
    if training and cell.recurrent_dropout < 1:
        of_state = _engine.stack(cell.get_recurrent_dropout_mask(states[0]), 1)
    kind: Cell = "lstm" if len(states) == 2 else "gru"
    biases = (None, cell.bias) if kind == "lstm" else _gru_biases(cell.bias)
    activations = cell.activation, cell.recurrent_activation
    return _run_whole(
        kind, inputs, states, mask, kernels, biases, activations, *order, of_state, of_inputs
    )


def _gru_biases(bias: Any) -> tuple[Any, Any]:
    return (None, None) if bias is None else (bias[0], bias[1])


def lstm(
    inputs: Any,
    initial_state_h: Any,
    initial_state_c: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Any,
    recurrent_activation: Any,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
) -> Result:
    return _run_whole(
        "lstm",
        inputs,
        [initial_state_h, initial_state_c],
        mask,
        (kernel, recurrent_kernel),
        (None, bias),
        (activation, recurrent_activation),
        return_sequences,
        go_backwards,
    )


def gru(
    inputs: Any,
    initial_state: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Any,
    recurrent_activation: Any,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
    reset_after: bool = True,
) -> Result:
    if not reset_after:
        raise NotImplementedError
    return _run_whole(
        "gru",
        inputs,
        [initial_state],
        mask,
        (kernel, recurrent_kernel),
        _gru_biases(bias),
        (activation, recurrent_activation),
        return_sequences,
        go_backwards,
    )


def bidirectional_lstm(*args: Any, **kwargs: Any) -> Result:
    """Keras then calls `lstm` for each direction, which is all that this could do."""
    raise NotImplementedError


def bidirectional_gru(*args: Any, **kwargs: Any) -> Result:
    """Keras then calls `gru` for each direction."""
    raise NotImplementedError
