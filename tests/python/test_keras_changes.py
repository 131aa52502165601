"""What is changed between steps takes effect, against gradient descent in NumPy's float64."""

import random
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_keras_training import (  # noqa: F401
    BATCHES,
    IN_ORDER,
    RATE,
    START,
    X,
    Y,
    assert_weights,
    callbacks,
    descend,
    gradient,
    keras,
    layers,
    linear,
    on_the_cpu,
    pytestmark,
    surefit,
)

FACTOR = 1.0
SETTINGS = types.SimpleNamespace(factor=1.0)
NEEDS_GPU = pytest.mark.skipif(bool(surefit._engine.gpu_problem()), reason="no usable GPU")


@pytest.fixture(params=["cpu", "streamed", pytest.param("gpu", marks=NEEDS_GPU)])
def anywhere(request, monkeypatch, on_the_cpu):  # noqa: F811
    monkeypatch.setenv("SUREFIT_STREAM", str(int(request.param == "streamed")))
    monkeypatch.setattr(keras.Model, "tf32", False)
    with keras.device("gpu:0" if request.param == "gpu" else "cpu"):
        yield


class Scale(layers.Layer):
    factor = 1.0

    def __init__(self, read=None):
        super().__init__()
        self.read, self.calls = read, 0

    def call(self, x):
        self.calls += 1
        return x * (self.read() if self.read else self.factor)


def after_step(number, change):
    """A callback that calls `change` once that many steps are done."""

    def end(step, logs):
        done.append(step)
        if len(done) == number:
            change()

    done = []
    return callbacks.LambdaCallback(on_train_batch_end=end)


def after_first_epoch(change):
    return callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: epoch or change())


def scaled(batches, factor):
    return [(x * factor, y) for x, y in batches]


def ways_to_hold(monkeypatch):
    """For each, a layer and a function that makes its factor 0.5."""
    table, items, array, closed = {"factor": 1.0}, [1.0], np.ones(3, "float32"), 1.0
    own, inherited = Scale(), Scale()

    def close():
        nonlocal closed
        closed = 0.5

    return {
        "attribute": (own, lambda: setattr(own, "factor", 0.5)),
        "class": (inherited, lambda: monkeypatch.setattr(Scale, "factor", 0.5)),
        "global": (Scale(lambda: FACTOR), lambda: monkeypatch.setitem(globals(), "FACTOR", 0.5)),
        "object": (
            Scale(lambda: SETTINGS.factor),
            lambda: monkeypatch.setattr(SETTINGS, "factor", 0.5),
        ),
        "dict": (Scale(lambda: table["factor"]), lambda: table.update(factor=0.5)),
        "list": (Scale(lambda: items[-1]), lambda: items.append(0.5)),
        "array": (Scale(lambda: array), lambda: array.fill(0.5)),
        "closure": (layers.Lambda(lambda x: x * closed), close),
    }


HOLDERS = ["attribute", "class", "global", "object", "dict", "list", "array", "closure"]


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_value_that_a_layer_reads_counts_from_the_next_step_in_every_loop(holder, monkeypatch):
    layer, change = ways_to_hold(monkeypatch)[holder]
    model = linear(before=[layer])
    model.evaluate(X, Y, verbose=0)
    model.predict(X, verbose=0)
    model.predict_on_batch(X)
    history = model.fit(
        X, Y, epochs=2, callbacks=[after_step(8, change)], validation_data=(X, Y), **IN_ORDER
    ).history
    path = descend(BATCHES + BATCHES[:2] + scaled(BATCHES[2:], 0.5))[0]
    assert_weights(model, path[-1])
    losses = [np.mean((X @ path[5] - Y) ** 2), np.mean((X * 0.5 @ path[-1] - Y) ** 2)]
    assert_allclose(history["val_loss"], losses, rtol=1e-5)
    assert_allclose(model.evaluate(X, Y, verbose=0), losses[1], rtol=1e-5)
    assert_allclose(model.predict(X, verbose=0), X * 0.5 @ path[-1], atol=1e-5)
    assert_allclose(model.predict_on_batch(X), X * 0.5 @ path[-1], atol=1e-5)


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("source", ["arrays", "generator"])
def test_a_regularizer_and_weight_decay_change_in_mid_epoch(source):
    penalty = keras.regularizers.L2(0.0)
    model = keras.Sequential(
        [keras.Input((3,)), layers.Dense(1, use_bias=False, kernel_regularizer=penalty)]
    )
    model.set_weights([START])
    model.compile(keras.optimizers.SGD(RATE), "mse")
    changes = [
        after_step(2, lambda: setattr(penalty, "l2", 0.5)),
        after_step(4, lambda: setattr(model.optimizer, "weight_decay", 2.0)),
    ]
    data = (X, Y, 4) if source == "arrays" else (iter(BATCHES),)
    model.fit(*data, shuffle=False, verbose=0, callbacks=changes)
    w = START
    for step, batch in enumerate(BATCHES):
        w = w - RATE * (gradient(w, *batch) + w * (step >= 2) + 2 * w * (step >= 4))
    assert_weights(model, w)


