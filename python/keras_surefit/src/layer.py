"""The base class that Keras mixes into every layer."""

from typing import Any

from keras_surefit.src.ops.core.tracing import build_eagerly

_IMAGE_LAYERS = "keras.src.layers.preprocessing.image_preprocessing."


class BackendLayer:
    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        build_eagerly(cls)


def uncompilable_layers(model: Any) -> list[str]:
    """The names of the layers that ask not to be traced."""
    return [
        layer.name
        for layer in model._flatten_layers()
        if not layer.supports_jit and not _traces_anyway(layer)
    ]


def _traces_anyway(layer: Any) -> bool:
    module = type(layer).__module__
    return module.startswith(_IMAGE_LAYERS) and not module.endswith(".aug_mix")
