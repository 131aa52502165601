"""One model in several threads, or in its own callbacks and generators."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_keras_training import (  # noqa: F401
    BATCHES,
    IN_ORDER,
    START,
    X,
    Y,
    assert_weights,
    callbacks,
    descend,
    keras,
    layers,
    linear,
    on_the_cpu,
    pytestmark,
    surefit,
)


def test_evaluations_from_several_threads_keep_their_own_metrics():
    model, pausing = linear(), callbacks.LambdaCallback(on_test_batch_end=lambda step, logs: None)

    def loss(shift):
        return model.evaluate(X, Y + shift, 4, verbose=0, callbacks=[pausing] * (shift % 2))

    with ThreadPoolExecutor(4) as pool:
        losses = list(pool.map(loss, range(60)))
    assert_allclose(losses, [np.mean((X @ START - Y - i) ** 2) for i in range(60)], rtol=1e-5)


def test_fits_from_several_threads_take_turns():
    def losses(_):
        with keras.device("cpu"):
            return model.fit(X, Y, **IN_ORDER).history["loss"][0]

    model = linear()
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(losses, range(6)))
    path = [START, *descend(BATCHES * 6)[0]]
    assert_weights(model, path[-1])
    assert_allclose(sorted(found), sorted(descend(BATCHES, w)[1] for w in path[:-1:6]), rtol=1e-5)


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_an_evaluation_in_mid_epoch_leaves_the_epochs_metrics_alone(on_a_thread):
    def evaluate():
        return model.evaluate(X, Y + 9, verbose=0)

    def look(step, logs):
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(evaluate).result() if on_a_thread else evaluate())

    model, seen = linear(), []
    hook = callbacks.LambdaCallback(on_train_batch_end=look)
    history = model.fit(X, Y, callbacks=[hook], **IN_ORDER).history
    path, loss = descend(BATCHES)
    assert_allclose(history["loss"], [loss], rtol=1e-5)
    assert_allclose(seen, [np.mean((X @ w - Y - 9) ** 2) for w in path], rtol=1e-5)


def test_a_generator_that_predicts_sees_the_weights_of_the_step_before():
    def batches():
        for x, y in BATCHES:
            seen.append(model.predict_on_batch(X))
            yield x, y

    model, seen = linear(), []
    model.fit(batches(), shuffle=False, verbose=0)
    assert_allclose(seen[2:], [X @ w for w in descend(BATCHES)[0][1:-1]], atol=1e-5)


@pytest.mark.parametrize("call", ["predict", "predict_on_batch"])
def test_a_datasets_map_may_predict_with_the_model_that_it_feeds(call):
    def relabel(x, y):
        found = model.predict(x, verbose=0) if call == "predict" else model.predict_on_batch(x)
        return x, found + 2

    model = linear()
    data = surefit.data.from_arrays(X, Y).batch(4).map(relabel)
    assert_allclose(model.evaluate(data, verbose=0), 4, rtol=1e-5)
    assert_allclose(model.predict(data, verbose=0), X @ START, atol=1e-5)
    history = model.fit(data, validation_data=data, epochs=2, shuffle=False, verbose=0).history
    assert_allclose([history["loss"], history["val_loss"]], 4, rtol=1e-5)


EXITING = """
import threading, time
import keras_surefit, keras, numpy as np

def work(call, started):
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(8)])
    model.compile("sgd", "mse")
    while True:
        call(model)
        started.set()

x = np.ones((256, 8), "float32")
busy = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: sum(range(20000)))
for call in (
    lambda model: model.predict(x, verbose=0),
    lambda model: model(x),
    lambda model: model.fit(x, x, verbose=0, callbacks=[busy]),
    lambda model: model.evaluate(iter([(x, x)] * 9), verbose=0),
):
    started = threading.Event()
    threading.Thread(target=work, args=(call, started), daemon=True).start()
    assert started.wait(60)
"""


def test_python_exits_cleanly_while_daemon_threads_use_models():
    done = subprocess.run([sys.executable, "-c", EXITING], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
