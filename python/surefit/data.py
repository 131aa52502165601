"""Data sets that are read from files, on native threads. See docs/data.md.

Keras's `fit`, `evaluate` and `predict` take them on the Surefit backend, and they can be iterated
as NumPy batches anywhere.
"""

import itertools
import os
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from surefit import _engine
from surefit._convert import tensor

__all__ = [
    "Dataset",
    "Encoding",
    "Options",
    "Splits",
    "from_arrays",
    "open_inputs",
    "open_splits",
    "open_test",
    "open_train",
]

_Path = str | os.PathLike[str]
_BATCH_SIZE = 32


class Options(TypedDict, total=False):
    """How files become samples. The defaults are in docs/data.md."""

    label: str
    regression: bool
    ignored_columns: Sequence[str]
    categorical_columns: Sequence[str]
    text_columns: Sequence[str]
    standardize: bool
    on_bad_sample: Literal["fail", "skip", "fill"]
    text_form: Literal["ids", "multi_hot"]
    vocabulary_size: int
    text_length: int
    image_size: tuple[int, int]
    channels: int
    delimiter: str
    decimal: str
    header: bool | None
    skip_lines: int
    quotes: bool
    charset: str


class Encoding:
    """What was learnt from a training set: classes, columns, vocabulary and normalisation."""

    def __init__(self, native: _engine.Encoding) -> None:
        self._native = native

    @staticmethod
    def load(path: _Path) -> "Encoding":
        """The one in a .keras file."""
        Path(path).stat()
        native = _engine.read_saved_encoding(os.fspath(path))
        if native is None:
            raise _engine.InputError(
                f"{path}: holds no Encoding; call `data.encoding.save` after `model.save`"
            )
        return Encoding(native)

    def save(self, path: _Path) -> None:
        """Adds it to the .keras file at `path`, atomically. Keras's own `save` drops it again."""
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            copy = Path(folder, target.name)
            with zipfile.ZipFile(target) as old, copy.open("wb") as file:
                with zipfile.ZipFile(file, "w") as new:
                    for member in old.infolist():
                        if member.filename != _engine.ENCODING_MEMBER:
                            with old.open(member) as source, new.open(member, "w") as sink:
                                shutil.copyfileobj(source, sink)
                    new.writestr(_engine.ENCODING_MEMBER, self._native.json())
                file.flush()
                os.fsync(file.fileno())
            shutil.copymode(target, copy)
            copy.replace(target)

    @property
    def class_names(self) -> list[str]:
        """By class number. Empty if the labels are amounts."""
        return self._native.class_names

    @property
    def vocabulary(self) -> list[str]:
        """Of the first text column. Token i has the id i + 2."""
        return self._native.vocabulary

    def word_vectors(self, path: _Path, seed: int = 0) -> tuple[Any, int]:
        """An Embedding's weight from a word2vec, fastText or GloVe text file, and how many of the
        tokens the file has. The other rows are random, from `seed`."""
        weight, found = self._native.word_vectors(os.fspath(path), seed)
        return weight.numpy(), found


