"""tf.data.Dataset: it checks arguments, and makes the stages that do the work.

`name` only labels a node of TensorFlow's graphs. `deterministic=False` allows another order, which
is never taken.
"""

import builtins
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from surefit import InputError, Tensor, _engine
from surefit.tensorflow._convert import convert_to_tensor, dense, integers
from surefit.tensorflow.data import (
    _applying,
    _batching,
    _buffers,
    _combining,
    _nesting,
    _ordering,
    _sources,
)
from surefit.tensorflow.data._blocks import Block
from surefit.tensorflow.data._elements import Structure, as_element, count_of, map_leaves
from surefit.tensorflow.data._iterator import Iterator, NumpyIterator
from surefit.tensorflow.data._mapping import Function
from surefit.tensorflow.data._options import Options
from surefit.tensorflow.data._seeds import seed_or_next
from surefit.tensorflow.data._stage import INFINITE, Stage
from surefit.tensorflow.errors import UnimplementedError
from surefit.tensorflow.io import gfile
from surefit.tensorflow.io._paths import local_name

AUTOTUNE = -1
Name = str | None


class Dataset:
    __surefit_dataset__ = True

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def __surefit_expect_repeats__(self) -> None:
        """`fit` is about to read it for several epochs."""
        self._stage.expect_repeats()

    @staticmethod
    def from_tensors(tensors: Any, name: Name = None) -> "Dataset":
        return Dataset(_sources.tensors(tensors))

    @staticmethod
    def from_tensor_slices(tensors: Any, name: Name = None) -> "Dataset":
        return Dataset(_sources.slices(tensors))

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Any = None,
        output_signature: Any = None,
        name: Name = None,
    ) -> "Dataset":
        if not callable(generator):
            raise TypeError("`generator` must be a function that gives an iterator, not one itself")
        if (output_signature is None) == (output_types is None):
            raise TypeError("give either `output_signature` or `output_types`")
        if output_signature is None:
            output_signature = _sources.signature_of(output_types, output_shapes)
        return Dataset(_sources.generated(generator, args, output_signature))

    @staticmethod
    def range(*args: Any, output_type: Any = "int64", name: Name = None) -> "Dataset":
        numbers = builtins.range(*(count_of("range", x) for x in args))
        start, step = numbers.start, numbers.step
        return Dataset(_sources.numbers("Range", len(numbers), output_type, start, step))

    @staticmethod
    def counter(
        start: Any = 0, step: Any = 1, dtype: Any = "int64", name: Name = None
    ) -> "Dataset":
        return Dataset(_sources.numbers("Range", INFINITE, dtype, int(start), int(step)))

    @staticmethod
    def random(
        seed: Any = None, rerandomize_each_iteration: bool | None = None, name: Name = None
    ) -> "Dataset":
        return Dataset(_sources.random(seed_or_next(seed), bool(rerandomize_each_iteration)))

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: Name = None
    ) -> "Dataset":
        names = gfile.glob(file_pattern)
        if not names:
            raise InputError(f"no files match the pattern {file_pattern!r}")
        files = Dataset.from_tensor_slices(names)
        return files.shuffle(len(names), seed) if shuffle or shuffle is None else files

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: Name = None) -> "Dataset":
        nest = datasets if not args else args[0] if len(args) == 1 else args
        structure, leaves = Structure.split(nest)
        return Dataset(_combining.zipped(structure, _stages_of(leaves)))

    @staticmethod
    def sample_from_datasets(
        datasets: Sequence["Dataset"],
        weights: Any = None,
        seed: Any = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> "Dataset":
        if not isinstance(weights, Dataset):
            given = np.ones(len(datasets)) if weights is None else np.asarray(weights, float)
            weights = Dataset.from_tensors(given).repeat()
        changes = seed is None if rerandomize_each_iteration is None else rerandomize_each_iteration
        return Dataset(
            _combining.sampled(
                _stages_of(datasets),
                weights._stage,
                seed_or_next(seed),
                changes,
                stop_on_empty_dataset,
            )
        )

    @staticmethod
    def choose_from_datasets(
        datasets: Sequence["Dataset"], choice_dataset: "Dataset", stop_on_empty_dataset: bool = True
    ) -> "Dataset":
        *sources, choices = _stages_of([*datasets, choice_dataset])
        return Dataset(_combining.chosen(sources, choices, stop_on_empty_dataset))

    def __iter__(self) -> Iterator:
        return Iterator(self._stage)

    def as_numpy_iterator(self) -> NumpyIterator:
        return NumpyIterator(self._stage)

    def __surefit_arrays__(self) -> Iterator:
        """The elements as arrays that must not be written to, for `fit`."""
        return Iterator(self._stage, lambda leaf: leaf)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if (count := self._stage.cardinality) < 0:
            raise TypeError(
                "The dataset is infinite."
                if count == INFINITE
                else "The dataset length is unknown."
            )
        return count

    def cardinality(self) -> Tensor:
        return dense(self._stage.cardinality, "int64")

    @property
    def element_spec(self) -> Any:
        return self._stage.spec()

    def __repr__(self) -> str:
        try:
            spec = self.element_spec
        except Exception:  # Reading it gives the error.
            spec = "unknown"
        return f"<_{self._stage.name}Dataset element_spec={spec}>"

    @staticmethod
    def load(*_args: Any, **_kwargs: Any) -> NoReturn:
        raise UnimplementedError(
            "Surefit has no Dataset.save, load or snapshot. Write the elements with "
            "tf.io.TFRecordWriter, or keep them for this run with Dataset.cache"
        )

    save = snapshot = load

    def get_single_element(self, name: Name = None) -> Any:
        found = list(self.take(2))
        if len(found) != 1:
            raise InputError(f"the data set has {'more than one' if found else 'no'} element")
        return found[0]

    def reduce(self, initial_state: Any, reduce_func: Callable[..., Any], name: Name = None) -> Any:
        state = map_leaves(convert_to_tensor, as_element(initial_state))
        for element in self:
            state = map_leaves(convert_to_tensor, as_element(reduce_func(state, element)))
        return state

    def apply(self, transformation_func: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        return Dataset(*_stages_of([transformation_func(self)]))

    def options(self) -> Options:
        return Options()

    def with_options(self, options: Options, name: Name = None) -> "Dataset":
        return Dataset(self._stage)

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: Name = None,
    ) -> "Dataset":
        threads = 1 if num_parallel_calls is None else threads_of(num_parallel_calls)
        return Dataset(_applying.mapped(self._stage, Function(map_func, threads)))

    def filter(self, predicate: Callable[..., Any], name: Name = None) -> "Dataset":
        return Dataset(_applying.filtered(self._stage, Function(predicate)))

    def take_while(self, predicate: Callable[..., Any], name: Name = None) -> "Dataset":
        return Dataset(_applying.taken_while(self._stage, Function(predicate)))

    def scan(
        self, initial_state: Any, scan_func: Callable[..., Any], name: Name = None
    ) -> "Dataset":
        return Dataset(_applying.scanned(self._stage, initial_state, Function(scan_func)))

    def rejection_resample(
        self,
        class_func: Callable[..., Any],
        target_dist: Any,
        initial_dist: Any = None,
        seed: Any = None,
        name: Name = None,
    ) -> "Dataset":
        class_of, seed = Function(class_func), seed_or_next(seed)
        return Dataset(_applying.resampled(self._stage, class_of, target_dist, initial_dist, seed))

    def unique(self, name: Name = None) -> "Dataset":
        return Dataset(_applying.unique(self._stage))

    def take(self, count: Any, name: Name = None) -> "Dataset":
        return Dataset(_ordering.take(self._stage, count_of("count", count)))

    def skip(self, count: Any, name: Name = None) -> "Dataset":
        return Dataset(_ordering.skip(self._stage, count_of("count", count)))

    def shard(self, num_shards: Any, index: Any, name: Name = None) -> "Dataset":
        shards, first = count_of("num_shards", num_shards, 1), count_of("index", index, 0)
        if first >= shards:
            raise InputError(f"`index` must be below `num_shards`, {shards}, got {first}")
        return Dataset(_ordering.shard(self._stage, shards, first))

    def repeat(self, count: Any = None, name: Name = None) -> "Dataset":
        times = -1 if count is None else count_of("count", count)
        return Dataset(_ordering.repeat(self._stage, times))

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool | None = True,
        name: Name = None,
    ) -> "Dataset":
        size = count_of("buffer_size", buffer_size)
        size = 1 << 62 if size == -2 else count_of("buffer_size", size, 1)  # An unknown length.
        changes = reshuffle_each_iteration is None or reshuffle_each_iteration
        return Dataset(_ordering.shuffle(self._stage, size, seed_or_next(seed), changes))

    def ignore_errors(self, log_warning: bool = False, name: Name = None) -> "Dataset":
        def report(error: Exception) -> None:
            if log_warning:
                warnings.warn(f"an element was dropped: {error}", stacklevel=1)

        return Dataset(_ordering.without_errors(self._stage, report))

    def concatenate(self, dataset: "Dataset", name: Name = None) -> "Dataset":
        return Dataset(_combining.concatenated(_stages_of([self, dataset])))

    def enumerate(self, start: Any = 0, name: Name = None) -> "Dataset":
        return Dataset.zip(Dataset.counter(start), self)

    def cache(self, filename: Any = "", name: Name = None) -> "Dataset":
        return Dataset(_buffers.cache(self._stage, local_name(filename) if filename else ""))

    def prefetch(self, buffer_size: Any, name: Name = None) -> "Dataset":
        size = AUTOTUNE if buffer_size is None else count_of("buffer_size", buffer_size, AUTOTUNE)
        return Dataset(_buffers.prefetch(self._stage, size))

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> "Dataset":
        size = count_of("batch_size", batch_size, 1)
        batches = Dataset(_batching.batch(self._stage, size, bool(drop_remainder)))
        vars(batches)["_batch_size"] = size  # Keras's split_dataset looks for it.
        return batches

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: Name = None,
    ) -> "Dataset":
        size, drops = count_of("batch_size", batch_size, 1), bool(drop_remainder)
        return Dataset(
            _batching.padded_batch(self._stage, size, padded_shapes, padding_values, drops)
        )

    def ragged_batch(
        self, batch_size: Any, drop_remainder: Any = False, name: Name = None
    ) -> "Dataset":
        size = count_of("batch_size", batch_size, 1)
        return Dataset(_batching.ragged_batch(self._stage, size, bool(drop_remainder)))

    def unbatch(self, name: Name = None) -> "Dataset":
        return Dataset(_batching.unbatch(self._stage))

    def rebatch(self, batch_size: Any, drop_remainder: Any = False, name: Name = None) -> "Dataset":
        return self.unbatch().batch(batch_size, drop_remainder)

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: Any,
        bucket_batch_sizes: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: Name = None,
    ) -> "Dataset":
        boundaries = integers(bucket_boundaries)
        sizes = [count_of("bucket_batch_sizes", size, 1) for size in integers(bucket_batch_sizes)]
        if len(sizes) != len(boundaries) + 1:
            raise ValueError("`bucket_batch_sizes` must be one longer than `bucket_boundaries`")

        def spec() -> Any:
            return _batching.padded_spec(self.element_spec, padded_shapes)

        def stack(block: Block, boundary: int | None) -> Block:
            if no_padding:
                return _batching.stack_plainly(block)
            if not pad_to_bucket_boundary:
                return _batching.pad(block, padded_shapes, padding_values)
            if boundary is None:
                raise InputError(
                    "with `pad_to_bucket_boundary`, a length is past the last boundary"
                )
            shapes = map_leaves(lambda each: each.shape, spec())
            return _batching.pad(block, shapes, padding_values, boundary - 1)

        length = Function(element_length_func)
        return Dataset(
            _nesting.bucketed(self._stage, length, boundaries, sizes, stack, drop_remainder, spec)
        )

    def window(
        self,
        size: Any,
        shift: Any = None,
        stride: Any = 1,
        drop_remainder: Any = False,
        name: Name = None,
    ) -> "Dataset":
        length, step = count_of("size", size, 1), count_of("stride", stride, 1)
        move = length if shift is None else count_of("shift", shift, 1)
        return Dataset(
            _nesting.windows(self._stage, length, move, step, bool(drop_remainder), Dataset)
        )

    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[..., Any],
        window_size: Any = None,
        window_size_func: Callable[[Any], Any] | None = None,
        name: Name = None,
    ) -> "Dataset":
        if (window_size is None) == (window_size_func is None):
            raise ValueError("give either `window_size` or `window_size_func`")
        size_of = window_size_func or (lambda _: window_size)
        key, reduce = Function(key_func), Function(reduce_func)
        return Dataset(_nesting.grouped(self._stage, key, reduce, size_of, Dataset))

    def flat_map(self, map_func: Callable[..., Any], name: Name = None) -> "Dataset":
        return self.interleave(map_func, 1)

    def interleave(
        self,
        map_func: Callable[..., Any],
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: Name = None,
    ) -> "Dataset":
        cycle = threads_of(AUTOTUNE if cycle_length is None else cycle_length)
        length = 1 if block_length is None else count_of("block_length", block_length, 1)
        return Dataset(_nesting.interleaved(self._stage, Function(map_func), cycle, length))


def threads_of(count: Any) -> int:
    """How many things are done at once."""
    return _engine.reader_threads() if count == AUTOTUNE else count_of("parallelism", count, 1)


def _stages_of(datasets: Iterable[Any]) -> list[Stage]:
    given = list(datasets)
    wrong = [type(x).__name__ for x in given if not isinstance(x, Dataset)]
    if wrong or not given:
        raise TypeError(f"expected data sets, got {wrong[0] if wrong else 'none'}")
    return [dataset._stage for dataset in given]
