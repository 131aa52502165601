"""Finds which release's order of layers a weights file has, since the file does not say.

src/keras/format/weight_order.cpp decides in the same way.
"""

import json
import re
from collections import defaultdict
from typing import Any

from keras.src import tree
from keras.src.saving import saving_lib

from keras_surefit.src.layer_order import Edges, count_mask_edges, is_mask, reordered


class _Reading(saving_lib.H5IOStore):  # type: ignore[misc]
    """One way to read the file: a store that notes where Keras would save each variable."""

    def __init__(self, model: Any, edges: Edges, skipped: set[int]) -> None:
        self.edges = edges
        self.names: dict[str, str] = {}  # Of the layers, by the paths of their groups.
        self.targets: dict[str, Any] = {}  # The variables, by the paths of their values.
        optimizer = getattr(model, "optimizer", None)
        with reordered(model, edges):
            saving_lib._save_state(model, self, None, "", skipped | {id(optimizer)})
            # An optimizer would save copies.
            if optimizer is not None and id(optimizer) not in skipped:
                self.targets |= {
                    f"optimizer/vars/{i}": x for i, x in enumerate(optimizer.variables)
                }

    def __bool__(self) -> bool:
        return True

    def make(self, path: str, metadata: Any = None) -> Any:
        self._group = f"{path}/vars".lstrip("/")
        if metadata:
            self.names[self._group] = metadata["name"]
        return self

    def __setitem__(self, key: str, value: Any) -> None:
        self.targets[f"{self._group}/{key}"] = value


def _disputed(readings: list[_Reading]) -> str | None:
    """The path of a value that not all the readings give to the same variable."""
    for path, variable in readings[0].targets.items():
        if hasattr(variable, "path") and any(x.targets.get(path) is not variable for x in readings):
            return path
    return None


def _by_stem(names: dict[str, str]) -> dict[str, list[str]]:
    """For each stem, such as "dense", the paths of the layers by the numbers that end their names.

    Keras numbers layers as they are made, so a second copy of a model has the same lists.
    """
    numbered = []
    for path, name in names.items():
        match = re.fullmatch(r"(.*)_(\d{1,9})", name)
        numbered.append((match[1], int(match[2]), path) if match else (name, 0, path))
    lists = defaultdict(list)
    for stem, _, path in sorted(numbered):
        lists[stem].append(path)
    return lists


def _suits_names(reading: _Reading, saved: dict[str, str]) -> bool:
    """Only the layers of models count, since a layer may make its own in any order."""
    paths = [x for x in reading.names if x in saved and x.split("/")[-3:-2] == ["layers"]]
    ours, theirs = (_by_stem({x: names[x] for x in paths}) for names in (reading.names, saved))
    return all(len(own) != len(theirs[stem]) or own == theirs[stem] for stem, own in ours.items())


def _count_masks(value: Any, is_in_mask: bool = False) -> int:
    """The tensors that the calls in a serialised model are given as the masks of their inputs."""
    if isinstance(value, dict):
        return sum(_count_masks(x, is_in_mask or is_mask(key)) for key, x in value.items())
    if isinstance(value, list):
        return sum(_count_masks(x, is_in_mask) for x in value)
    return is_in_mask and value == "__keras_tensor__"


def _contents(store: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """The shapes of the file's values and the names of its layers, by their paths."""
    shapes, names = {}, {}

    def note(path: str, item: Any) -> None:  # Only hard links are visited.
        if hasattr(item, "shape"):
            shapes[path] = item.shape
        elif isinstance(name := item.attrs.get("name"), str):
            names[path] = name

    if isinstance(store, saving_lib.ShardedH5IOStore):
        for shard in set(tree.flatten(store.sharding_config["weight_map"])):
            with store._get_h5_file(store.path.with_name(shard)) as file:
                file.visititems(note)
    else:
        store.h5_file.visititems(note)
    return shapes, names


def find_order(model: Any, store: Any, skipped: set[int]) -> Edges:
    """`skipped` has the ids of the objects that get no weights. Raises if the order stays open."""
    shapes, names = _contents(store)
    optimizer = getattr(model, "optimizer", None)
    values = sum(path.startswith("optimizer/vars/") for path in shapes)
    if optimizer is not None and values != len(optimizer.variables):
        skipped = skipped | {id(optimizer)}  # Keras passes over its state.

    def misfits(reading: _Reading) -> int:
        return sum(getattr(x, "shape", ()) != shapes.get(at) for at, x in reading.targets.items())

    readings = [_Reading(model, edges, skipped) for edges in Edges]
    fewest = min(map(misfits, readings))
    readings = [x for x in readings if misfits(x) == fewest]
    if _disputed(readings) and store.archive and "config.json" in store.archive.namelist():
        count = _count_masks(json.loads(saving_lib._safe_zip_read(store.archive, "config.json")))
        readings = [x for x in readings if count_mask_edges(model, x.edges) == count] or readings
    if not names:  # Keras writes names from 3.6 on.
        return readings[0].edges
    readings = [x for x in readings if _suits_names(x, names)] or readings
    if (path := _disputed(readings)) is None:
        return readings[0].edges
    remedy = "give the layers the names that they were saved with"
    if path.startswith("optimizer/"):
        remedy = "load the weights before `compile`, without the optimizer's state"
    raise ValueError(
        f"{path} in the file could belong to {readings[0].targets[path].path!r} or to another "
        "weight, because Keras's releases order the layers of this masked model differently, "
        f"and the file does not show which saved it; {remedy}, or use load_model on a .keras file"
    )
