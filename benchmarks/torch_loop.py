"""Times a tuned PyTorch loop: torch_loop.py eager|graph|compiled cpu|gpu WORKLOAD...

Data lives on the device, TF32 is on and the optimizer is fused. On a GPU, `graph` replays the
whole step as a CUDA graph. `compiled` also passes the model and loss through torch.compile.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from peer import check_options, dataset, run_each, time_epochs
from torch import nn
from workloads import Layer, Workload

OPTIONS = {
    "Activation": {"activation"},
    "BatchNormalization": set(),
    "BertClassifier": {
        "num_labels",
        "vocab_size",
        "hidden_size",
        "num_hidden_layers",
        "num_attention_heads",
        "intermediate_size",
    },
    "Bidirectional": {"layer"},
    "Conv2D": {"filters", "kernel_size", "activation", "strides", "padding", "use_bias"},
    "Dense": {"units", "activation"},
    "Dropout": {"rate"},
    "Flatten": set(),
    "GlobalAveragePooling2D": set(),
    "LSTM": {"units", "return_sequences"},
    "MaxPooling2D": {"pool_size"},
}
ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}

Stage = Callable[[Any], Any]


class Chain(nn.Module):  # type: ignore[misc]
    """Stages in turn, of which some are modules."""

    def __init__(self, stages: list[Stage]) -> None:
        super().__init__()
        self.stages = stages
        self.members = nn.ModuleList(stage for stage in stages if isinstance(stage, nn.Module))

    def forward(self, x: Any) -> Any:
        for stage in self.stages:
            x = stage(x)
        return x


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, body: Chain, shortcut: Chain) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, x: Any) -> Any:
        return self.body(x) + self.shortcut(x)


def lstm_stages(config: dict[str, Any], rest: list[Layer], size: int) -> list[Stage]:
    """Takes a following Dropout and equal LSTM from `rest`, since cuDNN overlaps a stack."""
    depth, rate = 1, 0.0
    kinds = [layer["class_name"] for layer in rest[:2]]
    if kinds == ["Dropout", "LSTM"] and rest[1]["config"]["units"] == config["units"]:
        depth, rate, config = 2, rest.pop(0)["config"]["rate"], rest.pop(0)["config"]
    lstm = nn.LSTM(size, config["units"], depth, batch_first=True, dropout=rate)
    sequences = config.get("return_sequences", False)
    return [lstm, lambda result: result[0] if sequences else result[0][:, -1]]


def convolution(config: dict[str, Any], channels: int) -> Any:
    size = config["kernel_size"]
    module: Any = nn.Conv2d(
        channels,
        config["filters"],
        size,
        stride=config.get("strides", 1),
        padding=size // 2 if config.get("padding") == "same" else 0,
        bias=config.get("use_bias", True),
    )
    return module.to(memory_format=torch.channels_last)


def bert_stages(config: dict[str, Any]) -> list[Stage]:
    """Without an attention mask, which lets PyTorch take its fastest attention."""
    from transformers import BertConfig, BertForSequenceClassification

    model = BertForSequenceClassification(BertConfig(**config)).train()
    return [lambda ids: ids.long(), model, lambda outputs: outputs["logits"]]


def build(layers: list[Layer], x: Any) -> Chain:
    """`x` is a batch like those to come. Images have their channels on axis 1."""
    stages: list[Stage] = []

    def add(*added: Stage) -> None:
        nonlocal x
        for stage in added:
            stages.append(stage)
            x = stage(x)

    rest = list(layers)
    while rest:
        layer = rest.pop(0)
        kind, config = layer["class_name"], layer["config"]
        if kind == "Dense":
            add(nn.Linear(x.shape[-1], config["units"]))
        elif kind == "Conv2D":
            add(convolution(config, x.shape[1]))
        elif kind == "BatchNormalization":
            add((nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d)(x.shape[1], 1e-3, 0.01))
        elif kind == "Residual":
            add(Residual(build(config["body"], x), build(config["shortcut"], x)))
        elif kind == "MaxPooling2D":
            add(nn.MaxPool2d(config["pool_size"]))
        elif kind == "GlobalAveragePooling2D":
            add(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        elif kind == "Dropout":
            add(nn.Dropout(config["rate"]))
        elif kind == "Flatten":
            add(nn.Flatten())
        elif kind == "Bidirectional":
            units = config["layer"]["config"]["units"]
            gru = nn.GRU(x.shape[-1], units, batch_first=True, bidirectional=True)
            add(gru, lambda result: result[1].transpose(0, 1).flatten(1))
        elif kind == "BertClassifier":
            add(*bert_stages(config))
        elif kind == "LSTM":
            add(*lstm_stages(config, rest, x.shape[-1]))
        if "activation" in config:
            add(ACTIVATIONS[config["activation"]]())
    return Chain(stages)


def channels_first(x: Any) -> Any:
    """A view of images, which stay channels-last in memory."""
    return x.permute(0, 3, 1, 2) if x.ndim == 4 else x


def as_cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    cuda: Any = torch.cuda
    with cuda.stream(cuda.Stream()):
        cuda.synchronize()
        for _ in range(3):
            step()
    cuda.synchronize()
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def make_optimizer(described: Any, weights: list[Any], graphed: bool) -> Any:
    if described == "sgd":
        return torch.optim.SGD(weights, 0.01, fused=True)
    if described == "adam":
        return torch.optim.Adam(weights, 1e-3, fused=True, capturable=graphed)
    check_options([described], {"AdamW": {"learning_rate", "weight_decay", "global_clipnorm"}})
    rate, decay = described["config"]["learning_rate"], described["config"]["weight_decay"]
    return torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True, capturable=graphed)


def run(workload: Workload, device: str, mode: str) -> None:
    check_options(workload.layers, OPTIONS)
    place = "cuda" if device == "gpu" else "cpu"
    graphed = device == "gpu" and mode != "eager"
    steps = workload.steps[device]
    samples, labels = dataset(workload, device)
    if device == "gpu":
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    x, y = torch.from_numpy(samples).to(place), torch.from_numpy(labels).long().to(place)
    model = build(workload.layers, channels_first(torch.zeros(2, *workload.sample))).to(place)
    weights = list(model.parameters())
    optimizer = make_optimizer(workload.optimizer, weights, graphed)
    named = isinstance(workload.optimizer, str)
    clipnorm = None if named else workload.optimizer["config"].get("global_clipnorm")
    mixed = workload.dtype_policy == "mixed_bfloat16"
    rows = torch.arange(workload.batch, device=place)
    totals = torch.zeros(2, device=place)

    def forward(rows: Any) -> Any:
        with torch.autocast(place, torch.bfloat16, mixed, cache_enabled=False):
            values, target = model(channels_first(x[rows])), y[rows]
            loss = nn.functional.cross_entropy(values, target)
        return loss, torch.stack([loss.detach(), (values.argmax(1) == target).float().mean()])

    loss_of: Stage = forward
    if mode == "compiled":
        torch.compiler.reset()  # Or it would take an earlier workload's shapes as a sign of change.
        loss_of = torch.compile(forward)

    def step() -> None:
        optimizer.zero_grad()
        loss, metrics = loss_of(rows)
        loss.backward()
        if clipnorm:
            nn.utils.clip_grad_norm_(weights, clipnorm)
        optimizer.step()
        totals.add_(metrics)

    advance = as_cuda_graph(step) if graphed else step

    def epoch() -> float:
        totals.zero_()
        for chosen in torch.randperm(len(x), device=place).view(steps, workload.batch):
            rows.copy_(chosen)
            advance()
        return float(totals[0]) / steps

    time_epochs(
        workload,
        device,
        started,
        epoch,
        torch.cuda.max_memory_allocated if device == "gpu" else int,
    )


if __name__ == "__main__":
    torch.set_float32_matmul_precision("high" if sys.argv[2] == "gpu" else "highest")
    torch.backends.cudnn.benchmark = True
    run_each(sys.argv[3:], lambda workload: run(workload, sys.argv[2], sys.argv[1]))
