"""What 16 bits would lose, and float32 of float64, against NumPy in float64.

Where `stock` appears, the test also shows that Keras still needs the patch.
"""

import inspect
import os

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
sf = pytest.importorskip("surefit")
ops, layers = keras.ops, keras.layers
losses = keras.losses
stock = inspect.unwrap

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:.*(slow-dtype|unscaled-input)"
)

POLICIES = ["mixed_float16", "mixed_bfloat16", "float16", "bfloat16"]
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def default_dtypes():
    yield
    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy("float32")


def wide(x):
    return np.asarray(x).astype("float64")


def chain(*steps):
    def apply(x):
        for step in steps:
            x = step(x)
        return x

    return apply


LOGITS = np.array([[[24.0, 0, -3], [-20, 1, 9]]])
CLASSES = np.array([[1, 0]])
HOT = np.eye(3)[CLASSES]


def binary(z, gamma=0):
    missed = np.logaddexp(0, np.where(HOT, -z, z))
    return np.mean((-np.expm1(-missed)) ** gamma * missed)


def categorical(z, gamma=0, kept=(1, 1)):
    missed = -(HOT * scipy.special.log_softmax(z, -1)).sum(-1)
    return np.average(((-np.expm1(-missed)) ** gamma * missed)[0], weights=kept)


ENTROPIES = {
    "binary": ("sigmoid", losses.BinaryCrossentropy, HOT, binary),
    "binary focal": ("sigmoid", losses.BinaryFocalCrossentropy, HOT, lambda z: binary(z, 2)),
    "categorical": ("softmax", losses.CategoricalCrossentropy, HOT, categorical),
    "sparse": ("softmax", losses.SparseCategoricalCrossentropy, CLASSES, categorical),
    "focal": (
        "softmax",
        lambda: losses.CategoricalFocalCrossentropy(1.0),
        HOT,
        lambda z: categorical(z, 2),
    ),
    "ignoring": (
        "softmax",
        lambda: losses.SparseCategoricalCrossentropy(ignore_class=0),
        CLASSES,
        lambda z: categorical(z, kept=(1, 0)),
    ),
}
ROUTES = {
    "direct": lambda name: layers.Activation(name),
    "cast": lambda name: chain(layers.Activation(name), layers.Identity(dtype="float32")),
    "reshaped": lambda name: chain(
        layers.Activation(name), layers.Flatten(), layers.Reshape((2, 3))
    ),
    "by time": lambda name: layers.TimeDistributed(
        layers.Activation(lambda x: getattr(ops, name)(x))
    ),
    "joined": lambda name: chain(
        lambda x: layers.Concatenate()([layers.Activation(name)(x), x]), lambda x: x[..., :3]
    ),
    "first axis": lambda name: chain(
        layers.Permute((2, 1)),
        layers.Softmax(1) if name == "softmax" else layers.Activation(name),
        layers.Permute((2, 1)),
    ),
}


def check_loss(route, name):
    activation, loss, labels, reference = ENTROPIES[name]
    logits = sf.tensor(LOGITS)
    with sf.GradientTape() as tape:
        tape.watch(logits)
        value = loss()(labels, ROUTES[route](activation)(logits))
    nudges = 1e-5 * np.eye(6).reshape(6, 1, 2, 3)
    slopes = [(reference(LOGITS + d) - reference(LOGITS - d)) / 2e-5 for d in nudges]
    assert_allclose(float(value), reference(LOGITS), 0.01)
    assert_allclose(wide(tape.gradient(value, logits)).ravel(), slopes, 0.02, 0.01)


@pytest.mark.parametrize("name", ENTROPIES)
@pytest.mark.parametrize("policy", ["float32", *POLICIES])
def test_no_cross_entropy_saturates(policy, name):
    keras.config.set_dtype_policy(policy)
    for route in ROUTES:
        check_loss(route, name)


def test_the_focal_loss_of_logits_is_not_clipped():
    focal = losses.categorical_focal_crossentropy
    arguments = HOT[0, :1], LOGITS[0, :1], 1.0, 2.0, True
    assert_allclose(focal(*arguments), [24], 1e-6)
    assert float(stock(focal)(*arguments)[0]) < 17
    assert (
        keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(focal)) is focal
    )


