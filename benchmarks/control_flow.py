"""Times Keras's loops on Surefit, beside their unrolled forms and beside Keras on JAX."""

import argparse
import sys

from launch import HERE, PEERS, THROUGH_KERAS, Row, RunError, environment_of, read_rows

# Those of control_flow_models.py, which needs Keras to be imported.
LOOPS = "small_cell wide_cell masked_cells conv_lstm ctc row_map euler".split()
GENERATION = ["generate", "generate_batch"]


def cell(row: Row | RunError | None) -> str:
    if row is None or isinstance(row, RunError):
        return f"{'-':>22}"
    return f"{row['ms']:>12.3f} ({row['first_s']:>5.1f} s)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*LOOPS, *GENERATION]
    parser.add_argument("models", nargs="*", default=names, help=f"default: {' '.join(names)}")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--preset", help="such as hf://distilbert/distilgpt2; or random weights")
    options = parser.parse_args()
    if unknown := set(options.models) - set(names):
        parser.error(f"expected {', '.join(names)}; got {', '.join(sorted(unknown))}")
    loops = [name for name in options.models if name in LOOPS]
    runs = {
        THROUGH_KERAS: (THROUGH_KERAS, options.models, []),
        "unrolled": (THROUGH_KERAS, loops, ["--unroll"]),
        "keras-jax": ("keras-jax", options.models, []),
    }
    command = [sys.executable, str(HERE / "control_flow_models.py")]
    command += ["--preset", options.preset] if options.preset else []
    columns = {}
    for title, (peer, models, flags) in runs.items():
        environment = environment_of(PEERS[peer], options.device)
        rows = read_rows([*command, *flags, *models], environment, len(models)) if models else []
        columns[title] = dict(zip(models, rows, strict=True))
        if rows and isinstance(rows[-1], RunError):
            print(f"{title} did not finish: {rows[-1]}", file=sys.stderr)

    print(f"{'ms (first call)':<16}", *(f"{title:>22}" for title in columns))
    for name in options.models:
        print(f"{name:<16}", *(cell(column.get(name)) for column in columns.values()))
    return int(any(isinstance(row, RunError) for row in columns[THROUGH_KERAS].values()))


if __name__ == "__main__":
    sys.exit(main())
