"""How a script of medium.py times its epochs, and takes turns with the others."""

import itertools
import json
import statistics
import sys
import time

EPOCHS = 7


def report_and_wait(row: dict[str, float]) -> None:
    print(json.dumps(row), flush=True)
    sys.stdin.readline()


def end_epoch(stamps: list[float]) -> None:
    """The first epoch compiles. The others wait until the GPU is free."""
    if not stamps:
        report_and_wait({"is_ready": True})
    stamps.append(time.perf_counter())


def print_row(stamps: list[float], steps: int, loss: float) -> None:
    """The epoch after the wait warms up again, and is not timed either."""
    seconds = statistics.median(end - start for start, end in itertools.pairwise(stamps[1:]))
    report_and_wait({"us_per_step": seconds / steps * 1e6, "loss": loss})
