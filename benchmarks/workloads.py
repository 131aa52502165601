"""The workloads of workloads.json and of patterns. Needs only the standard library."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

EPOCHS = 6  # The first is a warm-up.

# As in Keras's model JSON, with one more class: "Residual" adds what the lists of layers in its
# "body" and its "shortcut" make of the same input.
Layer = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    sample: list[int]
    classes: int
    batch: int
    steps: dict[str, int]  # In one epoch, for "cpu" and for "gpu".
    optimizer: Any  # A name, or an object as in Keras's JSON.
    layers: list[Layer]  # The last gives logits.
    vocabulary: int = 0  # If it is not 0, samples are token ids below it, of which none is padding.
    dtype_policy: str = "float32"


def model_json(workload: Workload) -> Layer:
    if all(entry["class_name"] != "Residual" for entry in workload.layers):
        return layer("Sequential", layers=workload.layers)
    listed = [layer("InputLayer", name="input", batch_shape=[None, *workload.sample])]

    def output_of(name: str) -> Layer:
        return layer("__keras_tensor__", keras_history=[name, 0, 0])

    def connect(layers: list[Layer], source: str) -> str:
        for entry in layers:
            inputs: Any = output_of(source)
            if entry["class_name"] == "Residual":
                inputs = [output_of(connect(path, source)) for path in entry["config"].values()]
                entry = layer("Add")
            source = f"{entry['class_name'].lower()}_{len(listed)}"
            named = layer(entry["class_name"], name=source, **entry["config"])
            listed.append(named | {"inbound_nodes": [{"args": [inputs], "kwargs": {}}]})
        return source

    last = connect(workload.layers, "input")
    return layer(
        "Functional", layers=listed, input_layers=["input", 0, 0], output_layers=[last, 0, 0]
    )


def layer(class_name: str, **config: Any) -> Layer:
    return {"class_name": class_name, "config": config}


RELU = layer("Activation", activation="relu")


def deep_mlp() -> list[Layer]:
    block = [layer("Dense", units=256), layer("BatchNormalization"), RELU]
    return [*block * 8, layer("Dense", units=10)]


def resnet20() -> list[Layer]:
    def normalized(filters: int, size: int, strides: int = 1) -> list[Layer]:
        options = {"strides": strides, "padding": "same", "use_bias": False}
        convolution = layer("Conv2D", filters=filters, kernel_size=size, **options)
        return [convolution, layer("BatchNormalization")]

    layers = [*normalized(16, 3), RELU]
    for filters in (16, 32, 64):
        for strides in (1 if filters == 16 else 2, 1, 1):
            body = [*normalized(filters, 3, strides), RELU, *normalized(filters, 3)]
            shortcut = normalized(filters, 1, strides) if strides > 1 else []
            layers += [layer("Residual", body=body, shortcut=shortcut), RELU]
    return [*layers, layer("GlobalAveragePooling2D"), layer("Dense", units=10)]


def at_ten_times_the_batch(name: str, cpu: int, gpu: int) -> Workload:
    return replace(
        WORKLOADS[name], batch=10 * WORKLOADS[name].batch, steps={"cpu": cpu, "gpu": gpu}
    )


WORKLOADS = {
    name: Workload(**fields)
    for name, fields in json.loads(Path(__file__).with_suffix(".json").read_text()).items()
}
WORKLOADS |= {
    "deep": Workload([256], 10, 256, {"cpu": 100, "gpu": 200}, "adam", deep_mlp()),
    "resnet20": Workload([32, 32, 3], 10, 128, {"cpu": 3, "gpu": 16}, "adam", resnet20()),
    "mlp-x10": at_ten_times_the_batch("mlp", cpu=150, gpu=150),
    "cnn-x10": at_ten_times_the_batch("cnn", cpu=15, gpu=80),
    "rnn-x10": at_ten_times_the_batch("rnn", cpu=40, gpu=200),
    "bow-x10": at_ten_times_the_batch("bow", cpu=5, gpu=5),
}


def shorten_epochs(factor: int) -> None:
    """In this process, and in the peers that it starts."""
    os.environ["SUREFIT_BENCH_SHORTEN"] = str(factor)
    for name, workload in WORKLOADS.items():
        steps = {device: max(count // factor, 1) for device, count in workload.steps.items()}
        WORKLOADS[name] = replace(workload, steps=steps)


shorten_epochs(int(os.environ.get("SUREFIT_BENCH_SHORTEN", "1")))
