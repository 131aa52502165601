"""The models of control_flow.py. It prints milliseconds for a step of `fit`, or for a token."""

import argparse
import functools
import json
import os
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

if os.environ.get("KERAS_BACKEND") == "surefit":
    import keras_surefit  # noqa: F401

import keras
import numpy as np
from keras import layers, ops

BATCH, STEPS, EPOCHS = 32, 8, 6
PROMPT, LENGTH = 8, 128


def euler(x: Any) -> Any:
    field = layers.Dense(32, "tanh")
    field.build(x.shape)

    class Solver(layers.Layer):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.field = field

        def call(self, y: Any) -> Any:
            return ops.fori_loop(0, 100, lambda _, y: y + 0.01 * self.field(y), y)

    return Solver()(x)


def ctc(x: Any) -> Any:
    def loss(logits: Any) -> Any:
        labels = ops.broadcast_to(ops.arange(1, 21), (BATCH, 20))
        return ops.ctc_loss(labels, logits, ops.full([BATCH], 20), ops.full([BATCH], 100))[:, None]

    return layers.Lambda(loss, output_shape=(1,))(layers.Dense(30)(x))


def row_map(x: Any) -> Any:
    def pooled(rows: Any) -> Any:
        return ops.vectorized_map(
            lambda r: ops.mean(ops.softmax(r @ ops.transpose(r)) @ r, 0), rows
        )

    return layers.Lambda(pooled, output_shape=(32,))(layers.Dense(32)(x))


def masked_cells(x: Any) -> Any:
    layer = layers.RNN([layers.LSTMCell(64), layers.LSTMCell(64)])
    return layers.Bidirectional(layer)(layers.Masking()(x))


LOOPS: dict[str, tuple[tuple[int, ...], Callable[[Any], Any]]] = {
    "small_cell": ((100, 8), lambda x: layers.RNN(layers.GRUCell(16))(x)),
    "wide_cell": ((100, 64), lambda x: layers.GRU(256, reset_after=False)(x)),
    "masked_cells": ((50, 32), masked_cells),
    "conv_lstm": ((16, 16, 16, 1), lambda x: layers.ConvLSTM2D(8, 3, padding="same")(x)),
    "ctc": ((100, 16), ctc),
    "row_map": ((24, 16), row_map),
    "euler": ((32,), euler),
}


def time_fit(name: str) -> dict[str, float]:
    sample, body = LOOPS[name]
    inputs = keras.Input(sample)
    model = keras.Model(inputs, layers.Dense(1)(layers.Flatten()(body(inputs))))
    model.compile("adam", "mse")
    x = np.random.default_rng(0).random((BATCH * STEPS, *sample), "f")
    stamps = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: stamps.append(time.perf_counter())
    )
    y = x.reshape(len(x), -1)[:, :4].mean(1)
    model.fit(x, y, batch_size=BATCH, epochs=EPOCHS, verbose=0, callbacks=[clock])
    first, *later = (end - start for start, end in pairwise(stamps))
    return {"ms": min(later) / STEPS * 1e3, "first_s": first}


@functools.cache
def language_model(preset: str | None) -> Any:
    """Without a preset it has the sizes of distilgpt2."""
    from keras_hub import models

    if preset:
        backbone = models.GPT2Backbone.from_preset(preset)
    else:
        backbone = models.GPT2Backbone(50257, 6, 12, 768, 3072)
    model = models.GPT2CausalLM(backbone, preprocessor=None)
    model.compile(sampler="greedy")
    return model


def time_generate(batch: int, preset: str | None) -> dict[str, float]:
    model = language_model(preset)
    ids = np.random.default_rng(0).integers(50257, size=(batch, LENGTH), dtype="i")
    prompt = {"token_ids": ids, "padding_mask": np.tile(np.arange(LENGTH) < PROMPT, (batch, 1))}
    times = []
    for _ in range(3):
        start = time.perf_counter()
        model.generate(prompt, stop_token_ids=(50257,))
        times.append(time.perf_counter() - start)
    return {"ms": min(times[1:]) / (LENGTH - PROMPT) * 1e3, "first_s": times[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--preset")
    parser.add_argument("--unroll", action="store_true")
    options = parser.parse_args()
    if options.unroll:
        vars(sys.modules["keras_surefit.src.ops.core.loops"])["_MOST_UNROLLED"] = sys.maxsize
    for name in options.models:
        if name in LOOPS:
            row = time_fit(name)
        else:
            row = time_generate(1 if name == "generate" else 8, options.preset)
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
