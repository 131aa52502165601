"""Times `--device auto` against both fixed choices, as whole processes, on generated data.

Each job runs with an empty kernel cache and with a full one. Exits with 1 if `auto` is ever behind
the better choice by more than both 15% and 0.2 s.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from workloads import WORKLOADS, Workload

IRIS = Workload(
    sample=[4],
    classes=3,
    batch=32,
    steps={},
    optimizer="adam",
    layers=[
        {"class_name": "Dense", "config": {"units": 16, "activation": "relu"}},
        {"class_name": "Dense", "config": {"units": 3}},
    ],
)

# The workload, its rows and its epochs. With 16 cores, the middle ones are near a break-even point.
JOBS = {
    "iris": (IRIS, 120, 100),
    "mlp-4": (WORKLOADS["mlp"], 48000, 4),
    "mlp-12": (WORKLOADS["mlp"], 48000, 12),
    "rnn": (WORKLOADS["rnn"], 12800, 10),
    "cnn": (WORKLOADS["cnn"], 3200, 5),
    "mlp-50": (WORKLOADS["mlp"], 48000, 50),
    "sentiment": (WORKLOADS["sentiment"], 2048, 15),
}


@dataclass
class Run:
    seconds: float = math.inf  # If it was cut off.
    device: str = ""
    step_us: float = math.nan
    estimates: dict[str, float] = field(default_factory=dict)


def write_job(folder: Path, workload: Workload, rows: int, epochs: int) -> list[str]:
    """Returns the arguments of `surefit train`."""
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (rows, *workload.sample), np.uint8)
    np.savez(folder / "data.npz", x_train=x, y_train=np.arange(rows) % workload.classes)
    model = {"class_name": "Sequential", "config": {"layers": workload.layers}}
    (folder / "model.json").write_text(json.dumps(model))
    return [
        str(folder / "model.json"),
        f"--data={folder / 'data.npz'}",
        f"--epochs={epochs}",
        f"--batch-size={workload.batch}",
        f"--optimizer={workload.optimizer}",
        "--seed=1",
        "--json",
    ]


def run(command: list[str], device: str, cache: Path, limit: float) -> Run:
    settings = {"SUREFIT_CACHE_DIR": str(cache), "SUREFIT_PRINT_PLACEMENT": "1"}
    start = time.perf_counter()
    try:
        done = subprocess.run(
            [*command, "--device", device],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=limit,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Run()
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"--device {device} failed:\n{done.stderr}")
    result = json.loads(done.stdout)
    line = " ".join(re.findall(r"placement: .*", done.stderr))
    estimates = {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", line)}
    return Run(seconds, result["device"], result["us_per_step"], estimates)


def one_round(command: list[str], caches: Path, limit: float) -> list[Run]:
    """The CPU; then the GPU and `auto` with an empty cache; then both with a full one."""
    # This one runs to its end even if it loses, as it fills the cache.
    cold = run(command, "gpu", caches / "full", limit)
    return [
        run(command, "cpu", caches / "full", min(cold.seconds, limit)),
        cold,
        run(command, "auto", caches / "empty", limit),
        run(command, "gpu", caches / "full", limit),
        run(command, "auto", caches / "full", limit),
    ]


def median(runs: tuple[Run, ...]) -> Run:
    return sorted(runs, key=lambda each: each.seconds)[len(runs) // 2]


def report(name: str, auto: Run, cpu: Run, gpu: Run) -> bool:
    """Prints a row, with the estimates in brackets, and says whether `auto` kept up."""
    best = min(cpu.seconds, gpu.seconds)
    behind = auto.seconds - best
    kept_up = behind <= max(0.15 * best, 0.2)

    def guess(key: str) -> float:
        return auto.estimates.get(key, math.nan)

    start = gpu.seconds - gpu.step_us * 1e-6 * guess("steps")
    print(
        f"{name:<15} auto {auto.seconds:5.2f} on {auto.device:<5} {behind:+5.2f} "
        f"{'ok  ' if kept_up else 'SLOW'} | cpu {cpu.seconds:5.2f} [{guess('cpu'):.2f}], "
        f"{cpu.step_us:.0f} us [{guess('cpu_us'):.0f}, timed {guess('timed_us'):.0f}] | "
        f"gpu {gpu.seconds:5.2f} [{guess('gpu'):.2f}], {gpu.step_us:.0f} us "
        f"[{guess('gpu_us'):.0f}], all but steps {start:.2f} [{guess('gpu_start'):.2f}], "
        f"{guess('launches'):.0f} launches",
        flush=True,
    )
    return kept_up


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--surefit", default=str(Path(__file__).parents[1] / "build/surefit"))
    parser.add_argument("--limit", type=float, default=15, help="seconds for one process")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    print("Seconds, and estimates in brackets. A run that had lost was cut off, and shows inf.")
    kept_up = []
    for name in arguments.jobs or JOBS:
        with tempfile.TemporaryDirectory() as scratch:
            folder, limit = Path(scratch), arguments.limit
            command = [arguments.surefit, "train", *write_job(folder, *JOBS[name])]
            rounds = [
                one_round(command, folder / str(turn), limit) for turn in range(arguments.rounds)
            ]
            cpu, cold, auto_cold, warm, auto_warm = map(median, zip(*rounds, strict=True))
            kept_up.append(report(f"{name} cold", auto_cold, cpu, cold))
            kept_up.append(report(f"{name} warm", auto_warm, cpu, warm))
    return 0 if all(kept_up) else 1


if __name__ == "__main__":
    sys.exit(main())
