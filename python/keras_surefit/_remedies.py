"""Changes to Keras modules that branch on a backend's name and go wrong for an unknown one.

Each is applied right after its module has run, before any other module can import from it.
Gradient accumulation, callbacks and seed generators need none: variables are live, and `cond`
selects among assignments.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from keras_surefit._hook import NAME


def _teach_dynamic_backend(module: Any) -> None:
    """Preprocessing layers reach the backend through a class that knows five names."""
    dynamic = module.DynamicBackend
    look_up, set_backend = dynamic.__getattr__, dynamic.set_backend

    def look_up_ours(self: Any, name: str) -> Any:
        if name == "_backend":  # An instance that is being copied has none yet.
            raise AttributeError(name)
        ours = self._backend == NAME
        return getattr(module.backend_module, name) if ours else look_up(self, name)

    def set_ours(self: Any, backend: str) -> None:
        if backend == NAME:
            self._backend = backend
        else:
            set_backend(self, backend)

    dynamic.__getattr__, dynamic.set_backend = look_up_ours, set_ours


def _keep_float64(module: Any) -> None:
    """`result_type` narrows it, so that some layers of a float64 model would compute in float32.

    In any other model it must narrow, as the data does: there it comes from NumPy's constants.
    """
    narrowed = module._lattice_result_type

    def result_type(*dtypes: Any) -> Any:
        from keras.src.dtype_policies.dtype_policy import dtype_policy  # It imports the backend.

        if "float64" in dtypes and "float64" in (module.config.floatx(), dtype_policy().name):
            return "float64"
        return narrowed(*dtypes)

    module._lattice_result_type = result_type


def _build_optimizers_eagerly(module: Any) -> None:
    """One that a custom step owns is built by its first `apply`, which is traced."""
    from keras_surefit.src.ops.core.tracing import build_eagerly

    module.BackendOptimizer.__init_subclass__ = classmethod(build_eagerly)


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


def _compile_image_augmentation(module: Any) -> None:
    """Some of those layers refuse compilation for TensorFlow's sake, but trace like any other."""
    from keras_surefit.src.layer import uncompilable_layers

    module.model_supports_jit = lambda model: not uncompilable_layers(model)


def _crop_at_traced_places(module: Any) -> None:
    """RandomCrop writes `x[start : start + size]`, from which a trace cannot tell the size."""
    from keras_surefit.src.ops import core
    from surefit import Tensor

    original = module.RandomCrop.transform_images

    @functools.wraps(original)
    def transform_images(self: Any, images: Any, transformation: Any, training: bool = True) -> Any:
        if not (training and isinstance(transformation[0], Tensor)):
            return original(self, images, transformation, training)
        starts, sizes = [0] * len(images.shape), list(images.shape)
        starts[self.height_axis], starts[self.width_axis] = transformation
        sizes[self.height_axis], sizes[self.width_axis] = self.height, self.width
        return core.slice(core.cast(images, self.compute_dtype), starts, sizes)

    module.RandomCrop.transform_images = transform_images


def _print_from_first_rank(module: Any) -> None:
    from surefit import _engine

    if _engine.rank() > 0:
        module.print_msg = lambda *_args, **_kwargs: None


def _save_side_by_side(module: Any) -> None:
    """Under mpirun every rank comes to `model.save`, and Keras writes its files in place."""
    from keras_surefit._whole_files import written_whole
    from surefit import _engine

    if _engine.rank_count() > 1:
        module.save_model = written_whole(module.save_model)
        module.save_weights = written_whole(module.save_weights)


BY_MODULE: dict[str, Callable[[Any], None]] = {
    "keras.src.backend.common.dtypes": _keep_float64,
    "keras.src.utils.io_utils": _print_from_first_rank,
    "keras.src.saving.saving_api": _save_side_by_side,
    "keras.src.utils.backend_utils": _teach_dynamic_backend,
    "keras.src.optimizers.optimizer": _build_optimizers_eagerly,
    "keras.src.layers.rnn.lstm": lambda module: _keep_whole(module.LSTM, module.LSTMCell),
    "keras.src.layers.rnn.gru": lambda module: _keep_whole(module.GRU, module.GRUCell),
    "keras.src.layers.rnn.simple_rnn": lambda module: _keep_whole(
        module.SimpleRNN, module.SimpleRNNCell
    ),
    "keras.src.layers.rnn.time_distributed": _fold_time_into_batch,
    "keras.src.layers.attention.multi_head_attention": _keep_attention_whole,
    "keras.src.trainers.trainer": _compile_image_augmentation,
    "keras.src.layers.preprocessing.image_preprocessing.random_crop": _crop_at_traced_places,
}
