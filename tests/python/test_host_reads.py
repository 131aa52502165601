"""A taped value that goes through the host is an error if, and only if, its gradient is missed."""

import copy
import functools
import logging
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
sf = pytest.importorskip("surefit")
ops, layers = keras.ops, keras.layers

pytestmark = pytest.mark.filterwarnings("ignore:Surefit cannot compile")

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(8, 3)).astype("float32"), RNG.normal(size=(8, 2)).astype("float32")
KERNEL = RNG.normal(size=(3, 2)).astype("float32")
RATES = {"half": 0.5}
JOURNAL = []


class Foreign:
    """Another library's tensor, which takes ours by DLPack."""

    def __init__(self, x):
        self.array = np.from_dlpack(x) ** 2

    def __array__(self, dtype=None, copy=None):
        return self.array


class Store:
    def put_away(self, value):
        self.kept = value

    def fetch(self):
        return self.kept


def by_ufunc(x):
    return x + np.tanh(x)


def by_scipy(x):
    return x * scipy.special.expit(x)


def by_method(x):
    centre = x.numpy().mean(0)
    return x - centre


def by_keras(x):
    return x * ops.convert_to_tensor(ops.convert_to_numpy(x) ** 2)


def by_float(x):
    return x / float(ops.norm(x))


def by_item(x):
    return ops.multiply(x, 2 * ops.sum(x).item())


def by_math(x):
    return x * math.exp(ops.mean(x))


def by_list(x):
    return x + ops.array([[2 * v for v in row] for row in x.tolist()])


def by_dlpack(x):
    return x + sf.from_dlpack(np.from_dlpack(x) * 2)


def by_library(x):
    return x + ops.convert_to_tensor(Foreign(x))


def by_container(x):
    terms = []
    terms.append(np.abs(x).max())
    return x * sum(terms)


def by_buffer(x):
    room = np.empty(x.shape, "float32")
    room[:] = x
    return x * room


def by_accumulating(x):
    total = 0.0
    total += float(ops.sum(x))
    total += x
    return total


def by_attribute(x):
    Store.put_away(store := Store(), float(ops.max(x)))
    return x / store.fetch()


def by_closure(x):
    size = float(ops.max(x))
    divide = functools.partial(lambda y, get: y / get(), get=lambda: size)
    return divide(x)


def fill(room, x):
    np.copyto(room, x)


def by_argument(x):
    room = np.ones(x.shape, "float32")
    fill(room, x)
    return x * room


def by_output(x):
    room = np.zeros(x.shape, "float32")
    np.tanh(x, room)
    return x * room


def by_copying(x):
    return x * copy.deepcopy(x)


def by_returning(x):
    return np.tanh(x)


CUTS = [value for name, value in list(globals().items()) if name.startswith("by_")]


def halved(x):
    """Its factors are computed, as a value that came back would be."""
    return x * math.sqrt(RATES["half"]) * np.full(2, RATES["half"] ** 0.5, "float32")


def printing(x):
    print(x, x.numpy(), f"{float(ops.sum(x)):.2f}", np.mean(x))
    logging.getLogger(__name__).error("%f", ops.sum(x))
    return halved(x)


def logging_to_a_list(x):
    JOURNAL.append({"mean": float(ops.mean(x)), "all": x.numpy()})
    return halved(x)


def branching(x):
    size = float(ops.norm(x))
    assert np.isfinite(x).all()
    if size > 1e-3 and ops.sum(x):
        return x * (1 - RATES["half"])
    return x


def choosing(x):
    order = np.argsort(np.argsort(x.numpy()[:, 0]))
    shuffled = ops.take(x, np.argsort(order), axis=0)
    return halved(ops.where(np.isnan(x), 0.0, shuffled)[order]) + np.zeros_like(x)


def stopped_before(x):
    return halved(x) + ops.convert_to_tensor(np.tanh(ops.stop_gradient(x))) * 0


def stopped_after(x):
    return halved(x) + ops.stop_gradient(np.tanh(x)) * 0


def unused(x):
    keras.metrics.Mean().update_state(np.tanh(x))
    return halved(x)


def sorting(x):
    return halved(x) + 0 * ops.sort(x) + 0 * ops.cholesky(ops.transpose(x) @ x)[0]


@ops.custom_gradient
def with_own_gradient(x):
    return np.asarray(x) / 2, lambda upstream: np.asarray(upstream) / 2


READS = [printing, logging_to_a_list, branching, choosing, stopped_before, stopped_after, unused]
READS += [sorting, with_own_gradient]


