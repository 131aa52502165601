"""Times Keras's `fit` on everyday models, on Surefit and on Keras's other backends."""

import argparse
import sys

from launch import HERE, PEERS, THROUGH_KERAS, Row, RunError, environment_of, read_rows

# Those of everyday_models.py, which needs Keras to be imported.
NAMES = (
    "lstm_dropout tagger mean_embedding encoder lenet unet decoder stem mobile volumes augmented"
).split()
STEPS = {"cpu": 6, "gpu": 64}


def cell(row: Row | RunError) -> str:
    if isinstance(row, RunError):
        return f"{'-':>22}"
    return f"{row['ms_per_step']:>12.3f} ({row['first_epoch_s']:>5.1f} s)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=NAMES, help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--tf-python", help="a Python that has TensorFlow, to time that too")
    options = parser.parse_args()
    if unknown := set(options.models) - set(NAMES):
        parser.error(f"expected {', '.join(NAMES)}; got {', '.join(sorted(unknown))}")
    pythons = {THROUGH_KERAS: sys.executable, "keras-jax": sys.executable}
    if options.tf_python:
        pythons["keras-tensorflow"] = options.tf_python
    words = [str(HERE / "everyday_models.py"), str(STEPS[options.device]), *options.models]
    columns = []
    for peer, python in pythons.items():
        environment = environment_of(PEERS[peer], options.device)
        columns.append(read_rows([python, *words], environment, len(options.models)))
        if isinstance(columns[-1][-1], RunError):
            print(f"{peer} did not finish: {columns[-1][-1]}", file=sys.stderr)

    print(f"{'ms/step (first)':<16}", *(f"{peer:>22}" for peer in pythons), "  speed-up")
    for name, ours, *theirs in zip(options.models, *columns, strict=True):
        times = [row["ms_per_step"] for row in theirs if not isinstance(row, RunError)]
        is_known = times and not isinstance(ours, RunError)
        speed_up = f"{min(times) / ours['ms_per_step']:.1f}x" if is_known else "-"
        print(f"{name:<16}", *map(cell, (ours, *theirs)), f"{speed_up:>10}")
    return int(any(isinstance(row, RunError) for row in columns[0]))


if __name__ == "__main__":
    sys.exit(main())
