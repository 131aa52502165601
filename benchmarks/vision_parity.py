"""Compares the features of Surefit's image backbones with those of transformers and timm.

For each Hugging Face folder the command trains a head on the photos, which leaves the backbone as
it is. Keras, on PyTorch, must load the result and predict the same. Each check prints its figures,
and the exit status is 1 if any is out of bounds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
import timm
import torch
import transformers
from PIL import Image

ENCODING = "surefit/encoding.json"


def judge(passed: bool, line: str) -> bool:
    print("ok  " if passed else "FAIL", line, flush=True)
    return passed


def reference(folder: Path, images: list[Any]) -> tuple[Any, Any]:
    """The pixels that the folder's own library shows to the network, and the features of them."""
    if "architecture" in json.loads((folder / "config.json").read_text()):
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        settings = timm.data.resolve_model_data_config(model)
        inputs = torch.stack([timm.data.create_transform(**settings)(image) for image in images])
        features = model.forward_head(model.forward_features(inputs), pre_logits=True)
        mean, deviation = settings["mean"], settings["std"]
    else:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
        inputs = processor(images, return_tensors="pt")["pixel_values"]
        hidden = transformers.AutoModel.from_pretrained(folder).eval()(inputs).last_hidden_state
        features = hidden.mean((2, 3)) if hidden.ndim == 4 else hidden[:, 0]
        mean, deviation = processor.image_mean, processor.image_std
    pixels = (inputs.permute(0, 2, 3, 1).numpy() * deviation + mean) * 255
    return pixels.astype("float32"), features.numpy()


def relative_gap(ours: Any, theirs: Any) -> float:
    return float((np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)).max())


class Checks:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch

    def surefit(self, *arguments: object) -> None:
        command = [self.options.build / "surefit", *arguments, "--device", self.options.device]
        done = subprocess.run([str(word) for word in command], capture_output=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr.decode())

    def predicted(self, model: Path, data: Path) -> Any:
        self.surefit("predict", model, "--data", data, "--out", self.scratch / "outputs.npy")
        return np.load(self.scratch / "outputs.npy")

    def run(self, folder: Path) -> bool:
        photos, trained = self.options.photos, self.scratch / "trained.keras"
        flags = ["--head-only", "--validation-split", 0, "--epochs", 3]
        self.surefit("train", folder, "--data", photos, "--out", trained, *flags)
        whole = keras.saving.load_model(trained)
        headless = self.scratch / "features.keras"
        keras.Model(whole.input, whole.get_layer("centre_features").input).save(headless)

        images = [Image.open(path).convert("RGB") for path in sorted(photos.glob("*/*"))]
        pixels, features = reference(folder, images)
        # The model cuts this margin off again.
        excess = np.subtract(whole.input.shape[1:3], pixels.shape[1:3])
        framed = np.pad(pixels, [(0, 0), *((e // 2, e - e // 2) for e in excess), (0, 0)])
        np.save(arrays := self.scratch / "pixels.npy", framed)
        gap = relative_gap(self.predicted(headless, arrays), features)
        passed = judge(
            gap < 1e-4, f"{folder.name}: features of the same pixels differ by {gap:.1e}"
        )
        gap = np.abs(self.predicted(trained, arrays) - whole.predict(framed, verbose=0)).max()
        passed &= judge(gap < 1e-4, f"{folder.name}: Keras's probabilities differ by {gap:.1e}")

        with zipfile.ZipFile(trained) as source, zipfile.ZipFile(headless, "a") as target:
            target.writestr(ENCODING, source.read(ENCODING))
        ours = self.predicted(headless, photos)
        norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(features, axis=1)
        # timm's crop may lie one pixel further on.
        cosine = ((ours * features).sum(1) / norms).min()
        line = f"features of the files have a cosine of {cosine:.5f} or more"
        return passed & judge(cosine > 0.95, f"{folder.name}: {line}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="holds a folder of a few photos for each class")
    parser.add_argument("folders", type=Path, nargs="+", help="Hugging Face ResNet or ViT folders")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--device", default="cpu", help="Surefit's; PyTorch runs on the CPU")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        results = [Checks(options, Path(scratch)).run(folder) for folder in options.folders]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
