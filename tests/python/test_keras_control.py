"""Compiled branches and loops, against Python's own, which eager mode uses, and against NumPy."""

import importlib
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_keras_changes import NEEDS_GPU
from test_keras_training import keras, layers, pytestmark, surefit  # noqa: F401

ops = keras.ops
RNG = np.random.default_rng(0)
STEPS = 13  # Too many to unroll.


@pytest.fixture(autouse=True, params=["cpu", pytest.param("gpu:0", marks=NEEDS_GPU)])
def device(request, monkeypatch):
    monkeypatch.setattr(keras.Model, "tf32", False)
    with keras.device(request.param):
        yield


def floats(*shape):
    return RNG.normal(size=shape).astype("float32")


def operations(function, *arguments):
    """The names of the operations in the graph as it was traced."""
    traced = surefit.compile(function).explain(*arguments).split("\nafter ")[0]
    return re.findall(r" = (\w+)\(", traced)


def with_gradients(function):
    def both(*arguments):
        sources = [x for x in arguments if "float" in x.dtype]
        with surefit.GradientTape() as tape:
            tape.watch(sources)
            results = keras.tree.flatten(function(*arguments))
            total = sum(ops.sum(ops.sin(ops.cast(x, "float32"))) for x in results if x is not None)
        return results, tape.gradient(total, sources, unconnected="zeros")

    return both


def assert_as_eager(function, *arguments):
    arguments = [ops.convert_to_tensor(x) for x in arguments]
    both = with_gradients(function)
    found, expected = surefit.compile(both)(*arguments), both(*arguments)
    for a, b in zip(keras.tree.flatten(found), keras.tree.flatten(expected), strict=True):
        if b is not None:
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            assert_allclose(a, b, rtol=2e-4, atol=2e-5)


def assert_trains_as_eager(make, x, y, optimizer="sgd", loss="mse"):
    outcomes = []
    for eagerly in (False, True):
        keras.utils.set_random_seed(3)
        model = make()
        model.compile(optimizer, loss, run_eagerly=eagerly)
        losses = model.fit(x, y, batch_size=4, shuffle=False, verbose=0).history["loss"]
        outcomes.append([losses, model.predict(x, verbose=0), *model.get_weights()])
    for a, b in zip(*outcomes, strict=True):
        assert_allclose(a, b, rtol=2e-4, atol=2e-5)


class Calls(layers.Layer):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, list(parts)

    def call(self, x):
        return self.function(self, x)


@pytest.mark.parametrize("size", [3, 200_000])
def test_the_other_branch_reaches_neither_gradients_nor_index_checks(size):
    def guarded(x, i):
        return ops.cond(i < size, lambda: ops.sqrt(x) + ops.take(x, i), lambda: -x)

    x = ops.full([size], -4.0)
    (y,), (gradient,) = surefit.compile(with_gradients(guarded))(x, np.int32(size))
    assert_array_equal(y, np.full(size, 4))
    assert_allclose(gradient, np.full(size, -np.cos(4)), rtol=1e-5)
    with pytest.raises(surefit.InputError, match="out of range"):
        surefit.compile(guarded)(x, np.int32(-2 * size)).numpy()


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 9])
def test_switch_gives_nests(index):
    branches = [lambda a, k=k: {"y": a**k, "none": None, "n": (k, a * k)} for k in (1, 2, 3)]
    found = surefit.compile(lambda i, x: ops.switch(i, branches, x))(np.int32(index), np.float32(2))
    k = min(max(index, 0), 2) + 1
    assert (found["y"], found["none"], found["n"]) == (2**k, None, (k, 2 * k))


@pytest.mark.parametrize("stateless", [False, True])
def test_only_the_chosen_branch_adds_losses_and_assigns(stateless):
    class Gate(layers.Layer):
        def build(self, shape):
            self.count = self.add_weight((), "zeros", trainable=False)

        def call(self, x):
            def positive():
                self.add_loss(x * x)
                self.count.assign_add(1)
                return x

            self.add_loss(ops.sum(x))
            return ops.cond(ops.sum(x) > 0, positive, lambda: -x)

    gate = Gate()
    gate.build((2,))

    def step(x):
        if stateless:
            _, (count,), losses = gate.stateless_call([], [10.0], x, return_losses=True)
        else:
            gate(x)
            count, losses = gate.count, gate.losses
        return count, sum(map(ops.sum, losses))

    step, start = surefit.compile(step), 10 * stateless
    assert step(np.float32([-1, -2])) == (start, -3)
    assert step(np.float32([1, 2])) == (start + 1, 8)


