"""A step's floor on the CPU: its plain sums of products, at this machine's own matrix rate."""

import functools
from pathlib import Path

from launch import Row, read_row

# The MFLOP for one sample of a training step, with two for each multiply-add of its dense layers,
# convolutions, recurrences and attention.
MEGAFLOP = {
    "mlp": 0.507,
    "cnn": 26.9,
    "rnn": 1.97,
    "bow": 0.642,
    "sentiment": 269,
    "transformer": 352,
    "odd": 0.0984,
    "wide": 33.7,
    "deep": 3.03,
    "resnet20": 244,
    "bigru": 39.3,
    "bert": 67_000,
    "transfer": 306,
    "mobilenet": 906,
    "resnet50": 22_900,
    "efficientnet": 2_310,
    "convnext": 26_700,
    "wide_cifar": 708,
    "gpt": 29_200,
}


@functools.cache
def machine_rates(build: Path) -> Row:
    rates = read_row([str(build / "surefit_rates")], {})
    print(
        f"This machine multiplies at {rates['gflops']:.0f} GFLOP/s "
        f"({rates['bfloat16_gflops']:.0f} in bfloat16), "
        f"and reads memory at {rates['gigabytes_a_second']:.0f} GB/s."
    )
    return rates


def share_of_floor(build: Path, name: str, batch: int, step_us: float) -> str:
    """The floor is that of float32, whatever the policy."""
    megaflop = MEGAFLOP.get(name.removesuffix("-x10"))
    if megaflop is None or not (build / "surefit_rates").exists():
        return "-"
    return f"{1e3 * megaflop * batch / machine_rates(build)['gflops'] / step_us:.0%}"
