"""Gradient penalties through the layers that run as one operation."""

import os

import numpy as np
import pytest

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
sf = pytest.importorskip("surefit")
ops, layers = keras.ops, keras.layers

RNG = np.random.default_rng(0)


def critic(kind: str, dtype: str = "float32") -> keras.Model:
    inputs = keras.Input((None, 3), dtype=dtype)
    mask = keras.Input((None,), dtype="bool")
    recurrent = getattr(layers, kind)(4, return_sequences=True, dtype=dtype)
    x = recurrent(inputs, mask=mask)
    x = layers.MultiHeadAttention(2, 3, dtype=dtype)(x, x, use_causal_mask=True)
    return keras.Model([inputs, mask], layers.Dense(1, "tanh", dtype=dtype)(x))


def penalty(model: keras.Model, x: sf.Tensor, mask: sf.Tensor) -> sf.Tensor:
    with sf.GradientTape() as tape:
        tape.watch(x)
        score = ops.sum(model([x, mask]))
    return ops.sum(ops.square(tape.gradient(score, x)))


def penalty_gradients(model: keras.Model, x: sf.Tensor, mask: sf.Tensor) -> list[sf.Tensor]:
    with sf.GradientTape() as tape:
        loss = penalty(model, x, mask)
    return tape.gradient(loss, model.trainable_weights)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "SimpleRNN"])
def test_a_gradient_penalty_matches_finite_differences_in_float64(kind, compiled):
    keras.utils.set_random_seed(2)
    model, exact = critic(kind), critic(kind, "float64")
    x = RNG.normal(size=(3, 6, 3)).astype("float32")
    mask = ops.array(np.arange(6) < np.array([[6], [4], [1]]))

    def gradients(x, mask):
        return penalty_gradients(model, x, mask)

    found = (sf.compile(gradients) if compiled else gradients)(ops.array(x), mask)
    weights = [weight.astype("float64") for weight in model.get_weights()]
    for i, gradient in enumerate(found):
        direction = RNG.normal(size=weights[i].shape)
        ends = []
        for step in (1e-5, -1e-5):
            exact.set_weights([*weights[:i], weights[i] + step * direction, *weights[i + 1 :]])
            ends.append(float(penalty(exact, ops.array(x, "float64"), mask)))
        slope = np.sum(gradient.numpy() * direction)
        assert slope == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-3, abs=1e-4)


def test_its_graph_does_not_grow_with_the_length():
    model = critic("LSTM")
    step = sf.compile(lambda x, mask: penalty_gradients(model, x, mask))
    short, long = (
        step.explain(ops.zeros((2, steps, 3)), ops.ones((2, steps), "bool")).count("\n")
        for steps in (20, 200)
    )
    assert long < 1.2 * short