def test_masked_classes_leave_the_loss_finite():
    keras.config.set_dtype_policy("mixed_float16")
    logits, labels = np.array([[20.0, 0, -1e9]]), np.array([[0.0, 1, 0]])
    for output in layers.Softmax()(logits), layers.Softmax()(logits, mask=logits > -1):
        assert_allclose(float(losses.CategoricalCrossentropy()(labels, output)), 20, 1e-3)


def test_a_softmax_of_two_classes_suits_the_binary_loss():
    output = layers.Softmax(dtype="mixed_bfloat16")(np.array([[8.0, 0]]))
    assert_allclose(float(losses.BinaryCrossentropy()(np.array([[0.0, 1]]), output)), 8, 1e-3)


def test_a_loss_of_any_kind_gets_unrounded_probabilities():
    p = layers.Activation("sigmoid", dtype="mixed_bfloat16")(np.array([[8.0]]))
    own = keras.src.losses.LossFunctionWrapper(lambda y, p: -ops.log(1 - p))
    assert_allclose(float(own(np.zeros((1, 1)), p)), 8, 1e-3)
    assert np.isinf(stock(keras.Loss.__call__)(own, np.zeros((1, 1)), p))
    clipped_mean = ops.clip((p + p) / 2, 1e-7, 1 - 1e-7)
    assert_allclose(wide(losses.binary_crossentropy([[0.0]], clipped_mean)), 8, 1e-3)


def test_only_the_ignored_class_is_ignored():
    arguments = np.array([256, 257]), ops.zeros((2, 300), "bfloat16"), True, 257
    sparse = losses.sparse_categorical_crossentropy
    assert_allclose(wide(sparse(*arguments)), [np.log(300), 0], 0.01)
    assert not wide(stock(sparse)(*arguments)).any()


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_raw_data_is_scaled_before_it_is_rounded(policy):
    keras.config.set_dtype_policy(policy)
    raw = np.array([[2019.0, 90000], [2021, 70000]], "float32")
    normalization = layers.Normalization()
    normalization.adapt(raw)
    for layer in normalization, layers.Rescaling([1, 1e-4], [-2020, -8]):
        result = keras.Sequential([keras.Input((2,)), layer]).predict(raw, verbose=0)
        assert result.dtype.name == layer.compute_dtype
        assert_allclose(wide(result), [[-1, 1], [1, -1]], 0.01)
        assert not np.allclose(
            wide(stock(type(layer).call)(layer, ops.array(raw))), wide(result), 0.01
        )


IDS = np.array([[257, 2049], [2051, 70001]])


class Lookup(keras.Layer):
    def call(self, ids):
        return ops.take(ops.arange(70002), ops.cast(ids, "int32"))


def nested(x):
    inner = keras.Input((2,))
    return keras.Sequential([keras.Input((2,)), keras.Model(inner, layers.Identity()(inner))])(x)


@pytest.mark.parametrize("dtype", ["int64", "float32"])
@pytest.mark.parametrize("policy", POLICIES)
def test_ids_keep_their_digits(policy, dtype):
    keras.config.set_dtype_policy(policy)
    table = layers.Embedding(
        70002, 3, weights=[np.stack(np.unravel_index(range(70002), [64] * 3), 1)]
    )
    given = keras.Input((2,))
    routes = [
        chain(layers.Reshape((2, 1)), layers.Permute((2, 1)), layers.Flatten()),
        chain(layers.RepeatVector(2), layers.Lambda(lambda x: x[:, 1])),
        chain(
            layers.Reshape((2, 1)), layers.ZeroPadding1D(), layers.Cropping1D(), layers.Flatten()
        ),
        lambda x: layers.Concatenate()(ops.split(layers.Identity()(x), 2, 1)),
        layers.Lambda(lambda x: ops.where(x == 2048, 0, ops.maximum(x - 1, 0) + 1)),
        nested,
    ]
    rows = [table(route(given)) for route in routes]
    hot = layers.Lambda(lambda x: ops.argmax(ops.one_hot(x, 70002), -1))(given)
    *rows, taken, found = keras.Model(given, [*rows, Lookup()(given), hot]).predict(
        IDS.astype(dtype), verbose=0
    )
    for result in [*(wide(x) @ [4096, 64, 1] for x in rows), taken, found]:
        assert_array_equal(result, IDS)
    without_input = keras.Sequential([layers.Flatten(), table])
    assert_array_equal(
        wide(without_input.predict(IDS.astype(dtype), verbose=0)) @ [4096, 64, 1], IDS
    )


