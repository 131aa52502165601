"""Files that are replaced whole or not at all, also when several processes save at once."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


def can_stage(path: object) -> bool:
    """False for open files, URLs and devices, and in a missing folder, where nothing is lost."""
    if not isinstance(path, str | os.PathLike) or "://" in str(path):
        return False
    target = Path(path)
    if target.name in ("", ".."):
        return target.is_dir()
    return target.is_file() or target.is_dir() or (target.parent.is_dir() and not target.exists())


@contextlib.contextmanager
def staged(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write in place of `path`. If the block succeeds, what it wrote moves into place.

    That may be a file, a folder, or a file with others beside it.
    """
    target = Path(path)
    if target.name in ("", ".."):
        target = target.resolve()
    real = target.resolve()
    # A rename stays on one file system. Where the folder is closed, only a copy is possible.
    near = real if real.is_dir() else real.parent
    place = near if os.access(near, os.W_OK) else None
    with tempfile.TemporaryDirectory(".tmp", ".saving-", place, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        try:
            yield folder / target.name
        except Exception as error:
            _name_in(error, str(folder / target.name), os.fspath(path))
            raise
        # The file that was asked for may be the index of the others, so it comes last.
        written = sorted(folder.rglob("*"), key=lambda x: (x.is_file(), x == folder / target.name))
        moves = [(new, (target.parent / new.relative_to(folder)).resolve()) for new in written]
        for new, old in moves:
            if new.is_file():
                _prepare(new, old)
        for new, old in moves:
            if new.is_file():
                _replace(new, old)
            else:
                old.mkdir(parents=True, exist_ok=True)
        for parent in {old.parent for _, old in moves}:
            with contextlib.suppress(OSError):  # Not every file system can flush a folder.
                _flush(parent)


def _name_in(error: Exception, temporary: str, path: str) -> None:
    error.args = tuple(x.replace(temporary, path) if isinstance(x, str) else x for x in error.args)
    if isinstance(error, OSError) and str(error.filename) == temporary:
        error.filename = path


def _prepare(new: Path, old: Path) -> None:
    """Does all that can fail for lack of space or rights, before any old file is touched."""
    _flush(new)
    if not old.exists():
        return
    if old.is_dir() or not os.access(old, os.W_OK):
        code = errno.EISDIR if old.is_dir() else errno.EACCES
        raise OSError(code, os.strerror(code), str(old))
    status = old.stat()
    for user in (-1, status.st_uid):  # The group can often be kept where the owner cannot.
        with contextlib.suppress(OSError):
            os.chown(new, user, status.st_gid)
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        shutil.copymode(old, new)


def _replace(new: Path, old: Path) -> None:
    try:
        new.replace(old)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EBUSY, errno.EPERM, errno.EXDEV):
            raise
        _overwrite(new, old)


def _overwrite(new: Path, old: Path) -> None:
    """For a file that cannot be renamed over, such as one that is mounted into a container."""
    with new.open("rb") as source, old.open("r+b" if old.exists() else "wb") as sink:
        if size := new.stat().st_size:
            os.posix_fallocate(sink.fileno(), 0, size)  # A full disk shows before a byte changes.
        shutil.copyfileobj(source, sink)
        sink.truncate()
    _flush(old)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
