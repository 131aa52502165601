"""How a script of medium.py times its epochs, and takes turns with the others."""

import itertools
import json
import resource
import statistics
import sys
import time
from typing import Any

EPOCHS = 7


def with_batch(job: tuple[Any, Any, Any, int], steps: int, batch: int) -> tuple[Any, Any, Any, int]:
    """The model, inputs, labels and batch size of `job`, with a smaller batch unless that is 0."""
    model, x, y, usual = job
    if batch > usual:
        sys.exit(f"the batch of this model can be at most {usual}")
    batch = batch or usual
    return model, x[: batch * steps], y[: batch * steps], batch


def report_and_wait(row: dict[str, float]) -> None:
    print(json.dumps(row), flush=True)
    sys.stdin.readline()


def end_epoch(stamps: list[float]) -> None:
    """The first epoch compiles. The others wait until the device is free."""
    if not stamps:
        report_and_wait({"is_ready": True})
    stamps.append(time.perf_counter())


def print_row(stamps: list[float], steps: int, batch: int, loss: float) -> None:
    """The epoch after the wait warms up again, and is not timed either."""
    seconds = statistics.median(end - start for start, end in itertools.pairwise(stamps[1:]))
    host_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    report_and_wait(
        {"us_per_step": seconds / steps * 1e6, "batch": batch, "loss": loss, "host_mb": host_mb}
    )