def network(function, **options):
    first = layers.Dense(2, use_bias=False, kernel_initializer=lambda *_, **__: KERNEL, **options)
    middle = layers.Lambda(function, output_shape=(2,))
    return keras.Sequential([keras.Input((3,)), first, middle, layers.Rescaling(1.0)])


def step(way, model):
    model.compile(keras.optimizers.SGD(1.0), "mse", run_eagerly=way == "eager")
    if way == "batch":
        model.train_on_batch(X, Y)
    elif way == "tape":
        with sf.GradientTape() as tape:
            loss = keras.losses.MeanSquaredError()(Y, model(X))
        model.optimizer.apply(tape.gradient(loss, model.weights), model.weights)
    else:
        model.fit(X, Y, batch_size=len(X), shuffle=False, verbose=0)
    return model.get_weights()[0]


@pytest.mark.parametrize("function", CUTS)
def test_a_value_that_comes_back_is_an_error(function):
    with pytest.raises(sf.InputError, match=r"gradient is cut at .*test_host_reads.py:\d+"):
        step("tape", network(function))


@pytest.mark.parametrize("way", ["compiled", "eager", "batch"])
@pytest.mark.parametrize("function", [by_float, by_returning])
def test_the_error_gives_the_line_before_any_weight_changes(way, function):
    model = network(function)
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(sf.InputError, match=f"py:{line}, in {function.__name__}:.*keras.ops"):
        step(way, model)
    assert_allclose(model.get_weights()[0], KERNEL)


@pytest.mark.parametrize(
    "regularizer",
    [
        lambda w: np.square(w).sum(),
        lambda w: ops.array(math.sqrt(ops.sum(w * w))),
        lambda w: ops.sum(Foreign(w.value)),
    ],
)
def test_a_penalty_on_the_host_is_an_error(regularizer):
    with pytest.raises(sf.InputError, match="gradient is cut"):
        step("compiled", network(halved, kernel_regularizer=regularizer))


def test_a_loss_on_the_host_is_an_error():
    model = network(halved)
    model.compile("sgd", lambda y, p: np.mean(np.square(np.subtract(y, p)), -1))
    with pytest.raises(sf.InputError, match="gradient is cut"):
        model.fit(X, Y, verbose=0)
    weight = sf.Variable(KERNEL)
    with sf.GradientTape() as tape:
        loss = np.sum(weight.numpy())
    with pytest.raises(sf.InputError, match="gradient is cut"):
        tape.gradient(loss, weight, unconnected="zeros")


@pytest.mark.parametrize("way", ["compiled", "tape"])
@pytest.mark.parametrize("function", READS)
def test_other_reads_leave_the_gradient_right(way, function):
    slope = X.T @ (X @ KERNEL / 2 - Y) / Y.size
    assert_allclose(step(way, network(function)), KERNEL - slope, atol=1e-5)


def test_labels_and_metrics_may_use_numpy():
    model = network(halved)
    model.compile(
        keras.optimizers.SGD(1.0),
        lambda y, p: ops.mean(ops.square(p - np.negative(y)), -1),
        metrics=[lambda y, p: np.abs(np.subtract(y, p)).mean(-1)],
    )
    model.fit(X, -Y, verbose=0)
    assert_allclose(model.get_weights()[0], KERNEL - X.T @ (X @ KERNEL / 2 - Y) / Y.size, atol=1e-5)


def test_only_the_sources_behind_the_cut_are_refused():
    early, late = sf.Variable([1.0, 2.0]), sf.Variable([3.0, 4.0])
    with sf.GradientTape() as tape:
        loss = sf.ops.sum(late * np.square(early))
    assert_allclose(tape.gradient(loss, late), [1, 4])
    with pytest.raises(sf.InputError, match="gradient is cut"):
        tape.gradient(loss, early)


@pytest.mark.parametrize("arguments", [["-c", "{}"], ["-"]])
def test_a_script_without_a_file(arguments):
    script = """if True:
        import surefit as sf
        w = sf.Variable(3.0)
        with sf.GradientTape() as tape:
            right = w * 0.5 if float(w) > 0 else w
            wrong = w * float(w)
        print(float(tape.gradient(right, w)))
        tape.gradient(wrong, w)"""
    result = subprocess.run(
        [sys.executable, *(x.format(script) for x in arguments)],
        input=script,
        env=os.environ | {"PYTHONPATH": str(Path(sf.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert result.stdout == "0.5\n"
    assert "the gradient is cut at <" in result.stderr
