"""SavedModel export, which only TensorFlow can write."""

from typing import Any


class SavedModelExportArchive:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            "the Surefit backend cannot export a SavedModel; save a .keras file, load it with "
            "KERAS_BACKEND=tensorflow and export it there"
        )
