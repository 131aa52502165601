"""What a model is given as data, as whole arrays or as batches."""

import itertools
import random
import warnings
from collections.abc import Generator, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend import KerasTensor
from keras.src.trainers import data_adapters
from keras.src.trainers.data_adapters import array_slicing, data_adapter_utils
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.data_adapters.data_adapter import DataAdapter
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset, PyDatasetAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

import surefit
from keras_surefit.src.ops.core.tensors import from_data
from keras_surefit.src.trainer.nests import Nests
from keras_surefit.src.trainer.threads import map_ahead
from surefit import Tensor, _engine, _tree


def as_tensors(batch: Any, copy: bool = True) -> Any:
    def convert(x: Any) -> Tensor | None:
        return x if x is None else from_data(x.toarray() if hasattr(x, "toarray") else x, copy)

    return _tree.map_leaves(convert, batch)


class Batches:
    """The arguments are checked by Keras, and mean what they mean to `fit`."""

    order: random.Random | None = None  # Shuffles a PyDataset, in place of Python's generator.

    def __init__(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        batch_size: int | None = None,
        steps: int | None = None,
        shuffle: bool | str = False,
        class_weight: Any = None,
        group: int = 1,
    ) -> None:
        """`group` is `steps_per_execution`. As on other backends, `steps` cuts no group short."""
        if _is_plain_iterable(x):
            if not (y is None and sample_weight is None and class_weight is None):
                raise ValueError(
                    f"when `x` is a {type(x).__name__}, its batches hold the targets and weights; "
                    "leave out `y`, `sample_weight` and `class_weight`"
                )
            x = _first_batches_copied(x) if isinstance(x, Iterator) else _IterableAdapter(x)
        elif isinstance(x, Generator):
            x = _first_batches_copied(x)
        checked = EpochIterator(x, y, sample_weight, batch_size, steps, shuffle, class_weight)
        self._adapter = checked.data_adapter
        self._asked: int = checked.steps_per_epoch or 0
        self.limit = self._asked + -self._asked % group or None
        self.steps: int | None = checked.num_batches
        self.shuffle = shuffle
        self._rest: Iterator[Any] | None = None  # Outlives an epoch that `limit` cuts short.
        self._taken = 0
        if isinstance(self._adapter, PyDatasetAdapter):
            self._adapter.enqueuer = None  # It may fork.

    @property
    def batch_size(self) -> int:
        return int(self._adapter.batch_size)

    @cached_property
    def arrays(self) -> Any:
        """The nest of all rows as tensors, if the engine can make the batches, and else None."""
        adapter = self._adapter
        if not isinstance(adapter, ArrayDataAdapter) or self.shuffle == "batch":
            return None
        leaves = tree.flatten(adapter._inputs)
        if not adapter.num_batches or any(map(data_adapter_utils.is_scipy_sparse, leaves)):
            return None
        with surefit.device("cpu"):  # The engine decides what goes to a GPU.
            return tree.map_structure(_whole_array, adapter._inputs, none_is_leaf=False)

    @cached_property
    def is_native(self) -> bool:
        """Whether the engine makes the batches, from `rows`."""
        return self.arrays is not None

    def rows(self, nests: Nests) -> _engine.Rows:
        count = next(len(x) for x in _tree.leaves(self.arrays) if x is not None)
        # From NumPy, as on other backends, so that `keras.utils.set_random_seed` fixes it.
        seed = int(np.random.randint(2**62)) if self.shuffle else None
        return _engine.Rows(nests.flatten(self.arrays, count), self.batch_size, seed, self.limit)

    def samples(self) -> Iterator[tuple[int, int, list[Any]]]:
        """What `_symbolic_build` takes, if it needs it: a batch that no epoch will miss."""
        adapter = self._adapter
        if self.arrays is not None:
            found = [tree.map_structure(self._like_batch, self.arrays, none_is_leaf=False)]
        elif isinstance(adapter, PyDatasetAdapter):
            found = [] if adapter.num_batches == 0 else [as_tensors(self._load(0))]
        else:
            found = [as_tensors(x) for x in itertools.islice(adapter.get_numpy_iterator(), 1)]
        if not found:
            raise ValueError("the data has no batches")
        yield 0, 0, found

    def begin_epoch(self) -> Generator[Any, None, None]:
        """The batches, for any one thread to fetch. Nothing is fetched past the epoch's end."""
        if getattr(self._adapter, "_within_epoch", False):
            self._adapter.on_epoch_end()
        self._adapter.on_epoch_begin()
        return self._epoch()

    def end_epoch(self, count: int) -> None:
        """That many batches were all that the epoch had."""
        self._taken += count
        self.warn_if_short(count)
        if count < (self.limit or 1) or self._taken == self._adapter.num_batches:
            self.rewind()
        self._adapter.on_epoch_end()

    def warn_if_short(self, count: int) -> None:
        if count < max(self._asked, 1):
            warnings.warn(
                f"Your input ran out of data after {count} batches of this epoch. Make sure that "
                "it can give at least `steps_per_epoch * epochs` batches.",
                stacklevel=2,
            )

    def rewind(self) -> None:
        """Makes the next epoch start from the first batch."""
        self._rest = None

    def _epoch(self) -> Generator[Any, None, None]:
        adapter = self._adapter
        is_dataset = isinstance(adapter, PyDatasetAdapter)
        if self._rest is None or self.limit is None:
            self._rest = iter(self._indices() if is_dataset else adapter.get_numpy_iterator())
            self._taken = 0
        items = itertools.islice(self._rest, self.limit)
        if is_dataset:
            dataset = adapter.py_dataset
            yield from map_ahead(self._load, items, dataset.workers, dataset.max_queue_size)
        else:
            yield from items

    def _indices(self) -> Iterable[int]:
        count = self._adapter.num_batches
        if count is None:
            return itertools.count()
        sample = (self.order or random).sample
        return sample(range(count), count) if self._adapter.shuffle else range(count)

    def _load(self, index: int) -> Any:
        return self._adapter._standardize_batch(self._adapter.py_dataset[index])

    def _like_batch(self, array: Tensor) -> Any:
        return KerasTensor((min(self.batch_size, len(array)), *array.shape[1:]), array.dtype)


def _first_batches_copied(batches: Iterator[Any]) -> Generator[Any, None, None]:
    """Keras reads and keeps a few, and a generator may fill the same array again."""
    for batch in itertools.islice(batches, data_adapter_utils.NUM_BATCHES_FOR_TENSOR_SPEC):
        yield _tree.map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, batch)
    # `yield from` would close the user's generator when this one is dropped.
    for batch in batches:
        yield batch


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
