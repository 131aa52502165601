"""Saving of models and weights."""

from typing import Any


def _save_side_by_side(module: Any) -> None:
    """Under mpirun every rank comes to `model.save`, and Keras writes its files in place."""
    from keras_surefit._whole_files import written_whole
    from surefit import _engine

    if _engine.rank_count() > 1:
        module.save_model = written_whole(module.save_model)
        module.save_weights = written_whole(module.save_weights)


PATCHES = {
    "keras.src.saving.saving_api": _save_side_by_side,
}
