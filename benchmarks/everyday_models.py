"""Times Model.fit on the backend in KERAS_BACKEND: everyday_models.py STEPS NAME...

The models are of the kinds that people's scripts hold, and use layers that the workloads do not.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

if os.environ.get("KERAS_BACKEND") == "surefit":
    import keras_surefit  # noqa: F401  (A checkout has no .pth file to import it.)
import keras
from keras import layers

EPOCHS = 4
WORDS = 20_000


def chain(x: Any, *steps: Any) -> Any:
    for step in steps:
        x = step(x)
    return x


def lstm_dropout(x: Any) -> Any:
    recurrent = layers.LSTM(128, dropout=0.2, recurrent_dropout=0.2)
    return chain(x, layers.Embedding(WORDS, 128), recurrent, layers.Dense(2))


def tagger(x: Any) -> Any:
    x = layers.Embedding(WORDS, 64, mask_zero=True)(x)
    x = layers.Bidirectional(layers.LSTM(64, return_sequences=True))(x)
    return layers.TimeDistributed(layers.Dense(17))(x)


def mean_embedding(x: Any) -> Any:
    x = layers.Embedding(WORDS, 100, mask_zero=True)(x)
    return chain(x, layers.Dropout(0.2), layers.GlobalAveragePooling1D(), layers.Dense(2))


def encoder(x: Any) -> Any:
    x = layers.Embedding(WORDS, 32)(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 32)(x, x))
    x = layers.LayerNormalization()(x + chain(x, layers.Dense(32, "relu"), layers.Dense(32)))
    return chain(x, layers.GlobalAveragePooling1D(), layers.Dense(2))


def lenet(x: Any) -> Any:
    for filters, padding in ((6, "same"), (16, "valid")):
        x = layers.AveragePooling2D(2)(layers.Conv2D(filters, 5, 1, padding, activation="tanh")(x))
    return chain(x, layers.Flatten(), layers.Dense(120, "tanh"), layers.Dense(10))


def unet(x: Any) -> Any:
    def conv(x: Any, filters: int) -> Any:
        return layers.Conv2D(filters, 3, padding="same", activation="relu")(x)

    skipped = []
    for filters in (16, 32):
        skipped.append(conv(x, filters))
        x = layers.MaxPooling2D()(skipped[-1])
    x = conv(x, 64)
    for skip in reversed(skipped):
        x = conv(layers.Concatenate()([layers.UpSampling2D()(x), skip]), skip.shape[-1])
    return layers.Conv2D(3, 1)(x)


def decoder(x: Any) -> Any:
    x = layers.Reshape((8, 8, 64))(layers.Dense(8 * 8 * 64)(x))
    for filters in (64, 32, 32):
        x = layers.LeakyReLU(0.2)(layers.Conv2DTranspose(filters, 4, 2, "same")(x))
    return layers.Conv2D(3, 5, padding="same")(x)


def stem(x: Any) -> Any:
    x = chain(x, layers.ZeroPadding2D(3), layers.Conv2D(32, 7, 2), layers.BatchNormalization())
    x = chain(x, layers.ReLU(), layers.ZeroPadding2D(1), layers.MaxPooling2D(3, 2))
    x = chain(x, layers.ZeroPadding2D(1), layers.Conv2D(32, 3, 2))
    return chain(x, layers.GlobalAveragePooling2D(), layers.Dense(10))


def mobile(x: Any) -> Any:
    x = layers.Conv2D(16, 3, 2, "same")(x)
    for filters, stride in ((24, 1), (32, 2), (64, 2)):
        for step in (layers.Conv2D(4 * x.shape[-1], 1), layers.DepthwiseConv2D(3, stride, "same")):
            x = chain(x, step, layers.BatchNormalization(), layers.ReLU(6))
        x = layers.BatchNormalization()(layers.Conv2D(filters, 1)(x))
    return chain(x, layers.GlobalAveragePooling2D(), layers.Dense(10))


def volumes(x: Any) -> Any:
    x = layers.MaxPooling3D()(layers.Conv3D(16, 3, activation="relu")(x))
    x = layers.Conv3D(32, 3, activation="relu")(x)
    return chain(x, layers.GlobalAveragePooling3D(), layers.Dense(2))


def augmented(x: Any) -> Any:
    x = chain(x, layers.RandomFlip(), layers.RandomRotation(0.1), layers.RandomZoom(0.1))
    x = chain(x, layers.RandomContrast(0.1), layers.Conv2D(16, 3, 2, activation="relu"))
    return chain(x, layers.GlobalAveragePooling2D(), layers.Dense(10))


@dataclass(frozen=True)
class Everyday:
    logits_of: Callable[[Any], Any]
    batch: int
    sample: tuple[int, ...]
    is_text: bool = False


MODELS = {
    each.logits_of.__name__: each
    for each in (
        Everyday(lstm_dropout, 32, (80,), is_text=True),
        Everyday(tagger, 32, (100,), is_text=True),
        Everyday(mean_embedding, 128, (200,), is_text=True),
        Everyday(encoder, 32, (200,), is_text=True),
        Everyday(lenet, 128, (28, 28, 1)),
        Everyday(unet, 16, (64, 64, 3)),
        Everyday(decoder, 16, (64,)),
        Everyday(stem, 16, (128, 128, 3)),
        Everyday(mobile, 32, (64, 64, 3)),
        Everyday(volumes, 8, (24, 24, 24, 1)),
        Everyday(augmented, 32, (64, 64, 3)),
    )
}


def run(case: Everyday, steps: int) -> dict[str, float]:
    random = np.random.default_rng(0)
    shape = (case.batch * steps, *case.sample)
    x = random.integers(WORDS, size=shape, dtype="i") if case.is_text else random.random(shape, "f")
    inputs = keras.Input(case.sample, dtype=x.dtype.name)
    model = keras.Model(inputs, case.logits_of(inputs))
    _, *places, classes = model.output_shape
    y = random.integers(classes, size=(len(x), *places), dtype="i")
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"])
    stamps = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: stamps.append(time.perf_counter())
    )
    model.fit(x, y, batch_size=case.batch, epochs=EPOCHS, verbose=0, callbacks=[clock])
    first, *later = (end - start for start, end in pairwise(stamps))
    return {"ms_per_step": statistics.median(later) / steps * 1e3, "first_epoch_s": first}


if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(json.dumps(run(MODELS[name], int(sys.argv[1]))), flush=True)
