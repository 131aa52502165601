"""Writes tests/formats/files/keras: small models as Keras 3 saves them, and what it computes.

    KERAS_BACKEND=jax python tests/formats/make_keras_models.py

Each model has taken three steps, so that its optimizer has state. NAME.npz holds the data, the
saved model's predictions, and the losses of ten further steps on all the rows.
"""

from pathlib import Path

import h5py
import keras
import numpy as np
from keras import layers, optimizers

FOLDER = Path(__file__).parent / "files" / "keras"
ROWS = 12
rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=(ROWS, *shape)).astype("float32")


def classes(count):
    return rng.integers(count, size=ROWS).astype("int32")


def mlp():
    model = keras.Sequential(
        [
            keras.Input((5,)),
            layers.Dense(8, "relu", name="hidden"),
            layers.Dense(8, "tanh", use_bias=False),
            layers.Dense(3, "softmax", name="classes"),
        ]
    )
    model.compile(optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model, floats(5), classes(3)


def nested():
    frozen = layers.Dense(4, "tanh", trainable=False)
    inner = keras.Sequential([layers.Dense(6, "relu"), frozen])
    model = keras.Sequential([keras.Input((5,)), layers.Dense(4), inner, layers.Dense(2)])
    model.compile(optimizers.Adam(0.02, amsgrad=True), "mse")
    return model, floats(5), floats(2)


def shared(across_models=False):
    twice = layers.Dense(4, "tanh")
    inner_input = keras.Input((4,))
    first = twice if across_models else layers.Dense(4, "tanh")
    inner = keras.Model(inner_input, layers.Dense(4)(first(inner_input)))
    x = keras.Input((4,))
    joined = layers.Concatenate()([twice(twice(x)), inner(layers.Dense(4)(x))])
    model = keras.Model(x, layers.Dense(1)(joined))
    schedule = optimizers.schedules.ExponentialDecay(0.05, 4, 0.5)
    model.compile(optimizers.SGD(schedule, momentum=0.9), "huber")
    return model, floats(4), floats(1)


def shared_across_models():
    return shared(across_models=True)


def cnn():
    model = keras.Sequential(
        [
            keras.Input((8, 8, 2)),
            layers.Conv2D(4, 3, padding="same", use_bias=False),
            layers.BatchNormalization(momentum=0.5),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.Conv2D(5, 2, strides=2, activation="tanh"),
            layers.Flatten(),
            layers.Dense(3),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizers.AdamW(0.01, weight_decay=0.1), loss)
    return model, floats(8, 8, 2), classes(3)


def residual():
    x = keras.Input((6, 6, 3))
    # Branches of unequal depth, whose layers are made in another order than Keras lists them.
    shortcut = layers.Conv2D(4, 1)(x)
    branch = layers.Conv2D(4, 3, padding="same", activation="relu")(x)
    branch = layers.Conv2D(4, 3, padding="same", use_bias=False)(branch)
    branch = layers.BatchNormalization()(branch)
    joined = layers.Activation("relu")(layers.Add()([shortcut, branch]))
    pooled = layers.LayerNormalization()(layers.GlobalAveragePooling2D()(joined))
    model = keras.Model(x, layers.Dense(3, "softmax")(pooled))
    model.compile(optimizers.RMSprop(0.003, momentum=0.5), "sparse_categorical_crossentropy")
    return model, floats(6, 6, 3), classes(3)


def masked_lstm():
    model = keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            layers.Embedding(10, 4, mask_zero=True),
            layers.Bidirectional(layers.LSTM(3, return_sequences=True)),
            layers.Bidirectional(layers.LSTM(4)),
            layers.Dense(1, "sigmoid"),
        ]
    )
    model.compile(optimizers.Adam(0.03, global_clipnorm=0.1), "binary_crossentropy")
    tokens = rng.integers(1, 10, size=(ROWS, 7)).astype("int32")
    tokens[np.arange(7) >= rng.integers(1, 8, size=(ROWS, 1))] = 0
    return model, tokens, classes(2).astype("float32")[:, None]


def gru():
    model = keras.Sequential(
        [
            keras.Input((6, 3)),
            layers.GRU(5, return_sequences=True),
            layers.SimpleRNN(4),
            layers.Dense(2),
        ]
    )
    model.compile(optimizers.RMSprop(0.01), "mse", metrics=["mae"])
    return model, floats(6, 3), floats(2)


def transformer():
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(10, 4, mask_zero=True)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True))
    memory = layers.Embedding(10, 3, mask_zero=True)(tokens)
    x = layers.MultiHeadAttention(1, 2, output_shape=5)(query=x, value=memory)
    model = keras.Model(tokens, layers.Dense(2)(layers.GlobalAveragePooling1D()(x)))
    model.compile(optimizers.SGD(0.05, momentum=0.5), "mse")
    ids = rng.integers(1, 10, size=(ROWS, 5)).astype("int32")
    ids[np.arange(5) >= rng.integers(1, 6, size=(ROWS, 1))] = 0
    return model, ids, floats(2)


def write_models():
    makers = mlp, nested, shared, cnn, residual, masked_lstm, gru, shared_across_models, transformer
    for make in makers:
        keras.backend.clear_session()
        keras.utils.set_random_seed(1)
        model, x, y = make()
        steps = {"batch_size": ROWS, "shuffle": False, "verbose": 0}
        model.fit(x, y, epochs=3, **steps)
        model.save(FOLDER / f"{make.__name__}.keras")
        if make is mlp:
            model.save_weights(FOLDER / "mlp.weights.h5")
        np.savez_compressed(
            FOLDER / f"{make.__name__}.npz",
            x_train=x,
            y_train=y,
            predictions=model.predict(x, verbose=0),
            losses=model.fit(x, y, epochs=10, **steps).history["loss"],
        )


def write_refused_files():
    """HDF5 files whose one entry, "w", is of a kind that is never read."""

    def virtual(file):
        layout = h5py.VirtualLayout((2,), "f4")
        layout[:] = h5py.VirtualSource("other.h5", "w", (2,))
        file.create_virtual_dataset("w", layout)

    makers = {
        "external_link": lambda file: file.update(w=h5py.ExternalLink("other.h5", "w")),
        "soft_link": lambda file: file.update(w=h5py.SoftLink("/v")),
        "cycle": lambda file: file.update(w=file["/"]),
        "external": lambda file: file.create_dataset("w", (2,), "f4", external=[("other", 0, 8)]),
        "virtual": virtual,
        "filtered": lambda file: file.create_dataset("w", data=np.ones(9), compression="lzf"),
        "unwritten": lambda file: file.create_dataset("w", (2,), "f4"),
        "huge": lambda file: file.create_dataset("w", (1 << 20, 1 << 20), "f4"),
        "text": lambda file: file.update(w="text"),
    }
    images = {}
    for name, make in makers.items():
        with h5py.File(name, "w", driver="core", backing_store=False) as file:
            make(file)
            file.flush()
            images[name] = np.frombuffer(file.id.get_file_image(), "uint8")
    np.savez_compressed(FOLDER / "refused_hdf5.npz", **images)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_models()
    write_refused_files()
