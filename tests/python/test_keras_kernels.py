"""What Keras composes from small operations must fuse as well as the C++ layers do."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
sf = pytest.importorskip("surefit")
layers = keras.layers

COMMAND = Path(__file__).parents[2] / "build" / "surefit"
RNG = np.random.default_rng(0)
BATCH, STEPS, WIDTH, HEADS, CLASSES = 6, 20, 32, 4, 5
SCORES = BATCH * HEADS * STEPS * STEPS


@pytest.fixture(autouse=True)
def on_the_cpu():
    with keras.device("cpu"):
        yield


def kernels(listing):
    """Such as "reduction over 120 x 32", for the plan with the most products."""
    plans = [part.partition("traced:")[0] for part in listing.split("schedule:\n")[1:]]
    step = max(plans, key=lambda plan: plan.count("product of"))
    return re.findall(r"^    (\w.*)", step, re.MULTILINE)


def over_rows(found):
    """The kind and size of each, but for the tiny ones in which the two loops keep their counts."""
    sized = [(k.split()[0], np.prod([int(n) for n in re.findall(r"\d+", k)])) for k in found]
    return Counter((kind, size) for kind, size in sized if size > BATCH)


@pytest.mark.skipif(not COMMAND.exists(), reason="build/surefit has not been built")
@pytest.mark.parametrize(
    ("middle", "activation", "loss"),
    [
        (layers.LayerNormalization, None, "mse"),
        (layers.BatchNormalization, None, "mse"),
        (None, "softmax", "sparse_categorical_crossentropy"),
        (None, "softmax", "categorical_crossentropy"),
        (None, "sigmoid", "binary_crossentropy"),
    ],
)
def test_a_step_has_the_kernels_of_the_cpp_layers(
    middle, activation, loss, tmp_path, capfd, monkeypatch
):
    x = RNG.normal(size=(4 * BATCH, STEPS)).astype("float32")
    y = RNG.integers(0, CLASSES, len(x), "int32")
    if "sparse" not in loss:
        y = np.eye(CLASSES, dtype="float32")[y]
    stack = [
        layers.Dense(WIDTH),
        *([middle()] if middle else []),
        layers.Dense(CLASSES, activation),
    ]
    model = keras.Sequential([keras.Input((STEPS,)), *stack])
    (tmp_path / "model.json").write_text(model.to_json())
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y)

    monkeypatch.setenv("SUREFIT_PRINT_GRAPHS", "1")
    flags = f"--data data.npz --loss {loss} --optimizer sgd --batch-size {BATCH} --device cpu"
    command = [COMMAND, "train", "model.json", "--epochs", "1", *flags.split()]
    native = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    metrics = {None: [], "softmax": ["accuracy"], "sigmoid": ["binary_accuracy"]}[activation]
    model.compile("sgd", loss, metrics=metrics)
    model.fit(x, y, batch_size=BATCH, verbose=0)
    assert over_rows(kernels(capfd.readouterr().err)) == over_rows(kernels(native.stderr))


@pytest.mark.parametrize("kind", [layers.LSTM, layers.SimpleRNN])
def test_a_recurrent_layer_adds_its_bias_in_the_cell(kind):
    layer = kind(WIDTH)
    x = sf.tensor(RNG.normal(size=(BATCH, STEPS, WIDTH)), "float32")
    layer(x)
    listing = sf.compile(layer).explain(x).partition("schedule:")[2]
    assert "recurrence(" in listing
    assert "add(" not in listing


def forward_and_backward(layer, call, x):
    """The kernels of `call`, and of it with its gradients."""

    def gradients(x):
        with sf.GradientTape() as tape:
            tape.watch(x)
            y = call(x)
            loss = sf.ops.sum(y * y)
        return y, tape.gradient(loss, [x, *layer.trainable_weights])

    call(x)
    return [kernels(sf.compile(function).explain(x)) for function in (call, gradients)]


@pytest.mark.parametrize(
    ("kind", "weights"), [(layers.LayerNormalization, 2), (layers.RMSNormalization, 1)]
)
def test_a_normalization_is_one_row_kernel_and_a_sum_for_each_weight(kind, weights):
    layer = kind()
    x = sf.tensor(RNG.normal(size=(BATCH, STEPS, WIDTH)), "float32")
    forward, both = forward_and_backward(layer, layer, x)
    rows = f"reduction over {BATCH * STEPS} x {WIDTH}"
    assert forward == [rows]
    assert Counter(both) == {rows: 1, f"reduction over {WIDTH} x {BATCH * STEPS}": weights}


@pytest.mark.parametrize("dropout", [0.0, 0.1])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_attention_is_its_products_and_one_row_kernel(dropout, masked, causal):
    layer = layers.MultiHeadAttention(HEADS, WIDTH // HEADS, dropout=dropout)
    x = sf.tensor(RNG.normal(size=(BATCH, STEPS, WIDTH)), "float32")
    mask = sf.Variable(RNG.random((BATCH, STEPS, STEPS)) > 0.3, trainable=False)

    def call(x):
        given = mask.value if masked else None
        return layer(x, x, attention_mask=given, use_causal_mask=causal, training=True)

    # Four projections, the scores and the mix. Each has two gradients.
    for found, products in zip(forward_and_backward(layer, call, x), (6, 18), strict=True):
        others = [kernel for kernel in found if "product" not in kernel]
        assert len(found) - len(others) == products
        over_scores = {key: n for key, n in over_rows(others).items() if key[1] >= SCORES}
        assert over_scores == {("reduction", SCORES): 1}


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dropout", [0.0, 0.3])
def test_attention_gives_what_keras_composes_when_it_returns_the_scores(dropout, causal):
    layer = layers.MultiHeadAttention(2, 3, value_dim=4, dropout=dropout)
    query, value = (sf.tensor(RNG.normal(size=(3, steps, 5)), "float32") for steps in (4, 6))
    mask = RNG.random((3, 4, 6)) > 0.4
    mask[:, :, 0] = True
    mask[0, 1] = not dropout  # Only with dropout do both give zeros to a query that sees no key.
    options = {"attention_mask": mask, "use_causal_mask": causal}
    layer(query, value)

    def results(**more):
        with sf.GradientTape() as tape:
            y = keras.tree.flatten(layer(query, value, **options, **more))[0]
            loss = sf.ops.sum(y * y)
        return [y, *tape.gradient(loss, layer.trainable_weights)]

    for whole, composed in zip(results(), results(return_attention_scores=True), strict=True):
        assert_allclose(whole, composed, atol=2e-5)


def test_attention_drops_anew_at_each_compiled_step_and_keeps_the_mean():
    layer = layers.MultiHeadAttention(2, 2, dropout=0.4, kernel_initializer="ones", seed=1)
    x = sf.tensor(np.tile(RNG.uniform(0.1, 0.5, (1, 3, 2)), (4000, 1, 1)), "float32")
    plain = np.asarray(layer(x, x))
    step = sf.compile(lambda x: layer(x, x, training=True))
    first, second = np.asarray(step(x)), np.asarray(step(x))
    assert "attention" in step.explain(x).partition("after expand")[0]
    assert np.abs(first - second).mean() > 0.1
    assert_allclose(first.mean(0), plain[0], rtol=0.03)


def test_tf32_can_be_switched_off(monkeypatch):
    told = []
    train = sf._engine.train
    monkeypatch.setattr(
        sf._engine, "train", lambda *a, **k: (told.append(k["tf32"]), train(*a, **k))
    )
    model = keras.Sequential([keras.Input((2,)), layers.Dense(1)])
    model.compile("sgd", "mse")
    data = np.ones((4, 2), "float32"), np.ones((4, 1), "float32")
    for allowed in (True, False):
        model.tf32 = allowed
        model.fit(*data, validation_data=data, verbose=0)
        told.append(model.make_train_function()._compiled._tf32)
    assert told == [True, True, False, False]
