"""Loads each FOLDER/NAME.keras in Keras, and writes what it computes on NAME.x.npy and NAME.y.npy.

NAME.predictions.npy holds its outputs, and NAME.losses.npy the losses of five further steps.
"""

import sys
import warnings
from pathlib import Path

import keras
import numpy as np

for path in sorted(Path(sys.argv[1]).glob("*.keras")):
    print(path.name, file=sys.stderr)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # Keras only warns as it drops optimizer state.
        model = keras.saving.load_model(path)
        model.load_weights(path.with_suffix(".weights.h5"))
    x, y = np.load(path.with_suffix(".x.npy")), np.load(path.with_suffix(".y.npy"))
    np.save(path.with_suffix(".predictions.npy"), model.predict(x, verbose=0))
    history = model.fit(x, y, epochs=5, batch_size=len(x), shuffle=False, verbose=0)
    np.save(path.with_suffix(".losses.npy"), history.history["loss"])
