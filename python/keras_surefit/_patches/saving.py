"""Keras writes its files in place, so a save that fails would destroy the last good one."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_surefit._patches._tools import Overlay, replace_function
from keras_surefit._whole_files import can_stage, staged


def _is_local(path: Any) -> bool:
    from keras.src.utils import file_utils

    return can_stage(path) and not file_utils.is_remote_path(path)


def _save_models_whole(module: Any) -> None:
    def whole(by_keras: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(by_keras)
        def save(
            model: Any, filepath: Any, overwrite: bool = True, *args: Any, **kwargs: Any
        ) -> Any:
            if not _is_local(filepath):
                return by_keras(model, filepath, overwrite, *args, **kwargs)
            asks = not overwrite and Path(filepath).exists()
            if asks and not module.io_utils.ask_to_proceed_with_overwrite(filepath):
                return None
            from keras_surefit.src.members import left_over

            with staged(filepath) as path:
                result = by_keras(model, str(path), True, *args, **kwargs)
                stale = left_over(Path(filepath), path)
            for member in stale:
                member.unlink(missing_ok=True)
            return result

        return save

    for name in ("save_model", "save_weights"):
        replace_function(module, name, whole(getattr(module, name)))


def _save_edits_whole(module: Any) -> None:
    by_keras = module.KerasFileEditor.save

    @functools.wraps(by_keras)
    def save(self: Any, filepath: Any) -> None:
        if not _is_local(filepath):
            by_keras(self, filepath)
            return
        with staged(filepath) as path:
            by_keras(self, path)

    module.KerasFileEditor.save = save


def _back_up_whole(module: Any) -> None:
    """A backup is the weights and the number of their epoch, which must be replaced together."""
    by_keras = module.BackupAndRestore._save_model

    @functools.wraps(by_keras)
    def save(self: Any) -> None:
        if not _is_local(self._weights_path):
            by_keras(self)
            return
        older = {
            self._weights_path: self._prev_weights_path,
            self._training_metadata_path: self._prev_training_metadata_path,
        }
        with staged(self._weights_path) as weights:
            for last, spare in older.items():
                if self.double_checkpoint and Path(last).exists():
                    shutil.copyfile(last, weights.with_name(Path(spare).name))
            metadata = weights.with_name(Path(self._training_metadata_path).name)
            paths = {"_weights_path": str(weights), "_training_metadata_path": str(metadata)}
            by_keras(Overlay(self, double_checkpoint=False, **paths))

    module.BackupAndRestore._save_model = save


PATCHES = {
    "keras.src.callbacks.backup_and_restore": _back_up_whole,
    "keras.src.saving.file_editor": _save_edits_whole,
    "keras.src.saving.saving_api": _save_models_whole,
}
