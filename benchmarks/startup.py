"""Times a process from its start to the end of its first epoch, making its data included."""

import argparse
import statistics
import sys
import tempfile
import time

from launch import RunError, add_surefit_options, run_surefit
from workloads import WORKLOADS


def seconds(options: argparse.Namespace, cache: str) -> tuple[float, float]:
    """From the start of the process, and from building the model."""
    started = time.monotonic()  # The clock of C++'s steady_clock, which all processes share.
    row = run_surefit(
        options.binary,
        WORKLOADS[options.workload],
        options.device,
        epochs=2,
        environment={"SUREFIT_CACHE_DIR": cache, "CUDA_CACHE_PATH": cache},
    )
    return row["first_epoch_ended_at"] - started, row["first_epoch_s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=WORKLOADS, default="mlp")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    add_surefit_options(parser)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    runs: dict[str, list[tuple[float, float]]] = {"empty": [], "warm": []}
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as cache:
            for times in runs.values():
                times.append(seconds(options, cache))
    for state, times in runs.items():
        process, model = map(statistics.median, zip(*times, strict=True))
        print(f"{state:<5} kernel cache: {process:.2f} s, of which {model:.2f} s from the model on")


if __name__ == "__main__":
    try:
        main()
    except RunError as error:
        sys.exit(f"Surefit did not run: {error}")
