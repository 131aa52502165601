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

    forward, both = (
        Counter("product" if "product" in kernel else kernel for kernel in found)
        for found in forward_and_backward(layer, call, x)
    )
    rows = f"reduction over {BATCH * HEADS * STEPS} x {STEPS}"
    extra = Counter({"loop over 1 x 2": 1} if dropout else {})  # The seed moves on.
    if masked and causal:  # The masks are joined once for all heads.
        extra[f"loop over {BATCH * STEPS} x {STEPS}"] = 1
    # Four projections, the scores and the mix. Each has two gradients, and a projection a bias.
    assert forward == Counter({"product": 6, rows: 1}) + extra
    biases = f"reduction over {WIDTH} x {BATCH * STEPS}"
    assert both == Counter({"product": 18, rows: 2, biases: 4}) + extra


def test_a_mask_of_running_sums_is_computed_once_and_right():
    def lower_triangle(x):
        ones = keras.ops.ones(x.shape, "int32")
        return keras.ops.where(keras.ops.cumsum(ones, 0) >= keras.ops.cumsum(ones, 1), x, 0.0)

    x = RNG.normal(size=(90, 70)).astype("float32")
    compiled = sf.compile(lower_triangle)
    assert kernels(compiled.explain(x)) == ["loop over 90 x 70"]
    assert_allclose(compiled(x), np.tril(x))


def test_einsum_lays_its_product_out_as_the_result():
    keys, queries = (RNG.normal(size=(2, n, 3, 4)).astype("float32") for n in (5, 7))
    compiled = sf.compile(lambda k, q: keras.ops.einsum("aecd,abcd->acbe", k, q))
    assert kernels(compiled.explain(keys, queries)) == ["product of 6 x (7 x 4) by (4 x 5)"]
    expected = np.einsum("aecd,abcd->acbe", keys, queries)
    assert_allclose(compiled(keys, queries), expected, rtol=1e-4, atol=1e-5)


def test_operations_know_their_layer(capfd, monkeypatch):
    block = layers.TimeDistributed(layers.Dense(2, name="inner"), name="block")
    model = keras.Sequential([keras.Input((3, 4)), block, layers.Dense(1, name="head")])
    model.compile("sgd", "mse", metrics=["mae"])
    monkeypatch.setenv("SUREFIT_PRINT_GRAPHS", "1")
    model.fit(np.ones((4, 3, 4)), np.ones((4, 3, 1)), verbose=0)
    sites = set(re.findall(r"\) in (.*) : ", capfd.readouterr().err))
    assert sites >= {
        'Dense "head"',
        'the gradient of Dense "head"',
        'the loss "mse"',
        f'the optimizer "{model.optimizer.name}"',
        'the metric "metrics"',
    }
    assert any("block" in site for site in sites)
