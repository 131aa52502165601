"""The base class that Keras mixes into every layer."""

from typing import Any

from keras_surefit.src.ops.core.tracing import build_eagerly


class BackendLayer:
    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        build_eagerly(cls)
