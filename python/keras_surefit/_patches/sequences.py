"""Layers that Keras would take apart, and the engine runs as one operation."""

import contextlib
import functools
from typing import Any


def _pass_on_masked_output(layer_class: Any) -> None:
    """`backend.lstm` and `backend.gru` are not told what a masked step should output."""
    from keras_surefit.src.rnn import zero_output_for_mask

    inner_loop = layer_class.inner_loop

    @functools.wraps(inner_loop)
    def informed(self: Any, *args: Any, **kwargs: Any) -> Any:
        token = zero_output_for_mask.set(bool(self.zero_output_for_mask))
        try:
            return inner_loop(self, *args, **kwargs)
        finally:
            zero_output_for_mask.reset(token)

    layer_class.inner_loop = informed


def _keep_whole(layer_class: Any, cell_class: Any) -> None:
    """Keras loops by steps over any SimpleRNN, and any layer that has `recurrent_dropout`."""
    from keras_surefit.src.rnn import whole_layer

    by_keras = layer_class.inner_loop

    @functools.wraps(by_keras)
    def inner_loop(
        self: Any, sequences: Any, initial_state: Any, mask: Any, training: bool = False
    ) -> Any:
        if type(self.cell) is cell_class:
            with contextlib.suppress(NotImplementedError):
                return whole_layer(self, sequences, initial_state, mask, training)
        return by_keras(self, sequences, initial_state, mask, training)

    layer_class.inner_loop = inner_loop
    _pass_on_masked_output(layer_class)


def _keep_attention_whole(module: Any) -> None:
    """With dropout, Keras would leave `dot_product_attention`, and store all the scores."""
    from keras_surefit.src.attention import attend

    layer_class = module.MultiHeadAttention
    by_keras = layer_class._compute_attention

    @functools.wraps(by_keras)
    def compute_attention(
        self: Any,
        query: Any,
        key: Any,
        value: Any,
        attention_mask: Any = None,
        training: Any = None,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> Any:
        arguments = query, key, value, attention_mask, training
        # A subclass may have changed any part of the composition.
        plain = type(self) is layer_class and len(query.shape) == 4
        if plain and self._dropout > 0 and not return_attention_scores:
            return attend(self, *arguments, use_causal_mask), None
        return by_keras(self, *arguments, return_attention_scores, use_causal_mask)

    layer_class._compute_attention = compute_attention


def _fold_time_into_batch(module: Any) -> None:
    """TimeDistributed calls its layer once for each time step, and a trace would hold them all."""
    from keras_surefit.src.time_distributed import all_steps_at_once, takes_samples_apart

    by_keras = module.TimeDistributed.call

    @functools.wraps(by_keras)
    def call(self: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        suits = mask is None or mask.shape[:2] == inputs.shape[:2]  # Or else Keras says why not.
        if suits and takes_samples_apart(self.layer, training):
            return all_steps_at_once(self.layer, inputs, training, mask)
        return by_keras(self, inputs, training, mask)

    module.TimeDistributed.call = call


PATCHES = {
    "keras.src.layers.rnn.lstm": lambda module: _keep_whole(module.LSTM, module.LSTMCell),
    "keras.src.layers.rnn.gru": lambda module: _keep_whole(module.GRU, module.GRUCell),
    "keras.src.layers.rnn.simple_rnn": lambda module: _keep_whole(
        module.SimpleRNN, module.SimpleRNNCell
    ),
    "keras.src.layers.rnn.time_distributed": _fold_time_into_batch,
    "keras.src.layers.attention.multi_head_attention": _keep_attention_whole,
}
