"""Writes keras_reference.txt: inputs, and what real Keras computes from them.

    KERAS_BACKEND=jax python tests/data/make_keras_reference.py

Each line is a name, the rank, the sizes, and the float32 values in row-major order.
"""

from pathlib import Path

import keras
import numpy as np
from keras import layers, losses, optimizers

ACTIVATIONS = """celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh
leaky_relu linear log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax
softplus softsign sparse_plus sparse_sigmoid squareplus tanh tanh_shrink""".split()

rng = np.random.default_rng(0)
lines = [f"# Written by make_keras_reference.py with Keras {keras.version()}."]


def put(name, values):
    array = np.asarray(values, dtype="float32")
    lines.append(" ".join([name, *map(str, (array.ndim, *array.shape, *array.flat))]))
    return array


def draw(name, shape, scale=1.0):
    return put(name, np.round(rng.normal(size=shape) * scale, 2))


def record_layers():
    x = put("layer/x", [[-7, -3.5, -1.2, -0.7, -0.3, 0], [0.2, 0.6, 1.1, 2.5, 4, 9]])
    for name in ACTIVATIONS:
        put(f"layer/{name}", layers.Activation(name)(x))
    put("layer/ReLU", layers.ReLU(max_value=3, negative_slope=0.1, threshold=0.5)(x))
    put("layer/LeakyReLU", layers.LeakyReLU()(x))
    put("layer/ELU", layers.ELU(0.7)(x))
    put("layer/Softmax", layers.Softmax(axis=0)(x))


def record_losses():
    logits = draw("loss/logits", (2, 3, 4), 2)
    probabilities = np.round(rng.uniform(size=(2, 3, 4)), 2)
    probabilities[0, 0, :2] = 0, 1
    probabilities = put("loss/probabilities", probabilities)
    soft = put("loss/soft", np.round(rng.uniform(size=(2, 3, 4)), 2))
    classes = put("loss/classes", [[0, 3, 1], [2, 2, 0]])
    for reduction in ("sum_over_batch_size", "sum", "none"):
        put(f"loss/mse/{reduction}", losses.MeanSquaredError(reduction)(soft, logits))
        for name, kind, y in (
            ("binary", losses.BinaryCrossentropy, soft),
            ("categorical", losses.CategoricalCrossentropy, soft),
            ("sparse", losses.SparseCategoricalCrossentropy, classes),
        ):
            put(f"loss/{name}/logits/{reduction}", kind(True, reduction=reduction)(y, logits))
            put(f"loss/{name}/plain/{reduction}", kind(reduction=reduction)(y, probabilities))


def record_fits():
    # 23 rows: 17 train in batches of 5, 5, 5 and 2, and 6 validate in batches of 5 and 1.
    x = draw("fit/x", (23, 4))
    classes = rng.integers(3, size=23)
    sparse_logits = losses.SparseCategoricalCrossentropy(from_logits=True)
    cases = {
        "sparse_adam": (3, None, classes, sparse_logits, optimizers.Adam(0.05)),
        "categorical_momentum": (
            3,
            "softmax",
            np.eye(3)[classes],
            "categorical_crossentropy",
            optimizers.SGD(0.1, momentum=0.9),
        ),
        "binary_nesterov": (
            1,
            "sigmoid",
            classes % 2,
            "binary_crossentropy",
            optimizers.SGD(0.1, momentum=0.8, nesterov=True),
        ),
        "mse_amsgrad": (
            1,
            None,
            np.round(rng.normal(size=23), 2),
            "mse",
            optimizers.Adam(0.05, beta_1=0.8, beta_2=0.6, epsilon=1e-3, amsgrad=True),
        ),
        "summed_sgd": (3, None, np.eye(3)[classes], losses.MeanSquaredError("sum"), "sgd"),
    }
    for name, (units, activation, labels, loss, optimizer) in cases.items():
        y = put(f"fit/{name}/y", labels)
        model = keras.Sequential(
            [keras.Input((4,)), layers.Dense(5, "tanh"), layers.Dense(units, activation)]
        )
        model.set_weights(
            [draw(f"fit/{name}/before/{i}", w.shape, 0.5) for i, w in enumerate(model.weights)]
        )
        model.compile(optimizer, loss, metrics=["accuracy"])
        history = model.fit(x, y, 5, 3, verbose=0, validation_split=0.25, shuffle=False)
        for key, values in history.history.items():
            put(f"fit/{name}/{key}", values)
        for i, weight in enumerate(model.get_weights()):
            put(f"fit/{name}/after/{i}", weight)
        state = [np.ravel(variable.numpy()) for variable in model.optimizer.variables]
        put(f"fit/{name}/optimizer", np.concatenate(state))
        put(f"fit/{name}/evaluate", model.evaluate(x, y, batch_size=5, verbose=0))
        put(f"fit/{name}/predict", model.predict(x, verbose=0))


record_layers()
record_losses()
record_fits()
Path(__file__).with_name("keras_reference.txt").write_text("\n".join(lines) + "\n")
