"""Times medium models on a GPU, through Keras's `fit` on Surefit and in the peers' tuned loops."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator

from launch import HERE, THROUGH_KERAS, Peer, Row, environment_of

WORKLOADS = [
    *(f"{name}:mixed_bfloat16" for name in "resnet50 wide_cifar efficientnet convnext gpt".split()),
    *"resnet50 mobilenet transfer gpt recommender".split(),
]
STEPS = {"recommender": 4000}  # An epoch then touches nearly every row.
PEERS = {
    THROUGH_KERAS: Peer(["medium_keras.py"], {"KERAS_BACKEND": "surefit"}),
    "jax-scan": Peer(
        ["medium_keras.py"], {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    ),
    "torch-compiled": Peer(["medium_torch.py"]),
}


def used_megabytes() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split())) * 1.048576


class Run:
    """A script in its own process. It compiles at once, and is timed only when `measure` says."""

    def __init__(self, peer: Peer, workload: str, steps: int | None) -> None:
        name, _, policy = workload.partition(":")
        arguments = [name, policy or "float32", str(steps or STEPS.get(name, 20))]
        self.process = subprocess.Popen(
            [sys.executable, str(HERE / peer.arguments[0]), *arguments],
            env=os.environ | environment_of(peer, "gpu"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def next_row(self) -> Row | None:
        rows = (json.loads(line) for line in self.process.stdout or () if line.startswith('{"'))
        return next(rows, None)

    def measure(self) -> Row | None:
        # While it trains, each framework keeps the memory that it has taken.
        before = used_megabytes()
        print(file=self.process.stdin, flush=True)
        row = self.next_row()
        before = max(before, used_megabytes())
        self.process.communicate()
        return row and row | {"gpu_mb": round(before - used_megabytes())}


def measure(jobs: list[tuple[Peer, str]], steps: int | None, at_once: int) -> Iterator[Row | None]:
    for first in range(0, len(jobs), at_once):
        runs = [Run(peer, workload, steps) for peer, workload in jobs[first : first + at_once]]
        ready = [run.next_row() for run in runs]
        for run, is_ready in zip(runs, ready, strict=True):
            yield run.measure() if is_ready else None


def cell(row: Row | None) -> str:
    return f"{row['us_per_step']:>10.0f} ({row['gpu_mb']:>5})" if row else f"{'-':>18}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help="MODEL or MODEL:POLICY")
    parser.add_argument("--peers", default="jax-scan,torch-compiled")
    parser.add_argument("--steps", type=int, help="of an epoch")
    parser.add_argument("--jobs", type=int, default=1, help="how many may compile side by side")
    options = parser.parse_args()
    names = [THROUGH_KERAS, *filter(None, options.peers.split(","))]
    if unknown := set(names) - set(PEERS):
        parser.error(f"expected {', '.join(PEERS)}; got {', '.join(sorted(unknown))}")
    print(f"{'us (GPU MB)':<28}", *(f"{name:>18}" for name in names), " speed-up")
    failed = False
    jobs = [(PEERS[name], workload) for workload in options.workloads for name in names]
    rows = measure(jobs, options.steps, options.jobs)
    for workload in options.workloads:
        own, *others = (next(rows) for _ in names)
        times = [row["us_per_step"] for row in others if row]
        gain = f"{min(times) / own['us_per_step']:.2f}" if own and times else "-"
        print(f"{workload:<28}", *map(cell, [own, *others]), f"{gain:>9}", flush=True)
        failed |= own is None
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
