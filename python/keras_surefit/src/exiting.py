"""Ends the daemon threads that are inside Keras when Python exits.

Python would end them wherever they next ask for the GIL. In a library of C++ that Keras calls, such
as optree, that aborts the process.
"""

import atexit
import ctypes
import sys
import threading
import time
import traceback

_PACKAGES = ("keras", "keras_surefit", "surefit")
_MOST_SECONDS = 2.0


def _threads_in_keras() -> set[int]:
    # A thread that fetches data ends with the call that it serves, unless it is stuck.
    daemons = {x.ident for x in threading.enumerate() if x.daemon and x.name != "surefit-data"}
    return {
        thread
        for thread, top in sys._current_frames().items()
        if thread in daemons
        and any(
            str(frame.f_globals.get("__name__")).partition(".")[0] in _PACKAGES
            for frame, _ in traceback.walk_stack(top)
        )
    }


def _end_threads() -> None:
    deadline = time.monotonic() + _MOST_SECONDS
    while (threads := _threads_in_keras()) and time.monotonic() < deadline:
        for thread in threads:  # Again and again, since Keras swallows any exception in places.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
            )
        time.sleep(0.002)


def install() -> None:
    atexit.register(_end_threads)
