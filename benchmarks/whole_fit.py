"""Times a whole Keras `fit` on MNIST, with the progress bar on, on Surefit and on JAX."""

import argparse
import sys
import time
from pathlib import Path

from launch import HERE, PEERS, THROUGH_KERAS, RunError, environment_of, read_row

# Surefit runs twice because its first run may fill the kernel cache.
RUNS = (THROUGH_KERAS, THROUGH_KERAS, "keras-jax")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of MNIST's four .gz files")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--epochs", type=int, default=50, help="default: 50")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    command = [sys.executable, str(HERE / "keras_mnist.py"), str(options.data), str(options.epochs)]
    print(f"{'':<18}{'fit s':>8}{'process s':>11}{'accuracy':>10}")
    times = []
    for name in RUNS:
        started = time.perf_counter()
        try:
            row = read_row(command, environment_of(PEERS[name], options.device))
        except RunError as error:
            print(f"{name:<18}did not run: {error}")
            return 1
        process = time.perf_counter() - started
        print(f"{name:<18}{row['fit_s']:>8.2f}{process:>11.2f}{row['accuracy']:>10.2%}", flush=True)
        times.append(row["fit_s"])
    first, second, peer = times
    print(f"Surefit's fit is {peer / first:.1f}x as fast as JAX's, then {peer / second:.1f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
