"""The tape, variables and modules."""

import copy

import numpy as np
import tensorflow as tf
from _checks import raises
from _inputs import a, b, v, w


def dense_layer(units, seed=0):
    initializer = lambda shape, dtype: np.random.default_rng(seed).normal(size=shape)  # noqa: E731
    return tf.keras.layers.Dense(units, "tanh", kernel_initializer=initializer)


def case_sources_that_have_no_gradient():
    used, unused = tf.Variable(3.0), tf.Variable([1.0, 2.0])
    frozen, count, constant = tf.Variable(2.0, trainable=False), tf.Variable(4), tf.constant(5.0)
    with tf.GradientTape(persistent=True) as tape:
        y = used**2 * frozen * constant * tf.cast(count, tf.float32)
        through_numpy = tf.reduce_sum(np.square(used * 2))
    sources = {"a": [used, unused], "b": (frozen, count, constant)}
    zeros = tape.gradient(y, unused, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    assert [x is used for x in tape.watched_variables()][:1] == [True]
    return tape.gradient(y, sources), zeros, tape.gradient(through_numpy, used)


def case_a_tape_is_used_once():
    x = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        y = x * x
    first = tape.gradient(y, x)
    with raises(RuntimeError):
        tape.gradient(y, x)
    return first


def case_several_targets_and_upstreams():
    x = tf.Variable(v)
    with tf.GradientTape(persistent=True) as tape:
        middle = tf.sin(x)
        y, z = middle * x, tf.reduce_sum(middle**2)
    return [
        tape.gradient({"y": y, "z": z}, x),
        tape.gradient([y, z], [x, middle], [v * 2, tf.ones([])]),
        tape.gradient(y, x, output_gradients=v),
        tape.gradient(x, x),
    ]


def case_what_is_watched():
    x, y = tf.Variable(2.0), tf.Variable(3.0)
    with tf.GradientTape(watch_accessed_variables=False) as chosen:
        chosen.watch(y)
        z = x * y
    tape = tf.GradientTape(persistent=True)
    with tape:
        first = x * x
        with tape.stop_recording():
            second = y * y
    with tape:
        total = first * second
    with tf.GradientTape() as fresh:
        early = x * y
        fresh.reset()
        late = early + y
    return chosen.gradient(z, [x, y]), tape.gradient(total, [x, y]), fresh.gradient(late, [x, y])


def case_gradients_of_gradients():
    layer = dense_layer(3)
    layer(a)

    def residual(x):
        with tf.GradientTape() as outer:
            with tf.GradientTape(persistent=True) as tape:
                tape.watch(x)
                u = tf.reduce_sum(layer(x) ** 2, 1)
                slope = tape.gradient(u, x)
                curve = tape.gradient(slope[:, 0], x)
            loss = tf.reduce_mean(tape.gradient(curve, x) ** 2) + tf.norm(slope)
        return loss, outer.gradient(loss, layer.trainable_variables)

    return residual(a), tf.function(residual)(b)


def case_jacobians():
    kernel, unused = tf.Variable(w), tf.Variable(1.0)

    def jacobians(x):
        with tf.GradientTape() as second:
            with tf.GradientTape(persistent=True) as tape:
                tape.watch(x)
                y = tf.tanh(tf.tile(x @ kernel, [1, 2])) * x
                loss = tf.reduce_sum(y**2)
            slope = tape.gradient(loss, kernel)
        whole = tape.jacobian(y, {"x": x, "kernel": kernel, "unused": unused})
        return whole, tape.batch_jacobian(y, x), second.jacobian(slope, kernel)

    return jacobians(a), tf.function(jacobians)(b)


def case_forward_products():
    layer = dense_layer(2)
    layer(a)
    with tf.autodiff.ForwardAccumulator(a, b) as accumulator:
        y = layer(a) * tf.grad_pass_through(tf.round)(a[:, :2])
    return accumulator.jvp(y), accumulator.jvp(b)


def case_custom_gradients():
    scale = tf.Variable(3.0)

    @tf.custom_gradient
    def both(x, y):
        return (x * y, tf.round(x)), lambda d_product, d_round: (d_product * y + d_round, 7 * x)

    @tf.custom_gradient
    def scaled(x):
        def gradient(upstream, variables=None):
            assert len(variables) == 1 and variables[0] is scale
            return tf.clip_by_norm(upstream, 0.5), [tf.reduce_sum(upstream) * 10]

        return x * scale, gradient

    def run(x, y):
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            product, rounded = both(x, y)
            loss = tf.recompute_grad(lambda z: tf.sin(z) * z)(scaled(product + rounded))
        return loss, tape.gradient(loss, [x, y, scale])

    return run(a, b), tf.function(run)(b, a)


def case_variables():
    x = tf.Variable([[1.0, 2.0], [3.0, 4.0]], name="mine")
    before, twin = x.read_value(), copy.deepcopy(x)
    x.assign_add([[1, 1], [1, 1]]).assign_sub(np.full((2, 2), 0.5))
    x[0, 1:].assign([9.0])
    x.scatter_nd_add([[1, 0]], [10.0])
    x.scatter_sub(tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1])))
    count = tf.Variable(0, dtype=tf.int64, trainable=False)
    count.assign_add(2)
    with raises(ValueError):
        x.assign([1.0])
    assert isinstance(x, tf.Variable) and x.dtype is tf.float32 and count
    facts = x.name, x.shape.as_list(), x.trainable, f"{float(count):.1f}", tf.is_tensor(x)
    made = (
        tf.Variable(np.ones(2)),
        tf.Variable(lambda: tf.ones(2)),
        tf.Variable(x),
        tf.Variable(True),
    )
    return (
        facts,
        x,
        before,
        twin,
        count,
        made,
        x @ x,
        2 * x,
        np.ones(2) * x,
        count / 4,
        x > 3,
        list(x),
    )


