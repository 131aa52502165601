"""The peers' side of loading.py: loading_peers.py PEER FOLDER BATCH EPOCHS SIDE."""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Samples = list[tuple[str, int]]


def torch_loader(samples: Samples, batch: int, side: int, workers: int) -> Any:
    import numpy as np
    import torch
    from PIL import Image

    def collate(chosen: Samples) -> Any:
        images = []
        for path, _ in chosen:
            image = Image.open(path)
            if side:
                image.draft("RGB", (2 * side, 2 * side))  # The scaled decoding that Surefit uses.
                image = image.resize((side, side), Image.Resampling.BILINEAR)
            images.append(np.asarray(image if image.mode == "RGB" else image.convert("RGB")))
        return torch.from_numpy(np.stack(images)), torch.tensor([label for _, label in chosen])

    return torch.utils.data.DataLoader(
        samples,
        batch,
        shuffle=True,
        collate_fn=collate,
        num_workers=workers,
        persistent_workers=workers > 0,
        multiprocessing_context="fork" if workers else None,
    )


def tf_loader(samples: Samples, batch: int, side: int) -> Any:
    import tensorflow as tf

    def decode(path: Any, label: Any) -> Any:
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)  # Decodes PNG too.
        if side:
            image = tf.image.resize(image, (side, side), antialias=True)
            image = tf.cast(tf.round(image), tf.uint8)
        return image, label

    paths, labels = map(list, zip(*samples, strict=True))
    data = tf.data.Dataset.from_tensor_slices((paths, labels)).shuffle(len(samples))
    data = data.map(decode, num_parallel_calls=tf.data.AUTOTUNE)
    return data.batch(batch).prefetch(tf.data.AUTOTUNE)


LOADERS: dict[str, Callable[[Samples, int, int], Any]] = {
    "torch": partial(torch_loader, workers=len(os.sched_getaffinity(0))),
    "torch-no-workers": partial(torch_loader, workers=0),
    "tf.data": tf_loader,
}


def main() -> None:
    peer, folder = sys.argv[1:3]
    batch, epochs, side = map(int, sys.argv[3:])
    classes = sorted(path for path in Path(folder).iterdir() if path.is_dir())
    samples = [
        (str(path), label)
        for label, within in enumerate(classes)
        for path in sorted(within.rglob("*"))
        if path.suffix.lower() in (".jpg", ".jpeg", ".png")
    ]
    loader = LOADERS[peer](samples, batch, side)
    mean = sum(float(x.numpy().mean()) * len(x) for x, _ in loader) / len(samples)
    rates = []
    for _ in range(epochs):
        start = time.perf_counter()
        images = sum(len(x) for x, _ in loader)
        rates.append(images / (time.perf_counter() - start))
    print(json.dumps({"rates": rates, "mean_pixel": mean}))


if __name__ == "__main__":
    main()
