"""Connectionist temporal classification: the loss, and decoding."""

import functools
import heapq
from collections import defaultdict
from typing import Any

import numpy as np

from keras_surefit.src.ops import numpy as ops
from keras_surefit.src.ops._support import Array, Tensor, engine, known, tensor, widened
from keras_surefit.src.ops.core.loops import loop

Labels = tuple[int, ...]

_NEVER = -1e5  # The logarithm of an impossible path: finite, so that gradients are too.
_LOWEST = -1e38


def ctc_loss(
    target: Array, output: Array, target_length: Array, output_length: Array, mask_index: int = 0
) -> Tensor:
    """The forward recursion, on the labels with blanks around each."""
    target, logs = tensor(target, "int32"), engine.log_softmax(widened(output))
    label_counts = ops.reshape(tensor(target_length, "int32"), [-1, 1])
    step_counts = ops.reshape(tensor(output_length, "int32"), [-1, 1])
    batch, labels = target.shape
    target = engine.where(engine.arange(labels) < label_counts, target, mask_index)
    states = engine.stack([ops.full_like(target, mask_index), target], -1)
    states = ops.pad(
        ops.reshape(states, [batch, 2 * labels]), [(0, 0), (0, 1)], constant_values=mask_index
    )

    def earlier(x: Tensor, count: int, fill: float) -> Tensor:
        return ops.pad(x, [(0, 0), (count, 0)], constant_values=fill)[:, :-count]

    may_skip = engine.not_equal(states, earlier(states, 2, mask_index))
    emitted = engine.take_along_axis(logs, states[:, None, :], -1)
    paths = engine.broadcast_to(
        engine.where(engine.arange(2 * labels + 1), _NEVER, 0.0), states.shape
    )

    def advance(paths: Tensor, step: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        number, emissions = step
        skipped = engine.where(may_skip, earlier(paths, 2, _NEVER), _NEVER)
        moved = earlier(paths, 1, _NEVER)
        best = functools.reduce(engine.maximum, (moved, skipped), engine.maximum(paths, _LOWEST))
        best = engine.stop_gradient(best)
        arrived = best + engine.log(sum(engine.exp(x - best) for x in (paths, moved, skipped)))
        return engine.where(step_counts > number, arrived + emissions, paths), None

    if logs.shape[1] > 0:
        steps = engine.arange(logs.shape[1]), engine.transpose(emitted, [1, 0, 2])
        paths = loop(advance, paths, steps)[0]
    ends = [
        engine.take_along_axis(x, 2 * label_counts, 1) for x in (paths, earlier(paths, 1, _NEVER))
    ]
    return -ops.logaddexp(*ends)[:, 0]


def _beam_search(logs: Any, blank: int, width: int) -> list[tuple[Labels, float]]:
    """The likeliest labellings of [time, classes] log-probabilities, best first."""
    # For each labelling, the paths to it that end in a blank, and those that end in its last label.
    beams: dict[Labels, list[float]] = {(): [0.0, -np.inf]}
    for step in logs:
        grown: dict[Labels, list[float]] = defaultdict(lambda: [-np.inf, -np.inf])
        for labels, (after_blank, after_label) in beams.items():
            either = np.logaddexp(after_blank, after_label)
            for label in np.argsort(-step)[: width + 2].tolist():
                if label == blank:
                    moves = [(labels, 0, either)]
                elif labels[-1:] == (label,):
                    moves = [(labels, 1, after_label), ((*labels, label), 1, after_blank)]
                else:
                    moves = [((*labels, label), 1, either)]
                for target, ending, score in moves:
                    grown[target][ending] = np.logaddexp(grown[target][ending], score + step[label])
        beams = dict(heapq.nlargest(width, grown.items(), lambda beam: np.logaddexp(*beam[1])))
    return [(labels, np.logaddexp(*scores)) for labels, scores in beams.items()]


def ctc_decode(
    inputs: Array,
    sequence_lengths: Array,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> tuple[Tensor, Tensor]:
    if strategy not in ("greedy", "beam_search"):
        raise ValueError(f"Invalid strategy {strategy}. Expected 'greedy' or 'beam_search'")
    x = widened(inputs)
    blank = x.shape[-1] - 1 if mask_index is None else mask_index
    if strategy == "beam_search":
        logs = known("ctc_decode with beam_search", engine.log_softmax(x))
        paths = np.full((top_paths, *x.shape[:2]), -1)
        scores = np.full((x.shape[0], top_paths), -np.inf)
        for row, length in enumerate(known("ctc_decode with beam_search", sequence_lengths)):
            beams = _beam_search(logs[row, :length], blank, beam_width)
            for rank, (path, score) in enumerate(beams[:top_paths]):
                paths[rank, row, : len(path)], scores[row, rank] = path, score
        return tensor(paths, "int32"), tensor(scores, x.dtype)
    ended = engine.arange(x.shape[1]) >= tensor(sequence_lengths, "int32")[:, None]
    labels = engine.argmax(x, -1)
    dropped = engine.logical_or(ended, engine.equal(labels, blank))
    if merge_repeated:
        previous = ops.pad(labels, [(0, 0), (1, 0)], constant_values=-1)[:, :-1]
        dropped = engine.logical_or(dropped, engine.equal(labels, previous))
    decoded = engine.take_along_axis(engine.where(dropped, -1, labels), ops.argsort(dropped), 1)
    return decoded[None], -engine.sum(engine.where(ended, 0.0, engine.max(x, -1)), 1, True)
