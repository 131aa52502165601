"""Keras matches a file's weights to layers by position, and its releases differ in that order.

`load_model` needs nothing of this: the model that it makes has the order of its file.
"""

import functools
from contextvars import ContextVar
from typing import Any

_receiver: ContextVar[Any] = ContextVar("receiver", default=None)  # The model in `load_weights`.


def _follow_the_files_order(module: Any) -> None:
    load_weights, load_state = module.load_weights_only, module._load_state

    @functools.wraps(load_weights)
    def load_weights_only(model: Any, *args: Any, **kwargs: Any) -> None:
        token = _receiver.set(model)
        try:
            load_weights(model, *args, **kwargs)
        finally:
            _receiver.reset(token)

    @functools.wraps(load_state)
    def load(saveable: Any, weights_store: Any, *args: Any, **kwargs: Any) -> None:
        from keras_surefit.src import layer_order, weight_order

        is_whole = saveable is _receiver.get() and kwargs.get("inner_path") == ""
        if not is_whole or not layer_order.is_in_doubt(saveable):
            load_state(saveable, weights_store, *args, **kwargs)
            return
        edges = weight_order.find_order(saveable, weights_store, kwargs["visited_saveables"])
        with layer_order.reordered(saveable, edges):
            load_state(saveable, weights_store, *args, **kwargs)

    module.load_weights_only, module._load_state = load_weights_only, load


PATCHES = {"keras.src.saving.saving_lib": _follow_the_files_order}
