"""Checks that host memory stays flat from epoch to epoch, and that uint8 data is not widened."""

import argparse
import dataclasses
import math
import sys

from launch import RunError, add_surefit_options, run_surefit
from workloads import WORKLOADS

EPOCH_COUNTS = (2, 10, 30)
# Peaks differ a little between equal runs, with the placement of stacks and libraries.
GROWTH_LIMIT_BYTES = 2e6
BYTES_PER_ELEMENT_LIMIT = 1.2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=WORKLOADS, default="mlp")
    add_surefit_options(parser)
    options = parser.parse_args()
    workload = WORKLOADS[options.workload]
    steps = workload.steps[options.device]

    def peak(epochs: int, copies: int = 1) -> float:
        resized = dataclasses.replace(workload, steps={options.device: copies * steps})
        row = run_surefit(options.binary, resized, options.device, epochs, "uint8")
        return row["peak_rss_bytes"]

    peak(2)  # Fills the kernel cache, since compiling has a peak of its own.
    peaks = [peak(epochs) for epochs in EPOCH_COUNTS]
    for epochs, size in zip(EPOCH_COUNTS, peaks, strict=True):
        print(f"peak resident memory over {epochs:>2} epochs: {size / 1e6:.1f} MB")
    growth = peaks[-1] - peaks[0]
    print(f"growth per epoch: {growth / (EPOCH_COUNTS[-1] - EPOCH_COUNTS[0]) / 1e3:.1f} kB")

    elements = steps * workload.batch * math.prod(workload.sample)
    cost = (peak(EPOCH_COUNTS[0], copies=2) - peaks[0]) / elements
    print(f"bytes for each further element of uint8 data: {cost:.2f}")
    passed = growth <= GROWTH_LIMIT_BYTES and cost <= BYTES_PER_ELEMENT_LIMIT
    print("within the limits" if passed else "OVER THE LIMITS")
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RunError as error:
        sys.exit(f"surefit_bench did not run: {error}")
