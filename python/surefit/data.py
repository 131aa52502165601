"""Data sets that are read from files, on native threads. See docs/data.md.

Keras's `fit`, `evaluate` and `predict` take them on the Surefit backend, and they can be iterated
as NumPy batches anywhere.
"""

import itertools
import os
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar, Unpack

from surefit import _engine, _samples
from surefit._convert import tensor
from surefit._terminal import escape_controls

__all__ = [
    "Dataset",
    "Encoding",
    "Options",
    "Splits",
    "from_arrays",
    "from_samples",
    "open_inputs",
    "open_splits",
    "open_test",
    "open_train",
]

_Path = str | os.PathLike[str]
_Opened = TypeVar("_Opened")
_BATCH_SIZE = 32


class Options(TypedDict, total=False):
    """How files become samples. The defaults are in docs/data.md."""

    label: str
    regression: bool
    ignored_columns: Sequence[str]
    categorical_columns: Sequence[str]
    text_columns: Sequence[str]
    standardize: bool
    on_bad_sample: Literal["auto", "fail", "skip", "fill"]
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
    validation_split: float
    more_labels: Sequence[str]
    classification: bool
    numeric_columns: Sequence[str]
    id_columns: Sequence[str]
    image_column: str
    split_by_time: bool
    date_order: Literal["dmy", "mdy"] | None
    sheet: str
    mark_gaps: bool | None


# The readers' messages name the command's flags.
_ARGUMENTS = {
    "--label": "label",
    "--regression": "regression=True",
    "--ignore": "ignored_columns",
    "--categorical": "categorical_columns",
    "--text": "text_columns",
    "--standardize": "standardize=True",
    "--on-bad-sample": "on_bad_sample",
    "--vocabulary-size": "vocabulary_size",
    "--text-length": "text_length",
    "--image-size": "image_size and channels",
    "--delimiter": "delimiter",
    "--decimal": "decimal",
    "--header": "header=True",
    "--no-header": "header=False",
    "--skip-lines": "skip_lines",
    "--no-quotes": "quotes=False",
    "--charset": "charset",
    "--classification": "classification=True",
    "--numeric": "numeric_columns",
    "--id": "id_columns",
    "--image-column": "image_column",
    "--date-order": "date_order",
    "--sheet": "sheet",
    "--relearn": "encoding=None",
}


class _Trained:
    """The Encoding that a model was last trained by, on a data set or on a part of it.

    A split learns the standardization anew, inside `fit` too. What was opened with the whole's
    Encoding shares this object, and so is read and saved with the numbers that the model knows.
    """

    def __init__(self, whole: "_Trained | None" = None) -> None:
        self.whole = whole
        self.encoding: _engine.Encoding | None = None

    def record(self, encoding: _engine.Encoding) -> None:
        self.encoding = encoding
        if self.whole is not None:
            self.whole.record(encoding)


