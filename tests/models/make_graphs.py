"""Writes graphs.json: functional models that real Keras made, and what it computes with them.

KERAS_BACKEND=jax python tests/models/make_graphs.py
"""

import json
from pathlib import Path

import keras
import numpy as np
from keras import layers, ops
from keras.src.applications import convnext, inception_resnet_v2

rng = np.random.default_rng(0)
IDS = np.array([[3, 1, 4, 0], [2, 0, 0, 0], [0, 5, 0, 1]], dtype="int32")
OTHER_IDS = np.array([[1, 0, 0, 2], [4, 4, 0, 0], [0, 0, 0, 3]], dtype="int32")


def draw(*shape):
    return np.round(rng.normal(size=shape) * 0.6, 2).astype("float32")


def ids(name):
    return keras.Input((None,), dtype="int32", name=name)


def shared_and_nested():
    a, b = keras.Input((3,), name="a"), keras.Input((3,), name="b")
    start = keras.Input((3,))
    block = keras.Model(start, layers.Add()([start, layers.Dense(3, "tanh")(start)]), name="block")
    stack = keras.Sequential([layers.Dense(3), block], name="stack")
    twin = layers.Dense(3, "relu", name="twin")
    start = keras.Input((3,))
    head = keras.Model(start, [layers.Dense(1)(start), layers.Dense(2)(start)], name="head")
    early = layers.Dense(3, name="early")(twin(b))
    left, right = head(layers.Concatenate(axis=1)([layers.Dense(1)(a), layers.Dense(2)(early)]))
    late = twin(stack(twin(a)))
    return keras.Model([a, b], [right, late, left]), [draw(2, 3), draw(2, 3)]


def arithmetic():
    a, b = keras.Input((2, 3), name="z"), keras.Input((3,), name="y")
    x = layers.Dense(3)(2 * a - 1) / 3 + -ops.expand_dims(b, 1)
    wide = layers.Dropout(0.5)(layers.Multiply()([x, b]))
    outputs = {"second": ops.mean(wide, axis=1), "first": layers.Subtract()([b, a])}
    return keras.Model({"z": a, "y": b}, outputs), [draw(2, 3), draw(2, 2, 3)]


def masked_merges():
    a, b = ids("a"), ids("b")
    left, right = (layers.Embedding(6, 2, mask_zero=True)(x) for x in (a, b))
    plain = layers.Embedding(6, 2)(a)
    kinds = "Add Subtract Average Multiply Maximum Minimum Concatenate".split()
    merged = [
        getattr(layers, kind)()(pair) for kind in kinds for pair in ([left, right], [plain, right])
    ]
    merged.append(layers.Concatenate(axis=1)([left, plain]))
    merged.append(layers.Maximum()([left, right, layers.Dense(2)(left)]))
    pooled = [layers.GlobalAveragePooling1D()(x) for x in merged]
    return keras.Model([a, b], layers.Concatenate()(pooled)), [IDS, OTHER_IDS]


def masks_change_the_order():
    words = ids("words")
    plain = layers.Embedding(6, 2, name="plain")(words)
    masked = layers.Embedding(6, 2, mask_zero=True, name="masked")(words)
    joined = layers.Concatenate(name="join")([plain, masked])
    return keras.Model(words, layers.GRU(2, name="gru")(joined)), [IDS]


def encoder_decoder():
    source, target = ids("source"), keras.Input((None, 2), name="target")
    real = keras.Input((None,), dtype="bool", name="real")
    _, *state = layers.LSTM(3, return_state=True)(layers.Embedding(6, 2, mask_zero=True)(source))
    decoder = layers.LSTM(3, return_sequences=True)
    masked, reader = layers.Masking()(target), layers.GRU(2)
    implied = decoder(masked, initial_state=state)
    stated = decoder(target, initial_state=state, mask=real)
    model = keras.Model([source, target, real], [implied, stated, reader(implied)])
    # Keras heeds only a mask that the call states, so a twin that does gives the outputs.
    heeded = decoder(masked, initial_state=state, mask=ops.any(ops.not_equal(target, 0), -1))
    twin = keras.Model(model.input, [heeded, stated, reader(heeded)])
    # Keras's back ends differ on what a masked first step outputs after an initial state.
    first = np.arange(4) == 0
    steps = draw(3, 4, 2) * ((OTHER_IDS != 0) | first)[..., None]
    return model, [IDS, steps, (IDS != 0) | first], twin


def self_attention():
    words = ids("words")
    x = layers.Embedding(6, 4, mask_zero=True)(words)
    y = layers.Embedding(6, 4, mask_zero=True)(words)
    plain = layers.MultiHeadAttention(2, 3)(x, x)
    # With dropout, Keras gives masked steps other values.
    causal = layers.MultiHeadAttention(2, 2, dropout=0.5)(y, y, use_causal_mask=True)
    return keras.Model(words, [plain, causal, layers.GlobalAveragePooling1D()(plain)]), [IDS]


def cross_attention():
    """Arguments that go by keyword put their layers in the order of the keywords."""
    a, b = keras.Input((None, 3), name="a"), ids("b")
    allowed = keras.Input((None, None), dtype="bool", name="allowed")
    query = layers.Dense(3)(a)
    value, key = (layers.Embedding(6, 2, mask_zero=masks)(b) for masks in (True, False))
    first = layers.MultiHeadAttention(2, 2, value_dim=3, dropout=0.1, output_shape=(2, 2))
    second = layers.MultiHeadAttention(1, 3, use_bias=False)
    outputs = [
        first(query=query, value=value, key=key, attention_mask=allowed),
        second(query=layers.Dense(3)(a), value=layers.Dense(3)(key), attention_mask=allowed),
    ]
    mask = (rng.random((3, 2, 4)) > 0.4) & (np.arange(3) > 0)[:, None, None]
    return keras.Model([a, b, allowed], outputs), [draw(3, 2, 3), IDS, mask]


