"""Times workloads on the CPU with 1, 2, 4 and more threads, up to the number of cores.

Exits with 1 if a step ever takes over 10% longer than it does with fewer threads.
"""

import argparse
import dataclasses
import os
import sys
from pathlib import Path

import medium
from launch import HERE, THROUGH_KERAS, Peer, RunError, read_row, run_surefit
from workloads import WORKLOADS

DEFAULT = ["mlp", "cnn", "rnn", "bow", "odd", "deep", "bigru", "mlp-x10", "resnet20"]
MEDIUM = medium.WORKLOADS["cpu"]
SHORTER = 12  # Epochs are cut to this fraction of their steps.
TOLERANCE = 1.1


def step_us(binary: Path, name: str, threads: int) -> float:
    settings = {"SUREFIT_THREADS": str(threads)}
    if name in MEDIUM:
        peer = medium.PEERS[THROUGH_KERAS]
        (row,) = medium.measure(
            [medium.Job(Peer(peer.arguments, peer.environment | settings), name, "cpu")]
        )
        if row is None:
            raise RunError(f"{name} failed")
        return row["us_per_step"]
    steps = max(WORKLOADS[name].steps["cpu"] // SHORTER, 1)
    workload = dataclasses.replace(WORKLOADS[name], steps={"cpu": steps})
    epochs = 4 if steps > 1 else 2
    return run_surefit(binary, workload, "cpu", epochs, environment=settings)["us_per_step"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(DEFAULT)}")
    parser.add_argument("--binary", type=Path, default=HERE.parent / "build" / "surefit_bench")
    parser.add_argument("--threads", help="counts separated by commas; default: 1, 2, 4 and so on")
    options = parser.parse_args()
    if unknown := set(options.workloads) - {*WORKLOADS, *MEDIUM}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    cores = len(os.sched_getaffinity(0))
    counts = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    if options.threads:
        counts = sorted(map(int, options.threads.split(",")))
    print(f"{'us/step':<10}" + "".join(f"{f'{count} threads':>18}" for count in counts))
    if (program := options.binary.with_name("surefit_rates")).exists():
        rows = [read_row([str(program)], {"SUREFIT_THREADS": str(count)}) for count in counts]
        for title, key in (("GFLOP/s", "gflops"), ("GB/s", "gigabytes_a_second")):
            cells = "".join(f"{row[key]:>11.0f} {row[key] / rows[0][key]:>5.1f}x" for row in rows)
            print(f"{title:<10}{cells}")
    scales = True
    for name in options.workloads or DEFAULT:
        times = [step_us(options.binary, name, count) for count in counts]
        slower = any(time > TOLERANCE * min(times[: at + 1]) for at, time in enumerate(times))
        cells = "".join(f"{time:>11.0f} {times[0] / time:>5.1f}x" for time in times)
        print(f"{name:<10}{cells}{'  SLOWER' if slower else ''}", flush=True)
        scales &= not slower
    return 0 if scales else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RunError as error:
        sys.exit(f"Surefit did not run: {error}")
