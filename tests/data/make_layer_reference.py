"""Writes layer_reference.json: layers and models as real Keras describes them, and its results.

    KERAS_BACKEND=jax python tests/data/make_layer_reference.py

An array is a list of two lists: the sizes, and the float32 values in row-major order.
"""

import json
from pathlib import Path

import keras
import numpy as np
from keras import layers, regularizers

rng = np.random.default_rng(0)


def array(values):
    values = np.asarray(values, dtype="float32")
    return [values.shape, [float(f"{value:.6g}") for value in values.flat]]


def draw(*shape):
    return np.round(rng.uniform(-1, 1, shape), 2).astype("float32")


def padded(value=0):
    """Six samples: whole, padded after, padded before, with holes, of one step, and whole."""
    x = draw(6, 5, 2)
    x[1, 3:] = x[2, :2] = x[3, 1::2] = x[4, 1:] = value
    return x


def ids():
    return (rng.integers(1, 7, (6, 5)) * padded().any(axis=-1)).astype("float32")


def draw_weights(layer):
    positive = ("moving_variance", "gamma")
    layer.set_weights([draw(*w.shape) / 2 + (w.name in positive) for w in layer.weights])
    return [array(weight) for weight in layer.get_weights()]


def call(layer, x, states=0, mask=None):
    """One call of one layer, in inference mode."""
    inputs = [x, *(draw(len(x), 2) for _ in range(states))]
    options = {"initial_state": inputs[1:]} if states else {}
    if mask is not None:
        options["mask"] = keras.ops.convert_to_tensor(mask)
    layer(x, **options)
    return {
        "layer": keras.saving.serialize_keras_object(layer),
        "weights": draw_weights(layer),
        "inputs": [array(value) for value in inputs],
        "mask": None if mask is None else array(mask),
        "outputs": [array(y) for y in keras.tree.flatten(layer(x, **options))],
    }


