"""What a `run_dir` costs a run whose epochs are as short as MNIST's on a GPU.

The model has the weights of the MNIST example. Each epoch is one small batch, and a callback sleeps
for the rest of 7 ms. The cost is the processor time from one epoch's end to the next one's start,
which is where the records are kept.
"""

import os
import tempfile
import time
from typing import Any

import numpy as np

os.environ["KERAS_BACKEND"] = "surefit"
import keras_surefit  # noqa: F401

# isort: split
import keras

EPOCHS = 500
EPOCH_SECONDS = 0.007


def seconds_between_epochs(run_dir: str | None) -> float:
    ends: list[float] = []
    starts: list[float] = []
    first = time.perf_counter()

    def end(epoch: int, logs: Any) -> None:
        nonlocal first
        first = first if epoch else time.perf_counter()
        time.sleep(max(first + epoch * EPOCH_SECONDS - time.perf_counter(), 0))
        ends.append(time.thread_time())

    watch = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, logs: starts.append(time.thread_time()), on_epoch_end=end
    )
    model = keras.Sequential([keras.layers.Dense(units) for units in (128, 128, 10)])
    model.compile("adam", "mse", metrics=["mae"])
    data = np.ones((2, 784), "float32"), np.ones((2, 10), "float32")
    model.fit(
        *data, validation_data=data, epochs=EPOCHS, verbose=0, callbacks=[watch], run_dir=run_dir
    )
    return float(np.mean(np.subtract(starts[1:], ends[:-1])))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        costs = [seconds_between_epochs(folder) - seconds_between_epochs(None) for _ in range(3)]
    cost = np.median(costs)
    print(f"{cost * 1e6:.0f} us an epoch, {cost / EPOCH_SECONDS:.2%} of 7 ms")
