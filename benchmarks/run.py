"""Times workloads on Surefit and on its peers, and prints each one's speed beside the best peer."""

import argparse
import math
import os
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from floors import share_of_floor
from launch import (
    ONLY_AVX2,
    PEERS,
    THROUGH_KERAS,
    Row,
    RunError,
    add_surefit_options,
    run_peer,
    run_surefit,
)
from workloads import WORKLOADS, shorten_epochs


@dataclass
class Results:
    """Of one workload: the rows of each contestant that ran, and why each other one did not."""

    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    failures: dict[str, str] = field(default_factory=dict)


def surefit_row(workload: str, options: argparse.Namespace, **settings: Any) -> Row | RunError:
    try:
        return run_surefit(options.binary, WORKLOADS[workload], options.device, **settings)
    except RunError as error:
        return error


def measure(workloads: list[str], options: argparse.Namespace) -> dict[str, Results]:
    """In each round, a peer is started once for all the workloads."""
    peers = [name for name in options.peers if options.device == "gpu" or not PEERS[name].needs_gpu]
    results = {workload: Results() for workload in workloads}
    # Taking turns spreads the machine's changes of pace over all the contestants.
    for name in ["surefit", *peers] * options.rounds:
        left = [workload for workload in workloads if name not in results[workload].failures]
        if name == "surefit":
            rows = [surefit_row(workload, options) for workload in left]
        else:
            python = options.tf_python if name == "keras-tensorflow" else sys.executable
            rows = run_peer(PEERS[name], left, options.device, python) if left else []
        for workload, row in zip(left, rows, strict=True):
            if isinstance(row, RunError):
                results[workload].failures[name] = str(row)
            else:
                if name != "surefit" and len(left) > 1:
                    row["peak_rss_bytes"] = math.nan
                results[workload].rows[name].append(row)
                print(f"{workload}, {name}: {row['us_per_step']:.1f} us", file=sys.stderr)
    return results


def median(rows: list[Row], column: str) -> float:
    return statistics.median(row[column] for row in rows)


def print_table(title: str, results: dict[str, list[Row]], failures: dict[str, str]) -> None:
    steps = {name: median(rows, "us_per_step") for name, rows in results.items()}
    peers = [step for name, step in steps.items() if name not in ("surefit", THROUGH_KERAS)]
    print(
        f"\n{title:<18}{'us/step':>10}{'range':>22}{'vs best peer':>14}"
        f"{'first epoch s':>15}{'peak MB':>9}{'GPU MB':>8}{'loss':>8}"
    )
    for name, rows in results.items():
        times = [row["us_per_step"] for row in rows]
        step = steps[name]
        spread = f"{min(times):.1f}-{max(times):.1f}"
        ratio = f"{min(peers) / step:.2f}x" if peers else "-"
        gpu_bytes = median(rows, "peak_gpu_bytes")
        on_gpu = f"{gpu_bytes / 1e6:.0f}" if gpu_bytes else "-"
        print(
            f"{name:<18}{step:>10.1f}{spread:>22}{ratio:>14}{median(rows, 'first_epoch_s'):>15.2f}"
            f"{median(rows, 'peak_rss_bytes') / 1e6:>9.0f}{on_gpu:>8}{median(rows, 'loss'):>8.3f}"
        )
    for name, reason in failures.items():
        print(f"{name:<18}did not run: {reason}")
    if {"surefit", THROUGH_KERAS} <= steps.keys():
        print(f"Through Keras, a step takes {steps[THROUGH_KERAS] / steps['surefit']:.2f}x as long")
    sys.stdout.flush()


def peer_list(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    for name in names:
        if name not in PEERS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(PEERS)} or none")
    return names


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    add_surefit_options(parser)
    parser.add_argument(
        "--peers",
        type=peer_list,
        default=list(PEERS),
        help=f"separated by commas, or none; default: {', '.join(PEERS)}",
    )
    parser.add_argument("--rounds", type=int, default=3, help="runs of each; default: 3")
    parser.add_argument(
        "--together",
        action=argparse.BooleanOptionalAction,
        help="start a peer once for all the workloads, which hides its peak memory; "
        "default: with one round",
    )
    parser.add_argument(
        "--profile",
        type=Path,
        metavar="FOLDER",
        help="run Surefit once more, to write its profile and timeline to FOLDER/WORKLOAD",
    )
    parser.add_argument("--tf-python", default=sys.executable, help="has TensorFlow")
    parser.add_argument(
        "--avx2", action="store_true", help="keep the C++ API and the peers off AVX-512"
    )
    parser.add_argument(
        "--shorten", type=int, default=1, metavar="N", help="cut epochs to 1/N of their steps"
    )
    options = parser.parse_args()
    if options.avx2:
        os.environ.update(ONLY_AVX2)
    if min(options.rounds, options.shorten) < 1:
        parser.error("--rounds and --shorten must be at least 1")
    shorten_epochs(options.shorten)
    status = 0
    together = options.rounds == 1 if options.together is None else options.together
    names = list(dict.fromkeys(options.workloads))
    for group in [names] if together else [[name] for name in names]:
        for workload, results in measure(group, options).items():
            print_table(f"{workload} on {options.device}", results.rows, results.failures)
            if "surefit" in results.failures:
                status = 1
                continue
            if options.device == "cpu" and not options.avx2:
                step_us = median(results.rows["surefit"], "us_per_step")
                batch = WORKLOADS[workload].batch
                share = share_of_floor(options.binary.parent, workload, batch, step_us)
                print(f"The floor is {share} of Surefit's step")
            if options.profile:
                row = surefit_row(workload, options, epochs=2, profile=options.profile / workload)
                if isinstance(row, RunError):
                    print(f"No profile: {row}")
                    status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