def test_a_dropout_rate_changes_as_it_does_in_an_eager_run():
    def losses(run_eagerly):
        dropout = layers.Dropout(0.1, seed=1)
        model = linear(before=[dropout], run_eagerly=run_eagerly)
        change = after_first_epoch(lambda: setattr(dropout, "rate", 0.7))
        return model.fit(X, Y, epochs=3, callbacks=[change], **IN_ORDER).history["loss"]

    assert_allclose(losses(False), losses(True), rtol=1e-5)


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("run_eagerly", [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize("steps", [3, 6])
def test_compile_in_a_callback_unfreezes_and_brings_new_metrics(steps, run_eagerly):
    model = linear(before=[layers.Identity()], run_eagerly=run_eagerly[0])
    model.layers[-1].trainable = False
    model.compile("sgd", "mae", run_eagerly=run_eagerly[0])

    def unfreeze():
        model.layers[-1].trainable = True
        optimizer = keras.optimizers.SGD(RATE)
        model.compile(optimizer, "mse", metrics=["mae"], run_eagerly=run_eagerly[1])

    change = after_step(3, unfreeze) if steps == 3 else after_first_epoch(unfreeze)
    with pytest.warns(UserWarning, match="any trainable weights"):
        fitted = model.fit(X, Y, epochs=2, callbacks=[change], validation_data=(X, Y), **IN_ORDER)
    path = descend(BATCHES[steps:] + BATCHES)[0]
    assert_weights(model, path[-1])
    assert_allclose(fitted.history["loss"][-1], descend(BATCHES, [START, *path][-7])[1], rtol=1e-5)
    assert_allclose(fitted.history["val_mae"][-1], np.mean(abs(X @ path[-1] - Y)), rtol=1e-5)


def test_a_forced_function_sees_what_no_search_can(monkeypatch):
    monkeypatch.setenv("FACTOR", "1")
    model = linear(before=[Scale(lambda: float(__import__("os").getenv("FACTOR")))])

    def change():
        monkeypatch.setenv("FACTOR", "0.5")
        model.make_train_function(force=True)

    model.fit(X, Y, callbacks=[after_step(2, change)], **IN_ORDER)
    assert_weights(model, descend(BATCHES[:2] + scaled(BATCHES[2:], 0.5))[0][-1])


def test_nothing_is_traced_again_for_what_a_step_does_not_read():
    class Keeping(Scale):
        def call(self, x):
            traces.append(1)
            self.last = super().call(x)
            return self.last

    def fiddle(step, logs):
        model.notes = layer.notes = object()
        layer.trainable = False
        layer.trainable = True
        layer.factor = float("1")
        linear().predict(X, verbose=0)
        model.predict(X, verbose=0)
        counts.append(len(traces))

    traces, counts, layer = [], [], Keeping()
    layer.factor = 1.0
    model = linear(before=[layer])
    hook = callbacks.LambdaCallback(on_train_batch_end=fiddle)
    model.fit(X, Y, epochs=3, callbacks=[hook], validation_data=(X, Y), **IN_ORDER)
    assert counts[7] == len(traces)
    assert_weights(model, descend(BATCHES * 3)[0][-1])


@pytest.mark.usefixtures("anywhere")
def test_a_value_that_changes_at_every_step_makes_the_step_eager_and_is_named():
    layer = Scale()
    model = linear(before=[layer])
    decay = callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: setattr(layer, "factor", layer.factor * 0.95)
    )
    with pytest.warns(RuntimeWarning, match="`Scale.factor` changes every few steps") as caught:
        model.fit(X, Y, epochs=4, callbacks=[decay], **IN_ORDER)
    assert len(caught) == 1
    batches = [(x * 0.95**step, y) for step, (x, y) in enumerate(BATCHES * 4)]
    assert_weights(model, descend(batches)[0][-1])
    model.fit(X, Y, **IN_ORDER)
    assert not model.train_function.is_eager


@pytest.mark.parametrize("kind", ["numpy", "generator", "python", "counter"])
def test_state_that_lives_in_python_moves_on_at_every_step(kind):
    class Counting(layers.Layer):
        count = 0

        def call(self, x):
            self.count += 1
            return x * self.count

    rng = np.random.default_rng(0)
    layer = {
        "numpy": lambda: Scale(lambda: np.random.rand()),
        "generator": lambda: Scale(lambda: rng.random()),
        "python": lambda: Scale(random.random),
        "counter": Counting,
    }[kind]()
    model = keras.Sequential([keras.Input((1,)), layer])
    with pytest.warns(RuntimeWarning, match="runs it eagerly.*(keras.random|keras.Variable)"):
        outputs = model.predict(np.ones((5, 1)), 1, verbose=0)
    assert len(np.unique(outputs)) == 5


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("steps", [2, 6])
def test_arrays_that_a_callback_writes_to(steps, dtype):
    weights, labels = np.ones(27, dtype), np.zeros((27, 1), dtype)

    def change():
        weights[::2], labels[:] = 0, 1

    model = linear()
    history = model.fit(
        np.concatenate([X, X[:5]]),
        labels,
        sample_weight=weights,
        epochs=2,
        validation_split=0.18,
        callbacks=[after_step(2, change) if steps == 2 else after_first_epoch(change)],
        **IN_ORDER,
    ).history
    kept = (np.arange(22) % 2)[:, None]
    later = [(x * kept[: len(x)], kept[: len(x)]) for x, _ in BATCHES * 2]
    w = descend([(x, 0 * y) for x, y in BATCHES[:steps]] + later[steps:])[0][-1]
    assert_weights(model, w)
    assert_allclose(history["val_loss"][-1], np.mean(kept[:5] * (X[:5] @ w - 1) ** 2), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_large_array_is_followed_if_a_callback_holds_it(dtype):
    class Zeroing(callbacks.Callback):
        def __init__(self, rows):
            self.rows = rows

        def on_epoch_end(self, epoch, logs):
            self.rows[:] = 0

    x = np.ones((100_000, 3), dtype)
    model = linear(optimizer=keras.optimizers.SGD(1e-12))
    fitted = model.fit(x, x[:, :1] * 0, 50_000, 2, 0, [Zeroing(x[-25_000:])])
    assert_allclose(fitted.history["loss"], np.array([1, 0.75]) * START.sum() ** 2, rtol=1e-4)
