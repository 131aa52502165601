"""Checks that host memory stays flat from epoch to epoch, and that uint8 data is not widened.

With --files: that streaming ten times as many files or rows takes no more memory but for the index.
"""

import argparse
import dataclasses
import json
import math
import os
import random
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from launch import RunError, add_surefit_options, run_surefit
from workloads import WORKLOADS

EPOCH_COUNTS = (2, 10, 30)
# Peaks differ a little between equal runs, with the placement of stacks and libraries.
GROWTH_LIMIT_BYTES = 2e6
BYTES_PER_ELEMENT_LIMIT = 1.2
INDEX_BYTES_LIMIT = 128


def noise_png(side: int) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    rows = b"".join(b"\0" + random.randbytes(3 * side) for _ in range(side))
    parts = (header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def write_images(path: Path, count: int) -> None:
    """Links to a few files, which spares the disk. Each is opened and decoded all the same."""
    for label in range(10):
        folder = path / f"class{label}"
        folder.mkdir(parents=True)
        (folder / "0.png").write_bytes(noise_png(32))
        for number in range(1, count // 10):
            (folder / f"{number}.png").hardlink_to(folder / "0.png")


def write_table(path: Path, count: int) -> None:
    rows = [",".join(f"{random.random():.3f}" for _ in range(100)) for _ in range(100)]
    with path.open("w") as file:
        file.write("".join(f"x{column}," for column in range(100)) + "label\n")
        file.writelines(f"{random.choice(rows)},class{row % 10}\n" for row in range(count))


def streaming_peak(command: Path, data: Path, device: str) -> int:
    layers = [{"class_name": "Flatten"}, {"class_name": "Dense", "config": {"units": 10}}]
    model = data.parent / "model.json"
    model.write_text(json.dumps({"class_name": "Sequential", "config": {"layers": layers}}))
    words = [command, "train", model, "--data", data, "--device", device, "--batch-size", "250"]
    with tempfile.TemporaryFile("w+") as log:
        environment = os.environ | {"SUREFIT_STREAM": "1"}
        child = subprocess.Popen(list(map(str, words)), env=environment, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode != 0:
            log.seek(0)
            raise RunError(log.read())
    return usage.ru_maxrss * 1024


def check_files(command: Path, device: str) -> bool:
    passed = True
    for name, write, count in (
        ("images", write_images, 10_000),
        ("table.csv", write_table, 50_000),
    ):
        peaks: list[int] = []
        for samples in (count, 10 * count):
            with tempfile.TemporaryDirectory() as folder:
                write(data := Path(folder, name), samples)
                if not peaks:
                    streaming_peak(command, data, device)  # Fills the kernel cache.
                peaks.append(streaming_peak(command, data, device))
            print(f"{name}, {samples:>7,} samples: peak resident memory {peaks[-1] / 1e6:.1f} MB")
        cost = (peaks[1] - peaks[0]) / (9 * count)
        print(f"bytes for each further sample: {cost:.0f}")
        passed &= cost <= INDEX_BYTES_LIMIT
    return passed


def check_arrays(options: argparse.Namespace) -> bool:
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
    return bool(growth <= GROWTH_LIMIT_BYTES and cost <= BYTES_PER_ELEMENT_LIMIT)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=WORKLOADS, default="mlp")
    parser.add_argument("--files", action="store_true", help="stream files with the command")
    add_surefit_options(parser)
    options = parser.parse_args()
    command = options.binary.resolve().with_name("surefit")
    passed = check_files(command, options.device) if options.files else check_arrays(options)
    print("within the limits" if passed else "OVER THE LIMITS")
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RunError as error:
        sys.exit(f"Surefit did not run: {error}")
