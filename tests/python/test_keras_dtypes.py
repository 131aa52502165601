"""Keras's dtypes, mixed precision and quantization, against NumPy in float64."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
surefit = pytest.importorskip("surefit")
ops, layers = keras.ops, keras.layers

# A step that cannot be traced warns, and none here may.
pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:Layer InputLayer", "ignore:.*slow-dtype"
)

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(32, 6)), RNG.normal(size=(32, 2))
WEIGHTS = [RNG.normal(size=shape) * 0.5 for shape in [(6, 8), (8,), (8, 2), (2,)]]


@pytest.fixture(autouse=True)
def default_dtypes():
    yield
    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy("float32")


def network():
    model = keras.Sequential([keras.Input((6,)), layers.Dense(8, "tanh"), layers.Dense(2)])
    model.set_weights(WEIGHTS)
    return model


def forward(weights):
    hidden = np.tanh(X @ weights[0] + weights[1])
    return hidden, hidden @ weights[2] + weights[3]


def descend(steps, rate):
    weights = WEIGHTS
    for _ in range(steps):
        hidden, output = forward(weights)
        late = 2 * (output - Y) / Y.size
        early = late @ weights[2].T * (1 - hidden**2)
        slopes = [X.T @ early, early.sum(0), hidden.T @ late, late.sum(0)]
        weights = [w - rate * slope for w, slope in zip(weights, slopes, strict=True)]
    return weights


@pytest.mark.parametrize(
    ("policy", "computed", "stored", "tolerance"),
    [
        ("mixed_float16", "float16", "float32", 1e-3),
        ("mixed_bfloat16", "bfloat16", "float32", 8e-3),
        ("float64", "float64", "float64", 1e-12),
    ],
)
def test_fit_follows_gradient_descent(policy, computed, stored, tolerance):
    keras.config.set_floatx(stored)
    keras.config.set_dtype_policy(policy)
    model = network()
    model.compile(keras.optimizers.SGD(0.125), "mse")
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == (
        computed == "float16"
    )
    model.fit(X, Y, batch_size=len(X), epochs=5, verbose=0)
    expected = descend(5, 0.125)
    for weight, value in zip(model.get_weights(), expected, strict=True):
        assert weight.dtype == stored
        assert_allclose(weight, value, atol=tolerance, rtol=0)
    predicted = model.predict(X, verbose=0)
    assert predicted.dtype.name == computed
    assert_allclose(predicted.astype("float64"), forward(expected)[1], atol=5 * tolerance, rtol=0)


def test_loss_scaling_skips_the_steps_that_overflow():
    keras.config.set_dtype_policy("mixed_float16")
    model = network()
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.125), 2.0**24)
    model.compile(optimizer, "mse")
    model.fit(X, Y, batch_size=len(X), epochs=12, verbose=0)
    skipped = 24 - int(np.log2(optimizer.dynamic_scale.numpy()))
    assert 0 < skipped < 12
    for weight, value in zip(model.get_weights(), descend(12 - skipped, 0.125), strict=True):
        assert_allclose(weight, value, atol=2e-3)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "float64"])
def test_every_kind_of_layer_trains_as_in_float32(policy):
    x, y = RNG.integers(0, 9, (16, 6)), RNG.integers(0, 3, 16)
    histories, weights = [], None
    for name in ("float32", policy):
        keras.config.set_dtype_policy(name)
        tokens = keras.Input((6,), dtype="int32")
        h = layers.Embedding(9, 4, embeddings_initializer="he_normal")(tokens)
        h = layers.BatchNormalization()(layers.Conv1D(4, 3, padding="same", activation="gelu")(h))
        h = layers.LayerNormalization()(
            h + layers.MultiHeadAttention(2, 2)(h, h, use_causal_mask=True)
        )
        h = layers.LSTM(4)(layers.AveragePooling1D(2)(h))
        model = keras.Model(tokens, layers.Dense(3, "softmax")(h))
        weights = weights or model.get_weights()
        model.set_weights(weights)
        model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
        histories.append(model.fit(x, y, epochs=4, verbose=0).history["loss"])
    assert histories[1][-1] < histories[1][0]
    assert_allclose(histories[1], histories[0], rtol=0.01)


def rounded(x, axis, most):
    step = np.abs(x).max(axis, keepdims=True) / most
    return np.round(x / step) * step


def test_int8_layers_round_their_inputs_and_weights():
    model = network()
    model.quantize("int8")
    hidden = np.tanh(rounded(X, 1, 127) @ rounded(WEIGHTS[0], 0, 127) + WEIGHTS[1])
    expected = rounded(hidden, 1, 127) @ rounded(WEIGHTS[2], 0, 127) + WEIGHTS[3]
    assert_allclose(model.predict(X, verbose=0), expected, atol=1e-4)


@pytest.mark.parametrize(("mode", "tolerance"), [("int8", 0.04), ("int4", 0.6)])
def test_a_quantized_model_predicts_and_fine_tunes(mode, tolerance):
    model = network()
    model.quantize(mode)
    assert_allclose(model.predict(X, verbose=0), forward(WEIGHTS)[1], atol=tolerance)
    keras.utils.set_random_seed(0)  # For LoRA's first factor.
    model.layers[0].enable_lora(2)
    model.compile(keras.optimizers.SGD(0.125), "mse")
    losses = model.fit(X, Y, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < 0.8 * losses[0]
    assert np.any(model.layers[0].lora_kernel_b.numpy())


def test_int8_products_are_exact_beyond_the_digits_of_float32():
    a, b = (RNG.integers(-128, -100, shape).astype("int8") for shape in [(3, 2500), (2500, 2)])
    expected = a.astype("int64") @ b
    assert_array_equal(ops.matmul(a, b), expected)
    assert_array_equal(ops.einsum("ij,jk->ki", a, b), expected.T)
    assert_array_equal(ops.einsum("ij,k->ik", a, b[0]), np.outer(a.sum(1), b[0]))
    assert_array_equal(ops.dot(a, b), expected.astype("int8"))


@pytest.mark.parametrize(
    "name", ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift", "fmod", "gcd"]
)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"])
def test_integer_operations_over_the_whole_range(name, dtype):
    info = np.iinfo(dtype)
    a, b = RNG.integers(info.min, info.max, (2, 200), dtype, endpoint=True)
    others = [b % info.bits, 4] if "shift" in name else [b | 1, 8, 15, 45, info.max]
    for other in (np.asarray(x, dtype) for x in others):
        result = getattr(ops, name)(ops.array(a, dtype), ops.array(other, dtype))
        assert_array_equal(result.numpy(), getattr(np, name)(a, other), strict=True)


def test_int4_values_survive_packing():
    values = RNG.integers(-8, 8, (7, 3)).astype("int8")
    packed, _, length = keras.quantizers.pack_int4(values)
    unpack = surefit.compile(lambda x: keras.quantizers.unpack_int4(x, length))
    assert_array_equal(unpack(packed), values)


@pytest.mark.parametrize(
    ("name", "dtypes", "expected"),
    [
        ("add", ("uint32", "int8"), "int32"),
        ("add", ("uint32", "int64"), "int64"),
        ("add", ("bool", "bool"), "bool"),
        ("multiply", ("float16", "bfloat16"), "float32"),
        ("divide", ("int8", "int8"), "float32"),
        ("hypot", ("int32", "float16"), "float16"),
        ("matmul", ("int8", "int8"), "int32"),
        ("dot", ("int8", "int8"), "int8"),
        ("sum", ("uint8",), "uint32"),
        ("cumsum", ("int8",), "int8"),
        ("mean", ("float64",), "float64"),
    ],
)
def test_result_dtypes(name, dtypes, expected):
    assert getattr(ops, name)(*(ops.ones((2, 2), dtype) for dtype in dtypes)).dtype == expected


def test_float64_data_keeps_its_digits_only_where_float64_is_asked_for():
    assert ops.convert_to_tensor(X).dtype == "float32"
    assert (keras.Input((6,)) * np.sqrt(2)).dtype == "float32"
    exact = ops.convert_to_tensor(X, "float64")
    assert_array_equal(exact - X, 0)
    assert_array_equal(ops.subtract(X, exact), 0)
    keras.config.set_floatx("float64")
    centred = X - X.mean(1, keepdims=True)
    assert_allclose(
        layers.LayerNormalization(dtype="float64")(X),
        centred / np.sqrt(X.var(1)[:, None] + 1e-3),
        1e-12,
    )
    assert ops.convert_to_tensor([0.1]).tolist() == [0.1]
    assert ops.divide(ops.arange(2), 3).tolist() == [0, 1 / 3]


def test_float16_does_not_overflow_on_the_way_to_a_result_that_fits():
    x = ops.array([300, -400], "float16")
    assert float(ops.norm(x)) == 500
    assert float(ops.std(x)) == 350
    assert ops.gelu(x).tolist() == [300, 0]
    certain = ops.array([1, 0], "float16")
    assert_allclose(ops.binary_crossentropy(1 - certain, certain), 16, atol=0.2)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_uniform_numbers_stay_below_their_bound(dtype):
    values = keras.random.uniform((50000,), dtype=dtype, seed=1).numpy().astype("float64")
    assert 0.99 < values.max() < 1
