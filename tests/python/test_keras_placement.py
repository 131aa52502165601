"""Keras's side of the choice of a device."""

import numpy as np
import pytest
from test_keras_training import keras, pytestmark, surefit  # noqa: F401

X = np.linspace(0, 1, 140, dtype="float32").reshape(70, 2)
Y = X.sum(1, keepdims=True)


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.delenv("SUREFIT_DEVICE", raising=False)
    monkeypatch.setenv("SUREFIT_CACHE_DIR", str(tmp_path))
    made = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    made.compile("sgd", "mse")
    return made


def test_short_jobs_stay_on_the_cpu_and_say_why(model, capsys):
    model.evaluate(X, Y, verbose=0)
    model.fit(iter([(X, Y)] * 3), steps_per_epoch=3, shuffle=False, verbose=0)
    assert capsys.readouterr().err == ""
    model.fit(X, Y, validation_split=0.2, verbose=2, disabled_checks=["skewed-validation-split"])
    assert capsys.readouterr().err.startswith("Device: cpu (")
    model.predict(X, verbose=0)
    assert model.weights[0].value.device == "cpu"


@pytest.mark.skipif(bool(surefit._engine.gpu_problem()), reason="no usable GPU")
def test_a_long_job_takes_the_gpu_and_predict_follows(model):
    def stop(*_):
        model.stop_training = True

    early = keras.callbacks.LambdaCallback(on_epoch_end=stop)
    # Wide enough for a GPU's step to beat the CPU's.
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1 << 14)])
    model.compile("sgd", "mse")
    model.fit(X[:32], np.zeros((32, 1 << 14)), epochs=10**8, verbose=0, callbacks=[early])
    model.predict(X[:1], verbose=0)
    assert model.weights[0].value.device.startswith("gpu")
    assert surefit.gpu_memory_in_use(model.weights[0].value.device) > 0
