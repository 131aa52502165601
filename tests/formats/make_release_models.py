"""Writes tests/formats/files/releases: small models as one release of Keras saves them.

    KERAS_BACKEND=jax python tests/formats/make_release_models.py NAME...

NAME-VERSION.npz holds the data, the saved model's predictions, and the losses of three more steps.
"""

import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers, ops, optimizers

FOLDER = Path(__file__).parent / "files" / "releases"
ROWS = 6
rng = np.random.default_rng(0)


def branches(first=None, second=None):
    """Its first two Dense layers change places if the graph holds the operations of the mask."""
    x = keras.Input((3, 2))
    attended = layers.Dense(2, kernel_initializer=keras.initializers.Identity(), name=first)(x)
    attended = layers.Flatten()(layers.MultiHeadAttention(1, 2)(attended, attended))
    recurrent = layers.LSTM(2)(layers.Masking()(layers.Dense(2, name=second)(x)))
    model = keras.Model(x, layers.Dense(1)(layers.Concatenate()([attended, recurrent])))
    model.compile(optimizers.Adam(optimizers.schedules.ExponentialDecay(0.05, 4, 0.5)), "mse")
    return model, (3, 2)


def backend_only():
    twice, inner = layers.Dense(4, "tanh"), keras.Input((4,))
    nested = keras.Model(inner, twice(inner))
    images = keras.Input((2, 2, 1))
    x = ops.reshape(layers.RandomRotation(0.0)(images), (-1, 4))
    model = keras.Model(images, layers.Dense(1)(twice(twice(x)) + nested(x + ops.ones_like(x))))
    model.compile(optimizers.Nadam(0.05), "mse")
    return model, (2, 2, 1)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:]:
        keras.utils.set_random_seed(1)
        model, shape = {"branches": branches, "backend_only": backend_only}[name]()
        x, y = (rng.normal(size=(ROWS, *sizes)).astype("float32") for sizes in (shape, (1,)))
        steps = {"epochs": 3, "batch_size": ROWS, "shuffle": False, "verbose": 0}
        model.fit(x, y, **steps)
        model.save(FOLDER / f"{name}-{keras.__version__}.keras")
        np.savez_compressed(
            FOLDER / f"{name}-{keras.__version__}.npz",
            x_train=x,
            y_train=y,
            predictions=model.predict(x, verbose=0),
            losses=model.fit(x, y, **steps).history["loss"],
        )
