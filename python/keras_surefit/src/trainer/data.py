"""What a model is given as data, as whole arrays or as batches of tensors."""

import functools
import itertools
import random
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.trainers import data_adapters
from keras.src.trainers.data_adapters import array_slicing, data_adapter_utils
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.data_adapters.data_adapter import DataAdapter
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset, PyDatasetAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

from keras_surefit.src.ops.core.tensors import from_data
from surefit import Tensor

Job = Callable[[], Any]  # Gives a batch, or _END.

_END = object()
_BATCHES_AHEAD = 4


def as_tensors(batch: Any) -> Any:
    """Copies, since a generator may fill the same array again."""
    return tree.map_structure(
        lambda x: from_data(x.toarray() if hasattr(x, "toarray") else x), batch, none_is_leaf=False
    )


class Batches:
    """The arguments are checked by Keras, and mean what they mean to `fit`."""

    def __init__(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        batch_size: int | None = None,
        steps: int | None = None,
        shuffle: bool | str = False,
        class_weight: Any = None,
    ) -> None:
        if _is_plain_iterable(x):
            if not (y is None and sample_weight is None and class_weight is None):
                raise ValueError(
                    f"when `x` is a {type(x).__name__}, its batches hold the targets and weights; "
                    "leave out `y`, `sample_weight` and `class_weight`"
                )
            x = (batch for batch in x) if isinstance(x, Iterator) else _IterableAdapter(x)
        checked = EpochIterator(x, y, sample_weight, batch_size, steps, shuffle, class_weight)
        self._adapter = checked.data_adapter
        self._limit: int | None = checked.steps_per_epoch
        self.steps: int | None = checked.num_batches
        self.shuffle = shuffle
        self._jobs: Iterator[Job] | None = None  # Outlives an epoch that `steps` cuts short.
        self._taken = 0
        if isinstance(self._adapter, PyDatasetAdapter):
            self._adapter.enqueuer = None  # It may fork.

    @property
    def batch_size(self) -> int:
        return int(self._adapter.batch_size)

    def whole_arrays(self) -> Any:
        """The nest of all rows as tensors, if an epoch is one plain sweep over arrays."""
        adapter = self._adapter
        if not isinstance(adapter, ArrayDataAdapter) or self.shuffle == "batch":
            return None
        if not adapter.num_batches or self.steps != adapter.num_batches:
            return None
        if any(data_adapter_utils.is_scipy_sparse(x) for x in tree.flatten(adapter._inputs)):
            return None
        return tree.map_structure(_whole_array, adapter._inputs, none_is_leaf=False)

    def sample(self) -> Any:
        """A batch to build the model on, which no epoch will miss."""
        adapter = self._adapter
        if isinstance(adapter, PyDatasetAdapter):
            batch = _END if adapter.num_batches == 0 else self._load(0)
        else:
            batch = _next_batch(iter(adapter.get_numpy_iterator()))
        if batch is _END:
            raise ValueError("the data has no batches")
        return batch

    def epoch(self) -> Generator[Any, None, None]:
        """Nothing is fetched past the epoch's end, or while the dataset is told of it."""
        adapter = self._adapter
        adapter.on_epoch_begin()
        if self._jobs is None or self._limit is None:
            self._jobs, self._taken = self._all_jobs(), 0
        jobs = itertools.islice(self._jobs, self._limit)
        if isinstance(adapter, ArrayDataAdapter):
            batches = (job() for job in jobs)
        elif isinstance(adapter, PyDatasetAdapter):
            dataset = adapter.py_dataset
            batches = _prefetched(jobs, max(dataset.workers, 1), max(dataset.max_queue_size, 1))
        else:
            batches = _prefetched(jobs, 1, _BATCHES_AHEAD)
        count = 0
        try:
            for batch in itertools.takewhile(lambda batch: batch is not _END, batches):
                count += 1
                yield batch
        finally:
            batches.close()
        self._taken += count
        ran_out = count < (self._limit or 1)
        if ran_out:
            warnings.warn(
                f"Your input ran out of data after {count} batches of this epoch. Make sure that "
                "it can give at least `steps_per_epoch * epochs` batches.",
                stacklevel=2,
            )
        if ran_out or self._taken == adapter.num_batches:
            self._jobs = None
        adapter.on_epoch_end()

    def rewind(self) -> None:
        """Makes the next epoch start from the first batch."""
        self._jobs = None
        if isinstance(self._adapter, PyDatasetAdapter) and self._adapter._within_epoch:
            self._adapter.on_epoch_end()

    def _all_jobs(self) -> Iterator[Job]:
        adapter = self._adapter
        if not isinstance(adapter, PyDatasetAdapter):
            source = iter(adapter.get_numpy_iterator())
            return itertools.repeat(functools.partial(_next_batch, source))
        count = adapter.num_batches
        order: Iterable[int] = itertools.count() if count is None else range(count)
        if count is not None and adapter.shuffle:
            order = random.sample(range(count), count)
        return (functools.partial(self._load, index) for index in order)

    def _load(self, index: int) -> Any:
        return as_tensors(self._adapter._standardize_batch(self._adapter.py_dataset[index]))


def _next_batch(source: Iterator[Any]) -> Any:
    batch = next(source, _END)
    return batch if batch is _END else as_tensors(batch)


def _prefetched(jobs: Iterator[Job], threads: int, ahead: int) -> Generator[Any, None, None]:
    """The jobs' results in order. A job's exception is raised where its result is due."""
    pool = ThreadPoolExecutor(threads, "surefit-data")
    pending: deque[Future[Any]] = deque()
    waits = True
    try:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > max(ahead, threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KeyboardInterrupt:
        waits = False  # The job may be stuck, and be the reason for the interruption.
        raise
    finally:
        pool.shutdown(waits, cancel_futures=True)


def _whole_array(x: Any) -> Tensor:
    if not isinstance(x, Tensor) and not (isinstance(x, np.ndarray) and x.dtype != object):
        sliceable = array_slicing.convert_to_sliceable(x, target_backend="numpy")
        x = sliceable.convert_to_numpy(sliceable.array)
    return from_data(x, copy=False)


def _is_plain_iterable(x: Any) -> bool:
    """Whether `x` yields batches, but is of no kind that Keras has an adapter for."""
    if not isinstance(x, Iterable) or isinstance(x, str | dict | Generator | PyDataset):
        return False
    known = (
        array_slicing.can_slice_array,
        data_adapters.is_tf_dataset,
        data_adapters.is_torch_dataloader,
        data_adapters.is_grain_dataset,
    )
    return not isinstance(x, list | tuple) and not any(is_known(x) for is_known in known)


class _IterableAdapter(DataAdapter):  # type: ignore[misc]
    def __init__(self, iterable: Any) -> None:
        self._iterable = iterable

    def get_numpy_iterator(self) -> Any:
        return data_adapter_utils.get_numpy_iterator(self._iterable)

    @property
    def num_batches(self) -> int | None:
        return len(self._iterable) if hasattr(self._iterable, "__len__") else None
