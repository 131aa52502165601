"""The threads that run users' data code. They are daemons, so a stuck one holds nothing up."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

_PARTING_SECONDS = 1.0  # How long calls whose results are no longer wanted are waited for.


def start_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="surefit-data", daemon=True)
    thread.start()
    return thread


def map_ahead(
    function: Callable[[Any], Any], items: Iterable[Any], threads: int, ahead: int
) -> Generator[Any, None, None]:
    """`map`, on that many threads. An exception is raised where its result is due."""
    if threads <= 1:
        yield from map(function, items)
        return
    jobs: SimpleQueue[tuple[Future[Any], Any] | None] = SimpleQueue()

    def work() -> None:
        while job := jobs.get():
            future, item = job
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(item))
                except BaseException as error:
                    future.set_exception(error)

    workers = [start_thread(work) for _ in range(threads)]
    pending: deque[Future[Any]] = deque()
    try:
        for item in items:
            pending.append(Future())
            jobs.put((pending[-1], item))
            if len(pending) > max(ahead, threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
        for _ in workers:
            jobs.put(None)
        deadline = time.monotonic() + _PARTING_SECONDS
        for worker in workers:
            worker.join(deadline - time.monotonic())