@pytest.mark.filterwarnings("ignore:Some weights get zero gradients")
def test_a_branch_passes_on_masks_and_logits():
    def make():
        def choose(self, x):
            return ops.cond(ops.sum(x) > 0, lambda: self.parts[0](x), lambda: self.parts[1](x))

        inner = [layers.Embedding(5, 3, mask_zero=True), layers.Embedding(5, 3, mask_zero=True)]
        heads = [
            layers.Dense(2, "softmax", bias_initializer=lambda *_, **__: [40.0, 0]) for _ in "ab"
        ]

        class Net(keras.Model):
            def __init__(self):
                super().__init__()
                self.parts, self.pool, self.head = inner, layers.GRU(2), Calls(choose, *heads)

            def call(self, x):
                return self.head(self.pool(choose(self, x)))

        return Net()

    x = np.array([[1, 2, 0, 0], [3, 0, 0, 0]] * 4)
    assert_trains_as_eager(make, x, np.ones(8), loss="sparse_categorical_crossentropy")


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("steps", [STEPS, 60, 61])
def test_scan_has_the_values_and_gradients_of_a_python_loop(steps, reverse):
    def run(h, xs, w):
        def body(carry, row):
            new = ops.tanh(carry["h"] @ (w * 0.5) + row[0] @ w) * row[1]
            return {"h": new, "n": carry["n"] + 1}, (new * carry["h"], None, row[1])

        return ops.scan(body, {"h": h, "n": 0}, (xs, ops.mean(xs, (1, 2))), reverse=reverse)

    arguments = floats(2, 3), floats(steps, 2, 3), floats(3, 3)
    assert_as_eager(run, *arguments)
    assert "scan" in operations(run, *arguments)


ROW_FUNCTIONS = {
    "products": lambda x, w: ops.relu(x @ w) @ ops.transpose(x) + ops.sum(w @ ops.transpose(x)),
    "layout": lambda x, w: ops.concatenate([ops.pad(x[::-1, 1:], ((0, 0), (1, 0))), w], 0),
    "reductions": lambda x, w: ops.softmax(x, 0) * ops.var(x, 1, keepdims=True) + ops.max(x),
    "gathers": lambda x, w: (w[ops.argmax(x, 1)], x[ops.argmin(x, 1) % 2], x[:, ops.argmax(w, 0)]),
    "along": lambda x, w: ops.take_along_axis(w[:2], ops.argmax(x, 1, keepdims=True), 1),
    "convolution": lambda x, w: ops.conv(x[None], w[None], padding="same"),
    "fixed": lambda x, w: (ops.broadcast_to(x[0], (4, 3)), ops.exp(w), x),
}


@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_a_map_takes_all_rows_at_once(name):
    def run(xs, w):
        return ops.vectorized_map(lambda x: ROW_FUNCTIONS[name](x, w), xs)

    arguments = floats(STEPS, 2, 3), floats(3, 3)
    assert_as_eager(run, *arguments)
    assert ("scan" in operations(run, *arguments)) == (name == "fixed")


def test_loops_and_branches_nest():
    def run(x, w):
        def inner(row):
            def halve(v):
                return ops.while_loop(lambda v: ops.max(ops.abs(v)) > 0.3, lambda v: v * 0.5, v)

            return ops.cond(row[0] > 0, lambda: halve(row @ w), lambda: ops.sort(row))

        return ops.fori_loop(0, 9, lambda i, v: ops.map(inner, v) * 2 + ops.cos(x[i]), x)

    assert_as_eager(run, floats(STEPS, 3), floats(3, 3))


@pytest.mark.parametrize("count", [0, 1, 50])
def test_a_loop_takes_a_traced_bound(count):
    def run(x, n):
        return ops.fori_loop(0, n, lambda i, v: ops.sin(v) + x / ops.cast(i + 1, "float32"), x)

    assert_as_eager(run, floats(4), np.int32(count))


