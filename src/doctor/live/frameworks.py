"""Checks one framework on each of its GPUs, or on the CPU if it finds none.

The expected values are worked out here in plain Python floats, so they owe nothing to the
framework or to NumPy. Results go to descriptor 3 as they come, each time as a whole snapshot.
"""

from __future__ import annotations

import json
import math
import os
import random
import sys
from itertools import product
from typing import Any

# Errors are relative to the largest expected value. float32 gives about 1e-7 and TF32 about 3e-4.
TOLERANCE = 1e-2
TF32_ERROR = 2e-5
STEPS = 5
RATE = 0.5


def draw(*shape: int) -> Any:
    return [draw(*shape[1:]) for _ in range(shape[0])] if shape else random.uniform(-0.5, 0.5)


def flatten(values: Any) -> list[float]:
    return [x for part in values for x in flatten(part)] if isinstance(values, list) else [values]


def relative_error(found: Any, expected: Any) -> float:
    found, expected = flatten(found), flatten(expected)
    if len(found) != len(expected) or not all(map(math.isfinite, found)):
        return math.inf
    worst = max(abs(found[i] - x) for i, x in enumerate(expected))
    return float(worst / max(map(abs, expected)))


class Reference:
    """Images are [batch, height, width, channels], and kernels [3, 3, channels, filters]."""

    def product(self, a: Any, b: Any) -> Any:
        columns = range(len(b[0]))
        return [[sum(x * b[k][j] for k, x in enumerate(row)) for j in columns] for row in a]

    def convolution(self, images: Any, kernel: Any) -> Any:
        taps = list(product(range(3), range(3), range(len(kernel[0][0]))))
        places = range(len(images[0]) - 2)
        windows = [
            [image[y + i][x + j][c] for i, j, c in taps]
            for image, y, x in product(images, places, places)
        ]
        return self.product(windows, [kernel[i][j][c] for i, j, c in taps])

    def training(self, x: Any, y: Any, w: Any) -> Any:
        """How far gradient descent on mean((tanh(x w) - y)^2) moves w."""
        start = w
        cells = list(product(range(len(y)), range(len(y[0]))))
        for _ in range(STEPS):
            z = self.product(x, w)
            w = [list(row) for row in w]
            for n, j in cells:
                out = math.tanh(z[n][j])
                slope = 2 * (out - y[n][j]) * (1 - out * out) / len(cells)
                for i, row in enumerate(w):
                    row[j] -= RATE * slope * x[n][i]
        return [[v - start[i][j] for j, v in enumerate(row)] for i, row in enumerate(w)]


class Framework:
    """The same three, on the device last given to `use`."""

    gpus: list[Any]
    device: Any

    def tensor(self, values: Any) -> Any:
        raise NotImplementedError

    def convolve(self, images: Any, kernel: Any) -> Any:
        raise NotImplementedError

    def gradient(self, x: Any, y: Any, w: Any) -> Any:
        raise NotImplementedError

    def to_list(self, tensor: Any) -> Any:
        return tensor.tolist()

    def use(self, device: Any) -> None:
        self.device = device

    def product(self, a: Any, b: Any) -> Any:
        return self.to_list(self.tensor(a) @ self.tensor(b))

    def convolution(self, images: Any, kernel: Any) -> Any:
        return self.to_list(self.convolve(self.tensor(images), self.tensor(kernel)))

    def training(self, x: Any, y: Any, w: Any) -> Any:
        x, y, start = self.tensor(x), self.tensor(y), self.tensor(w)
        w = start
        for _ in range(STEPS):
            w = w - RATE * self.gradient(x, y, w)
        return self.to_list(w - start)


