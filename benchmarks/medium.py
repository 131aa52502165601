"""Times medium models, through Keras's `fit` on Surefit and on its peers."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from floors import share_of_floor
from launch import HERE, THROUGH_KERAS, Peer, Row, environment_of

WORKLOADS = {
    "gpu": [
        *(f"{m}:mixed_bfloat16" for m in "resnet50 wide_cifar efficientnet convnext gpt".split()),
        *"resnet50 mobilenet transfer gpt recommender".split(),
    ],
    "cpu": "mobilenet transfer resnet50::8 gpt::4 bert::4".split(),
}
STEPS = {"recommender": 4000}  # An epoch then touches nearly every row.
USUAL_STEPS = {"gpu": 20, "cpu": 2}
USUAL_PEERS = {"gpu": "jax-scan,torch-compiled", "cpu": "torch-eager"}
PEERS = {
    THROUGH_KERAS: Peer(["medium_keras.py"], {"KERAS_BACKEND": "surefit"}),
    "jax-scan": Peer(
        ["medium_keras.py"], {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    ),
    "keras-torch": Peer(["medium_keras.py"], {"KERAS_BACKEND": "torch"}),
    "keras-tensorflow": Peer(["medium_keras.py"], {"KERAS_BACKEND": "tensorflow"}),
    "torch-eager": Peer(["medium_torch.py", "eager"]),
    "torch-compiled": Peer(["medium_torch.py", "compiled"]),
}


def used_megabytes() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split())) * 1.048576


@dataclass(frozen=True)
class Job:
    peer: Peer
    workload: str
    device: str
    steps: int | None = None
    python: str = sys.executable


class Run:
    """A script in its own process. It compiles at once, and is timed only when `measure` says."""

    def __init__(self, job: Job) -> None:
        name, policy, batch, *_ = [*job.workload.split(":"), "", ""]
        steps = job.steps or STEPS.get(name, USUAL_STEPS[job.device])
        script, *mode = job.peer.arguments
        arguments = [*mode, name, policy or "float32", str(steps), batch or "0"]
        self.device = job.device
        self.process = subprocess.Popen(
            [job.python, str(HERE / script), *arguments],
            env=os.environ | environment_of(job.peer, job.device),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def next_row(self) -> Row | None:
        rows = (json.loads(line) for line in self.process.stdout or () if line.startswith('{"'))
        return next(rows, None)

    def measure(self) -> Row | None:
        # While it trains, each framework keeps the memory that it has taken.
        used = used_megabytes if self.device == "gpu" else float
        before = used()
        print(file=self.process.stdin, flush=True)
        row = self.next_row()
        before = max(before, used())
        self.process.communicate()
        return row and row | {"mb": before - used() if self.device == "gpu" else row["host_mb"]}


def measure(jobs: list[Job], at_once: int = 1) -> Iterator[Row | None]:
    for first in range(0, len(jobs), at_once):
        runs = [Run(job) for job in jobs[first : first + at_once]]
        ready = [run.next_row() for run in runs]
        for run, is_ready in zip(runs, ready, strict=True):
            yield run.measure() if is_ready else None


def cell(row: Row | None) -> str:
    return f"{row['us_per_step']:>10.0f} ({row['mb']:>5.0f})" if row else f"{'-':>18}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="MODEL, MODEL:POLICY or MODEL:POLICY:BATCH")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="gpu")
    parser.add_argument("--peers", help=f"separated by commas, from {', '.join(PEERS)}")
    parser.add_argument("--steps", type=int, help="of an epoch")
    parser.add_argument("--jobs", type=int, default=1, help="how many may compile side by side")
    parser.add_argument("--tf-python", default=sys.executable, help="has TensorFlow")
    options = parser.parse_args()
    device = options.device
    peers = USUAL_PEERS[device] if options.peers is None else options.peers
    names = [THROUGH_KERAS, *filter(None, peers.split(","))]
    if unknown := set(names) - set(PEERS):
        parser.error(f"expected {', '.join(PEERS)}; got {', '.join(sorted(unknown))}")
    workloads = options.workloads or WORKLOADS[device]
    pythons = dict.fromkeys(names, sys.executable) | {"keras-tensorflow": options.tf_python}
    jobs = [
        Job(PEERS[name], workload, device, options.steps, pythons[name])
        for workload in workloads
        for name in names
    ]
    print(f"{'us (MB)':<28}", *(f"{name:>18}" for name in names), " speed-up  floor")
    failed = False
    rows = measure(jobs, options.jobs)
    for workload in workloads:
        own, *others = (next(rows) for _ in names)
        times = [row["us_per_step"] for row in others if row]
        gain = f"{min(times) / own['us_per_step']:.2f}" if own and times else "-"
        floor = "-"
        if own and device == "cpu":
            name, build = workload.partition(":")[0], HERE.parent / "build"
            floor = share_of_floor(build, name, int(own["batch"]), own["us_per_step"])
        print(f"{workload:<28}", *map(cell, [own, *others]), f"{gain:>9}{floor:>7}", flush=True)
        failed |= own is None
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
