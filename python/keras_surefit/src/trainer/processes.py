"""The worker processes of a PyDataset that asks for `use_multiprocessing`."""

import contextlib
import multiprocessing
import pickle
import random
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import numpy as np

import surefit
from keras_surefit.src.watching.reach import RANDOM_GENERATORS
from surefit import _tree


class Workers:
    """Forked copies of a dataset, for one epoch. `fetch` may be called from several threads."""

    def __init__(self, dataset: Any, load: Callable[[int], Any]) -> None:
        # Copies of a generator would all draw the same numbers, in every epoch. So each batch seeds
        # them from its index and from a number that the original draws now.
        own = [x for x in vars(dataset).values() if isinstance(x, RANDOM_GENERATORS)]
        self._seeds = [(x, int(x.random() * 2**53)) for x in (np.random, random, *own)]
        self._load = load
        self._idle: SimpleQueue[tuple[Any, Connection]] = SimpleQueue()
        self._workers: list[tuple[Any, Connection]] = []
        context = multiprocessing.get_context("fork")
        for _ in range(dataset.workers):
            ours, theirs = context.Pipe()
            process = context.Process(target=self._serve, args=(theirs, ours), daemon=True)
            process.start()
            theirs.close()
            self._workers.append((process, ours))
            self._idle.put((process, ours))

    def fetch(self, index: int) -> Any:
        process, pipe = worker = self._idle.get()
        try:
            pipe.send(index)
            batch, error = pipe.recv()
        except (EOFError, OSError) as lost:
            process.join(1)
            raise RuntimeError(
                f"a worker process of the PyDataset ended with status {process.exitcode} while it "
                f"made batch {index}; if it ran out of memory, lower `workers`"
            ) from lost
        finally:
            self._idle.put(worker)
        if error is not None:
            raise error
        return batch

    def close(self) -> None:
        for process, _ in self._workers:
            process.kill()
            process.join()

    def _serve(self, pipe: Connection, parents_end: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        # With no copy of the parent's ends left here, the parent's death closes the pipes.
        for end in (parents_end, *(end for _, end in self._workers)):
            end.close()
        # A forked process cannot use its parent's GPU.
        with surefit.device("cpu"), contextlib.suppress(EOFError, OSError):
            while True:
                pipe.send(self._answer(pipe.recv()))

    def _answer(self, index: int) -> tuple[Any, BaseException | None]:
        for generator, seed in self._seeds:
            _reseed(generator, np.random.SeedSequence([seed, index]))
        try:
            batch = self._load(index)
            return _tree.map_leaves(_portable, batch), None
        except Exception as error:
            where = f"In a worker process:\n{traceback.format_exc()}"
            try:
                sent: BaseException = pickle.loads(pickle.dumps(error))
            except Exception:
                sent = RuntimeError(f"{type(error).__name__}: {error}")
            sent.add_note(where)
            return None, sent


def _reseed(generator: Any, seeds: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seeds).state
    else:
        generator.seed(int(seeds.generate_state(1)[0]))


def _portable(x: Any) -> Any:
    return x.numpy() if isinstance(x, surefit.Tensor) else x