class Torch(Framework):
    def __init__(self) -> None:
        import torch

        self.torch = torch
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        self.gpus = [f"cuda:{i}" for i in range(count)]
        self.device = "cpu"

    def tensor(self, values: Any) -> Any:
        return self.torch.tensor(values, device=self.device)

    def convolve(self, images: Any, kernel: Any) -> Any:
        conv2d = self.torch.nn.functional.conv2d
        return conv2d(images.permute(0, 3, 1, 2), kernel.permute(3, 2, 0, 1)).permute(0, 2, 3, 1)

    def gradient(self, x: Any, y: Any, w: Any) -> Any:
        w = w.detach().requires_grad_()
        ((x @ w).tanh() - y).square().mean().backward()
        return w.grad


class TensorFlow(Framework):
    def __init__(self) -> None:
        os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
        import tensorflow as tf

        self.tf = tf
        tf.compat.v1.enable_eager_execution()
        tf.config.set_soft_device_placement(False)
        self.gpus = [gpu.name for gpu in tf.config.experimental.list_logical_devices("GPU")]

    def use(self, device: Any) -> None:
        self.scope = self.tf.device(device)
        self.scope.__enter__()

    def tensor(self, values: Any) -> Any:
        return self.tf.constant(values)

    def convolve(self, images: Any, kernel: Any) -> Any:
        return self.tf.nn.conv2d(images, kernel, [1, 1, 1, 1], "VALID")

    def gradient(self, x: Any, y: Any, w: Any) -> Any:
        with self.tf.GradientTape() as tape:
            tape.watch(w)
            loss = self.tf.reduce_mean(self.tf.square(self.tf.tanh(x @ w) - y))
        return tape.gradient(loss, w)

    def to_list(self, tensor: Any) -> Any:
        return tensor.numpy().tolist()


class Jax(Framework):
    def __init__(self) -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        self.jax = jax
        self.gpus = [device for device in jax.devices() if device.platform == "gpu"]
        self.device = jax.devices()[0]
        self.slope = jax.jit(jax.grad(lambda w, x, y: ((jax.numpy.tanh(x @ w) - y) ** 2).mean()))

    def tensor(self, values: Any) -> Any:
        return self.jax.device_put(self.jax.numpy.array(values, "float32"), self.device)

    def convolve(self, images: Any, kernel: Any) -> Any:
        return self.jax.lax.conv_general_dilated(
            images, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def gradient(self, x: Any, y: Any, w: Any) -> Any:
        return self.slope(w, x, y)


def main(name: str) -> None:
    results: list[dict[str, Any]] = []

    def report() -> None:
        os.write(3, json.dumps({"live": results}).encode() + b"\0")

    random.seed(0)
    cases = {
        "product": (draw(64, 64), draw(64, 64)),
        "convolution": (draw(2, 10, 10, 16), draw(3, 3, 16, 16)),
        "training": (draw(32, 16), draw(32, 8), draw(16, 8)),
    }
    expected = {check: getattr(Reference(), check)(*inputs) for check, inputs in cases.items()}
    framework = {"torch": Torch, "tensorflow": TensorFlow, "jax": Jax}[name]()
    for index, gpu in enumerate(framework.gpus or [None]):
        device = "cpu" if gpu is None else f"gpu:{index}"
        result: dict[str, Any] = {"framework": name, "device": device, "checks": []}
        results.append(result)
        report()
        try:
            if gpu is not None:
                framework.use(gpu)
            for check, inputs in cases.items():
                error = relative_error(getattr(framework, check)(*inputs), expected[check])
                outcome = {"name": check, "passed": error <= TOLERANCE, "tolerance": TOLERANCE}
                result["checks"].append({**outcome, "error": error if error < math.inf else None})
                if check == "product":
                    result["tf32"] = TF32_ERROR < error <= TOLERANCE
                report()
        except Exception as problem:  # The next card may still work.
            result["problem"] = " ".join(f"{type(problem).__name__}: {problem}".split())[:1500]
            report()


if __name__ == "__main__":
    sys.tracebacklimit = 0  # A failure's last lines are reported, and should be its message.
    main(sys.argv[1])
