"""Times decoding and batching a folder of images, by Surefit, PyTorch's DataLoader and tf.data."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from loading_peers import LOADERS

HERE = Path(__file__).resolve().parent


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="with a folder of images for each class")
    parser.add_argument("--peers", default=",".join(LOADERS), help="default: %(default)s")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--size", type=int, default=0, help="resize to this height and width")
    parser.add_argument("--epochs", type=int, default=1, help="timed in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--binary", default=str(HERE.parent / "build" / "surefit_loading"))
    parser.add_argument("--torch-python", default=sys.executable, help="has PyTorch and Pillow")
    parser.add_argument("--tf-python", default=sys.executable, help="has TensorFlow")
    options = parser.parse_args()
    options.peers = [peer for peer in options.peers.split(",") if peer]
    if unknown := set(options.peers) - set(LOADERS):
        parser.error(f"unknown peers: {', '.join(sorted(unknown))}")
    if not Path(options.binary).exists():
        parser.error(f"no {options.binary}; run: cmake --build build --target surefit_loading")
    return options


def main() -> int:
    options = parse_options()
    commands = {"surefit": [options.binary]}
    for peer in options.peers:
        python = options.tf_python if peer == "tf.data" else options.torch_python
        commands[peer] = [python, str(HERE / "loading_peers.py"), peer]
    arguments = [options.folder, *map(str, (options.batch_size, options.epochs, options.size))]

    rates: dict[str, list[float]] = {name: [] for name in commands}
    mean_pixels = {}
    for _ in range(options.rounds):
        for name in list(rates):
            run = subprocess.run(
                [*commands[name], *arguments], capture_output=True, text=True, check=False
            )
            if run.returncode != 0:
                reason = run.stderr.strip().rpartition("\n")[2]
                print(f"{name} did not run: {reason}", file=sys.stderr)
                if name == "surefit":
                    return 1
                del rates[name]
                continue
            result = json.loads(run.stdout.splitlines()[-1])
            rates[name] += result["rates"]
            mean_pixels[name] = result["mean_pixel"]

    ours = statistics.median(rates["surefit"])
    print(f"{'':18}{'images/s':>10}{'range':>20}{'Surefit is':>12}{'mean pixel':>12}")
    for name, found in rates.items():
        rate, spread = statistics.median(found), f"{min(found):,.0f}-{max(found):,.0f}"
        print(f"{name:18}{rate:10,.0f}{spread:>20}{ours / rate:11.1f}x{mean_pixels[name]:12.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
