"""Core operations, random numbers and recurrent layers, against NumPy and closed forms."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
surefit = pytest.importorskip("surefit")
ops, layers = keras.ops, keras.layers

RNG = np.random.default_rng(0)


@pytest.fixture(params=["eager", "compiled"])
def call(request):
    def run(function, *arrays):
        compiled = surefit.compile(function) if request.param == "compiled" else function
        return compiled(*map(ops.convert_to_tensor, arrays))

    return run


def test_data_narrows_only_where_no_integer_is_lost():
    assert ops.convert_to_tensor(np.zeros(2)).dtype == "float32"
    assert ops.convert_to_tensor(np.arange(2)).dtype == "int32"
    assert ops.convert_to_tensor(np.array([2**40])).tolist() == [2**40]
    with pytest.raises(ValueError, match="complex64"):
        ops.cast(np.zeros(2), "complex64")


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_cond_keeps_only_the_chosen_branchs_assignments(call, sign):
    a, b = keras.Variable(1.0), keras.Variable(10.0)

    def positive(x):
        a.assign_add(x)
        return ops.cond(x > 5, lambda: b.assign(0.0), lambda: b.assign_add(a))

    result = call(lambda x: ops.cond(x > 0, lambda: positive(x), lambda: a * 7), 2 * sign)
    assert [float(x) for x in (result, a, b)] == ([13, 3, 13] if sign > 0 else [7, 1, 10])


@pytest.mark.parametrize(("index", "expected"), [(-1, 4), (1, 9), (2, -3), (8, -3)])
def test_switch_clamps_its_index(call, index, expected):
    branches = [lambda x: x + 1, lambda x: x * x, lambda x: -x]
    assert float(call(lambda i, x: ops.switch(i, branches, x), index, 3.0)) == expected


@pytest.mark.parametrize("reverse", [False, True])
def test_scans_keep_the_order_of_their_operands(call, reverse):
    x = RNG.normal(size=(7, 2, 2)).astype("float32")
    order = slice(None, None, -1 if reverse else 1)
    products = [np.eye(2)]
    for matrix in x[order]:
        products.append(products[-1] @ matrix)
    expected = np.array(products[1:])[order]
    scanned = call(lambda x: ops.scan(lambda c, m: (c @ m,) * 2, ops.eye(2), x, reverse=reverse), x)
    assert_allclose(scanned[1], expected, atol=1e-5)
    joined = call(lambda x: ops.associative_scan(ops.matmul, x, reverse=reverse), x)
    assert_allclose(joined, expected, atol=1e-5)


@pytest.mark.parametrize("reduction", [None, "add", "max", "min", "mul"])
def test_scatter_update_with_repeated_indices(call, reduction):
    x, updates = RNG.normal(size=(3, 4, 2)), RNG.normal(size=(20, 2))
    indices = RNG.integers(-2, 3, (20, 2))
    join = {"add": np.add, "max": np.maximum, "min": np.minimum, "mul": np.multiply}
    expected = x.copy()
    for (i, j), update in zip(indices, updates, strict=True):
        expected[i, j] = join[reduction](expected[i, j], update) if reduction else update
    result = call(lambda *parts: ops.scatter_update(*parts, reduction), x, indices, updates)
    assert_allclose(result, expected, atol=1e-5)


def test_slices_at_a_computed_place(call):
    x, patch = np.arange(20).reshape(4, 5), -np.ones((2, 3), int)
    assert_array_equal(call(lambda x, at: ops.slice(x, at, (2, 3)), x, [1, 2]), x[1:3, 2:5])
    result = call(ops.slice_update, x, [1, 2], patch)
    x[1:3, 2:5] = patch
    assert_array_equal(result, x)


def test_custom_gradient_replaces_the_true_one(call):
    @ops.custom_gradient
    def rounded(x):
        return ops.round(x), lambda upstream: upstream * 3

    def slope(x):
        with surefit.GradientTape() as tape:
            tape.watch(x)
            y = ops.square(rounded(x))
        return tape.gradient(y, x)

    assert call(slope, [0.8, 2.2]).tolist() == [6, 12]


@pytest.mark.parametrize("body", [lambda x: x[:, 1:] > 0, lambda x: np.asarray(x)[:, 1:] > 0])
def test_shapes_are_inferred_with_unknown_sizes(body):
    spec = keras.src.backend.compute_output_spec(
        lambda x: ops.convert_to_tensor(body(x)), keras.KerasTensor((None, 4))
    )
    assert (spec.shape, spec.dtype) == ((None, 3), "bool")


@pytest.mark.parametrize(
    ("name", "arguments", "mean", "variance"),
    [
        ("normal", (1.0, 2.0), 1, 4),
        ("uniform", (1.0, 4.0), 2.5, 0.75),
        ("truncated_normal", (0.0, 1.0), 0, 0.87962566**2),
        ("randint", (-2, 4), 0.5, 35 / 12),
        ("gamma", (0.4,), 0.4, 0.4),
        ("gamma", (5.0,), 5, 5),
        ("beta", (2.0, 3.0), 0.4, 0.04),
        ("binomial", (10, 0.3), 3, 2.1),
    ],
)
def test_random_moments(name, arguments, mean, variance):
    count = 40000
    values = getattr(keras.random, name)((count,), *arguments, seed=1).numpy()
    assert abs(values.mean() - mean) < 4 * np.sqrt(variance / count)
    assert values.var() == pytest.approx(variance, rel=0.08)


def test_categorical_follows_the_logits():
    chances = np.array([[0.1, 0.6, 0.3]])
    draws = keras.random.categorical(np.log(chances), 20000, seed=1).numpy()
    assert_allclose(np.bincount(draws[0]) / 20000, chances[0], atol=0.015)


@pytest.mark.parametrize("seeded", [True, False])
def test_a_compiled_function_draws_anew_on_each_call(seeded):
    keras.backend.clear_session(free_memory=False)
    seed = keras.random.SeedGenerator(1) if seeded else None
    draw = surefit.compile(lambda: keras.random.dropout(ops.ones(200), 0.75, seed=seed))
    draws = [tuple(draw().tolist()) for _ in range(3)]
    assert len(set(draws)) == 3
    assert set(draws[0]) == {0, 4}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def reference_sequence(kind, weights, x, mask):
    """Zeros at masked steps."""
    kernel, recurrent, bias = (w.astype("float64") for w in weights)
    h = c = np.zeros((len(x), len(recurrent)))
    outputs = []
    for step, live in zip(x.swapaxes(0, 1), mask.T[:, :, None], strict=True):
        new_c = c
        if kind == "LSTM":
            i, f, g, o = np.split(step @ kernel + h @ recurrent + bias, 4, 1)
            new_c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            new_h = sigmoid(o) * np.tanh(new_c)
        elif kind == "GRU":
            a, b = np.split(step @ kernel + bias[0], 3, 1), np.split(h @ recurrent + bias[1], 3, 1)
            z, r = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
            new_h = z * h + (1 - z) * np.tanh(a[2] + r * b[2])
        else:
            new_h = np.tanh(step @ kernel + h @ recurrent + bias)
        h, c = np.where(live, new_h, h), np.where(live, new_c, c)
        outputs.append(h * live)
    return np.stack(outputs, 1), h


@pytest.mark.parametrize("sequences", [True, False])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {}),
        ("GRU", {}),
        ("LSTM", {"use_cudnn": False}),
        ("LSTM", {"recurrent_dropout": 0.5}),
        ("GRU", {"recurrent_dropout": 0.5}),
        ("SimpleRNN", {}),
        ("SimpleRNN", {"unroll": True}),
    ],
)
def test_masked_bidirectional_layers(kind, options, sequences):
    x, mask = RNG.normal(size=(3, 5, 2)), RNG.random((3, 5)) < 0.6
    layer = layers.Bidirectional(getattr(layers, kind)(4, return_sequences=sequences, **options))
    layer.build(x.shape)
    weights = [RNG.normal(size=w.shape) * 0.5 for w in layer.weights]
    layer.set_weights(weights)
    ahead = reference_sequence(kind, weights[:3], x, mask)
    back = reference_sequence(kind, weights[3:], x[:, ::-1], mask[:, ::-1])
    expected = (ahead[0], back[0][:, ::-1]) if sequences else (ahead[1], back[1])
    assert_allclose(layer(x, mask=mask), np.concatenate(expected, -1), atol=1e-5)


@pytest.mark.parametrize("dropout", [0, 0.3])
@pytest.mark.parametrize("kind", ["SimpleRNN", "LSTM", "GRU"])
def test_a_whole_layer_drops_out_as_the_unrolled_one_does(kind, dropout):
    x, mask, results = RNG.normal(size=(3, 5, 2)), RNG.random((3, 5)) < 0.8, []
    options = {"dropout": dropout, "recurrent_dropout": 0.4, "go_backwards": True, "seed": 1}
    for unroll in (False, True):
        keras.utils.set_random_seed(0)
        layer = getattr(layers, kind)(4, return_sequences=True, unroll=unroll, **options)
        with surefit.GradientTape() as tape:
            y = layer(x, mask=mask, training=True)
        results.append([y, *tape.gradient(y, layer.trainable_weights)])
        listing = surefit.compile(lambda x, layer=layer: layer(x, training=True)).explain(x)
        assert ("recurrence" in listing) != unroll
    for whole, unrolled in zip(*results, strict=True):
        assert_allclose(whole, unrolled, atol=1e-4)


class Centred(layers.Dense):
    def call(self, x):
        return super().call(x - keras.ops.mean(x, 0))


def functional(bare):
    x = keras.Input((6, 2))
    y = layers.Dense(3)(x)
    return keras.Model(x, y - keras.ops.mean(y, 0) if bare else layers.Add()([y, y]))


@pytest.mark.parametrize(
    ("make", "at_once"),
    [
        (lambda: layers.Dense(3, "softmax"), True),
        (lambda: layers.Bidirectional(layers.GRU(3)), True),
        (lambda: keras.Sequential([layers.Conv1D(2, 3), layers.Flatten(), layers.Dense(2)]), True),
        (lambda: layers.BatchNormalization(trainable=False), True),
        (lambda: functional(bare=False), True),
        (lambda: functional(bare=True), False),
        (lambda: keras.Sequential([layers.Dense(2), layers.BatchNormalization()]), False),
        (lambda: Centred(3), False),
        (lambda: layers.Softmax(axis=0), False),
        (lambda: layers.Dense(3, lambda x: x - keras.ops.mean(x)), False),
        (lambda: layers.Dense(3, "relu"), True),
    ],
)
def test_time_distributed_gives_what_each_step_would(make, at_once):
    x = surefit.tensor(RNG.normal(size=(4, 5, 6, 2)))
    layer = layers.TimeDistributed(make())
    found = layer(x, training=True)
    steps = [layer.layer(x[:, step], training=True) for step in range(5)]
    assert_allclose(found, np.stack(steps, 1), atol=1e-5)
    compiled = surefit.compile(lambda x: layer(x, training=True))
    short, long = (compiled.explain(x[:, :count]).count("\n") for count in (2, 5))
    assert (short == long) == at_once


def test_time_distributed_hands_each_step_its_mask():
    x, mask = RNG.normal(size=(2, 3, 6, 2)).astype("float32"), RNG.random((2, 3, 6)) < 0.6
    layer = layers.TimeDistributed(layers.LSTM(3))
    found = layer(x, mask=mask)
    steps = [layer.layer(x[:, step], mask=mask[:, step]) for step in range(3)]
    assert_allclose(found, np.stack(steps, 1), atol=1e-5)


def test_preprocessing_layers_find_the_backend():
    x = RNG.random((2, 3, 3, 1))
    assert_allclose(layers.Rescaling(2.0, offset=1.0)(x), 2 * x + 1, rtol=1e-6)
