"""Saving from several processes at once, of which none knows whether the others save too."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any


def written_whole(save: Callable[..., Any]) -> Callable[..., Any]:
    """`save(model, filepath, ...)` into a folder of its own, from which each file then moves."""

    @functools.wraps(save)
    def save_whole(model: Any, filepath: Any, overwrite: bool = True, **options: Any) -> Any:
        is_file = isinstance(filepath, str | Path) and options.get("zipped") is not False
        target = Path(filepath) if is_file else None
        if target is None or not target.parent.is_dir() or (not overwrite and target.exists()):
            return save(model, filepath, overwrite=overwrite, **options)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
            result = save(model, Path(folder, target.name), **options)
            for file in Path(folder).iterdir():
                file.replace((target.parent / file.name).resolve())
        return result

    return save_whole
