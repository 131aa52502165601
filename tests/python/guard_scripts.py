"""Data and models for the small scripts that the guards are tried on, and a way to hear them."""

import json
import os
import re
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
surefit = pytest.importorskip("surefit")
layers, ops = keras.layers, keras.ops

COMMAND = Path(__file__).parents[2] / "build" / "surefit"
SPARSE = "sparse_categorical_crossentropy"
BINARY = "binary_crossentropy"
# SUREFIT_TEST_SEEDS=10 shows whether a threshold holds for more than one draw of the data.
SEEDS = range(int(os.environ.get("SUREFIT_TEST_SEEDS", "1")))


class Bench:
    """What a script draws its data from. `found` gathers the ids of its warnings and errors."""

    def __init__(self, seed, folder):
        keras.utils.set_random_seed(seed)
        self.rng = np.random.default_rng(seed)
        self.folder = folder
        self.found = set()
        self.said = []

    def run(self, script):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                script(self)
            except (surefit.TrainingError, surefit.InputError) as error:
                self.found.add(error.findings[-1].id)
        for warning in caught:
            if match := re.search(r"\[([a-z-]+)\]$", str(warning.message)):
                self.found.add(match[1])
                self.said.append(str(warning.message))
        return self.found

    def normal(self, *shape):
        return self.rng.normal(size=shape).astype("float32")

    def blobs(self, rows=600, classes=3, columns=8):
        y = self.rng.integers(classes, size=rows)
        return 1.2 * self.normal(classes, columns)[y] + self.normal(rows, columns), y

    def line(self, rows=600, columns=6):
        x = self.normal(rows, columns)
        return x, x @ np.linspace(-0.6, 0.8, columns, dtype="float32") + 0.1 * self.normal(rows)

    def pictures(self, rows=400, classes=4):
        """Bytes. The class is the place of a bright bar on a black ground."""
        y = self.rng.integers(classes, size=rows)
        x = self.rng.integers(160, size=(rows, 8, 8, 1)) * (self.rng.random((rows, 8, 8, 1)) < 0.2)
        x[np.arange(rows), 2 * y, 1:7] = self.rng.integers(150, 256, size=(rows, 6, 1))
        return x.astype("uint8"), y

    def customers(self, rows=600):
        """Age, income, number of orders, a flag and a rating; and who left."""
        draw = self.rng
        columns = draw.integers(18, 80, rows), draw.lognormal(10.5, 0.5, rows).round()
        columns += draw.poisson(3, rows), draw.random(rows) < 0.3, draw.uniform(1, 5, rows).round(1)
        x = np.stack(columns, 1).astype("float32")
        return x, (standardized(x) @ [1, -1, 0.5, 0.5, -1] + 0.5 * self.normal(rows) > 0) * 1

    def texts(self, rows=400, length=12, words=200):
        """Word ids, padded with zeros. The first word gives the class."""
        x = self.rng.integers(1, words, size=(rows, length))
        x[:, 0] = self.rng.integers(1, 9, size=rows)
        x[np.arange(length) >= self.rng.integers(4, length + 1, size=(rows, 1))] = 0
        return x, x[:, 0] % 2

    def wave(self, count=500, trend=0.0):
        t = np.arange(count)
        return (np.sin(t / 5) + trend * t + 0.05 * self.normal(count)).astype("float32")

    def fit(self, model, *data, **options):
        return model.fit(*data, **{"epochs": 8, "verbose": 0, **options})

    def command(self, *arguments):
        if not COMMAND.exists():
            pytest.skip("the command is not built")
        done = subprocess.run(
            [COMMAND, *arguments, "--json"], cwd=self.folder, capture_output=True, text=True
        )
        findings = [x for x in json.loads(done.stdout)["findings"] if x["severity"] != "info"]
        self.found |= {finding["id"] for finding in findings}
        self.said += [finding["message"] for finding in findings]

    def save_arrays(self, name, x, y):
        np.savez(self.folder / name, x_train=x, y_train=y)

    def save_table(self, name, **columns):
        rows = [columns, *zip(*columns.values(), strict=True)]
        (self.folder / name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))

    def save_model(self, model):
        (self.folder / "model.json").write_text(model.to_json())


def standardized(x, like=None):
    like = x if like is None else like
    return (x - like.mean(0)) / like.std(0)


def windows(series, length=10):
    x = np.lib.stride_tricks.sliding_window_view(series[:-1], length)
    return x.copy(), series[length:]


def batches(x, y, size=32):
    while True:
        yield from ((x[i : i + size], y[i : i + size]) for i in range(0, len(x), size))


def compiled(stack, loss, metrics=None, rate=0.01, **options):
    model = keras.Sequential(stack) if isinstance(stack, list) else stack
    optimizer = keras.optimizers.Adam(rate) if isinstance(rate, float) else rate
    model.compile(optimizer, loss, metrics=metrics, **options)
    return model


def mlp(units, activation, loss, metrics=None, rate=0.01, first=(), **options):
    stack = [*first, layers.Dense(24, "relu"), layers.Dense(units, activation)]
    return compiled(stack, loss, metrics, rate, **options)


def cnn(first=(), after=(), rate=0.01):
    stack = [*first, layers.Conv2D(8, 3), *after, layers.ReLU(), layers.Flatten()]
    return compiled([*stack, layers.Dense(4, "softmax")], SPARSE, ["accuracy"], rate)