def test_the_gradient_of_a_long_while_loop_goes_back_in_segments():
    def run(x, n):
        return ops.while_loop(lambda i, _: i < n, lambda i, v: (i + 1, v * 0.99 + x), (0, x))[1]

    x = ops.convert_to_tensor(floats(300_000))
    (y,), (gradient,) = surefit.compile(with_gradients(run))(x, np.int32(40))
    factor = sum(0.99**k for k in range(41))
    assert_allclose(y, factor * x.numpy(), rtol=1e-5)
    assert_allclose(gradient, factor * np.cos(y.numpy()), rtol=1e-4, atol=1e-4)


def test_a_while_loop_fills_a_buffer_and_widens_its_carry():
    def run(n):
        def body(i, total, table):
            return i + 1, total + 0.5, ops.slice_update(table, [1, i], ops.full((1, 2), i + 1))

        return ops.while_loop(lambda *_: True, body, (0, 0, ops.zeros((3, 6))), n)[1:]

    total, table = surefit.compile(run)(np.int32(3))
    assert total == 1.5
    assert_array_equal(table, [[0] * 6, [1, 2, 3, 3, 0, 0], [0] * 6])


def test_a_cache_that_is_taken_apart_and_joined_is_updated_in_place():
    def decode(cache, n):
        def body(i, cache, total):
            blocks = []
            for block in range(6):
                row = ops.full((1, 1, 7), total + block)
                pair = [ops.slice_update(cache[:, block, k], [0, i, 0], row * k) for k in (0, 1)]
                total = total + ops.mean(pair[1])
                blocks.append(ops.stack(pair, 1))
            return i + 1, ops.stack(blocks, 1), total

        return ops.while_loop(lambda i, *_: i < n, body, (0, cache, 1.0))[2]

    arguments = floats(1, 6, 2, 50, 7), np.int32(3)
    assert_as_eager(decode, *arguments)
    loop = surefit.compile(decode).explain(*arguments).split("  while b")[1]
    sizes = [int(a) * int(b) for a, b in re.findall(r"loop over (\d+) x (\d+)", loop)]
    assert max(sizes) == 7


HUB_TASK = """
import keras

class CausalLM(keras.Model):
    generate_function, factor = None, 2

    def make_generate_function(self):
        return self.generate_step

    def generate_step(self, inputs, stop_token_ids=None):
        print("traced")
        grow = lambda x: x * self.factor
        return keras.ops.while_loop(lambda x: x[0] < stop_token_ids[0], grow, inputs["ids"])
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for the installed package."""
    package = tmp_path / "site-packages/keras_hub"
    (package / "src/models").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "src/models/causal_lm.py").write_text(HUB_TASK)
    monkeypatch.syspath_prepend(package.parent)
    yield importlib.import_module("keras_hub.src.models.causal_lm")
    for name in [name for name in sys.modules if name.startswith("keras_hub")]:
        del sys.modules[name]


def test_keras_hubs_generate_is_compiled(hub, capsys):
    model = hub.CausalLM()
    model.compile()

    def generate(first):
        return model.make_generate_function()({"ids": np.array([first, 1])}, stop_token_ids=[50])

    assert [generate(first).tolist() for first in (1, 7)] == [[64, 64], [56, 8]]
    assert capsys.readouterr().out == "traced\n"
    model.factor = 10
    assert generate(1).tolist() == [100, 100]


def test_python_in_a_body_acts_as_it_does_eagerly():
    def run(x):
        seen, factors = [], [1 + k / 10 for k in range(STEPS)]

        def collect(carry, row):
            seen.append(carry)
            return carry + row, carry

        grown = ops.fori_loop(0, STEPS, lambda _, v: ops.concatenate([v, v[-1:] * 2]), x[0])
        counted = ops.fori_loop(0, STEPS, lambda i, n: n + i, 0)
        scaled = ops.fori_loop(0, STEPS, lambda i, v: v * factors[i], x)
        widened = ops.scan(lambda c, row: (c + row, c + row), 0, x, reverse=True)
        return (
            ops.scan(collect, x[0], x),
            ops.stack(seen),
            grown,
            ops.ones(counted),
            scaled,
            widened,
        )

    assert_as_eager(run, floats(STEPS, 2))


def test_a_custom_gradient_holds_inside_a_loop():
    @ops.custom_gradient
    def straight_through(x):
        return ops.round(x), lambda upstream: upstream * ops.sigmoid(x)

    def run(xs):
        return ops.scan(lambda c, x: (straight_through(c + x) * 0.3,) * 2, xs[0], xs)

    assert_as_eager(run, floats(STEPS, 3))


