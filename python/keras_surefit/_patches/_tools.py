"""What the patches share."""

from typing import Any

# `_hook` has its own copy, because it may import nothing at start-up.
BACKEND_NAME = "surefit"


class Overlay:
    """An object with some attributes replaced, to be the `self` of one of Keras's methods."""

    def __init__(self, original: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, value)


def replace_function(module: Any, name: str, function: Any) -> None:
    """Keras finds the public name of a function, which saved models hold, by its identity."""
    from keras.src import api_export

    if path := getattr(getattr(module, name), "_api_export_path", None):
        api_export.register_internal_serializable(path, function)
    setattr(module, name, function)
