"""What differs when mpirun has started several copies of the program. The engine does the rest."""

import random
from typing import Any

from keras.src import callbacks as callbacks_module
from keras.src import tree

from surefit import _engine

_WRITERS = (
    callbacks_module.BackupAndRestore,
    callbacks_module.CSVLogger,
    callbacks_module.ModelCheckpoint,
    callbacks_module.OrbaxCheckpoint,
    callbacks_module.ProgbarLogger,
    callbacks_module.RemoteMonitor,
    callbacks_module.TensorBoard,
)


def is_first() -> bool:
    return _engine.rank() == 0


def without_writers(callbacks: Any) -> list[Any]:
    """What a backup restores on rank 0 reaches the other ranks before their first step."""
    return [each for each in tree.flatten(callbacks or []) if not isinstance(each, _WRITERS)]


def shared_random() -> random.Random | None:
    """On every rank, a generator that goes on from rank 0's. None for a single process."""
    if _engine.rank_count() == 1:
        return None
    return random.Random(_engine.from_first_rank(random.getrandbits(62)))
