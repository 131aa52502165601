"""An unchanged Keras program under mpirun."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import keras_surefit
from surefit import _engine

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("keras") or not shutil.which("mpirun"),
    reason="Keras or Open MPI is absent",
)

ENVIRONMENT = os.environ | {
    "KERAS_BACKEND": "surefit",
    "PYTHONPATH": str(Path(keras_surefit.__file__).parents[1]),
}
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader "
    "--mca oob_tcp_if_include lo -n"
)

# Only rank 0 has the seed of the single process. 23 rows make batches of 7, 7, 7 and 2.
PROGRAM = """
import json, os
import keras_surefit, keras, numpy as np
from keras import callbacks, layers

rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", 0))
keras.utils.set_random_seed(rank)
rng = np.random.default_rng(0)
x, y, weights = rng.integers(6, size=(31, 5)), rng.integers(2, size=(31, 1)), rng.uniform(size=31)
model = keras.Sequential([
    keras.Input((5,)), layers.Embedding(6, 4, mask_zero=True), layers.GRU(4),
    layers.BatchNormalization(), layers.Dropout(0.3), layers.Dense(1, "sigmoid"),
])
optimizer = keras.optimizers.SGD(0.1, 0.9, global_clipnorm=1.0, gradient_accumulation_steps=2)
model.compile(optimizer, "binary_crossentropy", metrics=["accuracy", "auc"])
found = {}
found["arrays"] = model.fit(
    x, y, sample_weight=weights, batch_size=7, epochs=3, validation_split=0.25, verbose=2,
    callbacks=[callbacks.CSVLogger("log.csv", append=True), callbacks.ModelCheckpoint("a.keras")],
).history

def batches(count):
    return ((x[i : i + 7], y[i : i + 7]) for i in range(0, 7 * count, 7))

class StopOnLastRank(callbacks.Callback):
    def on_train_batch_end(self, batch, logs):
        self.model.stop_training = batch == 2 and rank == int(os.environ["RANKS"]) - 1

found["streamed"] = model.fit(batches(4), verbose=0, callbacks=[StopOnLastRank()]).history
model.save("model.keras")
found["weights"] = [w.tolist() for w in keras.saving.load_model("model.keras").get_weights()]

def failure(*data, **options):
    try:
        model.fit(*data, verbose=0, **options)
    except Exception as error:
        return str(error)

faulty = callbacks.LambdaCallback(on_epoch_end=lambda *_: 1 / (rank - 1))
found["raises"] = failure(x, y, callbacks=[faulty])
found["short"] = failure(batches(3 + rank))
spoiled = x.copy()
spoiled[6] = 99
found["bad id"] = failure(spoiled, y, batch_size=7, shuffle=False)
json.dump(found, open(f"rank{rank}.json", "w"))
"""


def run(folder, ranks):
    folder.mkdir()
    env = ENVIRONMENT | {"SUREFIT_DEVICE": "cpu", "RANKS": str(ranks)}
    launcher = [*MPIRUN.split(), str(ranks)] if ranks > 1 else []
    done = subprocess.run(
        [*launcher, sys.executable, "-c", PROGRAM],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, [json.loads((folder / f"rank{i}.json").read_text()) for i in range(ranks)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return run(tmp_path_factory.mktemp("parallel") / "alone", 1)[1][0]


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_train_as_one_process_and_fail_together(alone, ranks, tmp_path):
    printed, results = run(tmp_path / "run", ranks)
    assert printed.count("Epoch 1/3") == 1
    assert len((tmp_path / "run" / "log.csv").read_text().splitlines()) == 4
    for rank, found in enumerate(results):
        for weight, expected in zip(found["weights"], alone["weights"], strict=True):
            np.testing.assert_allclose(weight, expected, atol=1e-5)
        for fit in ("arrays", "streamed"):
            assert found[fit].keys() == alone[fit].keys()
            for name, expected in alone[fit].items():
                np.testing.assert_allclose(found[fit][name], expected, atol=1e-5, err_msg=name)
        assert "division by zero" in found["raises"]
        assert ("rank 1 failed" in found["raises"]) == (rank != 1)
        assert "differ in their number of batches" in found["short"]
        assert "out of range" in found["bad id"]


ON_EVERY_GPU = """
import keras_surefit, keras, numpy as np

def losses(device):
    keras.utils.set_random_seed(1)
    x, y = np.random.normal(size=(21, 3)), np.random.normal(size=(21, 1))
    with keras.device(device):
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.1), "mse")
        halve = keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2)
        options = {"batch_size": 7, "epochs": 3, "callbacks": [halve], "verbose": 0}
        history = model.fit(x, y, validation_data=(x[:7], y[:7]), **options).history
    return history["loss"] + history["val_loss"]

np.testing.assert_allclose(losses("gpu:all"), losses("cpu"), rtol=2e-3)
"""


@pytest.mark.skipif(bool(_engine.gpu_problem()), reason="no usable GPU")
def test_every_gpu_follows_what_callbacks_assign():
    env = ENVIRONMENT | {"SUREFIT_PARALLEL": "always", "SUREFIT_PRINT_GRAPHS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", ON_EVERY_GPU], env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "all_reduce" in done.stderr
