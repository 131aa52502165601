"""The workloads in workloads.json. Needs only the standard library."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

EPOCHS = 6  # The first is a warm-up.


@dataclass(frozen=True)
class Workload:
    sample: list[int]
    classes: int
    batch: int
    steps: dict[str, int]  # In one epoch, for "cpu" and for "gpu".
    optimizer: str
    layers: list[dict[str, Any]]  # As in Keras's model JSON. The last gives logits.


WORKLOADS = {
    name: Workload(**fields)
    for name, fields in json.loads(Path(__file__).with_suffix(".json").read_text()).items()
}
