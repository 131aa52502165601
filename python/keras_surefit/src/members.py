"""What Surefit keeps in a model's file beside Keras's members. See docs/files.md."""

import io
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from keras.src.utils import file_utils

from keras_surefit.src import weight_decay
from keras_surefit.src.guarding import encodings, memory_of, summary_of
from surefit import _engine

_NAMES = (_engine.ENCODING_MEMBER, _engine.INPUT_SUMMARY_MEMBER, weight_decay.MEMBER)
_MOST_BYTES = (64 << 20) + 1  # Enough for the reader of any member to refuse it as too large.


def _members_of(model: Any) -> dict[str, str]:
    encoding = encodings.get(model)
    encoding_text = None if encoding is None else encoding.json()
    texts = (encoding_text, summary_of(model), weight_decay.exclusions_of(model))
    return {name: text for name, text in zip(_NAMES, texts, strict=True) if text is not None}


@contextmanager
def added_to_archive(model: Any, file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Where Keras should write its archive, for `file` to end up with Surefit's members too."""
    members = _members_of(model)
    if not members:
        yield file
    elif file.readable() and file.seekable():
        yield file
        _append(file, members)
    elif (path := _path_of(file)) is not None:
        yield file
        file.flush()
        _append(path, members)
        file.seek(0, os.SEEK_END)
    else:
        buffer = io.BytesIO()
        yield buffer
        _append(buffer, members)
        file.write(buffer.getbuffer())


def add_to_folder(model: Any, folder: str) -> None:
    for name, text in _members_of(model).items():
        if not file_utils.exists(parent := file_utils.join(folder, str(Path(name).parent))):
            file_utils.makedirs(parent)
        with file_utils.File(file_utils.join(folder, name), "wb") as file:
            file.write(text.encode())


def left_over(old_folder: Path, new_folder: Path) -> list[Path]:
    """The members of an earlier model that a save into its folder would not replace."""
    if not (old_folder.is_dir() and new_folder.is_dir()):
        return []
    return [old_folder / name for name in _NAMES if not (new_folder / name).exists()]


def load_from_archive(model: Any, file: IO[bytes]) -> None:
    _load(model, _read_archive(file), _path_of(file))


def load_from_folder(model: Any, folder: str) -> None:
    members = {}
    for name in _NAMES:
        if file_utils.exists(path := file_utils.join(folder, name)):
            with file_utils.File(path, "rb") as file:
                members[name] = file.read(_MOST_BYTES)
    _load(model, members, None)


def load_with_weights(model: Any, path: str) -> None:
    """The weights bring what was learnt from their data. The optimizer keeps its own settings."""
    with file_utils.File(path, "rb") as file:
        members = _read_archive(file)
        members.pop(weight_decay.MEMBER, None)
        _load(model, members, _path_of(file))


def _load(model: Any, members: dict[str, bytes], path: str | None) -> None:
    if weight_decay.MEMBER in members:
        weight_decay.restore_exclusions(model, members.pop(weight_decay.MEMBER))
    if path is not None and path.isprintable():  # The engine takes only names in UTF-8.
        _load_learnt(model, path)
    elif members:
        with tempfile.TemporaryDirectory() as folder:  # The engine reads only archives on a disk.
            path = str(Path(folder, "model.keras"))
            _append(path, members)
            _load_learnt(model, path)


def _load_learnt(model: Any, path: str) -> None:
    if (encoding := _engine.read_saved_encoding(path)) is not None:
        encodings[model] = encoding
    memory_of(model).load(path)


def _read_archive(file: IO[bytes]) -> dict[str, bytes]:
    members = {}
    with zipfile.ZipFile(file) as archive:
        for name in set(_NAMES).intersection(archive.namelist()):
            with archive.open(name) as member:
                members[name] = member.read(_MOST_BYTES)
    return members


def _append(target: str | IO[bytes], members: dict[str, str] | dict[str, bytes]) -> None:
    with zipfile.ZipFile(target, "a") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)


def _path_of(file: IO[bytes]) -> str | None:
    """None unless it is an ordinary file that its name still leads to."""
    name = getattr(file, "name", None)
    is_plain = isinstance(file, io.BufferedReader | io.BufferedWriter) and isinstance(name, str)
    if not is_plain or not Path(file.name).is_file():
        return None
    return file.name if os.path.samestat(os.fstat(file.fileno()), Path(file.name).stat()) else None
