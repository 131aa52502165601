"""Runs Surefit or a peer in a process of its own, and reads the rows that it prints."""

import argparse
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from workloads import EPOCHS, Workload, model_json

HERE = Path(__file__).resolve().parent
Row = dict[str, float]


class RunError(Exception):
    """A program could not run a workload. The message is the last line that it wrote."""


@dataclass(frozen=True)
class Peer:
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    needs_gpu: bool = False


THROUGH_KERAS = "keras-surefit"  # It runs as a peer does, but is no rival.
PEERS = {
    THROUGH_KERAS: Peer(["keras_fit.py"], {"KERAS_BACKEND": "surefit"}),
    "jax-scan": Peer(["jax_scan.py"]),
    "torch-eager": Peer(["torch_loop.py", "eager"]),
    "torch-graph": Peer(["torch_loop.py", "graph"], needs_gpu=True),
    "torch-compiled": Peer(["torch_loop.py", "compiled"]),
    "keras-jax": Peer(["keras_fit.py"], {"KERAS_BACKEND": "jax"}),
    "keras-tensorflow": Peer(["keras_fit.py"], {"KERAS_BACKEND": "tensorflow"}),
}
# What keeps surefit_bench, oneDNN, MKL, PyTorch and XLA's own loops off AVX-512.
ONLY_AVX2 = {
    "SUREFIT_BENCH_AVX2": "1",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def add_surefit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument(
        "--binary",
        type=Path,
        default=HERE.parent / "build" / "surefit_bench",
        help="default: build/surefit_bench",
    )


def read_rows(command: list[str], environment: dict[str, str], count: int) -> list[Row | RunError]:
    """If the program dies, that is the error of each row that it had yet to print."""
    try:
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    except OSError as error:
        return [RunError(str(error))] * count
    # A progress bar may leave the start of a line to itself.
    printed = [json.loads(line) for line in re.findall(r'\{".*\}$', done.stdout, re.MULTILINE)]
    rows = [RunError(row["error"]) if "error" in row else row for row in printed]
    lines = done.stderr.strip().splitlines()
    death = RunError(lines[-1] if lines else f"exit status {done.returncode}")
    return [*rows, *[death] * (count - len(rows))]


def read_row(command: list[str], environment: dict[str, str]) -> Row:
    (row,) = read_rows(command, environment, 1)
    if isinstance(row, RunError):
        raise row
    return row


def environment_of(peer: Peer, device: str) -> dict[str, str]:
    # Left to themselves, the peers would take whichever device they find.
    environment = peer.environment | {"SUREFIT_DEVICE": device, "JAX_PLATFORMS": "cuda"}
    if device == "cpu":
        environment |= {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
    if importlib.util.find_spec("keras_surefit") is None:
        paths = [os.environ.get("PYTHONPATH"), str(HERE.parent / "python")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment


def run_peer(
    peer: Peer, workloads: list[str], device: str, python: str = sys.executable
) -> list[Row | RunError]:
    script, *options = peer.arguments
    command = [python, str(HERE / script), *options, device, *workloads]
    return read_rows(command, environment_of(peer, device), len(workloads))


def run_surefit(
    binary: Path,
    workload: Workload,
    device: str,
    epochs: int = EPOCHS,
    dtype: str = "float32",
    profile: Path | None = None,
    environment: dict[str, str] | None = None,
) -> Row:
    """`profile` names a folder for fit's profile and timeline."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as model:
        json.dump(
            model_json(workload) | {"compile_config": {"optimizer": workload.optimizer}}, model
        )
        model.flush()
        flags = ["--profile", profile] if profile else []
        counts = [epochs, workload.steps[device], workload.batch, workload.classes]
        data = workload.vocabulary or dtype
        words = [binary.resolve(), *flags, model.name, device, workload.dtype_policy, data]
        command = [str(word) for word in (*words, *counts, *workload.sample)]
        return read_row(command, environment or {})
