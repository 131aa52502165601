"""Times a whole Model.fit on the backend in KERAS_BACKEND: keras_mnist.py FOLDER EPOCHS"""

import gzip
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from workloads import WORKLOADS

if os.environ.get("KERAS_BACKEND") == "surefit":
    import keras_surefit  # noqa: F401  (A checkout has no .pth file to import it.)
import keras


def read(folder: Path, part: str) -> tuple[Any, Any]:
    def elements(name: str, header: int) -> Any:
        packed = (folder / f"{part}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    images = elements("images-idx3", 16).reshape(-1, 784) / np.float32(255)
    return images, keras.utils.to_categorical(elements("labels-idx1", 8), 10)


def run(folder: Path, epochs: int) -> None:
    (x, y), test = read(folder, "train"), read(folder, "t10k")
    keras.utils.set_random_seed(1)
    started = time.perf_counter()
    *hidden, _ = WORKLOADS["mlp"].layers
    layers = [getattr(keras.layers, layer["class_name"])(**layer["config"]) for layer in hidden]
    model = keras.Sequential([keras.Input((784,)), *layers, keras.layers.Dense(10, "softmax")])
    model.compile(optimizer="adam", loss="categorical_crossentropy", metrics=["accuracy"])
    model.fit(x, y, batch_size=128, epochs=epochs, validation_split=0.2, verbose=1)
    seconds = time.perf_counter() - started
    accuracy = model.evaluate(*test, batch_size=500, verbose=0)[1]
    print(json.dumps({"fit_s": seconds, "accuracy": accuracy}), flush=True)


if __name__ == "__main__":
    run(Path(sys.argv[1]), int(sys.argv[2]))