class NoisyCell(layers.Layer):
    state_size = 3

    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(3, "tanh", activity_regularizer="l2")
        self.norm, self.drop = layers.BatchNormalization(), layers.Dropout(0.3)

    def build(self, shape):
        self.dense.build((None, shape[-1] + 3))
        self.norm.build((None, 3))

    def call(self, x, states, training=False):
        h = self.dense(ops.concatenate([x, states[0]], -1))
        return self.drop(self.norm(h, training=training), training=training), [h]


RECURRENT = {
    "cell": lambda **options: layers.RNN(layers.GRUCell(3, dropout=0.2), **options),
    "stacked": lambda **options: layers.RNN([layers.LSTMCell(3), layers.GRUCell(2)], **options),
    "reset_before": lambda **options: layers.GRU(3, reset_after=False, **options),
    "bidirectional": lambda go_backwards=False, **options: layers.Bidirectional(
        layers.LSTM(2, use_cudnn=False, **options)
    ),
    "effects": lambda **options: layers.RNN(NoisyCell(), **options),
}


@pytest.mark.filterwarnings("ignore:.*with a mask attached")
@pytest.mark.parametrize("options", [{}, {"return_sequences": True, "go_backwards": True}])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("name", RECURRENT)
def test_any_cell_trains_as_it_does_eagerly(name, masked, options):
    def make():
        before = [layers.Masking()] * masked
        rest = [
            RECURRENT[name](**options),
            layers.Lambda(lambda v: ops.mean(v.reshape(len(v), -1), 1)),
        ]
        return keras.Sequential([keras.Input((STEPS, 2)), *before, *rest])

    x = floats(8, STEPS, 2) * (RNG.random((8, STEPS, 1)) < 0.7)
    assert_trains_as_eager(make, x, floats(8))


def test_the_two_directions_share_their_loops():
    layer = layers.Bidirectional(layers.RNN(layers.LSTMCell(3)))
    plan = surefit.compile(with_gradients(layer)).explain(floats(2, 60, 4))
    assert plan.count(" times, stages ") == 2


def test_the_graph_of_a_recurrence_does_not_grow_with_its_length():
    cells = layers.RNN(layers.GRUCell(3)), layers.ConvLSTM1D(2, 3, padding="same")

    def run(x):
        labels, lengths = ops.ones((2, 3), "int32"), ops.full([2], 3)
        ctc = ops.ctc_loss(labels, x, lengths, ops.full([2], x.shape[1]))
        return cells[0](x), cells[1](x[..., None]), ctc

    assert_as_eager(run, floats(2, STEPS, 4))
    sizes = [len(operations(with_gradients(run), floats(2, steps, 4))) for steps in (20, 200)]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda _, x: x * ops.sum(ops.cond(x[0, 0] > 0, lambda: x, lambda: x[0])), "same shapes"),
        (
            lambda _, x: (
                x * ops.sum(ops.while_loop(lambda v: len(v) < 9, lambda v: ops.tile(v, 2), x[0]))
            ),
            "slice_update",
        ),
    ],
)
def test_shapes_that_depend_on_values_run_eagerly_and_say_so(function, reason):
    with pytest.warns(RuntimeWarning, match=f"runs it eagerly.*{reason}"):
        assert_trains_as_eager(
            lambda: keras.Sequential([layers.Dense(2), Calls(function)]), floats(8, 2), floats(8, 2)
        )


def blocks(remat):
    def block(self, x):
        def function(x):
            for part in self.parts:
                x = part(x)
            return x

        return keras.remat(function)(x) if remat else function(x)

    def parts():
        return (
            layers.Dense(256, "gelu"),
            layers.Dropout(0.1),
            layers.BatchNormalization(),
            layers.Dense(8),
        )

    return keras.Sequential([keras.Input((8,)), *(Calls(block, *parts()) for _ in range(6))])


def test_remat_keeps_the_results_and_saves_memory():
    assert_trains_as_eager(lambda: blocks(True), floats(8, 8), floats(8, 8))

    def memory(model):
        model.compile("sgd", "mse")
        model.optimizer.build(model.trainable_weights)
        plan = surefit.compile(model.train_step).explain((floats(2048, 8), floats(2048, 8)))
        return int(re.search(r"(\d+) bytes of temporaries", plan)[1])

    assert memory(blocks(True)) < 0.4 * memory(blocks(False))
