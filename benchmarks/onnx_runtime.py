"""Times models in ONNX Runtime as Surefit exports them, and as PyTorch does.

Both start from the same Hugging Face folder, which the command turns into a model of its own.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from PIL import Image

ROUNDS = 15


def surefit(options: argparse.Namespace, *words: object) -> None:
    command = [options.build / "surefit", *map(str, words)]
    subprocess.run(command, check=True, capture_output=True)


def export_images(options: argparse.Namespace, ours: Path, theirs: Path) -> list[dict[str, Any]]:
    """The command needs some photos to put a head on the backbone."""
    rng, photos = np.random.default_rng(0), ours.with_name("photos")
    for number in range(4):
        (photos / str(number % 2)).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 256, (224, 224, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(photos / f"{number % 2}/{number}.png")
    saved = ours.with_suffix(".keras")
    flags = ["--head-only", "--epochs", "1", "--validation-split", "0"]
    surefit(options, "train", options.folder, "--data", photos, "--out", saved, *flags)
    surefit(options, "export", saved, "--out", ours)

    model = transformers.AutoModelForImageClassification.from_pretrained(
        options.folder, num_labels=2, ignore_mismatched_sizes=True
    )
    x = rng.random((options.batch, 3, 224, 224), dtype=np.float32)
    export_from_torch(model, {"pixel_values": x}, theirs, {0: "batch"})
    # Ours takes the image before the backbone's own cropping and scaling, and does those too.
    sample = onnxruntime.InferenceSession(ours).get_inputs()[0].shape[1:]
    return [{"": 255 * rng.random((options.batch, *sample), dtype=np.float32)}, {"pixel_values": x}]


def export_texts(options: argparse.Namespace, ours: Path, theirs: Path) -> list[dict[str, Any]]:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(options.folder)
    model.save_pretrained(ours.with_name("classifier"))
    surefit(options, "export", ours.with_name("classifier"), "--out", ours)
    ids = np.random.default_rng(0).integers(5, 1000, (options.batch, 128))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    export_from_torch(model, inputs, theirs, {0: "batch", 1: "length"})
    return [{"": ids.astype(np.int32)}, inputs]


def export_from_torch(model: Any, inputs: dict[str, Any], path: Path, axes: dict[int, str]) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(map(torch.from_numpy, inputs.values())),
        path,
        input_names=list(inputs),
        dynamic_axes=dict.fromkeys(inputs, axes),
        opset_version=18,
        dynamo=False,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="such as resnet-50 or bert-base-uncased")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    takes_images = (options.folder / "preprocessor_config.json").exists()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in ("ours.onnx", "theirs.onnx")]
        feeds = (export_images if takes_images else export_texts)(options, *paths)
        sessions = [onnxruntime.InferenceSession(path, settings) for path in paths]
    feeds[0] = {sessions[0].get_inputs()[0].name: feeds[0][""]}
    seconds: list[list[float]] = [[], []]
    outputs = []
    for _ in range(ROUNDS):
        for session, feed, times in zip(sessions, feeds, seconds, strict=True):
            start = time.perf_counter()
            outputs.append(session.run(None, feed)[0])
            times.append(time.perf_counter() - start)
    ratio = statistics.median(a / b for a, b in zip(*seconds, strict=True))
    ours, theirs = (1000 * min(times) for times in seconds)
    print(f"Surefit's file {ours:.1f} ms, PyTorch's {theirs:.1f} ms; median ratio {ratio:.2f}")
    if not takes_images:  # The image models have different heads.
        print(f"The logits differ by {np.abs(outputs[0] - outputs[1]).max():.1e}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
