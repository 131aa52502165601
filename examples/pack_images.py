"""Packs FOLDER/{train,test}/<class>/<image> into an .npz for `surefit train`.

    python examples/pack_images.py cifar10 cifar10.npz
    build/surefit train examples/cifar10_cnn.json --data cifar10.npz --epochs 10

Needs NumPy and Pillow. The images must have one size. Classes are numbered in the order of their
names, and the rows are shuffled, so that a validation split holds every class.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def read_part(folder: Path, classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    images: list[np.ndarray] = []
    labels = []
    for group in filter(Path.is_dir, visible(folder)):
        if group.name not in classes:
            raise ValueError(f"{group}: the training set has no such class")
        for path in visible(group):
            with Image.open(path) as image:
                images.append(np.asarray(image.convert("RGB")))
            if images[-1].shape != images[0].shape:
                raise ValueError(f"{path}: expected {images[0].shape}, got {images[-1].shape}")
            labels.append(classes.index(group.name))
    if not images:
        raise ValueError(f"{folder}: expected a folder of images for each class")
    order = np.random.default_rng(0).permutation(len(images))
    return np.stack(images)[order], np.array(labels, dtype=np.int32)[order]


def main() -> None:
    parser = argparse.ArgumentParser(description="Packs a folder of images into an .npz.")
    parser.add_argument("folder", type=Path, help="holds train/ and, optionally, test/")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    try:
        classes = [path.name for path in visible(arguments.folder / "train") if path.is_dir()]
        arrays = {}
        for part in ("train", "test"):
            if (folder := arguments.folder / part).is_dir():
                arrays[f"x_{part}"], arrays[f"y_{part}"] = read_part(folder, classes)
        np.savez(arguments.out, **arrays)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print("Classes:", ", ".join(classes))


if __name__ == "__main__":
    main()