class Dataset:
    """Samples, and how to take them. Each method gives a new data set.

    Whatever the order of the calls, samples are shuffled, then batched, then mapped. A batch is
    `(x, y)`, or `x` without labels.
    """

    def __init__(self, native: _engine.Dataset, maps: tuple[Callable[..., Any], ...] = ()) -> None:
        self._native, self._maps = native, maps
        self._epochs = itertools.count()

    def shuffle(self, seed: int) -> "Dataset":
        """Gives each epoch an order of its own, which depends on nothing else but the seed."""
        return Dataset(self._native.shuffle(seed), self._maps)

    def batch(self, size: int) -> "Dataset":
        """Overrides the `batch_size` of `fit`, `evaluate` and `predict`."""
        return Dataset(self._native.batch(size), self._maps)

    def map(self, function: Callable[..., Any]) -> "Dataset":
        """`function` takes a batch's arrays and returns a batch. It runs in Python, in every epoch,
        so the data cannot stay on the device: prefer a layer where one serves."""
        return Dataset(self._native, (*self._maps, function))

    def cache(self) -> "Dataset":
        """Reads every sample now, and keeps them in memory, as they are before any `map`."""
        return Dataset(self._native.cache(), self._maps)

    def stream(self) -> "Dataset":
        """Makes `fit` read the files in each epoch, even if it could keep the samples in memory."""
        return Dataset(self._native.stream(), self._maps)

    def prefetch(self, count: int) -> "Dataset":
        """How many batches iteration and `predict` keep ready. By default 4."""
        return Dataset(self._native.prefetch(count), self._maps)

    def split(self, fraction: float, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """The samples that are kept, and `fraction` of them that are held out: the last rows of
        arrays, and of other data a random sample with the same share of each class."""
        kept, held_out = self._native.split(fraction, seed)
        return Dataset(kept, self._maps), Dataset(held_out, self._maps)

    def batches(self, epoch: int = 0) -> Iterator[Any]:
        """That epoch's batches, as NumPy arrays."""
        for arrays in iter(self._native.epoch(epoch).next, []):
            batch = tuple(x.numpy() for x in arrays) if len(arrays) > 1 else arrays[0].numpy()
            for function in self._maps:
                batch = function(*batch) if isinstance(batch, tuple) else function(batch)
            yield batch

    def __iter__(self) -> Iterator[Any]:
        """The batches of epoch 0, and the next time those of epoch 1."""
        return self.batches(next(self._epochs))

    def __len__(self) -> int:
        """The number of batches."""
        return -(-self.size // (self._native.batch_size or _BATCH_SIZE))

    @property
    def size(self) -> int:
        """The number of samples."""
        return self._native.size

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one sample, before any `map`."""
        return self._native.types[0][0]

    @property
    def encoding(self) -> Encoding | None:
        """None for arrays."""
        native = self._native.encoding
        return None if native is None else Encoding(native)

    @property
    def class_names(self) -> list[str]:
        return self.encoding.class_names if self.encoding else []

    def origin(self, sample: int) -> str:
        """A path within the folder, or a row's number."""
        return os.fsdecode(self._native.origin(sample))


class Splits(NamedTuple):
    train: Dataset
    validation: Dataset | None
    test: Dataset | None


def open_train(
    path: _Path, encoding: Encoding | None = None, **options: Unpack[Options]
) -> Dataset:
    """The training set at `path`, whose format is detected. Without `encoding`, one is learnt."""
    return _reported(_engine.open_train(*_request(path, encoding, options)))


def open_splits(
    path: _Path, encoding: Encoding | None = None, **options: Unpack[Options]
) -> Splits:
    """The same, with any validation and test sets beside it, read by the same Encoding."""
    train, validation, test = _engine.open_splits(*_request(path, encoding, options))
    return Splits(_reported(train), validation and _reported(validation), test and _reported(test))


def open_test(path: _Path, encoding: Encoding | None, **options: Unpack[Options]) -> Dataset:
    """The test set at `path` or, if there is none, its validation set or else its training set."""
    return _reported(_engine.open_test(*_request(path, encoding, options)))


def open_inputs(path: _Path, encoding: Encoding | None, **options: Unpack[Options]) -> Dataset:
    """The same without labels, which need not be there: also loose files, or a single one."""
    return _reported(_engine.open_inputs(*_request(path, encoding, options)))


def from_arrays(x: Any, y: Any = None) -> Dataset:
    """The rows of arrays, which are copied."""
    labels = None if y is None else tensor(y, device="cpu")
    return Dataset(_engine.Dataset.from_arrays(tensor(x, device="cpu"), labels))


def _request(
    path: _Path, encoding: Encoding | None, options: Options
) -> tuple[str, _engine.DataOptions, _engine.Encoding | None]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(
            f"unknown option {min(unknown)!r}: expected {', '.join(Options.__annotations__)}"
        )
    native = None if encoding is None else encoding._native
    return os.fspath(path), _engine.DataOptions(**options), native


def _reported(native: _engine.Dataset) -> Dataset:
    for finding in native.findings:
        message = "; ".join(filter(None, (finding.message, finding.fix)))
        category = UserWarning if finding.severity == "info" else RuntimeWarning
        warnings.warn(message, category, stacklevel=3)
    return Dataset(native)
