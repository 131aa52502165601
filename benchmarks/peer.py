"""What every peer's script shares: its data, and the rows of JSON that it prints."""

import gc
import itertools
import json
import resource
import time
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import EPOCHS, WORKLOADS, Layer, Workload


def dataset(workload: Workload, device: str) -> tuple[Any, Any]:
    """Random samples and labels, as NumPy arrays."""
    rng = np.random.default_rng(0)
    rows = workload.steps[device] * workload.batch
    shape = (rows, *workload.sample)
    samples: Any
    if workload.vocabulary:
        samples = rng.integers(1, workload.vocabulary, shape, dtype=np.int32)
    else:
        samples = rng.random(shape, dtype=np.float32)
    return samples, rng.integers(0, workload.classes, rows, dtype=np.int32)


def check_options(layers: list[Layer], known: dict[str, set[str]]) -> None:
    """Refuses a layer that a peer would otherwise build as something else."""
    for layer in layers:
        kind, config = layer["class_name"], layer["config"]
        if kind == "Residual":
            check_options(config["body"] + config["shortcut"], known)
        elif kind not in known or not set(config) <= known[kind]:
            raise ValueError(f"this peer cannot build {layer}")
        elif kind == "Bidirectional":
            check_options([config["layer"]], {"GRU": {"units"}})


def print_row(
    workload: Workload, device: str, stamps: list[float], loss: float, gpu_bytes: int = 0
) -> None:
    """`stamps` holds the time before the model was built, then the end of each epoch."""
    first, *timed = (end - start for start, end in itertools.pairwise(stamps))
    row = {
        "us_per_step": float(np.median(timed)) / workload.steps[device] * 1e6,
        "first_epoch_s": first,
        "peak_rss_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "peak_gpu_bytes": gpu_bytes,
        "loss": loss,
    }
    print(json.dumps(row), flush=True)


def time_epochs(
    workload: Workload,
    device: str,
    started: float,
    epoch: Callable[[], float],
    peak_gpu_bytes: Callable[[], int] = int,
) -> None:
    """`epoch` returns its mean loss once the device is idle."""
    stamps = [started]
    for _ in range(EPOCHS):
        loss = epoch()
        stamps.append(time.perf_counter())
    print_row(workload, device, stamps, loss, peak_gpu_bytes())


def run_each(names: list[str], run: Callable[[Workload], None]) -> None:
    """Has `run` print a row for each workload. If one fails, its row gives the reason."""
    for name in names:
        try:
            run(WORKLOADS[name])
        except Exception as error:
            traceback.print_exc()
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            print(json.dumps({"error": reason}), flush=True)
        gc.collect()