def test_training_changes_the_rows_that_were_named():
    keras.config.set_dtype_policy("mixed_bfloat16")
    table = layers.Embedding(3000, 1, embeddings_initializer="zeros")
    model = keras.Sequential([keras.Input((1, 1)), layers.Flatten(), table, layers.Flatten()])
    model.compile("sgd", "mse")
    model.fit(np.array([[[257]], [[2049]]]), np.ones((2, 1)), verbose=0)
    assert_array_equal(np.flatnonzero(table.get_weights()[0]), [257, 2049])


def test_large_integers_survive_the_dtype_of_an_input():
    for dtype, value in ("float32", 2**24 + 1), ("float32", 2**40 + 1), ("int32", 2**32 + 5):
        given = keras.Input((1,), dtype=dtype)
        model = keras.Model(given, ops.cast(given, "int64"))
        assert model.predict(np.array([[value]]), verbose=0) == value
        rounded = stock(type(model)._convert_inputs_to_tensors)(model, [np.array([[value]])])[0]
        assert int(ops.cast(rounded, "int64")) != value
    model = keras.Sequential([keras.Input((1,)), layers.Embedding(8, 1)])
    with pytest.raises(sf.InputError, match="index"):
        model.predict(np.array([[2**32 + 5]]), verbose=0)


def test_a_cast_that_is_asked_for_rounds():
    assert int(ops.cast(ops.cast(ops.array(2049.0), "float16"), "int32")) == 2048
    policy = keras.DTypePolicy("float16")
    by_keras = stock(keras.DTypePolicy.convert_input)(policy, ops.array(2049.0), True, "float16")
    assert int(ops.cast(by_keras, "int32")) == 2048


BIG = np.full((300, 300), 3.0)
regularizers, constraints = keras.regularizers, keras.constraints


def clipped(**options):
    return lambda x: keras.optimizers.SGD(**options)._clip_gradients([x])[0]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (regularizers.L1(0.01), 2700),
        (regularizers.L2(0.01), 8100),
        (regularizers.L1L2(0.01, 0.01), 10800),
        (regularizers.OrthogonalRegularizer(1.0), 1),
        (constraints.MaxNorm(300, axis=[0, 1]), 1),
        (constraints.MinMaxNorm(0, 300, axis=[0, 1]), 1),
        (constraints.UnitNorm(axis=[0, 1]), 1 / 300),
        (lambda x: ops.normalize(x * 100), 300**-0.5),
        (lambda x: losses.dice(x / 3, x / 6), 1 / 3),
        (lambda x: losses.tversky(x / 3, x / 6), 1 / 3),
        (lambda x: losses.mean_squared_error(ops.eye(300) * 300, x * 0), 300),
        (lambda x: losses.MeanAbsoluteError(dtype=x.dtype)(x[..., None], x[..., None] * 2), 3),
        (lambda x: keras.metrics.MeanSquaredError()(BIG * 101, x), 90000),
        (lambda x: layers.Average(dtype=x.dtype)([x * 16384] * 2), 49152),
        (
            lambda x: layers.GlobalAveragePooling1D(dtype=x.dtype)(
                x.reshape(1, -1, 1), mask=x.reshape(1, -1) > 0
            ),
            3,
        ),
        (lambda x: ops.image.ssim(x[:16, :16, None] * 80, x[:16, :16, None] * 40, 255.0), 0.8),
        (clipped(clipnorm=300), 1),
        (clipped(global_clipnorm=300), 1),
    ],
)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_long_sums_do_not_overflow(dtype, function, expected):
    assert_allclose(wide(function(ops.array(BIG, dtype))), expected, 0.01)


