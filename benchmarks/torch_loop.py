"""Times a tuned PyTorch loop: torch_loop.py eager|graph|compiled cpu|gpu WORKLOAD

Data lives on the device, TF32 is on and the optimizer is fused. On a GPU, `graph` replays the
whole step as a CUDA graph. `compiled` also passes the model and loss through torch.compile.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from peer import check_options, dataset, time_epochs
from torch import nn
from workloads import WORKLOADS, Workload

OPTIONS = {
    "Conv2D": {"filters", "kernel_size", "activation"},
    "Dense": {"units", "activation"},
    "Dropout": {"rate"},
    "Flatten": set(),
    "LSTM": {"units", "return_sequences"},
    "MaxPooling2D": {"pool_size"},
}
ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}

Stage = Callable[[Any], Any]


def recurrent_stages(config: dict[str, Any], rest: list[dict[str, Any]], size: int) -> list[Stage]:
    """Takes a following Dropout and equal LSTM from `rest`, since cuDNN overlaps a stack."""
    depth, rate = 1, 0.0
    kinds = [layer["class_name"] for layer in rest[:2]]
    if kinds == ["Dropout", "LSTM"] and rest[1]["config"]["units"] == config["units"]:
        depth, rate, config = 2, rest.pop(0)["config"]["rate"], rest.pop(0)["config"]
    lstm = nn.LSTM(size, config["units"], depth, batch_first=True, dropout=rate)
    sequences = config.get("return_sequences", False)
    return [lstm, lambda result: result[0] if sequences else result[0][:, -1]]


def build(workload: Workload) -> list[Stage]:
    for layer in workload.layers:
        check_options(layer, OPTIONS)
    stages: list[Stage] = []
    x = torch.zeros(1, *workload.sample)

    def add(*added: Stage) -> None:
        nonlocal x
        for stage in added:
            stages.append(stage)
            x = stage(x)

    if x.ndim == 4:
        add(lambda images: images.permute(0, 3, 1, 2))
    rest = list(workload.layers)
    while rest:
        layer = rest.pop(0)
        kind, config = layer["class_name"], layer["config"]
        if kind == "Dense":
            add(nn.Linear(x.shape[-1], config["units"]))
        elif kind == "Conv2D":
            convolution: Any = nn.Conv2d(x.shape[1], config["filters"], config["kernel_size"])
            add(convolution.to(memory_format=torch.channels_last))
        elif kind == "MaxPooling2D":
            add(nn.MaxPool2d(config["pool_size"]))
        elif kind == "Dropout":
            add(nn.Dropout(config["rate"]))
        elif kind == "Flatten":
            add(nn.Flatten())
        else:
            add(*recurrent_stages(config, rest, x.shape[-1]))
        if "activation" in config:
            add(ACTIVATIONS[config["activation"]]())
    return stages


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


def run(workload: Workload, device: str, mode: str) -> None:
    place = "cuda" if device == "gpu" else "cpu"
    graphed = device == "gpu" and mode != "eager"
    steps = workload.steps[device]
    samples, labels = dataset(workload, device)
    started = time.perf_counter()
    x, y = torch.from_numpy(samples).to(place), torch.from_numpy(labels).long().to(place)
    stages = build(workload)
    weights = nn.ModuleList(s for s in stages if isinstance(s, nn.Module)).to(place).parameters()
    optimizers: dict[str, Callable[[], Any]] = {
        "adam": lambda: torch.optim.Adam(weights, 1e-3, fused=True, capturable=graphed),
        "sgd": lambda: torch.optim.SGD(weights, 0.01, fused=True),
    }
    optimizer = optimizers[workload.optimizer]()
    rows = torch.arange(workload.batch, device=place)
    totals = torch.zeros(2, device=place)

    def forward(rows: Any) -> Any:
        values, target = x[rows], y[rows]
        for stage in stages:
            values = stage(values)
        loss = nn.functional.cross_entropy(values, target)
        return loss, torch.stack([loss.detach(), (values.argmax(1) == target).float().mean()])

    loss_of = torch.compile(forward) if mode == "compiled" else forward

    def step() -> None:
        optimizer.zero_grad()
        loss, metrics = loss_of(rows)
        loss.backward()
        optimizer.step()
        totals.add_(metrics)

    advance = as_cuda_graph(step) if graphed else step

    def epoch() -> float:
        totals.zero_()
        for chosen in torch.randperm(len(x), device=place).view(steps, workload.batch):
            rows.copy_(chosen)
            advance()
        return float(totals[0]) / steps

    time_epochs(workload, device, started, epoch)


if __name__ == "__main__":
    torch.set_float32_matmul_precision("high" if sys.argv[2] == "gpu" else "highest")
    torch.backends.cudnn.benchmark = True
    run(WORKLOADS[sys.argv[3]], sys.argv[2], sys.argv[1])
