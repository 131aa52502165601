"""A trained model that takes raw rows, texts or images. See docs/predicting.md."""

import os
from pathlib import Path
from typing import Any, Unpack

from surefit import _engine, data


class TrainedModel:
    """What `surefit.load` gives. Its answers are those of `surefit predict`."""

    def __init__(self, native: _engine.LoadedModel, device: str | None) -> None:
        self._native, self._device = native, device

    @property
    def encoding(self) -> data.Encoding | None:
        """None if the model was trained on arrays."""
        native = self._native.encoding
        return None if native is None else data.Encoding(native)

    @property
    def input_names(self) -> list[str]:
        """The columns that the model reads."""
        return self.encoding.input_names if self.encoding else []

    @property
    def class_names(self) -> list[str]:
        """In the order of `predict`'s columns. Empty if the model predicts amounts."""
        return self.encoding.class_names if self.encoding else []

    @property
    def label_names(self) -> list[str]:
        """The columns that the model was trained to predict."""
        return self.encoding.label_names if self.encoding else []

    def predict(self, samples: Any, batch_size: int = 32, **options: Unpack[data.Options]) -> Any:
        """A NumPy array with a row for each sample: the probability of each of `class_names`, or
        else the value of each of `label_names`. A sample without any value gets NaN.

        `samples` may be a DataFrame, a dict, a list of dicts or a dict of columns; a text or a list
        of texts; an image or a list of images, as paths, bytes, PIL images or arrays; or the Path
        of a file or folder. `options` are those of `surefit.data`, such as `date_order`.
        """
        return self._run(samples, batch_size, options)[0].numpy()

    def predict_classes(
        self, samples: Any, batch_size: int = 32, **options: Unpack[data.Options]
    ) -> list[str | None]:
        """The name of each sample's likeliest class, or None if it has no prediction."""
        classes = self._run(samples, batch_size, options)[1] if self.class_names else []
        if not classes:
            raise _engine.InputError("the model's outputs are not named classes; use `predict`")
        return [name or None for name in classes]

    def _run(
        self, samples: Any, batch_size: int, options: data.Options
    ) -> tuple[_engine.Tensor, list[str]]:
        inputs = data._native_inputs(samples, self.encoding, options)
        device = self._device or _engine.scope_device()
        values, classes, findings = self._native.predict(inputs, batch_size, device)
        data._warn_of([finding for finding in findings if finding.severity != "info"], 4)
        return values, classes


def load(path: str | os.PathLike[str], device: str | None = None) -> TrainedModel:
    """Loads a .keras file, or the folder of a fine-tuned BERT, to predict with. It needs no Keras,
    and runs no code from the file. `device` is "auto", "cpu", "gpu" or "gpu:N"."""
    Path(path).stat()
    native = _engine.load_trained(os.fsencode(path))
    data._warn_of([finding for finding in native.findings if finding.severity != "info"], 3)
    return TrainedModel(native, device)