def test_keras_still_sums_in_16_bits():
    x = ops.array(BIG, "float16")
    assert np.isinf(stock(regularizers.L2.__call__)(regularizers.L2(), x))
    assert not np.any(stock(constraints.UnitNorm.__call__)(constraints.UnitNorm([0, 1]), x))
    assert np.isinf(stock(layers.Average._merge_function)(None, [x * 16384] * 2)).all()
    assert np.isnan(stock(losses.dice)(x, x))
    assert np.isnan(stock(keras.src.losses.loss.reduce_weighted_values)(x, dtype="float16"))
    assert not np.any(
        stock(keras.src.optimizers.base_optimizer.clip_by_global_norm)([x], 1.0)[0] > 0
    )
    metric = keras.metrics.MeanSquaredError()
    stock(keras.metrics.MeanMetricWrapper.update_state)(metric, BIG * 101, x)
    assert np.isinf(metric.result())


def test_a_16_bit_floatx_leaves_counts_and_labels_exact():
    keras.config.set_floatx("float16")
    mean = keras.metrics.Mean()
    for value, weight in (0.0, 4096), (4097.0, 1):
        mean.update_state(value, weight)
    assert float(mean.result()) == 1
    logits = 20 * ops.one_hot([2049], 2052)
    assert float(losses.SparseCategoricalCrossentropy(True)(np.array([2049]), logits)) < 1e-3
    stock(keras.Metric.__init__)(mean)
    assert mean.dtype == "float16"


def test_one_float64_layer_keeps_all_digits():
    x = RNG.normal(size=(4, 6))
    by_rows = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-3)
    by_columns = (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-3)
    for result, expected in [
        (layers.Identity(dtype="float64")(x), x),
        (layers.LayerNormalization(dtype="float64")(x), by_rows),
        (layers.GroupNormalization(1, dtype="float64")(x), by_rows),
        (layers.BatchNormalization(dtype="float64")(x, training=True), by_columns),
        (
            layers.RMSNormalization(epsilon=0, dtype="float64")(x),
            x / np.sqrt(np.mean(x * x, 1))[:, None],
        ),
        (ops.layer_normalization(ops.array(x, "float64"), epsilon=1e-3), by_rows),
    ]:
        assert_allclose(result, expected, 1e-12)
    by_keras = stock(keras.src.ops.nn._layer_normalization)(ops.array(x, "float64"), epsilon=1e-3)
    assert np.abs(wide(by_keras) - by_rows).max() > 1e-9


@pytest.mark.parametrize("has_input", [True, False])
def test_a_float64_model_gets_its_data_unrounded(has_input):
    x, y = 1 + 1e-9 * RNG.normal(size=(4, 1)), np.ones((4, 1))
    dense = layers.Dense(1, use_bias=False, kernel_initializer="ones", dtype="float64")
    model = keras.Sequential([keras.Input((1,), dtype="float64")] * has_input + [dense])
    assert (stock(type(model).input_dtype.fget)(model) == "float64") == has_input
    model.compile(keras.optimizers.SGD(0.0), losses.MeanSquaredError(dtype="float64"))
    assert_array_equal(model.predict(x, verbose=0), x)
    assert_array_equal(model.predict_on_batch(x), x)
    found = [
        model.evaluate(x, y, verbose=0),
        model.test_on_batch(x, y),
        model.fit(x, y, verbose=0).history["loss"][0],
        model.fit(iter([(x, y)]), steps_per_epoch=1, shuffle=False, verbose=0).history["loss"][0],
    ]
    assert_allclose(found, np.mean((x - y) ** 2), 1e-5)


@pytest.mark.parametrize(
    ("name", "arguments", "law"),
    [
        ("uniform", (), scipy.stats.uniform()),
        ("normal", (), scipy.stats.norm()),
        ("truncated_normal", (), scipy.stats.truncnorm(-2, 2)),
        ("gamma", (0.7,), scipy.stats.gamma(0.7)),
        ("beta", (2.0, 3.0), scipy.stats.beta(2, 3)),
    ],
)
def test_float64_random_numbers_use_their_digits(name, arguments, law):
    values = getattr(keras.random, name)((4000,), *arguments, dtype="float64", seed=1).numpy()
    assert scipy.stats.kstest(values, law.cdf).pvalue > 0.01
    assert np.mean(values == values.astype("float32")) < 0.01
