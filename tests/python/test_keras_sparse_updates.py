"""A step that changes a few rows of a table costs nothing for the others."""

import math
import os
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
sf = pytest.importorskip("surefit")
ops, layers = keras.ops, keras.layers

ROWS = 20_011
IDS = np.random.default_rng(0).integers(0, 9, (2, 24, 5), "int32") * 1000
TARGETS = np.ones((24, 1), "float32")


def dense_parts(listing: str) -> list[str]:
    """The kernels and temporaries of a table's size, in the plans that scatter."""
    plans = [part.partition("traced:")[0] for part in listing.split("schedule:\n")[1:]]
    scattering = "".join(plan for plan in plans if "<- scatter" in plan)
    assert scattering
    sized = re.findall(r"(?:temporary|result) \w+(\[.*?\])|^    \w+ over (.*)", scattering, re.M)
    parts = ["".join(groups) for groups in sized]
    return [part for part in parts if math.prod(map(int, re.findall(r"\d+", part))) >= ROWS]


def siamese(policy: str, optimizer: object, eager: bool = False, **options: object) -> keras.Model:
    keras.utils.set_random_seed(1)
    table = layers.Embedding(ROWS, 4, mask_zero=True, dtype=policy, **options)
    inputs = [keras.Input((5,), dtype="int32") for _ in IDS]
    pooled = [layers.GlobalAveragePooling1D()(table(ids)) for ids in inputs]
    model = keras.Model(inputs, layers.Dense(1)(layers.Concatenate()(pooled)))
    model.compile(optimizer, "mse", run_eagerly=eager)
    return model


def movement(model: keras.Model) -> np.ndarray:
    before = model.get_weights()[0]
    model.fit(list(IDS), TARGETS, batch_size=8, shuffle=False, verbose=0)
    return model.get_weights()[0] - before


@pytest.mark.parametrize(
    ("policy", "tolerance"), [("float32", 1e-6), ("mixed_bfloat16", 1e-3), ("mixed_float16", 1e-4)]
)
def test_fit_with_sgd_touches_only_the_rows_that_it_reads(policy, tolerance, monkeypatch, capfd):
    def optimizer() -> object:
        sgd = keras.optimizers.SGD(0.1)
        return keras.optimizers.LossScaleOptimizer(sgd) if policy == "mixed_float16" else sgd

    expected = movement(siamese(policy, optimizer(), eager=True))
    monkeypatch.setenv("SUREFIT_PRINT_GRAPHS", "1")
    found = movement(siamese(policy, optimizer()))
    assert dense_parts(capfd.readouterr().err) == []
    assert np.abs(expected).max() > 0.01
    assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("Adam", {}, {}),
        ("SGD", {"gradient_accumulation_steps": 2}, {}),
        ("SGD", {"use_ema": True}, {}),
        ("SGD", {}, {"embeddings_regularizer": "l2"}),
    ],
)
def test_what_needs_the_whole_gradient_gets_it(name, settings, options):
    found, expected = (
        movement(siamese("float32", getattr(keras.optimizers, name)(**settings), eager, **options))
        for eager in (False, True)
    )
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
@pytest.mark.parametrize(
    ("reduction", "expected"), [(None, 2), ("add", 6), ("max", 3), ("min", 1), ("mul", 6)]
)
def test_scatter_update_changes_a_variable_in_place(reduction, expected, dtype):
    table = keras.Variable(ops.ones((ROWS, 2), dtype), dtype=dtype, trainable=False)

    @sf.compile
    def step(indices, updates):
        table.assign(ops.scatter_update(table, indices, updates, reduction))

    arguments = ops.array([[7, 1], [7, 1]]), ops.array([3.0, 2.0])
    assert dense_parts(step.explain(*arguments)) == []
    step(*arguments)
    wanted = np.ones((ROWS, 2))
    wanted[7, 1] = 1 if dtype == "bool" else expected
    assert_allclose(ops.cast(table, "float32").numpy(), wanted)


LARGE = 33_000
LARGE_IDS = (np.random.default_rng(1).random((16 * 24 + 3, 2)) ** 6 * LARGE).astype("int32")


def large_model(optimizer: object, policy: str = "float32", **options: object) -> keras.Model:
    keras.utils.set_random_seed(1)
    ids = keras.Input((2,), dtype="int32")
    table = layers.Embedding(LARGE, 64, dtype=policy, **options)
    model = keras.Model(ids, layers.Dense(1)(table(ids[:, 0]) * table(ids[:, 1]) + 1))
    model.compile(optimizer, "mse")
    return model


def state_of(model: keras.Model) -> list[bytes]:
    return [each.numpy().tobytes() for each in model.variables + model.optimizer.variables]


def fit_large(model: keras.Model, **options: object) -> keras.callbacks.History:
    return model.fit(LARGE_IDS, LARGE_IDS[:, :1] % 2, batch_size=16, verbose=0, **options)


@pytest.mark.parametrize(
    ("name", "settings", "policy"),
    [
        ("AdamW", {"global_clipnorm": 0.01}, "mixed_float16"),
        ("Nadam", {"learning_rate": keras.optimizers.schedules.CosineDecay(0.1, 30)}, "float32"),
        ("Adamax", {"use_ema": True}, "mixed_bfloat16"),
        ("Adagrad", {"clipnorm": 0.01}, "float32"),
        ("Adadelta", {"clipvalue": 0.01}, "float32"),
        ("Lion", {"weight_decay": 0.1}, "float32"),
    ],
)
def test_deferred_updates_give_the_dense_bits(name, settings, policy, monkeypatch, capfd):
    def trained() -> list[bytes]:
        optimizer = getattr(keras.optimizers, name)(**settings)
        if policy == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 2.0**24)
        model = large_model(optimizer, policy)
        fit_large(model)
        return state_of(model)

    monkeypatch.setenv("SUREFIT_PRINT_GRAPHS", "1")
    deferred = trained()
    assert "<- catch_up(" in capfd.readouterr().err
    monkeypatch.setenv("SUREFIT_DISABLE_PASSES", "defer-updates")
    assert trained() == deferred
    assert "<- catch_up(" not in capfd.readouterr().err


@pytest.mark.parametrize("streams", ["0", "1"])
def test_callbacks_and_validation_see_no_row_that_lags(streams, monkeypatch):
    def seen() -> list[object]:
        model, sights = large_model("adam"), []

        def look(*_: object) -> None:
            sights.append(hash(tuple(state_of(model))))
            model.optimizer.learning_rate = 0.01 * len(sights)
            model.weights[0].assign(model.weights[0] * 0.5)

        watcher = keras.callbacks.LambdaCallback(on_epoch_end=look)
        history = fit_large(model, epochs=2, callbacks=[watcher], validation_split=0.2)
        model.train_on_batch(LARGE_IDS[:9], np.ones((9, 1)))
        return [*sights, history.history, hash(tuple(state_of(model)))]

    monkeypatch.setenv("SUREFIT_STREAM", streams)
    deferred = seen()
    monkeypatch.setenv("SUREFIT_DISABLE_PASSES", "defer-updates")
    assert seen() == deferred