def fit(x, *stack):
    """Predictions, then three epochs of two steps."""
    model = keras.Sequential([keras.Input(x.shape[1:]), *stack])
    y = draw(len(x), *model.output_shape[1:])
    case = {"model": json.loads(model.to_json()), "weights": draw_weights(model)}
    case |= {"x": array(x), "y": array(y), "predictions": array(model(x, training=False))}
    model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=False)
    history = model.fit(x, y, len(x) // 2, 3, verbose=0, shuffle=False)
    return case | {
        "losses": array(history.history["loss"]),
        "trained": [array(weight) for weight in model.get_weights()],
    }


def calls():
    windows = [(1, 2, None), (2, 3, None), (3, 2, None), (4, 2, None)]
    windows += [(1, 3, 1), (2, 3, 0), (2, 3, 2), (3, 3, 0), (3, 3, 1), (4, 3, 1)]
    for padding in ("valid", "same"):
        for size, stride, extra in windows:
            yield call(layers.Conv1DTranspose(1, size, stride, padding, extra), draw(1, 3, 2))
    yield call(layers.Conv1DTranspose(2, 2, 1, "same", dilation_rate=3), draw(1, 4, 1))
    yield call(layers.Conv1D(2, 3, 2, "causal"), draw(1, 6, 1))
    yield call(layers.ZeroPadding2D((1, 2)), draw(1, 1, 2, 1))
    yield call(layers.GlobalMaxPooling2D(keepdims=True), draw(2, 2, 3, 2))
    yield call(layers.LayerNormalization(axis=[1, -1]), draw(2, 2, 2, 3))

    # Keras's back ends differ on what a masked first step outputs after an initial state.
    mask = np.array([[1, 1, 1, 1], [1, 0, 0, 1], [1, 1, 0, 1]], dtype=bool)
    both = {"return_sequences": True, "return_state": True}
    yield call(layers.SimpleRNN(2, **both), draw(3, 4, 2), 1, mask)
    yield call(layers.LSTM(2, go_backwards=True, **both), draw(3, 4, 2), 2, mask)
    yield call(layers.GRU(2, zero_output_for_mask=True, **both), draw(3, 4, 2), 1, mask)
    yield call(layers.GRU(2, use_bias=False, return_state=True), draw(3, 4, 2), 1)
    yield call(layers.Bidirectional(layers.LSTM(2, **both), None), draw(3, 4, 2), 4, mask)
    yield call(layers.Bidirectional(layers.GRU(2, return_state=True), "mul"), draw(3, 4, 2), 2)


def fits():
    l1, l2 = regularizers.L1(0.02), regularizers.L2(0.05)
    yield fit(
        draw(4, 7, 6, 2),
        layers.Conv2D(4, (3, 2), padding="same", groups=2, kernel_regularizer=l2),
        layers.BatchNormalization(momentum=0.8, gamma_regularizer=l1),
        layers.MaxPooling2D(),
        layers.ZeroPadding2D(((0, 1), (2, 0))),
        layers.Conv2D(2, 2, (1, 2), activation="tanh", bias_regularizer=l1),
        layers.AveragePooling2D(2, 1, "same"),
        layers.GlobalAveragePooling2D(),
    )
    yield fit(
        draw(4, 5, 4, 2),
        layers.DepthwiseConv2D(2, dilation_rate=(2, 1), depth_multiplier=2, activation="relu"),
        layers.SeparableConv2D(2, 3, 2, "same", pointwise_regularizer=l2),
        layers.Conv2DTranspose(2, (3, 2), 2, "same", activity_regularizer=l2),
        layers.BatchNormalization(axis=1, center=False, trainable=False),
        layers.Permute((3, 1, 2)),
        layers.GlobalMaxPooling2D(),
    )
    yield fit(
        draw(4, 18),
        layers.Reshape((-1, 2)),
        layers.Conv1D(3, 2, padding="causal", dilation_rate=2, use_bias=False),
        layers.LayerNormalization(epsilon=0.01),
        layers.MaxPooling1D(3, 2, "same"),
        layers.ZeroPadding1D((2, 1)),
        layers.DepthwiseConv1D(2, 2, depthwise_regularizer=l2),
        layers.SeparableConv1D(2, 2, depth_multiplier=2, activation="elu"),
        layers.Conv1DTranspose(2, 3, 2),
        layers.AveragePooling1D(2),
        layers.BatchNormalization(scale=False),
        layers.GlobalMaxPooling1D(),
    )
    yield fit(
        ids(),
        layers.Embedding(7, 3, mask_zero=True, embeddings_regularizer=l2),
        layers.SpatialDropout1D(0.0),
        layers.BatchNormalization(momentum=0.5),
        layers.LayerNormalization(center=False),
        layers.GlobalAveragePooling1D(),
    )
    yield fit(
        ids(),
        layers.Embedding(7, 3, mask_zero=True),
        layers.Bidirectional(layers.LSTM(2, return_sequences=True, recurrent_regularizer=l2)),
        layers.Bidirectional(layers.GRU(2, kernel_regularizer=l1, bias_regularizer=l2), "ave"),
    )
    backward = layers.GRU(3, "softsign", "hard_sigmoid", return_sequences=True, go_backwards=True)
    yield fit(  # The loss leaves out masked steps.
        padded(-2),
        layers.Masking(-2),
        layers.SimpleRNN(2, "relu", return_sequences=True),
        layers.Bidirectional(
            layers.SimpleRNN(3, return_sequences=True), "sum", backward_layer=backward
        ),
        layers.Dense(1),
    )
    yield fit(
        draw(4, 5, 2),
        layers.LSTM(3, use_bias=False, return_sequences=True, go_backwards=True),
        layers.GRU(2, None, return_sequences=True),
        layers.LSTM(2),
    )
    for fill in ("reflect", "constant", "nearest", "wrap"):  # A range of one value is not random.
        yield fit(
            draw(4, 4, 3, 1),
            layers.Dense(1),
            layers.RandomTranslation((0.3, 0.3), (-0.6, -0.6), fill, fill_value=0.5),
            layers.RandomTranslation((-0.45, -0.45), (0.3, 0.3), fill, "nearest"),
        )


def lines(cases):
    return ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)


Path(__file__).with_name("layer_reference.json").write_text(
    f'{{"keras": "{keras.version()}",\n"calls": [\n{lines(calls())}],\n'
    f'"fits": [\n{lines(fits())}]}}\n'
)
