"""Checks that a member of each family of keras.applications predicts in the command as in Keras.

Run it with KERAS_BACKEND set to a backend other than Surefit. Nothing is downloaded: the weights
are random. The exit status is 1 if any model differs.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

SIDES = {
    "ConvNeXtTiny": 32,
    "DenseNet121": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "InceptionResNetV2": 75,
    "InceptionV3": 75,
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "NASNetMobile": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "VGG16": 32,
    "Xception": 71,
}
CLASSES = 5
TOLERANCE = 1e-3


def perturbed(name: str, images: Any, rng: np.random.Generator) -> Any:
    """A model in which every weight matters, and whose outputs depend on its input."""
    model = getattr(keras.applications, name)(
        weights=None, input_shape=images.shape[1:], classes=CLASSES, classifier_activation=None
    )
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign(weight + rng.uniform(0, 0.2, weight.shape).astype("float32"))
    for layer in model.layers:
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)  # Gives each batch normalization the statistics of its input.
    return model


def relative_gap(ours: Any, theirs: Any) -> float:
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def check(name: str, command: Path, scratch: Path) -> bool:
    rng = np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    images = rng.uniform(0, 255, (16, SIDES[name], SIDES[name], 3)).astype("float32")
    model = perturbed(name, images, rng)
    model.save(scratch / "keras.keras")
    images = images[:4]
    expected = model.predict(images, verbose=0)
    np.save(scratch / "x.npy", images)
    np.savez(scratch / "set.npz", x_train=images, y_train=np.arange(len(images)))

    def surefit(line: str) -> None:
        words = [str(command.absolute()), *line.split(), "--device", "cpu"]
        done = subprocess.run(words, cwd=scratch, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{name}: {done.stderr}")

    surefit("predict keras.keras --data x.npy --out y.npy")
    gap = relative_gap(np.load(scratch / "y.npy"), expected)
    surefit("train keras.keras --data set.npz --optimizer sgd --learning-rate 1e-6 --out own.keras")
    surefit("predict own.keras --data x.npy --out y.npy")
    again = keras.saving.load_model(scratch / "own.keras").predict(images, verbose=0)
    gap_after = relative_gap(np.load(scratch / "y.npy"), again)
    passed = max(gap, gap_after) < TOLERANCE
    print(
        "ok  " if passed else "FAIL",
        f"{name}: outputs differ by {gap:.1e} of their size, and by {gap_after:.1e} once the "
        f"command has trained and saved it; between images by "
        f"{relative_gap(expected[0], expected[1]):.1e}",
        flush=True,
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SIDES), help=", ".join(SIDES))
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = [check(name, options.build / "surefit", Path(scratch)) for name in options.models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