def case_a_variables_other_methods():
    x = tf.Variable([[1.0, 2.0], [3.0, 4.0]])
    twice = tf.IndexedSlices(tf.constant([[2.0, 8.0], [4.0, 0.5]]), tf.constant([1, 1]))
    with tf.GradientTape() as tape:
        loss = x.value() * x.sparse_read([1]) + x.gather_nd([[0, 1]])
    found = [tf.convert_to_tensor(tape.gradient(loss, x)), tf.function(lambda: x.value() * 2)()]
    methods = x.scatter_mul, x.scatter_div, x.scatter_max, x.scatter_min
    found += [method(twice, use_locking=True, name="step").value() for method in methods]
    found.append(x.scatter_nd_max([[0, 0]], [9.0]).scatter_nd_min([[0, 1]], [-9.0]).value())
    assert x.assign_add(x, use_locking=False, read_value=False) is None
    return found, x.assign(x + 1, True).value(), x.is_initialized()


def case_an_optimizer_updates_variables():
    x = tf.Variable([3.0, -2.0], constraint=lambda value: tf.maximum(value, -1.5))
    wide = tf.Variable(np.array([1.0]))
    optimizer = tf.keras.optimizers.Adam(0.1)
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(x**2) + tf.cast(wide, tf.float32)
        optimizer.apply_gradients(zip(tape.gradient(loss, [x]), [x], strict=True))
    return x


class Affine(tf.Module):
    def __init__(self, units, name=None):
        super().__init__(name=name)
        self.units, self.is_built = units, False

    @tf.Module.with_name_scope
    def __call__(self, x):
        if not self.is_built:
            self.w = tf.Variable(tf.ones([x.shape[-1], self.units]) / 4, name="w")
            self.b = tf.Variable(tf.zeros([self.units]), name="b")
            self.calls = tf.Variable(0, trainable=False, name="calls")
            self.is_built = True
        self.calls.assign_add(1)
        return x @ self.w + self.b


class MyMLPModel(tf.Module):
    def __init__(self):
        self.layers = [Affine(3, "first"), Affine(2)]
        self.gain = {"z": tf.Variable(2.0, name="gain"), "again": self.layers[0]}

    @tf.function
    def __call__(self, x):
        for layer in self.layers:
            x = layer(x)
        return x * self.gain["z"]


def case_modules():
    model, other = MyMLPModel(), MyMLPModel()
    results = model(a), model(b), other(a[:, :2])
    with tf.GradientTape() as tape:
        y = model(a)
    names = [x.name for x in model.variables], [x.name for x in model.submodules]
    return results, names, model.variables, tape.gradient(y, model.trainable_variables)


def ours_layers_track_variables(tmp="tracked.weights.h5"):
    class Scale(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.factor = tf.Variable(1.0)

        def build(self, shape):
            self.shift = tf.Variable(tf.random_normal_initializer()(shape[-1:], tf.float32))

        def call(self, x):
            return tf.reshape(x * self.factor + self.shift, [tf.shape(x)[0], -1])

    model = Scale()
    model.compile(tf.keras.optimizers.SGD(0.2), "mse")
    x = np.random.default_rng(0).normal(size=(64, 1)).astype("float32")
    model.fit(x, 3 * x + 1, epochs=30, verbose=0)
    np.testing.assert_allclose([model.factor.numpy(), model.shift[0]], [3, 1], atol=1e-3)
    model.save_weights(tmp)
    model.factor.assign(0)
    model.load_weights(tmp)
    assert abs(model.factor - 3) < 1e-3
