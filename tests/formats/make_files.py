"""Writes tests/formats/files with the real NumPy and Keras 3. The tests need neither."""

from pathlib import Path

import keras
import numpy as np
from keras import initializers, layers

FILES = Path(__file__).parent / "files"


def write_arrays():
    """0 to 23, as [2, 3, 4], in every type, byte order and element order."""
    values = np.arange(24).reshape(2, 3, 4)
    arrays = {
        f"{code}_{name}_{order}": np.asarray(values, dtype=mark + code, order=order)
        for code in ["b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
        for name, mark in [("little", "<"), ("big", ">")]
        for order in "CF"
    }
    np.savez_compressed(FILES / "every_layout.npz", **arrays)
    np.savez(FILES / "stored.npz", x_train=values.astype("uint8"), y_train=[7, 9])
    for version in (2, 3):
        with (FILES / f"version_{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, values.astype("float32"), version=(version, 0))


def write_model():
    """Every layer, with options that are not its defaults, and what Keras predicts with it."""
    keras.utils.set_random_seed(0)
    inner = keras.Sequential([layers.Dense(6, use_bias=False), layers.ELU(0.7)], name="inner")
    model = keras.Sequential(
        [
            keras.Input((2, 3)),
            layers.Rescaling([0.5, 1.5, 2.0], offset=-0.25),
            layers.Flatten(),
            layers.Dense(8, "gelu", kernel_initializer="he_normal", trainable=False, name="frozen"),
            layers.Dropout(0.25, noise_shape=(None, 1), seed=3),
            inner,
            layers.Dense(5, bias_initializer=initializers.Constant(0.5), name="biased"),
            layers.LeakyReLU(0.1),
            layers.Activation("tanh"),
            layers.ReLU(max_value=0.6, negative_slope=0.2, threshold=0.1),
            layers.Dense(3, kernel_initializer=initializers.Orthogonal(gain=2.0, seed=1)),
            layers.Softmax(),
        ],
        name="every_layer",
    )
    model.compile(
        keras.optimizers.SGD(0.125, momentum=0.5, nesterov=True),
        keras.losses.SparseCategoricalCrossentropy(reduction="sum"),
        metrics=["accuracy", keras.metrics.SparseCategoricalCrossentropy(name="entropy")],
    )
    (FILES / "every_layer.json").write_text(model.to_json() + "\n")
    x = np.random.default_rng(0).normal(size=(16, 2, 3)).astype("float32")
    weights = {f"weight_{i}": weight for i, weight in enumerate(model.get_weights())}
    np.savez_compressed(FILES / "every_layer.npz", x=x, y=model.predict(x, verbose=0), **weights)


if __name__ == "__main__":
    write_arrays()
    write_model()