class Encoding:
    """What was learnt from a training set: classes, columns, vocabulary and normalisation."""

    def __init__(self, native: _engine.Encoding, trained: _Trained | None = None) -> None:
        self._learnt, self._trained = native, trained or _Trained()

    @property
    def _native(self) -> _engine.Encoding:
        return self._trained.encoding or self._learnt

    @staticmethod
    def load(path: _Path) -> "Encoding":
        """The one in a .keras file."""
        Path(path).stat()
        native = _engine.read_saved_encoding(os.fspath(path))
        if native is None:
            raise _engine.InputError(
                f"{escape_controls(os.fspath(path))}: holds no Encoding; add that of the training "
                "set with `data.encoding.save`"
            )
        return Encoding(native)

    def save(self, path: _Path) -> None:
        """Adds it to the .keras file at `path`, atomically, in place of any that it holds."""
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
    def input_names(self) -> list[str]:
        """The columns that make up a sample, in order."""
        return self._native.input_names

    @property
    def label_names(self) -> list[str]:
        """The columns that hold the labels."""
        return self._native.label_names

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

    def __init__(
        self,
        native: _engine.Dataset,
        maps: tuple[Callable[..., Any], ...] = (),
        trained: _Trained | None = None,
    ) -> None:
        self._native, self._maps, self._trained = native, maps, trained or _Trained()
        self._epochs = itertools.count()

    def _with(self, native: _engine.Dataset) -> "Dataset":
        return Dataset(native, self._maps, self._trained)

    def _as_last_trained(self) -> "Dataset":
        encoding = self._trained.encoding
        return self if encoding is None else self._with(self._native.scaled_to_match(encoding))

    def shuffle(self, seed: int) -> "Dataset":
        """Gives each epoch an order of its own, which depends on nothing else but the seed."""
        return self._with(self._native.shuffle(seed))

    def batch(self, size: int) -> "Dataset":
        """Overrides the `batch_size` of `fit`, `evaluate` and `predict`."""
        return self._with(self._native.batch(size))

    def map(self, function: Callable[..., Any]) -> "Dataset":
        """`function` takes a batch's arrays and returns a batch. It runs in Python, in every epoch,
        so the data cannot stay on the device: prefer a layer where one serves."""
        return Dataset(self._native, (*self._maps, function), self._trained)

    def cache(self) -> "Dataset":
        """Reads every sample now, and keeps them in memory, as they are before any `map`."""
        return self._with(self._native.cache())

    def stream(self) -> "Dataset":
        """Makes `fit` read the files in each epoch, even if it could keep the samples in memory."""
        return self._with(self._native.stream())

    def prefetch(self, count: int) -> "Dataset":
        """How many batches iteration and `predict` keep ready. By default 4."""
        return self._with(self._native.prefetch(count))

    def split(self, fraction: float, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """The samples that are kept, and `fraction` of them that are held out: the last rows of
        arrays, the latest of a table in time order, and of other data a random sample with the same
        share of each class. If this data set learnt its Encoding, both get one with the
        standardization of the kept samples."""
        kept, held_out = self._native.split(fraction, seed)
        trained = _Trained(whole=self._trained)
        return Dataset(kept, self._maps, trained), Dataset(held_out, self._maps, trained)

    def batches(self, epoch: int = 0) -> Iterator[Any]:
        """That epoch's batches, as NumPy arrays."""
        for arrays in iter(self._as_last_trained()._native.epoch(epoch).next, []):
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
        """None for arrays, unless they are standardized."""
        native = self._native.encoding
        return None if native is None else Encoding(native, self._trained)

    @property
    def class_names(self) -> list[str]:
        return self.encoding.class_names if self.encoding else []

    @property
    def unreadable(self) -> list[int]:
        """Of `open_inputs`: the samples that are empty or cannot be read. They hold stand-ins, so
        that the others keep their places, and `predict` gives NaN for them."""
        return self._native.unreadable

    def origin(self, sample: int) -> str:
        """A path within the folder, or a row's number."""
        return os.fsdecode(self._native.origin(sample))

    def ids(self, sample: int) -> dict[str, str]:
        """Of `open_inputs`: the sample's cells in a table's `id_columns`."""
        return dict(self._native.ids(sample))


class Splits(NamedTuple):
    train: Dataset
    validation: Dataset | None
    test: Dataset | None


def open_train(
    path: _Path, encoding: Encoding | None = None, **options: Unpack[Options]
) -> Dataset:
    """The training set at `path`, whose format is detected. Without `encoding`, one is learnt."""
    return _reported(_opened(_engine.open_train, path, encoding, options), _trained_of(encoding))


def open_splits(
    path: _Path, encoding: Encoding | None = None, **options: Unpack[Options]
) -> Splits:
    """The same, with any validation and test sets beside it, read by the same Encoding."""
    train, validation, test = _opened(_engine.open_splits, path, encoding, options)
    trained = _trained_of(encoding)
    return Splits(
        _reported(train, trained),
        None if validation is None else _reported(validation, trained),
        None if test is None else _reported(test, trained),
    )


def open_test(path: _Path, encoding: Encoding | None, **options: Unpack[Options]) -> Dataset:
    """The test set at `path` or, if there is none, its validation set or else its training set."""
    return _reported(_opened(_engine.open_test, path, encoding, options), _trained_of(encoding))


def open_inputs(path: _Path, encoding: Encoding | None, **options: Unpack[Options]) -> Dataset:
    """The same without labels, which need not be there: also loose files, or a single one."""
    return _reported(_opened(_engine.open_inputs, path, encoding, options), _trained_of(encoding))


def from_arrays(x: Any, y: Any = None) -> Dataset:
    """The rows of arrays, which are copied."""
    labels = None if y is None else tensor(y, device="cpu")
    return Dataset(_engine.Dataset.from_arrays(tensor(x, device="cpu"), labels))


def from_samples(samples: Any, encoding: Encoding, **options: Unpack[Options]) -> Dataset:
    """Rows, texts or images in memory, as `TrainedModel.predict` takes them, to predict from."""
    return _reported(_native_inputs(samples, encoding, options), _trained_of(encoding))


def _native_inputs(samples: Any, encoding: Encoding | None, options: Options) -> _engine.Dataset:
    if isinstance(samples, Dataset):
        if samples._maps:
            raise _engine.InputError("only Keras's `predict` takes a Dataset with a `map`")
        return samples._native
    native = None if encoding is None else encoding._native
    takes = "arrays" if native is None else native.takes
    is_path = isinstance(samples, os.PathLike) or (isinstance(samples, str) and takes != "texts")
    if is_path and native is not None:
        return _opened(_engine.open_inputs, samples, encoding, options)
    if takes == "images" and not _samples.is_table(samples):
        if options:
            raise TypeError(f"the option {min(options)!r} does not apply to images in memory")
        return _engine.open_images(_samples.images_of(samples), native)
    if native is None or takes == "arrays":
        return from_arrays(_samples.array_of(samples))._native
    columns = _samples.columns_of(samples, native.input_names)
    return _with_options(lambda given: _engine.open_rows(columns, given, native), options)


def _opened(
    open_native: Callable[[str, _engine.DataOptions, _engine.Encoding | None], _Opened],
    path: _Path,
    encoding: Encoding | None,
    options: Options,
) -> _Opened:
    native = None if encoding is None else encoding._native
    return _with_options(lambda given: open_native(os.fspath(path), given, native), options)


def _with_options(
    open_native: Callable[[_engine.DataOptions], _Opened], options: Options
) -> _Opened:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(
            f"unknown option {min(unknown)!r}: expected {', '.join(Options.__annotations__)}"
        )
    try:
        return open_native(_engine.DataOptions(**options))
    except _engine.InputError as error:
        error.args = (_with_arguments(str(error)),)
        raise


def _trained_of(encoding: Encoding | None) -> _Trained:
    return _Trained() if encoding is None else encoding._trained


def _with_arguments(message: str) -> str:
    flags = dict.fromkeys(flag for flag in re.findall(r"--[a-z-]+", message) if flag in _ARGUMENTS)
    meanings = ", ".join(f"{flag} is {_ARGUMENTS[flag]}" for flag in flags)
    return f"{message} (in Python, {meanings})" if flags else message


def _reported(native: _engine.Dataset, trained: _Trained) -> Dataset:
    _warn_of(native.findings, 4)
    return Dataset(native, trained=trained)


def _warn_of(findings: Sequence[_engine.Finding], stacklevel: int) -> None:
    for finding in findings:
        message = "; ".join(filter(None, (finding.message, finding.fix)))
        category = UserWarning if finding.severity == "info" else RuntimeWarning
        warnings.warn(f"{_with_arguments(message)} [{finding.id}]", category, stacklevel=stacklevel)