def indices_and_constants():
    x = keras.Input((4, 5, 3))
    outputs = [
        keras.applications.resnet50.preprocess_input(x)[:, 1:, None, ::-2] / 100,
        x[:, -1] * draw(5, 1) + np.float32(2),
        ops.subtract(draw(3), x[..., 1:-1, :])[:, 0],
        ops.tanh(ops.sin(x) + ops.cos(x) ** 2)[:, :, 2, :2],
        ops.squeeze(x[:, :1, :1], (1, -2)),
    ]
    return keras.Model(x, outputs), [draw(2, 4, 5, 3)]


def normalizations():
    x = keras.Input((2, 3))
    mean, variance = draw(3), [4, 0.25, 9]
    kinds = [
        layers.Normalization(),
        layers.Normalization(axis=(-1, 1), invert=True),
        layers.Normalization(axis=None),
        layers.Normalization(mean=mean, variance=variance),
        layers.Normalization(mean=mean, variance=[4, 0, 9], invert=True),
        layers.Normalization(axis=1, mean=[1, 2], variance=[3, 4]),
        layers.Normalization(axis=None, mean=2, variance=5),
    ]
    return keras.Model(x, [layer(x) for layer in kinds]), [draw(2, 2, 3)]


def einsums():
    x = keras.Input((2, 3))
    kinds = [
        layers.EinsumDense("abc,cd->abd", (None, 4), "relu", "d"),
        layers.EinsumDense("bki,kio->bko", (2, 2), bias_axes="ko"),
        layers.EinsumDense("bki,oi->bok", (4, 2), bias_axes="o"),
        layers.EinsumDense("bki,if->bkif", (2, 3, 2)),
        layers.EinsumDense("bki,io->bo", 2),
        layers.EinsumDense("...i,ihd->...hd", (2, 2), bias_axes="hd"),
        layers.EinsumDense("bk...,ko->bo...", 4, bias_axes="o"),
    ]
    return keras.Model(x, [layer(x) for layer in kinds]), [draw(2, 2, 3)]


def application_layers():
    x = keras.Input((4, 5, 2))
    scaled = convnext.StochasticDepth(0.5)(convnext.LayerScale(1e-6, 2)(x))
    joined = inception_resnet_v2.CustomScaleLayer(0.17)([x, layers.GaussianNoise(0.5)(scaled)])
    return keras.Model(x, layers.Cropping2D(((1, 0), (2, 1)))(joined)), [draw(2, 4, 5, 2)]


def resizing():
    x = keras.Input((None, None, 1))
    methods = "bilinear nearest bicubic lanczos3 lanczos5".split()
    kinds = [layers.Resizing(3, 10, method) for method in methods] + [
        layers.Resizing(2, 3, antialias=True),
        layers.Resizing(4, 4, crop_to_aspect_ratio=True),
        layers.Resizing(4, 4, pad_to_aspect_ratio=True, fill_value=2),
        layers.CenterCrop(2, 4),
        layers.CenterCrop(6, 4),
    ]
    return keras.Model(x, [layer(x) for layer in kinds]), [draw(1, 5, 7, 1)]


def augmenting():
    """In training, with ranges that hold one number."""
    x = keras.Input((4, 5, 1))
    modes = "reflect constant nearest wrap".split()
    kinds = [layers.RandomRotation((0.1, 0.1), mode, fill_value=3) for mode in modes] + [
        layers.RandomRotation((-0.3, -0.3), interpolation="nearest"),
        layers.RandomZoom((0.4, 0.4)),
        layers.RandomZoom((-0.3, -0.3), (0.7, 0.7), "constant"),
        layers.RandomBrightness((0.2, 0.2), (-1, 1)),
        layers.RandomContrast(0.0, (-0.5, 0.5)),
    ]
    return keras.Model(x, [layer(x) for layer in kinds]), [draw(2, 4, 5, 1)]


def array(values):
    flat = np.asarray(values, dtype="float64")
    return {"shape": flat.shape, "values": np.round(flat, 7).ravel().tolist()}


def record(make):
    model, inputs, *twins = make()
    for weight in model.weights:
        value = draw(*weight.shape)
        weight.assign(value**2 + 0.5 if weight.name == "variance" else value)
    for layer in model.layers:
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()
    computing, trains = twins[0] if twins else model, make is augmenting
    outputs = computing(keras.tree.pack_sequence_as(model.input, inputs), training=trains)
    return {
        # To Surefit, a 1 says that the call always trains.
        "model": json.loads(model.to_json().replace('"training": true', '"training": 1', -trains)),
        "layers": [x.name for x in model.layers if not isinstance(x, layers.InputLayer)],
        "weights": [array(weight) for weight in model.get_weights()],
        "inputs": [array(x) for x in inputs],
        "outputs": [array(y) for y in keras.tree.flatten(outputs)],
    }


CASES = [shared_and_nested, arithmetic, masked_merges, masks_change_the_order, encoder_decoder]
CASES += [self_attention, cross_attention, indices_and_constants, normalizations, einsums]
CASES += [application_layers, resizing, augmenting]
lines = [f'"{make.__name__}":{json.dumps(record(make), separators=(",", ":"))}' for make in CASES]
Path(__file__).with_name("graphs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
